"""DuckDB as a column function. Its JSON decoder is fast but lenient, so it is given only proven text."""

import threading
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    import duckdb

_lock = threading.Lock()
_database: "duckdb.DuckDBPyConnection | None" = None


class _ArrowStream:
    """Hides that a frame is Polars', which DuckDB would copy through PyArrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.frame.__arrow_c_stream__(requested_schema)


def select(frame: pl.DataFrame, *stages: str) -> pl.DataFrame:
    """Evaluate SQL expressions on each row, in order, on the calling thread. A stage sees the one before."""
    global _database
    with _lock:
        if _database is None:
            import duckdb

            _database = duckdb.connect(config={"threads": 1})
        cursor = _database.cursor()
    with cursor:
        relation = cursor.from_arrow(_ArrowStream(frame))
        for expressions in stages:
            relation = relation.project(expressions)
        return pl.DataFrame(relation)


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
