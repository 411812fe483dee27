"""Gates that compare with earlier runs pass only on evidence."""

import json
from pathlib import Path

import pytest

import evalbatch
from evalbatch.render.comparison_wording import findings
from tests.helpers import one_rule

RULE = {"check": "forbids", "phrases": ["bad", "worse"]}


def night(day, gates, bad=0, rows=100, ms=100, hours=1, rule=RULE, suite=None, **options):
    """The first `bad` rows fail."""
    records = [
        {"id": f"{day}-{n}", "reply": "bad" if n < bad else "ok", "ms": ms, "hour": n * hours // rows}
        for n in range(rows)
    ]
    metrics = {"wait": "avg(nullif(ms, 0))", "size": "count(*)", "rate": "avg(passed::int)"}
    whole = one_rule(rule, gates=gates, segments=["hour"], metrics=metrics) | (suite or {})
    return evalbatch.run(whole, records, **{"out": f"runs/{day}", "as_of": f"2026-03-{day:02}", **options})


def statuses(run):
    return [gate.status for gate in run.gates]


def test_against_pools_the_counts_of_the_last_days_red_ones_too():
    gates = [{"max_drop": 0.1, "against": "2d"}]
    assert night(1, gates, bad=100).gates[0].detail == "drop not checked: no run in the last 2d"
    night(2, gates, bad=0, rows=300, suite={"store": "counts"})
    night(3, gates, bad=60, out="runs/first-try")
    assert not night(3, gates, bad=80).gates_hold
    [gate] = night(4, gates, bad=30).gates
    assert (gate.status, gate.baseline_runs) == ("passed", ["2", "3"])
    assert gate.detail == "70.0% (70 of 100), was 80.0% (320 of 400); against 2 runs: 2, 3"
    assert (gate.figure, gate.limit, gate.baseline) == (0.7, 0.1, 0.8)
    assert not night(4, gates, bad=31, force=True).gates_hold


def test_a_metric_is_held_to_the_median_in_its_unit_or_as_a_share():
    week = {"metric": "wait", "against": "1w"}
    gates = [week | {"max_rise": "10%"}, week | {"max_rise": 9.9}, week | {"max_drop": 0}]
    gates += [{"metric": "size", "max_drop": "50%"}]
    assert statuses(night(1, gates, ms=90)) == ["skipped"] * 4
    night(2, gates, ms=5000)
    night(3, gates, ms=100)
    run = night(4, gates, ms=110, rows=49)
    assert statuses(run) == ["passed", "failed", "passed", "failed"]
    assert run.gates[0].name == "wait: rise at most 10% against the last 1w"
    assert run.gates[0].detail == "110, was 100 (+10.0%); against 3 runs: 1, 2, 3"
    assert statuses(night(5, gates, ms=0)) == ["failed", "failed", "failed", "passed"]


def test_nothing_passes_across_a_changed_definition():
    gates = [{"max_drop": 0.05}, {"rule": "r", "max_drop": 0.05, "min_rows": 1}, {"max_drop": 0.05, "against": "7d"}]
    gates += [{"metric": "rate", "max_drop": 0.05}, {"metric": "wait", "max_rise": 0}]
    night(1, gates, bad=10)
    looser = RULE | {"phrases": ["bad"]}
    run = night(2, gates, bad=10, rule=looser)
    assert statuses(run) == ["skipped"] * 4 + ["passed"]
    assert "not checked: the rule r changed since the baseline" in run.gates[0].detail
    assert statuses(night(2, gates, bad=20, rule=looser, force=True)) == ["failed"] * 4 + ["passed"]
    run = night(3, gates, bad=20, rule=looser, suite={"metrics": {"rate": "avg(passed::int)", "wait": "min(ms)"}})
    assert statuses(run) == ["passed"] * 4 + ["skipped"]
    assert "against 1 run: 2; left out 1 run with another definition" in run.gates[2].detail


@pytest.mark.parametrize(
    ("edit", "status"),
    [
        ({"derive": {"slow": "ms > 500", "other": "1"}}, "skipped"),
        ({"rules": [{"name": "first", **RULE, "phrases": "bad", "blocking": True}]}, "skipped"),
        ({"input": {"reply": ["text", "reply"]}, "description": "Replies"}, "passed"),
    ],
)
def test_a_rule_changes_with_what_it_rests_on(edit, status):
    def suite(rules=({"name": "first", **RULE, "blocking": True},), **blocks):
        fast = {"name": "fast", "check": "expr", "sql": "not slow"}
        return {"derive": {"slow": "ms > 200"}, **blocks, "rules": [*rules, fast]}

    gates = [{"rule": "fast", "max_drop": 0}]
    night(1, gates, suite=suite())
    assert statuses(night(2, gates, suite=suite(**edit))) == [status]


def test_a_baseline_from_another_version_is_pointed_out():
    manifest = night(1, []).path / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"versions": {"evalbatch": "0.0.9"}}))
    assert "from evalbatch version 0.0.9" in night(2, [{"max_drop": 0}]).gates[0].detail
    assert "from evalbatch version 0.0.9" in findings(evalbatch.compare("runs/1", "runs/2"))[-1]


def test_a_value_that_is_wholly_missing():
    gates = [{"min_rows": 5, "by": "hour"}, {"min_rows": 5, "by": "hour", "skip_below": 1}]
    gates += [{"min_pass_rate": 0.5, "by": "hour"}, {"metric": "wait", "max": 200, "by": "hour"}]
    rows = [{"hour": hour, "ms": 1, "reply": "bad" if hour == 7 else "ok"} for hour in (5, 6, 7) for _ in range(50)]
    suite = one_rule(RULE, segments=["hour"], metrics={"wait": "avg(ms)"}, gates=gates)
    whole, short = evalbatch.run(suite, rows), evalbatch.run(suite, rows[:100])
    assert statuses(short) == ["failed", "passed", "passed", "passed"]
    assert all("no rows for hour = 7, which the baseline had" in gate.detail for gate in short.gates)
    lines = findings(evalbatch.compare(whole, short))
    assert lines[0] == "Missing: only the base has rows for hour = 7 (50)"
    assert all(line.startswith("Only the traffic mix changed") for line in lines[1:])


@pytest.mark.parametrize(
    ("gate", "complaint"),
    [
        ({"max_drop": "2%"}, "from 0 to 1"),
        ({"max_drop": 2}, "from 0 to 1"),
        ({"max_rise": 0.1}, "only with `metric`"),
        ({"metric": "size", "max_rise": -1}, "from 0 up"),
        ({"metric": "size", "max_drop": 1, "significant": True}, "of a pass rate"),
        ({"max_drop": 0.1, "against": 7}, "such as 7d"),
        ({"min_pass_rate": 0.1, "against": "7d"}, "goes only with"),
    ],
)
def test_a_gate_that_makes_no_sense(gate, complaint):
    with pytest.raises(evalbatch.SuiteError, match=complaint):
        night(1, [gate])
    assert not Path("runs").exists()


def test_the_report_shows_a_metric_that_fell_in_a_segment():
    gates = [{"metric": "size", "max_drop": "10%", "by": "hour"}]
    night(1, gates)
    night(2, gates, rows=50, bad=25)
    assert "50, was 100 (-50.0%)" in evalbatch.report("runs", out="report.html").read_text("utf-8")
