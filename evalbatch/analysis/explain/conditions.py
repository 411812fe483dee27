"""The conditions that the search tries on a feature: each of its values, or each range of its numbers or times."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from evalbatch.analysis.explain.features import Feature, FeatureSql
from evalbatch.text.masking import Masker
from evalbatch.words import segment_label, value_label

FEWEST_FAILURES = 3
_HOUR = 3600
_BINS, _MOST_HOURS = 100, 1000
_BINS_IN_PAIRS = 5


@dataclass(frozen=True)
class Condition:
    """A value, or a range from `low` up to but not including `high`. With none of these, the feature is null."""

    feature: Feature
    value: str | None = None
    low: float | None = None
    high: float | None = None

    @property
    def is_range(self) -> bool:
        return self.low is not None or self.high is not None

    def sql(self, features: FeatureSql, masker: Masker) -> str:
        sql = features.of(self.feature)
        if self.feature.kind == "hour" and self.is_range and (self.high or 24) - (self.low or 0) == 1:
            return f"{sql} = {self.low or 0:.0f}"
        if self.is_range:
            quote = "'" if self.feature.kind == "time" else ""
            ends = ((">=", self.low), ("<", self.high))
            return " and ".join(
                f"{sql} {sign} {quote}{self.spelled(end)}{quote}" for sign, end in ends if end is not None
            )
        if self.value is None:
            return f"{sql} is null"
        if self.feature.kind == "item":
            return sql if self.value == "true" else f"not {sql}"
        can_be_shown = masker.name(self.value) == self.value and self.value.isprintable()
        return features.equals(self.feature, self.value, by_hash=not can_be_shown)

    def words(self, name: str, masker: Masker) -> str:
        """`name` is what the reader calls the feature."""
        kind = self.feature.kind
        if kind == "item" and self.value:
            return f"{name} {'holds' if self.value == 'true' else 'lacks'} {value_label(self.feature.item)}"
        if not self.is_range:
            return segment_label(name, self.value and masker.name(self.value))
        if kind == "hour":
            return f"{name} is from {self.low or 0:02.0f}:00 to {self.high or 24:02.0f}:00 UTC"
        low, high = (None if end is None else self.spelled(end) for end in (self.low, self.high))
        if kind == "time":
            span = f"from {low} to {high}" if low and high else f"from {low}" if low else f"before {high}"
            return f"{name} is {span} UTC"
        return f"{low} ≤ {name} < {high}" if low and high else f"{name} ≥ {low}" if low else f"{name} < {high}"

    def spelled(self, end: float) -> str:
        if self.feature.kind == "time":
            return f"{datetime.fromtimestamp(end, UTC):%Y-%m-%d %H:%M}"
        return str(int(end)) if end.is_integer() and abs(end) < 1e15 else repr(end)


class Coding:
    """Gives each row a small number for a feature, so that a condition is a stretch of those codes.

    Code 0 is null. The next stand for the common values, or for the bins between the cuts. The last is all rare values.
    """

    def __init__(self, feature: Feature, values: pl.Series) -> None:
        """Of the run that is explained. The `values` of an ordered feature are numbers, and others are text."""
        self.feature = feature
        known = values.drop_nulls()
        if feature.is_ordered:
            self.marks = _cuts(feature, known)
        else:
            counts = known.alias("value").value_counts().filter(pl.col("count") >= FEWEST_FAILURES)
            self.marks = counts["value"].filter(~counts["value"].str.contains("\0")).sort()
        self.last = len(self.marks) + 1
        self.tells_rows_apart = self.codes(values).n_unique() > 1

    def codes(self, values: pl.Series) -> pl.Series:
        if self.feature.is_ordered:
            codes = self.marks.search_sorted(values.fill_null(0), side="right") + 1
        else:
            codes = values.cast(pl.Enum(self.marks), strict=False).to_physical().cast(pl.Int32) + 1
        return (codes.cast(pl.Int32).fill_null(self.last) * values.is_not_null()).cast(pl.Int32)

    def stretches(self) -> pl.DataFrame:
        """A row for each condition: its `first` and `last` code, and whether it is tried `in_pairs`.

        Those that are tried in pairs do not overlap. `choices` is how many conditions are as plain as this one.
        It is null for a single code, which is charged by its share of the rows.
        """
        codes = pl.int_range(self.last + self.feature.is_ordered, dtype=pl.Int32, eager=True)
        first, last = pl.col("first"), pl.col("last")
        if not self.feature.is_ordered:
            return pl.DataFrame({"first": codes, "last": codes}).with_columns(
                in_pairs=True, choices=pl.lit(None, pl.Float64)
            )
        spans = codes.to_frame("first").join(codes.to_frame("last"), how="cross", maintain_order="left_right")
        spans = spans.filter((first == last) | ((first > 0) & (first < last)), (first != 1) | (last != self.last))
        step = 1 if self.feature.kind == "hour" else math.ceil(self.last / _BINS_IN_PAIRS)
        is_coarse_bin = ((first - 1) % step == 0) & (last == (first + step - 1).clip(upper_bound=self.last))
        is_open = (first == 1) | (last == self.last)
        return spans.filter(is_open | is_coarse_bin | (last - first <= _BINS)).with_columns(
            in_pairs=(first == 0) | is_coarse_bin,
            choices=pl.when(is_open).then(4.0 * self.last).when(first < last).then(2.0 * self.last**2),
        )

    def condition(self, first: int, last: int) -> Condition:
        if first == 0:
            return Condition(self.feature)
        if not self.feature.is_ordered:
            return Condition(self.feature, self.marks[first - 1])
        low = self.marks[first - 2] if first > 1 else None
        return Condition(self.feature, None, low, self.marks[last - 1] if last < self.last else None)


def _cuts(feature: Feature, numbers: pl.Series) -> pl.Series:
    """Round numbers that part the rows into bins of about equal size. Times are cut on the hour."""
    numbers = numbers.filter(numbers.is_finite()).sort()
    if numbers.is_empty():
        return numbers
    if feature.kind == "time":
        numbers = numbers // _HOUR * _HOUR
    if numbers.n_unique() <= (_MOST_HOURS if feature.kind == "time" else _BINS):
        cuts = numbers
    else:
        cuts = numbers.gather([len(numbers) * place // _BINS for place in range(_BINS)])
        cuts = cuts if feature.kind == "time" else _rounded(cuts)
    return cuts.filter((cuts > numbers[0]) & (cuts <= numbers[-1])).unique().sort()


def _rounded(cuts: pl.Series) -> pl.Series:
    """To the fewest digits that keep most of them apart."""
    distinct = cuts.n_unique()
    roundings = (cuts.round_sig_figs(digits) for digits in range(2, 15))
    return next((each for each in roundings if each.n_unique() >= 0.8 * distinct), cuts)
