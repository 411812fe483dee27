"""Entries to Polars columns, once for a batch."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import polars as pl
import pyarrow

from evalbatch.logs.conversation import request_turns
from evalbatch.logs.entry import TOKENS, Entry, ToolCall, Turn, calls_in, link_results, outcome_and_reply, reply_place
from evalbatch.logs.log_format import Wanted
from evalbatch.logs.parsed import as_text, unquoted
from evalbatch.sources.files.pieces import ORIGIN
from evalbatch.sources.table import object_columns
from evalbatch.values import exact
from evalbatch.values.column import PACKED, Kind, Values
from evalbatch.values.series import masked, nulls
from evalbatch.values.top_level import Selection

_TIME = pl.Datetime("us", "UTC")
# Turns become columns while they are still in the processor's cache.
_TURNS_AT_A_TIME = 2000


def _column(entries: Sequence[Entry], name: str, dtype: Any = pl.String) -> pl.Series:
    values = list(map(attrgetter(name), entries))
    if values.count(None) == len(values):
        return nulls(len(values), dtype).alias(name)
    try:
        return pl.Series(name, values, dtype)
    except TypeError:  # an id or a model may be any JSON value
        return pl.Series(name, [as_text(int(each) if _is_whole(each) else each) for each in values], dtype)


def _is_whole(value: Any) -> bool:
    return type(value) is float and value.is_integer()


def standard_columns(entries: Sequence[Entry], wanted: Wanted) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """Where each row comes from, and the columns that every format gives. Those of a conversation come if wanted."""
    results = list(map(outcome_and_reply, entries))
    outcome = pl.Series([outcome for outcome, _ in results], dtype=pl.String)
    start, end = (_column(entries, name, pl.Int64) for name in ("start", "end"))
    origin = pl.DataFrame([_column(entries, "source.label"), _column(entries, "line", pl.Int64)])
    is_unreadable = outcome == "unreadable"
    for name in ("problem", "raw"):
        texts = _column(entries, name) if is_unreadable.any() else nulls(len(entries), pl.String)
        origin = origin.with_columns(masked(texts, is_unreadable).alias(name))
    origin.columns = ORIGIN.names()
    columns = {
        "id": _column(entries, "id"),
        "reply": pl.Series([reply for _, reply in results], dtype=pl.String),
        "outcome": outcome,
        **_conversation_columns(entries, outcome.to_list() if wanted.requests else [], wanted),
        "model": _column(entries, "model"),
        "finish_reason": _column(entries, "finish_reason"),
        **{name: _column(entries, name, pl.Int64) for name in TOKENS},
        "latency_ms": _column(entries, "latency_ms", pl.Float64).fill_null((end - start) / 1000),
        "timestamp": start.cast(_TIME),
        "day": (start.fill_null(_column(entries, "day", pl.Int64)) if start.has_nulls() else start)
        .cast(_TIME)
        .dt.date(),
    }
    if (traces := _column(entries, "trace_id")).null_count() < len(entries):
        columns["trace_id"] = traces
    if wanted.group_by:
        columns["model_calls"] = _column(entries, "model_calls", pl.Int64)
    if wanted.tools:
        columns["tools"] = Values.from_python(unquoted(entry.tools) or None for entry in entries).pack()
    return origin, columns


def _conversation_columns(entries: Sequence[Entry], outcomes: list[str], wanted: Wanted) -> dict[str, pl.Series]:
    if not wanted.requests:
        return {"tool_calls": _calls_of([entry.answer for entry in entries], wanted)}
    conversations, prompts, last_roles, knows_calls = [], [], [], []
    for entry, outcome in zip(entries, outcomes, strict=True):
        turns = entry.answer if entry.conversation is None and entry.kind == "transcript" else entry.conversation
        if is_whole := turns is not None:
            before_reply = turns[: reply_place(turns)]  # type: ignore[index, arg-type]
        else:
            before_reply = request_turns(entry, wanted) or []
            # A part alone would let a rule pass on turns that it never saw.
            if before_reply and outcome not in ("not_recorded", "unreadable"):
                turns = before_reply if outcome == "error" else before_reply + (entry.answer or [Turn("assistant")])
        conversations.append(turns)
        prompts.append(_last_user_text(before_reply))
        last_roles.append(turns[-1].role if turns else None)
        knows_calls.append(is_whole)
    messages, calls = _as_lists(conversations, wanted)
    if not all(knows_calls):  # a model call has the calls of its own answer, and not those of its request
        of_answers = _calls_of([entry.answer for entry in entries], wanted)
        calls = calls.zip_with(pl.Series(knows_calls), of_answers) if any(knows_calls) else of_answers
    columns = {"messages": messages, "tool_calls": calls}
    if wanted.group_by:
        for name, series in columns.items():
            columns[name] = masked(series, pl.Series([name not in each.unknown for each in entries], dtype=pl.Boolean))
    return columns | {
        "prompt": pl.Series(prompts, dtype=pl.String),
        "last_role": pl.Series(last_roles, dtype=pl.String),
    }


def _last_user_text(turns: list[Turn]) -> str | None:
    for turn in reversed(turns):
        if turn.role == "user" and turn.content is not None:
            return turn.content
    return None


def _calls_of(answers: list[list[Turn] | None], wanted: Wanted) -> pl.Series:
    for answer in answers:
        if answer and len(answer) > 1:
            link_results(answer)
    lists = [calls_in(each) if each and (len(each) > 1 or each[0].tool_calls) else () for each in answers]
    calls = _flat_calls([call for calls in lists for call in calls], wanted)
    return _in_lists(calls.to_struct(), _bounds(pl.Series(map(len, lists), dtype=pl.Int64)))


def _as_lists(conversations: list[list[Turn] | None], wanted: Wanted) -> tuple[pl.Series, pl.Series]:
    """The columns `messages` and `tool_calls`."""
    turn_frames, call_frames = [], []
    waiting: list[Turn] = []
    for number, conversation in enumerate([*conversations, None]):
        if conversation:
            link_results(conversation)
            waiting += conversation
        if len(waiting) >= _TURNS_AT_A_TIME or number == len(conversations):
            lists = [turn.tool_calls or () for turn in waiting]
            roles = pl.Series("role", [turn.role for turn in waiting], pl.String)
            texts = pl.Series("text", [turn.content for turn in waiting], pl.String)
            turn_frames.append(pl.DataFrame([roles, texts, pl.Series("calls", list(map(len, lists)), pl.Int64)]))
            call_frames.append(_flat_calls([call for calls in lists for call in calls], wanted))
            waiting = []
    turns, calls = pl.concat(turn_frames, rechunk=True), pl.concat(call_frames, rechunk=True).to_struct()
    lengths = pl.Series([None if each is None else len(each) for each in conversations], dtype=pl.Int64)
    known, turn_bounds, call_bounds = lengths.is_not_null(), _bounds(lengths.fill_null(0)), _bounds(turns["calls"])
    messages = turns.drop("calls").with_columns(tool_calls=_in_lists(calls, call_bounds)).to_struct()

    # A tool's result shows that there was a call. If none was read, it is in a form that is not known.
    has_results = _bounds((turns["role"] == "tool").cast(pl.Int64)).gather(turn_bounds).diff()[1:] > 0
    calls_are_known = known & ((call_bounds.gather(turn_bounds).diff()[1:] > 0) | ~has_results)
    # The calls of a conversation are those of the assistant's turns, cut at other places.
    is_assistant = turns["role"] == "assistant"
    if (~is_assistant & (turns["calls"] > 0)).any():
        calls = calls.filter(
            pl.select(pl.lit(is_assistant).repeat_by(turns["calls"]).explode().drop_nulls()).to_series()
        )
    all_calls = _in_lists(calls, _bounds(turns["calls"] * is_assistant).gather(turn_bounds))
    return masked(_in_lists(messages, turn_bounds), known), masked(all_calls, calls_are_known)


def _flat_calls(calls: list[ToolCall], wanted: Wanted) -> pl.DataFrame:
    names = pl.Series("name", [call.function.name for call in calls], pl.String)
    arguments = pl.Series("arguments", [call.function.arguments for call in calls], pl.String)
    flags = [call.failed if call.result is None else call.failed or call.result.failed for call in calls]
    failed = pl.Series("failed", flags, pl.Boolean)
    if wanted.tool_error:
        results = pl.Series([call.result and call.result.content for call in calls], dtype=pl.String)
        failed |= results.str.contains(wanted.tool_error).fill_null(False)
    return pl.DataFrame([names, arguments, failed])


def _bounds(lengths: pl.Series) -> pl.Series:
    """Where each list begins, and where the last one ends."""
    return pl.concat([pl.Series([0]), lengths.cum_sum()], rechunk=True)


def _in_lists(items: pl.Series, bounds: pl.Series) -> pl.Series:
    """The items, cut into lists without a copy. Polars builds nested columns from Python far more slowly."""
    values = items.to_arrow(compat_level=pl.CompatLevel.newest())
    return pl.Series(pyarrow.LargeListArray.from_arrays(bounds.to_arrow(), values))


def own_columns(entries: Sequence[Entry], origin: pl.DataFrame, selection: Selection | None) -> dict[str, pl.Series]:
    """The keys that the reader kept of each record."""
    if not any(entry.own for entry in entries):
        return {}
    texts = pl.Series([exact.dump(entry.own or {}) for entry in entries], dtype=pl.String)
    columns = object_columns(origin, texts, selection).columns
    if (has_cells := _column(entries, "source.has_cells", pl.Boolean)).any():
        for name, series in columns.items():
            if series.dtype == PACKED:
                values = Values.of(series)
                rows = (has_cells & values.is_kind(Kind.STRING)).arg_true()
                columns[name] = values.patched(rows, Values.all_of(Kind.CELL, values.text.gather(rows))).pack()
    return columns
