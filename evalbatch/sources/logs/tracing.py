"""The envelopes of tracing tools and gateways, which wrap whatever the application logged."""

import polars as pl

from evalbatch.sources.logs.bodies import read_logged
from evalbatch.sources.logs.calls import facts, first_understood, merged, only_where, span
from evalbatch.sources.logs.content import MESSAGE, read_content, read_message
from evalbatch.sources.logs.shapes import (
    JSON,
    NUMBER,
    TEXT,
    all_text,
    at,
    embedded,
    fields,
    given,
    project,
    unless_empty,
)


def _number(*names: str) -> pl.Expr:
    return pl.coalesce(names).cast(pl.Float64, strict=False)


def _only_known(record: pl.DataFrame, known: pl.Expr, *found: pl.DataFrame) -> pl.DataFrame:
    return only_where(record.select(known).to_series(), merged(*found))


def read_langfuse(records: pl.Series) -> pl.DataFrame:
    shape = all_text(
        "id type level output metadata model providedModelName provided_model_name inputUsage outputUsage"
        " usageDetails usage_details startTime start_time endTime end_time timestamp latency latencyMs"
    )
    record = fields(records, shape)
    usage = record.select(pl.coalesce("usageDetails", "usage_details")).to_series()
    record = record.with_columns(
        usage=project(embedded(usage), {"input": NUMBER, "output": NUMBER}),
        metadata=project(embedded(record["metadata"]), {"finish_reason": TEXT}),
        has_output=records.str.contains(r'"output"\s*:\s*[^\s0-9]'),
    )
    start = pl.coalesce("startTime", "start_time", "timestamp")
    times = span(start, pl.coalesce("endTime", "end_time"))
    own = facts(
        record,
        id=pl.col("id"),
        understood=True,
        not_llm=pl.col("type").str.to_uppercase() != "GENERATION",
        failed=pl.col("level") == "ERROR",
        not_recorded=~pl.col("has_output"),
        model=pl.coalesce(map(unless_empty, ("model", "providedModelName", "provided_model_name"))),
        finish_reason=at("metadata", "finish_reason"),
        input_tokens=pl.coalesce(_number("inputUsage"), at("usage", "input")),
        output_tokens=pl.coalesce(_number("outputUsage"), at("usage", "output")),
        timestamp=times["timestamp"],
        # The unit of `latency` differs between exports, so the two times come first.
        latency_ms=pl.coalesce(times["latency_ms"], _number("latencyMs"), _number("latency") * 1000),
    )
    known = given("id") & (
        given("type") & (start.is_not_null() | given("output")) | given("timestamp") & pl.col("has_output")
    )
    return _only_known(record, known, own, read_logged(record.select(unless_empty("output")).to_series()))


_STOP_REASONS = all_text("finish_reason stop_reason stopReason done_reason")
_LANGCHAIN_MESSAGE = {
    **MESSAGE,
    "type": TEXT,
    "response_metadata": _STOP_REASONS,
    "additional_kwargs": {"refusal": TEXT},
}
_GENERATION = {
    "text": TEXT,
    "generation_info": _STOP_REASONS,
    "message": {**_LANGCHAIN_MESSAGE, "kwargs": _LANGCHAIN_MESSAGE},
}


def _langchain(generations: pl.Series) -> pl.DataFrame:
    nested = generations.to_frame("list").select(
        pl.when(pl.col("list").str.starts_with("[{")).then("[" + pl.col("list") + "]").otherwise("list")
    )
    first = project(nested.to_series(), [[_GENERATION]]).list.first().list.first().struct.unnest()
    first = first.with_columns(
        message=pl.coalesce(at("message", "kwargs"), pl.struct(at("message", key) for key in _LANGCHAIN_MESSAGE)),
        known=given("text") | given("message"),
    )
    stops = [
        at(*place, key) for place in (["generation_info"], ["message", "response_metadata"]) for key in _STOP_REASONS
    ]
    own = facts(
        first,
        reply=pl.col("text"),
        finish_reason=pl.coalesce(stops),
        refused=at("message", "additional_kwargs", "refusal") != "",
    )
    return only_where(first["known"], merged(read_message(first["message"]), own))


def read_langsmith(records: pl.Series) -> pl.DataFrame:
    shape = all_text("id run_type status error outputs extra start_time end_time prompt_tokens completion_tokens")
    record = fields(records, shape)
    record = record.with_columns(extra=project(embedded(record["extra"]), {"metadata": {"ls_model_name": TEXT}}))
    own = facts(
        record,
        id=pl.col("id"),
        not_llm=pl.col("run_type") != "llm",
        failed=(pl.col("status") == "error") | (pl.col("error") != ""),
        not_recorded=pl.col("outputs").fill_null("").is_in(["", "{}", "null"]),
        model=at("extra", "metadata", "ls_model_name"),
        input_tokens=_number("prompt_tokens"),
        output_tokens=_number("completion_tokens"),
        **span(pl.col("start_time"), pl.col("end_time")),
    )
    outputs = fields(embedded(record["outputs"]), {"generations": JSON, "message": TEXT, "output": TEXT})
    inner = outputs.select(pl.coalesce("message", "output")).to_series()
    pair = project(embedded(inner.fill_null(record["outputs"])), [TEXT]).to_frame("pair")
    found = first_understood(
        _langchain(outputs["generations"]),
        only_where(
            pair.select(at("pair", 0) == "assistant").to_series(), facts(pair, reply=at("pair", 1), understood=True)
        ),
        read_logged(embedded(record["outputs"]), plain_json_is_a_reply=False),
        read_logged(inner),
    )
    return _only_known(record, given("run_type") | given("outputs"), own, found)


def read_litellm(records: pl.Series) -> pl.DataFrame:
    shape = all_text("id call_type status response model startTime endTime prompt_tokens completion_tokens")
    record = fields(records, shape)
    found = read_logged(record["response"], plain_json_is_a_reply=False)
    hidden = r"^redacted-by-litellm$|(?i)truncated by litellm|litellm_truncated"
    own = facts(
        record,
        id=pl.col("id"),
        not_llm=pl.col("call_type").str.contains(
            "embedding|image|transcription|speech|moderation|rerank|file|mcp|search"
        ),
        failed=pl.col("status") == "failure",
        not_recorded=pl.col("response")
        .fill_null("{}")
        .str.contains(r'^\{\s*(?:"text":\s*"redacted-by-litellm"\s*)?\}$')
        | found["reply"].str.contains(hidden),
        model=pl.col("model"),
        # 0 stands for unknown.
        input_tokens=_number("prompt_tokens").replace(0, None),
        output_tokens=_number("completion_tokens").replace(0, None),
        **span(pl.col("startTime"), pl.col("endTime")),
    )
    return _only_known(record, given("call_type") | given("status") & given("response"), own, found)


_OPENINFERENCE_KEYS = {
    '"message_content.type"': '"type"',
    '"message_content.text"': '"text"',
    '"tool_call.function.name"': '"name"',
    '"tool_call.function.arguments"': '"arguments"',
}


def read_phoenix(records: pl.Series) -> pl.DataFrame:
    llm = all_text("output_messages model_name finish_reason token_count.prompt token_count.completion")
    own_keys = all_text("context.span_id span_kind status_code start_time end_time attributes.output.value")
    record = fields(records, own_keys | {f"attributes.llm.{name}": TEXT for name in llm})
    record = record.rename(lambda name: name.removeprefix("attributes.").removeprefix("llm."))
    shape = dict.fromkeys(("message.content", "message.contents", "message.tool_calls"), JSON) | {"message.role": TEXT}
    message = project(embedded(record["output_messages"]), [shape]).list.first()
    content, blocks, calls, _ = message.struct.unnest()
    blocks, calls = (each.str.replace_many(_OPENINFERENCE_KEYS) for each in (blocks, calls))
    has_message = message.struct.unnest().select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    listed = ~record["output_messages"].fill_null("").is_in(["", "[]", "__REDACTED__"])
    found = first_understood(
        only_where(has_message, merged(read_content(calls), read_content(content), read_content(blocks))),
        only_where(~listed, read_logged(record["output.value"])),
    )
    own = facts(
        record,
        id=pl.col("context.span_id"),
        not_llm=pl.col("span_kind") != "LLM",
        failed=pl.col("status_code") == "ERROR",
        not_recorded=(found["reply"] == "__REDACTED__") | ~listed & record["output.value"].is_null(),
        model=pl.col("model_name"),
        finish_reason=pl.col("finish_reason"),
        input_tokens=_number("token_count.prompt"),
        output_tokens=_number("token_count.completion"),
        **span(pl.col("start_time"), pl.col("end_time")),
    )
    return _only_known(record, given("span_kind"), own, found)
