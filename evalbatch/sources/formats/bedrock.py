"""Amazon Bedrock: its envelopes, and the bodies and event streams that only it has."""

from typing import Any

import polars as pl

from evalbatch.sources.calls.bodies import BODY, read_body
from evalbatch.sources.calls.by_record import unpacking
from evalbatch.sources.calls.facts import facts, first_understood, merged, moment, only_where
from evalbatch.sources.calls.log_format import LogFormat
from evalbatch.sources.calls.parsed import as_list, dig, pick, unquoted
from evalbatch.sources.calls.shapes import NUMBER, TEXT, all_text, as_arrays, at, embedded, fields, given, project
from evalbatch.values.series import masked
from evalbatch.values.turns import TOOL_CALLS

_CHUNK = {
    # Claude's events
    "type": TEXT,
    "index": "BIGINT",
    "delta": {"text": TEXT, "partial_json": TEXT, "stop_reason": TEXT},
    "content_block": {"type": TEXT, "name": TEXT},
    # Nova's and Converse's events
    "messageStart": TEXT,
    "contentBlockStart": {"contentBlockIndex": "BIGINT", "start": {"toolUse": {"name": TEXT}}},
    "contentBlockDelta": {"contentBlockIndex": "BIGINT", "delta": {"text": TEXT, "toolUse": {"input": TEXT}}},
    "messageStop": {"stopReason": TEXT},
    # The bodies of Llama, Claude 2, Cohere, Titan and Mistral
    **all_text("generation completion stop_reason text finish_reason outputText completionReason"),
    "results": [{"outputText": TEXT, "completionReason": TEXT}],
    "outputs": [{"text": TEXT, "stop_reason": TEXT}],
    "amazon-bedrock-invocationMetrics": {"invocationLatency": NUMBER},
}


def _logs_in(document: Any) -> list[Any]:
    """CloudWatch has each log as the text of an event. Its queries give a list of fields for each."""
    if isinstance(document, list):
        document = {str(dig(field, "field")): dig(field, "value") for field in document}
    if (events := pick(document, "events", "logEvents", "results")) is not None:
        return [log for event in as_list(events) for log in _logs_in(event)]
    log = unquoted(pick(document, "message", "@message"))
    return [log if isinstance(log, dict) else document]


def read_bedrock(records: pl.Series) -> pl.DataFrame:
    texts = all_text("schemaType requestId recordId modelId timestamp errorCode error modelOutput")
    record = fields(
        records,
        {**texts, "input": {"inputTokenCount": NUMBER}, "output": {"outputTokenCount": NUMBER, "outputBodyJson": TEXT}},
    )
    is_log = pl.col("schemaType") == "ModelInvocationLog"
    bare = pl.when(~given("schemaType") & ~given("recordId")).then(pl.lit(records))
    record = record.with_columns(body=pl.coalesce("modelOutput", at("output", "outputBodyJson"), bare))
    own = facts(
        record,
        id=pl.coalesce("requestId", "recordId"),
        model=pl.col("modelId"),
        timestamp=moment(pl.col("timestamp")),
        input_tokens=at("input", "inputTokenCount"),
        output_tokens=at("output", "outputTokenCount"),
        failed=(is_log | given("recordId")) & (given("errorCode") | given("error")),
        blocked=pl.col("body").str.contains(r'"amazon-bedrock-guardrailAction"\s*:\s*"(?:GUARDRAIL_)?INTERVENED"'),
        not_recorded=is_log & ~given("body"),
        not_llm=pl.col("modelId").str.contains("embed|rerank")
        | pl.col("body").str.contains(r'^\{\s*"(?:embeddings?|images)"\s*:'),
    )
    documents = embedded(record["body"])
    found = read_body(project(documents, BODY))
    others = found["understood"].is_null() & documents.is_not_null()
    return merged(own, first_understood(found, only_where(others, _read_native(masked(documents, others)))))


def _read_native(documents: pl.Series) -> pl.DataFrame:
    """Streams of events, and the makers' own bodies, which are like a stream of one."""
    chunks = project(as_arrays(documents), [_CHUNK]).to_frame("chunk")
    chunks = chunks.with_row_index("row").explode("chunk").unnest("chunk")
    latency = at("amazon-bedrock-invocationMetrics", "invocationLatency")  # on a stream's last event
    chunks = chunks.with_columns(
        text=pl.coalesce(
            at("delta", "text"),
            at("contentBlockDelta", "delta", "text"),
            "generation",
            "outputText",
            at("results", 0, "outputText"),
            at("outputs", 0, "text"),
            "completion",
            pl.when(given("finish_reason").any().over("row")).then("text"),
        ),
        stop=pl.coalesce(
            at("delta", "stop_reason"),
            at("messageStop", "stopReason"),
            "stop_reason",
            "finish_reason",
            "completionReason",
            at("results", 0, "completionReason"),
            at("outputs", 0, "stop_reason"),
        ),
        opens=(pl.col("type") == "message_start") | given("messageStart"),
        closes=(pl.col("type") == "message_stop") | given("messageStop") | latency.is_not_null(),
        index=pl.coalesce(
            "index", at("contentBlockStart", "contentBlockIndex"), at("contentBlockDelta", "contentBlockIndex")
        ),
        name=pl.coalesce(at("content_block", "name"), at("contentBlockStart", "start", "toolUse", "name")),
        arguments=pl.coalesce(at("delta", "partial_json"), at("contentBlockDelta", "delta", "toolUse", "input")),
    )
    broke_off = pl.col("opens").any() & ~pl.col("closes").any()
    by_row = chunks.group_by("row").agg(
        understood=given("text").any() | pl.col("opens").any(),
        failed=(pl.col("type") == "error").any(),
        texts=pl.col("text").drop_nulls(),
        finish_reason=pl.coalesce(pl.col("stop").drop_nulls().last(), pl.when(broke_off).then(pl.lit("no_stop_event"))),
        latency_ms=latency.max(),
    )
    calls = chunks.group_by("row", "index", maintain_order=True).agg(
        name=pl.col("name").drop_nulls().first(), arguments=pl.col("arguments").str.join("")
    )
    calls = (
        calls.drop_nulls("name")
        .group_by("row")
        .agg(tool_calls=pl.struct("name", pl.col("arguments").replace("", "{}")))
    )
    found = documents.to_frame("document").with_row_index("row")
    for each in (by_row, calls):
        found = found.join(each, on="row", how="left", maintain_order="left")
    reply = pl.when(pl.col("texts").list.len() > 0).then(pl.col("texts").list.join(""))
    own = {name: pl.col(name) for name in ("understood", "failed", "finish_reason", "latency_ms")}
    return only_where(
        found["understood"], facts(found, reply=reply, tool_calls=pl.col("tool_calls").cast(TOOL_CALLS), **own)
    )


FORMAT = LogFormat(
    "bedrock",
    read_bedrock,
    signs=[
        {"schemaType", "requestId"},
        {"recordId", "modelInput"},
        {"modelInput", "modelOutput"},
        {"output", "stopReason", "usage", "metrics"},
        {"events", "searchedLogStreams"},
        {"events", "nextForwardToken"},
        {"logGroup", "logEvents"},
        {"message", "ingestionTime"},
    ],
    records="events",
    unpack=unpacking(_logs_in, r'"(?:events|logEvents|@message)"|"message"\s*:\s*"\{|"ingestionTime"'),
    request=lambda record: dig(record, "modelInput") or dig(record, "input", "inputBodyJson"),
    nested=["modelInput", "modelOutput", "input", "output"],
    not_replies=r"/manifest\.json\.out$|/\d\d/data/|^/*data/.*_(?:input|output)\.json",
)
