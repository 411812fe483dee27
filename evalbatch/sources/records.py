"""A batch as scoring takes it: an id, a case, a reply and an outcome for each record, and its other columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from evalbatch.sources.pieces import Lines, Piece
from evalbatch.sources.table import Table, to_table
from evalbatch.suite import Suite
from evalbatch.values import exact
from evalbatch.values.column import Kind, Values
from evalbatch.values.paths import parse_path
from evalbatch.values.series import masked, nulls, patched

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


def header_names(suite: Suite) -> list[str]:
    """The names that a CSV header may mean, whatever its case."""
    named = [*suite.references, *(suite.input.keep or ()), *input_paths(suite), "id", "reply"]
    return named + [name.removeprefix("input_") for name in named]


def input_paths(suite: Suite) -> list[str]:
    source = suite.input
    return [path for path in (source.id, source.reply, source.case, *source.columns.values()) if path]


def to_records(pieces: Sequence[Piece], suite: Suite) -> Records:
    if suite.input.format == "table" or (suite.generate and _is_generated(pieces[0])):
        return table_records(to_table(pieces), suite)
    from evalbatch.sources.logs import read_log
    from evalbatch.sources.logs.calls import FACTS

    table, not_calls = read_log(
        pieces, suite.input.format, [*input_paths(suite), *suite.references, *(suite.input.keep or ())]
    )
    records = table_records(table, suite)
    # Of a record's own keys, those that only lead to a path are not kept.
    named = {*suite.references, *(suite.input.keep or ()), *suite.input.columns, suite.input.case}
    leading = {parse_path(path)[0] for path in input_paths(suite)} - named - set(FACTS)
    return replace(
        records,
        columns={name: series for name, series in records.columns.items() if name not in leading},
        not_calls=not_calls,
    )


def _is_generated(piece: Piece) -> bool:
    return isinstance(piece, Lines) and _GENERATED_LINE.match(piece.data) is not None


def table_records(table: Table, suite: Suite) -> Records:
    source, origin = suite.input, table.origin
    own_outcome = source.format != "table" or suite.generate is not None
    at = table.find({*input_paths(suite), "id", "reply", *(_GENERATED_COLUMNS if own_outcome else ())})
    missing = Values.missing(table.height)

    def first_of(*paths: str | None) -> Values:
        values, *others = [at[path] for path in dict.fromkeys(paths) if path in at] or [missing]
        for other in others:
            values = values.otherwise(other)
        return values

    # A generated row has these under their standard names, whatever the suite says of recorded rows.
    generated = (
        ~first_of("repeat", "outcome").is_null() & ("reply" in at) if suite.generate else missing.kind.is_not_null()
    ).arg_true()

    def standard(name: str, path: str | None) -> Values:
        return first_of(path).patched(generated, first_of(name, None if name == "reply" else path).gather(generated))

    readable = origin["problem"].is_null()
    ids = standard("id", source.id or "id").as_key()
    unnamed = ids.is_null().arg_true()
    ids = patched(ids, unnamed, origin[unnamed].select(pl.format("{}:{}", "source_file", "source_line")).to_series())
    cases = first_of("case_id" if suite.generate else None, source.case).as_key() if suite.cases_repeat else ids
    reply = masked(_reply_text(standard("reply", source.reply or "reply")), readable)
    stated = first_of("outcome").text_of(Kind.STRING, Kind.CELL) if own_outcome else nulls(table.height, pl.String)
    outcome = (
        pl.when(~readable).then(pl.lit("unreadable"))
        .when(stated.is_not_null()).then(stated)
        .when(reply.is_null()).then(pl.lit("no_reply"))
        .otherwise(pl.lit("ok"))
    )  # fmt: skip
    core = origin.with_columns(
        id=ids, case_id=cases if source.case else cases.fill_null(ids), reply=reply, outcome=outcome
    )

    consumed = {"id", "reply", "outcome"} if own_outcome else set()
    consumed |= {source.reply or "reply"} if generated.is_empty() else set()
    consumed |= {"id"} if source.id in (None, "id") else set()
    consumed |= {"case_id"} if source.case == "case_id" or suite.generate else set()
    columns = {}
    for name, series in table.columns.items():
        stored_as = name
        while stored_as in source.columns or (stored_as != name and stored_as in table.columns):
            stored_as = f"input_{stored_as}"
        if name not in consumed:
            columns[stored_as] = series
    columns |= {name: first_of(path).pack() for name, path in source.columns.items()}
    # A log format always has the column `id`, but not always anything in it.
    found = [name for name in table.columns if name != "id" or source.format == "table" or len(unnamed) < table.height]
    return Records(
        core, columns, found + [path for path in input_paths(suite) if path in at and path not in table.columns]
    )


def _reply_text(values: Values) -> pl.Series:
    """A reply that was stored as an object has one JSON text, whichever route read it."""
    text = values.without_nulls().text
    rows = values.is_kind(Kind.NUMBER, Kind.ARRAY, Kind.OBJECT).arg_true()
    rows = rows.filter(text.gather(rows).str.contains(_SPELLED_VARIOUSLY))
    return patched(
        text, rows, pl.Series([exact.dump(exact.parse(each)) for each in text.gather(rows)], dtype=pl.String)
    )
