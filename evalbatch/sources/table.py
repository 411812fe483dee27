"""A batch of pieces as one table of top-level columns."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Protocol

import polars as pl

from evalbatch.errors import InputError
from evalbatch.sources.files.finding import find_files
from evalbatch.sources.files.lines import split_lines
from evalbatch.sources.files.pieces import Columns, Lines, Piece, stack
from evalbatch.sources.files.slices import plan_tasks, read_task
from evalbatch.values.column import Kind, Values
from evalbatch.values.decode import Decoded
from evalbatch.values.paths import Found, parse_path, pluck
from evalbatch.values.series import masked, patched
from evalbatch.values.top_level import Selection, TopLevel

_WHOLE_BATCH_BYTES = 8 * 2**20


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


def runs_of(pieces: Sequence[Piece]) -> Iterator[pl.DataFrame | Columns]:
    """In order: each run of line pieces as one frame from `split_lines`, and the other pieces as they are."""
    for _, run in groupby(pieces, key=type):
        alike = list(run)
        lines = [piece for piece in alike if isinstance(piece, Lines)]
        yield from [split_lines(lines)] if lines else [piece for piece in alike if isinstance(piece, Columns)]


def to_table(pieces: Sequence[Piece], selection: Selection | None = None) -> Table:
    tables = [
        Table(run.origin, run.columns) if isinstance(run, Columns) else _from_lines(run, selection)
        for run in runs_of(pieces)
    ]
    table = concat_tables(tables)
    return with_folder_columns(table, {piece.file for piece in pieces})


def concat_tables(tables: Sequence[Table]) -> Table:
    return Table(
        pl.concat([table.origin for table in tables], rechunk=True),
        stack([(table.height, table.columns) for table in tables]),
    )


def object_columns(lines: pl.DataFrame, texts: pl.Series, selection: Selection | None) -> Table:
    """The top-level keys of the texts, which stand for these lines. With no selection, each key is a column."""
    decoded = Decoded(texts, None) if selection is None else TopLevel(texts, selection)
    origin = lines.with_columns(problem=lines["problem"].fill_null(line_problems(decoded)))
    if isinstance(decoded, TopLevel):
        return Table(origin, decoded.columns())
    return Table(origin, {key: values.pack() for (key,), values in decoded.members.items()})


def _from_lines(lines: pl.DataFrame, selection: Selection | None) -> Table:
    table = object_columns(lines, masked(lines["raw"], lines["problem"].is_null()), selection)
    return Table(rejecting(table.origin, table.origin["problem"]), table.columns)


def line_problems(decoded: Decoded) -> pl.Series:
    rows = (~decoded.root.is_kind(Kind.OBJECT)).arg_true()
    problems = ("the line is not JSON: " + decoded.problem.gather(rows)).fill_null(
        "the line is JSON, but not an object"
    )
    return patched(decoded.problem, rows, problems)


def rejecting(origin: pl.DataFrame, problems: pl.Series) -> pl.DataFrame:
    """Adds problems to the origin, and drops the text of the records that have none."""
    origin = origin.with_columns(problem=pl.coalesce("problem", pl.lit(problems)))
    return origin.with_columns(raw=masked(origin["raw"], origin["problem"].is_not_null()))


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
