"""Lists of tool calls as columns, with a row for each call."""

from functools import cached_property
from typing import Any

import polars as pl

from evalbatch.values import exact
from evalbatch.values.column import Kind, Values
from evalbatch.values.decode import elements
from evalbatch.values.difference import canonical_json
from evalbatch.values.paths import Path, descend
from evalbatch.values.series import masked, nulls, number_in_run
from evalbatch.values.turns import MESSAGES

_ARGUMENTS = ("arguments", "args", "kwargs", "input", "parameters")
# An entry with other keys than these, and no arguments, may have its arguments under a name that is not known.
_BESIDE_THE_NAME = {"name", "id", "type", "call_id", "function", "failed", *_ARGUMENTS}

# The columns of `CallTable`. `at` tells which list of calls a call is in.
AT = pl.col("at")
NUMBER = pl.col("number")
NAME = pl.col("name")
FAILED = pl.col("failed")
NO_TURN = pl.lit(None, pl.UInt32)  # of an expected call


class CallTable:
    def __init__(self, calls: pl.DataFrame, entries: Values | None = None) -> None:
        # `at` is the place of the call's list among the lists, and `number` counts its calls from 1.
        failed = FAILED.fill_null(False) if "failed" in calls else pl.lit(False).alias("failed")
        self.frame = calls.select("at", "name", "arguments", failed, number=number_in_run(AT))
        self._entries = entries or Values.missing(calls.height)

    @classmethod
    def of_standard(cls, lists: pl.Series) -> "CallTable":
        """From a column of the type `TOOL_CALLS`, as every log format gives."""
        return cls(lists.to_frame("call").with_row_index("at").drop_nulls().explode("call").unnest("call"))

    @classmethod
    def of_json(cls, lists: Values, padded: bool = False) -> "CallTable":
        """Each entry is an object with a `name` and arguments, perhaps inside `function` as OpenAI has it.

        With `padded`, an argument that is null counts as absent.
        """
        owners, entries = elements(lists)
        outer = descend(entries, [("function",), ("failed",)])
        inner, failed = outer["function",].values, outer["failed",].values.text
        wrapped = inner.is_kind(Kind.OBJECT).arg_true()
        entries = entries.patched(wrapped, inner.gather(wrapped))
        members = descend(entries, [(key,) for key in ("name", *_ARGUMENTS)])
        calls = owners.to_frame("at").with_columns(
            failed=failed.str.to_lowercase().is_in(["true", "1", "1.0"]),
            name=members["name",].values.text_of(Kind.STRING),
            arguments=pl.coalesce(pl.lit(members[key,].values.without_nulls().text) for key in _ARGUMENTS),
        )
        if padded:
            unpadded = {text: _unpadded(text) for text in calls["arguments"].drop_nulls().unique()}
            calls = calls.with_columns(pl.col("arguments").cast(pl.String).replace(unpadded))
        return cls(calls, entries)

    @cached_property
    def with_arguments_read(self) -> pl.DataFrame:
        """Adds `key`, which is equal where arguments are, and the `problem` of arguments that are not JSON."""
        texts = pl.col("arguments").fill_null("{}")
        distinct = self.frame.select(texts.unique()).to_series()
        read = pl.DataFrame(map(_read, distinct.to_list()), {"key": pl.String, "problem": pl.String}, orient="row")
        read = read.with_columns(text=distinct)
        return self.frame.with_columns(text=texts).join(read, on="text", maintain_order="left").drop("text")

    def with_unknown_keys(self) -> pl.Series:
        """The calls that have no arguments, and a key that could be meant as them."""
        bare = (self.frame["arguments"].is_null() & self._entries.is_kind(Kind.OBJECT)).arg_true()
        odd = [bool(entry.keys() - _BESIDE_THE_NAME) for entry in self._entries.gather(bare).to_python()]
        return bare.filter(pl.Series(odd, dtype=pl.Boolean))


def in_lists_of(frame: pl.DataFrame) -> pl.Expr:
    return AT.is_in(frame["at"].implode())


def read_expected(lists: Values, padded: bool = False) -> tuple[pl.DataFrame, pl.Series]:
    """The expected calls, and the places of the lists that cannot be read. A call with no arguments takes any."""
    calls = CallTable.of_json(lists, padded)
    frame = calls.with_arguments_read.with_columns(key=pl.when(pl.col("arguments").is_not_null()).then("key"))
    broken = frame.filter(NAME.is_null() | pl.col("problem").is_not_null())["at"]
    no_list = (~lists.is_kind(Kind.ARRAY)).arg_true()
    frame = frame.with_columns(turn=NO_TURN)
    return frame, pl.concat([no_list, broken, frame["at"].gather(calls.with_unknown_keys())])


def turns_of(calls: pl.DataFrame, messages: pl.Series) -> pl.Series:
    """The turn of each call, from 1. Counting from the end also places the calls of a log's one model call."""
    if messages.dtype != MESSAGES:
        return nulls(calls.height, pl.UInt32)
    lengths = messages.list.len().fill_null(0)
    turns = messages.filter(lengths > 0).explode().struct.unnest()
    # Every call of every conversation has a place, so the turn that holds a call is found by its running count.
    calls_so_far = (turns["tool_calls"].list.len().fill_null(0) * (turns["role"] != "user")).cum_sum()
    calls_before = pl.concat([pl.Series([0], dtype=calls_so_far.dtype), calls_so_far]).cast(pl.Int64)
    ends, at = lengths.cum_sum(), calls["at"]
    first_turn, after_last = (ends - lengths).gather(at), ends.gather(at)
    from_end = at.unique_counts().gather(at.rle_id()) - calls["number"]
    count = calls_before.gather(after_last) - from_end
    turn = calls_before.search_sorted(count).cast(pl.Int64) - first_turn
    return masked(turn, count > calls_before.gather(first_turn)).cast(pl.UInt32)


def in_any_order(calls: pl.DataFrame, paths: list[Path]) -> pl.DataFrame:
    """With the lists at these paths sorted in each `key`, so that their order no longer counts."""

    def sorted_key(key: str) -> str:
        arguments = exact.parse(key)
        for path in sorted(paths, key=len, reverse=True):  # a list is sorted by what it holds, so inner ones go first
            _sort_at(arguments, path)
        return exact.dump(arguments)

    if not paths:
        return calls
    return calls.with_columns(
        pl.col("key").replace({key: sorted_key(key) for key in calls["key"].drop_nulls().unique()})
    )


def _sort_at(value: Any, path: Path) -> None:
    if not path and isinstance(value, list):
        value.sort(key=exact.dump)
    elif path and isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if step == path[0] or (path[0] is ... and isinstance(step, int)):
                _sort_at(inner, path[1:])


def has_padded_arguments(dtype: Any) -> bool:
    """A struct, as in Parquet, gives every call the arguments of all the tools, with nulls for those it lacks."""
    if isinstance(dtype, pl.List | pl.Array):
        return has_padded_arguments(dtype.inner)
    return isinstance(dtype, pl.Struct) and any(
        (field.name in _ARGUMENTS and field.dtype == pl.Struct) or has_padded_arguments(field.dtype)
        for field in dtype.fields
    )


def _unpadded(arguments: str) -> str:
    def without_nulls(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_nulls(item) for key, item in value.items() if item is not None}
        return list(map(without_nulls, value)) if isinstance(value, list) else value

    parsed = exact.parse_or(arguments, None)
    return arguments if parsed is None else exact.dump(without_nulls(parsed))


def _read(arguments: str) -> tuple[str | None, str | None]:
    try:
        return canonical_json(exact.parse(arguments)), None
    except exact.NotJson as error:
        return None, str(error)
