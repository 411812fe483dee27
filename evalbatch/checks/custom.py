"""`expr` and `python`: the user's own code over a row. `reply` in it is the value that the rule looks at."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import polars as pl
from pydantic import PlainValidator, ValidationInfo, WithJsonSchema, model_validator

from evalbatch.checks.base.check import Check, ReadAs, Rows, Target
from evalbatch.checks.base.quoting import clipped
from evalbatch.checks.base.result import PASSED, Result
from evalbatch.checks.base.user_code import UserFunction, load_function
from evalbatch.errors import user_error
from evalbatch.expressions.formulas import Formula, applying, column
from evalbatch.expressions.operands import as_truth
from evalbatch.expressions.row_expression import RowExpression
from evalbatch.options import Sql
from evalbatch.values.column import Values
from evalbatch.values.plain import plain
from evalbatch.values.series import marked


def _other_columns(formula: Formula) -> list[str]:
    return sorted(formula.names - {"reply"})


def _reads_reply(formula: Formula, target: Target) -> bool:
    return target.column is None and ("reply" in formula.names or target.field is not None)


def _require_true(formula: Formula, name: str, rows: Rows, target: Target, active: pl.Series) -> Result:
    reply, missing = None, PASSED
    if target.column or _reads_reply(formula, target):
        reply, missing = _value_looked_at(rows, target, active)
    places = (active & ~marked(missing.failures["row"], rows.height)).arg_true()
    outcomes = rows.evaluate(formula, places, reply).with_columns(row=places)
    title, value = f"`{clipped(name)}`", pl.col("value")
    reason = pl.coalesce(
        f"{title} cannot be evaluated: " + pl.col("error"),
        pl.when(value.is_null()).then(pl.lit(f"{title} is null, expected true")),
        pl.lit(f"{title} is false"),
    )
    failed = outcomes.filter(~value.fill_null(False))
    return Result.first_of(missing, Result.failing(failed, reason, unevaluable=value.is_null()))


def _value_looked_at(rows: Rows, target: Target, active: pl.Series) -> tuple[Values, Result]:
    """Each row's value, and the failures of the rows that have none."""
    lookup = rows.look_up(target, ReadAs.TEXT)
    absent = lookup.found.values.kind.is_null()
    if lookup.found.rows is not None:
        absent = marked(lookup.found.rows.filter(absent).unique(maintain_order=True), rows.height)
    failed = lookup.missing_reason.to_frame("why").with_row_index("row").filter(active & absent)
    reason = pl.col("why").fill_null(f"{target.label} is missing")
    return lookup.found.by_row, Result.failing(failed, reason, unevaluable=True)


class Expr(Check):
    """A Polars SQL expression over the row's columns and `reply` is true."""

    name = "expr"

    sql: Sql

    def columns(self, target: Target) -> list[str]:
        return super().columns(target) + _other_columns(self.sql.formula)

    def reads_reply(self, target: Target) -> bool:
        return _reads_reply(self.sql.formula, target)

    def evaluate(self, rows: Rows, target: Target, active: pl.Series) -> Result:
        return _require_true(self.sql.formula, " ".join(self.sql.sql.split()), rows, target, active)


def _load_expression(given: Any, info: ValidationInfo) -> "_UserExpression":
    function = load_function(given, info)
    advice = "It must return a Polars expression, such as reply.str.len_chars() > 5; for plain values, use `row`"
    try:
        result = function.call(pl.col("reply"))
    except (Exception, SystemExit) as error:
        raise ValueError(f"{function} failed: {user_error(error)}. {advice}") from None
    if not isinstance(result, pl.Expr):
        raise ValueError(f"{function} returned a {type(result).__name__}. {advice}")
    try:
        expression = RowExpression(result, calls_python=True)
        return _UserExpression(function, applying(as_truth, expression.formula(*map(column, expression.columns))))
    except ValueError as error:
        raise ValueError(f"{function} {error}") from None


@dataclass(frozen=True)
class _UserExpression:
    function: UserFunction
    formula: Formula

    def __str__(self) -> str:
        return self.function.name


_AS_TEXT = WithJsonSchema({"type": "string"})
_ANSWERS = {"passed": pl.Boolean, "reason": pl.String, "cause": pl.String, "score": pl.Float64}
# A user's function need not be safe to call from two threads, and Python's own lock would make them take turns anyway.
_one_at_a_time = threading.RLock()


class Python(Check):
    """The user's function gives true: `row` from a dict of plain values, or `function` from a Polars expression."""

    name = "python"
    goes_row_by_row = True

    row: Annotated[UserFunction, PlainValidator(load_function), _AS_TEXT] | None = None
    function: Annotated[_UserExpression, PlainValidator(_load_expression), _AS_TEXT] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.row is None) == (self.function is None):
            raise ValueError("needs either `row`, a function of plain values, or `function`, one of Polars expressions")
        return self

    def files(self) -> list[Path]:
        function = self.function.function if self.function else self.row
        return [function.file] if function and function.file else []

    def columns(self, target: Target) -> list[str]:
        return super().columns(target) + (_other_columns(self.function.formula) if self.function else [])

    def reads_reply(self, target: Target) -> bool:
        return _reads_reply(self.function.formula, target) if self.function else target.column is None

    def reads_whole_row(self) -> bool:
        return self.row is not None

    def gives_score(self) -> bool:
        return self.row is not None

    def evaluate(self, rows: Rows, target: Target, active: pl.Series) -> Result:
        if self.function:
            return _require_true(self.function.formula, str(self.function), rows, target, active)
        assert self.row is not None
        replies, missing = _value_looked_at(rows, target, active)
        places = (active & ~marked(missing.failures["row"], rows.height)).arg_true()
        records = zip(rows.as_python(places), replies.gather(places).to_python(), strict=True)
        with _one_at_a_time:
            answers = [_answer(self.row, {**record, "reply": reply}) for record, reply in records]
        answered = pl.DataFrame(answers, _ANSWERS, orient="row").with_columns(row=places)
        passed = pl.col("passed")
        failed = answered.filter(~passed.fill_null(False))
        failures = Result.failing(failed, pl.col("reason"), unevaluable=passed.is_null(), cause=pl.col("cause"))
        return Result(Result.first_of(missing, failures).failures, answered.select("row", "score"))


def _answer(function: UserFunction, row: dict[str, Any]) -> tuple[bool | None, str, str, float | None]:
    """A row of `_ANSWERS`. `passed` is None where the function gave no verdict."""
    try:
        answer = plain(function.call(row))
    except (Exception, SystemExit) as error:
        return None, f"`{function}` raised {user_error(error)}", f"`{function}` raised {type(error).__name__}", None
    details: Any = {"passed": answer} if isinstance(answer, bool) else answer
    if problem := _not_an_answer(details):
        return None, f"`{function}` returned {clipped(repr(answer))}: {problem}", f"`{function}` gave no verdict", None
    cause, score = f"`{function}` is false", details.get("score")
    # A reason may quote half of a surrogate pair, which no column can hold.
    reason = (details.get("reason") or cause).encode(errors="replace").decode()
    return details["passed"], reason, cause, None if score is None else float(score)


def _not_an_answer(details: Any) -> str | None:
    if not isinstance(details, dict) or not isinstance(details.get("passed"), bool):
        return "expected true or false, or a dict with such a `passed`"
    if unknown := details.keys() - {"passed", "reason", "score"}:
        return f"'{unknown.pop()}' is none of `passed`, `reason` and `score`"
    if not isinstance(details.get("reason"), str | None):
        return "`reason` must be text"
    score = details.get("score")
    if score is not None and not (type(score) in (int, float) and 0 <= score <= 1):
        return "`score` must be a number from 0 to 1"
    return None
