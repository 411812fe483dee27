"""Whether a run's figures are within the suite's limits."""
