"""DuckDB over stored runs: the views, and the named queries in `queries/`."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from evalbatch.analysis.database.engine import fetch_within_bound, new_engine, query_engine, within_bound
from evalbatch.analysis.database.typed_results import TypedResults
from evalbatch.analysis.database.views import VIEWS, has_view, view_sql, with_folder_names
from evalbatch.errors import EvalbatchError, choices_hint
from evalbatch.store.manifest import StoredRun
from evalbatch.values.duck import quote_name

log = logging.getLogger("evalbatch")

_BATCH_ROWS = 100_000


@cache
def named_queries() -> dict[str, Path]:
    package = Path(__file__).parents[2]
    # A wheel has the folder inside the package, and a checkout has it beside.
    folder = package / "queries" if (package / "queries").is_dir() else package.parent / "queries"
    return {path.stem: path for path in sorted(folder.glob("*.sql"))}


def named(name: str) -> str:
    """A named query, in a form that can stand inside another."""
    return f"(\n{named_queries()[name].read_text('utf-8').rstrip().removesuffix(';')}\n)"


def resolve_query(query: str) -> str:
    """SQL, from itself, from the name of a query, or from the path of a file."""
    if query.endswith(".sql") and "\n" not in query and Path(query).is_file():
        try:
            return Path(query).read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise EvalbatchError(f"{query} is not UTF-8. Save it as UTF-8.") from None
    if (name := query.removeprefix("queries/").removesuffix(".sql")) in named_queries():
        return named_queries()[name].read_text("utf-8")
    if re.fullmatch(r"[\w./\\-]*", query.strip()):
        hint = choices_hint(name, named_queries(), "named queries")
        raise EvalbatchError(f"'{query}' is not SQL, a .sql file or a named query. {hint}")
    return query


class Database:
    """A connection whose views are its own.

    A user's SQL is not `bounded`. It gets DuckDB's usual memory, in an engine of its own, so that the tables which it
    makes are gone for the next query, and the files which it attaches are closed.
    """

    def __init__(self, runs: Sequence[StoredRun], bounded: bool = True) -> None:
        self.runs = runs
        self.connection = query_engine(True).cursor() if bounded else new_engine(bounded=False)
        self.connection.execute("set enable_progress_bar = false")
        self._defined: set[str] = set()
        self._views_have_folder_names = False

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def define(self, view: str, sql: str) -> None:
        self._defined.add(view)
        self.connection.execute(f"create or replace temp view {view} as {sql}")

    @contextmanager
    def _ready_for(self, sql: str) -> Iterator[None]:
        try:
            # Defining a view opens its files, so only those that the query may use are defined.
            everything = re.search(r"(?i)^\s*show\b|information_schema|duckdb_", sql)
            words = _possible_tables(sql)
            for view in VIEWS:
                is_listed = everything and any(has_view(run, view) for run in self.runs)
                if view not in self._defined and (is_listed or view in words):
                    rows = view_sql(view, self.runs)
                    self.define(view, with_folder_names(rows, self.runs) if self._views_have_folder_names else rows)
            yield
        except duckdb.Error as error:
            hint = f"\nThe views are: {', '.join(VIEWS)}." if isinstance(error, duckdb.CatalogException) else ""
            lowered = [run for run in self.runs if not run.manifest.keeps("failures")]
            if lowered and isinstance(error, duckdb.BinderException):
                hint = f"\n{lowered[0].lacks('input columns but the segments and those in `input.keep`')}"
            raise EvalbatchError(f"The SQL failed. {str(error).strip()}{hint}") from None

    def rows(self, sql: str) -> list[dict[str, Any]]:
        with self._ready_for(sql):
            cursor = self.execute(sql)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def execute(self, sql: str) -> duckdb.DuckDBPyConnection:
        """Defines no view for it."""
        return within_bound(self.connection, lambda: self.connection.execute(sql))

    def fetch(self, sql: str) -> pl.DataFrame:
        """Of one of our own queries, which names no view."""
        return fetch_within_bound(self.connection, sql)

    def hold(self, name: str, table: pl.DataFrame) -> str:
        """Lets queries read the table by this name."""
        self.connection.register(name, table.to_arrow())
        return name

    def users_query(self, query: str) -> str:
        """SQL for `relation` or `frame`, from SQL, a file or a name."""
        sql = resolve_query(query)
        _warn_of_dropped_columns(sql, self.runs)
        if len({run.name for run in self.runs}) == len(self.runs):
            return sql
        for name, path in named_queries().items():
            if sql == path.read_text("utf-8"):  # these group by `run`, so there it must keep the runs apart
                return with_folder_names(f"from {named(name)}", self.runs)
        self._views_have_folder_names = True
        if "run_path" not in sql:
            log.warning("Some of these runs share a name. The column `run_path` tells them apart.")
        return sql

    def relation(self, sql: str, nested_as_json: bool = False) -> duckdb.DuckDBPyRelation:
        with self._ready_for(sql):
            if "results" in self._defined:
                sql = TypedResults(self.connection).query(sql)
            relation = self.connection.sql(sql)
            if relation is None:
                raise EvalbatchError("The SQL ran, but gives no rows to show. End it with a SELECT.")
            return _in_polars_types(relation, nested_as_json)

    def batches(self, relation: duckdb.DuckDBPyRelation) -> Iterator[pl.DataFrame]:
        """The result a little at a time; at least one batch. JSON columns are `pl.String`."""
        with self._ready_for(""):
            try:
                reader = relation.to_arrow_reader(_BATCH_ROWS)
                yield pl.DataFrame(reader.schema.empty_table())
                yield from map(pl.DataFrame, reader)
            except OSError as error:
                raise EvalbatchError(f"The SQL failed. {error}") from None

    def frame(self, sql: str) -> pl.DataFrame:
        return pl.concat(list(self.batches(self.relation(sql))))


def _warn_of_dropped_columns(sql: str, runs: Sequence[StoredRun]) -> None:
    """A column that `store` dropped reads as null, and so gives a wrong count rather than an error."""
    words = set(re.findall(r"\w+", sql.lower()))
    if "results" not in words:
        return
    in_some = {"reply", *(column.stored_as for run in runs for column in run.manifest.columns)}
    for run in (run for run in runs if has_view(run, "results")):
        manifest, where = run.manifest, "of a passing row"
        dropped = set(manifest.only_in_failing_rows)
        if not manifest.keeps("failures"):
            dropped, where = in_some - {column.stored_as for column in manifest.columns}, "at all"
        if named_here := sorted(name for name in dropped if name.lower() in words):
            log.warning(run.lacks(f"`{named_here[0]}` {where}"))
            return


def _possible_tables(sql: str) -> set[str]:
    """The query's words, but for one that only names a column, as in `count(*) as failures`."""
    sql = re.sub(r"(?m)^\s*--.*", "", sql.lower())
    columns = set(re.findall(r"\bas\s+(\w+)", sql)) - set(re.findall(r"(?:\bfrom|\bjoin|,)[\s\"]*(\w+)", sql))
    return set(re.findall(r"\w+", sql)) - columns


def _in_polars_types(relation: duckdb.DuckDBPyRelation, nested_as_json: bool) -> duckdb.DuckDBPyRelation:
    """Sums are 128-bit in DuckDB, and would come out as decimals; Polars has no interval or union."""
    conversions = {"hugeint": "{}::bigint"} | dict.fromkeys(("interval", "union", "bignum"), "{}::varchar")
    if nested_as_json:
        conversions |= dict.fromkeys(("list", "array", "struct", "map"), "to_json({})")
    columns: dict[str, str] = {}
    for place, (name, kind) in enumerate(zip(relation.columns, relation.types, strict=True), 1):
        while name in columns:
            name += "_"
        columns[name] = conversions.get(kind.id, "{}").format(f"#{place}")
    return relation.project(", ".join(f"{sql} as {quote_name(name)}" for name, sql in columns.items()))
