"""Finds the records in JSON documents: the documents themselves, or what `input.records` points at."""

import json
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import suppress

from evalbatch.errors import InputError
from evalbatch.sources.files.input_file import InputFile
from evalbatch.sources.files.inspect_archives import refuse_unfinished
from evalbatch.sources.files.json_cursor import BrokenJson, JsonCursor
from evalbatch.values import exact
from evalbatch.values.paths import Path, parse_path, path_step
from evalbatch.words import first_few

# A record's line, and its text as the cursor gives it.
Record = tuple[int, str]

_SURVEYED_BYTES = 4 * 2**20
_SURVEYED_DEPTH = 8
_SURVEYED_ELEMENTS = 20


def records_of(file: InputFile, cursor: JsonCursor) -> Iterator[Record]:
    """The records of all the documents. The elements of a top-level array count as documents."""
    path = parse_path(file.records) if file.records else ()
    path_enters_array = bool(path) and not isinstance(path[0], str)
    try:
        while first := cursor.peek():
            if first == "[" and not path_enters_array:
                for _ in cursor.elements():
                    yield from _of_document(file, cursor, path)
            elif not cursor.accept(","):
                yield from _of_document(file, cursor, path)
    except BrokenJson as broken:
        raise InputError(
            f"{file.label} is cut off or broken from line {broken.line} on, so its records cannot be counted."
            " Export it again."
        ) from None


def sign_of_records(file: InputFile) -> str:
    """Text that a document must hold for a log format's path to apply to it. Empty if any may have records."""
    if not file.records or not file.records_optional:
        return ""
    return next((f'"{step}"' for step in parse_path(file.records) if isinstance(step, str)), "")


def _of_document(file: InputFile, cursor: JsonCursor, path: Path) -> Iterator[Record]:
    line = cursor.line
    if not path:
        yield line, cursor.value()
    elif not file.records_optional:
        yield from _at_path(file, cursor, path)
    elif (sign := sign_of_records(file)) and (plain := cursor.short_value(without=sign)):
        yield line, plain
    else:
        with cursor.recording() as document:
            found = yield from _at_path(file, cursor, path)
        if not found:
            yield line, document.text


def _at_path(file: InputFile, cursor: JsonCursor, path: Path) -> Generator[Record, None, bool]:
    """Reads the next value, yields the records at the path inside it, and returns whether it has that path."""
    first, line = cursor.peek(), cursor.line
    found = False
    if not path and first == "[":
        found = True
        for _ in cursor.elements():
            yield cursor.line, cursor.value()
    elif not path and first == "{" and not file.records_optional:
        found = True
        yield line, cursor.value()
    elif path and first == "{" and isinstance(path[0], str):
        found = yield from _in_object(file, cursor, path)
    elif path == (...,) and first == "{" and not file.records_optional:
        found = True
        for key in cursor.members():
            yield cursor.line, _with_index(key, cursor.value())
    elif path and first == "{" and path[0] is ... and not file.records_optional:
        for _ in cursor.members():
            found |= yield from _at_path(file, cursor, path[1:])
    elif path and first == "[" and not isinstance(path[0], str):
        found = path[0] is ... and not file.records_optional  # an empty array lacks nothing
        for index in cursor.elements():
            if path[0] in (..., index):
                has_path = yield from _at_path(file, cursor, path[1:])
                found = found or has_path
            else:
                cursor.value()
    else:
        cursor.value()
    if not found and not file.records_optional:
        paths = first_few(list(array_paths(file)), 10)
        hint = f"The file has arrays of objects at: {paths}." if paths else "Correct it, or leave it out."
        raise InputError(
            f"{file.label}:{line}: this document has nothing at '{file.records}' (`input.records`). {hint}"
        )
    return found


def _in_object(file: InputFile, cursor: JsonCursor, path: Path) -> Generator[Record, None, bool]:
    found, header, count = False, {}, 0
    for key in cursor.members():
        if key in ("status", "eval") and path == ("samples",):  # as in an Inspect log
            header[key] = exact.parse_or(cursor.value(), None)
        elif key != path[0]:
            cursor.value()
        elif found:
            raise InputError(f"{file.label}:{cursor.line}: the key '{key}' is repeated. Keep one of the two.")
        elif len(path) == 1 and cursor.peek() == "[":
            found = True
            for _ in cursor.elements():
                count += 1
                yield cursor.line, cursor.value()
        else:
            found = yield from _at_path(file, cursor, path[1:])
    if header.get("status"):
        refuse_unfinished(file, header["status"], header.get("eval"), count)
    return found


def _with_index(key: str, value: str) -> str:
    """A member as a record. Its key comes first, so that an `index` of its own wins."""
    members = value[1:].lstrip() if value.startswith("{") else f'"value":{value}}}'
    return f'{{"index":{json.dumps(key)}{"" if members == "}" else ","}{members}'


def array_paths(file: InputFile) -> dict[str, int]:
    """The paths of the arrays of objects in the start of a JSON file, each with the objects seen there.

    Each is spelled as `input.records` takes it, and an array comes before those inside it.
    """
    if not file.is_json:
        return {}
    with file.open() as stream:
        cursor = JsonCursor([stream.read(_SURVEYED_BYTES).decode("latin-1")])
    counts: Counter[str] = Counter()

    def survey(path: str, depth: int) -> None:
        first = cursor.peek()
        if first == "{" and depth:
            for key in cursor.members():
                survey(path + path_step(key), depth - 1)
        elif first == "[" and depth:
            for index in cursor.elements():
                if path and cursor.peek() == "{":
                    counts[path.removeprefix(".")] += 1
                survey(path and f"{path}[*]", depth - 1 if index < _SURVEYED_ELEMENTS else 0)
        else:
            cursor.value()

    with suppress(BrokenJson):  # as the start of a larger file is
        for _ in range(_SURVEYED_ELEMENTS):
            survey("", _SURVEYED_DEPTH)
    return dict(counts)
