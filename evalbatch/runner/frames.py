"""`score`: scores a frame, with no run folder."""

import tempfile
from typing import Any, overload

import polars as pl

from evalbatch.errors import InputError
from evalbatch.logs.entry import STANDARD_COLUMNS
from evalbatch.runner.run import run
from evalbatch.scoring.names import BLOCKED_FROM, Source
from evalbatch.scoring.records import Records, to_records
from evalbatch.scoring.scorer import Scored, Scorer
from evalbatch.sources.files.input_file import InputFile
from evalbatch.sources.files.pieces import Columns, origin_of
from evalbatch.sources.frames import FRAME_LABEL, to_polars
from evalbatch.store.columns import converted, to_stored
from evalbatch.suite import Suite, load_suite
from evalbatch.suite.files import load_expectations
from evalbatch.suite.loader import SuiteSource
from evalbatch.values.column import PACKED, Values
from evalbatch.values.series import all_rows, nulls

_FILE = InputFile(FRAME_LABEL, FRAME_LABEL, 0, "")
_LINE = "$line"
_BATCH_ROWS = 100_000


@overload
def score(frame: pl.LazyFrame, suite: SuiteSource) -> pl.LazyFrame: ...
@overload
def score(frame: Any, suite: SuiteSource) -> pl.DataFrame: ...
def score(frame: Any, suite: SuiteSource) -> pl.DataFrame | pl.LazyFrame:
    """The rows that `run` would store, of a pandas or Polars frame, an Arrow table or a list of dicts.

    A LazyFrame stays lazy, so errors that need the whole input are not raised.
    """
    suite, table = load_suite(suite), to_polars(frame)
    is_lazy = isinstance(table, pl.LazyFrame)
    needs_whole_input = suite.derive or suite.input.unique_columns or not suite.rules[-1].check.is_code
    # All the keys of a log's records are then kept, and some, such as a span's attributes, show only when it is read.
    has_unseen_columns = suite.input.log_format is not None and suite.reads_whole_row
    # Which rows and columns these give shows only once every record is read.
    has_unseen_rows = suite.input.group_by or suite.input.format.function
    if needs_whole_input or has_unseen_rows or (has_unseen_columns and not is_lazy):
        results = _by_way_of_a_run(table, suite)
        return results.lazy() if is_lazy else results
    if not table.collect_schema():
        raise InputError("The frame is empty, so there is nothing to score.")
    scoring = _FrameScoring(Scorer(suite, load_expectations(suite)), table.with_row_index(_LINE, 1))
    return scoring.plan() if is_lazy else scoring.collect()


def _by_way_of_a_run(table: pl.DataFrame | pl.LazyFrame, suite: Suite) -> pl.DataFrame:
    """For suites that must see the whole input before any row, or its type, is final."""
    with tempfile.TemporaryDirectory(prefix="evalbatch-") as folder:
        return run(suite, table, out=folder).results.collect()


class _FrameScoring:
    """A lazy plan must know its schema before it has seen a value, so lifted and extracted columns are text."""

    def __init__(self, scorer: Scorer, numbered: pl.DataFrame | pl.LazyFrame) -> None:
        self.scorer, self.numbered = scorer, numbered.lazy()
        expected = scorer.expectations.columns if scorer.expectations else {}
        self.expected = {name: to_stored(series, ("expected", name))[0].dtype for name, series in expected.items()}
        self.found: dict[str, None] = {}
        # A small table needs no plan, and so no trial on an empty one, which would take as long as scoring it.
        is_plain = not (scorer.suite.input.log_format or scorer.expectations)
        small = numbered if is_plain and isinstance(numbered, pl.DataFrame) and len(numbered) <= _BATCH_ROWS else None
        self.is_small = small is not None
        self.first = self.records(numbered.collect_schema().to_frame() if small is None else small)
        self.as_text: set[str] = set()
        if log_format := scorer.suite.input.log_format:
            if log_format.has_spans or log_format.records:
                # A record inside a row may have a key of a column's name, and a value of another type.
                self.as_text = set(numbered.collect_schema()) - STANDARD_COLUMNS - {"messages"}
            self.add_unseen_columns(self.first)
        else:
            # A column that the schema lacks is known to be in no row, without collecting anything.
            plain = [paths for paths in scorer.names.required_paths(self.found) if all(map(str.isidentifier, paths))]
            scorer.names.refuse_unknown(plain, self.found)
        self.names = scorer.names.stored(self.first.columns)
        self.first_results = self.as_results(scorer.score(self.first))
        self.schema: pl.Schema = self.first_results.schema

    def add_unseen_columns(self, empty: Records) -> None:
        """Some that the suite names, such as a span's attributes, show only inside a log's records."""
        for source in map(self.scorer.names.resolve, self.scorer.suite.references):
            if source.origin == "input" and source.name not in empty.columns:
                empty.columns[source.name] = nulls(0, pl.String)

    def records(self, batch: pl.DataFrame) -> Records:
        piece = Columns(_FILE, origin_of(_FILE.label, batch[_LINE]), batch.drop(_LINE).to_dict(), 0)
        records = to_records([piece], self.scorer.suite)
        self.found |= dict.fromkeys(records.found)
        return records

    def collect(self) -> pl.DataFrame:
        results, names = self.first_results if self.is_small else self.plan().collect(), self.scorer.names
        if results.height:
            names.refuse_unknown(names.required_paths(self.found), self.found)
            self.scorer.members.refuse_unknown(self.found)
        return results

    def as_results(self, scored: Scored) -> pl.DataFrame:
        verdicts = scored.verdicts[:, : scored.verdicts.get_column_index(BLOCKED_FROM)]  # the hidden columns come last
        return verdicts.with_columns(self.kept(scored, source).alias(name) for source, name in self.names.items())

    def kept(self, scored: Scored, source: Source) -> pl.Series:
        """A kept column, in the type that it has in every batch."""
        if source not in scored.kept:
            return nulls(scored.verdicts.height, self.schema[self.names[source]])
        series = scored.kept[source]
        if series.dtype != PACKED and not (source.origin == "input" and source.name in self.as_text):
            return series
        values = Values.of(series)
        if source.origin != "expected":
            return values.without_nulls().text
        return converted(to_stored(series, source)[0], self.expected[source.name])

    def plan(self) -> pl.LazyFrame:
        # Some logs tell of one call in several records, which the engine's small batches would part.
        streamable = not self.scorer.suite.input.joins_records

        def score_batch(batch: pl.DataFrame) -> pl.DataFrame:
            slices = batch.iter_slices(_BATCH_ROWS) if batch.height and streamable else [batch]
            return pl.concat(self.as_results(self.scorer.score(self.records(each))) for each in slices)

        scored = self.numbered.map_batches(score_batch, schema=self.schema, streamable=streamable)
        expectations, settings = self.scorer.expectations, self.scorer.suite.expectations
        if not expectations or not settings or settings.missing == "ignore":
            return scored
        cases = self.numbered.map_batches(
            lambda batch: self.records(batch).core.select("case_id"),
            schema={"case_id": pl.String},
            streamable=streamable,
        )
        everyone = self.as_results(self.scorer.score_missing(all_rows(len(expectations.keys))))
        return pl.concat([scored, everyone.lazy().join(cases, on="case_id", how="anti", maintain_order="left")])
