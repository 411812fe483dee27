"""A batch of pieces as one table of top-level columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from evalbatch.errors import InputError
from evalbatch.sources.files.finding import find_files
from evalbatch.sources.files.lines import as_rejected, decode, few_at_a_time, parse_line
from evalbatch.sources.files.pieces import ORIGIN, Columns, Lines, Piece, stack
from evalbatch.sources.files.slices import plan_tasks, read_task
from evalbatch.values import exact
from evalbatch.values.column import Kind, Values
from evalbatch.values.paths import Found, parse_path, pluck
from evalbatch.values.series import all_rows, nulls, patched
from evalbatch.values.top_level import Selection, TopLevel

_WHOLE_BATCH_BYTES = 8 * 2**20
_FEWEST_AT_A_TIME = 200  # records, so that small files and long lines do not pay for each call of Polars


class _InFolders(Protocol):
    @property
    def label(self) -> str: ...
    @property
    def folder_columns(self) -> dict[str, str | None]: ...


@dataclass
class Table:
    origin: pl.DataFrame
    columns: dict[str, pl.Series]

    @property
    def height(self) -> int:
        return self.origin.height

    def find(self, spellings: Collection[str]) -> dict[str, Values]:
        """The values at those paths that some record has. A column named just like a path is that path."""
        found = {spelling: Values.of(self.columns[spelling]) for spelling in spellings if spelling in self.columns}
        paths = {spelling: parse_path(spelling) for spelling in spellings}
        for top in {path[0] for path in paths.values()} & self.columns.keys():
            below = {spelling: path[1:] for spelling, path in paths.items() if path[0] == top and spelling != top}
            if not below:
                continue
            values = Values.of(self.columns[str(top)])
            # Exports often hold JSON inside a text column.
            deeper = [rest for rest in below.values() if rest]
            at = (pluck(values.text, deeper)[1] if deeper else {}) | {(): Found(values)}
            for spelling, rest in below.items():
                if (inner := at[rest].by_row).kind.null_count() < self.height:
                    found[spelling] = found[spelling].otherwise(inner) if spelling in found else inner
        return found


def to_table(pieces: Sequence[Piece], selection: Selection | None = None) -> Table:
    tables = []
    for _, run in groupby(pieces, key=type):
        alike = list(run)
        tables += [Table(piece.origin, piece.columns) for piece in alike if isinstance(piece, Columns)]
        if lines := [piece for piece in alike if isinstance(piece, Lines)]:
            tables.append(_from_lines(lines, selection))
    origin = pl.concat([table.origin for table in tables], rechunk=True)
    table = Table(origin, stack([(table.height, table.columns) for table in tables]))
    return with_folder_columns(table, {piece.file for piece in pieces})


def _from_lines(pieces: list[Lines], selection: Selection | None) -> Table:
    members = TopLevel(selection)
    numbers: list[int] = []
    ends = []
    rejects: dict[int, tuple[str, str]] = {}  # by row: the problem and the line
    waiting: list[Any] = []
    for piece in pieces:
        for lines, own_numbers in few_at_a_time(piece):
            if len(lines) >= _FEWEST_AT_A_TIME and not (waiting or piece.problem) and members.add_if_usual(lines):
                numbers += own_numbers
                continue
            if records := None if piece.problem else _all_objects(lines):
                waiting += records
                numbers += own_numbers
            for line, number in () if records else zip(lines, own_numbers, strict=True):
                record, problem = (None, piece.problem) if piece.problem else parse_line(line)
                if problem:
                    rejects[len(numbers)] = problem, as_rejected(line)
                if problem or record is not None:
                    waiting.append(record or {})
                    numbers.append(number)
            if len(waiting) >= _FEWEST_AT_A_TIME:
                members.add(waiting)
                waiting = []
        ends.append(len(numbers))
    members.add(waiting)
    columns = members.columns()
    for piece, first, end in zip(pieces, [0, *ends], ends, strict=False):
        if deep := {numbers[row]: row for row in members.too_deep if first <= row < end}:
            for lines, own_numbers in few_at_a_time(piece):
                for line, number in zip(lines, own_numbers, strict=True):
                    if number in deep:
                        rejects[deep[number]] = f"the line is not JSON: {exact.TOO_DEEP}", as_rejected(line)

    height, rows = len(numbers), pl.Series(sorted(rejects), dtype=pl.UInt32)
    labels = pl.Series([piece.file.label for piece in pieces]).gather(
        pl.Series(ends).search_sorted(all_rows(height), "right")
    )
    problems, texts = (
        patched(nulls(height, pl.String), rows, pl.Series([rejects[row][part] for row in rows], dtype=pl.String))
        for part in (0, 1)
    )
    return Table(pl.DataFrame([labels, pl.Series(numbers, dtype=pl.Int64), problems, texts], ORIGIN), columns)


def _all_objects(lines: list[bytes]) -> list[Any] | None:
    """None unless every line is a record, as in most blocks."""
    try:
        records = list(map(decode, lines))
    except (ValueError, RecursionError):
        return None
    return records if set(map(type, records)) == {dict} else None


def with_folder_columns(table: Table, files: Collection[_InFolders]) -> Table:
    """Adds the columns of `key=value` folders. A record's own value comes first."""
    by_file = {file.label: file.folder_columns for file in sorted(files, key=lambda file: file.label)}
    columns = dict(table.columns)
    for name in dict.fromkeys(name for found in by_file.values() for name in found):
        cells = table.origin["source_file"].replace_strict(
            {label: found.get(name) for label, found in by_file.items()}, return_dtype=pl.String
        )
        values = Values.all_of(Kind.CELL, cells)
        if name not in columns:
            columns[name] = values.pack()
        elif (own := Values.of(columns[name])).is_null().any():
            columns[name] = own.otherwise(values).pack()
    return Table(table.origin, columns)


def read_whole(patterns: Sequence[str], folder: Path, what: str, names: Collection[str] = ()) -> Table:
    """Read files in which every record must be readable, such as expectations. The origin is only file and line."""
    files = find_files(patterns, folder)
    labels = pl.Enum(list(dict.fromkeys(file.label for file in files)))  # a byte a row, where text takes sixteen
    places, parts = [], []
    for task in plan_tasks(files, _WHOLE_BATCH_BYTES):
        for batch in read_task(task, _WHOLE_BATCH_BYTES, names):
            table = to_table(batch)
            for file, line, problem, _ in table.origin.drop_nulls("problem").head(1).rows():
                raise InputError(f"{file}:{line}: a record of the {what} is unreadable: {problem}. Mend or remove it.")
            places.append(table.origin.select(pl.col("source_file").cast(labels), "source_line"))
            parts.append((table.height, table.columns))
    if not any(height for height, _ in parts):
        raise InputError(f"The {what} in {', '.join(patterns)} hold no records.")
    # One column at a time, so that only one is ever held twice.
    columns: dict[str, pl.Series] = {}
    for name in dict.fromkeys(name for _, part in parts for name in part):
        columns |= stack([(height, {name: part.pop(name)} if name in part else {}) for height, part in parts])
    return Table(pl.concat(places), columns)
