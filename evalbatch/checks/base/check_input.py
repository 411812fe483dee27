"""The values that a check examines, and the two ways to say which of them fail."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import polars as pl

from evalbatch.checks.base.check import Rows, Target
from evalbatch.checks.base.result import FAILURES, PASSED, Detail, Problem, Result, cause_of
from evalbatch.values.column import TEXT
from evalbatch.values.series import filtered

# A whole reply that is wrong would otherwise be stored again for each rule.
_LONGEST_FOUND = 1000
_PROBLEMS = {
    name: FAILURES[name] for name in ("reason", "cause", "unevaluable", "found", "expected", "field", "start", "length")
}


@dataclass(frozen=True)
class CheckInput:
    """`frame` has `row`, `kind`, `text`, and a column for each per-row option.

    Expressions run in sequence, since batches already fill the cores.
    """

    frame: pl.DataFrame
    rows: Rows  # the whole batch
    target: Target
    indexes: list[str]  # for each `[*]` in the field, the column that holds the element's index

    @property
    def is_reply(self) -> bool:
        """Whether the values are whole replies, and not a field or a column."""
        return not (self.target.field or self.target.column)

    @cached_property
    def label(self) -> pl.Expr:
        """What reasons call the value, such as `items[2].sku`."""
        first, *rest = self.target.label.split("[*]", len(self.indexes))
        label = pl.lit(first)
        for index, text in zip(self.indexes, rest, strict=True):
            label += "[" + pl.col(index).cast(pl.String).fill_null("*") + f"]{text}"
        return label

    @property
    def field(self) -> pl.Expr:
        return self.label if self.target.field else pl.lit(None, pl.String)

    def where(self, keep: pl.Expr | pl.Series) -> Self:
        mask = keep if isinstance(keep, pl.Series) else self.frame.select_seq(keep).to_series()
        return replace(self, frame=filtered(self.frame, mask))

    def with_columns(self, **columns: pl.Expr | pl.Series) -> Self:
        return replace(self, frame=self.frame.with_columns_seq(**columns))

    def require(
        self,
        holds: pl.Expr | pl.Series,
        template: str,
        *details: pl.Expr | str,
        unevaluable: bool = False,
        found: pl.Expr | None = None,
        **other: Detail,
    ) -> Result:
        """Fail the values of which `holds` is not true.

        The reason is the value's label and then the template, in which each `{}` takes a detail.
        `other` may give a `start` and a `length`, or a more exact `field` or `cause`.
        """
        failed = self.where(~holds.fill_null(False)).frame
        if failed.is_empty():
            return PASSED
        filled = [pl.lit(each) if isinstance(each, str) else each.cast(pl.String).fill_null("?") for each in details]
        return Result.failing(
            failed,
            pl.format("{} " + template, self.label, *filled),
            unevaluable,
            found=None if found is None else found.str.head(_LONGEST_FOUND),
            **{"cause": pl.lit(f"{self.target.label} {cause_of(template)}"), "field": self.field, **other},
        )

    def each_row(self, find: Callable[..., Problem | None], *arguments: pl.Expr) -> Result:
        """For what no expression can decide: `find(text, *arguments)` gives the problem, or None to pass."""
        if self.frame.is_empty():
            return PASSED
        columns = self.frame.select_seq(TEXT, *(value.alias(f"${place}") for place, value in enumerate(arguments)))
        return self.with_problems([find(*row) for row in columns.iter_rows()])

    def with_problems(self, problems: list[Problem | None]) -> Result:
        """From a problem, or None, for each value."""
        failed = self.where(pl.Series([problem is not None for problem in problems], dtype=pl.Boolean))
        details = pl.DataFrame([_as_row(problem) for problem in problems if problem], _PROBLEMS, orient="row")
        path = pl.concat_str(self.field, "field", ignore_nulls=True).str.strip_prefix(".")
        return Result.failing(
            failed.frame.select("row", *self.indexes).hstack(details),
            pl.format("{} {}", self.label, "reason"),
            pl.col("unevaluable"),
            cause=f"{self.target.label} " + pl.col("cause"),
            found=pl.col("found").str.head(_LONGEST_FOUND),
            field=pl.when(path != "").then(path),
            start=pl.col("start"),
            length=pl.col("length"),
            expected=pl.col("expected"),
        )

    def with_scores(self, result: Result, score: pl.Expr | pl.Series) -> Result:
        """Where a row has several values, the lowest score is the row's."""
        scores = self.frame.select_seq("row", score=score)
        return replace(result, scores=scores.group_by("row").min().sort("row") if self.indexes else scores)


def _as_row(problem: Problem) -> tuple[object, ...]:
    place: tuple[int | None, int | None] = None, None
    if problem.span == "found":
        place = None, len(problem.found or "")
    elif problem.span:
        place = problem.span[0], problem.span[1] - problem.span[0]
    sentences = str(problem), cause_of(problem.template)
    return *sentences, problem.unevaluable, problem.found, problem.expected, problem.field, *place
