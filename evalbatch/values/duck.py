"""DuckDB as a column function. Its JSON decoder is fast but lenient, so it is given only proven text."""

from functools import cache

import duckdb
import polars as pl


@cache
def row_engine() -> duckdb.DuckDBPyConnection:
    """It has no threads of its own, since its callers already fill the cores."""
    return duckdb.connect(config={"threads": 1})


class _ArrowStream:
    """Hides that a frame is Polars', which DuckDB would copy through PyArrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.frame.__arrow_c_stream__(requested_schema)


def select(frame: pl.DataFrame, *stages: str) -> pl.DataFrame:
    """Evaluate SQL expressions on each row, in order, on the calling thread. A stage sees the one before."""
    with row_engine().cursor() as cursor:
        relation = cursor.from_arrow(_ArrowStream(frame))
        for expressions in stages:
            relation = relation.project(expressions)
        return pl.DataFrame(relation)


def sample_condition(share: float) -> str:
    """SQL that picks this share of rows by `id`. MD5, unlike the engines' hashes, is the same in every version."""
    return f"md5_number_lower(id) < {int(share * 2**64)}::hugeint"


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def unquoted(text: str) -> str:
    """SQL for a text without its quotes, if it is a JSON string."""
    return f"""if(starts_with({text}, '"') and json_valid({text}), {text} ->> '$', {text})"""
