from xml.etree import ElementTree

import pytest

from evalbatch.render.wording import gates_verdict
from tests.helpers import one_rule, run_records, write_jsonl, write_suite

RULE = {"check": "equals", "value": "y"}


def records(passed=188, rows=200):
    """The last 20 rows are the segment `small`."""
    return [{"id": n, "reply": "ny"[n < passed], "model": "small" if n >= rows - 20 else "large"} for n in range(rows)]


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        ({"min_pass_rate": 0.94}, "passed"),
        ({"min_pass_rate": 0.9400001}, "failed"),
        ({"rule": "r", "max_failures": 12}, "passed"),
        ({"rule": "R", "max_failures": 11, "level": "warn"}, "warned"),
        ({"min_rows": 200}, "passed"),
        ({"min_rows": 201}, "failed"),
        ({"min_pass_rate": 0.9, "by": "model"}, "failed"),
        ({"min_pass_rate": 0.9, "by": "model", "skip_below": 21}, "passed"),
        ({"min_pass_rate": 0.9, "by": "model", "skip_below": 999}, "failed"),
        ({"rule": "never", "max_failures": 0}, "failed"),
        ({"max_drop": 0}, "skipped"),
    ],
)
def test_gate(gate, status):
    rules = [{"name": "r", **RULE}, {"name": "never", **RULE, "when": "model = 'none'"}]
    run = run_records({"rules": rules, "segments": ["model"], "gates": [gate]}, records())
    assert ([each.status for each in run.gates], run.gates_hold) == ([status], status != "failed")
    assert ("model = small" in run.gates[0].detail) == ("by" in gate)


@pytest.mark.parametrize(
    ("passed", "gate", "status"),
    [
        (184, {"max_drop": 0.02}, "passed"),
        (183, {"max_drop": 0.02}, "failed"),
        (183, {"max_drop": 0.02, "significant": True}, "passed"),
        (182, {"max_drop": 0.02, "significant": True}, "failed"),
        (187, {"max_drop": 0.02, "by": "model"}, "failed"),
    ],
)
def test_max_drop(passed, gate, status):
    suite = one_rule(RULE, segments=["model"], gates=[gate])
    assert run_records(suite, records(passed), baseline=run_records(suite, records())).gates[0].status == status


def test_exit_codes_previous_and_junit(cli):
    gates = [{"max_drop": 0.01}, {"min_rows": 999, "level": "warn"}]
    suite = write_suite("suite.yaml", **one_rule(RULE, name="mine", gates=gates))

    def run(passed):
        result = cli(
            "run",
            suite,
            write_jsonl("log.jsonl", records(passed)),
            "--baseline",
            "previous",
            "--junit",
            "out/junit.xml",
        )
        return result.code, [case[0].tag for case in ElementTree.parse("out/junit.xml").iter("testcase")]

    assert run(188) == (0, ["skipped", "system-out"])
    run_records(one_rule(RULE, name="another"), records(0))
    assert run(100) == (1, ["failure", "system-out"])
    assert run(101) == (0, ["system-out", "system-out"])
    assert "skipped" not in ElementTree.parse("out/junit.xml").getroot().attrib
    assert cli("run", suite, "log.jsonl", "--baseline", "nowhere").code == 2


@pytest.mark.parametrize(
    ("gate", "broken_lines", "detail"),
    [
        ({"min_pass_rate": 0.99}, 1, None),
        ({"min_pass_rate": 0.99}, 3, "all rows: 98.5% (200 of 203)"),
        ({"max_drop": 0.01}, 1, None),
        ({"max_drop": 0.01}, 3, "all rows: 98.5% (200 of 203), was 100.0% (200 of 200)"),
        ({"max_failures": 1, "min_rows": 20}, 1, None),
        ({"max_failures": 1}, 2, "unreadable rows: 2 of 2 failed"),
    ],
)
def test_unreadable_rows_belong_to_no_segment_value(gate, broken_lines, detail):
    suite = one_rule(RULE, segments=["model"], gates=[gate | {"by": "model"}])
    run = run_records(suite, records(200) + [[]] * broken_lines, baseline=run_records(suite, records(200)))
    assert (None if run.gates_hold else run.gates[0].detail) == detail
    assert {value.value for value in run.summary().segments[0].values} == {"small", "large"}


def test_a_gate_allows_for_the_number_of_its_values():
    def status(values):
        suite = one_rule(RULE, segments=["team"], gates=[{"max_drop": 0, "significant": True, "by": "team"}])
        base, new = (
            [{"id": n, "team": n // 20, "reply": "ny"[n >= failures]} for n in range(20 * values)]
            for failures in (0, 8)
        )
        return run_records(suite, new, baseline=run_records(suite, base)).gates[0].status

    assert (status(2), status(20)) == ("failed", "passed")


def test_the_headline_says_what_was_not_checked(cli):
    def last_line(*gates, rule="r", baseline=None):
        rules = [{"name": rule, **RULE}, {"name": "idle", **RULE, "when": "false"}]
        run = run_records({"rules": rules, "gates": list(gates)}, records(100), baseline=baseline)
        printed = cli("summary", run.path).out
        assert "idle applies to no row" in printed
        return printed.splitlines()[-1].partition(" (baseline: ")[0]

    assert last_line({"max_drop": 0}) == "No gate was checked: no baseline"
    assert last_line() == "No gates are set"
    base = run_records(one_rule(RULE), records())
    assert last_line({"rule": "r", "max_drop": 0}, rule="R", baseline=base) == "1 of 1 gate failed"
    assert last_line({"rule": "s", "max_drop": 0}, {"min_rows": 1}, rule="s", baseline=base) == (
        "The gates hold (1 skipped; drop not checked: the rule s is new since the baseline)"
    )


def test_the_headline_says_so_when_no_value_has_a_baseline():
    suite = one_rule(RULE, segments=["model"], gates=[{"max_drop": 0.1, "by": "model"}])
    base = run_records(one_rule(RULE), records())
    assert gates_verdict(run_records(suite, records(), baseline=base).gates) == (
        "The gates hold (drop not checked: the baseline has no rate for whole rows in any of these values of model)"
    )
    assert not run_records(suite, records(100), baseline=base).gates_hold


def test_a_drop_outside_the_shared_cases_is_significant():
    suite = one_rule(RULE, gates=[{"max_drop": 0.02, "significant": True}])
    unreadable = [[n] for n in range(80)]
    assert not run_records(suite, records(200)[80:] + unreadable, baseline=run_records(suite, records(200))).gates_hold
