"""Parses blocks of JSON lines, a few lines at a time."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from evalbatch.sources.files.pieces import NOT_UTF8, Lines
from evalbatch.values import exact

# What is parsed becomes columns, and is freed, while it is still in the processor's cache. That halves the time.
_BYTES_AT_A_TIME = 2**17
_BLANK = re.compile(r"[\s\x1a]*").fullmatch

decode = msgspec.json.Decoder().decode


def few_at_a_time(piece: Lines) -> Iterator[tuple[list[bytes], Sequence[int]]]:
    """The lines, with their numbers."""
    stream, done = io.BytesIO(piece.data), 0
    while lines := stream.readlines(_BYTES_AT_A_TIME):
        if isinstance(piece.numbers, int):
            yield lines, range(piece.numbers + done, piece.numbers + done + len(lines))
        else:
            yield lines, piece.numbers[done : done + len(lines)]
        done += len(lines)


def parse_line(line: bytes, list_key: str | None = None) -> tuple[dict[str, Any] | None, str | None]:
    """The record, or why the line is none. A blank line has neither. A list is a record only under a `list_key`."""
    try:
        record = decode(line)
    except (ValueError, RecursionError):
        try:
            # Files that were joined end to end have a byte order mark where each begins.
            text = line.removeprefix(codecs.BOM_UTF8).decode().rstrip("\r\n")
            if _BLANK(text):
                return None, None
            record = exact.parse(text)
        except UnicodeDecodeError:
            return None, NOT_UTF8
        except exact.NotJson as error:
            return None, f"the line is not JSON: {error}"
    if list_key and type(record) is list:
        return {list_key: record}, None
    return (record, None) if type(record) is dict else (None, "the line is JSON, but not an object")


def as_rejected(line: bytes) -> str:
    """An unreadable line, as the `rejects` view shows it."""
    return line.decode(errors="backslashreplace").rstrip("\r\n").removeprefix("\ufeff")
