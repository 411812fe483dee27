"""The containers that tracing and evaluation tools export, how calls end, and the requests in logs."""

import copy
import json
import random
from pathlib import Path

import polars as pl
import pytest

import evalbatch
from evalbatch.logs.formats import recognise_format
from tests.helpers import FIXTURES, one_rule, read_jsonl, run_records, write_jsonl

SAMPLES = FIXTURES / "formats"
WILD = SAMPLES / "wild"
EXPECTED = json.loads((WILD / "expected.json").read_text("utf-8"))
FORMAT_OF = {
    "bedrock-cloudwatch-events.json": "bedrock",
    "inspect-json.json": "inspect",
    "jaeger-json.json": "otel",
    "langfuse-sdk-trace.json": "langfuse",
    "langfuse-trace-download.json": "langfuse",
    "langsmith-post-patch.jsonl": "langsmith",
    "lm-eval-samples.jsonl": "lm_eval",
    "mlflow-trace.json": "mlflow",
    "openinference-flat-spans.json": "otel",
    "otel-python-console.json": "otel",
    "otlp-indexed-tool-calls.jsonl": "otel",
    "otlp-openinference.jsonl": "otel",
    "pandas-csv-of-batch.csv": "openai",
    "phoenix-flat-csv.csv": "phoenix",
    "promptfoo-results.json": "promptfoo",
    "role-agent.jsonl": "messages",
    "tempo-batches.json": "otel",
}
TRANSCRIPT_OF = {
    "nested-messages.json": "response.messages",
    "sharegpt.json": "conversations",
    "transcript-under-another-key.json": "traj",
}
# Of a document, the single records that `input.records` would give.
RECORDS_OF = {
    "bedrock-cloudwatch-events.json": ("bedrock", lambda document: document["events"]),
    "inspect-json.json": ("inspect", lambda document: document["samples"]),
    "jaeger-json.json": ("otel", lambda document: document["data"][0]["spans"]),
    "langfuse-trace-download.json": ("langfuse", lambda document: document["observations"]),
    "mlflow-trace.json": ("mlflow", lambda document: document["data"]["spans"]),
    "promptfoo-results.json": ("promptfoo", lambda document: document["results"]["results"]),
    "tempo-batches.json": ("otel", lambda document: document["batches"]),
    "wrapped-chat-bodies.json": ("openai", lambda document: document["responses"]),
}
ASKED = [{"role": "user", "content": "Tea?"}]


def suite(log_format, show=(), **source):
    return one_rule({"check": "length", "min": 0}, input={"format": log_format, **source}, show=list(show))


def read(log_format, records, *show):
    return run_records(suite(log_format, show), records).results.collect()


def assert_as_expected(rows, name):
    assert rows["reply"].to_list() == EXPECTED[name]["replies"]
    assert rows["outcome"].to_list() == EXPECTED[name]["outcomes"]


def documents_of(path):
    if path.suffix == ".csv":
        return pl.read_csv(path, infer_schema=False).to_dicts()
    text, documents = path.read_text("utf-8"), []
    while text := text.lstrip():
        document, end = json.JSONDecoder().raw_decode(text)
        documents += document if isinstance(document, list) else [document]
        text = text[end:]
    return documents


def span(**attributes):
    return {"span_id": "s", "trace_id": "t", "attributes": attributes}


@pytest.mark.parametrize("name", [*FORMAT_OF, *TRANSCRIPT_OF])
def test_a_whole_file(name):
    named = suite(FORMAT_OF[name]) if name in FORMAT_OF else suite("messages", messages=TRANSCRIPT_OF[name])
    assert_as_expected(evalbatch.run(named, WILD / name).results.collect(), name)


@pytest.mark.parametrize("name", FORMAT_OF)
def test_its_keys_name_the_format(name):
    assert recognise_format(documents_of(WILD / name)[0]) == FORMAT_OF[name]


@pytest.mark.parametrize("name", RECORDS_OF)
def test_single_records(name):
    log_format, records_of = RECORDS_OF[name]
    assert_as_expected(read(log_format, records_of(documents_of(WILD / name)[0])), name)


@pytest.mark.parametrize(
    "name", ["jaeger-json.json", "otel-python-console.json", "otlp-openinference.jsonl", "tempo-batches.json"]
)
def test_a_span_has_its_trace_and_its_service(name):
    rows = evalbatch.run(suite("otel", ["service.name"]), WILD / name).results.collect()
    assert rows.select("trace_id", "service.name", "model").unique().rows() == [("ab" * 16, "kitchen", "m")]
    assert rows["latency_ms"].unique().to_list() == [1 if "jaeger" in name else 1000]


@pytest.mark.parametrize("ending", read_jsonl(WILD / "endings.jsonl"), ids=lambda ending: ending["name"])
def test_endings(ending):
    row = read(ending["format"], [ending["record"]]).row(0, named=True)
    if ending["expect"] == "calls":
        is_answered = ending["name"] in ("web_search_call", "server_tool_call")  # the provider ran the tool
        assert (len(row["tool_calls"]), row["outcome"]) == (1, "ok" if is_answered else "tool_call")
    else:
        assert row["outcome"] in ("truncated", "blocked")


def test_a_new_kind_of_call_is_a_call():
    items = [{"type": "teleport_call", "id": "1", "to": "Mars"}, {"type": "wish", "call_id": "c", "input": "x"}]
    assert read("openai", [{"object": "response", "output": items}])["tool_calls"].to_list() == [
        [
            {"name": "teleport", "arguments": '{"to":"Mars"}', "failed": None},
            {"name": "wish", "arguments": "x", "failed": None},
        ]
    ]


@pytest.mark.parametrize("fields", [{"input": None, "output": None}, {"output": "a", "toolCallNames": ["boil"]}])
def test_what_a_langfuse_export_leaves_out_is_not_recorded(fields):
    observation = {"id": "1", "type": "GENERATION", "startTime": "2026-01-05", **fields}
    assert read("langfuse", [observation])["outcome"].to_list() == ["not_recorded"]


def test_a_call_that_the_log_leaves_out_is_not_recorded():
    attributes = {"gen_ai.completion.0.content": "One moment.", "gen_ai.completion.0.finish_reason": "tool_calls"}
    assert read("otel", [span(**attributes)])["outcome"].to_list() == ["not_recorded"]


@pytest.mark.parametrize("before", [0, 1000])
def test_the_last_of_a_repeated_key_counts(before):
    plain = '{"object": "chat.completion", "choices": [{"message": {"content": "a"}, "finish_reason": "stop"}]}\n'
    repeated = plain.replace('"a"', '"a", "content": "b"').replace('"stop"', '"stop", "finish_reason": "length"')
    Path("log.jsonl").write_text(plain * before + repeated, "utf-8")
    rows = evalbatch.run(suite("openai"), "log.jsonl").results.collect()
    assert rows.select("reply", "outcome").row(-1) == ("b", "truncated")


@pytest.mark.parametrize(
    "record",
    [
        span(**{"gen_ai.input.messages": json.dumps(ASKED), "gen_ai.output.messages": '[{"parts": ["Yes."]}]'}),
        span(
            **{"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Tea?", "gen_ai.completion.0.content": "Yes."}
        ),
        span(llm={"input_messages": [{"message": ASKED[0]}], "output_messages": [{"message": {"content": "Yes."}}]}),
        span(
            **{
                "mlflow.spanType": '"LLM"',
                "mlflow.spanInputs": json.dumps({"messages": ASKED}),
                "mlflow.spanOutputs": '"Yes."',
            }
        ),
        span(**{"ai.prompt.messages": json.dumps(ASKED), "ai.response.text": "Yes."}),
        {
            **span(),
            "events": [
                {"name": "gen_ai.user.message", "attributes": {"content": "Tea?"}},
                {"name": "gen_ai.choice", "attributes": {"message": '[{"text": "Yes."}]', "finish_reason": "end_turn"}},
            ],
        },
    ],
)
def test_attribute_conventions(record):
    rows = read("otel", [record], "messages")
    assert [(turn["role"], turn["text"]) for turn in rows["messages"][0]] == [("user", "Tea?"), ("assistant", "Yes.")]


@pytest.mark.parametrize(
    ("sample", "log_format"),
    [
        ("bedrock-batch", "bedrock"),
        ("bedrock-invocation-log", "bedrock"),
        ("langfuse-blob-export", "langfuse"),
        ("langfuse-ui-export", "langfuse"),
        ("langsmith-export", "langsmith"),
        ("litellm", "litellm"),
        ("phoenix-spans", "phoenix"),
        ("vertex-batch", "gemini"),
    ],
)
def test_a_log_gives_the_request_and_then_the_reply(sample, log_format):
    records = read_jsonl(SAMPLES / f"{sample}.jsonl")
    assert not {"messages", "prompt"} & set(read(log_format, records).columns)
    row = read(log_format, records, "messages", "prompt").filter(outcome="ok").row(0, named=True)
    assert row["prompt"] and row["prompt"] in json.dumps(records, ensure_ascii=False)
    assert [(turn["role"], turn["text"]) for turn in row["messages"][-2:]] == [
        ("user", row["prompt"]),
        ("assistant", row["reply"]),
    ]


@pytest.mark.parametrize(
    "request_", [None, "", [], {"question": "Tea?"}, [{"role": "wizard", "content": "a"}], '[{"ro']
)
def test_a_request_that_is_not_understood_gives_no_messages(request_):
    rows = read("langfuse", [{"id": "1", "type": "GENERATION", "input": request_, "output": "Yes."}], "messages")
    assert rows.select("reply", "messages").rows() == [("Yes.", None)]


@pytest.mark.parametrize(
    ("log_format", "record"),
    [
        ("otel", {"resourceSpans": [{"otherSpans": [{}]}]}),
        ("otel", {"spans": [7]}),
        ("mlflow", span(**{"mlflow.spanType": '"LLM"', "mlflow.spanOutputs": '{"odd": "a"}'})),
        ("langfuse", {"id": "1", "type": "GENERATION", "output": {"object": "chat.completion.chunk"}}),
        ("otel", {"span_id": "s", "output": "a"}),
        ("langfuse", {"id": "1", "type": "ORACLE", "output": "a"}),
        ("langsmith", {"id": "1", "run_type": "oracle", "outputs": {"output": "a"}}),
        ("langsmith", {"id": "1", "operation": "patch", "outputs": {"output": "a"}}),
        (
            "lm_eval",
            {"doc_id": 0, "arguments": {"gen_args_0": {"arg_0": "a", "arg_1": "b"}}, "resps": [[["-1", "False"]]]},
        ),
        ("inspect", {"eval": {}, "status": "error"}),
        ("bedrock", {"message": "Permissions are correctly set.", "ingestionTime": 1}),
    ],
)
def test_what_is_not_understood_is_not_filtered_out(log_format, record):
    with pytest.raises(evalbatch.InputError, match="No readable record"):
        read(log_format, [record])


def damaged(value, chance):
    if chance.random() < 0.06:
        return copy.deepcopy(
            chance.choice([None, 7, True, "", "x", "[{", [], {}, [None], [[]], {"type": []}, ["a", 1]])
        )
    if isinstance(value, dict):
        return {key: damaged(member, chance) for key, member in value.items()}
    return [damaged(item, chance) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("log_format", sorted({*FORMAT_OF.values(), "anthropic", "gemini", "litellm"}))
def test_damaged_records_never_stop_the_run(log_format):
    paths = [WILD / name for name, each in FORMAT_OF.items() if each == log_format]
    paths += SAMPLES.glob(f"{'chat' if log_format == 'messages' else log_format}*.jsonl")
    records, chance = [record for path in paths for record in documents_of(path)], random.Random(0)
    records += [damaged(chance.choice(records), chance) for _ in range(400)]
    show = [] if log_format in ("openai", "anthropic") else ["messages"]
    assert {"ok", "unreadable"} <= set(read(log_format, records, *show)["outcome"])


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.response.text": "Tea", "gen_ai.response.finish_reason": "length"},
        {"llm.completions.0.content": "Tea", "llm.completions.0.finish_reason": "length"},
        {"gcp.vertex.agent.llm_response": '{"content": {"parts": [{"text": "Tea"}]}, "finish_reason": "MAX_TOKENS"}'},
        {"llm.output_messages.0.message.content": "Tea", "output.value": '{"choices": [{"finish_reason": "length"}]}'},
        {"openinference.span.kind": "LLM", "output.value": '{"text": "Tea", "finishReason": "length"}'},
    ],
)
def test_a_reply_and_its_ending_in_other_attributes(attributes):
    assert read("otel", [span(**attributes)]).select("reply", "outcome").rows() == [("Tea", "truncated")]


def test_the_halves_of_a_run_are_joined_however_far_apart_they_are():
    posts = [{"operation": "post", "id": f"r{n}", "run_type": "llm", "inputs": {"prompt": f"q{n}"}} for n in range(40)]
    patches = [{"operation": "patch", "id": f"r{n}", "outputs": {"output": f"a{n}"}} for n in range(1, 40)]
    Path("runs.jsonl").write_text("\r\n".join(map(json.dumps, posts + patches[::-1])), "utf-8-sig")
    rows = evalbatch.run(suite("langsmith", ["prompt"]), "runs.jsonl", batch_bytes=1500).results.collect()
    assert rows.sort("source_line").select("source_line", "prompt", "reply").rows() == [
        (n + 1, f"q{n}", f"a{n}" if n else None) for n in range(40)
    ]


def generation(output, **more):
    return {"id": "1", "type": "GENERATION", "output": output, **more}


def listed(body):
    message = {"llm.output_messages.0.message.role": "assistant", "llm.output_messages.0.message.content": "a"}
    return span(**message, **{"output.value": json.dumps(body)})


def invocation(body):
    return {"schemaType": "ModelInvocationLog", "requestId": "r", "output": {"outputBodyJson": body}}


SAID = {"role": "model", "parts": [{"text": "a"}]}
REFUSED = {"object": "response", "output": [{"content": [{"type": "refusal", "refusal": "a"}]}]}


@pytest.mark.parametrize(
    ("log_format", "record", "reply", "outcome"),
    [
        ("langfuse", generation({"candidates": [{"content": SAID, "finish_reason": 1}]}), "a", "ok"),
        ("langfuse", generation({"content": SAID, "finish_reason": "MAX_TOKENS"}), "a", "truncated"),
        (
            "langfuse",
            generation("a", metadata={"attributes": {"gen_ai.response.finish_reasons": '["length"]'}}),
            "a",
            "truncated",
        ),
        ("langfuse", generation("a", metadata={"attributes": {"gen_ai.response.finish_reasons": ["stop"]}}), "a", "ok"),
        ("otel", listed({"candidates": [{"finish_reason": 2}]}), "a", "truncated"),
        ("otel", listed({"candidates": [{"finish_reason": 1}]}), "a", "ok"),
        ("otel", listed({"incomplete_details": {"reason": "max_output_tokens"}}), "a", "truncated"),
        ("otel", listed(REFUSED), None, "refusal"),
        ("promptfoo", {"success": True, "response": {"output": "a", "isRefusal": True}}, None, "refusal"),
        (
            "promptfoo",
            {
                "success": True,
                "response": {"output": "a", "raw": {"incomplete_details": {"reason": "max_output_tokens"}}},
            },
            "a",
            "truncated",
        ),
        ("bedrock", invocation({"text": "a", "finish_reason": "COMPLETE"}), "a", "ok"),
        (
            "bedrock",
            invocation([{"completion": "a"}, {"completion": "b", "stop_reason": "max_tokens"}]),
            "ab",
            "truncated",
        ),
        (
            "bedrock",
            invocation(
                [{"contentBlockDelta": {"delta": {"text": "a"}}}, {"messageStop": {"stopReason": "max_tokens"}}]
            ),
            "a",
            "truncated",
        ),
        (
            "bedrock",
            invocation(
                [
                    {"messageStart": {}},
                    {"contentBlockStart": {"start": {"toolUse": {"name": "f"}}}},
                    {"messageStop": {}},
                ]
            ),
            None,
            "tool_call",
        ),
        (
            "bedrock",
            invocation([{"messageStart": {}}, {"contentBlockDelta": {"delta": {"text": "a"}}}]),
            "a",
            "truncated",
        ),
        ("bedrock", invocation([{"type": "message_start"}, {"delta": {"text": "a"}}]), "a", "truncated"),
        (
            "bedrock",
            invocation([{"type": "message_start"}, {"delta": {"text": "a"}}, {"type": "message_stop"}]),
            "a",
            "ok",
        ),
        ("bodies", {"raw": None, "error": "timeout"}, None, "error"),
    ],
)
def test_endings_as_tools_write_them(log_format, record, reply, outcome):
    assert read(log_format, [record]).select("reply", "outcome").rows() == [(reply, outcome)]


def test_a_chunk_of_a_stream_is_no_reply_of_its_own():
    chunks = [{"model": "m", "response": "a", "done": done} for done in (False, True)]
    assert read("bodies", chunks)["outcome"].to_list() == ["unreadable", "ok"]


def test_a_record_with_two_bodies_is_not_guessed_at():
    body = {"choices": [{"message": {"role": "assistant", "content": "a"}}]}
    assert read("bodies", [{"raw": body}, {"raw": body, "judge": body}])["outcome"].to_list() == ["ok", "unreadable"]


def test_a_sample_that_is_logged_for_each_filter_counts_once():
    samples = [{"doc_id": n, "resps": [["a"]], "filter": name} for name in ("strict", "loose") for n in range(2)]
    files = [
        write_jsonl(f"samples_{task}.jsonl", [each | {"doc": task} for each in samples]) for task in ("sums", "maps")
    ]
    assert evalbatch.run(suite("lm_eval"), files).results.collect()["id"].to_list() == ["0", "1", "0", "1"]
