"""What stands between a reader and the words: escapes, marks and other forms of a character."""

import pytest

from tests.helpers import verdicts

DOMAINS = {"check": "links", "min": 0, "domains": ["a.test"]}


@pytest.mark.parametrize(
    ("phrase", "reply"),
    [
        ("has been", r'Here: ["has\nbeen"]'),
        ("has been", r'[null, "has\nbeen"]'),
        ("has been", r'{"arguments": "{\"b\": \"has\\nbeen\"}"}'),
        ("refund", "re\U000e0020fund"),
        ("strasse 10", "ଓଡ଼ିଆ Straße 1<b>0</b>"),
        ("has been", "has<br><i>been</i>"),
        ("100%", "１００％"),
    ],
)
def test_a_phrase_is_seen(phrase, reply):
    assert verdicts({"check": "forbids", "phrases": [phrase]}, [reply]) == [False]


@pytest.mark.parametrize(
    ("reply", "count"),
    [("It works.[1] It is fast.[2][3]", 2), ("Total: 12. Next we add.", 2), ("「行こう。」と彼は言った。", 1)],
)
def test_sentences(reply, count):
    assert verdicts({"check": "length", "unit": "sentences", "min": count, "max": count}, [reply]) == [True]


@pytest.mark.parametrize(
    ("rule", "passing", "failing"),
    [
        (DOMAINS, r'{"u": "https:\/\/a.test"}', r'{"u": "https:\/\/b.test"}'),
        ({"check": "citations", "sources": 3}, "So [2, p. 14].", "So [1] [9, pp. 2-3]."),
        ({"check": "pii"}, "sk-" + "x" * 24, "4111.1111.1111.1111"),
    ],
)
def test_both_verdicts(rule, passing, failing):
    assert verdicts(rule, [passing, failing]) == [True, False]


def test_an_example_does_not_stand_in_for_a_broken_block():
    rule = {"check": "equals", "field": "n", "value": 3, "prepare": ["extract_json"]}
    block = '\n```json\n{"n": 4,}\n```\n'
    assert verdicts(rule, ['Like {"n": 3}:' + block, block + 'I mean {"n": 3}']) == [False, True]


def test_sentences_in_a_long_text_without_spaces():
    assert verdicts({"check": "length", "unit": "sentences", "min": 3000, "max": 3000}, ["晴れです。" * 3000]) == [True]
