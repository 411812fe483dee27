"""JSON values as columns, exactly: the ground that checks, sources and scoring stand on."""
