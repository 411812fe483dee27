"""The run folder: nothing is lost, overwritten or mixed, and stopped work resumes."""

import errno
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import evalbatch
from evalbatch.runner import threads
from tests.helpers import cli_process, one_rule, wait_until, write_jsonl, write_suite

BATCH_BYTES = 2000
# Scores three parts, and then waits to be stopped.
STALLING = f"""
import itertools, pathlib, sys, time
import evalbatch.cli, evalbatch.runner.run as job, evalbatch.runner.threads as threads
job.run.__kwdefaults__["batch_bytes"] = {BATCH_BYTES}
count, score = itertools.count(), threads.score_batch
def stalling(*arguments):
    if next(count) >= 3:
        while not pathlib.Path("go").exists():
            time.sleep(0.01)
    score(*arguments)
threads.score_batch = stalling
evalbatch.cli.start()
"""


@pytest.fixture(autouse=True)
def _log(_own_folder):
    write_jsonl(
        "log.jsonl", [{"id": n, "reply": "x" * (n % 7), **({"late": 1} if n > 900 else {})} for n in range(1000)]
    )
    write_suite("suite.yaml", **one_rule({"check": "length", "min": 2}, name="s", input={"path": "log.jsonl"}))


def run(**options):
    return evalbatch.run("suite.yaml", batch_bytes=BATCH_BYTES, **options)


def content(folder):
    return {
        path: path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file() and ".unfinished" not in path.parts
    }


def stalled(*arguments):
    job = subprocess.Popen([sys.executable, "-c", STALLING, "run", "suite.yaml", *arguments], stdout=subprocess.DEVNULL)
    wait_until(lambda: sum(seal.stat().st_size > 0 for seal in Path().glob("**/.unfinished/done/*-*")) == 3)
    return job


@pytest.fixture
def scored(monkeypatch):
    """The names of the parts that this process scores."""
    names, score = [], threads.score_batch
    monkeypatch.setattr(
        threads, "score_batch", lambda job, scorer, name, batch: names.append(name) or score(job, scorer, name, batch)
    )
    return names


@pytest.mark.parametrize("out", [None, "out"])
def test_a_killed_run_resumes(out, scored, cli):
    with stalled(*(["--out", out] if out else [])) as job:
        job.kill()
    assert cli("summary", *filter(None, [out])).code == 2
    resumed = run(out=out)
    assert len(scored) == resumed.stored.manifest.parts - 3
    assert len(list(Path("runs").glob("2*"))) == (0 if out else 1)
    assert resumed.results.collect().equals(run().results.collect())
    assert sorted(path.name for path in resumed.path.iterdir()) == [
        "failures",
        "rejects",
        "results",
        "run.json",
        "tallies.parquet",
    ]


def test_ctrl_c_keeps_the_earlier_run_and_resumes(scored):
    run(out="out")
    before = content("out")
    with stalled("--out", "out", "--force") as job:
        job.send_signal(signal.SIGINT)
        Path("go").touch()
    assert job.returncode == 2
    assert content("out") == before
    scored.clear()
    assert run(out="out", force=True).stored.manifest.parts >= len(scored) + 3


def test_a_changed_input_starts_again():
    with stalled("--out", "out") as job:
        job.kill()
    write_jsonl("log.jsonl", [{"reply": "new"}])
    assert run(out="out").results.collect()["reply"].to_list() == ["new"]


def test_two_jobs_do_not_mix():
    with stalled("--out", "out") as job:
        second = cli_process("run", "suite.yaml", "--out", "out")
        Path("go").touch()
    assert (second.returncode, "Another job" in second.stderr, job.returncode) == (2, True, 0)
    assert evalbatch.open_run("out").summary().rows == 1000


def test_a_full_disk(monkeypatch, scored):
    score = threads.score_batch

    def full(*arguments):
        if len(scored) >= 5:
            raise OSError(errno.ENOSPC, "No space left on device")
        score(*arguments)

    with monkeypatch.context() as patch, pytest.raises(evalbatch.UnfinishedError, match="No space left"):
        patch.setattr(threads, "score_batch", full)
        run(out="out")
    assert run(out="out").stored.manifest.parts == len(scored)


@pytest.mark.parametrize("renames", range(8))
def test_a_stop_while_replacing_leaves_no_mixture(renames, monkeypatch):
    evalbatch.run("suite.yaml", write_jsonl("old.jsonl", [{"reply": "old"}]), out="out")
    left, rename = iter(range(renames)), Path.rename

    def dying(self, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return rename(self, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", dying)
        evalbatch.run("suite.yaml", out="out", force=True)
    assert Path("out/run.json").exists() == (renames == 0)
    assert evalbatch.run("suite.yaml", out="out", force=True).summary().rows == 1000


def test_what_is_never_written_to(cli):
    Path("mine/results").mkdir(parents=True)
    Path("mine/run.json").write_text("{}")
    run(out="done")
    run(out="annotated")
    Path("annotated/notes.txt").write_text("mine")
    before = content(".")
    for arguments, message in [
        (["mine", "--force"], "left alone"),
        (["annotated", "--force"], "notes.txt"),
        (["done"], "--force"),
        (["log.jsonl"], "is a file"),
    ]:
        result = cli("run", "suite.yaml", "--out", *arguments)
        assert (result.code, message in result.err) == (2, True)
    assert cli("run", "suite.yaml", "suite.yaml", "--out", "done", "--force").code == 2
    assert content(".") == before


def test_opening_a_run_needs_no_suite_and_runs_no_code():
    Path("mine.py").write_text("open('ran', 'w').close()\ndef check(reply): return reply == 'x'\n")
    evalbatch.run(one_rule({"check": "python", "function": "mine:check"}), "log.jsonl", out="a [1]/day=2/it's")
    Path("ran").unlink()
    opened = evalbatch.open_run("a [1]/day=2/it's")
    assert (opened.summary().passed, opened.sql("from failures").height, opened.failures(limit=3).height) == (
        143,
        857,
        3,
    )
    assert "day" not in opened.sql("from results").columns
    assert not Path("ran").exists()


def test_only_filtered_and_unreadable_records_are_no_run(cli):
    write_suite("suite.yaml", **one_rule({"check": "json"}, input={"filter": "n < 0"}))
    result = cli("run", "suite.yaml", write_jsonl("log.jsonl", [{"n": 1, "reply": "y"}] * 3 + [[1]]))
    assert result.code == 2
    assert "3 records did not meet `input.filter`, and 1 could not be read" in result.err
    assert "log.jsonl:4" in result.err


def test_a_run_that_stops_leaves_no_earlier_junit(cli):
    assert cli("run", "suite.yaml", "--junit", "gates.xml").code == 0
    assert Path("gates.xml").exists()
    assert cli("run", "suite.yaml", "absent.jsonl", "--junit", "gates.xml").code == 2
    assert not Path("gates.xml").exists()
    before = Path("log.jsonl").read_bytes()
    assert cli("run", "suite.yaml", "--junit", "log.jsonl").code == 2
    assert Path("log.jsonl").read_bytes() == before
