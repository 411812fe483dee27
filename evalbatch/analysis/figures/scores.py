"""What gates and comparisons look at. It is the same for a run, a part of one, and a scorecard."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import msgspec
import polars as pl

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.tables import CASE, READABLE, results_table, verdict_of
from evalbatch.analysis.figures.counting import count_tallies
from evalbatch.analysis.figures.metrics import METRIC_COLUMNS, compute_metrics, metric_evidence
from evalbatch.analysis.figures.tallies import segment_value
from evalbatch.analysis.statistics.clusters import any_id_repeats
from evalbatch.analysis.statistics.rates import RATE_COLUMNS, Rate
from evalbatch.errors import EvalbatchError, choices_hint
from evalbatch.store.manifest import METRICS, TALLIES, Manifest, StoredRun
from evalbatch.store.parts import scan
from evalbatch.values.duck import quote_text

_NAMED_VALUES = 20
_MOST_TALLIES_HELD = 500_000

# Given rules (None is whole rows) and segments, SQL for a table that has `case_id`, `readable`, a `value_N` for
# each segment, and `rows_N` and `passed_N` for each rule. Only where cases repeat may a case have several rows.
CaseCounts = Callable[[Sequence[str | None], Sequence[str]], str]


@dataclass(frozen=True)
class Scores:
    rules: list[str]
    segments: list[str]
    rows: int
    unreadable: int
    tallies: pl.LazyFrame
    metrics: pl.LazyFrame
    cases_repeat: bool
    case_counts: CaseCounts

    def own_name(self, rule: str) -> str | None:
        """Rule names match whatever their case."""
        return next((name for name in self.rules if name.lower() == rule.lower()), None)

    def rates(self, rule: str | None, segment: str | None) -> pl.DataFrame:
        """A row for each of the segment's values in which the rule applies to a row."""
        name = rule and (self.own_name(rule) or rule)
        if (segment, name) in self._rates_held:
            return self._rates_held[segment, name]
        of_rule = pl.col("rule").is_null() if name is None else pl.col("rule") == name
        chosen = self.tallies.filter(_in_segment(segment), of_rule, pl.col("rows") > 0)
        return chosen.select("value", *RATE_COLUMNS).collect()

    @cached_property
    def _rates_held(self) -> dict[tuple[Any, ...], pl.DataFrame]:
        """A comparison asks for every rule in every segment, so tallies that fit in memory are read once."""
        if self.tallies.select(pl.len()).collect().item() > _MOST_TALLIES_HELD:
            return {}
        tallies = self.tallies.filter(pl.col("rows") > 0).select("segment", "rule", "value", *RATE_COLUMNS).collect()
        return tallies.partition_by("segment", "rule", as_dict=True, include_key=False)

    def by_case(self, rules: Sequence[str | None], segment: str | None) -> str:
        """SQL for `case_counts`, summed for each case and each `value` that it has in the segment."""
        counts = self.case_counts(rules, [] if segment is None else [segment])
        value, wanted = ("null", "true") if segment is None else ("value_0", "readable")
        return f"""(
            select case_id, {value}::varchar as value, sum(columns('^(rows|passed)_'))::bigint
            from {counts} where {wanted} group by all)"""

    def overall_rate(self, rule: str | None) -> Rate:
        return next(map(Rate.of, self.rates(rule, None).iter_rows(named=True)), Rate(0, 0, 0))

    def figure(self, metric: str) -> float | None:
        return next(iter(self.figures(metric, None)["figure"]), None)

    def figures(self, metric: str, segment: str | None) -> pl.DataFrame:
        of_metric = pl.col("metric").str.to_lowercase() == metric.lower()
        return self.metrics.filter(_in_segment(segment), of_metric).select("value", "figure").collect()

    def scarce_columns(self, metric: str, segment: str | None) -> pl.DataFrame:
        """For each `value` whose rows mostly lack a column that the metric needs, the scarcest such column."""
        of_metric = pl.col("metric").str.to_lowercase() == metric.lower()
        evidence = metric_evidence(self.metrics.filter(_in_segment(segment), of_metric))
        scarce = evidence.filter(~pl.col("optional"), pl.col("values") * 2 < pl.col("rows")).sort("values", "column")
        return scarce.unique("value", keep="first").select("value", scarce=pl.struct("column", "values", "rows"))


def _in_segment(segment: str | None) -> pl.Expr:
    return pl.col("segment").is_null() if segment is None else pl.col("segment") == segment


def run_scores(database: Database, run: StoredRun) -> Scores:
    manifest, table = run.manifest, partial(results_table, run)  # most gates need no rows, and a run may have none
    metrics = scan([run.file(METRICS)]) if manifest.metrics else pl.LazyFrame(schema=METRIC_COLUMNS)
    if manifest.format_version > 1:
        return _scores(manifest, table, scan([run.file(TALLIES)]), metrics)
    # Its tallies were counted by other rules, which would show as a change.
    repeat = manifest.cases_repeat or any_id_repeats(run.parts(), manifest.rows)
    manifest = msgspec.structs.replace(manifest, cases_repeat=repeat)
    tallies = pl.concat(count_tallies(database, manifest, table(), manifest.segments))
    return _scores(manifest, table, tallies.lazy(), metrics)


def value_scores(database: Database, run: StoredRun, column: str, value: str) -> Scores:
    """Of the rows that have this value in the column, as if they were a run."""
    text = segment_value(run.manifest, column)
    for spelling in (value, _as_in_tallies(value)):
        condition = f"{READABLE} and {text} = {quote_text(spelling)}"
        table = f"(from {results_table(run)} where {condition})"
        rows, cases = database.fetch(f"select count(*) as rows, count(distinct {CASE}) as cases from {table}").row(0)
        if rows:
            break
    else:
        values = database.fetch(f"""
            select {text} as "$value" from {results_table(run)} where "$value" is not null
            group by all order by count(*) desc, 1 limit {_NAMED_VALUES}""")
        hint = choices_hint(value, values.to_series(), "commonest values")
        raise EvalbatchError(f"No row has '{value}' in the column '{column}'. {hint}")
    segments = {name: other for name, other in run.manifest.segments.items() if other != column}
    manifest = msgspec.structs.replace(
        run.manifest, rows=rows, outcomes={}, segments=segments, cases_repeat=cases < rows
    )
    tallies = pl.concat(count_tallies(database, manifest, table, segments))
    return _scores(manifest, lambda: table, tallies.lazy(), compute_metrics(run, segments, condition).lazy())


def _as_in_tallies(value: str) -> str:
    """There the number 1.0 is 1, and True is true."""
    if re.fullmatch(r"-?\d+\.\d+", value):
        return value.rstrip("0").removesuffix(".")
    return value.lower() if value.lower() in ("true", "false") else value


def _scores(manifest: Manifest, table: Callable[[], str], tallies: pl.LazyFrame, metrics: pl.LazyFrame) -> Scores:
    return Scores(
        rules=[rule.name for rule in manifest.rules],
        segments=list(manifest.segments),
        rows=manifest.rows,
        unreadable=manifest.outcomes.get("unreadable", 0),
        tallies=tallies,
        metrics=metrics,
        cases_repeat=manifest.cases_repeat,
        case_counts=partial(_case_counts, manifest, table),
    )


def _case_counts(
    manifest: Manifest, table: Callable[[], str], rules: Sequence[str | None], segments: Sequence[str]
) -> str:
    columns = [f"{CASE} as case_id", f"{READABLE} as readable"]
    for place, segment in enumerate(segments):
        columns.append(f"{segment_value(manifest, manifest.segments[segment])} as value_{place}")
    for place, rule in enumerate(rules):
        columns.append(f"({verdict_of(rule)} is not null)::tinyint as rows_{place}")
        columns.append(f"({verdict_of(rule)} is true)::tinyint as passed_{place}")
    return f"(select {', '.join(columns)} from {table()})"
