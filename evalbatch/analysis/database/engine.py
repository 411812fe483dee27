"""The DuckDB engines that queries run in, and the bound on their memory."""

import atexit
import shutil
import tempfile
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import polars as pl

# Past this, counting by case goes on in temporary files.
_MEGABYTES_A_THREAD = 250

Answer = TypeVar("Answer")


def engine_settings(bounded: bool) -> dict[str, Any]:
    """The folder for temporary files is made only if a query spills."""
    spill = Path(tempfile.gettempdir()) / f"evalbatch-{uuid.uuid4().hex}"
    atexit.register(shutil.rmtree, spill, ignore_errors=True)
    threads = pl.thread_pool_size()
    bound = {"threads": threads, "memory_limit": f"{max(threads, 2) * _MEGABYTES_A_THREAD}MB"}
    return {"temp_directory": str(spill), **(bound if bounded else {})}


@cache
def query_engine(bounded: bool, /) -> duckdb.DuckDBPyConnection:
    """Kept for the process, since starting one takes longer than most queries."""
    return new_engine(bounded)


def new_engine(bounded: bool) -> duckdb.DuckDBPyConnection:
    closed = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
    engine = duckdb.connect(config=closed | engine_settings(bounded))
    engine.execute("set global TimeZone = 'UTC'")
    return engine


def fetch_within_bound(connection: duckdb.DuckDBPyConnection, sql: str) -> pl.DataFrame:
    return within_bound(connection, lambda: pl.DataFrame(connection.sql(sql).to_arrow_table()))


def within_bound(connection: duckdb.DuckDBPyConnection, query: Callable[[], Answer]) -> Answer:
    """Not every query can spill, so the bound on memory gives way if it must."""
    try:
        return query()
    except duckdb.OutOfMemoryException:
        connection.execute("reset memory_limit")
        return query()
