"""A log's entries as a table: the standard columns, and those of a record's own that the suite has a use for."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import polars as pl

from evalbatch.logs.columns import EntryColumns
from evalbatch.logs.entry import CONVERSATION_COLUMNS, STANDARD_COLUMNS, Entry
from evalbatch.logs.grouping import NOT_ROWS, as_rows
from evalbatch.logs.log_format import Wanted
from evalbatch.sources.files.pieces import Columns, Piece, stack
from evalbatch.sources.table import Table, with_folder_columns
from evalbatch.suite import Suite
from evalbatch.suite.files import input_paths
from evalbatch.values.column import Kind, Values
from evalbatch.values.paths import parse_path
from evalbatch.values.series import nulls
from evalbatch.values.top_level import Selection

# These say what the reader found, so a record's own column of such a name is renamed, even under `format: messages`.
_OF_THE_READER = ("reply", "outcome", *CONVERSATION_COLUMNS)
_ROWS_AT_A_TIME = 500


class LogTable(NamedTuple):
    stored: Table
    searched: dict[str, pl.Series]  # where the paths under `input` are looked up
    groups: pl.Series | None
    joined: int
    not_calls: int


def _named(suite: Suite) -> list[str]:
    source = suite.input
    return [*suite.references, *(source.keep or ()), *source.optional, *source.unique_columns]


def wanted_by(suite: Suite) -> Wanted:
    source, named = suite.input, _named(suite)
    assert source.log_format
    own = [name for name in named if name not in STANDARD_COLUMNS and name not in CONVERSATION_COLUMNS]
    paths = input_paths(suite)
    keeps_every_key = source.log_format.keeps_every_key
    return Wanted(
        keys=frozenset({*own, *(name.removeprefix("input_") for name in own), *paths}),
        every_key=keeps_every_key or suite.reads_whole_row,
        paths=[path for path in paths if parse_path(path) != (path,)],
        requests=bool(keeps_every_key or source.group_by or {"messages", "prompt", "last_role"}.intersection(named)),
        tools="tools" in named and (not keeps_every_key or source.group_by is not None),
        group_by=source.columns.get(source.group_by, [source.group_by]) if source.group_by else (),
        messages=source.messages,
        roles={name.strip().lower(): role for name, role in source.roles.items()},
        tool_error=source.tool_error,
    )


def log_table(
    lots: Iterable[list[Entry]], suite: Suite, selection: Selection | None, pieces: Sequence[Piece]
) -> LogTable:
    """Each lot must hold all the entries that belong with any of its own. They were read from `pieces`, if given."""
    source, wanted, named = suite.input, wanted_by(suite), _named(suite)
    tables = [(piece.rows, piece.columns) for piece in pieces if isinstance(piece, Columns)]
    columns = EntryColumns(wanted, selection)
    is_row: list[bool] = []
    joined = not_calls = 0
    for entries in lots:
        rows = as_rows(entries, wanted)
        joined, not_calls = joined + rows.joined, not_calls + rows.not_calls
        is_row += [entry.kind not in NOT_ROWS for entry in entries] if tables else ()
        for start in range(0, len(rows.entries), _ROWS_AT_A_TIME):
            columns.add(rows.entries[start : start + _ROWS_AT_A_TIME])
    origin, made = columns.standard()
    own = columns.own()
    # Where each row of a file with columns is one entry, those columns keep their types.
    is_one_each = len(tables) == len(pieces) > 0 and sum(height for height, _ in tables) == len(is_row)
    if is_one_each and not (joined or source.group_by or source.format.function):
        path = wanted.messages or "messages"
        transcript = {path, parse_path(path)[0]} - wanted.keys if source.format == "messages" else set()
        for name, series in stack(tables).items():
            if (wanted.every_key or name in wanted.keys) and name not in transcript:
                own[name] = series.filter(pl.Series(is_row, dtype=pl.Boolean))

    if source.format == "messages" and not source.group_by:
        made = _beside_own_columns(made, own, named)
    elif source.format != "messages" and not source.group_by:
        has_turns = source.format.function and made["messages"].null_count() < origin.height
        unused = [name for name in ("messages", "prompt", "last_role") if name not in named and not has_turns]
        made = {name: series for name, series in made.items() if name not in unused}
    renamed = [name for name in _OF_THE_READER if source.format == "messages" or name not in STANDARD_COLUMNS]
    own = {name: series for name, series in own.items() if name not in made or name in renamed}

    # What was read only to follow a path is not kept.
    nested = set(wanted.paths)
    on_the_way = (nested if wanted.every_key else nested | set(input_paths(suite)) - {source.case}) - set(named)
    kept = {name: series for name, series in own.items() if name not in on_the_way}
    taken = {*made, *(name for name in CONVERSATION_COLUMNS if f"input_{name}" in named)}
    stored = with_folder_columns(
        Table(origin, made | with_free_names(kept, taken)), [piece.file for piece in pieces] or columns.sources()
    )
    # A path under `input` leads into the record as it was written.
    searched = stored.columns | {name: series for name, series in own.items() if name not in STANDARD_COLUMNS}
    return LogTable(stored, searched, columns.column("group") if source.group_by else None, joined, not_calls)


def _beside_own_columns(
    made: dict[str, pl.Series], own: dict[str, pl.Series], named: list[str]
) -> dict[str, pl.Series]:
    """A record that holds a transcript is the user's own row, so its columns stay as they are."""
    if "day" in own and (stated := Values.of(own["day"])).is_null().any():
        own["day"] = stated.otherwise(Values.all_of(Kind.CELL, made["day"].cast(pl.String))).pack()
    taken = {name.lower() for name in own}
    height = len(made["reply"])
    return {
        # A column that is empty takes whatever type the record's own has in another batch.
        name: series if name in _OF_THE_READER or _is_typed(name, series, own) else nulls(height, pl.Null)
        for name, series in made.items()
        if name in _OF_THE_READER or name not in (own if name in named else taken)
    }


def _is_typed(name: str, series: pl.Series, own: dict[str, pl.Series]) -> bool:
    return "timestamp" in own if name == "day" else series.null_count() < len(series)


def with_free_names(columns: dict[str, pl.Series], taken: Collection[str]) -> dict[str, pl.Series]:
    """A column whose name is taken gets the prefix `input_`."""
    renamed = {}
    for name, series in columns.items():
        stored_as = name
        while stored_as in taken or (stored_as != name and stored_as in columns):
            stored_as = f"input_{stored_as}"
        renamed[stored_as] = series
    return renamed
