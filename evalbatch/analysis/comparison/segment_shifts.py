"""How a rule's rate moved within the values of one segment, and whether only their mix changed."""

import math
from collections.abc import Iterable

import polars as pl

from evalbatch.analysis.statistics.rates import Z_95, Rate, smoothed_variance

# Testing is slow, so past this many values in one segment, or in all rules and segments, those that moved least go
# untested.
_TESTED_VALUES, _TESTED_IN_ALL = 500, 3000
# A change of mix is named as the cause when it explains at least this much of a drop.
_MOSTLY = 0.6


class SegmentShift:
    def __init__(self, rates: pl.DataFrame, base: Rate, new: Rate) -> None:
        """`rates` are a pairing's for the segment. `base` and `new` are the rule's over all rows."""
        self.new_rows, self.change = new.rows, float(new.exact - base.exact)
        change = pl.col("pass_rate") - pl.col("base_pass_rate")
        variance, rest_variance, rest_change = _variance("") + _variance("base_"), pl.lit(0.0), pl.lit(0.0)
        for prefix, whole, sign in (("", new, 1), ("base_", base, -1)):
            rest_rate, rest_size = _rest(prefix, whole)
            rest_change += sign * rest_rate
            rest_variance += smoothed_variance(rest_rate, rest_size)
        self.values = rates.filter(change.is_not_null()).with_columns(
            # The change in the overall rate that comes from this value's own rate, and not from its share of rows.
            contribution=change * pl.col("rows") / new.rows,
            variance=variance,
            z=change / variance.sqrt(),
            fell_further=(change - rest_change < -Z_95 * (variance + rest_variance).sqrt()).fill_null(False),
        )

    def most_moved(self, least: float) -> pl.DataFrame:
        return self.values.filter(pl.col("z").abs() >= least).top_k(_TESTED_VALUES, by=[pl.col("z").abs(), "value"])

    def held_within_values(self) -> bool:
        """Whether the values' own rates explain little of the change, and no more than noise would."""
        if self.values["rows"].sum() < _MOSTLY * self.new_rows:
            return False
        share = pl.col("rows") / self.new_rows
        within, variance = self.values.select(pl.sum("contribution"), (share**2 * pl.col("variance")).sum()).row(0)
        explained = within if self.change > 0 else -within
        return bool(explained < Z_95 * math.sqrt(variance) and explained < (1 - _MOSTLY) * abs(self.change))


def least_move_to_test(shifts: Iterable[SegmentShift]) -> float:
    moves = [shift.values["z"].abs().top_k(_TESTED_VALUES) for shift in shifts]
    return float(pl.concat(moves).sort()[-_TESTED_IN_ALL]) if sum(map(len, moves)) > _TESTED_IN_ALL else 0.0


def _variance(prefix: str) -> pl.Expr:
    return smoothed_variance(pl.col(f"{prefix}pass_rate"), pl.col(f"{prefix}effective_rows"))


def _rest(prefix: str, whole: Rate) -> tuple[pl.Expr, pl.Expr]:
    """The rate and the effective size of the rows outside a value."""
    own_rows = pl.col(f"{prefix}rows")
    rows = pl.when(own_rows < whole.rows).then(whole.rows - own_rows)
    passed = float(whole.exact * whole.rows) - pl.col(f"{prefix}pass_rate") * own_rows
    return (passed / rows).clip(0, 1), rows * whole.effective_rows / whole.rows
