"""A judge's `sample` must not move the whole-row rate."""

import csv
import random
from pathlib import Path

import pytest

import evalbatch
from tests.helpers import read_jsonl, write_jsonl


@pytest.fixture
def suite(server):
    server.answer = lambda prompt: "Yes." if "SAY-YES" in prompt else "No."
    with Path("labels.csv").open("w", newline="") as file:
        labelled = [(n, f"{n} SAY-{word.upper()}", word, word) for n, word in enumerate(["yes", "no"] * 50)]
        csv.writer(file).writerows([("id", "reply", "label_a", "label_b"), *labelled])
    rng = random.Random(1)
    replies = rng.choices(["SAY-YES", "SAY-NO", "far too long"], [78, 20, 2], k=4000)
    write_jsonl("log.jsonl", [{"id": n, "team": n % 2, "reply": reply} for n, reply in enumerate(replies)])

    def with_sample(sample, *gates):
        judge = {"rubric": "Polite?", "model": server.model, "labels": "labels.csv", "calibration": "polite.json"}
        rules = [
            {"name": "short", "check": "length", "max": 9, "blocking": True},
            {"name": "polite", "check": "judge", "sample": sample, **judge},
        ]
        blocks = {"input": {"path": "log.jsonl"}, "segments": ["team"], "scorecard": {"path": "scores.yaml"}}
        return {"rules": rules, "gates": list(gates), **blocks}

    assert evalbatch.judge_calibrate(with_sample(1), "polite").accepted
    return with_sample


def test_the_rate_and_its_gates_estimate_the_same_number(suite):
    gates = [{"min_pass_rate": 0.9}, {"min_pass_rate": 0.9, "by": "team"}, {"max_failures": 400}, {"min_rows": 4000}]
    gates += [{"min_pass_rate": 0.7, "by": "team"}]
    whole, sampled = (evalbatch.run(suite(sample, *gates)) for sample in (1, 0.1))
    truth, estimate = whole.summary(), sampled.summary()
    judged, passed = sampled.sql("select count(rule_polite), sum(rule_polite::int) from results where rule_short").row(
        0
    )
    assert estimate.pass_rate == pytest.approx(estimate.rules[0].pass_rate * passed / judged)
    assert estimate.low < truth.low < truth.high < estimate.high
    assert all(value.low < truth.pass_rate < value.high for value in estimate.segments[0].values)
    assert (truth.estimated, estimate.estimated) == (False, True)
    assert evalbatch.compare(sampled, whole).overall.verdict == "noise"
    for results in (whole.gates, sampled.gates, evalbatch.scorecard_update(suite(0.1, *gates)).summary.gates):
        assert [gate.status for gate in results] == ["failed", "failed", "failed", "passed", "passed"]


def test_with_no_judged_row_the_rate_is_unknown(suite, cli):
    run = evalbatch.run(suite(1e-9, {"min_pass_rate": 0.5}, {"min_pass_rate": 0.5, "by": "team"}))
    assert (run.summary().pass_rate, [gate.status for gate in run.gates]) == (None, ["failed", "failed"])
    assert "is unknown" in cli("summary", run.path).out
    assert evalbatch.compare(run, run).overall.verdict == "unknown"


def test_the_report_blames_the_judge_and_lists_the_sampled_cases(suite):
    replies = ["far too long"] * 4 + ["SAY-NO"] * 26 + ["SAY-YES"] * 70
    write_jsonl("log.jsonl", [{"id": n, "case": n // 2, "team": 1, "reply": replies[n % 100]} for n in range(2000)])
    sampled = suite(0.1, {"min_pass_rate": 0.9}) | {"input": {"path": "log.jsonl", "case": "case"}}
    run = evalbatch.run(sampled)
    page = evalbatch.report(run, out="report.html").read_text("utf-8")
    assert "failures of polite" in page.partition("</header>")[0]
    assert page.count("passed 0 of ") == run.summary().repeats.never_pass
    assert "always fails polite" in page


def test_a_scorecard_that_counted_unjudged_rows_as_passed_is_stale(suite, monkeypatch):
    monkeypatch.setattr("evalbatch.scorecard.file.FORMAT_VERSION", 1)
    write_jsonl("log.jsonl", read_jsonl(Path("log.jsonl"))[:200])  # a scorecard has an entry for each row
    for sample, is_fresh in ((0.1, False), (1, True)):
        gated = suite(sample, {"min_pass_rate": 0.5})
        evalbatch.scorecard_update(gated)
        assert evalbatch.scorecard_check(gated).ok == is_fresh


def test_an_average_of_passed_is_of_the_sample(suite):
    replies = random.Random(2).choices(["SAY-YES", "SAY-NO", "far too long"], [50, 25, 25], k=4000)
    write_jsonl("log.jsonl", [{"id": n, "team": n % 2, "reply": reply} for n, reply in enumerate(replies)])
    run = evalbatch.run(suite(0.1) | {"metrics": {"rate": "avg(passed::int)"}})
    by_team = run.sql("select team, avg(passed::int) as pass_rate from results group by all")["pass_rate"]
    rows = run.results.collect()
    for rate in (*by_team, run.summary().metrics["rate"], rows.filter("in_judge_sample")["passed"].mean()):
        assert rate == pytest.approx(0.5, abs=0.08)
    counted = run.sql("select count_if(passed), count_if(not passed) from results").row(0)
    assert (
        counted == (rows["passed"].sum(), (~rows["passed"]).sum()) == (rows["rule_polite"].sum(), run.summary().failed)
    )


def test_repeats_are_counted_in_the_sample(suite):
    Path("log.jsonl").write_text(Path("log.jsonl").read_text() * 2)
    summary = evalbatch.run(suite(0.1)).summary()
    assert summary.low < summary.repeats.pass_at_k[1] < summary.high < 0.85
    assert evalbatch.sql("select count(*) from cases where rule is null").item() == summary.repeats.cases
