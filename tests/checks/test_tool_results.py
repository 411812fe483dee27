"""`tool_calls` on calls that failed, turns with several calls, lists in any order, and a request's own tools."""

import json

import pytest

import evalbatch
from tests.helpers import FIXTURES, one_rule, read_jsonl, reasons, run_records


@pytest.mark.parametrize("case", read_jsonl(FIXTURES / "conversation-cases.jsonl"), ids=lambda case: case["name"])
def test_a_case(case):
    run = run_records(one_rule(case["rule"], input=case["input"]), [case["record"]])
    assert run.results.collect()["rule_r"].to_list() == [case["verdict"]]


def call(name, failed=None, **arguments):
    return {"name": name, "arguments": arguments, "failed": failed}


def why(rule, calls, **columns):
    listed = {name: [value] for name, value in columns.items()}
    return reasons({"check": "tool_calls", **rule}, ["text"], tool_calls=[calls], **listed)[0]


FAILED, RETRIED = [call("pay", True, n=1)], [call("pay", True, n=1), call("pay", False, n=1)]
PAY = [{"name": "pay", "arguments": {"n": 1}}]


@pytest.mark.parametrize(
    ("rule", "calls", "reason"),
    [
        ({}, FAILED, "call 1 of pay as expected, but it failed"),
        ({"names": ["pay"]}, FAILED, "but it failed"),
        ({"names": ["pay", "go"], "mode": "any"}, FAILED, "but it failed"),
        ({"names": ["pay"], "ordered": True}, FAILED, "but it failed"),
        ({"calls": PAY}, FAILED, "but it failed"),
        ({"calls": PAY, "mode": "any"}, FAILED, "none of the calls"),
        ({"calls": PAY}, RETRIED, None),
        ({"names": ["pay"]}, RETRIED, None),
        ({"names": ["pay"], "mode": "none"}, FAILED, "forbidden call 1"),
        ({"calls": PAY, "mode": "none"}, FAILED, "forbidden call 1"),
        ({"calls": PAY, "mode": "none", "ignore_failed": True}, FAILED, None),
        ({"calls": PAY, "mode": "exact"}, RETRIED, "extra call 1"),
        ({"calls": PAY, "mode": "exact", "ignore_failed": True}, RETRIED, None),
        ({"max_repeats": 1}, RETRIED, "2 calls of pay"),
        ({"max_calls": 1, "ignore_failed": True}, RETRIED, None),
        ({"max_failed": 0}, RETRIED, "1 of its calls failed, expected at most 0: the first is call 1 of pay"),
        ({"max_failed": 0, "ignore_failed": True}, RETRIED, "1 of its calls failed"),
        ({"max_failed": 1}, RETRIED, None),
        ({"max_failed": 0}, [], None),
        ({"max_failed": 0, "only": "go"}, FAILED, None),
        ({"requires": {"go": "pay"}}, [*FAILED, call("go")], "call 2 of go after pay had only failed"),
        ({"requires": {"go": "pay"}}, [*RETRIED, call("go")], None),
        ({"requires": {"pay": "go"}}, FAILED, "before any call of go"),
    ],
)
def test_a_failed_call_meets_nothing_and_still_counts(rule, calls, reason):
    found = why(rule, calls)
    assert found is None if reason is None else reason in found


def test_the_calls_of_one_logged_response_are_one_turn():
    calls = [{"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in ("ask", "pay")]
    body = {"choices": [{"message": {"role": "assistant", "tool_calls": calls}, "finish_reason": "tool_calls"}]}
    run = run_records(one_rule({"check": "tool_calls", "requires": {"pay": "ask"}}, input={"format": "openai"}), [body])
    assert "in the same turn as ask" in run.sql("select reason from failures").item()


@pytest.mark.parametrize(
    ("unordered", "tags", "reason"),
    [
        (["items", "items[*].tags"], [2, 1], None),
        (["items"], [1, 2], None),
        (["items"], [2, 1], "other arguments: items is"),
        (["items", "items[*].tags"], [2, 1, 1], "other arguments: items is"),
        (["items[*].tags"], [1, 2], "other arguments: items[0]"),
    ],
)
def test_only_the_lists_that_are_named_may_be_in_any_order(unordered, tags, reason):
    rule = {"calls": [call("buy", items=[{"tags": [1, 2]}, {"tags": [1, 3]}])], "unordered": unordered}
    found = why(rule, [call("buy", items=[{"tags": [1, 3]}, {"tags": tags}])])
    assert found is None if reason is None else reason in found


SCHEMA = {"type": "object", "properties": {"id": {"type": ["integer", "null"]}}, "required": ["id"]}
GEMINI = {"type": "OBJECT", "properties": {"id": {"type": "INTEGER", "nullable": True}}, "required": ["id"]}
TOOLS = {
    "chat": [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}],
    "responses": [{"type": "web_search_preview"}, {"type": "function", "name": "find", "parameters": SCHEMA}],
    "anthropic": [{"name": "find", "input_schema": SCHEMA}],
    "gemini": [{"functionDeclarations": [{"name": "find", "parameters": GEMINI}]}, {"googleSearch": {}}],
    "gemini_sdk": [{"function_declarations": [{"name": "find", "parameters": GEMINI | {"any_of": None}}], "x": None}],
    "bedrock": {"tools": [{"toolSpec": {"name": "find", "inputSchema": {"json": SCHEMA}}}], "toolChoice": {}},
    "mcp": [{"name": "find", "inputSchema": SCHEMA}],
    "as_text": json.dumps([json.dumps({"name": "find", "parameters": SCHEMA})]),
}


@pytest.mark.parametrize("provider", TOOLS)
def test_a_providers_list_of_tools(provider):
    made = [[call("find", id=1)], [call("find", id=None)], [], [call("find", id="1")], [call("seek", id=1)]]
    rows = [{"reply": "a", "tool_calls": json.dumps(calls), "tools": TOOLS[provider]} for calls in made]
    scored = evalbatch.score(rows, one_rule({"check": "tool_calls", "arguments": {"column": "tools"}}))
    assert scored["rule_r"].to_list() == [True, True, True, False, False]


def test_tools_without_a_schema_and_rows_without_tools():
    tools = [{"type": "web_search_preview"}, {"type": "custom", "name": "shell"}]
    assert why({"arguments": tools}, [call("web_search"), {"name": "shell", "arguments": "ls -l"}]) is None
    assert "call 1 of find, which is not among the tools" in why({"arguments": tools}, [call("find")])
    rule = {"check": "tool_calls", "arguments": {"column": "tools"}}
    found = reasons(rule, ["a"] * 4, tool_calls=[[], *[[call("find")]] * 3], tools=[None, None, [], [7]])
    assert found[0] is None
    assert all(part in reason for part, reason in zip(("is null", "not among", "no usable"), found[1:], strict=True))
    with pytest.raises(evalbatch.SuiteError, match="the tool find has no usable JSON Schema"):
        why({"arguments": [{"name": "find", "parameters": {"type": "thing"}}]}, [])
