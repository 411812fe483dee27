"""Markdown and HTML, read as they look."""

import html
import re
from functools import cache
from typing import Any

import polars as pl

from evalbatch.text.matches import with_matches_read
from evalbatch.text.scripts import TOUCHING
from evalbatch.text.spans import BREAKING_TAG, ENTITY, LINK_TARGET, TAG

INLINE_MARK = rf"[*_`]|{TAG}"
# Only in pairs, since the stars of j***@a.test hide something.
_EMPHASIS = re.compile(r"(?<![*_A-Za-z0-9])(\*{1,3}|_{1,2}|`)([^\s*_`][^*`\n]{0,80}?)\1(?![*_A-Za-z0-9])")
# The citations [1][2] are no link.
_LINK = rf"(\[\d+\]\[\d+\])|\[([^\[\]]*){LINK_TARGET}"
_ESCAPED = {f"\\{mark}": mark for mark in "_*-.!#$%&()[]\n"}
_LETTER = rf"[\p{{L}}\p{{M}}\p{{N}}--{TOUCHING}]"
# An underscore inside a word, as in `is_free`, and the star of `2*3` are no emphasis.
_NO_EMPHASIS = rf"{_LETTER}(?:_+{_LETTER})+|\d(?:[*~]+\d)+"


@cache
def markdown_parser(inline: bool) -> Any:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"maxNesting": 100})
    # The specification has every destination make a link, and leaves it as it was written.
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    parser.normalizeLink = parser.normalizeLinkText = lambda url: url  # type: ignore[method-assign, assignment]
    parser.parse("[a](b)")  # it builds its rule lists on first use, which threads must not do at once
    return parser if inline else parser.disable("inline")


def without_tags(texts: pl.Series) -> pl.Series:
    """A tag that breaks a line becomes a space, and any other vanishes."""
    return texts.str.replace_all(BREAKING_TAG, " ").str.replace_all(TAG, "")


def without_html(texts: pl.Series) -> pl.Series:
    return with_matches_read(without_tags(texts), ENTITY, html.unescape)


def with_inline_marks_invisible(text: str) -> str:
    """Emphasis and inline tags become zero-width spaces, so that all else stays where it is."""

    def invisible(marks: str) -> str:
        return "\u200b" * len(marks)

    text = re.sub(f"(?!{BREAKING_TAG}){TAG}", lambda tag: invisible(tag[0]), text)
    return _EMPHASIS.sub(lambda pair: invisible(pair[1]) + pair[2] + invisible(pair[1]), text)


def without_markdown(texts: pl.Series) -> pl.Series:
    """Without emphasis, backslashes before marks, the targets of links, and the `>` of a quoted line."""
    texts = texts.str.replace_many(_ESCAPED).str.replace_all(_LINK, "${1}${2}")
    return texts.str.replace_all(r"\n[ \t]*>[> ]*", "\n").str.replace_all(f"({_NO_EMPHASIS})|[*_`]|~~", "${1}")
