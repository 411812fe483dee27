import random

import pytest

from evalbatch.analysis.report.trends import Point, lasting_drop, past_the_limit


def began(rates, rows=2000):
    drop = lasting_drop([Point(run, rate, rate, rate, rows) for run, rate in enumerate(rates)])
    return drop and drop.since[0].run


@pytest.mark.parametrize(
    ("rates", "run"),
    [
        ([0.9] * 20 + [0.8] * 10, 20),
        ([0.9] * 29 + [0.8], 29),
        ([0.9] * 10 + [0.8] * 10 + [0.7] * 10, 10),
        ([0.5] * 10 + [0.9] * 15 + [0.8] * 5, 25),
        ([0.9] * 10 + [0.8] * 10 + [0.9] * 10, None),
        ([1.0] * 5, None),
        ([0.9, 0.89], None),
    ],
)
def test_a_drop_begins_where_the_level_fell_for_good(rates, run):
    assert began(rates) == run


def test_nights_that_only_wobble_seldom_show_a_drop():
    chance = random.Random(1)
    trials = [began([chance.gauss(0.9, 0.01) for _ in range(30)], rows=1_000_000) for _ in range(200)]
    assert sum(run is not None for run in trials) <= 10


@pytest.mark.parametrize(
    ("limits", "baseline", "began"),
    [({"max": 15}, None, 4), ({"max": 5}, None, 0), ({"max_rise": "20%"}, 11, 4), ({"max": 50}, None, None)],
)
def test_when_a_metric_went_past_its_limit(limits, baseline, began):
    points = [Point(run, figure, figure, figure, 0) for run, figure in enumerate([40, 40, 10, 11, 19, 20])]
    trouble = past_the_limit(points, limits, baseline)
    assert (trouble and trouble.since[0].run) == began
