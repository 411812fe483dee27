"""The few distributions that the tests need. Importing SciPy for them would take longer than most runs."""

import math

from evalbatch.analysis.statistics.rates import Z_95, Figure

_MOST_TERMS = 10_000


def normal_p(z: float) -> float:
    """Two-sided, as every p here is."""
    return math.erfc(abs(z) / math.sqrt(2))


def student_p(t: float, freedom: float) -> float:
    return _incomplete_beta(freedom / 2, 0.5, freedom / (freedom + t * t))


def student_95(freedom: Figure) -> Figure:
    """The t that takes the place of 1.96, by the Cornish-Fisher series. It is within 1% from 2 degrees of freedom."""
    z = Z_95
    first = (z**3 + z) / 4
    second = (5 * z**5 + 16 * z**3 + 3 * z) / 96
    third = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    fourth = (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160
    return z + (first + (second + (third + fourth / freedom) / freedom) / freedom) / freedom


def sign_test(worse: int, better: int) -> float:
    """Exact. On cases that each appear once, this is McNemar's exact test."""
    total, fewer = worse + better, min(worse, better)
    term = math.exp(_log_choose(total, fewer) - total * math.log(2))
    tail = 0.0
    for count in range(fewer, -1, -1):
        tail += term
        term *= count / (total - count + 1)
        if term <= tail * 1e-17:
            break
    return min(1.0, 2 * tail)


def fisher_test(passed: int, rows: int, other_passed: int, other_rows: int) -> float:
    total = passed + other_passed
    all_ways = _log_choose(rows + other_rows, total)

    def chance(count: int) -> float:
        return math.exp(_log_choose(rows, count) + _log_choose(other_rows, total - count) - all_ways)

    observed = chance(passed) * (1 + 1e-7)
    chances = map(chance, range(max(0, total - other_rows), min(rows, total) + 1))
    return min(1.0, sum(each for each in chances if each <= observed))


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularized function, by its continued fraction and Lentz's method."""
    if x <= 0:
        return 0.0
    if x > (a + 1) / (a + b + 2):  # the fraction converges quickly only on the other side
        return 1 - _incomplete_beta(b, a, 1 - x)
    fraction, above, below = 1.0, 1.0, 0.0
    for step in range(1, _MOST_TERMS):
        half = step // 2
        numerator = -(a + half) * (a + b + half) if step % 2 else half * (b - half)
        term = numerator * x / ((a + step - 1) * (a + step))
        above, below = 1 + term / above, 1 / (1 + term * below)
        fraction *= above * below
        if abs(above * below - 1) < 1e-13:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / a / fraction
