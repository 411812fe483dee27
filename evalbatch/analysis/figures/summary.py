"""A run's figures: which rule fails, and in which segment. They hold no reply text."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
import polars as pl

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.personal_data import masker_of
from evalbatch.analysis.database.tables import results_table
from evalbatch.analysis.database.timeline import as_of
from evalbatch.analysis.explain.explaining import in_segments
from evalbatch.analysis.explain.findings import Finding
from evalbatch.analysis.explain.gates import gate_findings
from evalbatch.analysis.figures.correctors import corrector_figures
from evalbatch.analysis.figures.counting import count_tallies
from evalbatch.analysis.figures.metrics import compute_metrics, values_counted
from evalbatch.analysis.figures.repeats import Repeats, repeat_figures
from evalbatch.analysis.figures.tallies import column_named
from evalbatch.analysis.report.history import history_of
from evalbatch.analysis.statistics.rates import ratio
from evalbatch.store.manifest import GateResult, JudgeInfo, RuleInfo, StoredRun, all_hold
from evalbatch.text.masking import Masker
from evalbatch.values.duck import quote_text

MAX_SEGMENT_VALUES = 100
_MOST_FINDINGS = 3


@dataclass(frozen=True)
class Counts:
    rows: int  # to which the rule applies
    passed: int
    failed: int
    wrong: int
    blocked: int
    no_reply: int
    pass_rate: float | None
    low: float | None
    high: float | None
    estimated: bool  # a judge saw only a sample, so the rate is an estimate and `passed` overstates it

    @property
    def failure_rate(self) -> float | None:
        if self.estimated:
            return None if self.pass_rate is None else 1 - self.pass_rate
        return ratio(self.failed, self.rows)


_NO_ROWS = Counts(0, 0, 0, 0, 0, 0, None, None, None, estimated=False)


@dataclass(frozen=True)
class RuleSummary(Counts):
    name: str
    description: str | None
    not_applicable: int
    judge: JudgeInfo | None


@dataclass(frozen=True)
class SegmentValue(Counts):
    value: str | None
    rules: dict[str, Counts]
    metrics: dict[str, float | None]


@dataclass(frozen=True)
class Segment:
    name: str
    values: list[SegmentValue]  # those with the most failures beyond their share come first
    values_left_out: int
    rows_left_out: int


@dataclass(frozen=True)
class Summary(Counts):
    run: str
    path: str
    suite: str
    started_at: datetime
    as_of: datetime
    filtered: int
    duplicates: int
    unchecked: int
    points: float
    max_points: float
    outcomes: dict[str, int]
    grown_files: list[str]  # inputs that grew while they were scored
    empty_files: list[str]
    skipped_files: dict[str, str]  # each with why it was left out
    clustered: bool
    rules: list[RuleSummary]
    metrics: dict[str, float | None]
    metric_values: dict[str, dict[str, int]]  # for each input column that a metric names, the rows with a value
    segments: list[Segment]
    findings: list[Finding]  # in the segments
    repeats: Repeats | None
    correctors: dict[str, dict[str, Any]]
    baseline: str | None
    gates: list[GateResult]
    gate_findings: list[Finding | None]  # for each of the gates: if it failed, the best finding in any column
    gates_hold: bool

    def to_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)  # type: ignore[no-any-return]


def summarise(
    run: StoredRun,
    by: list[str] | None = None,
    also: Collection[tuple[str, str | None]] = (),
    mask: bool = True,
    search: bool = True,
) -> Summary:
    """`also` names segment values to list though they are not among the worst. Only `search` gives findings."""
    manifest, masker = run.manifest, masker_of(run, mask) if search else None
    segments = {name: column_named(manifest, name) for name in by} if by else manifest.segments
    with Database([run]) as database:
        tallies = None
        # Format 1 counted a row that a judge never saw as passed.
        if by or (manifest.format_version == 1 and manifest.samples()):
            tallies = _count_again(database, run, segments)
        overall = {row["rule"]: row for row in database.rows("from tallies where segment is null")}
        whole = overall.get(None, {})
        metrics = database.rows("from metrics where segment is null") if manifest.metrics else []
        return Summary(
            **_counts(whole),
            run=run.name,
            path=str(run.path),
            suite=manifest.name,
            started_at=manifest.started_at,
            as_of=as_of(run),
            filtered=manifest.filtered,
            duplicates=manifest.duplicates,
            unchecked=whole.get("not_applicable", 0),
            points=_whole_if_it_is(whole.get("points", 0)),
            max_points=_whole_if_it_is(whole.get("max_points", 0)),
            outcomes=manifest.outcomes,
            grown_files=manifest.grown_files,
            empty_files=manifest.empty_files,
            skipped_files=manifest.skipped_files,
            clustered=manifest.cases_repeat,
            rules=[_rule_summary(rule, overall.get(rule.name, {})) for rule in manifest.rules],
            metrics={row["metric"]: row["figure"] for row in metrics},
            metric_values=values_counted(run),
            segments=[_segment(database, name, bool(metrics), also) for name in segments],
            findings=in_segments(run, segments, masker, _MOST_FINDINGS, tallies) if masker and segments else [],
            repeats=_repeats(database, run),
            correctors=corrector_figures(database, run),
            baseline=manifest.baseline,
            gates=manifest.gates,
            gate_findings=_of_failed_gates(run, masker),
            gates_hold=all_hold(manifest.gates),
        )


def _of_failed_gates(run: StoredRun, masker: Masker | None) -> list[Finding | None]:
    if masker is None or all_hold(run.manifest.gates):
        return [None] * len(run.manifest.gates)
    return gate_findings(run, history_of([run]).baseline, masker, ["failed"])


def _repeats(database: Database, run: StoredRun) -> Repeats | None:
    if not run.manifest.keeps("verdicts"):
        return msgspec.convert(run.manifest.repeat_figures, Repeats | None, str_keys=True)
    return repeat_figures(database, run) if run.manifest.cases_repeat else None


def _count_again(database: Database, run: StoredRun, segments: dict[str, str]) -> pl.DataFrame:
    """Puts figures for these segments in the place of the stored ones."""
    tallies = pl.concat(count_tallies(database, run.manifest, results_table(run), segments))
    for view, table in (("tallies", tallies), ("metrics", compute_metrics(run, segments))):
        database.define(view, f"select {quote_text(run.name)} as run, * from {database.hold(f'new_{view}', table)}")
    return tallies


def _counts(tally: dict[str, Any]) -> dict[str, Any]:
    """The fields of `Counts`. A run with no rows has no tallies."""
    return {name: tally.get(name, nothing) for name, nothing in vars(_NO_ROWS).items()}


def _whole_if_it_is(points: float) -> float:
    return int(points) if float(points).is_integer() else points


def _rule_summary(rule: RuleInfo, tally: dict[str, Any]) -> RuleSummary:
    return RuleSummary(
        **_counts(tally),
        name=rule.name,
        description=rule.description,
        not_applicable=tally.get("not_applicable", 0),
        judge=rule.judge,
    )


def _segment(database: Database, name: str, has_metrics: bool, also: Collection[tuple[str, str | None]]) -> Segment:
    wanted = ", ".join("null" if value is None else quote_text(value) for segment, value in also if segment == name)
    in_segment = f"segment = {quote_text(name)}"
    worst = database.rows(f"""
        with each_value as not materialized (
            select value, rows, if(estimated, rows * (1 - pass_rate), failed) as failed
            from tallies where {in_segment} and rule is null),
        totals as (select count(*) as all_values, sum(rows) as all_rows, sum(failed) as all_failed from each_value),
        listed as (
            select value, rows, all_values, all_rows, failed - rows * all_failed / all_rows as excess
            from each_value, totals
            order by list_position([{wanted}]::varchar[], value) is null, excess desc, rows desc, value
            limit {MAX_SEGMENT_VALUES + len(also)})
        from listed order by excess desc, rows desc, value""")
    if not worst:
        return Segment(name, [], 0, 0)

    listed = database.hold("listed", pl.Series("value", [row["value"] for row in worst], pl.String).to_frame())
    or_null = "or value is null" if any(row["value"] is None for row in worst) else ""  # it slows the scan
    shown = f"{in_segment} and (value in (from {listed}) {or_null})"
    tallies: dict[str | None, dict[str | None, dict[str, Any]]] = defaultdict(dict)
    for row in database.rows(f"from tallies where {shown} order by rule"):
        tallies[row["value"]][row["rule"]] = _counts(row)
    metrics: dict[str | None, dict[str, float | None]] = defaultdict(dict)
    for row in database.rows(f"from metrics where {shown}") if has_metrics else ():
        metrics[row["value"]][row["metric"]] = row["figure"]

    values = []
    for value in (row["value"] for row in worst):
        rules = {rule: Counts(**counts) for rule, counts in tallies[value].items() if rule}
        values.append(SegmentValue(**tallies[value][None], value=value, rules=rules, metrics=metrics[value]))
    rows_shown = sum(value.rows for value in values)
    return Segment(name, values, worst[0]["all_values"] - len(values), worst[0]["all_rows"] - rows_shown)
