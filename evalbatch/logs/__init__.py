"""Records to model calls and conversations."""
