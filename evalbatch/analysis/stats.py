"""Intervals and tests. An undefined figure is None, never 0."""

import math
from dataclasses import dataclass
from fractions import Fraction

Z_95 = 1.959963984540054
SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Rate:
    passed: int
    rows: int
    # How many independent rows these are worth: fewer than `rows` where cases repeat.
    effective_rows: float

    @property
    def value(self) -> float | None:
        return self.passed / self.rows if self.rows else None

    @property
    def exact(self) -> Fraction:
        return Fraction(self.passed, self.rows)

    @property
    def variance(self) -> float:
        """Of the rate, smoothed so that a small sample with no failures does not look certain."""
        smoothed = (self.passed + 1) / (self.rows + 2)
        return smoothed * (1 - smoothed) / self.effective_rows


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def wilson(rate: float, rows: float) -> tuple[float, float]:
    """The 95% Wilson score interval."""
    centre = rate + Z_95**2 / (2 * rows)
    spread = Z_95 * math.sqrt(rate * (1 - rate) / rows + Z_95**2 / (4 * rows**2))
    scale = 1 + Z_95**2 / rows
    return (0.0 if rate == 0 else (centre - spread) / scale), (1.0 if rate == 1 else (centre + spread) / scale)


def sign_test(worse: int, better: int) -> float:
    """Two-sided and exact. On cases that each appear once, this is McNemar's exact test."""
    total, fewer = worse + better, min(worse, better)
    term = math.exp(_log_choose(total, fewer) - total * math.log(2))
    tail = 0.0
    for count in range(fewer, -1, -1):
        tail += term
        term *= count / (total - count + 1)
        if term <= tail * 1e-17:
            break
    return min(1.0, 2 * tail)


def independent_test(base: Rate, new: Rate) -> float | None:
    """Two-sided: the pooled z test, or Fisher's exact test where an expected count is under five."""
    if base.value is None or new.value is None:
        return None
    sizes = base.effective_rows, new.effective_rows
    pooled = (base.value * sizes[0] + new.value * sizes[1]) / sum(sizes)
    if min(sizes) * min(pooled, 1 - pooled) >= 5:
        return two_sided((new.value - base.value) / math.sqrt(pooled * (1 - pooled) * (1 / sizes[0] + 1 / sizes[1])))
    rows = round(sizes[0]), round(sizes[1])
    return _fisher(round(base.value * rows[0]), rows[0], round(new.value * rows[1]), rows[1])


def paired_test(on_shared_cases: float, base: Rate, new: Rate, all_shared: bool) -> float:
    """The paired p, unless it misses a change among the rows that it cannot see, such as broken lines."""
    on_all_rows = None if all_shared else independent_test(base, new)
    return on_all_rows if on_all_rows is not None and on_all_rows < SIGNIFICANT <= on_shared_cases else on_shared_cases


def two_sided(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def _fisher(passed: int, rows: int, other_passed: int, other_rows: int) -> float:
    total = passed + other_passed

    def chance(count: int) -> float:
        return math.exp(
            _log_choose(rows, count) + _log_choose(other_rows, total - count) - _log_choose(rows + other_rows, total)
        )

    observed = chance(passed) * (1 + 1e-7)
    chances = map(chance, range(max(0, total - other_rows), min(rows, total) + 1))
    return min(1.0, sum(each for each in chances if each <= observed))


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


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
