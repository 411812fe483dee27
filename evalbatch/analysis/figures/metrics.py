"""Computes a suite's metrics, overall and for each segment value, in an engine that sees only the run's results."""

import logging
import re

import duckdb
import polars as pl

from evalbatch.analysis.database.engine import engine_settings, fetch_within_bound
from evalbatch.analysis.database.tables import READABLE
from evalbatch.analysis.database.views import view_sql
from evalbatch.analysis.figures.tallies import segment_value
from evalbatch.errors import EvalbatchError, choices_hint
from evalbatch.store.manifest import StoredRun
from evalbatch.suite.metric import complaint, metric_columns, refuse_unless_a_figure, sealed_engine
from evalbatch.values.duck import quote_text

log = logging.getLogger("evalbatch")

METRIC_COLUMNS = pl.Schema({"metric": pl.String, "segment": pl.String, "value": pl.String, "figure": pl.Float64})


class BadMetric(EvalbatchError):
    """It is no `SuiteError`, since those discard the scored parts."""


def compute_metrics(run: StoredRun, segments: dict[str, str], condition: str = "true") -> pl.DataFrame:
    """Over the rows that meet the SQL `condition`."""
    metrics = _computable(run)
    if not metrics:
        return METRIC_COLUMNS.to_frame()
    with sealed_engine(run.folder("results").resolve(), **engine_settings(bounded=True)) as engine:
        engine.execute(f"create view results as from ({view_sql('results', [run])}) where {condition}")
        try:
            return _figures(engine, run, metrics, segments)
        except (duckdb.Error, ValueError):
            # They are computed together, which is faster but does not say whose fault it is.
            return pl.concat(_figures_of_one(engine, run, name, segments) for name in metrics)


def _computable(run: StoredRun) -> dict[str, str]:
    """The metrics whose columns the run's level of `store` has left whole."""
    manifest = run.manifest
    if manifest.keeps("all"):
        return manifest.metrics
    columns = {*manifest.result_columns(), *(column.stored_as for column in manifest.columns)}
    whole = {name.lower() for name in columns - {"reply", *manifest.only_in_failing_rows}}
    metrics = {}
    for name, sql in manifest.metrics.items():
        if lacking := [column for column in metric_columns(sql) if column.lower() not in whole]:
            log.warning(f"The metric {name} is left out. {run.lacks(f'whole column {lacking[0]}')}")
        else:
            metrics[name] = sql
    return metrics


def _figures_of_one(
    engine: duckdb.DuckDBPyConnection, run: StoredRun, name: str, segments: dict[str, str]
) -> pl.DataFrame:
    try:
        return _figures(engine, run, {name: run.manifest.metrics[name]}, segments)
    except (duckdb.Error, ValueError) as error:
        problem = complaint(error)
        if unknown := re.search(r'Referenced column "(.*)" (was )?not found', problem):
            hint = choices_hint(unknown[1], engine.table("results").columns, "columns")
            problem = f"the results have no column '{unknown[1]}'. {hint} `input.columns` adds others"
        raise BadMetric(f"metrics.{name}: {problem.rstrip('.')}.") from None


def _figures(
    engine: duckdb.DuckDBPyConnection, run: StoredRun, metrics: dict[str, str], segments: dict[str, str]
) -> pl.DataFrame:
    for sql in metrics.values():
        refuse_unless_a_figure(engine, sql)
    figures = ", ".join(f'(\n{sql}\n)::double as "${name}"' for name, sql in metrics.items())
    # A query for each segment, since a quantile holds all its values once for every grouping.
    queries = [f'select null::varchar, null::varchar as "$", {figures} from results group by ()']
    for segment, column in segments.items():
        queries.append(f"""
            select {quote_text(segment)}, {segment_value(run.manifest, column)} as "$", {figures}
            from results where {READABLE} group by 2 order by 2""")
    tables: list[pl.DataFrame] = []
    for query in queries:
        table = fetch_within_bound(engine, query)
        if table["$"].is_duplicated().any() or (table.is_empty() and not tables):
            raise ValueError("must give one figure for many rows")
        names, values, *columns = table.get_columns()
        tables += [
            pl.DataFrame({"metric": name, "segment": names, "value": values, "figure": column}, METRIC_COLUMNS)
            for name, column in zip(metrics, columns, strict=True)
            if table.height
        ]
    return pl.concat(tables).with_columns(pl.when(pl.col("figure").is_finite()).then("figure"))
