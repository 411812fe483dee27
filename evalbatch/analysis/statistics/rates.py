"""Rates and their intervals. An undefined figure is None, never 0."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeVar

import polars as pl

Z_95 = 1.959963984540054

# One figure, or a column of them.
Figure = TypeVar("Figure", float, pl.Expr)


@dataclass(frozen=True)
class Rate:
    passed: int
    rows: int
    # How many independent rows these are worth: fewer than `rows` where cases repeat.
    effective_rows: float
    # Where a judge saw only a sample, `passed` overstates the rate. With no judged row there is no estimate.
    estimated: bool = False
    estimate: float | None = None

    @classmethod
    def of(cls, tally: Mapping[str, Any], prefix: str = "") -> "Rate":
        """From a row of tallies. Nulls, as an outer join leaves them, are a rate of no rows."""
        passed, rows, effective_rows, estimated, rate = (tally[prefix + name] for name in RATE_COLUMNS)
        return cls(passed or 0, rows or 0, effective_rows or 0, bool(estimated), rate if estimated else None)

    @property
    def value(self) -> float | None:
        return self.estimate if self.estimated else ratio(self.passed, self.rows)

    @property
    def exact(self) -> Fraction:
        """Only for a rate that has a `value`."""
        return Fraction(f"{self.estimate:.12f}") if self.estimated else Fraction(self.passed, self.rows)

    @property
    def failures(self) -> int:
        return round(self.rows * (1 - self.exact))


RATE_COLUMNS = ("passed", "rows", "effective_rows", "estimated", "pass_rate")


def pooled_rate(rates: Sequence[Rate]) -> Rate:
    """Of all their rows together. Each must have a `value`."""
    rows, estimated = sum(rate.rows for rate in rates), any(rate.estimated for rate in rates)
    estimate = float(sum(rate.exact * rate.rows for rate in rates) / rows) if estimated else None
    return Rate(
        sum(rate.passed for rate in rates), rows, sum(rate.effective_rows for rate in rates), estimated, estimate
    )


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def wilson(rate: Figure, rows: Figure) -> tuple[Figure, Figure]:
    """The 95% Wilson score interval, in a form that ends exactly at 0 and at 1."""
    pull = Z_95**2 / rows
    spread = (pull**2 + 4 * pull * rate * (1 - rate)) ** 0.5

    def lower_end(share: Figure) -> Figure:
        end: Figure = 2 * share**2 / (2 * share + pull + spread)
        return end

    return lower_end(rate), 1 - lower_end(1 - rate)


def smoothed_rate(rate: Figure, rows: Figure) -> Figure:
    """With two passes and two failures added, so that a small sample never looks certain."""
    return (rate * rows + 2) / (rows + 4)


def smoothed_variance(rate: Figure, rows: Figure) -> Figure:
    smoothed = smoothed_rate(rate, rows)
    return smoothed * (1 - smoothed) / rows


def pass_at_k(runs: int, passes: int, k: int) -> float:
    """The chance that at least one of k of a case's runs passes."""
    return 1 - math.comb(runs - passes, k) / math.comb(runs, k)


def pass_all_k(runs: int, passes: int, k: int) -> float:
    """The chance that all of k of a case's runs pass: pass^k."""
    return math.comb(passes, k) / math.comb(runs, k)


def cohen_kappa(pairs: list[tuple[bool, bool]]) -> float | None:
    agreement = sum(first == second for first, second in pairs) / len(pairs)
    first_yes, second_yes = (sum(answers) / len(pairs) for answers in zip(*pairs, strict=True))
    by_chance = first_yes * second_yes + (1 - first_yes) * (1 - second_yes)
    return ratio(agreement - by_chance, 1 - by_chance)
