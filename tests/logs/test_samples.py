import json
from datetime import UTC, date, datetime

import polars as pl
import pytest

import evalbatch
from tests.helpers import FIXTURES, one_rule, read_jsonl, run_records, write_jsonl

SAMPLES = FIXTURES / "formats"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text("utf-8"))
ANY_TEXT = {"check": "length", "min": 0}


def format_of(sample):
    return {"chat": "messages", "vertex": "gemini"}.get(sample.split("-")[0], sample.split("-")[0])


def suite_for(sample):
    return one_rule(
        ANY_TEXT, input={"format": format_of(sample), **({"id": "request.labels.ticket"} if "vertex" in sample else {})}
    )


def assert_as_expected(run, sample, first_line=1):
    rows = run.results.filter(pl.col("source_line") >= first_line).collect().rows(named=True)
    found = [
        (
            row["source_line"] - first_line + 1,
            row["reply"],
            row["outcome"],
            [call["name"] for call in row["tool_calls"]],
        )
        for row in rows
    ]
    calls = [entry for entry in EXPECTED[sample] if entry["outcome"] != "not_llm"]
    assert found == [(entry["line"], entry["reply"], entry["outcome"], entry["tool_calls"]) for entry in calls]
    assert [row["id"] for row in rows] == [
        entry["id"] or f"{row['source_file']}:{row['source_line']}" for entry, row in zip(calls, rows, strict=True)
    ]
    assert all(json.loads(call["arguments"]) == {"order_id": "A-1042"} for row in rows for call in row["tool_calls"])


@pytest.mark.parametrize("sample", EXPECTED)
def test_sample(sample):
    run = evalbatch.run(suite_for(sample), SAMPLES / f"{sample}.jsonl")
    assert_as_expected(run, sample)
    assert run.summary().rows + run.summary().filtered == len(EXPECTED[sample])


@pytest.mark.parametrize("sample", ["openai-batch-chat", "openai-batch-responses", "otel-genai", "chat-messages"])
def test_rare_rows_after_many_plain_ones(sample, tmp_path):
    """By then the format's own type is tried first."""
    lines = (SAMPLES / f"{sample}.jsonl").read_bytes()
    plain = lines.split(b"\n")[4 if sample == "otel-genai" else 0].replace(b'"traceId":"', b'"traceId":"0') + b"\n"
    (tmp_path / "log.jsonl").write_bytes(plain * 2000 + lines)
    assert_as_expected(evalbatch.run(suite_for(sample), "log.jsonl"), sample, first_line=2001)


@pytest.mark.parametrize("sample", ["langsmith-export", "langfuse-blob-export", "phoenix-spans", "vertex-batch"])
@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_exports_saved_as_columns(sample, kind):
    records = [
        {key: json.dumps(value) if isinstance(value, dict | list) else value for key, value in record.items()}
        for record in read_jsonl(SAMPLES / f"{sample}.jsonl")
    ]
    getattr(pl.DataFrame(records), f"write_{kind}")(f"log.{kind}")
    assert_as_expected(evalbatch.run(suite_for(sample), f"log.{kind}"), sample, first_line=1 + (kind == "csv"))


@pytest.mark.parametrize(
    "sample",
    ["langfuse-ui-export", "langfuse-blob-export", "langsmith-export", "litellm", "otel-genai", "phoenix-spans"],
)
def test_standard_columns(sample):
    row = evalbatch.run(suite_for(sample), SAMPLES / f"{sample}.jsonl").results.collect().row(0, named=True)
    assert (row["input_tokens"], row["output_tokens"], row["latency_ms"], row["day"]) == (
        52,
        18,
        1250,
        date(2026, 3, 2),
    )
    assert row["timestamp"].replace(microsecond=0) == datetime(2026, 3, 2, 9, 0, 1, tzinfo=UTC)
    assert row["model"].startswith(("gpt-4o-mini", "claude"))


@pytest.mark.parametrize("sample", EXPECTED)
def test_a_strange_record_is_unreadable(sample):
    line = next(entry["line"] for entry in EXPECTED[sample] if entry["outcome"] not in ("not_llm", "unreadable"))
    records = [read_jsonl(SAMPLES / f"{sample}.jsonl")[line - 1], {"hello": "world"}, {}, [1]]
    run = run_records(one_rule(ANY_TEXT, input={"format": format_of(sample)}), records)
    assert run.sql("select source_line from rejects order by 1")["source_line"].to_list() == [2, 3, 4]


@pytest.mark.parametrize(
    "body",
    [
        {"object": "hologram"},
        {"object": "chat.completion", "choices": [{"delta": {"content": "hi"}}]},
        {"object": "chat.completion", "choices": [{"message": {"role": "assistant", "content": {"odd": 1}}}]},
        {
            "object": "chat.completion",
            "choices": [{"message": {"role": "assistant", "content": [{"type": "smell", "of": "cut grass"}]}}],
        },
    ],
)
def test_a_strange_body_is_unreadable(body):
    good = read_jsonl(SAMPLES / "openai-batch-chat.jsonl")[0]
    run = run_records(
        suite_for("openai"), [good, {"custom_id": "x", "response": {"status_code": 200, "body": body}, "error": None}]
    )
    assert run.results.select("id", "outcome").collect().rows() == [("ticket-103", "ok"), ("x", "unreadable")]


@pytest.mark.parametrize(
    "reply",
    [
        '{"content": "a"}',
        '{"choices": ["a"]}',
        '{"output": "a", "error": "b"}',
        '[{"type": "text", "text": "a"}]',
        "[1, 2]",
    ],
)
def test_a_reply_that_is_json_is_not_unwrapped(reply):
    run = run_records(suite_for("langfuse"), [{"id": "1", "type": "GENERATION", "output": reply}])
    assert run.results.select("reply", "outcome").collect().rows() == [(reply, "ok")]


@pytest.mark.parametrize(
    "outputs",
    [
        {"message": {"role": "assistant", "content": "hi"}},
        {"role": "assistant", "content": "hi"},
        {"output": ["assistant", "hi"]},
        {"output": "hi"},
    ],
)
def test_langsmith_custom_outputs(outputs):
    assert run_records(suite_for("langsmith"), [{"run_type": "llm", "outputs": outputs}]).results.collect()[
        "reply"
    ].to_list() == ["hi"]


def test_bedrock_models_own_bodies():
    stream = [
        {"type": "message_start"},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": "find"}},
        *({"type": "content_block_delta", "index": 0, "delta": {"partial_json": piece}} for piece in ('{"q"', ":1}")),
        {"type": "message_stop"},
    ]
    bodies = [
        {"generation": "a", "stop_reason": "length"},
        {"results": [{"outputText": "b", "completionReason": "FINISH"}]},
        stream,
    ]
    run = run_records(suite_for("bedrock"), [{"recordId": "1", "modelOutput": body} for body in bodies])
    assert run.results.select("reply", "outcome", "tool_calls").collect().rows() == [
        ("a", "truncated", []),
        ("b", "ok", []),
        (None, "tool_call", [{"name": "find", "arguments": '{"q":1}', "failed": None}]),
    ]


def test_commentary_gives_way_to_a_final_answer():
    def message(phase, text):
        return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}

    body = {"object": "response", "output": [message("commentary", "Looking."), message("final_answer", "Found.")]}
    assert run_records(suite_for("openai"), [body]).results.collect()["reply"].to_list() == ["Found."]


def test_own_keys_are_kept_only_when_named():
    suite = one_rule(
        ANY_TEXT,
        input={"format": "langfuse", "columns": {"channel": "metadata.channel"}},
        segments=["environment", "channel"],
    )
    results = evalbatch.run(suite, SAMPLES / "langfuse-blob-export.jsonl").results.collect()
    assert results["channel"].unique().to_list() == ["web"]
    assert "environment" in results.columns
    assert not {"input", "metadata", "user_id"} & set(results.columns)


def test_otel_attributes_are_columns():
    run = evalbatch.run(
        one_rule(ANY_TEXT, input={"format": "otel"}, segments=["service.name"]), SAMPLES / "otel-genai.jsonl"
    )
    assert run.results.collect()["service.name"].unique().to_list() == ["shop-support"]


def test_export_folders_skip_what_holds_no_replies(tmp_path):
    write_jsonl("export/job/in.jsonl.out", read_jsonl(SAMPLES / "bedrock-batch.jsonl"))
    write_jsonl("export/job/manifest.json.out", [{"totalRecordCount": 5}])
    assert evalbatch.run(suite_for("bedrock"), "export").summary().rows == 5


@pytest.mark.parametrize("sample", EXPECTED)
def test_a_log_read_as_a_table_gets_a_hint(sample):
    with pytest.raises(evalbatch.InputError, match=f"input.format: {format_of(sample)}"):
        evalbatch.run(one_rule(ANY_TEXT), SAMPLES / f"{sample}.jsonl")


@pytest.mark.parametrize("sample", ["openai-batch-chat", "litellm", "otel-genai"])
@pytest.mark.parametrize("member", ['"x": NaN', '"x": [1, ]', '"x" 1', '"x": -inf'], ids=range(4))
def test_a_record_that_is_not_json_is_unreadable(sample, member, tmp_path):
    good = (SAMPLES / f"{sample}.jsonl").read_text("utf-8").split("\n")[1]
    half_a_pair = '{"x": "\\ud83d", ' + good[1:]
    (tmp_path / "log.jsonl").write_text("\n".join([good, f"{{{member}, {good[1:]}", good[:-9], half_a_pair]), "utf-8")
    assert evalbatch.run(suite_for(sample), "log.jsonl").sql(
        "select source_line from rejects"
    ).to_series().to_list() == [2, 3]


def test_a_standard_column_stays_when_it_is_lifted():
    suite = one_rule(ANY_TEXT, input={"format": "litellm", "columns": {"night": "day"}})
    rows = evalbatch.run(suite, SAMPLES / "litellm.jsonl").results.collect()
    assert rows["day"].cast(pl.String).equals(rows["night"])
