"""Metrics and their gates, and the named queries for labels and fields."""

import json
import random
import re
import statistics
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import precision_recall_fscore_support

import evalbatch
from evalbatch import EvalbatchError, SuiteError
from tests.helpers import one_rule, run_records, write_jsonl, write_suite

RULE = {"check": "equals", "value": "y"}
ROWS = [{"id": n, "reply": "ny"[n > 0], "model": "ab"[n % 2], "ms": n * 10, "cost": None} for n in range(10)]
METRICS = {"middle": "median(ms)", "share": "avg(rule_r::int)", "cost": "sum(cost::double)"}


def suite(**blocks):
    return one_rule(RULE, **{"segments": ["model"], "metrics": METRICS, **blocks})


def test_overall_and_for_each_value(cli):
    run = run_records(suite(), [*ROWS, ["unreadable"]])
    assert run.sql("select segment, value, figure from metrics where metric = 'middle' order by all").rows() == [
        ("model", "a", statistics.median(range(0, 100, 20))),
        ("model", "b", 50),
        (None, None, 45),
    ]
    assert run.summary().metrics == {"middle": 45, "share": 9 / 11, "cost": None}
    assert [value.metrics["middle"] for value in run.summary(by="ms").segments[0].values[:2]] == [0, 10]
    for form in ([], ["--markdown"]):
        assert "0.8182" in cli("summary", run.path, *form).out


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        ({"metric": "middle", "max": 45}, "passed"),
        ({"metric": "MIDDLE", "min": 0, "max": 44.9}, "failed"),
        ({"metric": "middle", "min": 45.1, "level": "warn"}, "warned"),
        ({"metric": "middle", "max": 45, "by": "model"}, "failed"),
        ({"metric": "rows", "max": 5, "by": "model"}, "passed"),
        ({"metric": "rows", "max": 5, "by": "model", "skip_below": 6}, "failed"),
        ({"metric": "cost", "max": 1}, "failed"),
        ({"metric": "undefined", "min": 0}, "failed"),
        ({"metric": "tenths", "max": 0.3}, "passed"),
    ],
)
def test_gates(gate, status):
    more = {"rows": "count(*)", "undefined": "count(*) / 0", "tenths": "sum(0.1::double) filter (ms < 30)"}
    assert run_records(suite(metrics=METRICS | more, gates=[gate]), ROWS).gates[0].status == status


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({"metrics": {"m": "avg(ms"}}, "one SQL expression"),
        ({"metrics": {"m": "avg(ms), max(ms)"}}, "one SQL expression"),
        ({"metrics": {"m": "avg(ms) from results"}}, "one SQL expression"),
        ({"metrics": {"m": "ms"}}, "inside an aggregate"),
        ({"metrics": {"m": "avg(ms) over ()"}}, "inside an aggregate"),
        ({"metrics": {"m": "avrage(ms)"}}, "avrage"),
        ({"metrics": {"m": "max(reply)"}}, "must be one number"),
        ({"metrics": {"m": "(select count(*) from read_text('mine.csv'))"}}, "no file"),
        ({"metrics": {"m": "(select count(*) from 'mine.csv')"}}, "no file"),
        ({"gates": [{"metric": "midle", "max": 1}]}, "Did you mean 'middle'"),
        ({"gates": [{"metric": "middle"}]}, "needs a limit"),
        ({"gates": [{"metric": "middle", "min_pass_rate": 0.1}]}, "does not go with `metric`"),
        ({"gates": [{"rule": "r", "min": 0.9}]}, "only with `metric`"),
    ],
)
def test_refused_before_scoring(blocks, message):
    Path("mine.csv").write_text("a\n1\n")
    with pytest.raises(SuiteError, match=message):
        evalbatch.load_suite(suite(**blocks))


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("avg(mss)", "no column 'mss'. Did you mean 'ms'"),
        ("avg(model::int)", "Could not convert"),
        ("unnest(list(ms))", "one figure"),
        ("len(min(model)) + (select count(*) from read_text('log.jsonl'))", "no file"),
    ],
)
def test_a_bad_metric_never_costs_the_scored_parts(sql, message, cli):
    def run(**blocks):
        return cli("run", write_suite("suite.yaml", **suite(**blocks)), "log.jsonl")

    write_jsonl("log.jsonl", ROWS)
    refused = run(metrics={"fine": "count(*)", "bad": sql})
    assert (refused.code, "metrics.bad" in refused.err) == (2, True)
    assert message in refused.err
    mended = run(gates=[{"metric": "middle", "max": 50}])
    assert (mended.code, "Resuming" in mended.err) == (0, True)


def test_keep_does_not_drop_what_a_metric_reads():
    assert run_records(suite(input={"keep": []}), ROWS, out="odd [1]*").summary().metrics["middle"] == 45
    with pytest.raises(EvalbatchError, match="no column 'mss'"):
        run_records(suite(input={"keep": []}, metrics={"m": "avg(mss)"}), ROWS)


def test_in_compare_and_the_trend(cli):
    base = run_records(suite(), ROWS, out="nights/1")
    new = run_records(suite(metrics={"middle": "median(ms)", "rows": "count(*)"}), ROWS[2:], out="nights/2")
    changes = {each.name: (each.difference, each.definition) for each in evalbatch.compare(base, new).metrics}
    assert (changes["middle"], changes["rows"], changes["share"]) == ((10, "same"), (None, "added"), (None, "removed"))
    assert "+10" in cli("compare", base.path, new.path).out
    trend = evalbatch.sql("trend", "nights").filter(metric="middle")
    assert trend.select("figure", "change").rows() == [(45, None), (55, 10)]


def test_class_metrics_match_scikit_learn():
    rng = random.Random(5)
    pairs = [(want, rng.choice([want, "a", "b", "never_right", None])) for want in rng.choices("abc", k=300)]
    rule = {"check": "equals", "value": {"column": "want"}}
    found = run_records(one_rule(rule), [{"want": want, "reply": got} for want, got in pairs]).sql("class_metrics")
    labels = ["a", "b", "c", "never_right"]
    wanted, got = zip(*((want, got or "") for want, got in pairs), strict=True)
    expected = precision_recall_fscore_support(wanted, got, labels=labels, zero_division=0)
    assert found["label"].to_list() == labels
    for name, figures in zip(("precision", "recall", "f1", "support"), expected, strict=True):
        assert found[name].fill_null(0).to_list() == pytest.approx(list(figures))


def test_field_accuracy_is_a_plain_count():
    want = {"total": 5, "buyer": {"name": "A"}}
    replies = [want, want | {"total": 6}, want | {"extra": 1}, "no object"]
    rule = {"check": "fields", "value": {"column": "want"}}
    run = run_records(one_rule(rule), [{"want": want, "reply": reply} for reply in replies])
    assert run.sql("field_accuracy").select("field", "rows", "accuracy").rows() == [
        ("extra", 1, 0),
        ("total", 4, 0.5),
        ("buyer.name", 4, 0.75),
    ]


def test_a_gate_needs_most_rows_to_have_a_value(cli):
    rows = [
        {"reply": "y", "model": "ab"[n < 4], "meta": {"ms": 5 if n < 3 else None}, "ms": 5 if n < 3 else None}
        for n in range(10)
    ]
    metrics = {"p95": "quantile_cont(ms, 0.95)", "inner": "max(meta.ms)", "arrow": "count(meta->>'ms')"}
    gates = [{"metric": name, "max": 9} for name in metrics] + [{"metric": "arrow", "max": 9, "by": "model"}]
    run = run_records(suite(metrics=metrics, gates=gates), rows)
    assert [gate.status for gate in run.gates] == ["failed"] * 4
    assert "only 3 of 10 rows have a value in ms" in run.gates[0].detail
    assert run.gates[3].detail.startswith("model = a: only 0 of 6 rows have a value in meta.ms")
    assert run.summary().metric_values["inner"] == {"meta.ms": 3}
    assert re.search(r"rows with ms +3 of 10", cli("summary", run.path).out)
    assert run_records(suite(metrics=metrics, gates=gates, input={"optional": ["ms", "meta.ms"]}), rows).gates_hold


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_a_member_that_no_record_has_is_a_mistake(form):
    getattr(pl.DataFrame([{"reply": "y", "meta": {"error": "x"}}]), f"write_{form.replace('jsonl', 'ndjson')}")(
        f"a.{form}"
    )
    blocks = {"metrics": {"errors": "count(meta.eror)", "cost": "avg(cost)"}, "segments": []}
    with pytest.raises(EvalbatchError, match=r"no record has the member 'meta\.eror'"):
        evalbatch.run(suite(**blocks, input={"optional": ["cost"]}), f"a.{form}")
    run = evalbatch.run(suite(**blocks, input={"optional": ["meta.eror", "cost"]}), f"a.{form}")
    assert run.summary().metrics == {"errors": 0, "cost": None}


@pytest.mark.parametrize("settings", [{}, {"keep": []}])
def test_the_inputs_own_outcome_is_not_shadowed(settings):
    def figure(sql):
        rows = [{"reply": "y", "outcome": "lost"}]
        return run_records(suite(metrics={"m": sql}, segments=[], input=settings), rows).summary().metrics["m"]

    with pytest.raises(EvalbatchError, match="write input_outcome"):
        figure("avg((outcome = 'lost')::int)")
    assert figure("avg((input_outcome = 'lost')::int)") == figure("avg((results.outcome = 'ok')::int)") == 1


def test_cells_mean_what_they_spell():
    Path("log.csv").write_text(
        "reply;cost;cap;odd;ms;sdk;zip;nothing\n"
        "y;10;9;2500,25;1;4.1;007;\ny;9,5;10;#N/A;NaN;4.10;7;\ny;2;10;NaN;3;4.10;7;\ny;1;10;0,75;NaN;4.2;7;\n"
    )
    figures = {
        "avg((cost <= cap)::int)": 0.75,
        "sum(try_cast(odd as double))": 2501,
        "median(ms)": 2,
        "count(*) filter (sdk = '4.10')": 2,
        "count(distinct zip)": 2,
        "avg(nothing)": None,
        "median(cap / (cap - 10))": -9,
    }
    metrics = {f"m{at}": sql for at, sql in enumerate(figures)}
    run = evalbatch.run(suite(metrics=metrics, segments=["cost"]), "log.csv")
    assert list(run.summary().metrics.values()) == list(figures.values())
    assert {each.value: each.metrics["m0"] for each in run.summary().segments[0].values}["9,5"] == 1
    with pytest.raises(EvalbatchError, match="not both numbers"):
        evalbatch.run(suite(metrics={"m": "avg((odd <= zip)::int)"}, segments=[]), "log.csv")


def test_text_and_members_are_read_as_what_the_metric_needs():
    times = [{"began": "2026-03-10T23:00:00-05:00", "ended": "2026-03-11T05:00:00+02:00"}] * 3
    frame = pl.DataFrame(
        {
            "reply": ["y"] * 3,
            "cost": ["9", "10", "#N/A"],
            "log": [json.dumps(each) for each in times],
            "began": [each["began"] for each in times],
            "inner": [{"ms": float("nan")}, {"ms": 1.0}, {"ms": 2.0}],
            "narrow": pl.Series([0.7] * 3, dtype=pl.Float32),
        }
    )
    figures = {
        "try_cast(max(cost) as double)": 10,
        "count(*) filter (log.ended > log.began)": 0,
        "max(hour(began))": 4,
        "median(results.inner.ms)": 1.5,
        "max(narrow)": 0.7,
    }
    run = evalbatch.run(suite(metrics={f"m{at}": sql for at, sql in enumerate(figures)}, segments=[]), frame)
    assert list(run.summary().metrics.values()) == list(figures.values())
