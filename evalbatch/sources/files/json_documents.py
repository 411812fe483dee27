"""Reads JSON in any layout, and gives a line for each record."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

from evalbatch.errors import InputError
from evalbatch.sources.files.input_file import InputFile
from evalbatch.sources.files.json_cursor import JsonCursor, end_of_value
from evalbatch.sources.files.json_records import Record, records_of, sign_of_records
from evalbatch.sources.files.jsonl_files import LongLine, read_lines
from evalbatch.sources.files.pandas_json import frame_records, likely_orient
from evalbatch.sources.files.pieces import KEPT_OF_TOO_LARGE, MAX_RECORD_BYTES, TOO_LARGE, Lines, refuse_other_encodings
from evalbatch.values import exact

_HEAD_BYTES = 2**20
_CHUNK_BYTES = 2**18
# Unlike the [INFO] or the [2026-03-02] of a stray log line.
_OPENS_AN_ARRAY = re.compile(r'\[\s*(?:[{\[\]"]|(?:null|true|false|-?[\d.]+)\s*,|$)')
_MAX_PIECE_RECORDS = 2**15


def _head(file: InputFile) -> str:
    with file.open() as stream:
        head = stream.read(_HEAD_BYTES)
    refuse_other_encodings(file, head)
    return head.decode("utf-8-sig", "replace").strip()


def holds_lines(file: InputFile) -> bool:
    """Whether each document has a line of its own, so that the file can be read from any line on."""
    if file.suffix == ".pandas":
        return False
    text = _head(file)
    first, _, later = text.partition("\n")
    next_lines = later.split("\n", 2)[:2]
    if not later:
        old_mac_line_ends = "\r" in first
        wraps_records = file.records and sign_of_records(file) in first
        if old_mac_line_ends or wraps_records or likely_orient(first):
            return False
    if _runs_on(first) and (not later or _runs_on(next_lines[0])):
        return False
    if _OPENS_AN_ARRAY.match(text):
        # Whole records on the lines after it show that this is JSONL with a bad first line.
        return bool(later) and (exact.parses(first) or all(map(exact.parses, next_lines)))
    if first.strip() == "{" and later.lstrip().startswith('"'):
        return False
    if file.records and sign_of_records(file) in first and first.rstrip().endswith("["):
        return False
    return not text.startswith("{") or not _spans_lines(text)


def _spans_lines(head: str) -> bool:
    """Whether the first value goes on past its line. It may also go on past the head."""
    if end := end_of_value(head):
        return "\n" in head[:end]
    try:
        json.loads(head)
    except (ValueError, RecursionError) as error:
        # A torn line of JSONL can take the next line for a value, but no more than that one.
        return isinstance(error, json.JSONDecodeError) and len(re.findall(r"\n\s*", head[: error.pos])) > 2
    return False


def _runs_on(line: str) -> bool:
    """Whether objects follow one another with no line break, as Firehose writes them."""
    end = end_of_value(line) if line.startswith("{") else None
    return end is not None and line[end:].lstrip(" ,").startswith("{")


def read_documents(file: InputFile, batch_bytes: int) -> Iterator[Lines]:
    """A file that cannot be read line by line."""
    return _as_pieces(file, _numbered_apart(_file_records(file)), batch_bytes)


def _file_records(file: InputFile) -> Iterator[Record]:
    head = _head(file)
    orient = likely_orient(head) if not file.records or file.records_optional else None
    if file.suffix == ".pandas":
        orient = "stated"
    if orient == "table":
        file = replace(file, records="data", records_optional=False)
    elif orient:
        with _cursor(file) as cursor:
            if (yield from frame_records(cursor, orient)):
                return
    if orient == "stated":
        raise InputError(
            f"{file.label} is not a whole pandas frame with an object for each column (`input.file_type`)."
        )
    with _cursor(file) as cursor:
        yield from records_of(file, cursor)


@contextmanager
def _cursor(file: InputFile) -> Iterator[JsonCursor]:
    with file.open() as stream, io.TextIOWrapper(stream, encoding="latin-1") as text:
        yield JsonCursor(iter(lambda: text.read(_CHUNK_BYTES), ""))


def _numbered_apart(records: Iterable[Record]) -> Iterator[Record]:
    """Records that share a line count on from it, so that `file:line` names only one."""
    number = 0
    for line, text in records:
        number = max(line, number + 1)
        yield number, text


def read_json_lines(file: InputFile, batch_bytes: int, start: int, end: int | None, first_line: int) -> Iterator[Lines]:
    """Part of a file that `holds_lines`, with the arguments of `read_lines`."""
    sign = sign_of_records(file).encode()
    for piece in read_lines(file, batch_bytes, start, end, first_line):
        if isinstance(piece, LongLine):
            yield from _read_long_line(file, piece, batch_bytes)
        elif file.records and sign in piece.data:
            yield from _as_pieces(file, _records_in_lines(piece, sign), batch_bytes)
        else:
            yield piece


def _read_long_line(file: InputFile, line: LongLine, batch_bytes: int) -> Iterator[Lines]:
    if not file.records:
        yield Lines(file, next(line.chunks)[:KEPT_OF_TOO_LARGE], line.number, TOO_LARGE)
        return
    cursor = JsonCursor((chunk.decode("latin-1") for chunk in line.chunks), line.number)
    yield from _as_pieces(file, records_of(file, cursor), batch_bytes)


def _records_in_lines(piece: Lines, sign: bytes) -> Iterator[Record]:
    assert isinstance(piece.numbers, int)
    for number, line in enumerate(io.BytesIO(piece.data), piece.numbers):
        text = line.rstrip(b"\r\n").decode("latin-1")
        if sign not in line:
            yield number, text
            continue
        records = records_of(piece.file, JsonCursor([text], number))
        try:
            first = next(records, None)
        except InputError:
            if end_of_value(text.lstrip(" \t\xef\xbb\xbf")):
                raise
            yield number, text  # a broken line that shows no record is unreadable, as in any JSONL file
        else:
            yield from chain([first], records) if first else ()


def _as_pieces(file: InputFile, records: Iterable[Record], batch_bytes: int) -> Iterator[Lines]:
    lines: list[bytes] = []
    numbers: list[int] = []
    size = 0
    for number, text in records:
        too_large = len(text) > MAX_RECORD_BYTES
        line = (text[:KEPT_OF_TOO_LARGE] if too_large else text).replace("\n", "\t").encode("latin-1")
        if not too_large:
            lines.append(line + b"\n")
            numbers.append(number)
            size += len(line)
        if too_large or size >= batch_bytes or len(lines) >= _MAX_PIECE_RECORDS:
            piece = Lines(file, b"".join(lines), numbers)
            lines, numbers, size = [], [], 0
            yield piece
        if too_large:
            yield Lines(file, line, number, TOO_LARGE)
    yield Lines(file, b"".join(lines), numbers)
