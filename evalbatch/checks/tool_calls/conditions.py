"""What `tool_calls` asks of a table of calls, as far as columns can decide it, and the failures that follow."""

import re
from collections import defaultdict
from dataclasses import replace

import polars as pl

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import shown
from evalbatch.checks.base.result import PASSED, Problem, Result
from evalbatch.checks.tool_calls.call_table import AT, FAILED, NAME, NUMBER, in_lists_of
from evalbatch.checks.tool_calls.matching import CallProblem, NumberedCall, name_fits
from evalbatch.values.column import Kind

NOT_JSON = "has a call of {} whose arguments are not JSON: {}"

_COUNT, _LIMIT = pl.col("count"), pl.col("limit")
_WILDCARD = re.compile(r"[*?]|\[.+\]")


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


def by_list(calls: pl.DataFrame, lists: pl.Series) -> dict[int, list[NumberedCall]]:
    found: dict[int, list[NumberedCall]] = defaultdict(list)
    for at, *call in calls.filter(AT.is_in(lists.implode())).select("at", *NumberedCall._fields).iter_rows():
        found[at].append(NumberedCall(*call))
    return found


def in_doubt(lists: pl.Series, made: pl.DataFrame, wanted: pl.DataFrame, mode: str, ordered: bool) -> pl.Series:
    """The lists that do not plainly have the wanted calls."""
    if mode in ("any", "none"):
        return lists
    failed, made = made.filter(FAILED)["at"], made.filter(~FAILED)
    # The second expected call of a kind is paired with the second call of that kind, and so on.
    kind = ["at", "name", "key"]
    made, wanted = (each.select(*kind, "number", nth=pl.int_range(pl.len()).over(kind)) for each in (made, wanted))
    pairs = wanted.join(made, on=[*kind, "nth"], how="left", nulls_equal=True, maintain_order="left")
    partner = pl.col("number_right")
    goes_back = (AT.shift() == AT) & (partner < partner.shift()) & ordered
    doubtful = pairs.filter(partner.is_null() | goes_back)["at"]
    if mode == "exact":
        return pl.concat([doubtful, failed, made.join(wanted, on=[*kind, "nth"], how="anti", nulls_equal=True)["at"]])
    return doubtful


def preceded(inputs: CheckInput, made: pl.DataFrame, every: pl.DataFrame, requires: dict[str, list[str]]) -> Result:
    """`every` also has the calls that `only` leaves out of `made`."""
    if not requires:
        return PASSED
    # Without a conversation, a table's calls come one by one. A log's row that awaits their results is one turn.
    awaits_results = inputs.rows.column("outcome").text.gather(inputs.frame["row"]) == "tool_call"
    in_one_turn = AT.is_in(inputs.frame["at"].filter(awaits_results).implode())
    has_turns = pl.col("turn").is_not_null().all().over("at")
    step = pl.when(has_turns).then("turn").when(in_one_turn).then(0).otherwise(NUMBER)
    every = every.with_columns(step=step)
    made = made.join(every.select("at", "number", "step"), on=["at", "number"], maintain_order="left")
    results = []
    for tool, earlier_tools in requires.items():
        guarded = made.filter(fits_any(made["name"], [tool]))
        for needed in earlier_tools:
            tries = every.filter(fits_any(every["name"], [needed])).group_by("at")
            firsts = tries.agg(tried=pl.col("step").min(), met=pl.col("step").filter(~FAILED).min())
            timed = guarded.join(firsts, on="at", how="left", maintain_order="left")
            early = timed.filter(~(pl.col("met") < pl.col("step")).fill_null(False))
            wait = pl.col("step") - pl.col("tried")
            for when, wording in (
                (wait.fill_null(-1) < 0, "before any call of {}"),
                (wait == 0, "in the same turn as {}, and so before its result"),
                (wait > 0, "after {} had only failed"),
            ):
                results.append(
                    fail_on(inputs, early.filter(when), "has call {} of {} " + wording, NUMBER, NAME, needed)
                )
    return Result.first_of(*results)


def few_failed(inputs: CheckInput, made: pl.DataFrame, limit: pl.Expr) -> Result:
    failed = _counted(limit, inputs, made.filter(FAILED), alike=["at"]).filter(_COUNT > _LIMIT)
    template = "has {} of its calls failed, expected at most {}: the first is call {} of {}"
    return fail_on(inputs, failed, template, _COUNT, _LIMIT.cast(int), NUMBER, NAME)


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
