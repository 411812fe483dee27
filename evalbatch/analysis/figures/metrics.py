"""Computes a suite's metrics, overall and for each segment value, in an engine that sees only the run's results."""

import logging
import re

import duckdb
import polars as pl

from evalbatch.analysis.database.engine import engine_settings, fetch_within_bound
from evalbatch.analysis.database.tables import READABLE
from evalbatch.analysis.database.typed_results import Member, TypedResults
from evalbatch.analysis.database.views import results_where
from evalbatch.analysis.database.written_rules import as_list
from evalbatch.analysis.figures.tallies import segment_value
from evalbatch.errors import EvalbatchError, choices_hint
from evalbatch.store.manifest import METRICS, Manifest, StoredRun
from evalbatch.store.parts import scan
from evalbatch.suite.metric import complaint, refuse_unless_a_figure, sealed_engine
from evalbatch.values.paths import parse_path
from evalbatch.values.sql_trees import nodes, parse_expression

log = logging.getLogger("evalbatch")

METRIC_COLUMNS = pl.Schema({"metric": pl.String, "segment": pl.String, "value": pl.String, "figure": pl.Float64})
# Beside each figure: of its `rows`, how many had a value in each input column that the metric names.
EVIDENCE = pl.List(pl.Struct({"column": pl.String, "values": pl.Int64, "rows": pl.Int64, "optional": pl.Boolean}))


class BadMetric(EvalbatchError):
    """It is no `SuiteError`, since those discard the scored parts."""


def compute_metrics(run: StoredRun, segments: dict[str, str], condition: str = "true") -> pl.DataFrame:
    """Over the rows that meet the SQL `condition`."""
    metrics = _computable(run)
    if not metrics:
        return METRIC_COLUMNS.to_frame()
    keys = [f'{segment_value(run.manifest, column)} as "$segment{at}"' for at, column in enumerate(segments.values())]
    with sealed_engine(run.folder("results").resolve(), **engine_settings(bounded=True)) as engine:
        engine.execute(f"create view results as {results_where(run, condition, keys)}")
        # An earlier version may have taken what is now a mistake, and some rows may lack what others have.
        is_strict = run.manifest.format_version >= 3 and condition == "true"
        computing = _Computing(engine, run.manifest, list(segments), is_strict)
        try:
            return computing.figures(metrics)
        except (duckdb.Error, ValueError):
            # They are computed together, which is faster but does not say whose fault it is.
            return pl.concat(computing.figures_of_one(name) for name in metrics)


def _computable(run: StoredRun) -> dict[str, str]:
    """The metrics whose columns the run's level of `store` has left whole."""
    manifest = run.manifest
    if manifest.keeps("all"):
        return manifest.metrics
    columns = {*manifest.result_columns(), *(column.stored_as for column in manifest.columns)}
    whole = {name.lower() for name in columns - {"reply", *manifest.only_in_failing_rows}}
    metrics = {}
    for name, sql in manifest.metrics.items():
        if lacking := [column for column in _first_names(sql) if column not in {*whole, "results"}]:
            log.warning(f"The metric {name} is left out. {run.lacks(f'whole column {lacking[0]}')}")
        else:
            metrics[name] = sql
    return metrics


def _first_names(sql: str) -> list[str]:
    """The columns that a metric names bare, and `results` for those that it names after that."""
    return [
        node["column_names"][0].lower() for node in nodes(parse_expression(f"(\n{sql}\n)")) if "column_names" in node
    ]


def metric_evidence(metrics: pl.LazyFrame) -> pl.DataFrame:
    """A row for each figure and input column. A scorecard has none, and nor has a run before format 3."""
    if "evidence" not in metrics.collect_schema():
        metrics = metrics.with_columns(evidence=pl.lit(None, EVIDENCE))
    return metrics.explode("evidence").unnest("evidence").drop_nulls("column").collect()


def values_counted(run: StoredRun) -> dict[str, dict[str, int]]:
    """For each metric, how many of all the rows had a value in each input column that it names."""
    counts: dict[str, dict[str, int]] = {}
    if run.manifest.metrics:
        overall = metric_evidence(scan([run.file(METRICS)]).filter(pl.col("segment").is_null()))
        for metric, column, values in overall["metric", "column", "values"].rows():
            counts.setdefault(metric, {})[column] = values
    return counts


class _Computing:
    def __init__(
        self, engine: duckdb.DuckDBPyConnection, manifest: Manifest, segments: list[str], is_strict: bool
    ) -> None:
        self.engine, self.manifest, self.segments, self.is_strict = engine, manifest, segments, is_strict
        self.inputs = {each.stored_as.lower(): each for each in manifest.columns if each.origin == "input"}
        paths = map(parse_path, as_list(manifest.suite.get("input", {}).get("optional")))
        self.optional = {(str(column).lower(), *map(str, keys)) for column, *keys in paths}
        self.typed = TypedResults(engine, self.may_lack)

    def may_lack(self, member: Member) -> bool:
        column = self.inputs[member[0]].name.lower() if member[0] in self.inputs else member[0]
        sizes = range(1, len(member) + 1)
        return any((name, *member[1:size]) in self.optional for name in (member[0], column) for size in sizes)

    def figures_of_one(self, name: str) -> pl.DataFrame:
        try:
            return self.figures({name: self.manifest.metrics[name]})
        except (duckdb.Error, ValueError) as error:
            problem = complaint(error)
            if unknown := re.search(r'Referenced column "(.*)" (was )?not found', problem):
                columns = [each for each in self.engine.table("results").columns if not each.startswith("$")]
                hint = choices_hint(unknown[1], columns, "columns")
                problem = f"the results have no column '{unknown[1]}'. {hint} `input.columns` adds others"
            elif "VARCHAR" in problem:
                problem += ". A column is text unless all its values are numbers; try_cast(x as double) reads those"
            raise BadMetric(f"metrics.{name}: {problem.rstrip('.')}.") from None

    def figures(self, metrics: dict[str, str]) -> pl.DataFrame:
        aggregates, named = [], {}
        for name, sql in metrics.items():
            named[name] = self.inputs_named(sql)
            typed = self.typed.expression(sql)
            refuse_unless_a_figure(self.engine, typed)
            aggregates.append(f'(\n{typed}\n)::double as "figure {name}"')
        members = list(dict.fromkeys(member for each in named.values() for member in each))
        aggregates += [f'count({self.typed.value_sql(each)}) as "count {at}"' for at, each in enumerate(members)]
        selected = ", ".join([*aggregates, 'count(*) as "rows"'])
        # A query for each segment, since a quantile holds all its values once for every grouping.
        queries = {None: f'select null::varchar as "$", {selected} from results group by ()'} | {
            segment: f'select "$segment{at}" as "$", {selected} from results where {READABLE} group by 1 order by 1'
            for at, segment in enumerate(self.segments)
        }
        tables: list[pl.DataFrame] = []
        for segment, query in queries.items():
            table = fetch_within_bound(self.engine, query)
            if table["$"].is_duplicated().any() or (table.is_empty() and not tables):
                raise ValueError("must give one figure for many rows")
            for name in metrics:
                counts = [self.evidence(each, pl.col(f"count {members.index(each)}")) for each in named[name]]
                figure = pl.col(f"figure {name}")
                columns = table.with_columns(
                    metric=pl.lit(name),
                    segment=pl.lit(segment),
                    value="$",
                    figure=pl.when(figure.is_finite()).then(figure),
                    evidence=pl.concat_list(counts) if counts else pl.lit([], EVIDENCE),
                )
                tables.append(
                    columns.select(*METRIC_COLUMNS, "evidence").cast(
                        pl.Schema({**METRIC_COLUMNS, "evidence": EVIDENCE})
                    )
                )
        return pl.concat(tables)

    def evidence(self, member: Member, count: pl.Expr) -> pl.Expr:
        name = ".".join([self.inputs[member[0]].stored_as, *member[1:]])
        return pl.struct(column=pl.lit(name), values=count, rows="rows", optional=pl.lit(self.may_lack(member)))

    def inputs_named(self, sql: str) -> list[Member]:
        """The input's columns, and the members inside them. Raises a ValueError for a name that is a mistake."""
        tree = parse_expression(f"(\n{sql}\n)")
        members = [member for node in nodes(tree) if (member := self.typed.member_of(node))]
        # `meta->>'team'` names the member, and not the whole column.
        outer = {member[:size] for member in members for size in range(1, len(member))}
        members = [member for member in dict.fromkeys(members) if member[0] in self.inputs and member not in outer]
        if self.is_strict:
            self.refuse_shadowed(_first_names(sql))
            self.refuse_unknown(members)
        return members

    def refuse_unknown(self, members: list[Member]) -> None:
        for member in members:
            if not self.may_lack(member) and not self.typed.has(member):
                raise ValueError(
                    f"no record has the member '{'.'.join(member)}'. If it may be absent, list it in `input.optional`"
                )

    def refuse_shadowed(self, names: list[str]) -> None:
        for name in names:
            own = self.inputs.get(f"input_{name}")
            is_the_runs = name == "run" or name in map(str.lower, self.manifest.result_columns())
            if own and own.name.lower() == name and is_the_runs and name != "reply" and f"input_{name}" not in names:
                raise ValueError(
                    f"the input has its own column '{own.name}', and so has every run."
                    f" For the input's, write {own.stored_as}. For the run's, write results.{name}"
                )
