"""A batch and a suite to verdicts: prepare, parse once, check, add up the points. No I/O."""
