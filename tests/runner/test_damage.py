"""A run that is killed anywhere, and whose work is then damaged, still ends with the right rows.

For a longer search, set EVALBATCH_KILL_TRIALS.
"""

import itertools
import multiprocessing
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import pytest

import evalbatch
from evalbatch.runner import threads
from tests.helpers import one_rule, write_jsonl, write_suite
from tests.judge.test_judge import write_labels

TRIALS = int(os.environ.get("EVALBATCH_KILL_TRIALS", "3"))
BATCH_BYTES = 4000
RULE = {"check": "length", "min": 2}
VIEWS = ("results", "failures", "rejects", "tallies", "metrics")
# A kill comes just before one of these calls. They are chosen by stage, since scoring makes the most of them.
FILE_EVENTS = ("open", "os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir")
STAGES = {"done": 330, "draft": 380, "replaced": 40}  # a folder of the stage, and about its number of calls


def run(**options):
    return evalbatch.run("suite.yaml", out="out", force=True, batch_bytes=BATCH_BYTES, **options)


def contents(run):
    views = [sorted(map(repr, run.sql(f"from {view}").rows(named=True))) for view in VIEWS]
    return views, run.sql("select rows, filtered, duplicates from runs").row(0), run.gates


def run_until_killed(stage, calls):
    count, begun = itertools.count(), []

    def watch(event, arguments):
        if event in FILE_EVENTS and "out/" in str(arguments[0]):
            if event == "os.mkdir" and f".unfinished/{stage}" in str(arguments[0]):
                begun.append(True)
            if begun and next(count) >= calls:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    run()


def kill_a_run(rng):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["evalbatch.runner.run", __name__])
    stage = rng.choice(list(STAGES))
    process = context.Process(target=run_until_killed, args=(stage, rng.randrange(STAGES[stage])))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)


def damage(path, rng):
    data = path.read_bytes()
    at = rng.randrange(len(data) or 1)
    flipped = data[:at] + bytes(byte ^ 1 for byte in data[at : at + 1]) + data[at + 1 :]
    damaged = rng.choice([None, b"", data[:at], bytes(len(data)), data[:at].ljust(len(data), b"\0"), flipped])
    if damaged is None:
        path.unlink()
    else:
        path.write_bytes(damaged)


def damage_some(rng):
    unpublished = Path("out/.unfinished" if Path("out/run.json").exists() else "out")
    share = rng.choice([0.03, 0.15, 0.6])
    for path in sorted(unpublished.rglob("*")):
        if path.is_file() and rng.random() < share:
            damage(path, rng)
        elif path.is_dir() and path.name not in (".unfinished", "draft") and rng.random() < share / 5:
            shutil.rmtree(path)


@pytest.fixture
def every_step(server):
    """A suite whose parts are rewritten for their columns, for duplicates and by a judge."""
    server.answer = lambda prompt: "Yes." if "SAY-YES" in prompt else "No, it is curt."
    replies = ["SAY-YES", "SAY-NO", "x", None]
    rows = [{"id": n % 170, "reply": replies[n % 4], "size": n if n < 150 else n / 2} for n in range(200)]
    write_jsonl("logs/a.jsonl", [*rows[:140], ["unreadable"], *rows[140:160], {"id": "z", "reply": "xx", "late": 1}])
    Path("logs/b.csv").write_text("id,reply,size\n" + "".join(f"{n},SAY-YES,{n}\n" for n in range(150, 600)))
    write_jsonl("expected.jsonl", [{"id": n, "want": n} for n in range(590, 610)])
    judge = {"name": "polite", "check": "judge", "rubric": "Polite?", "model": server.model}
    write_suite(
        "suite.yaml",
        input={"path": "logs", "unique": "id"},
        expectations={"path": "expected.jsonl"},
        rules=[{"name": "long", **RULE}, judge | {"labels": "labels.csv", "calibration": "polite.json"}],
        metrics={"mean_points": "avg(points)"},
        gates=[{"min_pass_rate": 0.99}],
    )
    write_labels()
    assert evalbatch.judge_calibrate("suite.yaml", "polite").accepted


@pytest.mark.skipif(sys.platform == "win32", reason="it forks")
@pytest.mark.usefixtures("every_step")
def test_kills_and_damage_never_change_the_rows():
    right = contents(run())
    for seed in range(TRIALS):
        rng = random.Random(seed)
        shutil.rmtree("out")
        if rng.random() < 0.5:
            evalbatch.run(one_rule(RULE), [{"reply": "an older run"}], out="out")
        for _ in range(rng.choice([1, 1, 2])):
            kill_a_run(rng)
            damage_some(rng)
        assert contents(run()) == right, seed
        assert not Path("out/.unfinished").exists()


@pytest.fixture
def plain():
    write_jsonl("log.jsonl", [{"id": n, "reply": "x" * (n % 7)} for n in range(500)] + [["unreadable"]])
    write_suite("suite.yaml", **one_rule(RULE, input={"path": "log.jsonl"}))


def after_each_batch(monkeypatch, action):
    score = threads.score_batch

    def score_and_act(job, scorer, part, batch):
        score(job, scorer, part, batch)
        action(job.ledger, part)

    monkeypatch.setattr(threads, "score_batch", score_and_act)


@pytest.mark.usefixtures("plain")
@pytest.mark.parametrize("files", ["results/*", "failures/*", "rejects/*", "done/*-*"])
def test_only_the_damaged_part_is_scored_again(files, monkeypatch):
    right = contents(run())
    with pytest.raises(evalbatch.EvalbatchError, match="nothing"):
        bad_metric = evalbatch.load_suite("suite.yaml").definition | {"metrics": {"bad": "avg(nothing)"}}
        evalbatch.run(evalbatch.load_suite(bad_metric, Path()), out="out", force=True, batch_bytes=BATCH_BYTES)
    path = max(Path("out/.unfinished").glob(files))
    path.write_bytes(path.read_bytes()[:-20].ljust(path.stat().st_size, b"\0"))
    scored = []
    after_each_batch(monkeypatch, lambda ledger, part: scored.append(part))
    assert (contents(run()), len(scored)) == (right, 1)


@pytest.mark.usefixtures("plain")
def test_a_part_that_is_lost_during_the_run(monkeypatch):
    right, losses = contents(run()), [1]

    def lose(ledger, part):
        if part.task == 1 and losses:
            losses.pop()
            ledger.files_of(part)[0].unlink()

    after_each_batch(monkeypatch, lose)
    assert contents(run()) == right
    losses += [1] * 9
    with pytest.raises(evalbatch.UnfinishedError, match="are not in"):
        run()


@pytest.mark.usefixtures("plain")
def test_a_file_system_without_links(monkeypatch):
    def refuse(*_):
        raise PermissionError

    right = contents(run())
    monkeypatch.setattr(Path, "hardlink_to", refuse)
    assert contents(run()) == right


@pytest.mark.skipif(sys.platform == "win32", reason="folders cannot be synced there")
@pytest.mark.usefixtures("plain")
def test_everything_is_synced_before_the_run_looks_finished(monkeypatch):
    synced = {False: set(), True: set()}
    monkeypatch.setattr(os, "fsync", lambda file: synced[Path("out/run.json").exists()].add(os.fstat(file).st_ino))
    run()
    assert {path.stat().st_ino for path in (Path(), Path("out"), *Path("out").rglob("*"))} <= synced[False]
    assert Path("out").stat().st_ino in synced[True]
