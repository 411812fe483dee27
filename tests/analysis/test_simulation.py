"""Seeded simulations. Each trial is a value of a segment, so that one pair of runs holds hundreds of them."""

import random

import polars as pl
import pytest

import evalbatch
from evalbatch.analysis.comparison.pairing import Pairing
from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.figures.scores import run_scores
from evalbatch.analysis.statistics.rates import Rate, pooled_rate
from evalbatch.analysis.statistics.significance import SIGNIFICANT, holm, nights_test
from tests.helpers import one_rule

TRIALS = 400
RULE = {"check": "equals", "value": "y"}


def chance(rng, mean=0.9, correlation=0.3):
    """A case's own pass rate, such that its repeats have this correlation."""
    weight = 1 / correlation - 1
    return rng.betavariate(mean * weight, (1 - mean) * weight)


def run(rng, cases, column="case"):
    """`cases` are (trial, name, chance, repeats)."""
    rows = [
        (str(trial), f"{trial}-{name}", "ny"[rng.random() < rate])
        for trial, name, rate, repeats in cases
        for _ in range(repeats)
    ]
    suite = one_rule(RULE, segments=["trial"], input={"case": "case"} if column == "case" else {})
    return evalbatch.run(suite, pl.DataFrame(rows, ["trial", column, "reply"], orient="row"))


def p_values_of_drops(base, new):
    """For each trial, the p that a gate would use, or 1 where the rate did not fall."""
    with Database([]) as database:
        pairing = Pairing(database, run_scores(database, base.stored), run_scores(database, new.stored))
        tested = pairing.test(None, "trial", pairing.rates(None, "trial"))
    return [each.p_value if each.new.value < each.base.value else 1 for each in tested]


def share_significant(p_values):
    return sum(p_value < SIGNIFICANT for p_value in p_values) / len(p_values)


@pytest.mark.parametrize("repeats", [(3, 10), (10, 3), (1, 1)])
def test_no_change_is_seldom_significant(repeats):
    rng = random.Random(1)
    cases = [(trial, case, chance(rng)) for trial in range(TRIALS) for case in range(50)]
    runs = (run(rng, [(*case, count) for case in cases]) for count in repeats)
    assert share_significant(p_values_of_drops(*runs)) <= 0.05


def test_no_change_in_twenty_values_is_seldom_significant():
    rng = random.Random(2)
    cases = [(value, case, chance(rng)) for value in range(200 * 20) for case in range(8)]
    p_values = p_values_of_drops(*(run(rng, [(*case, count) for case in cases]) for count in (3, 10)))
    least = [min(holm(p_values[start : start + 20], 20)) for start in range(0, len(p_values), 20)]
    assert share_significant(least) <= 0.05


def test_eight_broken_cases_in_a_hundred_are_mostly_seen():
    rng = random.Random(3)
    cases = [(trial, case, chance(rng)) for trial in range(TRIALS) for case in range(100)]
    base = run(rng, [(*case, 5) for case in cases])
    new = run(rng, [(trial, case, rate * (case >= 8), 5) for trial, case, rate in cases])
    assert share_significant(p_values_of_drops(base, new)) >= 0.75


def share_of_nights_that_fail(rates, spread, sizes=(20_000,), trials=TRIALS):
    """The last of the `rates` is tonight's. Each night's own rate strays from it with this standard deviation."""
    rng = random.Random(5)

    def night(rate):
        rows, rate = rng.choice(sizes), min(rng.gauss(rate, spread), 1)
        passed = rng.gauss(rows * rate, (rows * rate * (1 - rate)) ** 0.5)
        return Rate(min(round(passed), rows), rows, rows)

    weeks = ([night(rate) for rate in rates] for _ in range(trials))
    return share_significant(
        [nights_test(week, new) if new.value < pooled_rate(week).value else 1 for *week, new in weeks]
    )


@pytest.mark.parametrize("nights", [1, 2, 3, 7, 28])
@pytest.mark.parametrize(("spread", "sizes"), [(0, [20_000]), (0.005, [20_000]), (0.01, [300, 5_000, 100_000])])
def test_nights_that_only_vary_are_seldom_significant(nights, spread, sizes):
    assert share_of_nights_that_fail([0.95] * (nights + 1), spread, sizes) <= 0.05


def test_a_fall_and_a_slide_stand_out_among_nights_that_vary():
    assert share_of_nights_that_fail([0.97] * 7 + [0.95], spread=0.003) >= 0.95
    assert share_of_nights_that_fail([0.97, 0.92], spread=0.003) >= 0.95
    assert share_of_nights_that_fail([0.975, 0.975, 0.6], spread=0, sizes=[80]) >= 0.9
    assert share_of_nights_that_fail([0.999, 0.99], spread=0) >= 0.95
    assert share_of_nights_that_fail([0.971 - 0.029 * day / 7 for day in range(8)], spread=0.002) >= 0.9


def test_a_gate_allows_for_how_nights_vary():
    gates = [{"max_drop": 0, "significant": True, "against": "7d"}, {"max_drop": 0, "significant": True}]

    def night(day, failures):
        replies = pl.DataFrame({"reply": ["n"] * failures + ["y"] * (10_000 - failures)})
        run = evalbatch.run(one_rule(RULE, gates=gates, store="counts"), replies, as_of=f"2026-03-0{day}")
        return [gate.status for gate in run.gates]

    night(1, 300)
    assert night(2, 500) == ["passed", "failed"]
    night(3, 450)
    night(4, 350)
    assert night(5, 550) == ["passed", "failed"]
    assert night(6, 1500) == ["failed", "failed"]


@pytest.mark.parametrize(("column", "sizes"), [("case", [60] * 2 + [2] * 38), ("id", [5] * 40)])
def test_intervals_cover(column, sizes):
    rng = random.Random(4)
    cases = [(trial, case, chance(rng), size) for trial in range(TRIALS) for case, size in enumerate(sizes)]
    covering = "select avg((0.9 between low and high)::int) from tallies where segment = 'trial' and rule is null"
    assert run(rng, cases, column).sql(covering).item() >= 0.92
