"""The run folder and its format version."""
