"""What is counted of one run: tallies, metrics and the summary."""
