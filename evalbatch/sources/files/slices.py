"""Cuts the input into tasks that can be read apart, and reads each as batches of bounded size."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from evalbatch.sources.files import excel_files, inspect_archives, json_documents, jsonl_files, parquet_files
from evalbatch.sources.files.csv_files import read_csv
from evalbatch.sources.files.input_file import InputFile
from evalbatch.sources.files.pieces import Lines, Piece

# Each batch costs some 25 ms whatever its size, and about five times its size in memory.
BATCH_BYTES = 32 * 2**20
# Short rows cost far more than their bytes.
BATCH_ROWS = 250_000
# What a file costs beside its bytes, and how much larger compressed text is once unpacked.
_FILE_BYTES = 2**14
_UNPACKED = 8
_PEEK_BYTES = 2**16

Map = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]


@dataclass(frozen=True)
class TextSlice:
    """The lines that begin in these bytes of a JSONL file; with no `end`, all of any file but Parquet."""

    file: InputFile
    weight: int  # about the bytes that it takes in memory
    start: int = 0
    end: int | None = None
    first_line: int = 1


@dataclass(frozen=True)
class RowGroup:
    file: InputFile
    weight: int
    number: int
    first_row: int
    row_bytes: int


Slice = TextSlice | RowGroup
Task = list[Slice]


def plan_tasks(files: list[InputFile], batch_bytes: int, parallel_map: Map = map) -> list[Task]:
    by_file = list(parallel_map(_cut, [(file, batch_bytes) for file in files]))
    tasks: list[Task] = []
    weight = batch_bytes
    for each in _numbered(by_file, parallel_map):
        if weight + each.weight > batch_bytes:
            tasks.append([])
            weight = 0
        tasks[-1].append(each)
        weight += each.weight
    return tasks


def holds_records(file: InputFile, names: Collection[str]) -> bool:
    """It reads only as far as the first one."""
    pieces = (piece for each in _cut((file, BATCH_BYTES)) for piece in _read_slice(each, _PEEK_BYTES, names))
    return not all(map(_is_blank, pieces))


def _numbered(by_file: list[list[Slice]], parallel_map: Map) -> Iterator[Slice]:
    """Gives each text slice its first line, from the line ends before it."""
    counted = [each for slices in by_file for each in slices[:-1] if isinstance(each, TextSlice)]
    line_ends: dict[Slice, int] = dict(zip(counted, parallel_map(_line_ends, counted), strict=True))
    for slices in by_file:
        ends_before = 0
        for each in slices:
            # The line that is under way at a slice's start belongs to the slice before.
            yield replace(each, first_line=ends_before + 2) if isinstance(each, TextSlice) and each.start else each
            ends_before += line_ends.get(each, 0)


def _text_bytes(batch_bytes: int) -> int:
    """Text is held both raw and decoded, so a batch has less of it."""
    return max(1, batch_bytes * 3 // 4)


def _line_ends(text: TextSlice) -> int:
    return jsonl_files.count_line_ends(text.file, text.start, text.end or 0)


def _cut(job: tuple[InputFile, int]) -> list[Slice]:
    file, batch_bytes = job
    if file.kind == "parquet":
        groups: list[Slice] = []
        first_row = 1
        for number, (rows, row_bytes) in enumerate(parquet_files.row_groups(file)):
            groups.append(RowGroup(file, rows * row_bytes + _FILE_BYTES, number, first_row, row_bytes))
            first_row += rows
        return groups if first_row > 1 else []
    size = _text_bytes(batch_bytes)
    if file.is_text and not file.size:
        return []
    is_large_json = file.size > size and file.is_json and not file.compression
    if not is_large_json or not json_documents.holds_lines(file):
        return [TextSlice(file, file.size * (_UNPACKED if file.compression else 1) + _FILE_BYTES)]
    # An even number of slices of one size, so that the workers finish together.
    size = math.ceil(file.size / (2 * math.ceil(file.size / size / 2)))
    return [TextSlice(file, min(size, file.size - start), start, start + size) for start in range(0, file.size, size)]


def read_task(
    task: Task, batch_bytes: int, names: Collection[str] = (), batch_rows: int = BATCH_ROWS
) -> Iterator[list[Piece]]:
    """The task's batches. They are the same every time, so a resumed run can count on their order."""
    batch: list[Piece] = []
    size = rows = 0
    for piece in _read_pieces(task, batch_bytes, names, batch_rows):
        if rows + piece.rows > batch_rows:
            yield batch
            batch, size, rows = [], 0, 0
        batch.append(piece)
        size, rows = size + piece.size, rows + piece.rows
        # Below the largest text slice, so that two of those never share a batch.
        if size >= batch_bytes * 5 // 8:
            yield batch
            batch, size, rows = [], 0, 0
    if batch:
        yield batch


def _read_pieces(task: Task, batch_bytes: int, names: Collection[str], batch_rows: int) -> Iterator[Piece]:
    for each in task:
        for piece in _read_slice(each, batch_bytes, names):
            if piece.rows <= batch_rows:
                yield piece
            else:
                count = math.ceil(piece.rows / batch_rows)
                yield from piece.cut(math.ceil(piece.rows / count))


def _is_blank(piece: Piece) -> bool:
    return not piece.rows or (
        isinstance(piece, Lines) and re.fullmatch(rb"(?:\xef\xbb\xbf)?\s*", piece.data) is not None
    )


def _read_slice(source: Slice, batch_bytes: int, names: Collection[str]) -> Iterator[Piece]:
    file, size = source.file, _text_bytes(batch_bytes)
    if isinstance(source, RowGroup):
        return parquet_files.read_group(file, source.number, source.first_row, source.row_bytes, batch_bytes)
    if file.kind == "csv":
        return read_csv(file, size, names)
    if file.kind == "xlsx":
        return excel_files.read_sheet(file, size, names)
    if file.kind == "eval":
        return inspect_archives.read_samples(file)
    if source.end is not None:
        return json_documents.read_json_lines(file, size, source.start, source.end, source.first_line)
    if json_documents.holds_lines(file):
        return json_documents.read_json_lines(file, size, 0, None, 1)
    return json_documents.read_documents(file, size)
