"""The exact JSON parser, for the single rows that no guard can settle."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import msgspec

MAX_DEPTH = 256
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"

STRINGS_AND_BRACKETS = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[\[\]{}]', re.DOTALL)
_HALF_PAIR = re.compile("[\ud800-\udfff]")
_VALID_BUT_REFUSED_BY_MSGSPEC = re.compile(r"\\u[dD][89a-fA-F]")


class NotJson(ValueError):
    """The text is not RFC 8259 JSON. The message never quotes it."""


class _HugeNumber(float):
    """Beyond a double's range: compares as infinity, and is written back as it was read."""

    spelling: str


def _read_float(spelling: str) -> float:
    if math.isfinite(number := float(spelling)):
        return number
    huge = _HugeNumber(number)
    huge.spelling = spelling
    return huge


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=lambda huge: msgspec.Raw(huge.spelling)).encode
_decode_unusual = json.JSONDecoder(
    parse_float=_read_float,
    parse_int=lambda digits: int(digits) if len(digits) < 4000 else _read_float(digits),
    parse_constant=_refuse_constant,
).decode


def parse(text: str) -> Any:
    """Parse RFC 8259 JSON. Half a surrogate pair, which no UTF-8 text can hold, becomes U+FFFD."""
    if len(text) > MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH and is_too_deep(text):
        raise NotJson(TOO_DEEP)
    try:
        return _decode(text)
    except msgspec.DecodeError as error:
        if isinstance(error, msgspec.ValidationError) or _VALID_BUT_REFUSED_BY_MSGSPEC.search(text):
            try:
                return _without_half_pairs(_decode_unusual(text))
            except ValueError:
                pass
        raise NotJson(_plain_words(str(error), text)) from None


def parse_or(text: str, default: Any) -> Any:
    try:
        return parse(text)
    except NotJson:
        return default


def parses(text: str) -> bool:
    return parse_or(text, ...) is not ...


def dump(value: Any) -> str:
    """Compact JSON text."""
    return _encode(value).decode()


def depths(text: str, start: int = 0) -> Iterator[tuple[int, int]]:
    """Where each string and each bracket ends, and how many brackets are open there."""
    depth = 0
    for match in STRINGS_AND_BRACKETS.finditer(text, start):
        mark = text[match.start()]
        depth += (mark in "[{") - (mark in "]}")
        yield match.end(), depth


def is_too_deep(text: str) -> bool:
    return any(depth > MAX_DEPTH for _, depth in depths(text))


def _without_half_pairs(value: Any) -> Any:
    if isinstance(value, str):
        return _HALF_PAIR.sub("\ufffd", value)
    if isinstance(value, list):
        return [_without_half_pairs(item) for item in value]
    if isinstance(value, dict):
        return {_without_half_pairs(key): _without_half_pairs(item) for key, item in value.items()}
    return value


# What the parser stopped at, and what to say about it. No place is given, so that like faults can be counted.
_STOPPED_AT = [
    (re.compile(pattern.encode()), words)
    for pattern, words in [
        (r"//|/\*|#", "it has a comment"),
        (r"'|‘", "it has single quotes, where JSON needs double ones"),
        (r"“|”", "it has curly quotes, where JSON needs straight ones"),
        (r"True|False|None", "it has True, False or None, where JSON needs true, false or null"),
        (r"NaN|Infinity|undefined", "it has NaN, Infinity or undefined, which JSON lacks"),
        (r"\.\.\.|…", "it has an ellipsis in place of a value"),
    ]
]
_COMPLAINTS = {
    "truncated": "it is cut off",
    "trailing comma": "it has a trailing comma",
    "trailing characters": "text follows it",
    "escape": "a string has a backslash that starts no valid escape",
    "keys must be strings": "a key is not in double quotes",
    "expected ','": "a comma or a bracket is missing, or a quote inside a string is not escaped",
    "expected ':'": "a key has no colon after it",
    "invalid number": "a number is not written as JSON needs",
}


def _plain_words(message: str, text: str) -> str:
    complaint, _, place = message.removeprefix("JSON is malformed: ").partition(" (byte ")
    if place and "trailing" not in complaint and "escape" not in complaint:
        raw, at = text.encode(), int(place.rstrip(")"))
        if complaint == "invalid character" and b"\0" <= raw[at : at + 1] < b" " and _is_in_string(raw[:at]):
            return "a string has a line break or a tab that is not escaped"
        if words := next((words for pattern, words in _STOPPED_AT if pattern.match(raw, at)), None):
            return words
    known = (words for sign, words in _COMPLAINTS.items() if sign in complaint)
    return next(known, "it has a character that JSON does not allow there")


def _is_in_string(before: bytes) -> bool:
    return re.sub(rb"\\.", b"", before).count(b'"') % 2 == 1
