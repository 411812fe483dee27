"""A batch as scoring takes it: an id, a case, a reply and an outcome for each record, and its other columns."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain

import polars as pl

from evalbatch.logs.entry import Entry
from evalbatch.logs.reading import read_entries
from evalbatch.scoring.log_records import log_table, wanted_by, with_free_names
from evalbatch.sources.files.pieces import Lines, Piece
from evalbatch.sources.table import Table, to_table
from evalbatch.suite import Suite
from evalbatch.suite.files import header_names, input_paths
from evalbatch.values import exact
from evalbatch.values.column import Kind, Values
from evalbatch.values.paths import first_keys
from evalbatch.values.series import all_rows, masked, patched
from evalbatch.values.top_level import RARE, Selection

_GENERATED_COLUMNS = ("case_id", "repeat", "outcome")
# A run's time, and the check `finished`, come from these though the suite does not name them.
_READ_UNNAMED = ("timestamp", "day", "finish_reason", "stop_reason", "tool_calls")
# Stands among the columns found once some record has a value for `input.group_by`.
GROUPS_FOUND = "$groups"
_GENERATED_LINE = re.compile(rb'\{"id":[^\n]*?,"case_id":[^\n]*?,"repeat":')
# Numbers and escapes that JSON writers spell in more than one way.
_SPELLED_VARIOUSLY = r"[0-9][eE]|\\u|0\.0000|[0-9]{16}"


@dataclass(frozen=True)
class Records:
    core: pl.DataFrame  # id, case_id, reply and outcome, beside the `ORIGIN` columns
    columns: dict[str, pl.Series]
    found: list[str]  # the columns and the suite's paths that some record has
    not_calls: int = 0  # records that were left out, since they are not model calls
    joined: int = 0  # records that became part of another's row

    def filter(self, keep: pl.Series) -> "Records":
        return replace(
            self,
            core=self.core.filter(keep),
            columns={name: series.filter(keep) for name, series in self.columns.items()},
        )


def to_records(pieces: Sequence[Piece], suite: Suite) -> Records:
    if not holds_a_log(pieces, suite):
        return _table_records(to_table(pieces, _selection(suite)), suite)
    lots = lots_of(pieces, suite)
    return log_records([list(chain.from_iterable(lots))] if suite.input.joins_records else lots, suite, pieces)


def holds_a_log(pieces: Sequence[Piece], suite: Suite) -> bool:
    """What `generate` wrote is a table, whatever the suite says of recorded replies."""
    return suite.input.log_format is not None and not (suite.generate and _is_generated(pieces[0]))


def lots_of(pieces: Sequence[Piece], suite: Suite) -> Iterator[list[Entry]]:
    """A log's entries, a few at a time."""
    assert suite.input.log_format
    return read_entries(pieces, suite.input.log_format, wanted_by(suite))


def log_records(lots: Iterable[list[Entry]], suite: Suite, pieces: Sequence[Piece] = ()) -> Records:
    log = log_table(lots, suite, _selection(suite), pieces)
    records = _table_records(log.stored, suite, log.searched, log.groups)
    has_groups = log.groups is not None and log.groups.null_count() < len(log.groups)
    found = records.found + ([GROUPS_FOUND] if has_groups else [])
    return replace(records, found=found, not_calls=log.not_calls, joined=log.joined)


def _selection(suite: Suite) -> Selection | None:
    if suite.reads_whole_row:
        return None
    named = [*header_names(suite), *_GENERATED_COLUMNS, *_READ_UNNAMED, *suite.input.columns]
    return Selection(frozenset(first_keys(named)), others=suite.input.keep is None)


def _is_generated(piece: Piece) -> bool:
    return isinstance(piece, Lines) and _GENERATED_LINE.match(piece.data) is not None


def _table_records(
    table: Table, suite: Suite, searched: dict[str, pl.Series] | None = None, groups: pl.Series | None = None
) -> Records:
    """The suite's paths are looked up in the columns `searched`, which by default are the table's."""
    source, origin, states_outcomes = suite.input, table.origin, _states_outcomes(suite)
    paths = {*input_paths(suite), "id", "reply", *(_GENERATED_COLUMNS if states_outcomes else ())}
    by_path = Table(origin, searched or table.columns).find(paths)

    def first_of(*paths: str | None) -> Values:
        found = [by_path[path] for path in dict.fromkeys(paths) if path in by_path]
        return reduce(Values.otherwise, found) if found else Values.missing(table.height)

    ids, replies = first_of(source.id or "id"), first_of(*source.reply_paths)
    # A generated row has these under their standard names, whatever the suite says of recorded rows.
    may_be_generated = suite.generate and "reply" in by_path
    generated = (~first_of("repeat", "outcome").is_null()).arg_true() if may_be_generated else all_rows(0)
    if len(generated):
        ids = ids.patched(generated, first_of("id", source.id).gather(generated))
        replies = replies.patched(generated, by_path["reply"].gather(generated))

    own_ids = ids.as_key() if groups is None else groups.fill_null(ids.as_key())
    keys = _or_file_and_line(own_ids, origin)
    cases = first_of("case_id" if suite.generate else None, source.case).as_key() if suite.cases_repeat else keys
    readable = origin["problem"].is_null()
    reply = masked(_reply_text(replies), readable)
    outcome = _outcome(readable, first_of("outcome" if states_outcomes else None), reply)
    core = origin.with_columns(
        id=keys, case_id=cases if source.case else cases.fill_null(keys), reply=reply, outcome=outcome
    )

    columns = _other_columns(table, suite, any_generated=len(generated) > 0)
    columns |= {name: first_of(*paths).pack() for name, paths in source.columns.items()}
    # A log format always has the column `id`, but not always anything in it.
    has_ids = source.format == "table" or own_ids.null_count() < table.height
    found = [name for name in table.columns if name != "id" or has_ids]
    found += [path for path in input_paths(suite) if path in by_path and path not in table.columns]
    return Records(core, columns, [name for name in found if name != RARE])


def _or_file_and_line(ids: pl.Series, origin: pl.DataFrame) -> pl.Series:
    rows = ids.is_null().arg_true()
    return patched(ids, rows, origin[rows].select(pl.format("{}:{}", "source_file", "source_line")).to_series())


def _outcome(readable: pl.Series, stated: Values, reply: pl.Series) -> pl.Expr:
    text = stated.text_of(Kind.STRING, Kind.CELL)
    return (
        pl.when(~readable).then(pl.lit("unreadable"))
        .when(text.is_not_null()).then(text)
        .when(reply.is_null()).then(pl.lit("no_reply"))
        .otherwise(pl.lit("ok"))
    )  # fmt: skip


def _states_outcomes(suite: Suite) -> bool:
    """Whether a column `outcome` is the run's own, and not the user's."""
    return suite.input.format != "table" or suite.generate is not None


def _other_columns(table: Table, suite: Suite, any_generated: bool) -> dict[str, pl.Series]:
    """Those that are not in the core. One whose name `input.columns` takes gets the prefix `input_`."""
    source = suite.input
    in_core = {"id", "reply", "outcome"} if _states_outcomes(suite) else set()
    if not any_generated:
        in_core.update(source.reply_paths)
    if source.id in (None, "id"):
        in_core.add("id")
    if source.case == "case_id" or suite.generate:
        in_core.add("case_id")
    return with_free_names(
        {name: series for name, series in table.columns.items() if name not in in_core}, source.columns
    )


def _reply_text(values: Values) -> pl.Series:
    """A reply that was stored as an object has one JSON text, whichever route read it."""
    text = values.without_nulls().text
    rows = values.is_kind(Kind.NUMBER, Kind.ARRAY, Kind.OBJECT).arg_true()
    rows = rows.filter(text.gather(rows).str.contains(_SPELLED_VARIOUSLY))
    return patched(
        text, rows, pl.Series([exact.dump(exact.parse(each)) for each in text.gather(rows)], dtype=pl.String)
    )
