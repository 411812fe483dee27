import json
import random
from itertools import permutations

import pytest

import evalbatch
from evalbatch.values.difference import Comparer
from tests.helpers import one_rule, reasons, run_records

WANT = {"total": 10, "due": None, "seller": {"name": "Acme", "vat": "X1"}, "tags": ["a", "b"]}


@pytest.mark.parametrize(
    ("change", "options", "score"),
    [
        ({}, {}, 1),
        ({"due": ...}, {}, 1),
        ({"due": "2026-01-01"}, {}, 4 / 5),
        ({"total": ...}, {}, 4 / 5),
        ({"total": "10"}, {}, 4 / 5),
        ({"total": 10.01}, {"tolerance": 0.01}, 1),
        ({"total": 10.02}, {"tolerance": 0.01}, 4 / 5),
        ({"tags": ["b", "a"]}, {}, 4 / 5),
        ({"tags": ["b", "a"]}, {"unordered": ["tags"]}, 1),
        ({"tags": ["a", "a"]}, {"unordered": ["tags"]}, 4 / 5),
        ({"extra": None}, {}, 1),
        ({"extra": {"a": 1, "b": 2, "c": None}}, {}, 5 / 7),
        ({"extra": {"a": 1}}, {"ignore": ["extra"]}, 1),
        ({"seller": None}, {}, 3 / 5),
        ({"seller": "Acme"}, {}, 3 / 6),
        ({"seller": {"name": " ACME"}}, {"ignore_case": True, "trim": True, "ignore": "seller.vat"}, 1),
    ],
)
def test_the_share_of_right_leaves(change, options, score):
    reply = json.dumps({key: value for key, value in (WANT | change).items() if value is not ...})
    for value in (WANT, {"column": "want"}, {"column": "as_text"}):
        record = {"reply": reply, "want": WANT, "as_text": json.dumps(WANT)}
        scored = evalbatch.score([record], one_rule({"check": "fields", "value": value, **options}))
        assert scored.select("rule_r", "score_r").row(0) == (score == 1, score)


def test_options_reach_inside_lists():
    rule = {
        "value": {"lines": [{"n": 1.0}, {"n": 1.1}]},
        "unordered": "lines",
        "ignore": "lines[*].id",
        "tolerance": 0.1,
    }
    assert reasons({"check": "fields", **rule}, ['{"lines": [{"n": 1.05, "id": 7}, {"n": 0.95}]}']) == [None]


def test_a_reason_names_the_wrong_fields():
    found = reasons(
        {"check": "fields", "value": {"a": 1, "b": 2, "c": 3}, "min": 0.6}, ['{"a": 1, "b": 2}', '{"a": 1, "b": 5}']
    )
    assert found == [None, "reply has 2 of 3 fields wrong: b is 5, expected 2; c is missing, expected 3"]


def test_a_reply_that_is_no_object_has_every_leaf_wrong():
    rules = [
        {"name": "parses", "check": "json", "blocking": True},
        {"name": "r", "check": "fields", "value": {"a": None}},
    ]
    run = run_records({"rules": rules}, [{"reply": reply} for reply in ("{}", "[]", "no", None)])
    assert run.results.collect()["score_r"].to_list() == [1, 0, 0, 0]
    stored = run.sql(f"select unnest(_fields_r, recursive := true) from '{run.path}/results/*.parquet'")
    assert stored.rows() == [("a", True), ("a", False), ("a", False), ("a", False)]


def test_unordered_lists_agree_with_trying_every_order():
    chance = random.Random(0)
    makers = [
        lambda: chance.randint(0, 3),
        lambda: chance.choice(["a", "A", True, None, 1, 1.0, {}, []]),
        lambda: {"x": chance.randint(0, 3), "y": chance.randint(0, 3), "id": chance.random()},
        lambda: [chance.randint(0, 2), chance.randint(0, 2)],
    ]
    for _ in range(1500):
        make, size = chance.choice(makers), chance.randint(1, 4)
        found, expected = ([make() for _ in range(size)] for _ in range(2))
        options = {"tolerance": chance.randint(0, 1), "ignore_case": True, "ignored": [(..., "id")]}
        inner = chance.choice([[], [(...,)]])
        in_order = Comparer(**options, unordered=inner)
        same = any(in_order.first_difference(list(order), expected) is None for order in permutations(found))
        assert (Comparer(**options, unordered=[(), *inner]).first_difference(found, expected) is None) == same


@pytest.mark.parametrize("option", ["min", "tolerance"])
def test_an_impossible_option_in_a_row_fails_it(option):
    suite = one_rule({"check": "fields", "value": {"a": 1}, option: {"column": "given"}})
    rows = [{"reply": '{"a": 1}', "given": given} for given in (1, -1)]
    assert evalbatch.score(rows, suite)["rule_r"].to_list() == [True, False]


LINES = [{"sku": "a", "n": 1, "note": None}, {"sku": "b", "n": 2, "note": None}]
A, B = {"sku": "a", "n": 1}, {"sku": "b", "n": 2}


@pytest.mark.parametrize(
    ("lines", "options", "score"),
    [
        ([A, B], {}, 1),
        ([B | {"more": {"x": None}}, A], {"unordered": "lines"}, 1),
        ([A, B | {"note": "x"}], {}, 0),
        ([A | {"n": True}, B], {}, 0),
        ([A, B, None], {}, 0),
        ([A, B], {"items": True}, 1),
        ([A, B | {"n": 3}], {"items": True}, 5 / 6),
        ([A], {"items": True}, 3 / 6),
        ([A, B, B], {"items": True}, 6 / 8),
        ([A, B, None], {"items": True}, 6 / 7),
        ([A, B, {}], {"items": True}, 6 / 7),
        ("none", {"items": True}, 0),
        ([B, A], {"items": True}, 2 / 6),
        ([B, A], {"items": True, "unordered": "lines"}, 1),
        ([B | {"n": 3}, A | {"n": 4}], {"items": True, "unordered": "lines"}, 4 / 6),
        ([B], {"items": True, "unordered": "lines"}, 3 / 6),
        ([A | {"n": 7}, B], {"items": True, "ignore": "lines[*].n"}, 1),
    ],
)
def test_lists_of_objects(lines, options, score):
    rule = {"check": "fields", "value": {"lines": LINES}, **options}
    scored = evalbatch.score([{"reply": json.dumps({"lines": lines})}], one_rule(rule))
    assert scored.select("rule_r", "score_r").row(0) == (score == 1, score)


def test_the_items_of_a_list_count_as_one_field():
    rule = {"check": "fields", "value": {"lines": [A, B]}, "items": True}
    run = run_records(one_rule(rule), [{"reply": json.dumps({"lines": [A, B | {"n": 3}]})}])
    assert run.sql("select reason from failures").item() == "reply has 1 of 4 fields wrong: lines[1].n is 3, expected 2"
    counts = run.sql("select field, count_if(verdict)::int from field_verdicts group by all order by all")
    assert counts.rows() == [("lines[*].n", 1), ("lines[*].sku", 2)]


@pytest.mark.parametrize("items", [False, True])
def test_equal_rows_get_the_leaves_that_a_walk_gives(items, monkeypatch):
    chance = random.Random(0)
    values = [1, True, 1.0, "1", 'a", "b": "c', "a, b", "a,b", None, 10**30, 10**30 + 1, {}, [], {"x": 1}, {"y": "}"}]
    values += [[1], [True], [[["]"]]], [{"x": None}, 2]]
    records = []
    for _ in range(600):
        want = {"a": chance.choice(values), chance.choice("bé"): chance.choice(values[:9])}
        reply = want if chance.random() < 0.7 else want | {"a": chance.choice(values)}
        records.append({"reply": json.dumps(reply, indent=chance.choice([None, 1])), "want": want})
    suite = one_rule({"check": "fields", "value": {"column": "want"}, "items": items})

    def stored(worth_a_shape):
        monkeypatch.setattr("evalbatch.values.leaves._WORTH_A_SHAPE", worth_a_shape)
        run = run_records(suite, records)
        return run.sql(f"select rule_r, score_r, _fields_r from '{run.path}/results/*.parquet'").rows()

    assert stored(1) == stored(10**6)
