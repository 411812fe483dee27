"""What readers give: records as JSON lines or as columns, each with its place in its file."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl
import pyarrow

from evalbatch.errors import InputError
from evalbatch.sources.files.input_file import InputFile
from evalbatch.sources.files.object_stores import EXPORT_A_DATABASE
from evalbatch.values.column import PACKED, Values
from evalbatch.values.series import nulls, repeated

MAX_RECORD_BYTES = 64 * 2**20
TOO_LARGE = f"the record is larger than the limit of {MAX_RECORD_BYTES // 2**20} MiB"
NOT_UTF8 = "the line is not UTF-8; save the file as UTF-8"
# Of a record past the limit, `rejects` keeps this much.
KEPT_OF_TOO_LARGE = 2**16

# A row for each record. Where `problem` is set the record is unreadable, and `raw` is its text.
ORIGIN = pl.Schema({"source_file": pl.String, "source_line": pl.Int64, "problem": pl.String, "raw": pl.String})


@dataclass(frozen=True)
class Lines:
    """Whole lines of JSON, not yet split."""

    file: InputFile
    data: bytes
    numbers: int | list[int]  # of the first line, or of each where they do not follow one another
    problem: str | None = None

    @property
    def size(self) -> int:
        return len(self.data)

    @cached_property
    def rows(self) -> int:
        """Blank lines count too."""
        return line_ends(self.data) + (self.data[-1:] not in (b"", b"\n"))

    def cut(self, rows: int) -> Iterator["Lines"]:
        """In pieces of at most so many rows."""
        blocks = re.finditer(rb"(?:[^\n]++\n?|\n){1,%d}+" % rows, self.data)
        for first, block in zip(range(0, self.rows, rows), blocks, strict=True):
            numbers = self.numbers[first : first + rows] if isinstance(self.numbers, list) else self.numbers + first
            yield replace(self, data=block[0], numbers=numbers)


@dataclass(frozen=True)
class Columns:
    """Records that their file had already split into columns."""

    file: InputFile
    origin: pl.DataFrame
    columns: dict[str, pl.Series]
    size: int

    @property
    def rows(self) -> int:
        return self.origin.height

    def cut(self, rows: int) -> Iterator["Columns"]:
        """In pieces of at most so many rows."""
        for first in range(0, self.rows, rows):
            origin = self.origin.slice(first, rows)
            columns = {name: series.slice(first, rows) for name, series in self.columns.items()}
            yield Columns(self.file, origin, columns, self.size * origin.height // self.rows)


Piece = Lines | Columns


def line_ends(data: bytes) -> int:
    """Counts in a column of bytes: unlike `bytes.count`, that leaves Python's lock to the other threads."""
    if len(data) < 2**16:
        return data.count(b"\n")
    codes = pl.Series(pyarrow.Array.from_buffers(pyarrow.uint8(), len(data), [None, pyarrow.py_buffer(data)]))
    return int((codes == ord("\n")).sum())


def origin_of(label: str, lines: pl.Series) -> pl.DataFrame:
    """Of records that are all readable."""
    nothing = nulls(len(lines), pl.String)
    return pl.DataFrame(dict(zip(ORIGIN, [repeated(label, len(lines)), lines, nothing, nothing], strict=True)), ORIGIN)


def refuse_other_encodings(file: InputFile, head: bytes) -> None:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in head[:2]:
        raise InputError(f"{file.label} is UTF-16 or UTF-32, not UTF-8. Save it as UTF-8.")
    if head.startswith(b"SQLite format 3\0") or (head[8:12] == b"DUCK" and b"\0" in head[:20]):
        raise InputError(f"{file.label} is a database. {EXPORT_A_DATABASE}")
    for magic, suffix in ((b"\x1f\x8b", ".gz"), (b"\x28\xb5\x2f\xfd", ".zst"), (b"PAR1", ".parquet")):
        if head.startswith(magic):
            raise InputError(
                f"{file.label} is not UTF-8 text: it looks like a {suffix} file."
                " Give it that suffix, or say so in `input.file_type`."
            )


def refuse_repeated_names(file: InputFile, names: list[str]) -> None:
    if twice := next((name for name, count in Counter(names).items() if name and count > 1), None):
        raise InputError(f"{file.label}: two columns are named '{twice}'. Rename one.")


def stack(parts: Sequence[tuple[int, dict[str, pl.Series]]]) -> dict[str, pl.Series]:
    """Concatenate sets of columns, each with its height. Where types differ, each value keeps its own."""
    if len(parts) == 1:
        return {name: series.rechunk() for name, series in parts[0][1].items()}
    stacked = {}
    for name in dict.fromkeys(name for _, columns in parts for name in columns):
        present = [columns[name] for _, columns in parts if name in columns and columns[name].dtype != pl.Null]
        dtype = present[0].dtype if present else pl.Null()
        dtype = dtype if all(series.dtype == dtype for series in present) else PACKED
        pieces = [columns.get(name, nulls(height, dtype)) for height, columns in parts]
        stacked[name] = pl.concat(
            [
                series if series.dtype == dtype else Values.of(series).pack() if dtype == PACKED else series.cast(dtype)
                for series in pieces
            ],
            rechunk=True,
        )
    return stacked
