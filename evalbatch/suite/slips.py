"""Slips in typing a pattern or a phrase, after which it matches nothing or everything."""

import re
from typing import Any

import polars as pl

from evalbatch.options import problem_at
from evalbatch.text.matches import regex_problem

_SPELLINGS = {"\b": "b", "\a": "a", "\f": "f", "\v": "v", "\x1b": "e", "\u2029": "P"}
# A word's edge, the start of a LaTeX command, or a Unicode class.
_SWALLOWED = re.compile(r"\x08|[\a\f\v](?=[a-z]{2})|\x1b(?=[a-z]{2})|\u2029(?=\{)")
# In a class of characters, a control character is meant as one.
_CLASS = re.compile(r"\[[^][]*\]")
_ANCHOR = re.compile(r"[$^]|\\[AbBz<>]")


def refuse_slips(value: Any, place: tuple[str | int, ...] = ()) -> None:
    """Anywhere in a suite as it was written."""
    match value:
        case {"check": "regex", "pattern": str(pattern)} if not value.get("literal"):
            if slip := _slip_in_pattern(pattern, has_limits=bool(value.keys() & {"min", "max", "below"})):
                raise problem_at((*place, "pattern"), slip)
        case {"check": "contains" | "forbids", "phrases": str() | list() as phrases}:
            if any(re.fullmatch(r"\\b.+\\b", str(each)) for each in (phrases if type(phrases) is list else [phrases])):
                raise problem_at((*place, "phrases"), "are literal text. In place of \\b, set `whole_word: true`")
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if key != "literal":
                refuse_slips(item, (*place, key))
    elif isinstance(value, str) and len(value) > 1 and (found := _SWALLOWED.search(_CLASS.sub("", value))):
        letter = _SPELLINGS[found[0]]
        character = "a backspace" if letter == "b" else "a control character"
        raise problem_at(
            place,
            f"holds {character}, which is what \\{letter} means in double quotes."
            f" Use single quotes in YAML, r'...' in Python, or write \\\\{letter}",
        )


def _slip_in_pattern(pattern: str, has_limits: bool) -> str | None:
    if re.fullmatch(r"\\\\b.+\\\\b", pattern):
        return "looks for backslashes. In single quotes, write a word's edge as \\b"
    if re.fullmatch(r"/.+/[gimsu]*i[gimsu]*", pattern):
        return "is written as in JavaScript. Leave out the slashes, and set `ignore_case: true`"
    is_plain = pattern and not has_limits and not _ANCHOR.search(_CLASS.sub("", pattern)) and not regex_problem(pattern)
    if is_plain and pl.Series([""]).str.contains(pattern).item():
        return "matches the empty text, and so every reply. Look for a stray `|`, `*` or `?`"
    return None
