"""Finds backslashes that double quotes have swallowed, as in "\\bbad\\b", which then matches nothing."""

import re
from typing import Any

from evalbatch.options import problem_at

_SPELLINGS = {"\b": "b", "\a": "a", "\f": "f", "\v": "v", "\x1b": "e", "\u2029": "P"}
# A word's edge, the start of a LaTeX command, or a Unicode class.
_SWALLOWED = re.compile(r"\x08|[\a\f\v](?=[a-z]{2})|\x1b(?=[a-z]{2})|\u2029(?=\{)")
# In a class of characters, a control character is meant as one.
_CLASS = re.compile(r"\[[^][]*\]")


def refuse_swallowed_escapes(value: Any, place: tuple[str | int, ...] = ()) -> None:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if key != "literal":
                refuse_swallowed_escapes(item, (*place, key))
    elif isinstance(value, str) and len(value) > 1 and (found := _SWALLOWED.search(_CLASS.sub("", value))):
        letter = _SPELLINGS[found[0]]
        character = "a backspace" if letter == "b" else "a control character"
        raise problem_at(
            place,
            f"holds {character}, which is what \\{letter} means in double quotes."
            f" Use single quotes in YAML, r'...' in Python, or write \\\\{letter}",
        )
