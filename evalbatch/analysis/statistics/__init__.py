"""Rates, their intervals, and whether a change is more than noise."""
