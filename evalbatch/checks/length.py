"""`length`: how much text there is, or how many items."""

from typing import Literal

import polars as pl

from evalbatch.checks.base.check import Lookup, ReadAs, Rows, Target
from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.result import Result
from evalbatch.checks.base.value_check import CountCheck
from evalbatch.options import RowCount
from evalbatch.text.counting import count_sentences, count_words
from evalbatch.values import duck
from evalbatch.values.column import TEXT, Kind, Values

_LINE_BREAK = r"(?:\r\n|[\n\r\u0085\u2028\u2029])"
_BLANK_LINE = r"\n[^\S\n]*\n"


def _pieces(text: pl.Expr, separator: str, content: str) -> pl.Expr:
    """How many of the pieces between separators hold some content."""
    marked = text.str.replace_all("\x00", "\x01", literal=True).str.replace_all(separator, "\x00")
    return marked.str.count_matches(rf"{content}[^\x00]*")


_COUNTS = {
    "chars": TEXT.str.len_chars(),
    "lines": TEXT.str.count_matches(_LINE_BREAK)
    + ((TEXT != "") & ~TEXT.str.contains(f"{_LINE_BREAK}$")).cast(pl.UInt32),
    "paragraphs": _pieces(TEXT.str.replace_all(_LINE_BREAK, "\n"), _BLANK_LINE, r"[^\s\x00]"),
}


class Length(CountCheck):
    """The count of characters, words, sentences, lines, paragraphs or array items is within the limits."""

    name = "length"

    min: RowCount | None = None
    unit: Literal["chars", "words", "sentences", "lines", "paragraphs", "items"] = "chars"

    def lookup(self, rows: Rows, target: Target) -> Lookup:
        return rows.look_up(target, ReadAs.VALUE if self.unit == "items" else ReadAs.TEXT)

    def accepted_kinds(self) -> tuple[int, ...]:
        return (Kind.ARRAY if self.unit == "items" else Kind.STRING,)

    def value_columns(self, values: Values) -> dict[str, pl.Series]:
        return {"text": values.text, "unusual": values.unusual} if self.unit == "words" else {"text": values.text}

    def examine(self, inputs: CheckInput) -> Result:
        many = "characters" if self.unit == "chars" else self.unit
        if self.unit == "items":
            counts = duck.select(inputs.frame.select(TEXT), "json_array_length(text)").to_series()
            return self.require_count(inputs, counts, "item", many)
        count: pl.Series | pl.Expr
        if self.unit == "words":
            count = count_words(inputs.frame["text"], inputs.frame["unusual"])
        else:
            count = count_sentences(inputs.frame["text"]) if self.unit == "sentences" else _COUNTS[self.unit]
        return self.require_count(inputs, count, many.removesuffix("s"), many)
