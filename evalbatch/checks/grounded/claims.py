"""What a text states that its source must have too: URLs, quotations and matches of a pattern.

Each function gives a row for each: the text's `row`, its `start`, how it is `written`, and the `key` to compare it by.
"""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from evalbatch.text.markup import without_html, without_markdown
from evalbatch.text.matches import matches
from evalbatch.text.phrase_search import NEXT_READING, find_word, searchable, tidied, tidied_phrases
from evalbatch.text.scripts import TOUCHING
from evalbatch.text.urls import urls_in
from evalbatch.values import exact, unicode
from evalbatch.values.column import Values
from evalbatch.values.series import patched

_WRITTEN, _KEY = pl.col("written"), pl.col("key")
_FEW = 20
_COLUMNS = ("row", "start", "written", "key")
_WORD = rf"[\p{{L}}\p{{N}}_--{TOUCHING}]"
# A straight quote after a digit stands for inches.
_QUOTATION = r'[0-9]"|["“„][^"“”„]+["”“]|«[^«»]+»|「[^「」]+」|『[^『』]+』'
_TRACKING = r"(?:utm_\w+|gclid|fbclid|msclkid)=[^&#]*&?"
_OWN_ROLES = ("assistant", "model", "ai", "gpt")
_ROLE_KEYS = ("role", "from", "type")
_TEXT_KEYS = frozenset(["content", "text", "parts", "value", "data", "tool_calls"])
# A message of the model's own, in JSON.
SPEAKER = rf'"(?:{"|".join(_ROLE_KEYS)})\\*": ?\\*"(?:{"|".join(_OWN_ROLES)})\\*"'
_CSV_HEADER = r'(?m)^[\w"][\w "-]*(?:,[^\W\d][\w "-]*|,"[^"\n]*")+\r?\n'


def urls(texts: pl.Series, is_source: bool = False) -> pl.DataFrame:
    """The scheme and the host ignore case. A final slash and tracking parameters make no difference."""
    site = _WRITTEN.str.extract(r"^(?:[^/?#]*//)?[^/?#]*", 0)
    key = (site.str.to_lowercase() + _WRITTEN.str.slice(site.str.len_chars())).str.replace_all(_TRACKING, "")
    key = key.str.replace(r"[?&](#|$)", "$1").str.replace(r"/([?#]|$)", "$1")
    found = urls_in(texts).with_columns(key=key).select(_COLUMNS)
    # A link to a place on a page vouches for the page.
    return pl.concat([found, found.with_columns(_KEY.str.replace("#.*", ""))]) if is_source else found


def pattern_matches(texts: pl.Series, pattern: str, whole: bool = False) -> pl.DataFrame:
    """With `whole`, a match that is part of a longer word or number is left out."""
    # A match takes the digits that follow it, or HAT1234 would claim only HAT123.
    # The line break ends a comment that the pattern may have.
    found = matches(unicode.normal(texts), f"(?:{pattern}(?x)\n)[0-9]*")
    if whole:
        before, after = pl.col("before").str.tail(1), pl.col("after").str.head(4)
        # Where there is nothing between two matches, each runs into the other.
        previous = pl.when((before == "") & (pl.col("row").shift() == pl.col("row"))).then(_WRITTEN.shift().str.tail(1))
        following = pl.when((after == "") & (pl.col("row").shift(-1) == pl.col("row"))).then(_WRITTEN.shift(-1))
        runs_back = (previous.fill_null(before) + _WRITTEN.str.head(1)).str.contains(f"^{_WORD}{{2}}")
        edge = _WRITTEN.str.tail(1) + following.fill_null(after)
        runs_on = edge.str.contains(rf"^{_WORD}{{2}}|^\d\.\d") & ~edge.str.contains(r"^\dT\d\d:")
        found = found.filter(~(runs_back | runs_on))
    return found.with_columns(key=_WRITTEN).select(_COLUMNS)


def quotations(texts: pl.Series) -> pl.DataFrame:
    """Where a quotation leaves words out, its key has a line break."""
    found = matches(texts, _QUOTATION).filter(~_WRITTEN.str.contains("^[0-9]"))
    inner = found["written"].str.slice(1).str.head(-1)
    words = _with_even_dashes(tidied_phrases(without_markdown(without_html(inner)), case_sensitive=False))
    # The punctuation at a quotation's ends often belongs to the sentence around it.
    ends = "[ .,;:!?。，、]*"
    key = words.str.replace_all(rf"{ends}\[?(?:…|\.\.\.)\]?{ends}", "\n").str.strip_chars(ends[1:-2] + "\n")
    return found.with_columns(key=key).filter(_KEY != "").select(_COLUMNS)


def quoted_in(sources: pl.DataFrame, claimed: pl.DataFrame) -> pl.DataFrame:
    """The `owner` and `number` of each source that has a claimed `key`, as whole words and in that order."""
    texts = tidied(searchable(Values.of(sources["text"]), case_sensitive=False), case_sensitive=False)
    wanted = claimed.group_by("owner").agg(_KEY.unique())
    each_source = sources.with_columns(text=_with_even_dashes(texts)).join(wanted, on="owner")
    found = [
        (owner, number, key)
        for owner, number, text, keys in each_source.select("owner", "number", "text", "key").iter_rows()
        for key in _occurring(text, keys)
    ]
    return pl.DataFrame(found, {"owner": pl.UInt32, "number": pl.UInt32, "key": pl.String}, orient="row")


def _occurring(text: str, keys: list[str]) -> Iterator[str]:
    if len(keys) > _FEW:  # one pass rules out those that are nowhere
        openings = [key.partition("\n")[0] for key in keys]
        present = set(pl.Series([text]).str.extract_many(openings, overlapping=True).item())
        keys = [key for key, opening in zip(keys, openings, strict=True) if opening in present]
    # Each reading of the text is searched alone, or the second would supply the pieces in any order.
    readings = text.split(NEXT_READING)
    return (key for key in keys if any(_has_in_order(reading, key.split("\n")) for reading in readings))


def _has_in_order(text: str, pieces: list[str]) -> bool:
    end = 0
    for piece in filter(None, pieces):
        if (at := find_word(text, piece, end)) < 0:
            return False
        end = at + len(piece)
    return True


def _with_even_dashes(texts: pl.Series) -> pl.Series:
    return texts.str.replace_all(r" ?[-—―]+ ?", "-")


def with_plain_hyphens(texts: pl.Series) -> pl.Series:
    """Some models write ids and dates with a non-breaking hyphen."""
    return texts.str.replace_all("[‐‑]", "-")


def readable(texts: pl.Series, is_source: bool = False) -> pl.Series:
    """A text that is JSON, as a tool's result or a list of passages is, becomes its keys and values, apart.

    Otherwise `\\n` would be a letter before an id, and [100,200] one number. In a reply, a lone string is a quotation.
    """
    rows = texts.str.contains(r'^\s*[\[{"]' if is_source else r"^\s*[\[{]").arg_true()
    documents = (exact.parse_or(text, text) for text in texts.gather(rows).to_list())
    leaves = ["\n|\n".join(_leaves(each, is_source, [])) for each in documents]
    return patched(texts, rows, pl.Series(leaves, dtype=pl.String))


def readable_sources(sources: pl.DataFrame) -> pl.DataFrame:
    texts = with_plain_hyphens(readable(sources["text"], is_source=True))
    tables = texts.str.contains(r"\d,\d").arg_true()
    tables = tables.filter(texts.gather(tables).str.contains(_CSV_HEADER))
    apart = pl.Series(map(_with_cells_apart, texts.gather(tables)), dtype=pl.String)
    return sources.with_columns(text=patched(texts, tables, apart))


def _with_cells_apart(text: str) -> str:
    """Below a CSV header, `230,288` is two numbers in a line that has as many cells as the header."""
    lines, width = [], 0
    for line in text.split("\n"):
        cells = re.findall(r'(?:^|,)("[^"]*"|[^,]*)', line)
        width = len(cells) if len(cells) == width or re.fullmatch(_CSV_HEADER, line + "\n") else 0
        lines.append(" | ".join(cells) if width else line)
    return "\n".join(lines)


def _leaves(value: Any, is_source: bool, found: list[str]) -> list[str]:
    """Adds the keys and values to those `found`, also of any JSON that a string holds."""
    if type(value) is str:
        if value[:1] in ("{", "[") and (inner := exact.parse_or(value, None)) is not None:
            return _leaves(inner, is_source, found)
        found.append(value)
    elif type(value) is list:
        for item in value:
            _leaves(item, is_source, found)
    elif type(value) is not dict:
        found.append(str(value) if type(value) is int else exact.dump(value))
    elif not (is_source and _is_own_turn(value)):
        for key, item in value.items():
            found.append(key)
            _leaves(item, is_source, found)
    return found


def _is_own_turn(message: dict[str, Any]) -> bool:
    """A transcript holds the reply, and the model's own words support nothing."""
    return not _TEXT_KEYS.isdisjoint(message) and any(message.get(key) in _OWN_ROLES for key in _ROLE_KEYS)
