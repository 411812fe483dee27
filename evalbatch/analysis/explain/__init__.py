"""Where the failures are, found without being told where to look."""
