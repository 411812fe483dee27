"""`--each day`, and the suite and the cron job of docs/nightly.md as they are written there."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import evalbatch
from evalbatch.sources.files.input_file import InputFile
from tests.helpers import ROOT, command, one_rule, wait_until, write_jsonl, write_suite

PAGE = (ROOT / "docs/nightly.md").read_text("utf-8")
[SCRIPT] = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
SUITE = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[0]
NIGHTLY = shlex.split(re.findall(r"```text\nevalbatch (.*)", PAGE)[0])


def export(day, failures=3, hours=(0, 12), field="response", name="part-0"):
    """Of each hour's 100 rows, this many fail."""
    day = f"2026-03-{day:02}" if isinstance(day, int) else day
    for hour in hours:
        rows = [{"id": f"{day}-{hour}-{name}-{n}", field: "oops" if n < failures else "{}"} for n in range(100)]
        path = write_jsonl(f"logs/day={day}/hour={hour:02}/{name}.jsonl", rows)
    return path


def scored(result):
    return [int(day) for day in re.findall(r"(?m)^2026-03-(\d\d)  ", result.out)]


def stored(day):
    return evalbatch.open_run(f"runs/2026-03-{day:02}")


def write_program(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    Path(path).chmod(0o755)


@pytest.mark.skipif(os.name == "nt", reason="the job is a shell script")
def test_a_month(cli):
    def night():
        result = cli(*NIGHTLY)
        return result.code, scored(result)

    Path("suite.yaml").write_text(SUITE.replace("[output_text, response]", "response"))
    for day in range(5, 13):
        export(day)
    with subprocess.Popen(command(*NIGHTLY), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as backfill:
        wait_until(Path("runs/2026-03-07").exists)
        backfill.kill()
    done = len(list(Path("runs").glob("*/run.json")))
    assert 2 <= done < 8
    assert night() == (0, list(range(done + 5, 13)))
    assert night() == (0, [])

    # A field is renamed.
    export(13, field="output_text")
    assert night() == (2, [])
    Path("suite.yaml").write_text(SUITE)
    assert night() == (0, list(range(5, 14)))

    # A late file makes an old day red, which is news only once. Later days see it among their baselines.
    export(11, failures=20, hours=[12], name="late")
    assert night() == (1, [11])
    assert night() == (0, [])
    assert "was 95.9% (1,438 of 1,500)" in stored(12).gates[0].detail

    # A slide of half a point a night, which is never a point below the night before.
    quiet_days = [14, 15, 16, 23, 24, 25, 26]
    for day in quiet_days:
        export(day, field="output_text")
    assert night() == (0, quiet_days)
    for day, failures in [(27, (3, 4)), (28, (4, 4)), (29, (4, 5))]:
        for hour, count in zip((0, 12), failures, strict=True):
            export(day, count, [hour], "output_text")
        assert night() == (day == 29, [day])

    # The cron job, on a day that lacks an hour.
    export(30, hours=[0], field="output_text")
    write_program(".venv/bin/evalbatch", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m evalbatch "$@"\n')
    write_program("nightly.sh", SCRIPT)
    job = subprocess.run([Path("nightly.sh").resolve()], capture_output=True, text=True, cwd="/")
    assert (job.returncode, "no rows for hour = 12" in job.stdout, "in 11 runs" in job.stdout) == (1, True, True)
    assert "2 of 4 gates failed" in Path("report.html").read_text("utf-8")

    # A rule changes, after the oldest logs have expired.
    for day in range(5, 15):
        shutil.rmtree(f"logs/day=2026-03-{day:02}")
    Path("suite.yaml").write_text(SUITE.replace("check: json", "check: json, type: object"))
    result = cli(*NIGHTLY)
    assert (result.code, scored(result), "10 days that lost" in result.err) == (1, [15, 16, *range(23, 31)], True)
    assert (stored(15).gates[0].status, stored(16).gates[0].baseline_runs) == ("skipped", ["2026-03-15"])
    assert [stored(day).stored.manifest.store for day in (5, 15, 16)] == ["verdicts", "verdicts", "failures"]
    assert evalbatch.sql("trend", "runs").filter(rule="parses").height == 20


@pytest.fixture
def three_days():
    for day in (1, 2, 3):
        export(day, failures=day)
    return one_rule({"check": "json"}, input={"path": "logs", "reply": "response"}, gates=[{"max_drop": 0.05}])


def summary_of(days):
    return days.exit_code, [day.name[-1] for day in days.days if day.scored_now]


def test_only_the_files_that_are_due_are_opened(three_days, monkeypatch):
    evalbatch.run_each(three_days)
    opened, open_file = set(), InputFile.open
    monkeypatch.setattr(
        InputFile, "open", lambda file, *how, **named: opened.add(file.label[:19]) or open_file(file, *how, **named)
    )
    assert summary_of(evalbatch.run_each(three_days | {"gates": [{"max_drop": 0.005}]})) == (1, [])
    assert (opened, stored(2).gates_hold, stored(2).stored.manifest.suite["gates"]) == (
        set(),
        False,
        [{"max_drop": 0.005}],
    )
    export(2, failures=2)  # the same bytes
    assert (summary_of(evalbatch.run_each(three_days)), opened) == ((0, []), {"logs/day=2026-03-02"})
    opened.clear()
    assert (summary_of(evalbatch.run_each(three_days)), opened) == ((0, []), set())
    path = export(1, failures=1)
    path.write_text(path.read_text().replace('"{}"', '"{{"'))
    assert summary_of(evalbatch.run_each(three_days)) == (0, ["1"])
    next(stored(2).path.glob("results/*")).unlink()
    assert summary_of(evalbatch.run_each(three_days)) == (0, ["2"])
    manifest = stored(3).path / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"versions": {"evalbatch": "0.0.9"}}))
    assert summary_of(evalbatch.run_each(three_days)) == (0, ["3"])
    assert summary_of(evalbatch.run_each(three_days, force=True)) == (0, ["1", "2", "3"])


def test_a_day_that_cannot_be_scored(three_days, cli):
    write_suite("suite.yaml", **three_days)
    for path in Path("logs/day=2026-03-02").rglob("*.jsonl"):
        path.write_text("not JSON\n")
    first = cli(*NIGHTLY, "--json", "--junit", "gates.xml")
    report = json.loads(first.out)
    assert (first.code, report["run"], report["baseline"]) == (2, "2026-03-03", str(Path("runs/2026-03-01")))
    assert (["error" in day for day in report["days"]], report["error"][:10]) == ([False, True, False], "2026-03-02")
    again = cli(*NIGHTLY)
    assert (again.code, "2026-03-02 could not be scored" in again.err) == (0, True)
    write_jsonl("logs/day=2026-03-04/empty.jsonl", [])
    assert [cli(*NIGHTLY, "--junit", "gates.xml").code for _ in range(2)] == [2, 2]
    assert not Path("gates.xml").exists()
    export(2)
    assert scored(cli(*NIGHTLY)) == [2]
    assert Path(stored(3).summary().baseline).name == "2026-03-02"


def test_today_waits_and_a_day_that_lost_a_file_keeps_its_run(three_days, caplog):
    evalbatch.run_each(three_days)
    for days in (0, 9):
        export(str(datetime.now(UTC).date() + timedelta(days)))
    export(1, failures=1).unlink()
    export(1, name="late")
    with caplog.at_level("INFO", "evalbatch"):
        days = evalbatch.run_each(three_days)
    assert (summary_of(days), days.latest.path.name, stored(1).summary().rows) == ((0, []), "2026-03-03", 200)
    assert all(words in caplog.text for words in ("waits until", "lost input files: 2026-03-01", "for yesterday"))


def test_two_jobs_at_once_score_each_day_once(three_days):
    write_suite("suite.yaml", **three_days)
    jobs = [subprocess.Popen(command(*NIGHTLY), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(2)]
    printed = b"".join(job.communicate()[0] for job in jobs)
    assert ([job.returncode for job in jobs], len(re.findall(rb"(?m)^2026-03-0.  ", printed))) == ([0, 0], 3)


@pytest.mark.parametrize("layout", ["day=2026-{}-{}", "day=2026_0{}_0{}", "year=2026/month=0{}/day=0{}"])
def test_a_date_may_be_spelled_in_other_ways(layout):
    for date, reply in [((2, 3), "{}"), ((3, 1), "{}"), ((3, 3), "oops")]:
        write_jsonl(f"logs/{layout.format(*date)}/a.jsonl", [{"reply": reply}])
    suite = one_rule({"check": "json"}, gates=[{"max_drop": 0.1, "against": "7d"}])
    days = evalbatch.run_each(suite, "logs")
    assert (days.exit_code, len(days.days), days.latest.gates[0].baseline_runs) == (1, 3, [days.days[1].name])


def test_an_export_that_wrote_only_its_marker_is_not_green(three_days):
    write_jsonl("logs/day=2026-03-04/_SUCCESS", [])
    days = evalbatch.run_each(three_days)
    assert (summary_of(days), "holds no data" in days.days[-1].error) == ((2, ["1", "2", "3"]), True)


def test_other_keys_and_bad_calls(three_days, cli):
    for value in ("v10", "v9", "..", "a%2Fb"):
        write_jsonl(f"other/build={value}/log.jsonl", [{"response": "{}"}])
    days = evalbatch.run_each(three_days, "other", each="build", out="builds")
    assert [day.run.path.as_posix() for day in days.days] == [
        f"builds/{name}" for name in ("%2E.", "a%2Fb", "v9", "v10")
    ]
    evalbatch.run_each(three_days | {"name": "theirs"}, "logs/day=2026-03-01", out="theirs")
    write_suite("suite.yaml", **three_days)
    for more, complaint in [
        (["--each", "date"], "The folder keys are: day, hour"),
        (["--as-of", "2026-03-01"], "Leave out --as-of"),
        (["--out", "builds/v9"], "one run"),
        (["--out", "theirs"], "another suite, 'theirs'"),
    ]:
        result = cli(*NIGHTLY, *more)
        assert (result.code, complaint in result.err) == (2, True)


def test_a_file_that_is_in_no_day_is_not_passed_over(cli):
    export(1, field="reply").with_name("notes.txt").write_text("Sent again on Monday.")
    write_jsonl("logs/late.jsonl", [{"reply": "oops"}])
    suite = write_suite("suite.yaml", **one_rule({"check": "json"}))
    for days in ([1], []):
        result = cli("run", suite, "logs", "--each", "day", "--out", "runs")
        assert (result.code, scored(result)) == (2, days)
        assert "No day= folder holds logs/late.jsonl" in result.out + result.err
    assert list(stored(1).summary().skipped_files) == ["logs/day=2026-03-01/hour=12/notes.txt"]
