"""What envelopes and bodies find out about each model call, and the standard columns that follow from it."""

import re
from typing import Any

import polars as pl

from evalbatch.errors import choices_hint
from evalbatch.sources.calls.shapes import (
    given,
)
from evalbatch.values.series import masked, nulls
from evalbatch.values.times import iso_moment
from evalbatch.values.turns import TOOL_CALLS

FACTS: dict[str, Any] = {
    "understood": pl.Boolean,
    "not_llm": pl.Boolean,
    "failed": pl.Boolean,
    "not_recorded": pl.Boolean,
    "refused": pl.Boolean,
    "blocked": pl.Boolean,
    "problem": pl.String,  # why the record is not understood
    "id": pl.String,
    "trace_id": pl.String,
    "reply": pl.String,
    "tool_calls": TOOL_CALLS,
    "model": pl.String,
    "finish_reason": pl.String,
    "input_tokens": pl.Float64,
    "output_tokens": pl.Float64,
    "latency_ms": pl.Float64,
    "timestamp": pl.Datetime("us", "UTC"),
}

STANDARD_COLUMNS = {
    *("id", "reply", "outcome", "tool_calls", "model", "finish_reason"),
    *("input_tokens", "output_tokens", "latency_ms", "timestamp", "day"),
}

NORMAL_ENDINGS = (
    *("stop", "end", "end_turn", "stop_sequence", "stop_criteria_met"),
    *("eos", "eos_token", "endoftext", "complete", "completed", "finish"),
)
CALL_ENDINGS = ("tool_call", "tool_calls", "tool_use", "function_call")
# What the ways to end mean, by a pattern for their names. The first that fits counts.
_ENDINGS = {
    "normal": f"^(?:{'|'.join(NORMAL_ENDINGS)})?$",
    "called": f"^(?:{'|'.join(CALL_ENDINGS)})$",
    "error": r"error|malformed|failed|unexpected_tool_call",
    "refusal": r"^refusal$",
    "blocked": r"filter|guardrail|safety|recitation|blocklist|prohibited|spii|model_armor|^language$",
}


def _ending(finish_reason: str) -> str:
    """Any ending that is not known may have cut the reply short."""
    name = re.sub(r"^finish_?reason[._]", "", finish_reason.strip().lower().replace("-", "_"))
    return next((ending for ending, pattern in _ENDINGS.items() if re.search(pattern, name)), "early")


def facts(frame: pl.DataFrame, **found: pl.Expr | pl.Series | bool) -> pl.DataFrame:
    """A frame of `FACTS`; those not given are null."""
    for name in found.keys() - FACTS.keys():
        raise TypeError(f"'{name}' is not a fact. {choices_hint(name, FACTS, 'facts')}")
    # Most facts are unknown to most readers, and a column of nulls needs no query.
    known = frame.with_columns(**found)
    return pl.DataFrame(
        {
            name: known[name].cast(dtype) if name in found else nulls(frame.height, dtype)
            for name, dtype in FACTS.items()
        }
    )


def merged(*frames: pl.DataFrame) -> pl.DataFrame:
    """Of each fact, the first that is known. A flag holds if any frame sets it, `understood` if none denies it."""

    def merge(name: str) -> pl.Series:
        known = [frame[name] for frame in frames if frame[name].null_count() < frame.height]
        result, *others = known or [frames[0][name]]
        for other in others:
            if name == "understood":
                result = result.fill_null(True) & other.fill_null(True) & (result.is_not_null() | other.is_not_null())
            elif FACTS[name] == pl.Boolean:
                result = result.fill_null(False) | other
            else:
                result = result.zip_with(result.is_not_null(), other)
        return result.alias(name)

    return pl.DataFrame([merge(name) for name in FACTS])


def first_understood(*frames: pl.DataFrame) -> pl.DataFrame:
    """For each row, the facts of the first frame that made something of it."""
    result, *others = [frame for frame in frames if frame["understood"].null_count() < frame.height] or frames[:1]
    for other in others:
        mine = result["understood"].is_not_null()
        result = pl.DataFrame([series.zip_with(mine, other[series.name]) for series in result])
    return result


def only_where(condition: pl.Series, frame: pl.DataFrame) -> pl.DataFrame:
    keep = condition.fill_null(False)
    return frame if keep.all() else pl.DataFrame([masked(series, keep) for series in frame])


def moment(value: pl.Expr) -> pl.Expr:
    """From ISO text, UTC unless it says otherwise, or from an epoch in seconds, ms, µs or ns."""
    text = value.cast(pl.String)
    epoch = text.cast(pl.Float64, strict=False)
    scale = pl.when(epoch < 1e11).then(1e6).when(epoch < 1e14).then(1e3).when(epoch < 1e17).then(1.0).otherwise(1e-3)
    micros = epoch * scale
    return pl.coalesce(micros.round().cast(pl.Int64, strict=False).cast(pl.Datetime("us", "UTC")), iso_moment(text))


def span(start: pl.Expr, end: pl.Expr) -> dict[str, pl.Expr]:
    return {"timestamp": moment(start), "latency_ms": (moment(end) - moment(start)).dt.total_microseconds() / 1000}


def standard_columns(calls: pl.DataFrame) -> pl.DataFrame:
    endings = {reason: _ending(reason) for reason in calls["finish_reason"].drop_nulls().unique()}

    def ended(ending: str) -> pl.Expr:
        return pl.col("finish_reason").is_in([reason for reason, each in endings.items() if each == ending])

    called = pl.col("tool_calls").list.len() > 0
    outcome = (
        pl.when("not_llm").then(pl.lit("not_llm"))
        .when(pl.col("failed") | ended("error")).then(pl.lit("error"))
        .when("not_recorded").then(pl.lit("not_recorded"))
        .when(~pl.col("understood").fill_null(False)).then(pl.lit("unreadable"))
        .when(pl.col("refused") | ended("refusal")).then(pl.lit("refusal"))
        .when(pl.col("blocked") | ended("blocked")).then(pl.lit("blocked"))
        .when(ended("early")).then(pl.lit("truncated"))
        .when(called).then(pl.lit("tool_call"))
        .when(ended("called")).then(pl.lit("not_recorded"))  # it called a tool, and the log does not say which
        .when(given("reply")).then(pl.lit("ok"))
        .otherwise(pl.lit("no_reply"))
    )  # fmt: skip
    only_called = (called & (pl.col("reply") == "")).fill_null(False)
    has_text = pl.col("outcome").is_in(["ok", "truncated", "tool_call", "blocked"]) & ~only_called
    return calls.with_columns(outcome=outcome).select(
        "id",
        pl.when(has_text).then("reply").alias("reply"),
        "outcome",
        pl.col("tool_calls").fill_null(pl.lit([], TOOL_CALLS)),
        "model",
        "finish_reason",
        pl.col("input_tokens", "output_tokens").cast(pl.Int64, strict=False),
        "latency_ms",
        "timestamp",
        day=pl.col("timestamp").dt.date(),
    )


def only_known(record: pl.DataFrame, known: pl.Expr, *found: pl.DataFrame) -> pl.DataFrame:
    return only_where(record.select(known).to_series(), merged(*found))
