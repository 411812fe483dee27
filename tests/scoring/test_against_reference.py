"""The vectorized route gives a plain loop's verdicts, whatever the neighbours, the batch size and the file format."""

import csv
import gzip
import json
import random

import polars as pl
import pytest

import evalbatch
from evalbatch.values import decode
from evalbatch.values.fast import FastDecoder
from tests import reference
from tests.helpers import write_jsonl

WORDS = [
    *(
        "refund",
        "REFUND",
        "has",
        "been",
        "won't",
        "won’t",
        "café",
        "cafe\u0301",
        "CAFÉ",
        "Straße",
        "STRASSE",
        "ΟΔΟΣ",
        "οδος",
    ),
    *(
        "C++",
        "cat",
        "category",
        "日本語",
        "😀",
        '"q"',
        "a\\b",
        "\n",
        "\t",
        "\u00a0",
        "\u2028",
        "{",
        "null",
        '"n":',
        "\x00",
        "ﬁn",
        "fin",
    ),
]
NUMBERS = [
    "0",
    "-0",
    "1",
    "2",
    "2.0",
    "2e0",
    "2.5",
    "3",
    "7",
    "-1",
    "1e400",
    "9007199254740992",
    "9007199254740993",
    "0.1",
    "1E2",
]
RULES = [
    {"check": "json"},
    {"check": "json", "type": "object"},
    {"check": "json", "field": "s"},
    {"check": "json", "field": "o.n", "type": "null"},
    {"check": "equals", "field": "s", "value": {"column": "want"}},
    {"check": "equals", "field": "s", "value": {"column": "want"}, "ignore_case": True},
    {"check": "equals", "field": "n", "value": 9007199254740993},
    {"check": "equals", "field": "n", "value": {"column": "limit"}},
    {"check": "equals", "field": "o", "value": {"n": 2, "s": "cat"}},
    {"check": "one_of", "field": "n", "values": [2, True, "cat"]},
    {"check": "one_of", "field": "s", "values": {"column": "phrases"}, "ignore_case": True},
    {"check": "range", "field": "n", "min": 1, "max": 3, "integer": True},
    {"check": "range", "field": "o.n", "max": 9007199254740992},
    {"check": "range", "field": "l[*].n", "min": {"column": "limit"}},
    {"check": "range", "field": "l[-1].n", "min": 2},
    {"check": "range", "min": 1},
    {"check": "length", "field": "s", "min": 3, "max": 12},
    {"check": "length", "field": "l", "unit": "items", "min": 2},
    {"check": "length", "unit": "words", "min": 3, "max": 7},
    {"check": "contains", "field": "s", "phrases": ["café", "won't"], "mode": "any"},
    {"check": "contains", "phrases": {"column": "phrases"}},
    {"check": "contains", "phrases": {"column": "phrases"}, "mode": "any", "whole_word": True},
    {"check": "forbids", "phrases": ["refund has", "straße", "οδος", "fin"]},
    {"check": "forbids", "phrases": ["cat", "C++", "café"], "whole_word": True, "case_sensitive": True},
    {"check": "forbids", "field": "l[0].s", "phrases": {"column": "phrases"}},
    {"check": "not", "of": {"check": "equals", "field": "n", "value": 2}},
    {"check": "not", "of": {"check": "range", "field": "l[*].n", "max": 2}},
    {
        "check": "not",
        "of": {
            "check": "any",
            "of": [{"check": "range", "field": "n", "min": 3}, {"check": "length", "field": "s", "max": 4}],
        },
    },
    {"check": "all", "field": "s", "of": [{"check": "length", "min": 1}, {"check": "forbids", "phrases": ["cat"]}]},
]
SUITE = {"rules": [{"name": f"r{place}", **rule} for place, rule in enumerate(RULES)]}


def words(rng):
    return " ".join(rng.choices(WORDS, k=rng.choice([0, 1, 1, 1, 2, 5])))


def json_text(rng, key=None, depth=0):
    """Written by hand, since no JSON writer repeats a key or tears a surrogate pair."""
    kind = key if key and rng.random() < 0.85 else rng.choice(["s", "n", "o", "l", "x"])
    if kind == "s":
        return json.dumps(words(rng), ensure_ascii=rng.random() < 0.5) if rng.random() < 0.98 else '"cut \\ud83d"'
    if kind == "n":
        return rng.choice(NUMBERS)
    if kind == "x" or depth > 2:
        return rng.choice(["null", "true", "false", "[]", "{}"])
    gap = rng.choice(["", " ", "\n  "])
    if kind == "l":
        return "[" + f",{gap}".join(json_text(rng, "o", depth + 1) for _ in range(rng.randint(0, 3))) + "]"
    keys = [each for each in ("snol" if depth == 0 else "ns") if rng.random() < 0.85]
    keys += rng.choices("snxN") if rng.random() < 0.1 else []
    keys = rng.sample(keys, len(keys)) if rng.random() < 0.2 else keys
    spelled = (f'"\\u{ord(each):04x}"' if rng.random() < 0.02 else f'"{each}"' for each in keys)
    return (
        "{"
        + f",{gap}".join(
            f"{name}:{gap}{json_text(rng, each.lower(), depth + 1)}" for name, each in zip(spelled, keys, strict=True)
        )
        + "}"
    )


def reply(rng):
    text = json_text(rng, "o")
    cut = rng.randint(0, len(text))
    damaged = [
        text[:cut],
        text[:cut] + text[cut + 1 :],
        text[:-1] + ",}",
        f"{text},{text}",
        text.replace("2", "NaN"),
        f" {text}\n",
        words(rng),
        None,
    ]
    return text if rng.random() < 0.7 else rng.choice(damaged)


def make_rows(seed, count):
    rng = random.Random(seed)
    phrases = [word for word in WORDS if word.strip() and word != "\x00"]
    return [
        {
            "id": place,
            "reply": reply(rng) or None,
            "want": rng.choice([None, *phrases]),
            "limit": rng.choice([None, 1, 2, 3]),
            "phrases": rng.choice([None, [], *(rng.sample(phrases, size) for size in (1, 1, 2, 9))]),
        }
        for place in range(count)
    ]


def assert_matches_reference(results, rows, rules=RULES):
    assert results["id"].to_list() == [str(row["id"]) for row in rows]
    for place, rule in enumerate(rules):
        wrong = [
            row
            for row, found in zip(rows, results[f"rule_r{place}"], strict=True)
            if found != reference.verdict(rule, row)
        ]
        assert not wrong, (rule, wrong[0])
        assert rules is not RULES or len(rows) < 1000 or 0 < results[f"rule_r{place}"].sum() < len(rows), rule


@pytest.mark.parametrize("seed", range(4))
def test_frames(seed):
    rows = make_rows(seed, 3000)
    assert_matches_reference(evalbatch.score(pl.DataFrame(rows), SUITE), rows)


@pytest.mark.parametrize("place", range(len(RULES)))
def test_each_rule_alone(place):
    """Other rules change which fields are decoded, and so which route a row takes."""
    rows = make_rows(100 + place, 800)
    assert_matches_reference(
        evalbatch.score(pl.DataFrame(rows), {"rules": [{"name": "r0", **RULES[place]}]}), rows, [RULES[place]]
    )


def test_rows_without_neighbours():
    for row in make_rows(5, 25):
        assert_matches_reference(evalbatch.score(pl.DataFrame([row]), SUITE), [row])


def test_several_guards(monkeypatch):
    monkeypatch.setattr(decode, "_WORTH_ANOTHER_GUARD", 1)
    monkeypatch.setattr(decode, "_SAMPLE_ROWS", 6)
    rows = make_rows(6, 3000)
    assert_matches_reference(evalbatch.score(pl.DataFrame(rows), SUITE), rows)


@pytest.mark.parametrize("batch_bytes", [9_000, 10**7])
@pytest.mark.parametrize("name", ["log.jsonl", "log.jsonl.gz", "log.json", "log.parquet", "log.csv"])
def test_files(name, batch_bytes, tmp_path):
    rows, path = make_rows(7, 300), tmp_path / name
    if name == "log.parquet":
        pl.DataFrame(rows).write_parquet(path, row_group_size=70)
    elif name == "log.json":
        path.write_text(json.dumps(rows, indent=2))
    elif name == "log.csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(
                {**row, "phrases": None if row["phrases"] is None else json.dumps(row["phrases"])} for row in rows
            )
    else:
        content = write_jsonl(path, rows).read_bytes()
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    # A cell is read as the type it is compared with, so these two rules rightly differ in CSV.
    rules = [
        rule
        for rule in RULES
        if name != "log.csv" or rule.get("value") not in ({"column": "want"}, {"column": "limit"})
    ]
    suite = {"rules": [{"name": f"r{place}", **rule} for place, rule in enumerate(rules)]}
    assert_matches_reference(evalbatch.run(suite, path, batch_bytes=batch_bytes).results.collect(), rows, rules)


def test_regular_replies_never_reach_python(monkeypatch):
    parsed = []
    monkeypatch.setattr(
        decode, "_parse_each", lambda texts, real=decode._parse_each: parsed.append(len(texts)) or real(texts)
    )
    replies = [json.dumps({"s": f"é {n}", "n": n, "o": {"n": None}}) if n % 2 else f"Sure! {n}" for n in range(20_000)]
    rules = [{"name": f"r{n}", "check": "json", "field": field} for n, field in enumerate(["s", "n", "o.n"] * 5)]
    pl.DataFrame({"reply": replies}).write_parquet("log.parquet")
    assert evalbatch.run({"rules": rules}, "log.parquet").summary().passed == 10_000
    assert parsed == [decode._SAMPLE_ROWS, 0]  # one sample, for all fifteen rules


def test_every_order_of_a_few_keys_is_proven_and_no_repeated_key():
    decoder = FastDecoder([{"a": 1, "b": "x", "c": 2}, {"c": "2", "a": 1, "b": "x"}], [("a",), ("c",)])
    texts = ['{"b":"x","c":null,"a":1}', '{"b":"x"}', '{"a":1,"b":"x","a":2}', '{"c":1,"c":2}']
    assert decoder.proves(pl.Series(texts)).to_list() == [True, True, False, False]
