"""Logs in which each record has a few of very many keys."""

import json
import random
from pathlib import Path

import pytest

import evalbatch
from evalbatch.store import layout
from tests.helpers import one_rule, run_records

ANY = {"check": "length", "min": 1}
MAKERS = [
    lambda rng: rng.randrange(9),
    lambda rng: rng.choice([1, 2.5]),
    lambda rng: rng.choice(["a", "7", "line\nbreak", None]),
    lambda rng: rng.choice([True, False]),
    lambda rng: [rng.randrange(9)],
    lambda rng: {"a": rng.randrange(9)},
    lambda rng: rng.choice([1, "1", 2**60]),
]


def sparse(rows, keys):
    rng = random.Random(1)
    return [
        {"id": row, "reply": "a", **{f"k{key}": MAKERS[key % 7](rng) for key in rng.sample(range(keys), 4)}}
        for row in range(rows)
    ]


@pytest.mark.parametrize("batch_bytes", [8_000, 10**7])
def test_rare_keys_are_stored_as_any_others_are(batch_bytes, monkeypatch):
    monkeypatch.setattr(layout, "_CELLS_AT_A_TIME", 30_000)
    records = sparse(600, 100)
    stored = run_records(one_rule(ANY, segments=["k2"]), records, batch_bytes=batch_bytes).results.collect()
    # A function of the whole row makes a column of every key from the start.
    plainly = run_records(one_rule({"check": "python", "row": lambda row: True}), records).results.collect()
    keys = [f"k{key}" for key in range(100)]
    assert stored.select(keys).equals(plainly.select(keys))
    assert stored.select(keys).schema == plainly.select(keys).schema


@pytest.mark.parametrize("batch_bytes", [3_000, 10**7])
def test_past_the_limit_nothing_is_lost(batch_bytes, monkeypatch, caplog):
    monkeypatch.setattr(layout, "MAX_COLUMNS", 80)
    records = [{"id": row, "reply": "a", "team": "x", f"span_{row}": [row, "b"][row % 2]} for row in range(300)]
    run = run_records(one_rule(ANY, segments=["span_299"]), records, batch_bytes=batch_bytes)
    results = run.results.collect()
    assert results.width < 100
    assert {"team", "span_299"} <= set(results.columns)
    for record, row in zip(records, results.iter_rows(named=True), strict=True):
        whole = row | json.loads(row["other_keys"] or "{}")
        assert str(whole[f"span_{record['id']}"]) == str(record[f"span_{record['id']}"])
    assert "other_keys" in caplog.text


def test_with_keep_the_other_keys_are_not_stored():
    records = [{"id": row, "reply": "a", "model": "m", f"span_{row}": 1} for row in range(500)]
    records[-1]["late"] = None
    run = run_records(one_rule(ANY, input={"keep": ["model", "late"]}), records)
    assert run.results.collect_schema().names()[-2:] == ["model", "late"]


@pytest.mark.parametrize("keep", [None, ["odd", "k3"]])
def test_flat_records_are_cut_apart_as_a_parser_would(keep):
    odd = [
        '"a\\", \\"k3\\": 1}"',
        '"\\\\"',
        '"\\u00e9"',
        "2.50",
        "-0.5",
        "null",
        "true",
        '[1, {"k3": 2}]',
        '1, "odd": "last"',
    ]
    lines = [
        f'{{"reply": "a", "k{row % 90}":{row}, "odd": {odd[row % len(odd)]}, "u{row}": ": x"}}' for row in range(900)
    ]
    Path("log.jsonl").write_text("\n".join([*lines, '{"reply": "a", "odd": 01}']))
    run = evalbatch.run(one_rule(ANY, input={"keep": keep}), "log.jsonl")
    *stored, broken = run.results.select("odd", "k3", "outcome").collect().rows()
    as_text = [
        each if each is None or isinstance(each, str) else json.dumps(each, separators=",:")
        for each in (json.loads(line)["odd"] for line in lines)
    ]
    assert stored == [(text, json.loads(line).get("k3"), "ok") for text, line in zip(as_text, lines, strict=True)]
    assert broken == (None, None, "unreadable")
