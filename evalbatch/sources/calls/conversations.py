"""Turns, as the columns that checks read."""

from collections.abc import Sequence

import polars as pl
import pyarrow

from evalbatch.sources.calls.blocks import ToolCall, Turn
from evalbatch.values.series import masked

CONVERSATION_COLUMNS = ("messages", "tool_calls", "prompt", "last_role")

# Turns become columns while they are still in the processor's cache.
_TURNS_AT_A_TIME = 2000


class Conversations:
    """Takes conversations one by one, and gives the `CONVERSATION_COLUMNS`."""

    def __init__(self) -> None:
        self._waiting: list[Turn] = []
        self._turns: list[pl.DataFrame] = []
        self._calls: list[pl.DataFrame] = []
        self._lengths: list[int | None] = []
        self._prompts: list[str | None] = []
        self._last_roles: list[str | None] = []

    def add(self, turns: Sequence[Turn] | None) -> None:
        """With None, the row has no conversation, and its columns are null."""
        self._lengths.append(None if turns is None else len(turns))
        self._prompts.append(prompt_of(turns) if turns else None)
        self._last_roles.append(turns[-1].role if turns else None)
        self._waiting += turns or ()
        if len(self._waiting) >= _TURNS_AT_A_TIME:
            self._convert_waiting()

    def _convert_waiting(self) -> None:
        turns, self._waiting = self._waiting, []
        calls = [turn.tool_calls for turn in turns]
        roles = pl.Series("role", [turn.role for turn in turns], pl.String)
        texts = pl.Series("text", [turn.content for turn in turns], pl.String)
        self._turns.append(pl.DataFrame([roles, texts, _counts(calls).alias("calls")]))
        self._calls.append(_flat_calls(calls))

    def columns(self) -> dict[str, pl.Series]:
        self._convert_waiting()
        turns = pl.concat(self._turns, rechunk=True)
        calls = pl.concat(self._calls, rechunk=True).to_struct()
        lengths = pl.Series(self._lengths, dtype=pl.Int64)
        turn_bounds, call_bounds = _bounds(lengths.fill_null(0)), _bounds(turns["calls"])
        messages = turns.drop("calls").with_columns(tool_calls=_in_lists(calls, call_bounds)).to_struct()
        known = lengths.is_not_null()
        # The calls of a conversation are those of its turns, cut at other places.
        all_calls = _in_lists(calls, call_bounds.gather(turn_bounds))
        # A tool's result shows that there was a call. If none was read, it is in a form that is not known.
        has_results = _in_lists(turns["role"] == "tool", turn_bounds).list.any()
        calls_are_known = known & ((all_calls.list.len() > 0) | ~has_results)
        return {
            "messages": masked(_in_lists(messages, turn_bounds), known),
            "tool_calls": masked(all_calls, calls_are_known),
            "prompt": pl.Series(self._prompts, dtype=pl.String),
            "last_role": pl.Series(self._last_roles, dtype=pl.String),
        }


def reply_place(turns: Sequence[Turn]) -> int | None:
    """Of the last assistant turn."""
    return next((place for place in reversed(range(len(turns))) if turns[place].role == "assistant"), None)


def prompt_of(turns: Sequence[Turn]) -> str | None:
    return next((turn.content for turn in reversed(turns[: reply_place(turns)]) if turn.role == "user"), None)


def call_lists(lists: Sequence[Sequence[ToolCall] | None]) -> pl.Series:
    """A column of the type `TOOL_CALLS`, with no nulls."""
    return _in_lists(_flat_calls(lists).to_struct(), _bounds(_counts(lists)))


def _flat_calls(lists: Sequence[Sequence[ToolCall] | None]) -> pl.DataFrame:
    functions = [call.function for calls in lists if calls for call in calls]
    names = pl.Series("name", [function.name for function in functions], pl.String)
    arguments = pl.Series("arguments", [function.arguments for function in functions], pl.String)
    return pl.DataFrame([names, arguments])


def _counts(lists: Sequence[Sequence[ToolCall] | None]) -> pl.Series:
    return pl.Series([len(calls) if calls else 0 for calls in lists], dtype=pl.Int64)


def _bounds(lengths: pl.Series) -> pl.Series:
    """Where each list begins, and where the last one ends."""
    return pl.concat([pl.Series([0]), lengths.cum_sum()], rechunk=True)


def _in_lists(items: pl.Series, bounds: pl.Series) -> pl.Series:
    """The items, cut into lists without a copy. Polars builds nested columns from Python far more slowly."""
    values = items.to_arrow(compat_level=pl.CompatLevel.newest())
    return pl.Series(pyarrow.LargeListArray.from_arrays(bounds.to_arrow(), values))
