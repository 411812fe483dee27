"""What the command line prints when it stops with exit code 2."""

import json
from pathlib import Path

import pytest

from tests.helpers import files_holding, one_rule, write_jsonl, write_suite

SUITE = one_rule({"check": "length", "min": 2})


@pytest.mark.parametrize(
    ("arguments", "kind", "cause"),
    [
        (["run", "suite.json", "none.jsonl"], "input", "No input file at none.jsonl"),
        (["run", "wrong.json", "none.jsonl"], "suite", "rules"),
        (["run", "suite.json", "--nonsense"], "call", "--nonsense"),
        (["summary", "nowhere"], "call", "nowhere"),
    ],
)
def test_with_json_the_cause_is_json(cli, arguments, kind, cause):
    write_suite("suite.json", **SUITE)
    write_suite("wrong.json", rules=[])
    result = cli(*arguments, "--json")
    printed = json.loads(result.out)
    assert (result.code, printed["kind"]) == (2, kind)
    assert cause in printed["error"] and cause in result.err
    assert cli(*arguments).out == ""


@pytest.mark.parametrize(
    "url",
    [
        "postgres://ana:hunter2@127.0.0.1/chat",
        "s3://ana:hunter2/x@hunter2@logs/a.jsonl",
        "https://hunter2@127.0.0.1/a.jsonl",
        "https://127.0.0.1/a.jsonl?X-Amz-Signature=hunter2&part=1",
    ],
)
def test_a_password_in_a_url_is_never_echoed(cli, url):
    write_suite("suite.json", **SUITE, input={"path": url})
    for arguments in (
        ["run", "suite.json"],
        ["run", url],
        ["init", url],
        ["summary", url],
        ["summary", "a", url],
        [url],
    ):
        result = cli(*arguments, "--json")
        assert result.code == 2 and "hunter2" not in result.out + result.err
    assert cli("run", "suite.json", write_jsonl("a.jsonl", [{"reply": "Tea"}]), "--out", "run").code == 0
    assert files_holding("hunter2", "run") == []


def test_a_password_in_a_replys_url_is_masked(cli):
    write_jsonl("a.jsonl", [{"id": "db://ana:hunter2@a", "reply": "Use redis://:hunter2@localhost:6379 for that."}])
    cli("run", write_suite("suite.json", **one_rule({"check": "equals", "value": "No."})), "a.jsonl")
    cli("report", "--out", "report.html")
    printed = cli("failures").out
    assert "localhost" in printed and "hunter2" not in printed + Path("report.html").read_text()
