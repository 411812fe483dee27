"""Worked values, and statsmodels and SciPy as independent libraries."""

import random
from collections import Counter
from statistics import fmean

import pytest
from scipy.stats import fisher_exact, norm, t, ttest_rel
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint, proportions_ztest

from evalbatch.analysis.statistics import clusters, rates
from evalbatch.analysis.statistics.distributions import sign_test, student_p
from evalbatch.analysis.statistics.significance import AlikeCases, change_test, holm
from tests.helpers import one_rule, run_records

RULE = {"check": "equals", "value": "y"}


@pytest.mark.parametrize(("passed", "rows"), [(188, 200), (0, 5), (5, 5), (1, 3)])
def test_wilson(passed, rows):
    expected = pytest.approx(proportion_confint(passed, rows, method="wilson"), abs=1e-12)
    [rule] = run_records(one_rule(RULE), [{"reply": "ny"[n < passed]} for n in range(rows)]).summary().rules
    assert (rule.low, rule.high) == expected
    assert rates.wilson(passed / rows, rows) == expected


@pytest.mark.parametrize("column", ["c", "id"])
def test_intervals_are_clustered_where_cases_repeat(column):
    rng = random.Random(3)
    rows = [
        (case, rng.random() < chance)
        for case in range(40)
        for chance in [rng.choice([0.1, 0.9, 1])]
        for _ in range(rng.randint(1, 5))
    ]
    rate = fmean(passed for _, passed in rows)
    without = [fmean(passed for case, passed in rows if case != left_out) for left_out in range(40)]
    size = rate * (1 - rate) / (sum((each - rate) ** 2 for each in without) * 39 / 40)
    least = len(rows) ** 2 / sum(count**2 for count in Counter(case for case, _ in rows).values())
    assert least < size < len(rows) * 0.6
    suite = one_rule(RULE, input={"case": "c"} if column == "c" else {})
    summary = run_records(suite, [{column: case, "reply": "ny"[passed]} for case, passed in rows]).summary()
    assert (summary.low, summary.high) == pytest.approx(wilson_with_t(rate, size, least - 1))


def wilson_with_t(rate, size, freedom):
    return proportion_confint(rate * size, size, alpha=2 * norm.sf(t.isf(0.025, freedom)), method="wilson")


def test_repeats_that_all_pass_are_worth_their_cases():
    run = run_records(one_rule(RULE, input={"case": "c"}), [{"c": n % 10, "reply": "y"} for n in range(100)])
    assert run.summary().low == pytest.approx(wilson_with_t(1, 10, 9)[0], abs=1e-5)


def test_repeated_ids_are_found_a_share_at_a_time(monkeypatch):
    monkeypatch.setattr(clusters, "_HASHES_AT_A_TIME", 10)
    for ids, repeat in (([*range(50)], False), ([*range(50), 17], True)):
        assert run_records(one_rule(RULE), [{"id": n, "reply": "y"} for n in ids]).summary().clustered == repeat


@pytest.mark.parametrize("freedom", [1, 2.5, 30, 2_000_000])
def test_students_t(freedom):
    for value in (0, 0.1, 1.7, -3, 30):
        assert student_p(value, freedom) == pytest.approx(2 * t.sf(abs(value), freedom), rel=1e-6)


def test_holm():
    p_values = [0.03, 0.001, 0.04, 0.012, 0.012]
    assert holm(p_values, 7) == pytest.approx(list(multipletests([*p_values, 1, 1], method="holm")[1][:5]))


def test_with_equal_repeats_it_is_the_paired_t_test():
    passes = [(5, 0)] * 6 + [(5, 5)] * 20 + [(4, 5)] * 3 + [(3, 2)] * 2
    base, new = zip(*passes, strict=True)
    sides = (rates.Rate(sum(side), 5 * len(side), len(side)) for side in (base, new))
    cases = [AlikeCases(5, before, 5, after, 1) for before, after in passes]
    assert change_test(*sides, cases) == pytest.approx(ttest_rel(base, new).pvalue)


@pytest.mark.parametrize(("worse", "better"), [(12, 2), (0, 0), (5, 5), (0, 7), (100_400, 99_600)])
def test_mcnemar(worse, better):
    assert sign_test(worse, better) == pytest.approx(mcnemar([[0, worse], [better, 0]], exact=True).pvalue)
    assert round(sign_test(12, 2), 5) == 0.01294


def test_independent_samples():
    def test(*counts):
        return change_test(*(rates.Rate(passed, rows, rows) for passed, rows in counts))

    assert test((900, 1000), (1720, 2000)) == pytest.approx(proportions_ztest([900, 1720], [1000, 2000])[1])
    assert test((20, 20), (11, 15)) == pytest.approx(fisher_exact([[20, 0], [11, 4]]).pvalue)
    assert (test((9, 9), (5, 5)), test((0, 0), (1, 2))) == (pytest.approx(1), None)


def test_a_few_shared_cases_do_not_speak_for_many_rows():
    base, new = rates.Rate(95, 100, 100), rates.Rate(45, 100, 100)
    shared = [AlikeCases(1, 1, 1, 0, 4), AlikeCases(1, 1, 1, 1, 4)]
    assert change_test(base, new, shared) == pytest.approx(proportions_ztest([95, 45], [100, 100])[1])


def test_kappa():
    pairs = [(True, True)] * 45 + [(True, False)] * 15 + [(False, True)] * 5 + [(False, False)] * 35
    assert rates.cohen_kappa(pairs) == pytest.approx(cohens_kappa([[45, 15], [5, 35]], return_results=False))
    assert rates.cohen_kappa([(True, True)] * 3) is None
