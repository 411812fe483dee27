"""A drop is never let through because the wrong run, or none, became the baseline."""

import shutil
from pathlib import Path

import pytest

import evalbatch
from tests.helpers import one_rule, write_jsonl

SUITE = one_rule({"check": "equals", "value": "y"}, gates=[{"max_drop": 0.1}])


def night(day, reply, suite=SUITE, **options):
    rows = [{"id": n, "day": f"2026-03-{day:02}", "reply": reply} for n in range(10)]
    options = {"out": f"runs/{day}", "baseline": "previous", **options}
    return evalbatch.run(suite, write_jsonl(f"{day}.jsonl", rows), **options)


@pytest.mark.parametrize("damaged", ["run.json", "results/*", "failures/*"])
def test_a_damaged_previous_run_is_not_passed_over(damaged):
    night(1, "n")
    next(night(2, "y").path.glob(damaged)).write_bytes(b"")
    with pytest.raises(evalbatch.EvalbatchError, match=r"previous run is in doubt. runs.2.*move it away"):
        night(3, "n")
    shutil.rmtree("runs/2")
    assert Path(night(3, "n").summary().baseline).name == "1"


def test_damage_to_an_older_run_and_other_folders_do_not_matter():
    first = night(1, "y")
    write_jsonl("runs/another-tool/run.json", [{"epochs": 3}])
    night(2, "y")
    next(first.path.glob("results/*")).unlink()
    assert not night(3, "n").gates_hold


def test_a_run_that_failed_is_not_its_own_baseline():
    rolling = {"out": "latest", "baseline": "latest", "force": True}
    night(1, "y", out="latest")
    assert night(1, "y", **rolling).gates_hold
    assert not night(2, "n", **rolling).gates_hold
    with pytest.raises(evalbatch.EvalbatchError, match="this very input"):
        night(2, "n", **rolling)
    assert not evalbatch.open_run("latest").gates_hold


@pytest.mark.parametrize(
    "edit",
    [
        {"description": "Replies"},
        {"gates": [{"max_drop": 0.2}]},
        {"rules": [SUITE["rules"][0] | {"name": "R"}]},
        {"rules": [*SUITE["rules"], {"name": "brief", "check": "length", "max": 9}]},
    ],
)
def test_an_edit_of_the_suite_forgives_no_drop(edit):
    night(1, "y")
    night(2, "n")
    retry = night(2, "n", SUITE | edit, out="runs/retry")
    assert (Path(retry.summary().baseline).name, retry.gates_hold) == ("1", False)


def test_a_row_from_the_future_and_another_suites_baseline_are_pointed_out(caplog):
    other = evalbatch.run(SUITE | {"name": "other"}, [{"reply": "y", "timestamp": "2999-01-01"}])
    assert "Most rows are dated 2999-01-01" in caplog.text
    night(1, "y", baseline=other)
    assert "another suite, 'other'" in caplog.text
