"""Worked values, and statsmodels and SciPy as independent libraries."""

import random

import pytest
import statsmodels.api as sm
from scipy.stats import fisher_exact
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint, proportions_ztest

from evalbatch.analysis import stats
from tests.helpers import one_rule, run_records

RULE = {"check": "equals", "value": "y"}


@pytest.mark.parametrize(("passed", "rows"), [(188, 200), (0, 5), (5, 5), (1, 3)])
def test_wilson(passed, rows):
    expected = pytest.approx(proportion_confint(passed, rows, method="wilson"), abs=1e-12)
    [rule] = run_records(one_rule(RULE), [{"reply": "ny"[n < passed]} for n in range(rows)]).summary().rules
    assert (rule.low, rule.high) == expected
    assert stats.wilson(passed / rows, rows) == expected


def test_intervals_are_clustered_where_cases_repeat():
    rng = random.Random(3)
    rows = [
        (case, rng.random() < chance)
        for case in range(40)
        for chance in [rng.choice([0.1, 0.9, 1])]
        for _ in range(rng.randint(2, 5))
    ]
    cases, passes = zip(*rows, strict=True)
    fit = sm.OLS(list(map(float, passes)), [1.0] * len(rows)).fit(cov_type="cluster", cov_kwds={"groups": cases})
    rate, size = fit.params[0], fit.params[0] * (1 - fit.params[0]) / fit.bse[0] ** 2
    [rule] = (
        run_records(one_rule(RULE, input={"case": "c"}), [{"c": case, "reply": "ny"[passed]} for case, passed in rows])
        .summary()
        .rules
    )
    assert size < len(rows) * 0.6
    assert (rule.low, rule.high) == pytest.approx(proportion_confint(rate * size, size, method="wilson"))


def test_repeats_that_all_pass_are_worth_their_cases():
    [rule] = (
        run_records(one_rule(RULE, input={"case": "c"}), [{"c": n % 10, "reply": "y"} for n in range(100)])
        .summary()
        .rules
    )
    assert rule.low == pytest.approx(proportion_confint(10, 10, method="wilson")[0])


@pytest.mark.parametrize(("worse", "better"), [(12, 2), (0, 0), (5, 5), (0, 7), (100_400, 99_600)])
def test_mcnemar(worse, better):
    assert stats.sign_test(worse, better) == pytest.approx(mcnemar([[0, worse], [better, 0]], exact=True).pvalue)
    assert round(stats.sign_test(12, 2), 5) == 0.01294


def test_independent_samples():
    def test(*counts):
        return stats.independent_test(*(stats.Rate(passed, rows, rows) for passed, rows in counts))

    assert test((900, 1000), (1720, 2000)) == pytest.approx(proportions_ztest([900, 1720], [1000, 2000])[1])
    assert test((20, 20), (11, 15)) == pytest.approx(fisher_exact([[20, 0], [11, 4]]).pvalue)
    assert (test((9, 9), (5, 5)), test((0, 0), (1, 2))) == (pytest.approx(1), None)


def test_kappa():
    pairs = [(True, True)] * 45 + [(True, False)] * 15 + [(False, True)] * 5 + [(False, False)] * 35
    assert stats.cohen_kappa(pairs) == pytest.approx(cohens_kappa([[45, 15], [5, 35]], return_results=False))
    assert stats.cohen_kappa([(True, True)] * 3) is None
