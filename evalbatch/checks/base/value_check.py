"""Checks of one value: they get the rows that have it, beside their per-row options, and say which fail."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import polars as pl
from pydantic import model_validator

from evalbatch.checks.base.check import Check, Lookup, ReadAs, Rows, Target
from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import described
from evalbatch.checks.base.result import Result
from evalbatch.checks.base.row_options import no_usable_option, option_columns
from evalbatch.options import Column, RowCount
from evalbatch.values import exact
from evalbatch.values.column import KIND, KIND_NAMES, Kind, Values
from evalbatch.values.series import all_rows


class ValueCheck(Check):
    reading: ClassVar[ReadAs] = ReadAs.TEXT
    accepts: ClassVar[tuple[int, ...] | None] = (Kind.STRING,)

    @abstractmethod
    def examine(self, inputs: CheckInput) -> Result:
        """Check the values that are there, and are of a kind that the check accepts."""

    def value_columns(self, values: Values) -> dict[str, pl.Series]:
        """The columns that `examine` gets for the values. Their work is shared between rules."""
        return {"text": values.text}

    def lookup(self, rows: Rows, target: Target) -> Lookup:
        return rows.look_up(target, self.reading)

    def accepted_kinds(self) -> tuple[int, ...] | None:
        return self.accepts

    def option(self, name: str) -> pl.Expr:
        """An option's value, whether it is fixed or per row."""
        value = getattr(self, name)
        return pl.col(name) if isinstance(value, Column) else pl.lit(value)

    def spelled(self, name: str) -> pl.Expr:
        """A numeric option as it was written."""
        value = getattr(self, name)
        return pl.col(f"{name}_text") if isinstance(value, Column) else pl.lit(exact.dump(value))

    def limits(self) -> pl.Expr:
        """The options `min` and `max`, in words."""
        low, high = getattr(self, "min", None), getattr(self, "max", None)
        if high is None:
            return pl.format("at least {}", self.spelled("min"))
        if low is None:
            return pl.format("at most {}", self.spelled("max"))
        if low == high:
            return pl.format("exactly {}", self.spelled("min"))
        return pl.format("from {} to {}", self.spelled("min"), self.spelled("max"))

    def evaluate(self, rows: Rows, target: Target, active: pl.Series) -> Result:
        lookup = self.lookup(rows, target)
        found, values = lookup.found, lookup.found.values.cells_as_text

        def by_value(by_row: pl.Series) -> pl.Series:
            """Under `[*]`, a row has a value for each element."""
            return by_row if found.rows is None else by_row.gather(found.rows)

        indexes = {f"$index{depth}": index for depth, index in enumerate(found.indexes)}
        owners = all_rows(rows.height) if found.rows is None else found.rows
        inputs = CheckInput(pl.DataFrame({"row": owners, "kind": values.kind, **indexes}), rows, target, list(indexes))
        active, results = by_value(active), []

        kinds = self.accepted_kinds()
        usable = values.is_kind(*kinds) if kinds else values.kind.is_not_null()
        if (unusable := active & ~usable).any():
            missing = inputs.with_columns(text=values.text, missing_reason=by_value(lookup.missing_reason))
            results.append(_no_usable_value(missing.where(unusable), kinds))
            active &= usable

        inputs = inputs.with_columns(**self.value_columns(found.values))
        for name, (column, holds) in self.per_row().items():
            given = rows.column(column.name)
            columns = option_columns(name, given, holds)
            inputs = inputs.with_columns(**{key: by_value(series) for key, series in columns.items()})
            if (unusable := active & by_value(given.is_null() | columns[name].is_null())).any():
                results.append(no_usable_option(given, owners.filter(unusable), column, holds))
                active &= ~unusable

        if active.any():
            results.append(self.examine(inputs.where(active)))
        return Result.first_of(*results)


class CountCheck(ValueCheck):
    """Passes when a count is within inclusive limits."""

    min: RowCount | None = 1
    max: RowCount | None = None
    below: RowCount | None = None

    @model_validator(mode="before")
    @classmethod
    def _none_may_be_asked_for(cls, data: Any) -> Any:
        """`max: 0` and `below` lift the default `min` of 1."""
        return {"min": None, **data} if isinstance(data, dict) and (data.get("max") == 0 or "below" in data) else data

    @model_validator(mode="after")
    def _limits_can_be_met(self) -> Self:
        if self.max is not None and self.below is not None:
            raise ValueError("takes `max` or `below`, not both")
        refuse_impossible_limits(self.min, self.below - 1 if isinstance(self.below, int) else self.below or self.max)
        return self

    def limits(self) -> pl.Expr:
        if self.below is None:
            return super().limits()
        return pl.format(
            "{}fewer than {}", pl.lit("") if self.min is None else super().limits() + " and ", self.spelled("below")
        )

    def within(self, count: pl.Expr) -> pl.Expr:
        holds = count.is_not_null()
        if self.min is not None:
            holds &= count >= self.option("min")
        if self.max is not None:
            holds &= count <= self.option("max")
        if self.below is not None:
            holds &= count < self.option("below")
        return holds

    def require_count(
        self, inputs: CheckInput, count: pl.Expr | pl.Series, one: str, many: str, suffix: pl.Expr | str = ""
    ) -> Result:
        counted = pl.col("count")
        noun = pl.when(counted == 1).then(pl.lit(one)).otherwise(pl.lit(many))
        too_few = pl.lit(False) if self.min is None else counted < self.option("min")
        side = pl.when(too_few).then(pl.lit("few")).otherwise(pl.lit("many"))
        return inputs.with_columns(count=count).require(
            self.within(counted),
            "has {} {}{}, expected {}",
            *(counted, noun, suffix, self.limits()),
            found=counted.cast(pl.String),
            cause=f"{inputs.target.label} has too " + side + f" {many}",
        )


def refuse_impossible_limits(low: Any, high: Any) -> None:
    if low is None and high is None:
        raise ValueError("needs `min`, `max` or both")
    if isinstance(low, int | float) and isinstance(high, int | float) and low > high:
        raise ValueError(f"`min` ({low}) is above `max` ({high}), so nothing could pass")


def _no_usable_value(inputs: CheckInput, kinds: tuple[int, ...] | None) -> Result:
    """Fails rows whose value is missing, or is of a kind that the check does not take."""
    expected = " or ".join(KIND_NAMES[kind] for kind in kinds or ())
    no_elements = pl.col(inputs.indexes[-1]).is_null() if inputs.indexes else pl.lit(False)
    absent = pl.when(no_elements).then(pl.lit(" has no elements")).otherwise(pl.lit(" is missing"))

    def reason(label: pl.Expr, value: pl.Expr) -> pl.Expr:
        wrong_kind = " is " + value + f", expected {expected}"
        return pl.coalesce("missing_reason", label + pl.when(KIND.is_null()).then(absent).otherwise(wrong_kind))

    return Result.failing(
        inputs.frame,
        reason(inputs.label, described()),
        unevaluable=True,
        cause=reason(pl.lit(inputs.target.label), pl.lit("…")),
        field=inputs.field,
    )
