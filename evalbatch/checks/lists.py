"""`list`, by CommonMark. Regexes settle the replies whose lists are plain, and a parser gets the rest."""

from typing import Literal

import polars as pl

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.result import Result
from evalbatch.checks.base.value_check import CountCheck
from evalbatch.text.markup import markdown_parser
from evalbatch.text.spans import BULLETS, FENCE
from evalbatch.values.column import TEXT
from evalbatch.values.series import patched

_MARKERS = {"bullet": "[-+*]", "numbered": "[0-9]{1,9}[.)]", None: "(?:[-+*]|[0-9]{1,9}[.)])"}
_ANY_MARKER = _MARKERS[None]
_LIST_IN_DOUBT = "(?m)" + "|".join(
    [
        rf"{FENCE}|\]:|\r[^\n]",
        r"^[ \t]*(?:>|<[A-Za-z/!?])",  # quotes and HTML
        rf"^(?:[ \t]*\t| {{4}})[ \t]*{_ANY_MARKER}(?:\s|$)",  # nested, or code
        rf"^ *{_ANY_MARKER}(?:[ \t]+(?:[<>]|{_ANY_MARKER}(?:\s|$)"
        r"|[-*][-* \t]*\r?$)|[ \t\r]*$)",  # empty, doubly marked, or a rule
        r"^ +(?:[02-9]|[0-9]{2,9})[.)][ \t]",
    ]
)
# Only an item numbered 1 may interrupt a paragraph.
_LATER_NUMBER = r"\n(?:[02-9]|[0-9]{2,9})[.)][ \t]"
# Items that a reader sees and Markdown does not, each with the marker that it stands for.
_OTHER_MARKERS = {
    rf"[{BULLETS}]\ufe0f?[^\S\n]*|[–‑][ \t]+|[-*][\u00a0\u202f]": "- ",
    r"(?:[①-⑳❶-❿]|[0-9]\ufe0f?\u20e3|[(（]\d{1,2}[)）]|[\d一二三四五六七八九十]{1,3}[、）]|[\d--0-9]{1,3}[.．)])[^\S\n]*"
    r"|[0-9]{1,2}(?:．|\.[\u00a0\u202f])|(?:\*\*|__)[0-9]{1,3}[.)](?:\*\*|__)?[ \t]": "1. ",
}


def as_markdown(texts: pl.Series) -> pl.Series:
    for marker, usual in _OTHER_MARKERS.items():
        texts = texts.str.replace_all(rf"(?m)^([ \t]*)(?:{marker})(\D|\d+[^\d、])", f"${{1}}{usual}${{2}}")
    return texts


def parse_items(text: str, kind: str | None) -> int:
    items = (token for token in markdown_parser(inline=False).parse(text) if token.type == "list_item_open")
    return sum(kind is None or (token.markup in ".)") == (kind == "numbered") for token in items)


class List(CountCheck):
    """The count of Markdown list items is within the limits."""

    name = "list"

    kind: Literal["bullet", "numbered"] | None = None

    def examine(self, inputs: CheckInput) -> Result:
        inputs = inputs.with_columns(text=as_markdown(inputs.frame["text"]))
        may_have_items = TEXT.str.contains(rf"(?:^|[\n\r>])[ \t]*{_ANY_MARKER}(?:\s|$)")
        after_prose = TEXT.str.replace_all(rf"(?m)^({_ANY_MARKER})[ \t].*", "$1 \x01").str.contains(
            rf"[^\x01 \t\r\n][ \t\r]*{_LATER_NUMBER}"
        )
        counts, doubtful = inputs.frame.select(
            count=TEXT.str.count_matches(rf"(?m)^ {{0,3}}{_MARKERS[self.kind]}[ \t]"),
            doubtful=may_have_items & (TEXT.str.contains(_LIST_IN_DOUBT + r"|\x01") | after_prose),
        )
        rows = doubtful.arg_true()
        parsed = pl.Series(
            [parse_items(text, self.kind) for text in inputs.frame["text"].gather(rows)], dtype=pl.UInt32
        )
        noun = f"{self.kind or 'list'} item"
        return self.require_count(inputs, patched(counts, rows, parsed), noun, f"{noun}s")
