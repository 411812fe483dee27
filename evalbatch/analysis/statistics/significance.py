"""Whether a change in a rate is more than noise. Gates, `compare`, the scorecard and the report all ask here."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from evalbatch.analysis.statistics.distributions import fisher_test, normal_p, sign_test, student_p
from evalbatch.analysis.statistics.rates import Rate, pooled_rate

SIGNIFICANT = 0.05
_USUAL_SPREAD = 0.01  # the standard deviation of a pass rate from night to night


class AlikeCases(NamedTuple):
    """A number of cases that have the same counts in the base and in the new run."""

    base_rows: int
    base_passed: int
    new_rows: int
    new_passed: int
    cases: int

    @property
    def is_shared(self) -> bool:
        return self.base_rows > 0 and self.new_rows > 0

    @property
    def movement(self) -> int:
        """Negative where the cases' rate fell, and positive where it rose."""
        return self.new_passed * self.base_rows - self.base_passed * self.new_rows


def count_flips(cases: Sequence[AlikeCases]) -> tuple[int, int]:
    """The cases that regressed, and those that were fixed."""
    regressed = sum(each.cases for each in cases if each.movement < 0)
    return regressed, sum(each.cases for each in cases if each.movement > 0)


def change_test(base: Rate, new: Rate, cases: Sequence[AlikeCases] = ()) -> float | None:
    """The two-sided p of the change from one rate to the other. `cases` pairs the runs, where they can be."""
    if base.value is None or new.value is None:
        return None
    shared = [each for each in cases if each.is_shared]
    shared_count = sum(each.cases for each in shared)
    each_once = all(each.base_rows == each.new_rows == 1 for each in shared)
    # Two runs may share their cases while a segment value, or a rule with `when`, holds other ones in each.
    if each_once and shared_count * 2 < max(base.rows, new.rows):
        return _independent_test(base.value, base.effective_rows, new.value, new.effective_rows)
    if each_once:
        regressed, fixed = count_flips(shared)
        change = new.value - base.value
        change_in_shared = (fixed - regressed) / shared_count
        # McNemar's test sees only shared cases, so it may speak only for a change that is mostly theirs.
        if change and change_in_shared / change >= 0.5:
            return sign_test(regressed, fixed)
    return _paired_t_test(base, new, [*cases, *_unlisted_cases(base, new, cases)])


def nights_test(nights: Sequence[Rate], new: Rate) -> float:
    """The two-sided p of a new night's rate against the pooled rate of earlier ones, oldest first.

    Traffic differs from night to night by more than sampling does, and enough rows would make any such difference
    significant. That spread is measured on the steps between nights, so that a slide is not taken for it.
    """
    base = pooled_rate(nights)
    rate = float(pooled_rate([*nights, new]).exact)
    by_sampling_alone = change_test(base, new) or 0.0
    if rate in (0, 1):
        return by_sampling_alone

    def by_sampling(*sides: Rate) -> float:
        return sum(rate * (1 - rate) / side.effective_rows for side in sides)

    def distance(spread: float) -> float:
        """In standard errors, if the nights' own rates have this standard deviation."""
        squared_shares = sum((night.rows / base.rows) ** 2 for night in nights)
        return float(new.exact - base.exact) / math.sqrt(by_sampling(base, new) + spread**2 * (1 + squared_shares))

    steps = [(float(after.exact - before.exact), by_sampling(before, after)) for before, after in pairwise(nights)]
    measured, by_t_test = 0.0, 1.0
    if steps:
        # By the method of moments, in which a step between small nights counts for less.
        excess = sum(step**2 / variance - 1 for step, variance in steps)
        measured = math.sqrt(max(0, excess) / sum(2 / variance for _, variance in steps))
        freedom = 2 * len(steps) ** 2 / (3 * len(steps) - 1)  # neighbouring steps share a night
        by_t_test = student_p(distance(measured), freedom)
    # After one or two nights the t test would pass a collapse, so a drop also counts if a generous spread cannot
    # explain it. Rates near the ends move less.
    generous = max(4 * measured, min(_USUAL_SPREAD, min(rate, 1 - rate) / 3))
    return max(min(by_t_test, normal_p(distance(generous))), by_sampling_alone)


def holm(p_values: Sequence[float], tests: int) -> list[float]:
    """Each p adjusted for the number of tests. Those of the `tests` that are not given count as p = 1."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, p_values[place] * (tests - rank))
        adjusted[place] = min(1.0, highest)
    return adjusted


def _independent_test(base_rate: float, base_size: float, new_rate: float, new_size: float) -> float:
    """The pooled z test, or Fisher's exact test where an expected count is under five."""
    pooled = (base_rate * base_size + new_rate * new_size) / (base_size + new_size)
    if min(base_size, new_size) * min(pooled, 1 - pooled) >= 5:
        variance = pooled * (1 - pooled) * (1 / base_size + 1 / new_size)
        return normal_p((new_rate - base_rate) / math.sqrt(variance))
    base_rows, new_rows = round(base_size), round(new_size)
    return fisher_test(round(base_rate * base_rows), base_rows, round(new_rate * new_rows), new_rows)


def _unlisted_cases(base: Rate, new: Rate, cases: Sequence[AlikeCases]) -> list[AlikeCases]:
    """Each row that no listed case holds is a case that only its own run has."""
    base_rows = base.rows - sum(each.base_rows * each.cases for each in cases)
    base_passed = base.passed - sum(each.base_passed * each.cases for each in cases)
    new_rows = new.rows - sum(each.new_rows * each.cases for each in cases)
    new_passed = new.passed - sum(each.new_passed * each.cases for each in cases)
    return [
        AlikeCases(1, 1, 0, 0, base_passed),
        AlikeCases(1, 0, 0, 0, base_rows - base_passed),
        AlikeCases(0, 0, 1, 1, new_passed),
        AlikeCases(0, 0, 1, 0, new_rows - new_passed),
    ]


def _paired_t_test(base: Rate, new: Rate, cases: Sequence[AlikeCases]) -> float:
    """A t test of the difference between the two rates, with its variance from leaving out one case at a time.

    Where all cases are shared and have equally many rows, it is the t test on each case's difference in rate.
    """
    count = sum(each.cases for each in cases)
    jackknife = chance_alone = squared_shares = 0.0
    for each in cases:
        pull = _pull(new, each.new_rows, each.new_passed) - _pull(base, each.base_rows, each.base_passed)
        share = (each.base_rows / base.rows + each.new_rows / new.rows) / 2
        jackknife += each.cases * pull**2 * (count - 1) / count
        chance_alone += each.cases * _shuffled_variance(each) * (1 / base.rows + 1 / new.rows) ** 2
        squared_shares += each.cases * share**2
    # A few cases may happen to move alike, which must not pass for certainty.
    variance = max(jackknife, chance_alone)
    if not variance:
        return 1.0
    t = float(new.exact - base.exact) / math.sqrt(variance)
    return student_p(t, freedom=max(1 / squared_shares - 1, 1))


def _pull(whole: Rate, rows: int, passed: int) -> float:
    """How much higher the rate is for having this case."""
    return (passed - rows * whole.passed / whole.rows) / max(whole.rows - rows, 1)


def _shuffled_variance(case: AlikeCases) -> float:
    """Of a case's passes in the new run, if its rows were dealt to the two runs at random."""
    if not case.is_shared:
        return 0.0
    rows = case.base_rows + case.new_rows
    rate = (case.base_passed + case.new_passed) / rows
    return case.base_rows * case.new_rows * rate * (1 - rate) / (rows - 1)
