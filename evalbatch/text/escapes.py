"""JSON's escapes, such as `\\n` and `\\u00e9`, read where they stand, so that checks see what a string says."""

import re

import polars as pl

from evalbatch.text.matches import with_matches_read
from evalbatch.text.spans import FENCE
from evalbatch.values import exact
from evalbatch.values.series import patched

_HEX = "[0-9a-fA-F]"
_SURROGATE_PAIR = rf"\\u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}"
ESCAPE = rf'{_SURROGATE_PAIR}|\\u{_HEX}{{4}}|\\["\\/bfnrt]'
_OPENS_AS_JSON = rf'^\s*(?:{FENCE}\w*\s*)?(?:\{{\s*"|\[[\s\d.,\[]*["{{])|^\s*"(?:[^"\\\n]|\\.)*"\s*$'
_HOLDS_JSON = rf'\{{\s*"[^"\n]*"\s*:|\[(?:[\s\d.,]|null|true|false)*"[^\n]*"\s*[,\]]|{FENCE}json'
_ONLY_IN_STRINGS = r'^(?:[^"\\]|"(?:[^"\\\n]|\\.)*(?:["\n]|$))*$'
_STRING = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?')
_ESCAPES = re.compile(f"(?:{ESCAPE})+")


def unescaped(texts: pl.Series) -> pl.Series:
    """Texts that are JSON, or hold some, with the escapes of their strings read. JSON need not be valid."""
    rows = texts.str.contains("\\", literal=True).arg_true()
    if rows.is_empty():
        return texts
    escaped = texts.gather(rows)
    is_json = escaped.str.contains(_OPENS_AS_JSON)
    # In prose, only what stands in quotes has escapes. Mostly, so does every backslash.
    holds_json = ~is_json & escaped.str.contains(_HOLDS_JSON) if not is_json.all() else ~is_json
    is_whole = patched(is_json, holds_json.arg_true(), escaped.filter(holds_json).str.contains(_ONLY_IN_STRINGS))
    read = patched(escaped, is_whole.arg_true(), _all_read(escaped.filter(is_whole)))
    in_prose = (holds_json & ~is_whole).arg_true()
    one_by_one = [_STRING.sub(lambda string: read_escapes(string[0]), text) for text in escaped.gather(in_prose)]
    read = patched(read, in_prose, pl.Series(one_by_one, dtype=pl.String))
    # A string may itself hold JSON, as the arguments of a tool call do.
    nested = (escaped.str.contains(r'"\{\\"') & (read != escaped)).arg_true()
    return patched(texts, rows, patched(read, nested, _all_read(read.gather(nested))))


def _all_read(texts: pl.Series) -> pl.Series:
    return with_matches_read(texts, ESCAPE, read_escapes)


def read_escapes(text: str) -> str:
    return _ESCAPES.sub(lambda escapes: str(exact.parse(f'"{escapes[0]}"')), text) if "\\" in text else text
