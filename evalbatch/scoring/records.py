"""A batch as scoring takes it: an id, a case, a reply and an outcome for each record, and its other columns."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import polars as pl

from evalbatch.sources.calls.conversations import CONVERSATION_COLUMNS
from evalbatch.sources.calls.facts import STANDARD_COLUMNS
from evalbatch.sources.files.pieces import Lines, Piece
from evalbatch.sources.logs import read_log
from evalbatch.sources.table import Table, to_table
from evalbatch.sources.transcripts import read_transcripts, with_usual_columns, without_transcript
from evalbatch.suite import Suite
from evalbatch.suite.files import header_names, input_paths
from evalbatch.values import exact
from evalbatch.values.column import Kind, Values
from evalbatch.values.paths import first_keys, parse_path
from evalbatch.values.series import all_rows, masked, patched
from evalbatch.values.top_level import RARE, Selection

_GENERATED_COLUMNS = ("case_id", "repeat", "outcome")
_GENERATED_LINE = re.compile(rb'\{"id":[^\n]*?,"case_id":[^\n]*?,"repeat":')
# Numbers and escapes that JSON writers spell in more than one way.
_SPELLED_VARIOUSLY = r"[0-9][eE]|\\u|0\.0000|[0-9]{16}"


@dataclass(frozen=True)
class Records:
    core: pl.DataFrame  # id, case_id, reply and outcome, beside the `ORIGIN` columns
    columns: dict[str, pl.Series]
    found: list[str]  # the columns and the suite's paths that some record has
    not_calls: int = 0  # records that were left out, since they are not model calls

    def filter(self, keep: pl.Series) -> "Records":
        return replace(
            self,
            core=self.core.filter(keep),
            columns={name: series.filter(keep) for name, series in self.columns.items()},
        )


def to_records(pieces: Sequence[Piece], suite: Suite) -> Records:
    log_format = suite.input.log_format
    if log_format is None or (suite.generate and _is_generated(pieces[0])):
        return _table_records(to_table(pieces, _selection(suite)), suite)
    named = [*suite.references, *(suite.input.keep or ()), *suite.input.optional]
    if log_format.read is None:
        return _transcript_records(pieces, suite, named)
    table, conversation, not_calls = read_log(pieces, log_format, input_paths(suite), named, suite.reads_whole_row)
    # Of a record's own keys, those that only lead to a path are not kept.
    kept = {*named, *suite.input.columns, suite.input.case, *STANDARD_COLUMNS, "trace_id"}
    leading = set() if suite.reads_whole_row else {parse_path(path)[0] for path in input_paths(suite)} - kept
    own = {name: series for name, series in table.columns.items() if name not in leading or f"input_{name}" in named}
    taken = {*conversation, *(name for name in CONVERSATION_COLUMNS if f"input_{name}" in named)} - STANDARD_COLUMNS
    stored = Table(table.origin, _renamed(own, taken) | conversation)
    return replace(_table_records(stored, suite, conversation | table.columns), not_calls=not_calls)


def _selection(suite: Suite) -> Selection | None:
    if suite.reads_whole_row:
        return None
    named = [*header_names(suite), *_GENERATED_COLUMNS, "timestamp", "day", *suite.input.columns]
    return Selection(frozenset(first_keys(named)), others=suite.input.keep is None)


def _transcript_records(pieces: Sequence[Piece], suite: Suite, named: list[str]) -> Records:
    path = suite.input.messages or "messages"
    top = parse_path(path)[0]
    is_named = (f"input_{path}" if path in CONVERSATION_COLUMNS else path) in named
    is_searched = any(parse_path(each)[0] == top for each in input_paths(suite))
    table, conversation = read_transcripts(pieces, path, is_named or is_searched, _selection(suite))
    own = with_usual_columns(table, named)
    kept = without_transcript(own, path) if is_searched and not is_named else own
    stored = Table(table.origin, conversation | _renamed(kept, conversation))
    # A path under `input` leads into the record as it was written.
    standard = {name: conversation[name] for name in ("reply", "outcome", "tool_calls")}
    return _table_records(stored, suite, stored.columns | own | standard)


def _renamed(columns: dict[str, pl.Series], taken: Collection[str]) -> dict[str, pl.Series]:
    """A column whose name is taken gets the prefix `input_`."""
    renamed = {}
    for name, series in columns.items():
        stored_as = name
        while stored_as in taken or (stored_as != name and stored_as in columns):
            stored_as = f"input_{stored_as}"
        renamed[stored_as] = series
    return renamed


def _is_generated(piece: Piece) -> bool:
    return isinstance(piece, Lines) and _GENERATED_LINE.match(piece.data) is not None


def _table_records(table: Table, suite: Suite, searched: dict[str, pl.Series] | None = None) -> Records:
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

    own_ids = ids.as_key()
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
    return _renamed({name: series for name, series in table.columns.items() if name not in in_core}, source.columns)


def _reply_text(values: Values) -> pl.Series:
    """A reply that was stored as an object has one JSON text, whichever route read it."""
    text = values.without_nulls().text
    rows = values.is_kind(Kind.NUMBER, Kind.ARRAY, Kind.OBJECT).arg_true()
    rows = rows.filter(text.gather(rows).str.contains(_SPELLED_VARIOUSLY))
    return patched(
        text, rows, pl.Series([exact.dump(exact.parse(each)) for each in text.gather(rows)], dtype=pl.String)
    )
