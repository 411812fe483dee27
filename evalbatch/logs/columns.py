"""Entries to Polars columns, once for a batch."""

from collections.abc import Iterable, Sequence
from itertools import chain, groupby
from operator import attrgetter
from typing import Any

import polars as pl

from evalbatch.logs.conversation import request_turns
from evalbatch.logs.entry import (
    TOKENS,
    Entry,
    Source,
    ToolCall,
    Turn,
    calls_in,
    link_results,
    outcome_and_reply,
    reply_place,
)
from evalbatch.logs.log_format import Wanted
from evalbatch.logs.parsed import as_id, unquoted
from evalbatch.sources.files.pieces import ORIGIN
from evalbatch.values.column import PACKED, Kind, Values
from evalbatch.values.series import in_lists, list_bounds, masked, nulls, repeated
from evalbatch.values.top_level import Selection, TopLevel, is_all_text

_TIME = pl.Datetime("us", "UTC")
_COMMON = ("id", "trace_id", "model", "finish_reason", "start", "end", "latency_ms", "day", *TOKENS, "source", "line")
_RARE = ("problem", "raw", "tools", "group", "model_calls", "unknown")


class EntryColumns:
    """Takes a batch's entries a few at a time, so that none need outlive its stay in the processor's cache."""

    def __init__(self, wanted: Wanted, selection: Selection | None) -> None:
        self.wanted, self.height = wanted, 0
        self._fields: dict[str, list[Any]] = {name: [] for name in (*_COMMON, *_RARE)}
        self._outcomes: list[str] = []
        self._replies = [pl.Series(dtype=pl.String)]
        self._own = TopLevel(selection)
        self._calls, self._turns = _Calls(wanted), _Turns(wanted)
        self._prompts: list[str | None] = []
        self._is_whole: list[bool] = []  # whether a row is a conversation, and not one model call

    def add(self, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        outcomes, replies = zip(*map(outcome_and_reply, entries), strict=True)
        self._outcomes += outcomes
        self._replies.append(pl.Series(replies, dtype=pl.String))
        # Spelled out, this takes half the time of a loop over the names.
        common = [
            (e.id, e.trace_id, e.model, e.finish_reason, e.start, e.end, e.latency_ms, e.day,
             e.input_tokens, e.output_tokens, e.cached_tokens, e.reasoning_tokens, e.source, e.line)
            for e in entries
        ]  # fmt: skip
        for name, values in zip(_COMMON, zip(*common, strict=True), strict=True):
            self._fields[name] += values
        has_rare = self.wanted.group_by or self.wanted.tools or "unreadable" in outcomes
        for name in _RARE:
            self._fields[name] += map(attrgetter(name), entries) if has_rare else [None] * len(entries)
        if self.wanted.own_keys:
            self._own.add([dict(entry.own or ()) for entry in entries])
        self.height += len(entries)
        answers = [entry.answer for entry in entries]
        if self.wanted.requests:
            conversations = list(map(self._conversation, entries, outcomes))
            self._turns.add(conversations)
            is_whole = self._is_whole[-len(entries) :]
            answers = [None if whole else answer for answer, whole in zip(answers, is_whole, strict=True)]
        self._calls.add_answers(answers)

    def _conversation(self, entry: Entry, outcome: str) -> list[Turn] | None:
        turns = entry.answer if entry.conversation is None and entry.kind == "transcript" else entry.conversation
        self._is_whole.append(turns is not None)
        if turns is not None:
            before_reply = turns[: reply_place(turns)]
        else:
            before_reply = request_turns(entry, self.wanted) or []
            # A part alone would let a rule pass on turns that it never saw.
            if before_reply and outcome not in ("not_recorded", "unreadable"):
                turns = before_reply if outcome == "error" else before_reply + (entry.answer or [Turn("assistant")])
        asked = (turn.content for turn in reversed(before_reply) if turn.role == "user" and turn.content is not None)
        self._prompts.append(next(asked, None))
        return turns

    def column(self, name: str, dtype: Any = pl.String) -> pl.Series:
        values = self._fields[name]
        if not values or (values[0] is None and values.count(None) == len(values)):
            return nulls(self.height, dtype)
        if dtype == pl.String and not is_all_text(values):  # an id or a model may be any JSON value
            values = list(map(as_id, values))
        return pl.Series(values, dtype=dtype)

    def sources(self) -> list[Source]:
        """Those of the entries, each once."""
        return list({source.label: source for source, _ in groupby(self._fields["source"])}.values())

    def standard(self) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
        """Where each row comes from, and the columns that every format gives."""
        outcome, column = pl.Series(self._outcomes, dtype=pl.String), self.column
        if len(sources := self.sources()) == 1:
            files = repeated(sources[0].label, self.height)
        else:
            files = pl.Series([source.label for source in self._fields["source"]], dtype=pl.String)
        faults = [masked(column(name), outcome == "unreadable") for name in ("problem", "raw")]
        origin = pl.DataFrame(dict(zip(ORIGIN, [files, column("line", pl.Int64), *faults], strict=True)))
        start, end = column("start", pl.Int64), column("end", pl.Int64)
        columns = {
            "id": column("id"),
            "reply": pl.concat(self._replies, rechunk=True),
            "outcome": outcome,
            **self._conversation_columns(),
            "model": column("model"),
            "finish_reason": column("finish_reason"),
            **{name: column(name, pl.Int64) for name in TOKENS},
            "latency_ms": column("latency_ms", pl.Float64).fill_null((end - start) / 1000),
            "timestamp": start.cast(_TIME),
            "day": start.fill_null(column("day", pl.Int64)).cast(pl.Datetime("us")).cast(pl.Date),
        }
        if (traces := column("trace_id")).null_count() < self.height:
            columns["trace_id"] = traces
        if self.wanted.group_by:
            columns["model_calls"] = column("model_calls", pl.Int64)
        if self.wanted.tools:
            columns["tools"] = Values.from_python(unquoted(tools) or None for tools in self._fields["tools"]).pack()
        return origin, columns

    def _conversation_columns(self) -> dict[str, pl.Series]:
        of_answers = in_lists(*self._calls.finish())
        if not self.wanted.requests:
            return {"tool_calls": of_answers}
        messages, calls, last_roles = self._turns.finish()
        # A model call has the calls of its own answer, and not those of its request.
        if not all(self._is_whole):
            calls = calls.zip_with(pl.Series(self._is_whole), of_answers) if any(self._is_whole) else of_answers
        columns = {"messages": messages, "tool_calls": calls}
        if any(unknown := self._fields["unknown"]):
            columns = {
                name: masked(columns[name], pl.Series([name not in each for each in unknown])) for name in columns
            }
        return columns | {"prompt": pl.Series(self._prompts, dtype=pl.String), "last_role": last_roles}

    def own(self) -> dict[str, pl.Series]:
        """The keys that the reader kept of each record."""
        columns = self._own.columns()
        if any(source.has_cells for source in self.sources()):
            has_cells = pl.Series([source.has_cells for source in self._fields["source"]])
            for name in [name for name, series in columns.items() if series.dtype == PACKED]:
                values = Values.of(columns[name])
                rows = (has_cells & values.is_kind(Kind.STRING)).arg_true()
                columns[name] = values.patched(rows, Values.all_of(Kind.CELL, values.text.gather(rows))).pack()
        return columns


class _Calls:
    """A list of tool calls for each of some turns or answers."""

    def __init__(self, wanted: Wanted) -> None:
        self._tool_error = wanted.tool_error
        self._counts: list[int] = []
        self._names: list[str] = []
        self._arguments: list[str] = []
        self._failed: list[bool | None] = []
        self._results: list[str | None] = []

    def add_answers(self, answers: Sequence[list[Turn] | None]) -> None:
        self.add([each and (_linked_calls(each) if len(each) > 1 or each[0].tool_calls else None) for each in answers])

    def add(self, lists: Sequence[Any]) -> None:
        self._counts += [len(calls) if calls else 0 for calls in lists]
        calls = list(chain.from_iterable(filter(None, lists)))
        self._names += [call.function.name for call in calls]
        self._arguments += [call.function.arguments for call in calls]
        self._failed += [call.failed if call.result is None else call.failed or call.result.failed for call in calls]
        if self._tool_error:
            self._results += [call.result and call.result.content for call in calls]

    def finish(self) -> tuple[pl.Series, pl.Series]:
        """All the calls, and the bounds of the lists."""
        failed = pl.Series("failed", self._failed, pl.Boolean)
        if self._tool_error:
            failed |= pl.Series(self._results, dtype=pl.String).str.contains(self._tool_error).fill_null(False)
        texts = [pl.Series("name", self._names, pl.String), pl.Series("arguments", self._arguments, pl.String)]
        return pl.DataFrame([*texts, failed]).to_struct(), list_bounds(pl.Series(self._counts, dtype=pl.Int64))


def _linked_calls(answer: list[Turn]) -> list[ToolCall]:
    link_results(answer)
    return calls_in(answer)


class _Turns:
    """A conversation for each row, or None."""

    def __init__(self, wanted: Wanted) -> None:
        self._lengths: list[int | None] = []
        self._roles: list[str] = []
        self._texts = [pl.Series(dtype=pl.String)]
        self._calls = _Calls(wanted)

    def add(self, conversations: Iterable[list[Turn] | None]) -> None:
        turns: list[Turn] = []
        for conversation in conversations:
            self._lengths.append(None if conversation is None else len(conversation))
            if conversation:
                link_results(conversation)
                turns += conversation
        self._roles += [turn.role for turn in turns]
        self._texts.append(pl.Series([turn.content for turn in turns], dtype=pl.String))
        self._calls.add([turn.tool_calls for turn in turns])

    def finish(self) -> tuple[pl.Series, pl.Series, pl.Series]:
        """The columns `messages`, `tool_calls` and `last_role`."""
        roles, lengths = pl.Series(self._roles, dtype=pl.String), pl.Series(self._lengths, dtype=pl.Int64)
        calls, call_bounds = self._calls.finish()
        known, bounds = lengths.is_not_null(), list_bounds(lengths.fill_null(0))
        texts = pl.concat(self._texts, rechunk=True)
        turns = pl.DataFrame({"role": roles, "text": texts, "tool_calls": in_lists(calls, call_bounds)}).to_struct()

        # A tool's result shows that there was a call. If none was read, it is in a form that is not known.
        has_results = list_bounds((roles == "tool").cast(pl.Int64)).gather(bounds).diff()[1:] > 0
        calls_are_known = known & ((call_bounds.gather(bounds).diff()[1:] > 0) | ~has_results)
        # The calls of a conversation are those of the assistant's turns, cut at other places.
        counts, is_assistant = call_bounds.diff()[1:], roles == "assistant"
        if (~is_assistant & (counts > 0)).any():
            calls = calls.filter(is_assistant.repeat_by(counts).explode().drop_nulls())
        all_calls = in_lists(calls, list_bounds(counts * is_assistant).gather(bounds))
        last_roles = roles.gather(masked(bounds[1:] - 1, lengths.fill_null(0) > 0))
        return masked(in_lists(turns, bounds), known), masked(all_calls, calls_are_known), last_roles
