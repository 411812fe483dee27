"""`language`: which language a text is in."""

from typing import Any, Self

import polars as pl
from pydantic import field_validator, model_validator

from evalbatch.checks.base.check import Rows
from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.result import Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.options import Column, RowText, problem_at
from evalbatch.text.languages import clear_languages, known_languages, language_code, languages
from evalbatch.values.column import Values


class Language(ValueCheck):
    """The text is in that language; the same answer every time."""

    name = "language"

    value: RowText | None = None
    like: RowText | None = None

    @model_validator(mode="after")
    def _one_is_given(self) -> Self:
        if (self.value is None) == (self.like is None):
            raise ValueError("needs either `value`, a language's code, or `like`, a text in that language")
        if isinstance(self.like, str) and clear_languages(pl.Series([self.like])).item() is None:
            raise problem_at(("like",), "is too short to tell its language by. For a column, write {column: NAME}")
        return self

    @field_validator("value")
    @classmethod
    def _detectable(cls, value: Any) -> Any:
        known = known_languages()
        if isinstance(value, str) and language_code(value) not in known:
            raise ValueError(
                f"'{value}' is not a language that can be detected. The ISO 639 codes are: {', '.join(sorted(known))}"
            )
        return value

    def value_columns(self, values: Values) -> dict[str, pl.Series]:
        return {"text": values.normal}

    def applies(self, rows: Rows) -> pl.Series | None:
        if not isinstance(self.like, Column):
            return None
        # A null is no text at all, and fails as any expected value that is missing does.
        return rows.column(self.like.name).is_null() | self._languages_of_like(rows).is_not_null()

    def _languages_of_like(self, rows: Rows) -> pl.Series:
        def detect() -> pl.Series:
            given = (
                rows.column(self.like.name)
                if isinstance(self.like, Column)
                else Values.repeated(self.like, rows.height)
            )
            distinct = given.normal.drop_nulls().unique()
            return given.normal.replace_strict(
                distinct, clear_languages(distinct), default=None, return_dtype=pl.String
            )

        return rows.shared(("languages", self.like), detect)

    def examine(self, inputs: CheckInput) -> Result:
        wanted, code, found = pl.col("value"), pl.col("code"), pl.col("found")
        value = self.option("value") if self.value else self._languages_of_like(inputs.rows).gather(inputs.frame["row"])
        inputs = inputs.with_columns(value=value, found=languages(inputs.frame["text"]))
        codes = {tag: language_code(tag) for tag in inputs.frame["value"].drop_nulls().unique()}
        inputs = inputs.with_columns(code=wanted.replace(codes))
        return Result.first_of(
            inputs.require(
                wanted.is_not_null(),
                "has no usable expected value: the language of `like` cannot be told",
                unevaluable=True,
            ),
            inputs.require(
                code.is_in(list(known_languages())),
                "has no usable expected value: the language '{}' cannot be detected",
                wanted.str.head(20),
                unevaluable=True,
            ),
            inputs.require(
                found.is_not_null(), "has no prose to tell its language by, expected {}", wanted, unevaluable=True
            ),
            inputs.require(found == code, "is in {}, expected {}", found, wanted, found=found),
        )
