"""How strong the evidence is that some rows fail more than the others, and how strong it must be.

Evidence is the log of a likelihood ratio. Chance gives `e` or more with a probability of at most about exp(-e), and
unlike a z score it stays modest for a few rows. It may be taken from a sample that favours the failing rows.
"""

import math
from typing import NamedTuple

import polars as pl

from evalbatch.analysis.statistics.significance import SIGNIFICANT

_MOST_OLD_EXCESS = 0.25


class Counts(NamedTuple):
    failed: pl.Expr
    passed: pl.Expr

    def without(self, part: "Counts") -> "Counts":
        # Sums of weights may differ in their last digits.
        return Counts(*((whole - own).round(6) for whole, own in zip(self, part, strict=True)))

    def rate(self, thinning: float) -> pl.Expr:
        return (self.failed / (self.failed + self.passed * thinning)).fill_nan(None)

    def variance(self, thinning: float) -> pl.Expr:
        """Of the rate. A failure and a pass are added, so that a few rows never look certain."""
        smoothed = Counts(self.failed + 1, self.passed + 1)
        rate = smoothed.rate(thinning)
        return (rate * (1 - rate)) ** 2 * (1 / smoothed.failed + 1 / smoothed.passed)


class Weighing(NamedTuple):
    rules: int  # that are searched
    has_baseline: bool
    thinning: float = 1.0  # how many times likelier a failing row was to be sampled than a passing one

    @property
    def counts(self) -> list[str]:
        return ["failed", "passed", *(["base_failed", "base_passed"] if self.has_baseline else [])]

    def evidence(self, whole: str) -> pl.Expr:
        """For the rows whose `counts` are columns, against the rest of those whose columns start with `whole`."""
        now, before = _counts(""), _counts("base_")
        rest, rest_before = _counts(whole).without(now), _counts(f"{whole}base_").without(before)
        stands_out = _fails_more(now, rest)
        if not self.has_baseline:
            return stands_out
        rate, base_rate, rest_rate, rest_base_rate = (
            each.rate(self.thinning) for each in (now, before, rest, rest_before)
        )
        # Rows that stand out now count as far as their excess is new. All of it is, if the baseline has no such rows.
        excess_before = (base_rate - pl.min_horizontal(rest_rate, rest_base_rate)).clip(lower_bound=0)
        old_share = (excess_before / (rate - rest_rate)).fill_null(0)
        newly_bad = pl.when(old_share.is_between(0, _MOST_OLD_EXCESS)).then(stands_out * (1 - old_share) ** 2)

        # Other rows count if they fell further than a new fault that strikes all rows alike would take them.
        still_passing = ((1 - rest_rate) / (1 - rest_base_rate)).fill_nan(1).clip(upper_bound=1)
        fall = ((1 - base_rate) * still_passing - (1 - rate)).clip(lower_bound=0)
        variance = pl.sum_horizontal(each.variance(self.thinning) for each in (now, before, rest, rest_before))
        got_worse = pl.min_horizontal(_fails_more(now, before), (fall**2 / variance / 2).fill_null(0))
        return pl.max_horizontal(newly_bad, got_worse)

    def bar(self, tries: float) -> float:
        """The evidence that chance gives in one of so many tries, in any rule, at most one time in twenty."""
        return math.log(self.rules * tries / SIGNIFICANT)


def _counts(prefix: str) -> Counts:
    return Counts(pl.col(f"{prefix}failed"), pl.col(f"{prefix}passed"))


def _fails_more(these: Counts, those: Counts) -> pl.Expr:
    failed, passed = these.failed + those.failed, these.passed + those.passed
    ratio = _fit(these) + _fit(those) - _fit(Counts(failed, passed))
    return pl.when(these.failed * those.passed > those.failed * these.passed).then(ratio).otherwise(0.0)


def _fit(counts: Counts) -> pl.Expr:
    """The log likelihood of the counts at their own rate."""
    rows = counts.failed + counts.passed
    return pl.sum_horizontal((count * (count / rows).log()).fill_nan(0) for count in counts)
