"""Stored runs as tables and views in DuckDB."""
