"""Views, summary, statistics, gates and comparison, over stored runs, in DuckDB."""
