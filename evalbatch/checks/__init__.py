"""The checks. Each is one class, with its options, its expression and its reason; a file holds a family."""
