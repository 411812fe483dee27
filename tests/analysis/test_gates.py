from xml.etree import ElementTree

import pytest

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
    assert run(100) == (0, ["system-out", "system-out"])
    assert cli("run", suite, "log.jsonl", "--baseline", "nowhere").code == 2


def test_everything_filtered_out():
    run = run_records(
        one_rule(RULE, input={"filter": "id < 0"}, segments=["model"], gates=[{"max_failures": 0}]), records()
    )
    assert (run.summary().pass_rate, run.summary().rules[0].pass_rate, run.gates[0].detail) == (
        None,
        None,
        "no rows to look at",
    )


def test_a_drop_outside_the_shared_cases_is_significant():
    suite = one_rule(RULE, gates=[{"max_drop": 0.02, "significant": True}])
    unreadable = [[n] for n in range(80)]
    assert not run_records(suite, records(200)[80:] + unreadable, baseline=run_records(suite, records(200))).gates_hold
