"""Applies the rules in order to a batch, and adds up the points."""

from collections.abc import Callable

import polars as pl

from evalbatch.checks.base.check import Target
from evalbatch.checks.base.result import PASSED, Result
from evalbatch.checks.fields import Fields
from evalbatch.scoring.names import BLOCKED_FROM, HAS_REPLY, fields_column, score_column, verdict_column
from evalbatch.scoring.rows import BatchRows
from evalbatch.suite import Suite
from evalbatch.suite.rule import Rule
from evalbatch.values.series import marked, masked, nulls, repeated

# Takes the failures of one rule on one batch, with the rule's `position`.
FailureSink = Callable[[pl.DataFrame], None]


def apply_rules(rows: BatchRows, row_error: pl.Series, sink: FailureSink | None, missing: bool = False) -> pl.DataFrame:
    """The results. Each rule's failures go to the `sink` as soon as they are known.

    `row_error` says why a row fails whatever the rules say. `missing` rows are expected cases that never came.
    A blocked row has no entry among the failures, since `BLOCKED_FROM` says all that there is to say.
    """
    verdicts, scores, fields = {}, {}, {}
    blocked_from = nulls(rows.height, pl.UInt16)
    for position, rule in enumerate(rows.suite.rules):
        applies, error = _applicability(rule, rows, row_error, missing)
        active = applies & error.is_null() & blocked_from.is_null()
        result = rule.check.run(rows, Target(), active) if active.any() else PASSED
        result = Result.first_of(_failing_with(error, applies), result)
        failed = result.failures["row"]

        passed = active & ~marked(failed, rows.height)
        verdicts[verdict_column(rule.name)] = masked(passed, applies)
        if rule.check.gives_score():
            scores[score_column(rule.name)] = masked(result.score_of_each(passed), applies)
        if isinstance(rule.check, Fields):
            fields[fields_column(rule.name)] = rule.check.compared_fields(rows, result, applies)
        if sink:
            sink(result.failures.drop("unevaluable").with_columns_seq(position=pl.lit(position, pl.UInt16)))
        if rule.blocking and rule.check.is_code:  # a judge blocks once it has answered
            blocked_from = block(blocked_from, failed, position)

    core = rows.records.core
    frame = pl.DataFrame({**core["id", "case_id", "reply", "outcome"].to_dict(), **verdicts, **scores})
    hidden = {BLOCKED_FROM: blocked_from, HAS_REPLY: core["reply"].is_not_null(), **fields}
    return frame.with_columns_seq(*totals(rows.suite), core["source_file"], core["source_line"], **hidden)


def block(blocked_from: pl.Series, failed: pl.Series, position: int) -> pl.Series:
    """The rules after `position` fail these rows without looking at them."""
    return blocked_from.fill_null(nulls(len(blocked_from), pl.UInt16).scatter(failed, position + 1))


def _applicability(rule: Rule, rows: BatchRows, row_error: pl.Series, missing: bool) -> tuple[pl.Series, pl.Series]:
    """Which rows the rule applies to, and why it fails some of them without looking."""
    applies, error = repeated(True, rows.height), row_error
    if (sampled := rule.check.applies(rows)) is not None:
        applies &= sampled
    for name in rule.expected_columns() if rule.optional else ():
        # A missing row has no input columns, and that excuses it from nothing.
        if not missing or rows.names.resolve(name).origin == "expected":
            errors = rows.errors_of(name)
            applies &= ~rows.column(name).is_null() | (errors is not None and errors.is_not_null())
    if rule.when:
        when = rows.evaluate(rule.when.formula)
        selected = when["value"].fill_null(missing)
        could_not_tell = when["error"].is_not_null()
        applies = (applies & selected) | could_not_tell
        error = error.fill_null("`when` cannot be evaluated: " + when["error"])
    # Nobody can tell which rules a broken row was for, so it is for all.
    return applies if missing else applies | row_error.is_not_null(), error


def _failing_with(error: pl.Series, applies: pl.Series) -> Result:
    if not error.count():
        return PASSED
    rows = (applies & error.is_not_null()).arg_true()
    return Result.failing(pl.DataFrame({"row": rows, "error": error.gather(rows)}), pl.col("error"), unevaluable=True)


def totals(suite: Suite) -> list[pl.Expr]:
    """`points`, `max_points` and `passed`, from the verdicts."""
    dtype = pl.Int64 if all(isinstance(rule.points, int) for rule in suite.rules) else pl.Float64
    verdicts = [(pl.col(verdict_column(rule.name)), rule) for rule in suite.rules]

    def total(earned: list[pl.Expr]) -> pl.Expr:
        worth = (
            each if rule.points == 1 else each.cast(dtype) * rule.points
            for each, rule in zip(earned, suite.rules, strict=True)
        )
        points = pl.sum_horizontal(worth).cast(dtype)
        return points if dtype == pl.Int64 else points.round(9)

    checked = pl.any_horizontal(verdict.is_not_null() for verdict, rule in verdicts if rule.check.is_code)
    none_failed = pl.all_horizontal(verdict.fill_null(True) for verdict, _ in verdicts)
    return [
        total([verdict.fill_null(False) for verdict, _ in verdicts]).alias("points"),
        total([verdict.is_not_null() for verdict, _ in verdicts]).alias("max_points"),
        (checked & none_failed).alias("passed"),
    ]
