"""An entry of `metrics`: a DuckDB aggregate over `results`, and what can be known of it before any row is scored."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb

from evalbatch.errors import first_line
from evalbatch.values.duck import quote_name, quote_text
from evalbatch.values.sql_trees import nodes, parse_query

_KNOWN_TYPES = {
    **dict.fromkeys(("run", "id", "case_id", "reply", "outcome", "source_file"), "varchar"),
    **{"points": "double", "max_points": "double", "passed": "boolean", "source_line": "bigint"},
}
_NUMBERS = re.compile(r"u?(tiny|small|big|huge)?int(eger)?|float|double|decimal|bignum|boolean|\"?null\"?")


def sealed_engine(folder: Path | None = None, **settings: Any) -> duckdb.DuckDBPyConnection:
    """An engine that can read no file outside this folder, and cannot reach the network."""
    closed = dict.fromkeys(("autoinstall_known_extensions", "autoload_known_extensions"), False)
    engine = duckdb.connect(config={**closed, "python_enable_replacements": False, **settings})
    allowed = [str(folder), glob.escape(str(folder))] if folder else []
    engine.execute(f"""
        set enable_progress_bar = false;
        set global TimeZone = 'UTC';
        set error_on_division_by_zero = false;
        set ieee_floating_point_ops = false;
        set allowed_directories = [{", ".join(map(quote_text, allowed))}];
        set enable_external_access = false""")
    return engine


def metric_columns(sql: str) -> list[str]:
    """The names in it that may be columns. Raises a ValueError unless it is one expression."""
    for form in ("select (\n{}\n)", "select {}\n"):  # together they refuse both a clause and a stray bracket
        tree = parse_query(form.format(sql))
        if tree["error"]:
            raise ValueError(f"is not one SQL expression, such as avg(latency_ms): {tree['error_message']}")
    if len(tree["statements"]) != 1 or len(tree["statements"][0]["node"].get("select_list", ())) != 1:
        raise ValueError("is not one SQL expression, such as avg(latency_ms)")
    return list(dict.fromkeys(name for node in nodes(tree) for name in node.get("column_names", ())))


def refuse_unless_a_figure(engine: duckdb.DuckDBPyConnection, sql: str) -> None:
    """Plans the metric over the engine's `results`, and runs nothing."""
    metric_columns(sql)
    types = engine.sql(f"select (\n{sql}\n) from results group by ()").types
    if len(types) != 1 or not _NUMBERS.fullmatch(types[0].id):
        raise ValueError(f"gives {', '.join(map(str, types))}, and a metric must be one number")


def check_metric(engine: duckdb.DuckDBPyConnection, sql: str, rules: Sequence[str]) -> None:
    """Raises a ValueError for a fault that no input could mend."""
    known = _KNOWN_TYPES | {f"rule_{rule}".lower(): "boolean" for rule in rules}
    unknown = {name.lower() for name in metric_columns(sql)} - known.keys()
    types = known | dict.fromkeys(unknown, "double")
    columns = ", ".join(f"null::{kind} as {quote_name(name)}" for name, kind in types.items())
    engine.execute(f"create or replace view results as select {columns}")
    try:
        refuse_unless_a_figure(engine, sql)
    except duckdb.Error as error:
        whatever_the_types = isinstance(error, duckdb.CatalogException | duckdb.PermissionException)
        types_are_known = not unknown and "columns" not in sql.lower()
        if whatever_the_types or types_are_known or _is_not_an_aggregate(error):
            raise ValueError(complaint(error)) from None


def complaint(error: Exception) -> str:
    """What is wrong with a metric, in plain words where the engine's are not."""
    if isinstance(error, duckdb.PermissionException):
        return "may read only this run's `results`, and no file or address"
    if _is_not_an_aggregate(error):
        return "must give one figure for many rows; put each column inside an aggregate, such as avg(...)"
    return re.sub(r"^[\w ]+ Error: ", "", first_line(error))


def _is_not_an_aggregate(error: Exception) -> bool:
    return "must appear in the GROUP BY" in str(error)
