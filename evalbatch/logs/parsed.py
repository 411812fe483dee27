"""Safe ways into parsed JSON, whose parts may have any type. A null counts as absent."""

import ast
import re
from datetime import UTC, datetime
from typing import Any

import msgspec

from evalbatch.values import exact
from evalbatch.values.paths import Path, parse_path

_decode = msgspec.json.Decoder().decode
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_WITHOUT_ZONE = _EPOCH.replace(tzinfo=None)
_EPOCH_TEXT = re.compile(r"[0-9]+\.[0-9]+(?:[eE]\+?[0-9]+)?").fullmatch


class NotUnderstood(Exception):
    """The record is unreadable, and the message says why."""


def dig(value: Any, *steps: str | int) -> Any:
    """`dig(body, "choices", 0)`, or None where there is no such part."""
    for step in steps:
        if isinstance(step, str):
            value = value.get(step) if type(value) is dict else None
        else:
            value = value[step] if type(value) is list and -len(value) <= step < len(value) else None
    return value


def pick(value: Any, *keys: str) -> Any:
    """The value of the first of these keys that is there."""
    if type(value) is dict:
        for key in keys:
            if (found := value.get(key)) is not None:
                return found
    return None


def as_text(value: Any) -> str | None:
    """A string's content, and any other value's JSON."""
    return value if value is None or type(value) is str else exact.dump(value)


def as_id(value: Any) -> str | None:
    """As ids are compared: `7`, `7.0` and "7" are one."""
    return as_text(int(value) if type(value) is float and value.is_integer() else value)


def as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [] if value is None else [value]


def as_dict(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {}


def as_number(value: Any) -> float | None:
    """A CSV file has its numbers as text."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if abs(number) < 1e18 and type(value) is not bool else None


def as_time(value: Any) -> int | None:
    """Microseconds since 1970, from ISO text, which is UTC unless it says otherwise, or from an epoch in any unit."""
    if type(value) is str:
        try:
            if not value.isdecimal():
                moment = datetime.fromisoformat(value[:-4] if value[-1] == "C" else value)  # as in "... UTC"
                since = moment - (_EPOCH if moment.tzinfo else _EPOCH_WITHOUT_ZONE)
                return (since.days * 86_400 + since.seconds) * 1_000_000 + since.microseconds
            value = int(value)
        except (ValueError, IndexError):
            return as_time(float(value)) if _EPOCH_TEXT(value) else None
    if type(value) is int or type(value) is float:
        if value < 100_000_000_000:
            return round(value * 1_000_000) if value >= 0 else None
        if value < 10**17:
            return round(value * 1000 if value < 10**14 else value)
        return int(value // 1000) if value < 10**20 else None
    if type(value) is list and [*map(type, value)] == [int, int]:  # JavaScript's seconds and nanoseconds
        return as_time(value[0] * 10**6 + value[1] // 1000)
    return None


def unquoted(value: Any) -> Any:
    """The object or list that a text spells, as JSON or as pandas writes it in a CSV. Else the value itself."""
    if type(value) is not str or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return _decode(value)
    except (msgspec.DecodeError, RecursionError):
        parsed = exact.parse_or(value, value)
    try:
        return exact.parse(exact.dump(ast.literal_eval(value.strip()))) if parsed is value and "'" in value else parsed
    except (ValueError, SyntaxError, TypeError, AttributeError, MemoryError, RecursionError):
        return value


def value_at(value: Any, path: str | Path) -> Any:
    """At a suite's path. Exports often hold JSON inside a text."""
    steps = parse_path(path) if isinstance(path, str) else path
    for place, step in enumerate(steps):
        value = unquoted(value)
        if step is ...:
            items = (value_at(item, steps[place + 1 :]) for item in as_list(value))
            found = [item for item in items if item is not None]
            return [each for item in found for each in item] if ... in steps[place + 1 :] else found or None
        value = dig(value, step)
    return value
