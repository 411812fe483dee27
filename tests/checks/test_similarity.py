import pytest

import evalbatch
from tests.helpers import one_rule


@pytest.mark.parametrize(
    ("reply", "answers", "score"),
    [
        ("The Beatles!", ["beatles"], 1),
        ("an apple a day", ["the apple"], 2 / 3),
        ("well-known", ["well known"], 0),  # the script removes punctuation, and leaves no space for it
        ("$1,200.50", ["120050"], 1),
        ("“Paris”", ["Paris"], 0),  # and only that of ASCII
        ("in May 1945", ["May", "May 1945"], 0.8),
        ("the", ["A"], 0),
    ],
)
def test_squad_f1(reply, answers, score):
    rule = {"check": "similarity", "metric": "squad_f1", "value": answers, "min": 1}
    assert evalbatch.score([{"reply": reply}], one_rule(rule))["score_r"].item() == pytest.approx(score)
