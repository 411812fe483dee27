"""Ad-hoc SQL, and what the examples in docs/results.md leave behind."""

import io
import re
import shlex
import shutil

import duckdb
import pytest

import evalbatch
from tests.helpers import ROOT, one_rule, read_jsonl, run_records


@pytest.fixture
def run():
    gates = [{"min_pass_rate": 0.9}, {"metric": "slowest", "max": 5}, {"max_drop": 0.1}]
    suite = one_rule({"check": "json"}, metrics={"slowest": "max(ms)"}, gates=gates)
    base = run_records(suite, [{"reply": "1", "ms": 1}])
    records = [{"reply": reply, "ms": at, "meta": {"sdk": f"4.{at}"}} for at, reply in enumerate("1x1y")]
    return run_records(suite, records, baseline=base)


def test_the_view_of_gates(run):
    assert run.sql("select gate from gates")["gate"].to_list() == [gate.name for gate in run.gates]
    assert run.sql('select status, figure, "limit", baseline from gates').rows() == [
        ("failed", 0.5, 0.9, None),
        ("passed", 3, 5, None),
        ("failed", 0.5, 0.1, 1),
    ]
    assert run_records(one_rule({"check": "json"}), [{"reply": "1"}]).sql("from gates").is_empty()


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize(
    ("query", "code", "said"),
    [(b"\xef\xbb\xbf-- rows\r\nselect count(*) + 38 from results;\r\n", 0, "42"), (b" \n", 2, "no query on stdin")],
)
def test_a_query_from_stdin(cli, monkeypatch, query, code, said):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(query)))
    result = cli("sql", "-")
    assert result.code == code
    assert said in result.out + result.err


def test_failures_where(cli, run):
    assert run.failures(where="meta.sdk = '4.3' or ms = 0 -- a passing row")["reply"].to_list() == ["y"]
    assert "1 of 1 failing row." in cli("failures", "--where", "ms < 2").out
    wrong = cli("failures", "--where", "nope = 1")
    assert (wrong.code, '"nope" not found' in wrong.err) == (2, True)


def test_the_examples_write_a_database_and_a_regression_set(cli):
    shutil.copytree(ROOT / "data" / "shop", "data/shop")
    for line in re.findall(r"(?m)^\$ evalbatch (.*)", (ROOT / "docs" / "results.md").read_text("utf-8")):
        assert cli(*shlex.split(line)).code == 0
    with duckdb.connect("bi.duckdb") as database:
        assert database.sql("select count(*), count_if(not rule_label) from results").fetchall() == [(360, 61)]
    cases = read_jsonl("regressions.jsonl")
    assert [case["id"] for case in cases] == evalbatch.open_run().failures("label")["id"].to_list()
    assert all(case["message"] and case["want"] for case in cases)
