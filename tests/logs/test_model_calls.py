"""What each format makes of a model call: its tokens, its reply, its calls and its ending."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evalbatch
from evalbatch.logs.entry import Entry, calls_in, outcome_and_reply
from evalbatch.logs.formats import FORMATS
from evalbatch.logs.log_format import Wanted
from evalbatch.logs.reading import read_entries
from evalbatch.logs.usage import add_usage
from evalbatch.models.answer import read_answer
from evalbatch.sources.files.input_file import InputFile
from evalbatch.sources.files.pieces import Lines
from tests.helpers import FIXTURES, one_rule, read_jsonl, run_records


def row_of(log_format, record):
    suite = one_rule({"check": "length", "min": 0}, input={"format": log_format})
    return run_records(suite, [record]).results.collect().row(0, named=True)


@pytest.mark.parametrize("case", read_jsonl(FIXTURES / "call-records.jsonl"), ids=lambda case: case["name"])
def test_a_record_gives_these_columns(case):
    row = row_of(case["format"], case["record"])
    row |= {"tool_calls": [call["name"] for call in row["tool_calls"]], "day": str(row["day"])}
    assert {name: row[name] for name in case["want"]} == case["want"]


@pytest.mark.parametrize("case", read_jsonl(FIXTURES / "call-cases.jsonl"), ids=lambda case: case["name"])
def test_verdicts(case):
    scored = evalbatch.score([case["record"]], one_rule(case["rule"], input=case["input"]))
    assert scored["rule_r"].to_list() == [case["verdict"]]


WHOLE = (10_000, 1000, 9000, 900)


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        (
            {
                "prompt_tokens": 10_000,
                "completion_tokens": 1000,
                "total_tokens": 11_000,
                "prompt_tokens_details": {"cached_tokens": 9000, "audio_tokens": 7},
                "completion_tokens_details": {"reasoning_tokens": 900, "accepted_prediction_tokens": 3},
            },
            WHOLE,
        ),
        (
            {
                "input_tokens": 10_000,
                "output_tokens": 1000,
                "input_tokens_details": {"cached_tokens": 9000},
                "output_tokens_details": {"reasoning_tokens": 900},
            },
            WHOLE,
        ),
        (  # xAI leaves the reasoning out of the completion
            {
                "prompt_tokens": 10_000,
                "completion_tokens": 100,
                "total_tokens": 11_000,
                "completion_tokens_details": {"reasoning_tokens": 900},
            },
            (10_000, 1000, None, 900),
        ),
        ({"prompt_tokens": 10_000, "completion_tokens": 1, "prompt_cache_hit_tokens": 9000}, (10_000, 1, 9000, None)),
        (
            {
                "input_tokens": 600,
                "cache_read_input_tokens": 9000,
                "cache_creation_input_tokens": 400,
                "cache_creation": {"ephemeral_5m_input_tokens": 400},
                "server_tool_use": {"web_search_requests": 2},
                "output_tokens": 1000,
            },
            (10_000, 1000, 9000, None),
        ),
        (  # LiteLLM
            {"prompt_tokens": 10_000, "completion_tokens": 1000, "cache_read_input_tokens": 9000},
            (10_000, 1000, 9000, None),
        ),
        (
            {
                "inputTokens": 600,
                "outputTokens": 1000,
                "totalTokens": 11_000,
                "cacheReadInputTokens": 9000,
                "cacheReadInputTokenCount": 9000,
                "cacheWriteInputTokens": 400,
                "cacheWriteInputTokenCount": 400,
            },
            (10_000, 1000, 9000, None),
        ),
        (
            {
                "promptTokenCount": 9900,
                "toolUsePromptTokenCount": 100,
                "cachedContentTokenCount": 9000,
                "candidatesTokenCount": 100,
                "thoughtsTokenCount": 900,
                "totalTokenCount": 11_000,
            },
            WHOLE,
        ),
        (
            {
                "total_input_tokens": 10_000,
                "total_cached_tokens": 9000,
                "total_output_tokens": 100,
                "total_thought_tokens": 900,
            },
            WHOLE,
        ),
        (  # Inspect
            {
                "input_tokens": 600,
                "input_tokens_cache_read": 9000,
                "input_tokens_cache_write": 400,
                "output_tokens": 1000,
                "reasoning_tokens": 900,
                "total_tokens": 11_000,
            },
            WHOLE,
        ),
        (  # LangChain
            {
                "input_tokens": 10_000,
                "output_tokens": 1000,
                "input_token_details": {"cache_read": 9000, "cache_creation": 400},
                "output_token_details": {"reasoning": 900},
            },
            WHOLE,
        ),
        (  # Langfuse
            {"input": 900, "input_cache_read": 9000, "input_audio": 100, "output": 100, "output_reasoning": 900},
            WHOLE,
        ),
        ({"input": 10_000, "input_cached_tokens": 9000, "output": 1, "total": 10_001}, (10_000, 1, 9000, None)),
        ({"input": 5, "output": 2, "unit": "TOKENS", "inputCost": 1.5, "output_cost": 3}, (5, 2, None, None)),
        (  # OpenTelemetry, whose total holds the cache
            {"input_tokens": 10_000, "cache_read.input_tokens": 9000, "output_tokens": "1000"},
            (10_000, 1000, 9000, None),
        ),
        ({"prompt": 10, "prompt_details.cache_read": 9, "completion_details.reasoning": 3}, (10, None, 9, 3)),
        (  # pydantic-ai, whose totals hold the parts
            {"input_tokens": 9, "input_audio_tokens": 4, "cache_audio_read_tokens": 0, "output_tokens": 5,
             "output_reasoning_tokens": 3},
            (9, 5, None, 3),
        ),
        ({"input_tokens": "many", "output_tokens": True}, (None, None, None, None)),
    ],
)  # fmt: skip
def test_token_totals_are_whole(usage, counts):
    add_usage(entry := Entry(), usage)
    assert (entry.input_tokens, entry.output_tokens, entry.cached_tokens, entry.reasoning_tokens) == counts


def test_failures_outside_the_usual_places():
    cut = {"type": "message", "role": "assistant", "status": "incomplete", "content": [{"text": "Hel"}]}
    assert row_of("openai", {"object": "response", "status": "completed", "output": [cut]})["outcome"] == "truncated"
    assert row_of("anthropic", {"type": "error", "error": {"type": "overloaded_error"}})["outcome"] == "error"


def test_a_records_own_keys_give_what_its_body_lacks():
    body = {"choices": [{"message": {"role": "assistant", "content": "a"}, "finish_reason": "stop"}]}
    own = {"latency_ms": "9000", "timestamp": 1772409600000, "model": "m"}
    for record in ({"response": {"status_code": 200, "body": body}}, {"response": body}, body):
        row = row_of("openai", record | own)
        assert (row["latency_ms"], str(row["day"]), row["model"]) == (9000, "2026-03-02", "m")


def test_an_answer_is_read_as_a_logged_body_is():
    message = {"role": "assistant", "toolCalls": [{"function": {"name": "find", "arguments": ""}}]}
    answer = read_answer(json.dumps({"choices": [{"message": message}], "usage": {"prompt_tokens": 3}}), 1)
    assert (answer.outcome, answer.input_tokens) == ("tool_call", 3)
    assert answer.tool_calls == [{"name": "find", "arguments": "{}"}]


def spellings(text, calls):
    """One message, in each provider's body."""
    chat = {
        "role": "assistant",
        "content": text,
        "tool_calls": [
            {"id": "c", "function": {"name": name, "arguments": json.dumps(given)}} for name, given in calls
        ],
    }

    def blocks(said, called):
        return [said] * (text is not None) + [called(name, given) for name, given in calls]

    claude = blocks({"type": "text", "text": text}, lambda n, a: {"type": "tool_use", "id": "c", "name": n, "input": a})
    converse = blocks({"text": text}, lambda n, a: {"toolUse": {"name": n, "input": a}})
    gemini = blocks({"text": text}, lambda n, a: {"functionCall": {"name": n, "args": a}})
    items = blocks(
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]},
        lambda n, a: {"type": "function_call", "call_id": "c", "name": n, "arguments": json.dumps(a)},
    )
    parts = blocks({"type": "text", "content": text}, lambda n, a: {"type": "tool_call", "name": n, "arguments": a})
    langchain = {"type": "ai", "content": text or "", "tool_calls": [{"name": n, "args": a} for n, a in calls]}
    bodies = [
        {"choices": [{"message": chat, "finish_reason": "stop"}]},
        {"object": "response", "status": "completed", "output": items},
        {"type": "message", "role": "assistant", "content": claude, "stop_reason": "end_turn"},
        {"output": {"message": {"role": "assistant", "content": converse}}, "stopReason": "end_turn"},
        {"candidates": [{"content": {"role": "model", "parts": gemini}, "finishReason": "STOP"}]},
        {"generations": [[{"text": text or "", "message": langchain}]]},
    ]
    transcripts = [[chat], items, [langchain], [{"role": "model", "parts": gemini}]]
    transcripts += [[{"role": "assistant", "content": each}] for each in (claude, converse)]
    return bodies, [*transcripts, [{"role": "assistant", "parts": parts}]]


def otlp(key, value):
    attributes = {"gen_ai.operation.name": "chat", key: json.dumps(value)}
    pairs = [{"key": name, "value": {"stringValue": text}} for name, text in attributes.items()]
    return {"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": "t", "spanId": "s", "attributes": pairs}]}]}]}


ENVELOPES = {
    "openai": lambda body: {"custom_id": "1", "response": {"status_code": 200, "body": body}},
    "anthropic": lambda body: {"custom_id": "1", "result": {"type": "succeeded", "message": body}},
    "gemini": lambda body: {"key": "1", "response": body},
    "bedrock": lambda body: {"recordId": "1", "modelOutput": body},
    "bodies": lambda body: {"raw": json.dumps(body)},
    "litellm": lambda body: {"call_type": "completion", "response": body},
    "langfuse": lambda body: {"id": "1", "type": "GENERATION", "output": json.dumps(body)},
    "langsmith": lambda body: {"id": "1", "run_type": "llm", "outputs": body},
    "promptfoo": lambda body: {"success": True, "response": {"output": body}},
    "otel": lambda body: otlp("output.value", body),
    "mlflow": lambda body: otlp("mlflow.spanOutputs", body),
}
WORDS = st.text('ab é"\\\n{[1', min_size=1).filter(str.strip)
CALLS = st.lists(
    st.tuples(st.sampled_from(["find", "book"]), st.dictionaries(WORDS, st.integers() | WORDS)), max_size=3
)


@settings(max_examples=60)
@given(st.none() | WORDS, CALLS)
def test_one_message_gives_the_same_reply_and_calls_in_every_format(text, calls):
    calls = calls or [("find", {})] * (text is None)
    bodies, transcripts = spellings(text, calls)
    records = [(name, envelope(body)) for name, envelope in ENVELOPES.items() for body in bodies]
    records += [("messages", {"messages": transcript}) for transcript in transcripts]
    records += [("otel", otlp("gen_ai.output.messages", transcripts[-1]))]
    records += [("inspect", {"epoch": 1, "output": {"choices": [{"message": each[0]}]}}) for each in transcripts[::4]]
    for name, record in records:
        piece = Lines(InputFile("log", "log", 0, ""), json.dumps(record).encode(), 1)
        [[entry], [typed]] = read_entries([piece] * 2, FORMATS[name], Wanted())  # the second by the format's type
        assert outcome_and_reply(typed) == outcome_and_reply(entry)
        assert calls_in(typed.answer) == calls_in(entry.answer)
        made = [(call.function.name, json.loads(call.function.arguments)) for call in calls_in(entry.answer)]
        assert (*outcome_and_reply(entry), made) == ("tool_call" if calls else "ok", text, calls), (name, record)


@pytest.mark.parametrize(
    ("body", "want"),
    [
        ({"generations": [{"text": "a", "finish_reason": "MAX_TOKENS"}]}, {"outcome": "truncated"}),
        (
            {"generation": "a", "prompt_token_count": 5, "generation_token_count": 2, "stop_reason": "stop"},
            {"input_tokens": 5, "output_tokens": 2},
        ),
        (
            [
                {"type": "message_start", "message": {"usage": {"input_tokens": 1, "cache_read_input_tokens": 9}}},
                {"index": 0, "delta": {"text": "step 1"}},
                {"index": 1, "content_block": {"type": "tool_use", "name": "find"}},
                {"index": 2, "delta": {"text": "42"}},
                {"type": "message_stop", "usage": {"output_tokens": 3}},
            ],
            {"reply": "step 1\n\n42", "input_tokens": 10, "output_tokens": 3},
        ),
    ],
)
def test_bedrocks_other_bodies(body, want):
    row = row_of("bedrock", {"recordId": "1", "modelOutput": body})
    assert {name: row[name] for name in want} == want
