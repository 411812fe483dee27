"""Formats and checks that live outside the package."""

import os
from datetime import datetime
from pathlib import Path

import pytest

import evalbatch
from evalbatch.extend import ValueCheck
from tests.helpers import cli_process, one_rule, run_records, write_jsonl, write_suite

ANY_TEXT = {"check": "length", "min": 0}
ASKED = [{"role": "user", "content": "Tea?"}]


def rows_of(read, records, **source):
    return run_records(one_rule(ANY_TEXT, input={"format": read, **source}), records).results.collect()


def test_a_function_gives_a_row_for_each_call_that_it_yields():
    def read(record):
        for text in record["texts"]:
            yield {"reply": text, "finish_reason": record["why"], "team": {"n": 1}, "timestamp": datetime(2026, 3, 2)}

    records = [{"texts": ["a", "b"], "why": "stop"}, {"texts": []}, {"texts": ["c"], "why": "length"}, {}]
    run = run_records(one_rule(ANY_TEXT, input={"format": read}), records)
    assert run.sql("select reply, outcome, team->>'n', day::text from results").rows() == [
        ("a", "ok", "1", "2026-03-02"),
        ("b", "ok", "1", "2026-03-02"),
        ("c", "truncated", "1", "2026-03-02"),
        (None, "unreadable", None, None),
    ]
    assert run.summary().filtered == 1
    assert run.sql("select reason from rejects").item().startswith("read raised KeyError: 'texts' (test_extend.py")


def test_a_function_may_hand_over_a_body_messages_or_calls():
    body = {"choices": [{"message": {"content": "a"}, "finish_reason": "length"}], "model": "m"}
    records = [
        {"body": body, "model": "mine", "messages": ASKED},
        {"messages": [*ASKED, {"from": "gpt", "value": "b"}]},
        {"messages": ASKED, "reply": "c"},
        {"tool_calls": [{"name": "boil", "arguments": {}}]},
        {"reply": "d", "outcome": "error"},
        {"body": {"odd": 1}},
    ]
    rows = rows_of(lambda record: [record], records)
    assert rows.select("reply", "outcome", "model", "prompt").rows() == [
        ("a", "truncated", "mine", "Tea?"),
        ("b", "ok", None, "Tea?"),
        ("c", "ok", None, "Tea?"),
        (None, "tool_call", None, None),
        (None, "error", None, None),
        (None, "unreadable", None, None),
    ]
    assert rows["messages"].list.len().to_list()[:3] == [2, 2, 2]


def test_a_functions_calls_can_be_grouped():
    records = [{"chat": 1, "reply": "a", "input_tokens": 2}, {"chat": 1, "reply": "b", "input_tokens": 3}]
    rows = evalbatch.score(records, one_rule(ANY_TEXT, input={"format": lambda record: record, "group_by": "chat"}))
    assert rows.select("id", "reply", "input_tokens", "model_calls").rows() == [("1", "b", 5, 2)]


def test_an_edit_of_the_formats_file_changes_the_suite():
    hashes = set()
    for text in "ab":
        Path("mine.py").write_text(f"def read(record):\n    yield {{'reply': '{text}'}}\n", "utf-8")
        hashes.add(evalbatch.load_suite(one_rule(ANY_TEXT, input={"format": "mine:read"})).hash())
    assert len(hashes) == 2


def test_a_check_cannot_take_the_name_of_another():
    with pytest.raises(evalbatch.SuiteError, match="'pii' is taken"):

        class Mine(ValueCheck):
            name = "pii"


PACKAGE = """
from evalbatch.extend import Problem, ValueCheck

class Calm(ValueCheck):
    name = "calm"

    def examine(self, inputs):
        return inputs.each_row(lambda text: Problem("shouts") if text.isupper() else None)

def read(record):
    yield {"reply": record["said"]}
"""


@pytest.mark.parametrize(
    ("format_name", "said"), [("acme", "1 of 2 rows passed"), ("otel", "'otel', which the package acme")]
)
def test_an_installed_package_adds_a_check_and_a_format(format_name, said):
    info = Path("site/acme-1.0.dist-info")
    info.mkdir(parents=True)
    Path("site/acme.py").write_text(PACKAGE, "utf-8")
    (info / "METADATA").write_text("Name: acme\nVersion: 1.0\n", "utf-8")
    points = f"[evalbatch.checks]\ncalm = acme:Calm\n[evalbatch.formats]\n{format_name} = acme:read\n"
    (info / "entry_points.txt").write_text(points, "utf-8")
    write_jsonl("log.jsonl", [{"said": "Hello"}, {"said": "HELLO"}])
    write_suite("suite.yaml", **one_rule({"check": "calm"}, input={"path": "log.jsonl", "format": format_name}))
    result = cli_process("run", "suite.yaml", env=os.environ | {"PYTHONPATH": "site", "EVALBATCH_DEBUG": ""})
    assert said in result.stdout + result.stderr
