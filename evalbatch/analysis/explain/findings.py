"""What an explanation holds, and how conditions become a finding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.tables import CASE, READABLE, figures_table, results_table, verdict_of
from evalbatch.analysis.explain.conditions import Condition
from evalbatch.analysis.explain.features import FeatureSql, sql_name
from evalbatch.analysis.explain.suspects import Suspects
from evalbatch.scoring.names import verdict_column
from evalbatch.store.manifest import TALLIES, StoredRun
from evalbatch.text.masking import Masker
from evalbatch.values.duck import quote_text
from evalbatch.words import percent

# So few rows are a finding only if they hold this share of the failures.
_A_HANDFUL, _SHARE_OF_A_HANDFUL = 20, 0.05


@dataclass(frozen=True)
class Finding:
    rule: str | None  # None for whole rows
    where: str  # SQL that selects just these rows of `results`
    description: str  # the same in words
    rows: int
    failed: int
    rest_rate: float  # how often the rule fails in all other rows
    share: float  # of the rule's failures
    is_new: bool  # since the baseline; false without one
    base_rate: float | None  # how often such rows failed in the baseline, if it had any
    # Where the rows are those of one value of a declared segment.
    segment: str | None
    value: str | None

    @property
    def failure_rate(self) -> float:
        return self.failed / self.rows

    def __str__(self) -> str:
        subject, whose = (f"{self.rule} fails", "its") if self.rule else ("Whole rows fail", "all")
        base_rate = "no such rows" if self.base_rate is None else percent(self.base_rate)
        before = f"; {base_rate} in the baseline" if self.is_new else ""
        return (
            f"{subject} {percent(self.failure_rate)} where {self.description}"
            f" ({self.failed:,} of {self.rows:,} rows{before}), and {percent(self.rest_rate)} elsewhere."
            f" That is {percent(self.share)} of {whose} failures."
        )


@dataclass(frozen=True)
class Phrase:
    phrase: str
    share: float  # of the replies that hold it
    base_share: float


@dataclass(frozen=True)
class Explanation:
    run: str
    baseline: str | None
    failed: int  # rows, of the rule that was asked for or else of any
    findings: list[Finding]  # the best first
    phrases: list[Phrase]
    searched: list[str]  # columns and members
    not_searched: list[str]  # sentences

    def to_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)  # type: ignore[no-any-return]


class Place(NamedTuple):
    """The counts of the rows that meet some conditions."""

    rule: str | None
    conditions: Sequence[Condition]
    rows: int
    failed: int
    base_rate: float | None
    # Whether the conditions also hold for rows that are not counted.
    has_unreadable: bool
    has_not_applicable: bool


class Side:
    """The run that is explained, or its baseline."""

    def __init__(self, database: Database, run: StoredRun) -> None:
        self.database, self.run, self.manifest = database, run, run.manifest
        self.features = FeatureSql(database, run)
        self.suspects = Suspects(run.manifest)
        self.tallies = figures_table(run, TALLIES)

    @cached_property
    def _overall(self) -> dict[str | None, dict[str, Any]]:
        rows = self.database.fetch(f"from {self.tallies} where segment is null").iter_rows(named=True)
        return {row["rule"]: row for row in rows}

    def has(self, rule: str | None) -> bool:
        return self.own_name(rule) in self._overall

    def own_name(self, rule: str | None) -> str | None:
        """Rule names match whatever their case."""
        return rule and next((each.name for each in self.manifest.rules if each.name.lower() == rule.lower()), rule)

    def tally(self, rule: str | None) -> dict[str, Any]:
        return self._overall[self.own_name(rule)]

    def has_tally(self, segment: str, value: str | None) -> bool:
        has_value = "value is null" if value is None else f"value = {quote_text(value)}"
        query = f"select rows from {self.tallies} where segment = {quote_text(segment)} and {has_value} limit 1"
        return not self.database.fetch(query).is_empty()

    def verdict(self, rule: str | None) -> str:
        return verdict_of(self.own_name(rule)) if self.has(rule) else "null::boolean"

    def answers_for_no_reply(self, rule: str | None) -> bool:
        """A row with no reply fails every rule that reads one. That is one finding, under the first of them."""
        readers = [each.name for each in self.manifest.rules if each.reads_reply]
        return self.own_name(rule) not in readers[1:]

    def agreement_of_repeats(self, rule: str | None) -> float:
        """From 0 to 1: how alike a case's verdicts must be for the rule's interval to be as wide as it is."""
        if not (self.manifest.cases_repeat and self.has(rule) and self.tally(rule)["effective_rows"]):
            return 0.0
        tally, verdict = self.tally(rule), self.verdict(rule)
        repeats = self.database.fetch(f"""
            select sum(size * size) / sum(size) - 1
            from (select count({verdict}) as size from {results_table(self.run)} group by {CASE})""").item()
        return min(1.0, float((tally["rows"] / tally["effective_rows"] - 1) / repeats)) if repeats else 0.0


def finding_of(place: Place, side: Side, base: Side | None, segments: dict[str, str], masker: Masker) -> Finding | None:
    """None if the other rows fail as often, as they do beside a much larger cause."""
    whole = side.tally(place.rule)
    is_declared = all(condition.feature.dotted in segments.values() for condition in place.conditions)
    other_rows, other_failed = whole["rows"] - place.rows, whole["failed"] - place.failed
    if place.failed * other_rows <= other_failed * place.rows:
        return None
    # Such as one conversation's rows, which fail together.
    if place.rows < _A_HANDFUL and place.failed < _SHARE_OF_A_HANDFUL * whole["failed"] and not is_declared:
        return None
    clauses = [condition.sql(side.features, masker) for condition in place.conditions]
    clauses += [READABLE] * place.has_unreadable
    clauses += (
        [f"{sql_name(verdict_column(place.rule))} is not null"] if place.rule and place.has_not_applicable else []
    )
    segment_of = {column: name for name, column in segments.items()}
    first = place.conditions[0]
    is_one_value = len(place.conditions) == 1 and first.feature.kind == "value"
    segment = segment_of.get(first.feature.column) if is_one_value and not first.feature.path else None
    if segment and not side.has_tally(segment, first.value):  # a CSV cell's `True` is `true` among the results
        segment = None
    names = [segment_of.get(each.feature.dotted, each.feature.dotted) for each in place.conditions]
    return Finding(
        rule=place.rule,
        where=" and ".join(clauses),
        description=" and ".join(each.words(name, masker) for each, name in zip(place.conditions, names, strict=True)),
        rows=place.rows,
        failed=place.failed,
        rest_rate=other_failed / other_rows,
        share=place.failed / whole["failed"],
        is_new=bool(base and base.has(place.rule)),
        base_rate=place.base_rate,
        segment=segment,
        value=first.value if segment else None,
    )
