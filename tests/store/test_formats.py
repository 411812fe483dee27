"""What earlier versions stored still opens. The fixtures are never rewritten."""

import shutil
from pathlib import Path

import pytest

import evalbatch
from evalbatch.analysis.database.connection import named_queries
from evalbatch.analysis.database.views import VIEWS
from evalbatch.judge.calibration import require_calibration
from tests.helpers import FIXTURES


@pytest.fixture(autouse=True)
def _stored(_own_folder):
    shutil.copytree(FIXTURES / "stored/v1", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_run(version):
    run = evalbatch.open_run(FIXTURES / "stored" / version / "run")
    assert run.results.select("id", "outcome", "points").collect().rows() == [
        ("1", "ok", 2),
        ("2", "ok", 1),
        ("3", "ok", 0),
        ("replies.jsonl:4", "unreadable", 0),
        ("4", "missing", 0),
    ]
    assert run.sql("select reason from failures where id = '2'").item() == 'label is "b", expected "a"'
    assert run.sql("select raw from rejects").item() == '{"id": 4, "re'
    assert ("a", "b", 1) in run.sql("confusion").select("expected", "got", "rows").rows()
    assert all("run" in run.sql(name).columns for name in named_queries())
    assert ([gate.status for gate in run.gates], run.summary().passed) == (["passed"], 1)
    assert evalbatch.compare(run, evalbatch.run("suite.yaml", baseline=run)).overall.regressed == 0
    assert "1 of 5 rows passed" in evalbatch.report(run, out="report.html").read_text("utf-8")


@pytest.mark.parametrize(("level", "replies"), [("failures", 2), ("verdicts", 0), ("counts", None)])
def test_a_pruned_run(level, replies):
    run = evalbatch.open_run(FIXTURES / "stored/v3" / level)
    assert (run.summary().passed, run.summary().rows) == (1, 5)
    assert replies is None or run.sql("select count(reply) from results").item() == replies
    assert evalbatch.run("suite.yaml", baseline=run).gates[0].baseline == 0.2


@pytest.mark.parametrize("view", [view for view in VIEWS if view not in ("runs", "failure_details")])
def test_a_view_is_the_same_for_each_format(view):
    old, new = (FIXTURES / "stored" / version / "run" for version in ("v1", "v2"))
    # Format 1 counted unreadable rows under the null value of each segment.
    alike = "segment is null or value is not null" if view == "tallies" else "true"
    # A reason's wording may change, and so may an interval's last digit.
    columns = "columns(lambda name: name not in ('run', 'reason', 'low', 'high'))"
    query = f"select {columns} from {view} where {alike} order by all"
    assert evalbatch.sql(query, old).equals(evalbatch.sql(query, new))
    assert evalbatch.sql(query, [old, new]).height == 2 * evalbatch.sql(query, old).height


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_scorecard(version):
    baseline = FIXTURES / "stored" / version / "scores.yaml"
    assert evalbatch.scorecard_check("suite.yaml").ok
    assert evalbatch.scorecard_check("suite.yaml", baseline=baseline).ok
    shutil.copy(baseline, "scores.yaml")
    assert evalbatch.scorecard_check("suite.yaml").ok
    assert "was 20.0% (1 of 5)" in evalbatch.scorecard_update("suite.yaml").summary.gates[0].detail


def test_calibration():
    assert require_calibration("polite", evalbatch.load_suite("judged.yaml").rules[1].check).agreement == 0.9


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("run/run.json", ["summary", "run"]),
        ("scores.yaml", ["scorecard", "check", "suite.yaml"]),
        ("polite.json", ["run", "judged.yaml"]),
    ],
)
def test_a_newer_format_asks_for_an_upgrade(file, command, cli):
    Path(file).write_text(
        Path(file)
        .read_text()
        .replace('format_version": 1', 'format_version": 99')
        .replace("format_version: 1", "format_version: 99")
    )
    result = cli(*command)
    assert (result.code, "Upgrade evalbatch" in result.err) == (2, True)
