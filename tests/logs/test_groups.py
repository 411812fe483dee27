"""`input.group_by`: a row for each conversation."""

import json
import random
from itertools import permutations
from pathlib import Path

import polars as pl
import pytest

import evalbatch
from evalbatch.runner import joining
from tests.helpers import FIXTURES, one_rule, public, read_jsonl, write_jsonl

ANY_TEXT = {"check": "length", "min": 0}
NOON = 1772452800


def say(role, content, *calls, **others):
    listed = [{"id": name, "function": {"name": name.rstrip("12"), "arguments": "{}"}} for name in calls]
    return {"role": role, "content": content, **({"tool_calls": listed} if calls else {}), **others}


def span(second, kind, trace="t", seconds=1, failed=False, **attributes):
    return {
        "trace_id": trace,
        "span_id": f"{kind} {second}",
        "start_time": NOON + second,
        "end_time": NOON + second + seconds,
        "status": {"code": 2 if failed else 1},
        "attributes": {"gen_ai.operation.name": kind, **attributes},
    }


def call(second, history, answer, **others):
    messages = {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps([answer])}
    return span(second, "chat", **messages, **{"gen_ai.usage.input_tokens": 10}, **others)


def tool(second, name, result=None, **others):
    return span(second, "execute_tool", **{"gen_ai.tool.name": name, "gen_ai.tool.call.result": result}, **others)


def grouped(records, log_format="otel", group_by="trace_id", show=(), **source):
    suite = one_rule(ANY_TEXT, input={"format": log_format, "group_by": group_by, **source}, show=list(show))
    return evalbatch.run(suite, records if isinstance(records, str | Path) else write_jsonl("log.jsonl", records))


def only_row(*arguments, **options):
    [row] = grouped(*arguments, **options).results.collect().rows(named=True)
    return row


def turns(row):
    return [(turn["role"], turn["text"], *(call["name"] for call in turn["tool_calls"])) for turn in row["messages"]]


def calls(row):
    return [(call["name"], call["failed"]) for call in row["tool_calls"]]


ASKED, FINDS, FOUND = say("user", "Cancel it."), say("assistant", None, "find"), say("tool", "A1", tool_call_id="find")
CANCELS, DONE = say("assistant", "One moment.", "cancel"), say("assistant", "Done.")


def test_a_trace_is_one_row():
    records = [
        call(5, [ASKED, FINDS, FOUND], CANCELS),
        span(0, "invoke_agent", seconds=35, user="u1"),
        tool(3, "find", "the span's own spelling"),
        call(1, [ASKED], FINDS),
        tool(7, "cancel", "locked", failed=True),
    ]
    run = grouped(records, show=["user"])
    row = run.results.collect().row(0, named=True)
    assert turns(row) == [
        ("user", "Cancel it."),
        ("assistant", None, "find"),
        ("tool", "A1"),
        ("assistant", "One moment.", "cancel"),
        ("tool", "locked"),
    ]
    assert calls(row) == [("find", False), ("cancel", True)]
    figures = ("id", "reply", "outcome", "input_tokens", "model_calls", "latency_ms", "user")
    assert [row[name] for name in figures] == ["t", "One moment.", "tool_call", 20, 2, 35_000, "u1"]
    assert run.sql("select rows, joined, filtered from runs").row(0) == (1, 4, 0)


def test_a_trimmed_history_keeps_what_is_said_and_called_again():
    yes, sure = say("user", "Yes."), say("assistant", "Sure?")
    again, result = say("assistant", None, "find2"), say("tool", "A1", tool_call_id="find2")
    records = [
        call(1, [ASKED], FINDS),
        call(2, [ASKED, FINDS, FOUND], sure),
        call(3, [sure, yes], sure),
        call(4, [sure, yes], again),
        call(5, [say("system", "Earlier: the user wants to cancel."), again, result], DONE),
    ]
    row = only_row(records)
    said = [text or "call" for _, text, *_ in turns(row)]
    assert said[:8] == ["Cancel it.", "call", "A1", "Sure?", "Yes.", "Sure?", "Yes.", "call"]
    assert (said[9:], calls(row)) == (["A1", "Done."], [("find", False), ("find", False)])


def test_a_sub_agent_and_a_rewritten_history_add_their_own():
    rewritten = say("assistant", "I looked it up.", "find")
    records = [
        call(1, [ASKED], FINDS),
        call(2, [say("user", "Find A1.")], say("assistant", "Guaranteed.", "wipe")),
        call(3, [ASKED, rewritten, FOUND], DONE),
    ]
    row = only_row(records)
    assert [text for role, text, *_ in turns(row) if role == "assistant"] == [
        None,
        "Guaranteed.",
        "I looked it up.",
        "Done.",
    ]
    assert calls(row) == [("find", False), ("wipe", None)]


@pytest.mark.parametrize("times", [{"start_time": NOON}, {"start_time": None}])
def test_where_times_do_not_tell_the_histories_give_the_order(times):
    whole = [ASKED, FINDS, FOUND, CANCELS, say("tool", "ok", tool_call_id="cancel"), DONE]
    records = [
        call(at, whole[:at], whole[at], trace=str(order)) | times for order in permutations((1, 3, 5)) for at in order
    ]
    for row in grouped(records).results.collect().rows(named=True):
        assert ([text for _, text, *_ in turns(row)], row["reply"]) == ([each["content"] for each in whole], "Done.")


def test_a_call_is_one_though_a_request_or_a_span_gives_it_another_id():
    renamed = [say("assistant", None, "find2"), say("tool", "A1", tool_call_id="find2")]
    run = tool(2, "find", failed=True, **{"gen_ai.tool.call.id": "7"})
    row = only_row([call(1, [ASKED], FINDS), run, call(3, [ASKED, *renamed], DONE)])
    assert (len(turns(row)), calls(row)) == (4, [("find", True)])


def test_a_tools_span_counts_though_no_answer_is_recorded():
    wrapped = tool(3, "find") | {"parent_span_id": "execute_tool 2"}
    row = only_row([span(1, "chat"), tool(2, "find"), wrapped, tool(4, "find", failed=True), span(5, "chat")])
    assert (row["outcome"], row["messages"], calls(row)) == ("not_recorded", None, [("find", False), ("find", True)])


def test_an_answer_that_no_record_holds_leaves_the_conversation_in_doubt():
    hidden = [span(1, "chat"), call(2, [ASKED], DONE)]
    row = only_row(hidden)
    assert (row["reply"], row["messages"], row["tool_calls"]) == ("Done.", None, None)
    assert calls(only_row([span(1, "chat"), call(2, [ASKED, FINDS, FOUND], DONE)])) == [("find", False)]
    assert only_row([span(0, "chat"), span(1, "chat"), call(2, [ASKED, FINDS, FOUND], DONE)])["tool_calls"] is None


def test_groups_with_no_call_and_records_with_no_group():
    records = [
        span(1, "invoke_agent", "asked", **{"gen_ai.input.messages": [ASKED]}),
        span(1, "invoke_agent", "broke", failed=True),
        span(1, "retrieval", "index"),
        call(1, [ASKED], DONE, trace=None),
        call(2, [ASKED], DONE, trace=None),
    ]
    run = grouped(records)
    assert run.sql("select id, outcome from results").rows() == [
        ("asked", "no_reply"),
        ("broke", "no_reply"),
        ("chat 1", "ok"),
        ("chat 2", "ok"),
    ]
    assert run.sql("select joined, filtered from runs").row(0) == (0, 1)


def test_an_unreadable_record_fails_its_group():
    lines = [json.dumps(call(1, [ASKED], DONE, trace=trace)) for trace in ("torn", "odd", "whole")]
    lines += [json.dumps(call(2, [ASKED], DONE, trace="torn"))[:-40], json.dumps(call(2, [], 7, trace="odd"))]
    Path("log.jsonl").write_text("\n".join(lines), "utf-8")
    run = grouped("log.jsonl")
    assert run.sql("select id from results where passed").rows() == [("whole",)]
    reasons = dict(run.sql("select id, reason from failures").rows())
    assert (len(reasons), reasons["torn"][-11:], reasons["odd"][-11:]) == (4, "log.jsonl:4", "log.jsonl:5")


def test_a_turn_from_a_function_that_is_not_understood_fails_its_group():
    records = [{"c": 1, "turn": DONE}, {"c": 1, "turn": say("wizard", "Hi.")}, {"c": 2, "turn": DONE}]
    run = grouped(records, lambda record: {"chat": record["c"], "messages": record["turn"]}, "chat")
    assert run.sql("select id from results where passed").rows() == [("2",)]


def test_a_group_past_the_limit_is_an_unreadable_row(monkeypatch):
    monkeypatch.setattr(joining, "MAX_GROUP_BYTES", 3000)
    run = grouped([*(call(second, [ASKED], DONE, trace="long") for second in range(9)), call(1, [ASKED], DONE)])
    assert run.sql("select id, outcome from results").rows() == [("long", "unreadable"), ("t", "ok")]
    assert "larger than the limit" in run.sql("select reason from rejects").item()
    assert run.sql("select joined from runs").item() == 8


def test_a_key_that_no_record_has_is_a_mistake():
    with pytest.raises(evalbatch.InputError, match=r"group_by` names 'trace'.*Did you mean 'trace_id'"):
        grouped([call(1, [ASKED], DONE)], group_by="trace")


def test_a_table_of_turns():
    Path("turns.csv").write_text(
        "chat,datetime,role,content,cost\n"
        "7,2026-03-04 09:00:05,Clerk,At 06:40.,10\n"
        "8,2026-03-04 09:00:00,question,Hello?,\n"
        "7,2026-03-04 09:00:00,question,When?,\n",
        "utf-8",
    )
    suite = one_rule(
        {"check": "range", "column": "cost", "min": 9},
        input={"format": "messages", "group_by": "chat", "roles": {"question": "user", "*": "assistant"}},
    )
    first, second = evalbatch.run(suite, "turns.csv").results.collect().rows(named=True)
    assert turns(first) == [("user", "When?"), ("assistant", "At 06:40.")]
    assert (first["id"], first["latency_ms"], first["passed"], second["outcome"]) == ("7", 5000, True, "no_reply")


def test_transcripts_that_grow_give_each_turn_once():
    whole = [ASKED, FINDS, FOUND, DONE, say("user", "Thanks."), DONE]
    records = [{"meta": {"thread": 1}, "messages": whole[:end]} for end in (4, 2, 5, 6, 6)]
    row = only_row(records, "messages", "meta.thread")
    assert ([text for _, text, *_ in turns(row)], row["model_calls"]) == ([each["content"] for each in whole], 3)


def test_transcripts_of_one_exchange_each_keep_every_call():
    records = [{"c": 1, "messages": [say("user", asked), FINDS, FOUND, DONE]} for asked in ("Find it.", "Again.")]
    assert calls(only_row(records, "messages", "c")) == [("find", False)] * 2


@pytest.mark.parametrize(("name", "group_by"), [("claude-code.jsonl", "sessionId"), ("codex.jsonl", "source_file")])
def test_a_coding_agents_events(name, group_by):
    row = only_row(FIXTURES / "logs" / name, "messages", group_by)
    assert [turn[:1] + turn[2:] for turn in turns(row) if turn[0] != "system"] == [
        ("user",),
        ("assistant", "get_timetable"),
        ("tool",),
        ("assistant",),
    ]
    assert (row["outcome"], row["model_calls"]) == ("ok", 2)
    assert row["input_tokens"] == (60 if "claude" in name else None)


def test_codex_has_its_model_and_its_tokens_in_events_of_their_own():
    def counted(total, last):
        info = {"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": last}}
        return {"type": "event_msg", "payload": {"type": "token_count", "info": info}}

    snapshot = {"type": "ghost_snapshot", "ghost_commit": {"preexisting_untracked_files": ["My notes.txt"]}}
    records = [
        {"id": "s", "timestamp": None, "instructions": "Be brief."},
        {"type": "turn_context", "payload": {"model": "demo-1"}},
        *({"type": "response_item", "payload": each} for each in (ASKED, snapshot, DONE)),
        *(counted(*counts) for counts in [(10, 10), (10, 10), (30, 20)]),
    ]
    row = only_row(records, "messages", "source_file")
    assert (row["reply"], row["model"], row["input_tokens"]) == ("Done.", "demo-1", 30)


def test_claude_codes_own_words_are_no_reply():
    own = say("assistant", "No response requested.", model="<synthetic>")
    events = [*({"type": each["role"], "message": each} for each in (ASKED, DONE, own)), {"type": "tag", "tag": "a b"}]
    assert only_row([{"sessionId": 1, **each} for each in events], "messages", "sessionId")["reply"] == "Done."


@pytest.mark.parametrize(
    "words", [{"text": "Guaranteed."}, {"said": "It is guaranteed."}, {"payload": {"text": "Yes"}}]
)
def test_words_in_an_event_of_an_unknown_kind_fail_the_conversation(words):
    records = [{"session_id": 1, **each} for each in (ASKED, {"type": "bot_said", **words}, DONE)]
    records += [{"session_id": 2, **each} for each in (DONE, {"type": "heartbeat", "n": 1})]
    run = grouped(records, "messages", "session_id")
    assert run.sql("select id from results where passed").rows() == [("2",)]


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        (say("tool", "Error: no such order"), True),
        (say("tool", "no", is_error=True), True),
        (say("tool", "no", status="error"), True),
        (say("user", [{"part_kind": "tool-return", "content": "no", "outcome": "denied"}]), True),
        (say("tool", [{"type": "tool-result", "output": {"type": "execution-denied"}}]), True),
        (say("user", [{"type": "tool_result", "content": "no", "is_error": True}]), True),
        (say("user", [{"functionResponse": {"name": "find", "response": {"error": "no"}}}]), True),
        (say("user", [{"functionResponse": {"name": "find", "response": {"status": "failed"}}}]), False),
        (say("tool", "No Error here", error=None), False),
        (say("user", "Hello?"), None),
    ],
)
def test_a_call_failed_if_its_result_says_so(result, failed):
    suite = one_rule(ANY_TEXT, input={"format": "messages", "tool_error": "^Error"})
    row = evalbatch.score([{"messages": [ASKED, FINDS, result]}], suite).row(0, named=True)
    assert calls(row) == [("find", failed)]


def test_results_go_to_their_calls_by_id():
    results = [say("tool", "no", tool_call_id="b", error=True), say("tool", "yes", tool_call_id="a")]
    record = {"messages": [say("user", None, "mine"), say("tool", "x"), say("assistant", None, "a", "b"), *results]}
    row = evalbatch.score([record], one_rule(ANY_TEXT, input={"format": "messages"})).row(0, named=True)
    assert calls(row) == [("a", False), ("b", True)]


def test_the_tools_of_every_request_are_a_column():
    offered = [{"gen_ai.tool.definitions": json.dumps([{"name": name}])} for name in ("find", "cancel")]
    row = only_row([call(second, [ASKED], DONE, **each) for second, each in enumerate(offered)], show=["tools"])
    assert json.loads(row["tools"]) == [{"name": "find"}, {"name": "cancel"}]


def as_spans(name, messages):
    for at, message in enumerate(messages):
        if message["role"] == "assistant":
            yield call(at, messages[:at], message, trace=name)
        elif message["role"] == "tool":
            named = {"gen_ai.tool.call.id": message["tool_call_id"]}
            yield tool(at, message["name"], message["content"], trace=name, **named)


def as_turns(name, messages):
    return ({"trace_id": name, "timestamp": NOON + at, **message} for at, message in enumerate(messages))


@pytest.mark.parametrize(("log_format", "cut"), [("otel", as_spans), ("messages", as_turns)])
def test_real_conversations_cut_up_and_shuffled_get_the_verdicts_of_the_whole(log_format, cut):
    real = read_jsonl(public("tau_airline") / "trajectories.jsonl")
    # No span holds what a user says after the last answer.
    whole = {
        str(at): each["traj"][: -1 if each["traj"][-1]["role"] == "user" else None] for at, each in enumerate(real)
    }
    records = [record for name, messages in whole.items() for record in cut(name, messages)]
    random.Random(0).shuffle(records)
    for number in range(5):
        write_jsonl(f"log/{number}.jsonl", records[number::5])
    rules = [
        {"name": "known", "check": "tool_calls", "requires": {"book_*": "get_user_details"}},
        {"name": "few", "check": "tool_calls", "max_calls": 8, "max_repeats": 1, "max_failed": 0},
        {"name": "plain", "check": "forbids", "phrases": ["I apologize"], "every_turn": "assistant"},
    ]
    source = {"format": log_format, "group_by": "trace_id", "tool_error": "^Error"}
    found = evalbatch.run({"input": source, "rules": rules}, "log", batch_bytes=4_000_000).results.collect()
    source = {"format": "messages", "tool_error": "^Error"}
    expected = evalbatch.score(
        [{"id": name, "messages": each} for name, each in whole.items()], {"input": source, "rules": rules}
    )
    columns = pl.col("id", "reply", "messages", "tool_calls", "^rule_.*$")
    assert found.select(columns).sort("id").rows() == expected.select(columns).sort("id").rows()
    assert 0 < expected["passed"].sum() < len(whole)
