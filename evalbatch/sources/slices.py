"""Cuts the input into tasks that can be read apart, and reads each as batches of bounded size."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from evalbatch.sources import json_documents, jsonl_files, parquet_files
from evalbatch.sources.csv_files import read_csv
from evalbatch.sources.files import InputFile
from evalbatch.sources.pieces import Piece

# Each batch costs some 25 ms whatever its size, and about five times its size in memory.
BATCH_BYTES = 32 * 2**20
# What a file costs beside its bytes, and how much larger compressed text is once unpacked.
_FILE_BYTES = 2**14
_UNPACKED = 8

Map = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Slice:
    """Bytes of a JSONL file, or the row group `start` of a Parquet file, or else a whole file."""

    file: InputFile
    weight: int  # about the bytes that it takes in memory
    start: int = 0
    end: int | None = None
    first_line: int = 1
    row_bytes: int = 0


Task = list[Slice]


def plan_tasks(files: list[InputFile], batch_bytes: int, parallel_map: Map = map) -> list[Task]:
    cut = list(parallel_map(_cut, [(file, batch_bytes) for file in files]))
    # A slice owns the lines that begin inside it, so its first number follows from the line ends before it.
    counted = [piece for slices in cut for piece in slices[:-1] if piece.file.kind != "parquet"]
    line_ends = dict(zip(counted, parallel_map(_line_ends, counted), strict=True))
    tasks: list[Task] = []
    weight = batch_bytes
    for slices in cut:
        ends_before = accumulate((line_ends.get(piece, 0) for piece in slices), initial=0)
        for piece, ends in zip(slices, ends_before, strict=False):
            if weight + piece.weight > batch_bytes:
                tasks.append([])
                weight = 0
            tasks[-1].append(
                replace(piece, first_line=ends + 2) if piece.start and piece.file.kind != "parquet" else piece
            )
            weight += piece.weight
    return tasks


def _text_bytes(batch_bytes: int) -> int:
    """Text is held both raw and decoded, so a batch has less of it."""
    return max(1, batch_bytes * 3 // 4)


def _line_ends(piece: Slice) -> int:
    return jsonl_files.count_line_ends(piece.file, piece.start, piece.end or 0)


def _cut(job: tuple[InputFile, int]) -> list[Slice]:
    file, batch_bytes = job
    if file.kind == "parquet":
        slices, first_row = [], 1
        for place, (rows, row_bytes) in enumerate(parquet_files.row_groups(file)):
            slices.append(Slice(file, rows * row_bytes + _FILE_BYTES, place, None, first_row, row_bytes))
            first_row += rows
        return slices
    batch_bytes = _text_bytes(batch_bytes)
    if file.size <= batch_bytes or file.compression or file.kind == "csv" or not json_documents.holds_lines(file):
        return [Slice(file, file.size * (_UNPACKED if file.compression else 1) + _FILE_BYTES)]
    return [
        Slice(file, min(batch_bytes, file.size - start), start, start + batch_bytes)
        for start in range(0, file.size, batch_bytes)
    ]


def read_task(task: Task, batch_bytes: int, names: Collection[str] = ()) -> Iterator[list[Piece]]:
    """The task's batches. They are the same every time, so a resumed run can count on their order."""
    batch: list[Piece] = []
    size = 0
    for piece in (piece for each in task for piece in _read_slice(each, batch_bytes, names)):
        batch.append(piece)
        if (size := size + piece.size) >= batch_bytes * 5 // 8:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _read_slice(piece: Slice, batch_bytes: int, names: Collection[str]) -> Iterator[Piece]:
    file = piece.file
    if file.kind == "parquet":
        return parquet_files.read_group(file, piece.start, piece.first_line, piece.row_bytes, batch_bytes)
    batch_bytes = _text_bytes(batch_bytes)
    if file.kind == "csv":
        return read_csv(file, batch_bytes, names)
    if piece.end is not None or json_documents.holds_lines(file):
        return jsonl_files.read_lines(file, batch_bytes, piece.start, piece.end, piece.first_line)
    return json_documents.read_documents(file, batch_bytes)
