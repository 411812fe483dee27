"""A run's place in time, and `--baseline previous`."""

from datetime import UTC, date, datetime
from pathlib import Path

import pytest

import evalbatch
from tests.helpers import one_rule, run_records, write_jsonl

RULE = {"check": "equals", "value": "y"}
SUITE = one_rule(RULE, gates=[{"max_drop": 0.1}])
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


def night(day, reply="y", suite=SUITE, **options):
    rows = [{"id": f"{day}-{n}", "day": f"2026-03-{day:02}", "reply": reply} for n in range(10)]
    options = {"out": f"runs/{day}", "baseline": "previous", **options}
    run = evalbatch.run(suite, write_jsonl(f"{day}.jsonl", rows), **options)
    baseline = run.summary().baseline
    return baseline and Path(baseline).name, run.gates[0].status


@pytest.mark.parametrize(
    "rows",
    [
        [{"timestamp": "2026-03-02T13:00:00+02:00"}, {"timestamp": "2026-03-02 13:00:00"}, {"timestamp": "never"}],
        [{"timestamp": NOON.timestamp()}, {"timestamp": None}],
        [{"timestamp": int(NOON.timestamp()) * 1000}, {"timestamp": "2026-03-01"}, {"timestamp": "2099-01-01"}],
        [{"timestamp": NOON, "day": date(2026, 3, 2)}],
        [{"timestamp": "2026-03-02T12:00:00Z", "day": 31}],
    ],
)
def test_the_median_of_the_rows_times(rows):
    run = evalbatch.run(SUITE, [row | {"reply": "y"} for row in rows])
    assert (run.summary().as_of, run.sql("select as_of from runs").item()) == (NOON, NOON.replace(tzinfo=None))


def test_else_the_time_of_the_run_it_replaces_or_its_start():
    first = run_records(SUITE, [{"reply": "y"}], out="run").summary()
    assert first.as_of == first.started_at
    assert run_records(SUITE, [{"reply": "y"}], out="run", force=True).summary().as_of == first.as_of


def test_a_stated_time_wins(cli):
    run = run_records(SUITE, [{"reply": "y", "day": "2020-01-01"}], as_of="2026-03-02T13:00+01:00")
    assert run.summary().as_of == NOON
    with pytest.raises(evalbatch.EvalbatchError, match="not a time"):
        run_records(SUITE, [{"reply": "y"}], as_of="last night")


def test_a_day_folder_wins_over_the_rows():
    path = write_jsonl("logs/day=2026-03-02/a.jsonl", [{"reply": "y", "timestamp": "2026-03-09"}])
    assert evalbatch.run(SUITE, path).summary().as_of == NOON.replace(hour=0)


def test_a_test_set_that_lost_its_newest_cases_stands_after_its_last_version():
    cases = [{"id": day, "timestamp": f"2026-03-{day:02}", "reply": "y"} for day in range(1, 10)]
    first = run_records(SUITE, cases)
    second = run_records(SUITE, [case | {"reply": "n"} for case in cases[:-2]])
    assert (second.summary().baseline, second.gates_hold) == (str(first.path), False)
    other_cases = run_records(SUITE, [case | {"id": -case["id"]} for case in cases[:-2]])
    assert other_cases.summary().as_of < first.summary().as_of
    assert evalbatch.open_run().path == evalbatch.open_run("runs").path == second.path


def test_the_baseline_is_by_default_the_previous_run_beside_out():
    night(1)
    assert night(2, "n", baseline=None) == ("1", "failed")
    assert night(3, "n", out="elsewhere/3") == (None, "skipped")


def test_a_retry_fails_again_and_a_backfill_looks_back():
    assert night(1) == (None, "skipped")
    assert night(3, "n") == ("1", "failed")
    assert night(3, "n", force=True) == ("1", "failed")
    assert night(3, "n", out="runs/fresh-download") == ("1", "failed")
    assert night(2) == ("1", "passed")
    assert night(1, force=True) == (None, "skipped")
    assert evalbatch.sql("trend", "runs").filter(rule="r")["run"].to_list() == ["1", "2", "3", "fresh-download"]
    assert "1 of 1 gate failed" in evalbatch.report("runs", out="report.html").read_text("utf-8")


def test_new_content_or_a_new_rule_is_a_new_run():
    night(1)
    assert night(1, "n", out="runs/rewritten") == ("1", "failed")
    other_rule = one_rule(RULE | {"value": "n"}, gates=SUITE["gates"])
    assert night(1, "n", other_rule, out="runs/other-rule") == ("rewritten", "skipped")


def test_keep_hides_the_time_and_does_not_lose_it():
    run = run_records(SUITE | {"input": {"keep": []}}, [{"reply": "y", "timestamp": NOON.isoformat()}])
    assert (run.summary().as_of, "timestamp" in run.sql("from results").columns) == (NOON, False)


def test_an_input_that_changes_during_the_run(cli):
    def run(mode, lines):
        def change(*_):
            with path.open(mode) as file:
                file.write('{"reply": "n"}\n' * lines)

        path = write_jsonl("log.jsonl", [{"reply": "y"}] * 5)
        return evalbatch.run(SUITE, path, progress=change)

    grown = run("a", 1)
    assert (grown.summary().rows, "log.jsonl grew during the run" in cli("summary", grown.path).out) == (5, True)
    with pytest.raises(evalbatch.InputError, match=r"log\.jsonl"):
        run("w", 6)
