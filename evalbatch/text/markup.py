"""The marks of Markdown and HTML, which a reader does not see."""

import html

import polars as pl

from evalbatch.text.matches import with_matches_read
from evalbatch.text.scripts import TOUCHING

# None of these can run past the start of the next, so Python's `re` reads them in linear time too.
TAG = r"</?[A-Za-z][A-Za-z0-9:-]*(?:\s[^<>]*)?/?>|<!--[^<>]*-->"
ENTITY = r"&(?:[A-Za-z][A-Za-z0-9]{1,30}|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});"
LINK_END = r"\](?:\((?:[^()\n]|\([^()\n]*\))*\)|\[[^\[\]\n]*\])"

_BREAKING_TAG = r"(?i)</?(?:br|hr|p|div|li|tr|td|th|h[1-6])(?:\s[^<>]*)?/?>"
# The citations [1][2] are no link.
_LINK = rf"(\[\d+\]\[\d+\])|\[([^\[\]]*){LINK_END}"
_ESCAPED = {f"\\{mark}": mark for mark in "_*-.!#$%&()[]\n"}
_LETTER = rf"[\p{{L}}\p{{M}}\p{{N}}--{TOUCHING}]"
# An underscore inside a word, as in `is_free`, and the star of `2*3` are no emphasis.
_NO_EMPHASIS = rf"{_LETTER}(?:_+{_LETTER})+|\d(?:[*~]+\d)+"


def without_html(texts: pl.Series) -> pl.Series:
    """A tag that breaks a line becomes a space, any other vanishes, and an entity becomes its character."""
    texts = texts.str.replace_all(_BREAKING_TAG, " ").str.replace_all(TAG, "")
    return with_matches_read(texts, ENTITY, html.unescape)


def without_markdown(texts: pl.Series) -> pl.Series:
    """Without emphasis, backslashes before marks, the targets of links, and the `>` of a quoted line."""
    texts = texts.str.replace_many(_ESCAPED).str.replace_all(_LINK, "${1}${2}")
    return texts.str.replace_all(r"\n[ \t]*>[> ]*", "\n").str.replace_all(f"({_NO_EMPHASIS})|[*_`]|~~", "${1}")
