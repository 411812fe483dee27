import random
import shutil
from pathlib import Path

import pytest

import evalbatch
from evalbatch.scorecard.file import read_card
from tests.helpers import ROOT, one_rule, write_jsonl

SUITE = "lessons/suite.yaml"


@pytest.fixture(autouse=True)
def _lessons(_own_folder):
    shutil.copytree(ROOT / "data/lessons", "lessons", ignore=shutil.ignore_patterns(".*"))


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def test_update_writes_the_committed_scorecard(cli):
    committed = read_card(Path("lessons/scores.yaml"))
    result = cli("scorecard", "update", SUITE)
    assert (result.code, "No score changed" in result.out) == (0, True)
    assert read_card(Path("lessons/scores.yaml")) | {"gates": 0} == committed | {"gates": 0}
    assert "sidewalk" not in Path("lessons/scores.yaml").read_text()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda: edit("lessons/prompts/review.txt", "two", "three"), "prompts/review.txt changed"),
        (lambda: Path("lessons/prompts/new.txt").write_text("x"), "prompts/new.txt was added"),
        (
            lambda: Path("lessons/prompts/review.txt").rename("lessons/prompts/end.txt"),
            "prompts/review.txt was deleted",
        ),
        (lambda: Path("lessons/pipeline.py").unlink(), "pipeline.py was deleted"),
        (lambda: edit(SUITE, "max: 40", "max: 41"), "the suite changed"),
        (lambda: edit("lessons/cases.jsonl", "three", "four"), "cases.jsonl changed"),
        (lambda: edit("lessons/scores.yaml", "passed: 15", "passed: 18"), "edited"),
        (lambda: edit("lessons/scores.yaml", "rules:", "<<<<<<< HEAD\nrules:"), "edited"),
        (lambda: Path("lessons/scores.yaml").unlink(), "does not exist"),
    ],
    ids=range(9),
)
def test_what_makes_it_stale(cli, change, cause):
    change()
    result = cli("scorecard", "check", SUITE)
    assert result.code == 1
    assert cause in result.out
    assert f"evalbatch scorecard update {SUITE}" in result.out


def test_what_does_not(cli):
    Path("lessons").rename("moved")
    edit("moved/suite.yaml", "name: lessons", "name: lessons  # a comment")
    for path in Path("moved").rglob("*.*"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    Path("moved/prompts/__pycache__").mkdir()
    Path("moved/prompts/__pycache__/a.pyc").write_text("x")
    assert cli("scorecard", "check", "moved/suite.yaml").code == 0


def test_a_pipeline_that_got_worse_fails_max_drop(cli):
    shutil.copy("lessons/scores.yaml", "main.yaml")
    edit(SUITE, "min_pass_rate: 0.8", "min_pass_rate: 0.1")
    edit("lessons/pipeline.py", '"color": "colour", ', "")
    result = cli("scorecard", "update", SUITE, "--runs", 1)
    assert result.code == 1
    assert "british: 83.3% (15 of 18) → 66.7% (4 of 6)" in result.out
    assert cli("scorecard", "check", SUITE).code == 1
    failed = Path("lessons/scores.yaml").read_text()
    assert cli("scorecard", "update", SUITE, "--runs", 1).code == 1
    assert Path("lessons/scores.yaml").read_text() == failed
    # The drop is accepted only on purpose, and the target branch's scorecard still tells.
    assert cli("scorecard", "update", SUITE, "--runs", 1, "--baseline", "lessons/scores.yaml").code == 0
    assert cli("scorecard", "check", SUITE).code == 0
    assert cli("scorecard", "check", SUITE, "--baseline", "main.yaml").code == 1


def test_the_baseline_stays_until_the_drop_is_mended():
    suite = one_rule({"check": "json"}, input={"path": "log.jsonl"}, gates=[{"max_drop": 0.05}], scorecard={})

    def holds(passing):
        write_jsonl("log.jsonl", [{"id": n, "reply": "1" if n < passing else "x"} for n in range(100)])
        return evalbatch.scorecard_update(suite).summary.gates_hold

    assert [holds(passing) for passing in (90, 70, 70, 80, 86, 82)] == [True, False, False, False, True, True]
    assert "unmet_baseline" not in read_card(evalbatch.scorecard_check(suite).path)


def test_a_file_edited_during_the_update_leaves_it_stale():
    edit("lessons/pipeline.py", "    case = json", '    Path("prompts/late.txt").write_text("x")\n    case = json')
    evalbatch.scorecard_update(SUITE, runs=1)
    assert evalbatch.scorecard_check(SUITE).stale == ["prompts/late.txt was added"]


def test_a_pattern_that_matches_nothing(cli):
    edit(SUITE, "watch: [", "watch: [promts/**, ")
    for verb in ("update", "check"):
        result = cli("scorecard", verb, SUITE)
        assert (result.code, "'promts/**' matches no file" in result.err) == (2, True)


def test_replies_that_saw_the_expected_value_are_not_reused():
    write_jsonl("cases.jsonl", [{"id": 1, "want": "yes"}])
    Path("echo.py").write_text("import json\nprint(json.dumps({'reply': json.loads(input()).get('want', 'no')}))")

    def suite(column):
        rule = {"check": "equals", "value": {"column": column}}
        return one_rule(rule, generate={"cases": "cases.jsonl", "command": ["python", "echo.py"]}, scorecard={})

    with pytest.raises(evalbatch.InputError, match="wnat"):
        evalbatch.scorecard_update(suite("wnat"))
    assert evalbatch.scorecard_update(suite("want")).summary.passed == 0


def test_its_run_carries_its_gates():
    edit(SUITE, "min_pass_rate: 0.8", "min_pass_rate: 0.9")
    update = evalbatch.scorecard_update(SUITE, runs=1)
    assert evalbatch.open_run(update.summary.path).gates == update.summary.gates
    assert "1 of 3 gates failed" in evalbatch.report(update.summary.path, out="report.html").read_text("utf-8")


@pytest.mark.parametrize("shared_cases", [True, False])
def test_its_gates_are_those_of_a_run(shared_cases):
    drop = {"max_drop": 0, "significant": True}
    suite = one_rule(
        {"check": "equals", "value": "y", "when": "ms > 0"},
        input={"path": "log.jsonl", "case": "c"},
        segments=["team", "model"],
        metrics={"time": "avg(ms)"},
        gates=[drop, *({"rule": "r", "by": by, **drop} for by in ("team", "model")), {"metric": "time", "max": 1}],
        scorecard={"path": "scores.yaml"},
    )
    rng = random.Random(1)

    def write(chance, first_case):
        rows = [
            {"c": first_case + case, "team": ["(none)", None][case % 2], "model": ms % 2, "ms": ms}
            for case in range(30)
            for ms in range(rng.randint(2, 6))
        ]
        write_jsonl("log.jsonl", [row | {"reply": "ny"[rng.random() < chance]} for row in rows] + [[]])

    write(0.9, 0)
    base = evalbatch.scorecard_update(suite).summary.path
    write(0.5, 0 if shared_cases else 100)
    gates = evalbatch.scorecard_update(suite).summary.gates
    assert gates == evalbatch.run(suite, baseline=base).gates
    assert all("p = " in gate.detail for gate in gates[:3])


def test_no_drop_gate_passes_across_a_changed_rule_or_metric():
    def statuses(phrases, size):
        suite = one_rule(
            {"check": "forbids", "phrases": phrases},
            input={"path": "log.jsonl"},
            metrics={"size": size},
            gates=[{"max_drop": 0}, {"metric": "size", "max_rise": 0}],
            scorecard={"path": "scores.yaml"},
            store="counts",
        )
        return [gate.status for gate in evalbatch.scorecard_update(suite).summary.gates]

    write_jsonl("log.jsonl", [{"reply": "a"}, {"reply": "c"}])
    statuses(["a", "b"], "count(*)")
    assert statuses(["a", "b"], "count(*) - 1") == ["passed", "skipped"]
    assert statuses(["a"], "count(*) - 1") == ["skipped", "passed"]
