"""What a check gives back. It is data: no code reads the wording of a reason."""

from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from evalbatch.values.series import patched

FAILURES = pl.Schema(
    {
        "row": pl.UInt32(),
        "reason": pl.String(),  # the sentence for people
        "cause": pl.String(),  # the reason without the row's own values, so that like failures can be counted
        "unevaluable": pl.Boolean(),  # the check could not be made, so the row fails under `not` too
        "found": pl.String(),  # the value that was wrong
        "turn": pl.UInt32(),  # its turn in the conversation, from 1
        "field": pl.String(),  # its path in the JSON
        "start": pl.UInt32(),  # the characters before it in the text that the check looked at
        "length": pl.UInt32(),  # without a `start`, it says that `found` stands somewhere in that text
        "calls": pl.List(pl.UInt32),  # the tool calls that are at fault, from 1; `field` is then in their arguments
        "expected": pl.String(),  # the one thing that is lacking, whole, where the check asks for several
        # `Check.run` fills in the rest.
        "column": pl.String(),  # what the check looked at; null for the reply or a turn
        "offset": pl.UInt32(),  # the characters that `prepare` took off the front, for a failure that has a place
        "compared_with": pl.String(),  # `Check.compared_with`, as JSON
    }
)
_NO_FAILURES = FAILURES.to_frame()

Detail = pl.Expr | pl.Series | None


@dataclass(frozen=True, eq=False)
class Result:
    """The verdict is true on every row that was checked and is not among the `failures`."""

    failures: pl.DataFrame
    scores: pl.DataFrame | None = None  # `row` and `score`, from 0 to 1
    fields: pl.DataFrame | None = None  # `row` and its `leaves`, from a check that compares many fields

    @classmethod
    def failing(cls, frame: pl.DataFrame, reason: pl.Expr, unevaluable: pl.Expr | bool, **details: Detail) -> "Result":
        """Every `row` of the frame fails. The `details` are other columns of `FAILURES`."""
        if frame.is_empty():
            return PASSED
        given = {"row": pl.col("row"), "reason": reason, "cause": reason, "unevaluable": unevaluable, **details}
        columns = {name: value if isinstance(value := given.get(name), pl.Expr) else pl.lit(value) for name in FAILURES}
        return cls(frame.select_seq(columns[name].cast(dtype).alias(name) for name, dtype in FAILURES.items()))

    @classmethod
    def first_of(cls, *results: "Result") -> "Result":
        """One failure a row, in the order of the rows: the first given, and unevaluable if any is."""
        scored = next((result for result in results if result.scores is not None), PASSED)
        failed = [result.failures for result in results if result.failures.height] or [_NO_FAILURES]
        failures = pl.concat(failed)
        rows = failures["row"]
        if len(failed) == 1 and (rows[1:] > rows[:-1]).all():
            return replace(scored, failures=failures)
        unevaluable = rows.filter(failures["unevaluable"]).implode()
        firsts = failures.filter(pl.col("row").is_first_distinct()).sort("row")
        return replace(scored, failures=firsts.with_columns_seq(unevaluable=pl.col("row").is_in(unevaluable)))

    def score_of_each(self, passed: pl.Series) -> pl.Series:
        """Where the check gave no score, a pass is 1 and a failure 0."""
        if self.scores is None:
            return passed.cast(pl.Float64)
        given = self.scores.drop_nulls("score")
        return patched(passed.cast(pl.Float64), given["row"], given["score"])

    def with_details(self, **details: pl.Expr | pl.Series) -> "Result":
        return replace(self, failures=self.failures.with_columns_seq(**details))


PASSED = Result(_NO_FAILURES)


class Problem:
    """Why one value fails, for checks that look at each in Python. Each `{}` of the template takes a detail.

    `span` is the start and the end of the place that failed, which the report marks. As "found", it says that
    `found` stands somewhere in the text.
    """

    def __init__(
        self,
        template: str,
        *details: object,
        found: str | None = None,
        field: str | None = None,
        span: tuple[int, int] | Literal["found"] | None = None,
        expected: str | None = None,
        unevaluable: bool = False,
    ) -> None:
        self.template, self.details = template, details
        self.found, self.field, self.span, self.expected, self.unevaluable = found, field, span, expected, unevaluable

    def __str__(self) -> str:
        return self.template.format(*self.details)


def cause_of(template: str) -> str:
    return template.replace("{}", "…").replace("……", "…")
