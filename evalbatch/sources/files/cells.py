"""Rows of text cells, from CSV or Excel: which row is the header, and the others as columns."""

import statistics
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from evalbatch.errors import InputError
from evalbatch.sources.files.input_file import InputFile
from evalbatch.sources.files.pieces import ORIGIN, Columns, refuse_repeated_names
from evalbatch.values.column import Kind, Values
from evalbatch.values.series import repeated

# The header is among so many of the first rows that are not blank.
HEADER_ROWS = 30
_MAX_COLUMNS = 2**14  # as in Excel
# Python's strings and lists take several times the room of the file's bytes.
_GROWTH = 4
_CELL_BYTES = 8
_MAX_PIECE_ROWS = 2**16
COMMA_NUMBER = r"^\s*[+-]?(?:[0-9]+|[0-9]{1,3}(?:\.[0-9]{3})+),[0-9]+(?:[eE][+-]?[0-9]{1,2})?\s*$"

Cells = Sequence[str | None]


class Row(NamedTuple):
    line: int
    cells: Cells
    size: int = 0
    problem: str | None = None  # why it is unreadable
    raw: str | None = None


def is_blank(cells: Cells) -> bool:
    return not any(cell and not cell.isspace() for cell in cells)


def header_place(rows: Sequence[Cells], names: Collection[str]) -> int:
    """Which of a file's first rows is its header. Title rows above it are all narrower than it is."""
    widths = [max((place + 1 for place, cell in enumerate(row) if cell and cell.strip()), default=0) for row in rows]
    candidates = [place for place, width in enumerate(widths) if width > max(widths[:place], default=-1)]
    wanted = {name.casefold() for name in names}
    named = {place: len(wanted & {(cell or "").strip().casefold() for cell in rows[place]}) for place in candidates}
    if any(named.values()):
        return max(candidates, key=named.__getitem__)
    # With no name to go by, only a lone cell above a wider table is taken for a title.
    usual_width = statistics.median_high(widths)
    return next(place for place in candidates if widths[place] >= usual_width) if widths[0] == 1 else 0


def column_names(file: InputFile, header: Cells, wanted: Collection[str]) -> list[str]:
    """Names that differ from a wanted one only in case take its spelling."""
    if len(header) > _MAX_COLUMNS:
        raise InputError(f"{file.label}: the header has more than the limit of {_MAX_COLUMNS:,} columns.")
    names = [(name or "").strip() for name in header]
    spelling = {name.casefold(): name for name in wanted if name not in names}
    names = [name if name in wanted else spelling.get(name.casefold(), name) for name in names]
    refuse_repeated_names(file, names)
    return names


def as_pieces(file: InputFile, names: list[str], rows: Iterable[Row], batch_bytes: int) -> Iterator[Columns]:
    held: list[Row] = []
    size, widest = 0, len(names)
    for row in _records(rows, names):
        held.append(row)
        widest = max(widest, len(row.cells))
        size += _GROWTH * max(row.size, _CELL_BYTES * widest)
        if size >= batch_bytes or len(held) >= _MAX_PIECE_ROWS:
            piece = _piece(file, names, held, size)
            held, size = [], 0
            yield piece
    yield _piece(file, names, held, size)


def with_decimal_commas(piece: Columns) -> Columns:
    """Marks cells such as `0,25`. They keep their text, and are numbers only when compared with one."""
    columns = {}
    for name, series in piece.columns.items():
        cells = Values.of(series)
        rows = cells.text.str.contains(COMMA_NUMBER).arg_true()
        columns[name] = cells.patched(rows, Values.all_of(Kind.COMMA_CELL, cells.text.gather(rows))).pack()
    return replace(piece, columns=columns)


def _records(rows: Iterable[Row], names: list[str]) -> Iterator[Row]:
    """Blank rows are no records, but for one case: with a single column, that is how a missing value looks."""
    one_column = sum(map(bool, names)) == 1 and bool(names[0])
    blank_lines = range(0)
    for row in rows:
        if row.problem or not is_blank(row.cells) or (one_column and row.cells and row.cells[0] is not None):
            if blank_lines:
                yield from (Row(line, ()) for line in blank_lines)
                blank_lines = range(0)
            yield row
        elif one_column:  # it counts once a record follows
            blank_lines = range(blank_lines.start or row.line, row.line + 1)


def _piece(file: InputFile, names: list[str], rows: list[Row], size: int) -> Columns:
    origin = [
        repeated(file.label, len(rows)),
        [row.line for row in rows],
        [row.problem for row in rows],
        [row.raw for row in rows],
    ]
    width = max([len(names), *(len(row.cells) for row in rows)])
    table = [row.cells if len(row.cells) >= width else [*row.cells, *[None] * (width - len(row.cells))] for row in rows]
    columns = {}
    for place, name in enumerate(names + [""] * (width - len(names))):
        cells = pl.Series([cells[place] for cells in table], dtype=pl.String)
        if name or cells.is_not_null().any():
            columns[name or f"column_{place + 1}"] = Values.all_of(Kind.CELL, cells).pack()
    return Columns(file, pl.DataFrame(dict(zip(ORIGIN, origin, strict=True)), ORIGIN), columns, size)
