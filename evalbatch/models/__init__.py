"""Everything that calls a model or runs a user's command."""
