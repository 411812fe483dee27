import json
from datetime import date

import polars as pl
import pytest

import evalbatch
from evalbatch.logs.messages import read_messages
from evalbatch.values.turns import MESSAGES, TOOL_CALLS
from tests.helpers import one_rule, public, read_jsonl, run_records

ANY_TEXT = {"check": "length", "min": 0}
ARGUMENTS = {"litres": 1}
WRITTEN = '{"litres":1}'
BOIL = {"name": "boil", "arguments": WRITTEN}
BOILED = {**BOIL, "failed": False}


def turn(role, text, *calls):
    return {"role": role, "text": text, "tool_calls": list(calls)}


def say(role, content, **others):
    return {"role": role, "content": content, **others}


def constructed(name, **kwargs):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", name], "kwargs": kwargs}


TURNS = [turn("user", "Tea?"), turn("assistant", None, BOILED), turn("tool", "hot"), turn("assistant", "Ready.")]
LANGCHAIN = [
    {"type": "human", "content": "Tea?"},
    {
        "type": "ai",
        "content": [{"type": "tool_use", "name": "boil", "input": ARGUMENTS}],
        "tool_calls": [{"name": "boil", "args": ARGUMENTS, "type": "tool_call"}],
    },
    {"type": "tool", "content": "hot", "tool_call_id": "c"},
    {"type": "ai", "content": "Ready.", "tool_calls": []},
]
DIALECTS = {
    "chat": [
        say("user", "Tea?"),
        say("assistant", None, tool_calls=[{"id": "c", "type": "function", "function": BOIL}]),
        say("tool", "hot", tool_call_id="c"),
        say("assistant", "Ready."),
    ],
    "with a logger's own keys": [
        say("user", "Tea?", timestamp=1, name="guest"),
        say("assistant", None, tool_calls=[{"function": BOIL}], usage={"tokens": 2}, function_call=None),
        say("tool", "hot", error=None),
        say("assistant", "Ready.", annotations=[]),
    ],
    "calls under another key": [
        say("user", "Tea?"),
        say("assistant", None, toolInvocations=[{"toolName": "boil", "args": ARGUMENTS}]),
        say("tool", "hot", tool_call=BOIL),
        say("assistant", "Ready."),
    ],
    "hermes": [
        {"from": "human", "value": "Tea?"},
        {"from": "gpt", "value": f"<tool_call>\n{json.dumps(BOIL)}\n</tool_call>\n"},
        {"from": "tool", "value": "hot"},
        {"from": "gpt", "value": "Ready."},
    ],
    "functions": [
        say("Human", "Tea?"),
        say("AI", None, function_call=BOIL),
        say("function", "hot"),
        say("AGENT", "Ready.", reasoning_content="Hm."),
    ],
    "responses": [
        say("user", [{"type": "input_text", "text": "Tea?"}], type="message"),
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "function_call", "call_id": "c", **BOIL},
        {"type": "function_call_output", "call_id": "c", "output": "hot"},
        say("assistant", [{"type": "output_text", "text": "Ready."}], type="message"),
    ],
    "anthropic": [
        say("user", "Tea?"),
        say(
            "assistant",
            [{"type": "thinking", "thinking": "Hm."}, {"type": "tool_use", "name": "boil", "input": ARGUMENTS}],
        ),
        say("user", [{"type": "tool_result", "content": [{"type": "text", "text": "hot"}]}]),
        say("assistant", [{"type": "text", "text": "Rea"}, {"type": "text", "text": "dy."}]),
    ],
    "gemini": [
        {"parts": [{"text": "Tea?"}]},
        {
            "role": "model",
            "parts": [{"text": "Hm.", "thought": True}, {"functionCall": {"name": "boil", "args": ARGUMENTS}}],
        },
        {"role": "user", "parts": [{"function_response": {"name": "boil", "response": "hot"}, "text": None}]},
        {"role": "model", "parts": [{"text": "Ready.", "thoughtSignature": "x"}]},
    ],
    "converse": [
        say("user", [{"text": "Tea?"}, {"cachePoint": {"type": "default"}}]),
        say("assistant", [{"reasoningContent": {}}, {"toolUse": {"name": "boil", "input": ARGUMENTS}}]),
        say("user", [{"toolResult": {"content": [{"text": "hot"}]}}]),
        say("assistant", [{"text": "Ready."}]),
    ],
    "langchain": LANGCHAIN,
    "messages_to_dict": [{"type": each["type"], "data": each} for each in LANGCHAIN],
    "constructors": [
        constructed("HumanMessage", content="Tea?"),
        constructed("AIMessageChunk", content=[], additional_kwargs={"tool_calls": [{"function": BOIL}]}),
        constructed("ToolMessage", content="hot"),
        ["ai", "Ready."],
    ],
    "sharegpt": [
        {"from": "human", "value": "Tea?"},
        {"from": "function_call", "value": json.dumps({"name": "boil", "arguments": ARGUMENTS})},
        {"from": "observation", "value": "hot"},
        {"from": "gpt", "value": "Ready."},
    ],
    "pydantic-ai": [
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Tea?"}]},
        {"kind": "response", "parts": [{"part_kind": "tool-call", "tool_name": "boil", "args": WRITTEN}]},
        {"kind": "request", "parts": [{"part_kind": "tool-return", "tool_name": "boil", "content": "hot"}]},
        {
            "kind": "response",
            "parts": [{"part_kind": "thinking", "content": "Hm."}, {"part_kind": "text", "content": "Ready."}],
        },
    ],
    "adk": [
        {"author": "user", "content": {"role": "user", "parts": [{"text": "Tea?"}]}},
        {"author": "cook", "actions": {"state_delta": {"pot": 1}}},
        {
            "author": "cook",
            "content": {"role": "model", "parts": [{"function_call": {"name": "boil", "args": ARGUMENTS}}]},
        },
        {"author": "cook", "content": {"role": "user", "parts": [{"function_response": {"response": "hot"}}]}},
        {"author": "cook", "content": {"role": "model", "parts": [{"text": "Ready."}]}},
    ],
    "stored": TURNS,
}


def suite(rule=ANY_TEXT, segments=(), **source):
    return one_rule(rule, input={"format": "messages", **source}, segments=list(segments))


def read(*transcripts):
    return run_records(suite(), [{"messages": each} for each in transcripts]).results.collect()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_turns(dialect):
    rows = read(*(written(DIALECTS[dialect]) for written in (list, json.dumps, repr)))
    assert (rows["messages"].dtype, rows["tool_calls"].dtype) == (MESSAGES, TOOL_CALLS)
    assert (
        rows.select("messages", "tool_calls", "prompt", "last_role", "reply", "outcome").rows()
        == [(TURNS, [BOILED], "Tea?", "assistant", "Ready.", "ok")] * 3
    )


@pytest.mark.parametrize("kind", ["csv", "parquet", "structs"])
def test_a_transcript_in_a_cell(kind):
    good, bad = DIALECTS["chat"], [say("wizard", "Hi")]
    if kind == "structs":
        pl.read_json(json.dumps([{"chat": good}, {"chat": bad}]).encode()).write_parquet(path := "in.parquet")
    else:
        getattr(pl.DataFrame({"chat": [json.dumps(good), json.dumps(bad)]}), f"write_{kind}")(path := f"in.{kind}")
    run = evalbatch.run(suite(messages="chat"), path)
    rows = run.results.collect()
    assert rows["messages"].to_list() == [TURNS, None]
    assert "chat" not in rows.columns
    assert "wizard" in run.sql("select raw from rejects").item()


def test_what_is_no_ones_words_is_passed_over():
    asides = [
        say("tool", {"type": "function", "function": {"name": "boil", "parameters": {}}}),
        {"author": "cook", "partial": True, "content": {"role": "model", "parts": [{"text": "Rea"}]}},
    ]
    blocks = [{}, {"text": None}, {"kind": "image-url", "url": "a.png"}, {"type": "mcp_tool_listing", "tools": ["a b"]}]
    [messages] = read([*asides, say("assistant", [*blocks, "Ready."])])["messages"].to_list()
    assert messages == [turn("assistant", "Ready.")]


def test_results_and_text_in_one_message_are_turns_in_order():
    blocks = [{"type": "tool_result", "content": "a"}, {"type": "tool_result", "content": [{"n": 1}]}]
    row = read([say("user", "Tea?"), say("assistant", "Yes."), say("user", [*blocks, {"type": "text", "text": "b"}])])
    assert row["messages"][0].to_list()[2:] == [turn("tool", "a"), turn("tool", '[{"n":1}]'), turn("user", "b")]
    assert row.select("prompt", "last_role", "reply").row(0) == ("Tea?", "user", "Yes.")


def test_arguments_that_are_not_json_are_kept():
    call = {"name": "boil", "arguments": '{"litres": '}
    rows = read([say("assistant", None, tool_calls=[{"function": call}])], [say("ai", "", invalid_tool_calls=[call])])
    assert rows.select("tool_calls", "outcome").rows() == [([{**call, "failed": None}], "tool_call")] * 2


@pytest.mark.parametrize(
    ("transcript", "reason"),
    [
        ([say("user", "a"), say("narrator", "b")], "in turn 2, the role 'narrator' is not known"),
        ([{"content": "a"}], "there is no role"),
        ([None], "there is no role"),
        ([{"role": "assistant", "utterance": "a"}], "there is no content"),
        ([{"role": "assistant"}], "there is no content"),
        ([say("assistant", {"reasoning": "a", "answer": "b"})], "an unknown shape"),
        ([say("assistant", {"response": "a"})], "an unknown shape"),
        ([say("assistant", 7)], "an unknown shape"),
        (
            [say("assistant", [{"type": "text", "text": "a"}, {"type": "smell", "content": "b"}])],
            "the unknown type 'smell'",
        ),
        ([say("assistant", "a", tool_calls=[{"function": {"arguments": "{}"}}])], "a tool call has no name"),
        ([{"from": "function_call", "value": '{"name": "boil"'}], "a tool call has no name"),
        ('[{"role": "user", "cont', "not a list of turns"),
        (None, "messages"),
    ],
)
def test_what_is_not_understood_is_unreadable(transcript, reason):
    run = run_records(suite(), [{"messages": transcript}, {"messages": TURNS}])
    assert run.results.collect()["outcome"].to_list() == ["unreadable", "ok"]
    assert reason in run.sql("select reason from rejects").item()


def test_a_record_keeps_its_own_columns():
    own = {"model": "m", "timestamp": "2026-03-02T23:30:00-02:00", "latency_ms": 12, "input_tokens": 5, "team": "a"}
    taken = {name: f"own {name}" for name in ("reply", "outcome", "messages", "tool_calls", "prompt", "last_role")}
    run = run_records(suite(messages="log.turns"), [{**own, **taken, "log": {"turns": TURNS, "n": 1}}])
    row = run.results.collect().row(0, named=True)
    assert {name: row[name] for name in own} == own
    assert {name: row[f"input_{name}"] for name in taken} == taken
    assert (row["day"], row["reply"], row["prompt"]) == (date(2026, 3, 3), "Ready.", "Tea?")
    assert json.loads(row["log"]) == {"turns": None, "n": 1}


def test_standard_columns_and_paths_into_the_transcript_resolve():
    named = suite(segments=["model", "day", "finish_reason"], columns={"first": "messages[0].content"})
    rows = run_records(named, [{"messages": DIALECTS["chat"]}]).results.collect()
    assert rows.select("first", "model", "messages").row(0) == ("Tea?", None, TURNS)
    assert "input_messages" not in rows.columns


def test_real_conversations():
    path = public("tau_airline") / "trajectories.jsonl"
    expected = [
        [
            turn(
                each["role"],
                each["content"],
                *({**call["function"], "failed": False} for call in each.get("tool_calls") or ()),
            )
            for each in record["traj"]
        ]
        for record in read_jsonl(path)
    ]
    assert evalbatch.run(suite(messages="traj"), path).results.collect()["messages"].to_list() == expected


@pytest.mark.parametrize("key", ["tool_calls", "toolCalls", "function_call", "function_calls", "tool_use"])
def test_a_call_beside_plain_text_is_never_passed_over(key):
    [said] = read_messages(json.dumps([say("assistant", "One moment.", **{key: [BOIL]})]))
    assert (said.content, [call.function.name for call in said.tool_calls]) == ("One moment.", ["boil"])


@pytest.mark.parametrize(
    ("others", "names"),
    [
        ({"tool_calls": [BOIL], "function_call": {"name": "pour"}}, ["boil", "pour"]),
        ({"tool_calls": [BOIL, BOIL], "function_call": BOIL}, ["boil", "boil"]),
        ({"parts": [{"type": "tool-invocation", "toolInvocation": {"toolName": "boil"}}]}, ["boil"]),
        ({"parts": [{"type": "tool-readFile", "toolCallId": "c", "input": {}}]}, ["readFile"]),
        ({"parts": [{"type": "dynamic-tool", "toolCallId": "c", "toolName": "boil"}]}, ["boil"]),
    ],
)
def test_calls_are_gathered_from_every_place_in_a_message(others, names):
    [said] = read_messages(json.dumps([say("assistant", "One moment.", **others)]))
    assert [call.function.name for call in said.tool_calls] == names


@pytest.mark.parametrize(
    "rule",
    [
        {"check": "tool_calls", "mode": "none"},
        {"check": "tool_calls", "max_calls": 5},
        {"check": "not", "of": {"check": "tool_calls", "names": "boil"}},
    ],
)
def test_a_result_with_no_call_that_can_be_read_is_not_taken_for_no_calls(rule):
    in_the_text = [
        say("user", "Tea?"),
        say("assistant", "<functioncall> boil"),
        say("tool", "hot"),
        say("ai", "Ready."),
    ]
    none = [say("user", "Tea?"), say("assistant", "No.")]
    run = run_records(one_rule(rule, input={"format": "messages"}), [{"messages": in_the_text}, {"messages": none}])
    assert run.sql("select rule_r, tool_calls from results order by source_line").rows() == [(False, None), (True, [])]
    assert run.sql("select reason from failures").item().endswith("no call that can be read")


def test_a_line_may_be_the_bare_transcript():
    rows = run_records(suite(), [DIALECTS["chat"], {"messages": DIALECTS["chat"]}]).results.collect()
    assert rows["messages"].to_list() == [TURNS, TURNS]


def test_every_dialect_reads_the_same_once_the_common_type_is_tried():
    records = [{"n": n, "messages": DIALECTS["chat"]} for n in range(1000)]
    records += [{"messages": each, "late": name} for name, each in DIALECTS.items()]
    rows = run_records(suite(), records).results.collect()
    assert rows["messages"].to_list() == [TURNS] * len(records)
    assert rows["late"].drop_nulls().to_list() == list(DIALECTS)
