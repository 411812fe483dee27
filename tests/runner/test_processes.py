"""Worker processes, on inputs that count as large since the limit is lowered."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import psutil
import pytest

import evalbatch
from evalbatch.runner import threads
from tests.helpers import wait_until, write_jsonl

pytestmark = pytest.mark.skipif(pl.thread_pool_size() < 2, reason="one core needs no workers")

FORMAT = """
import os, pathlib, signal, time

def read(record):
    if record["n"] == 150 and pathlib.Path("die").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    if pathlib.Path("hang").exists():
        pathlib.Path(f"pid-{os.getpid()}").touch()
        time.sleep(60)
    print("noise")
    yield {"id": record["n"], "reply": "a" * (record["n"] % 3), "pid": os.getpid()}
"""
SUITE = {"input": {"format": "mine:read"}, "rules": [{"name": "r", "check": "length", "min": 1}]}


@pytest.fixture(autouse=True)
def _log():
    Path("mine.py").write_text(FORMAT, "utf-8")
    write_jsonl("log/a.jsonl", [{"n": n} for n in range(200)])
    Path("log/b.jsonl.gz").write_bytes(gzip.compress(b"".join(b'{"n": %d}\n' % n for n in range(200, 300))))


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(threads, "LARGE_BYTES", 0)


def test_a_small_input_starts_none():
    assert evalbatch.run(SUITE, "log").results.collect()["pid"].unique().to_list() == [os.getpid()]


def test_a_worker_that_dies_ends_the_run_and_the_same_call_resumes_it(large):
    before = set(psutil.Process().children())
    Path("die").touch()
    with pytest.raises(evalbatch.UnfinishedError, match="worker process was killed by SIGKILL"):
        evalbatch.run(SUITE, "log", out="run", batch_bytes=600)
    Path("die").unlink()
    rows = evalbatch.run(SUITE, "log", out="run", batch_bytes=600).results.collect()
    assert (rows["id"].cast(int).to_list(), rows["passed"].sum()) == (list(range(300)), 200)
    assert os.getpid() not in rows["pid"]
    assert set(psutil.Process().children()) <= before


def test_a_notebooks_function_stays_where_its_variables_are(large):
    seen = []
    suite = {**SUITE, "input": {"format": lambda record: [{"reply": seen.append(record) or "a"}]}}
    assert evalbatch.run(suite, "log", batch_bytes=600).summary().rows == len(seen) == 300


def test_a_script_needs_no_guard_and_no_worker_outlives_it():
    script = f"""
import evalbatch
from evalbatch.runner import threads
threads.LARGE_BYTES = 0
open("starts", "a").write("once")
evalbatch.run({SUITE!r}, "log", batch_bytes=600)
"""
    Path("script.py").write_text(script, "utf-8")
    Path("hang").touch()
    with subprocess.Popen([sys.executable, "script.py"]) as parent:
        wait_until(lambda: list(Path().glob("pid-*")))
        workers = psutil.Process(parent.pid).children()
        parent.kill()
    wait_until(lambda: not any(map(is_running, workers)), seconds=20)
    assert workers
    assert Path("starts").read_text("utf-8") == "once"


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
