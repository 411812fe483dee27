"""What a text states that its source must have too: URLs, quotations and matches of a pattern.

Each function gives a row for each: the text's `row`, its `start`, how it is `written`, and the `key` to compare it by.
"""

from collections.abc import Iterator
from typing import Any

import polars as pl

from evalbatch.text.markup import without_html, without_markdown
from evalbatch.text.matches import matches
from evalbatch.text.phrase_search import tidied_phrases
from evalbatch.text.scripts import TOUCHING
from evalbatch.text.urls import urls_in
from evalbatch.values import exact, unicode
from evalbatch.values.series import patched

_WRITTEN, _KEY = pl.col("written"), pl.col("key")
_COLUMNS = ("row", "start", "written", "key")
_WORD = rf"[\p{{L}}\p{{N}}_--{TOUCHING}]"
# A straight quote after a digit stands for inches.
_QUOTATION = r'[0-9]"|"[^"]+"|[“„][^“”„]+[”“]|«[^«»]+»|「[^「」]+」|『[^『』]+』'


def urls(texts: pl.Series) -> pl.DataFrame:
    """The scheme and the host ignore case, and a final slash makes no difference."""
    site = _WRITTEN.str.extract(r"^(?:[^/?#]*//)?[^/?#]*", 0)
    key = site.str.to_lowercase() + _WRITTEN.str.slice(site.str.len_chars()).str.strip_suffix("/")
    return urls_in(texts).with_columns(key=key).select(_COLUMNS)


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
    """A quotation that leaves words out has a row for each of its pieces."""
    found = matches(texts, _QUOTATION).filter(~_WRITTEN.str.contains("^[0-9]"))
    inner = found["written"].str.slice(1).str.head(-1)
    words = tidied_phrases(without_markdown(without_html(inner)), case_sensitive=False)
    pieces = words.str.replace_all(r"\[?(?:…|\.\.\.)\]?", "…").str.split("…")
    # The punctuation at a quotation's ends often belongs to the sentence around it.
    found = found.with_columns(key=pieces).explode("key").with_columns(_KEY.str.strip_chars(" .,;:!?。，、"))
    return found.filter(_KEY != "").select(_COLUMNS)


def with_plain_hyphens(texts: pl.Series) -> pl.Series:
    """Some models write ids and dates with a non-breaking hyphen."""
    return texts.str.replace_all("[‐‑]", "-")


def readable(texts: pl.Series, strings_too: bool = False) -> pl.Series:
    """A text that is JSON, as a tool's result or a list of passages is, becomes its keys and values, apart.

    Otherwise `\\n` would be a letter before an id, and [100,200] one number. In a reply, a lone string is a quotation.
    """
    rows = texts.str.contains(r'^\s*[\[{"]' if strings_too else r"^\s*[\[{]").arg_true()
    documents = (exact.parse_or(text, text) for text in texts.gather(rows).to_list())
    return patched(texts, rows, pl.Series(["\n|\n".join(_leaves(each)) for each in documents], dtype=pl.String))


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value if isinstance(value, list) else [each for pair in value.items() for each in pair]:
            yield from _leaves(item)
    elif not isinstance(value, str):
        yield exact.dump(value)
    elif value[:1] in ("{", "[") and (inner := exact.parse_or(value, None)) is not None:
        yield from _leaves(inner)
    else:
        yield value
