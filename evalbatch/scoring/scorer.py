"""Scores a batch of records: joins the expectations, filters, and applies the rules."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from evalbatch.scoring.cannot_fail import (
    WHOLE_BODY,
    body_for_a_reply,
    checks_whole_replies,
    self_comparison,
    whole_bodies,
)
from evalbatch.scoring.members import Members
from evalbatch.scoring.names import ColumnNames, Source
from evalbatch.scoring.records import Records
from evalbatch.scoring.rows import BatchRows
from evalbatch.scoring.verdicts import FailureSink, apply_rules
from evalbatch.sources.expectations import Expectations
from evalbatch.suite import Suite
from evalbatch.values.column import Kind, Values
from evalbatch.values.series import patched

log = logging.getLogger("evalbatch")


@dataclass(frozen=True)
class Scored:
    verdicts: pl.DataFrame  # the columns that every run has
    kept: dict[Source, pl.Series]
    rejects: pl.DataFrame
    filtered: int
    answered: pl.Series | None  # the places of the expectations that had a reply, filtered out or not
    members: Sequence[str] = ()  # of those that the suite names, the ones that some record has
    joined: int = 0


class Scorer:
    def __init__(self, suite: Suite, expectations: Expectations | None) -> None:
        self.suite, self.expectations = suite, expectations
        self.names = ColumnNames(suite, expectations.columns if expectations else ())
        self.names.refuse_ambiguous(())
        self.members = Members(self.names)
        self._mistake, self._checks_whole_replies = self_comparison(self.names), checks_whole_replies(suite)
        self._warned: set[str] = set()

    def score(self, records: Records, sink: FailureSink | None = None) -> Scored:
        self.names.refuse_ambiguous(records.columns)
        if self._mistake:  # only now, since a column of the input's own may explain it better
            raise self._mistake
        places = self.expectations.places_of(records.core["case_id"]) if self.expectations else None
        rows = BatchRows(records, places, self.names, self.expectations)
        members = self.members.found_so_far(rows)
        # Why a row fails every rule, whatever they say.
        problem = records.core["problem"]
        broken = problem.is_not_null().arg_true()
        row_error = patched(problem, broken, "unreadable record: " + problem.gather(broken))
        if self.suite.input.filter:
            kept = rows.evaluate(self.suite.input.filter.formula)
            row_error = row_error.fill_null("the filter cannot be evaluated: " + kept["error"])
            keep = kept["value"].fill_null(False) | row_error.is_not_null()
            rows, row_error = rows.filter(keep), row_error.filter(keep)
        row_error = self._failing_whole_bodies(rows.records.core["reply"], row_error)
        self._warn_of_derivations(rows)
        rejects = records.core[broken].select("source_file", "source_line", "raw", reason="problem")
        filtered = records.not_calls + records.core.height - rows.height
        answered = None if places is None else places.drop_nulls().unique()
        verdicts = apply_rules(rows, row_error, sink)
        return Scored(verdicts, self._kept(rows), rejects, filtered, answered, members, records.joined)

    def score_missing(self, places: pl.Series, sink: FailureSink | None = None) -> Scored:
        """The rows of expected cases that had no reply."""
        assert self.expectations is not None
        keys, nothing = self.expectations.keys.gather(places), pl.lit(None, pl.String)
        core = keys.to_frame("id").with_columns(
            case_id="id",
            reply=nothing,
            outcome=pl.lit("missing"),
            source_file=nothing,
            source_line=pl.lit(None, pl.Int64),
        )
        case = self.suite.input.case or self.suite.input.id
        rows = BatchRows(
            Records(core, {case: Values.all_of(Kind.CELL, keys).pack()} if case else {}, []),
            places,
            self.names,
            self.expectations,
        )
        kept = {source: series for source, series in self._kept(rows).items() if source.origin != "input"}
        return Scored(apply_rules(rows, rows.no_reply, sink, missing=True), kept, pl.DataFrame(), 0, None)

    def _failing_whole_bodies(self, replies: pl.Series, row_error: pl.Series) -> pl.Series:
        """Where most replies are bodies, the suite is wrong. Otherwise those rows are."""
        if not self._checks_whole_replies:
            return row_error
        bodies = whole_bodies(replies)
        if 2 * len(bodies) > replies.count():
            raise body_for_a_reply(self.suite)
        return patched(row_error, bodies, row_error.gather(bodies).fill_null(WHOLE_BODY))

    def _warn_of_derivations(self, rows: BatchRows) -> None:
        for name in self.suite.derive.keys() - self._warned:
            for error in rows.derived(name)["error"].drop_nulls().head(1):
                self._warned.add(name)
                log.warning(f"The derived column '{name}' is null on the rows where it cannot be evaluated: {error}.")

    def _kept(self, rows: BatchRows) -> dict[Source, pl.Series]:
        return {source: rows.series(source) for source in self.names.stored(rows.records.columns)}
