"""Finds the place that failed in the text as it was logged.

A check counts characters in the prepared text, or in a field of it. What it found there confirms the place.
"""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evalbatch.text.escapes import ESCAPE, read_escapes
from evalbatch.values.paths import parse_path

Span = tuple[int, int]

_DECODER = json.JSONDecoder(strict=False)
_BETWEEN_VALUES = re.compile(r"[\s,:]*")


def failing_span(text: str, failure: dict[str, Any]) -> Span | None:
    start, end = failure["offset"] or 0, len(text)
    if field := failure["field"] and field_span(text, start, failure["field"]):
        start, end = field
    if not failure["length"]:
        return field or None
    found, counted, length = failure["found"], failure["start"], failure["length"]
    in_string = bool(field) and text[start] == '"'
    start += in_string
    if counted is not None and (field or not failure["field"]):
        # In a JSON string, the check counted each escape as one character.
        first = _after_characters(text, start, counted) if in_string else start + counted
        span = first, _after_characters(text, first, length) if in_string else first + length
        if _begins_with(read_escapes(text[slice(*span)]), found) if found else failure["offset"] is not None:
            return span
    # The check counted in a text that differs from this one, so the nearest occurrence stands in.
    occurrences = _occurrences(found, text, start, end) if found else []
    return min(occurrences, key=lambda span: abs(span[0] - start - (counted or 0)), default=field or None)


def _occurrences(found: str, text: str, start: int, end: int) -> list[Span]:
    """As it is, or as JSON would escape it. Whole words go before parts of words."""
    spellings = f"(?:{re.escape(found)}|{re.escape(json.dumps(found)[1:-1])})"
    for pattern in (f"(?<![a-z0-9]){spellings}(?![a-z0-9])", spellings):
        if spans := [match.span() for match in re.compile(pattern, re.IGNORECASE).finditer(text, start, end)]:
            return spans
    return []


def _after_characters(text: str, origin: int, count: int) -> int:
    end = origin + count
    for escape in re.compile(ESCAPE).finditer(text, origin):
        if escape.start() >= end:
            break
        end += len(escape[0]) - 1
    return end


def _begins_with(written: str, found: str) -> bool:
    """Phrases match whatever their case, spacing and style of quotes. A long `found` was cut."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", text).casefold()) or text

    return letters(written).startswith(letters(found))


def field_span(text: str, start: int, field: str) -> Span | None:
    with suppress(ValueError, LookupError, TypeError, RecursionError):  # it is not JSON, or lacks the field
        span = _value_at(text, start)
        for step in parse_path(field):
            values = list(_values_inside(text, span))
            if text[span[0]] == "{":
                keys = (json.loads(text[slice(*key)], strict=False) for key in values[::2])
                span = dict(zip(keys, values[1::2], strict=True))[step]
            else:
                span = values[step]  # type: ignore[index]
        return span
    return None


def _value_at(text: str, place: int) -> Span:
    start = _skip(text, place)
    return start, _DECODER.raw_decode(text, start)[1]


def _values_inside(text: str, span: Span) -> Iterator[Span]:
    """An array's elements, or an object's keys and values in turn."""
    place = span[0] + 1
    while text[span[0]] in "[{" and _skip(text, place) < span[1] - 1:
        start, place = _value_at(text, place)
        yield start, place


def _skip(text: str, place: int) -> int:
    between = _BETWEEN_VALUES.match(text, place)
    return between.end() if between else place
