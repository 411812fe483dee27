"""Runs and written files in S3, on moto at 127.0.0.1 with dummy credentials."""

import os
import re
import shlex
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import evalbatch
from evalbatch.sources.files.s3 import S3
from evalbatch.store.addresses import Url, sizes_below
from tests.helpers import FIXTURES, ROOT, one_rule, write_jsonl
from tests.sources.test_object_stores import s3

pytestmark = pytest.mark.filterwarnings("ignore")  # the client's own

SUITE = one_rule({"check": "json"}, metrics={"size": "count(*)"}, gates=[{"max_drop": 0.1}])


@pytest.fixture(scope="module")
def put(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))
        with contextmanager(s3)(patch) as put:
            yield put


@pytest.fixture
def runs(put):
    yield Url(f"s3://logs/{uuid.uuid4().hex}")
    assert not list(Path().glob("s3*"))


@pytest.fixture
def requests(monkeypatch):
    """The objects that were fetched."""
    fetched, get_file = [], S3.get_file
    monkeypatch.setattr(S3, "get_file", lambda s3, path, to: fetched.append(path) or get_file(s3, path, to))
    return fetched


def night(runs, day, reply, **options):
    path = write_jsonl(f"{day}.jsonl", [{"id": f"{day}-{n}", "reply": reply} for n in range(10)])
    return evalbatch.run(SUITE, path, out=runs / str(day), as_of=f"2026-03-0{day}", **options)


def test_a_fresh_worker_sees_a_fall_and_fetches_no_rows_for_it(runs, requests, cli):
    night(runs, 1, "{}")
    fall = night(runs, 2, "oops")
    assert (fall.gates_hold, fall.path, fall.stored.manifest.baseline) == (False, f"{runs}/2", f"{runs}/1")
    assert evalbatch.sql("trend", runs).filter(rule="r")["pass_rate"].to_list() == [1, 0]
    assert {Path(key).name for key in requests} == {"run.json", "tallies.parquet", "metrics.parquet"}
    assert evalbatch.open_run(runs).results.collect()["reply"].to_list() == ["oops"] * 10
    for command in (["failures"], ["show", "2-1"], ["explain", "--baseline", "previous"], ["compare", runs / "1"]):
        assert cli(*command, runs / "2").code == 0
    assert (
        cli("sql", "select count(*) as n from results", runs, "--out", runs / "n.csv").err == f"Wrote {runs}/n.csv.\n"
    )
    assert (runs / "n.csv").read_bytes() == b"n\n20\n"
    assert "never written to" in cli("report", runs, "--out", runs / "1" / "run.json").err


def test_only_a_run_is_replaced_and_only_with_force(runs, put):
    night(runs, 1, "{}")
    with pytest.raises(evalbatch.EvalbatchError, match="--force"):
        night(runs, 1, "oops")
    assert night(runs, 1, "oops", force=True).summary().passed == 0
    assert len(sizes_below(runs)) == 6
    put(f"{runs.name}/2/results/part-0.parquet", b"someone else's")
    with pytest.raises(evalbatch.EvalbatchError, match="left alone"):
        night(runs, 2, "{}", force=True)


@pytest.mark.parametrize("lost", ["failures", "run.json"])
def test_a_half_written_run_is_no_baseline_and_replaces_nothing(runs, lost, monkeypatch):
    def cut_off(s3, file, path):
        if lost in path:
            raise ConnectionError("cut off")
        put_file(s3, file, path)

    night(runs, 1, "{}")
    put_file = S3.put_file
    with monkeypatch.context() as patch:
        patch.setattr(S3, "put_file", cut_off)
        for day in (1, 2):
            with pytest.raises(evalbatch.UnfinishedError):
                night(runs, day, "oops", force=True)
    assert evalbatch.sql("select count_if(passed), count(*) from results", runs).row(0) == (10, 10)
    assert night(runs, 3, "oops").gates[0].detail.endswith("was 100.0% (10 of 10)")
    night(runs, 2, "oops")
    assert len(sizes_below(runs / "2")) == 6


def test_an_old_run_is_pruned_in_the_store(runs, put):
    for path in (old := FIXTURES / "stored/v1/run").rglob("*.*"):
        put(f"{runs.name}/old/{path.relative_to(old).as_posix()}", path.read_bytes())
    evalbatch.prune(runs, older_than="0d", to="counts")
    assert (sorted(sizes_below(runs / "old")), evalbatch.open_run(runs).summary().passed) == (
        ["run.json", "tallies.parquet"],
        1,
    )


def test_the_workflow_of_the_nightly_page(runs, put, cli, monkeypatch):
    suite, workflow = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/nightly.md").read_text("utf-8"), re.DOTALL)
    steps = YAML(typ="safe", pure=True).load(workflow)["jobs"]["score"]["steps"]
    lines = [line for step in steps for line in step.get("run", "").splitlines() if line.startswith("evalbatch")]
    monkeypatch.setenv("LOGS", f"{runs}-logs")
    monkeypatch.setenv("RUNS", runs)

    def job(day, reply):
        line = b'{"output_text": "%s"}\n' % reply
        put(f"{runs.name}-logs/day=2026-03-{day:02}/hour=00/part-0.jsonl", line * 10)
        Path(f"../worker-{day}").mkdir(exist_ok=True)
        monkeypatch.chdir(f"../worker-{day}")
        Path("suite.yaml").write_text(suite)
        return [cli(*shlex.split(os.path.expandvars(line.partition(" >> ")[0]))[1:]) for line in lines]

    Path("start").mkdir()
    monkeypatch.chdir("start")
    assert [step.code for step in job(1, b"{}")] == [0, 0, 0, 0]
    job(19, b"{}")
    score, summary, *rest = job(20, b"oops")
    assert [step.code for step in (score, summary, *rest)] == [1, 0, 0, 0]
    assert re.findall(r"(?m)^2026-\S+", score.out) == ["2026-03-20"]
    assert "2 of 4 gates failed" in summary.out
    assert b"2 of 4 gates failed" in (runs / "report.html").read_bytes()
    assert evalbatch.open_run(runs / "2026-03-01").stored.manifest.store == "verdicts"


def test_a_second_job_on_the_same_work_removes_nothing_that_the_first_reads(runs):
    path = write_jsonl("log.jsonl", [{"reply": "{}"}])
    first, _ = (evalbatch.run(SUITE, path, out=runs / "1", force=True) for _ in range(2))
    first.stored.drop_downloads()
    assert (first.summary().passed, first.results.collect().height) == (1, 1)


def test_other_written_files(runs, cli):
    write_jsonl("log.jsonl", [{"reply": "{}"}] * 3)
    assert cli("init", "log.jsonl", "--out", runs / "suite.yaml").code == 0
    assert "--force" in cli("init", "log.jsonl", "--out", runs / "suite.yaml").err
    Path("suite.yaml").write_bytes((runs / "suite.yaml").read_bytes())
    assert cli("run", "suite.yaml", "--junit", runs / "gates.xml").code == 0
    assert (runs / "gates.xml").read_bytes().startswith(b"<?xml")
    assert cli("run", "suite.yaml", "gone.jsonl", "--junit", runs / "gates.xml").code == 2
    assert not (runs / "gates.xml").exists()
