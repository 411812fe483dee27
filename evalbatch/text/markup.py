"""The marks of Markdown and HTML, which a reader does not see."""

import html
import re

import polars as pl

from evalbatch.text.matches import with_matches_read
from evalbatch.text.scripts import TOUCHING

# None of these can run past the start of the next, so Python's `re` reads them in linear time too.
TAG = r"</?[A-Za-z][A-Za-z0-9:-]*(?:\s[^<>]*)?/?>|<!--[^<>]*-->"
ENTITY = r"&(?:[A-Za-z][A-Za-z0-9]{1,30}|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});"
LINK_END = r"\](?:\((?:[^()\n]|\([^()\n]*\))*\)|\[[^\[\]\n]*\])"

# These change how a piece of a line looks, and leave it joined to its neighbours.
_INLINE_TAG = r"(?i:</?(?:a|b|i|u|em|strong|span|code|mark|font|wbr)(?:\s[^<>]*)?/?>)"
INLINE_MARK = rf"[*_`]|{_INLINE_TAG}"
# Only in pairs, since the stars of j***@a.test hide something.
_EMPHASIS = re.compile(r"(?<![*_A-Za-z0-9])(\*{1,3}|_{1,2}|`)([^\s*_`][^*`\n]{0,80}?)\1(?![*_A-Za-z0-9])")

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


def with_inline_marks_invisible(text: str) -> str:
    """Emphasis and inline tags become zero-width spaces, so that all else stays where it is."""

    def invisible(marks: str) -> str:
        return "\u200b" * len(marks)

    text = re.sub(_INLINE_TAG, lambda tag: invisible(tag[0]), text)
    return _EMPHASIS.sub(lambda pair: invisible(pair[1]) + pair[2] + invisible(pair[1]), text)


def without_markdown(texts: pl.Series) -> pl.Series:
    """Without emphasis, backslashes before marks, the targets of links, and the `>` of a quoted line."""
    texts = texts.str.replace_many(_ESCAPED).str.replace_all(_LINK, "${1}${2}")
    return texts.str.replace_all(r"\n[ \t]*>[> ]*", "\n").str.replace_all(f"({_NO_EMPHASIS})|[*_`]|~~", "${1}")
