"""The options `requires`, `max_calls` and `max_repeats` of `tool_calls`."""

import polars as pl

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import shown
from evalbatch.checks.base.result import Result
from evalbatch.checks.tool_calls.steps import NAME, NUMBER, arguments_not_json, fail_on, fits_any
from evalbatch.values.column import Kind

_COUNT, _LIMIT = pl.col("count"), pl.col("limit")


def preceded(inputs: CheckInput, made: pl.DataFrame, every: pl.DataFrame, requires: dict[str, list[str]]) -> Result:
    """`every` also has the calls that `only` leaves out of `made`."""
    results = []
    for tool, earlier_tools in requires.items():
        guarded = made.filter(fits_any(made["name"], [tool]))
        for needed in earlier_tools:
            first = every.filter(fits_any(every["name"], [needed])).group_by("at").agg(first=NUMBER.min())
            timed = guarded.join(first, on="at", how="left", maintain_order="left")
            early = timed.filter(~(pl.col("first") < NUMBER).fill_null(False))
            results.append(fail_on(inputs, early, "has call {} of {} before any call of {}", NUMBER, NAME, needed))
    return Result.first_of(*results)


def few_calls(inputs: CheckInput, made: pl.DataFrame, limit: pl.Expr) -> Result:
    counted = _counted(limit, inputs, made, alike=["at"])
    past_the_limit = counted.filter(pl.int_range(1, pl.len() + 1).over("at") > _LIMIT).with_columns(name=None)
    return fail_on(inputs, past_the_limit, "has {} calls, expected at most {}", _COUNT, _LIMIT.cast(int))


def few_repeats(inputs: CheckInput, made: pl.DataFrame, limit: pl.Expr) -> Result:
    alike = ["at", "name", "key"]
    loops = _counted(limit, inputs, made.drop_nulls("key"), alike).filter(_COUNT > _LIMIT)
    first_loop = loops.filter(NUMBER.min().over(alike) == NUMBER.min().over("at"))
    template = "has {} calls of {} with the same arguments, expected at most {}: {}"
    arguments = shown(pl.col("key"), pl.lit(Kind.OBJECT))
    # The failure's turn is that of the first call too many.
    too_many = pl.col("turn").filter(pl.int_range(1, pl.len() + 1) > _LIMIT).first().over("at")
    repeated = fail_on(
        inputs, first_loop.with_columns(turn=too_many), template, _COUNT, NAME, _LIMIT.cast(int), arguments
    )
    return Result.first_of(arguments_not_json(inputs, made), repeated)


def _counted(limit: pl.Expr, inputs: CheckInput, calls: pl.DataFrame, alike: list[str]) -> pl.DataFrame:
    """Each call with its list's `limit`, and the `count` of the calls that are alike in these columns."""
    calls = calls.join(inputs.frame.select("at", limit=limit), on="at", maintain_order="left")
    return calls.with_columns(count=pl.len().over(alike))
