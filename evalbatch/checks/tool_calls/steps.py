"""Steps of the `tool_calls` check on frames that have a row for each call, as `Calls` gives them."""

import re
from collections import defaultdict
from dataclasses import replace

import polars as pl

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.result import Problem, Result
from evalbatch.checks.tool_calls.call_table import Calls
from evalbatch.checks.tool_calls.matching import Call, CallProblem, name_fits
from evalbatch.values.column import Kind, Values
from evalbatch.values.series import nulls
from evalbatch.values.turns import MESSAGES

NOT_JSON = "has a call of {} whose arguments are not JSON: {}"

# The columns of `Calls`. `at` tells which list of calls a call is in.
AT = pl.col("at")
NUMBER = pl.col("number")
NAME = pl.col("name")
NO_TURN = pl.lit(None, pl.UInt32)  # of an expected call

_WILDCARD = re.compile(r"[*?]|\[.+\]")


def in_lists_of(frame: pl.DataFrame) -> pl.Expr:
    return AT.is_in(frame["at"].implode())


def read_expected(lists: Values, padded: bool = False) -> tuple[pl.DataFrame, pl.Series]:
    """The expected calls, and the places of the lists that cannot be read. A call with no arguments takes any."""
    calls = Calls.of_json(lists, padded)
    frame = calls.with_arguments_read.with_columns(key=pl.when(pl.col("arguments").is_not_null()).then("key"))
    broken = frame.filter(NAME.is_null() | pl.col("problem").is_not_null())["at"]
    no_list = (~lists.is_kind(Kind.ARRAY)).arg_true()
    frame = frame.with_columns(turn=NO_TURN)
    return frame, pl.concat([no_list, broken, frame["at"].gather(calls.with_unknown_keys())])


def arguments_not_json(inputs: CheckInput, calls: pl.DataFrame) -> Result:
    return fail_on(inputs, calls.drop_nulls("problem"), NOT_JSON, NAME, pl.col("problem"), unevaluable=True)


def fail_on(
    inputs: CheckInput,
    calls: pl.DataFrame,
    template: str,
    *details: pl.Expr | str,
    unevaluable: bool = False,
    were_made: bool = True,
) -> Result:
    """Fails each list that has one of these calls, with a reason about the first of them.

    All of them are at fault, unless they are expected calls, which nobody made.
    """
    first = calls.filter(AT.is_first_distinct()).join(calls.group_by("at").agg(at_fault=NUMBER), on="at")
    failed = inputs.frame.select("row", "at", *inputs.indexes).join(first, on="at", maintain_order="left")
    return replace(inputs, frame=failed).require(
        AT.is_null(),
        template,
        *details,
        unevaluable=unevaluable,
        found=NAME.cast(pl.String),
        turn=pl.col("turn"),
        calls=pl.col("at_fault") if were_made else None,
    )


def with_call_problems(inputs: CheckInput, problems: list[Problem | None]) -> Result:
    at_fault = [each.call if isinstance(each, CallProblem) else None for each in problems if each]
    return inputs.with_problems(problems).with_details(
        turn=pl.Series([call and call.turn for call in at_fault], dtype=pl.UInt32),
        calls=pl.Series([call and [call.number] for call in at_fault], dtype=pl.List(pl.UInt32)),
    )


def turns_of(calls: pl.DataFrame, messages: pl.Series) -> pl.Series:
    """The turn of each call, from 1. Counting from the end also places the calls of a log's one model call."""
    if messages.dtype != MESSAGES:
        return nulls(calls.height, pl.UInt32)
    each_turn = messages.list.eval(pl.element().struct["tool_calls"]).to_frame("call").with_row_index("at")
    each_turn = each_turn.with_columns(turn=pl.int_ranges(1, pl.col("call").list.len() + 1, dtype=pl.UInt32))
    told = each_turn.explode("call", "turn").explode("call").drop_nulls("call").unnest("call")
    place = [AT, NAME, (pl.len() - pl.int_range(pl.len())).over("at").alias("from_end")]
    found = calls.select(place).join(
        told.select(*place, "turn"), on=["at", "name", "from_end"], how="left", maintain_order="left"
    )
    return found["turn"]


def not_yet_failed(inputs: CheckInput, calls: pl.DataFrame, failed: Result) -> tuple[CheckInput, pl.DataFrame]:
    inputs = inputs.where(~pl.col("row").is_in(failed.failures["row"].implode()))
    return inputs, calls.filter(in_lists_of(inputs.frame))


def fits_any(names: pl.Series, patterns: list[str]) -> pl.Series:
    fitting = [name for name in names.unique() if any(name_fits(name, pattern) for pattern in patterns)]
    return names.is_in(pl.Series(fitting, dtype=pl.String).implode())


def within_only(wanted: pl.DataFrame, only: list[str] | None) -> pl.DataFrame:
    """The expected calls that a call which `only` keeps could meet. Both sides may be globs."""
    if only is None:
        return wanted
    kept = [name for name in wanted["name"].unique() if any(_may_overlap(name, pattern) for pattern in only)]
    return wanted.filter(NAME.is_in(pl.Series(kept, dtype=pl.String).implode()))


def _may_overlap(one: str, other: str) -> bool:
    """Of two globs, only the plain text at their ends is compared. In doubt, the expected call stays."""
    mine, theirs = _WILDCARD.split(one), _WILDCARD.split(other)
    if len(mine) == 1 or len(theirs) == 1:
        return name_fits(one, other) or name_fits(other, one)
    starts_agree = mine[0].startswith(theirs[0]) or theirs[0].startswith(mine[0])
    return starts_agree and (mine[-1].endswith(theirs[-1]) or theirs[-1].endswith(mine[-1]))


def named_by(made: pl.DataFrame, wanted: pl.DataFrame) -> pl.DataFrame:
    """The calls that fit a name which their list expects, each beside that name as its `pattern`."""
    patterns = wanted.select("at", pattern="name").unique(maintain_order=True)
    return _fitting(made.join(patterns, on="at", maintain_order="left"))


def _fitting(pairs: pl.DataFrame) -> pl.DataFrame:
    """Those whose `name` fits their `pattern`. Each distinct pair is tried once."""
    distinct = pairs.select("name", "pattern").unique()
    fits = pl.Series([name_fits(*pair) for pair in distinct.iter_rows()], dtype=pl.Boolean)
    return pairs.join(distinct.filter(fits), on=["name", "pattern"], how="semi", maintain_order="left")


def by_list(calls: pl.DataFrame, lists: pl.Series) -> dict[int, list[Call]]:
    found: dict[int, list[Call]] = defaultdict(list)
    for at, *call in calls.filter(AT.is_in(lists.implode())).select("at", *Call._fields).iter_rows():
        found[at].append(Call(*call))
    return found


def in_doubt(lists: pl.Series, made: pl.DataFrame, wanted: pl.DataFrame, mode: str, ordered: bool) -> pl.Series:
    """The lists that do not plainly have the wanted calls."""
    if mode in ("any", "none"):
        return lists
    # The second expected call of a kind is paired with the second call of that kind, and so on.
    kind = ["at", "name", "key"]
    made, wanted = (each.select(*kind, "number", nth=pl.int_range(pl.len()).over(kind)) for each in (made, wanted))
    pairs = wanted.join(made, on=[*kind, "nth"], how="left", nulls_equal=True, maintain_order="left")
    partner = pl.col("number_right")
    goes_back = (AT.shift() == AT) & (partner < partner.shift()) & ordered
    doubtful = pairs.filter(partner.is_null() | goes_back)["at"]
    if mode == "exact":
        return pl.concat([doubtful, made.join(wanted, on=[*kind, "nth"], how="anti", nulls_equal=True)["at"]])
    return doubtful
