"""Reads JSONL, JSON arrays and files of whole JSON documents, as lines."""

import codecs
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import IO

import polars as pl
import pyarrow

from evalbatch.errors import InputError
from evalbatch.sources.files import InputFile
from evalbatch.sources.pieces import (
    KEPT_OF_TOO_LARGE,
    MAX_RECORD_BYTES,
    NOT_UTF8,
    TOO_LARGE,
    Lines,
    refuse_other_encodings,
)
from evalbatch.values import exact
from evalbatch.values.column import patched

_HEAD_BYTES = 2**16
_COUNTED_BYTES = 2**20
_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*")
_skip_value = json.JSONDecoder().raw_decode


def holds_lines(file: InputFile) -> bool:
    """Whether each record has a line of its own, unlike in an array or an indented document."""
    with file.open() as stream:
        head = stream.read(_HEAD_BYTES)
    refuse_other_encodings(file, head)
    text = head.decode("utf-8-sig", "replace").strip()
    first, _, later = text.partition("\n")
    if "\r" in first.strip() and not later:
        return False  # old Mac line ends, which only the reader of documents knows
    if re.match(r"\[\s*(?:[{\]]|$)", text):
        # Whole records on the lines after it show that this is JSONL with a bad first line.
        return bool(later) and (exact.parses(first) or all(map(exact.parses, later.split("\n")[:2])))
    if first.strip() == "{" and later.lstrip().startswith('"'):
        return False
    try:
        return not text.startswith("{") or _skip_value(text)[1] <= len(first)
    except (ValueError, RecursionError):
        return True


def count_line_ends(file: InputFile, start: int, end: int) -> int:
    """As a column of bytes: unlike `bytes.count`, that leaves Python's lock to the other threads."""
    count = 0
    with file.open() as stream:
        stream.seek(start)
        for position in range(start, end, _COUNTED_BYTES):
            block = pyarrow.py_buffer(stream.read(min(_COUNTED_BYTES, end - position)))
            codes = pl.Series(pyarrow.Array.from_buffers(pyarrow.uint8(), block.size, [None, block]))
            count += int((codes == ord("\n")).sum())
    return count


def read_lines(
    file: InputFile, batch_bytes: int, start: int = 0, end: int | None = None, first_line: int = 1
) -> Iterator[Lines]:
    """The lines that begin after byte `start` and up to byte `end`; a file's first line goes with start 0."""
    with file.open() as stream:
        if start:
            stream.seek(start)
            _skip_line(stream)
        while end is None or stream.tell() <= end:
            data = stream.read(batch_bytes if end is None else _through_line_at(stream, end))
            begun = len(data) - data.rfind(b"\n") - 1
            rest = stream.readline(MAX_RECORD_BYTES + 2 - begun) if begun else b""
            if not data and not rest:
                return
            if begun + len(rest.rstrip(b"\r\n")) > MAX_RECORD_BYTES:
                whole = data[: len(data) - begun]
                yield Lines(file, whole, first_line)
                first_line += whole.count(b"\n")
                yield Lines(
                    file, (data[len(whole) :] + rest[:KEPT_OF_TOO_LARGE])[:KEPT_OF_TOO_LARGE], first_line, TOO_LARGE
                )
                first_line += 1
                if not rest.endswith(b"\n"):
                    _skip_line(stream)
                continue
            data += rest
            yield Lines(file, data, first_line)
            if end is not None:
                return
            first_line += data.count(b"\n")


def _through_line_at(stream: IO[bytes], position: int) -> int:
    """The bytes from here to the end of the line at `position`, if that is near: reading them at once saves a copy."""
    here = stream.tell()
    if position >= stream.seek(0, io.SEEK_END):
        return stream.tell() - stream.seek(here)
    stream.seek(position)
    size = position + len(stream.readline(2**16)) - here
    stream.seek(here)
    return size


def _skip_line(stream: IO[bytes]) -> None:
    while (piece := stream.readline(2**20)) and not piece.endswith(b"\n"):
        pass


def read_documents(file: InputFile, batch_bytes: int) -> Iterator[Lines]:
    """The elements of a top-level array, or documents that follow one another, each made into one line."""
    records: list[bytes] = []
    numbers: list[int] = []
    size = 0
    with file.open() as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
        for number, record in _documents(file, text):
            line = record.replace("\n", "\t").encode(errors="surrogateescape")
            if len(line) > MAX_RECORD_BYTES:
                yield Lines(file, b"\n".join(records), numbers)
                yield Lines(file, line[:KEPT_OF_TOO_LARGE], number, TOO_LARGE)
                records, numbers, size = [], [], 0
                continue
            records.append(line)
            numbers.append(number)
            if (size := size + len(line)) >= batch_bytes:
                yield Lines(file, b"\n".join(records), numbers)
                records, numbers, size = [], [], 0
    yield Lines(file, b"\n".join(records), numbers)


def _documents(file: InputFile, stream: IO[str]) -> Iterator[tuple[int, str]]:
    buffer, at, line, in_array, ended = "", 0, 1, False, False
    while True:
        start = _BETWEEN_RECORDS.match(buffer, at).end()  # type: ignore[union-attr]
        end = None if start == len(buffer) else start + 1
        if end and buffer[start] == "[]"[in_array]:
            in_array = not in_array
        elif end:
            end = _end_of_value(buffer, start)
            if end and (end < len(buffer) or ended):
                yield line + buffer.count("\n", at, start), buffer[start:end]
            else:
                end = None
        if end:
            line, at = line + buffer.count("\n", at, end), end
        elif not ended and len(buffer) - start <= 2 * MAX_RECORD_BYTES:
            more = stream.read(max(2**20, len(buffer) - start))
            buffer, at, ended = buffer[at:] + more, 0, not more
        elif start == len(buffer) and not in_array:
            return
        else:
            # Without line ends to go by, there is no telling how many records are lost.
            line += buffer.count("\n", at, start)
            raise InputError(
                f"{file.label} is cut off or broken from line {line} on, so its records cannot be counted."
                " Export it again."
            )


def _end_of_value(buffer: str, start: int) -> int | None:
    try:
        return _skip_value(buffer, start)[1]
    except (ValueError, RecursionError):
        # A broken record still ends where its brackets balance.
        if buffer[start] not in '{["':
            return re.compile(r".[^,\]\n]*").match(buffer, start).end()  # type: ignore[union-attr]
        depth = 0
        for match in exact.STRINGS_AND_BRACKETS.finditer(buffer, start):
            mark = buffer[match.start()]
            if (depth := depth + (mark in "[{") - (mark in "]}")) == 0:
                # Unless a stray quote has made it swallow the records after it.
                return None if re.search(r"\}\s*,\s*\{", buffer[start : match.end()]) else match.end()
        return None


def split_lines(pieces: Sequence[Lines]) -> pl.DataFrame:
    """The `ORIGIN` columns, with every line that is not blank in `raw`."""
    blocks = [piece.data.removeprefix(codecs.BOM_UTF8) for piece in pieces]
    if len(blocks) > 1:
        blocks = [block if block.endswith(b"\n") or not block else block + b"\n" for block in blocks]
    lines, not_utf8 = _decode_lines(b"".join(blocks))
    counts = [block.count(b"\n") for block in blocks] if len(blocks) > 1 else [len(lines)]
    starts = [piece.numbers if isinstance(piece.numbers, int) else 0 for piece in pieces]
    frame = pl.DataFrame(
        {
            "source_file": [piece.file.label for piece in pieces],
            "start": starts,
            "count": counts,
            "problem": [piece.problem for piece in pieces],
        },
        schema_overrides={"problem": pl.String},
    )
    frame = frame.select(
        "source_file", source_line=pl.int_ranges("start", pl.col("start") + pl.col("count")), problem="problem"
    ).explode("source_line")
    if any(isinstance(piece.numbers, list) for piece in pieces):
        ranges = (
            piece.numbers if isinstance(piece.numbers, list) else range(piece.numbers, piece.numbers + count)
            for piece, count in zip(pieces, counts, strict=True)
        )
        frame = frame.with_columns(
            source_line=pl.Series([number for each in ranges for number in each], dtype=pl.Int64)
        )
    problem = frame["problem"]
    frame = frame.with_columns(
        problem=patched(problem, not_utf8, problem.gather(not_utf8).fill_null(NOT_UTF8)), raw=lines
    )
    if ((lines >= "{") & (lines < "|")).all():  # all start with a brace; ten times faster than `starts_with`
        return frame
    # Files that were joined end to end have a byte order mark where each begins.
    return frame.with_columns(pl.col("raw").str.strip_prefix("\ufeff")).filter(pl.col("raw").str.contains(r"[^\s\x1a]"))


def _decode_lines(data: bytes) -> tuple[pl.Series, pl.Series]:
    """The lines, and the places of those that are not UTF-8."""

    def lines_of(utf8: bytes) -> pl.Series:
        # Polars takes text that starts like an archive for one.
        return pl.read_lines(utf8).to_series() if utf8[:1] == b"{" else pl.read_lines(b"\n" + utf8).to_series()[1:]

    try:
        return lines_of(data), pl.Series(dtype=pl.UInt32)
    except pl.exceptions.PolarsError:
        pass
    raw, broken = data.split(b"\n"), []
    for place, line in enumerate(raw):
        if not line.isascii():
            try:
                line.decode()
            except UnicodeDecodeError:
                raw[place] = line.decode(errors="backslashreplace").encode()
                broken.append(place)
    return lines_of(b"\n".join(raw)), pl.Series(broken, dtype=pl.UInt32)
