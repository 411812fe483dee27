"""`similarity`: how close a text is to a reference, from 0 to 1."""

import re
from collections import Counter
from typing import Any, Literal

import polars as pl
from pydantic import field_validator

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import quoted
from evalbatch.checks.base.result import Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.options import Column, RowNumber, RowTexts
from evalbatch.text.scripts import INVISIBLE, UNSPACED, ascii_forms
from evalbatch.values import unicode
from evalbatch.values.column import TEXT
from evalbatch.values.series import patched

# A number is one token, with its sign and its decimals. Without spaces between words, each character is one.
_TOKEN = rf"(?:(?-u:\B)-)?\d+(?:[.,:/]\d+)*(?:[\w--{UNSPACED}]+)?|[{UNSPACED}]\p{{M}}*|[\w--{UNSPACED}]+(?:\+\+|#)?"
_ARTICLE = re.compile(r"\b(?:an?|the)\b")


def _tokens(texts: pl.Series) -> pl.Series:
    plain = unicode.folded(texts.str.replace_all(f"[{INVISIBLE}]", "")).str.replace_many({"−": "-", "_": " "})
    rows = unicode.non_ascii_rows(plain, having=r"[\uff01-\uff5e\d--0-9]")
    plain = patched(
        plain, rows, pl.Series([text.translate(ascii_forms()) for text in plain.gather(rows)], dtype=pl.String)
    )
    tokens = plain.str.extract_all(_TOKEN)
    token = pl.element()
    is_grouped = token.str.contains(r"^-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?$")
    return tokens.list.eval(pl.when(is_grouped).then(token.str.replace_all(",", "", literal=True)).otherwise(token))


def _squad_tokens(texts: pl.Series) -> pl.Series:
    """As the SQuAD script has them: in lower case, without ASCII punctuation or English articles."""
    # Python's own word boundaries and white space, which differ a little from those of Polars.
    bare = texts.str.to_lowercase().str.replace_all("[[:punct:]]", "")
    return pl.Series([_ARTICLE.sub(" ", text).split() for text in bare], dtype=pl.List(pl.String))


class Similarity(ValueCheck):
    """The score against the value, or the best against a list of values, reaches `min`."""

    name = "similarity"

    value: RowTexts
    metric: Literal["levenshtein", "token_f1", "squad_f1", "rouge_l"] = "levenshtein"
    min: RowNumber

    @field_validator("min")
    @classmethod
    def _a_score(cls, least: Any) -> Any:
        if not isinstance(least, Column) and not 0 <= least <= 1:
            raise ValueError("is a score from 0 to 1")
        return least

    def _compared(self, texts: pl.Series) -> pl.Series:
        return {"levenshtein": unicode.normal, "squad_f1": _squad_tokens}.get(self.metric, _tokens)(texts)

    def gives_score(self) -> bool:
        return True

    def examine(self, inputs: CheckInput) -> Result:
        pairs = inputs.with_columns(value=self.option("value")).frame.select_seq(TEXT, "value")
        pairs = pairs.with_row_index("place").explode("value", empty_as_null=True)
        texts, references = pairs["text"], pairs["value"].fill_null("")
        compared = zip(self._compared(texts).to_list(), self._compared(references).to_list(), strict=True)
        scores = pl.Series([self._score(*pair) for pair in compared], dtype=pl.Float64)
        pairs = pairs.with_columns_seq(score=scores.fill_null((texts == references).cast(pl.Float64)))
        best = pairs.sort("place", "score", descending=[False, True], maintain_order=True).filter(
            pl.col("place").is_first_distinct()
        )
        inputs = inputs.with_columns(value=best["value"], score=best["score"])
        has_value = pl.col("value").is_not_null()
        no_value = inputs.require(has_value, "has no usable expected value: the list is empty", unevaluable=True)
        inputs = inputs.where(has_value)
        score = pl.col("score")
        result = inputs.require(
            score >= self.option("min"),
            f"has {self.metric} {{}} to {{}}, expected at least {{}}",
            ((score * 100 + 1e-9).floor() * 0.01).round(2),
            quoted(pl.col("value")),
            self.spelled("min"),
        )
        return Result.first_of(no_value, inputs.with_scores(result, score))

    def _score(self, left: Any, right: Any) -> float | None:
        """None where neither side has anything to compare."""
        from rapidfuzz.distance import LCSseq, Levenshtein

        if self.metric == "levenshtein":
            whole = max(len(left), len(right))
            alike = whole - Levenshtein.distance(left, right)
        elif self.metric == "rouge_l":
            whole, alike = len(left) + len(right), 2 * LCSseq.similarity(left, right)
        else:
            whole, alike = len(left) + len(right), 2 * (Counter(left) & Counter(right)).total()
        # One correctly rounded division, so a score of just 0.8 is the very double that `0.8` is.
        return alike / whole if whole else None
