import json
import random

import polars as pl
import pytest
import pytrec_eval

import evalbatch
from tests.helpers import one_rule, reasons, run_records

RULE = {"check": "retrieval", "column": "got", "relevant": {"column": "gold"}}
TREC_NAMES = {
    ("recall", 5): "recall_5",
    ("recall", None): "set_recall",
    ("precision", 5): "P_5",
    ("precision", None): "set_P",
    ("hit", 5): "success_5",
    ("mrr", None): "recip_rank",
    ("ndcg", 5): "ndcg_cut_5",
    ("ndcg", None): "ndcg",
}


def scored(got, gold, **options):
    frame = evalbatch.score([{"reply": "", "got": got, "gold": gold}], one_rule(RULE | options))
    return frame.select("rule_r", "score_r").row(0)


def test_the_metrics_are_trec_evals():
    chance, ids = random.Random(0), [f"d{number}" for number in range(15)]
    rows = []
    for _ in range(300):
        grades = {name: chance.randint(0, 3) for name in chance.sample(ids, chance.randint(1, 9))} | {"d0": 1}
        gold = chance.choice([grades, list(grades)])
        rows.append({"reply": "", "got": chance.choices(ids, k=chance.randint(1, 12)), "gold": gold})
    rules = [RULE | {"name": name, "metric": metric, "k": k} for (metric, k), name in TREC_NAMES.items()]
    ours = evalbatch.score(rows, {"rules": rules})

    golds = [row["gold"] if isinstance(row["gold"], dict) else dict.fromkeys(row["gold"], 1) for row in rows]
    runs = [{name: -float(row["got"].index(name)) for name in row["got"]} for row in rows]
    judge = pytrec_eval.RelevanceEvaluator({str(at): gold for at, gold in enumerate(golds)}, set(TREC_NAMES.values()))
    theirs = judge.evaluate({str(at): run for at, run in enumerate(runs)})
    for name in TREC_NAMES.values():
        assert ours[f"score_{name}"].to_list() == pytest.approx([theirs[str(at)][name] for at in range(300)]), name


@pytest.mark.parametrize(
    ("got", "gold", "options", "result"),
    [
        ([], ["a"], {"metric": "precision"}, (False, 0)),
        (["a"], [], {}, (None, None)),
        (["a"], {"a": 0}, {}, (None, None)),
        (["a"], None, {}, (False, 0)),
        (None, ["a"], {"min": 0}, (False, 0)),
        ([7, 8.0], ["7", "8"], {}, (True, 1)),
        ('["a", "b"]', '["b"]', {"metric": "mrr", "min": 0.5}, (True, 0.5)),
        (["a", "b"], "b", {"metric": "mrr", "k": 1}, (False, 0)),
        (["b", "c", "a"], {"a": 0.1, "b": 3, "c": 0.7}, {"metric": "ndcg"}, (True, 1)),
        (["a", None], ["a"], {}, (False, 0)),
        (["a"], {"a": "high"}, {}, (False, 0)),
    ],
)
def test_corners(got, gold, options, result):
    assert scored(got, gold, **options) == result


def test_reasons():
    got, gold = [["a", "x", "b"], "a", [{"id": "a"}], ["a"]], [["a", "b"], ["a"], ["a"], "['a']"]
    assert reasons(RULE | {"k": 2}, [""] * 4, got=got, gold=gold) == [
        'got has recall@2 0.5, expected at least 1: it finds 1 of 2 relevant ids, and misses "b"',
        'got is the text "a", expected a list of ids',
        "got has an item that is no id, expected a list of texts or numbers",
        "got has no usable expected value: `relevant` should be a list of ids, or an object of ids and grades",
    ]


def test_csv_and_parquet_give_the_same_scores():
    got, gold = [["007", "b"], ["b"]], [{"007": 2}, {"b": 1, "c": 1}]
    grades = pl.Series(gold, dtype=pl.Struct(dict.fromkeys(["007", "b", "c"], pl.Int64)))
    pl.DataFrame({"reply": "x", "got": got, "gold": grades}).write_parquet("a.parquet")
    pl.DataFrame({"reply": "x", "got": map(json.dumps, got), "gold": map(json.dumps, gold)}).write_csv("a.csv")
    for path in ("a.parquet", "a.csv"):
        assert evalbatch.run(one_rule(RULE), path).results.collect()["score_r"].to_list() == [1, 0.5]


def test_a_log_of_retrievals_needs_no_replies():
    records = [{"got": ["a"], "gold": ["a"]}, {"got": ["b"], "gold": ["a"]}]
    assert run_records(one_rule(RULE), records).results.collect()["passed"].to_list() == [True, False]
    with pytest.raises(evalbatch.InputError, match="column 'reply'"):
        run_records({"rules": [{"name": "found", **RULE}, {"name": "whole", "check": "finished"}]}, records)
