"""`length`: how much text there is, or how many items."""

from typing import Literal

import polars as pl

from evalbatch.checks.base import Faults, Reading, Rows, Sight, Target
from evalbatch.checks.options import RowCount
from evalbatch.checks.subject import CountCheck, Subject
from evalbatch.values import duck
from evalbatch.values.column import TEXT, Kind

_LINE_BREAK = r"(?:\r\n|[\n\r\u0085\u2028\u2029])"
_BLANK_LINE = r"\n[^\S\n]*\n"

# Full stops that end no sentence: titles, Latin abbreviations, initials, and the numbers of list items.
_NOT_AN_END = (
    r"(?m)(?-u:\b)(?:(?i:mr|mrs|ms|dr|prof|st|jr|sr|vs|inc|ltd|fig|approx|e\.g|i\.e|a\.m|p\.m)"
    r"|(?:[A-Z]\.)*[A-HJ-Z])\.[ \t]"
    r"|^[ \t]*[0-9]+\.[ \t]"
)
_SENTENCE_END = r"""[.!?…؟।]+["'”’»)\]*_]*(?:\s|$)|[。！？]+"""


def _pieces(text: pl.Expr, separator: str, content: str) -> pl.Expr:
    """How many of the pieces between separators hold some content."""
    marked = text.str.replace_all("\x00", "\x01", literal=True).str.replace_all(separator, "\x00")
    return marked.str.count_matches(rf"{content}[^\x00]*")


_COUNTS = {
    "chars": TEXT.str.len_chars(),
    "words": TEXT.str.count_matches(r"\S+"),
    "sentences": _pieces(TEXT.str.replace_all(_NOT_AN_END, "x "), _SENTENCE_END, r"[\p{L}\p{N}]"),
    "lines": TEXT.str.count_matches(_LINE_BREAK)
    + ((TEXT != "") & ~TEXT.str.contains(f"{_LINE_BREAK}$")).cast(pl.UInt32),
    "paragraphs": _pieces(TEXT.str.replace_all(_LINE_BREAK, "\n"), _BLANK_LINE, r"[^\s\x00]"),
}


class Length(CountCheck):
    """The count of characters, words, sentences, lines, paragraphs or array items is within the limits."""

    name = "length"

    min: RowCount | None = None
    unit: Literal["chars", "words", "sentences", "lines", "paragraphs", "items"] = "chars"

    def sight(self, rows: Rows, target: Target) -> Sight:
        return rows.look(target, Reading.VALUE if self.unit == "items" else Reading.TEXT)

    def accepted_kinds(self) -> tuple[int, ...]:
        return (Kind.ARRAY if self.unit == "items" else Kind.STRING,)

    def examine(self, subject: Subject) -> Faults:
        many = "characters" if self.unit == "chars" else self.unit
        if self.unit == "items":
            counts = duck.select(subject.frame.select(TEXT), "json_array_length(text)").to_series()
            return self.count_faults(subject, counts, "item", many)
        return self.count_faults(subject, _COUNTS[self.unit], many.removesuffix("s"), many)
