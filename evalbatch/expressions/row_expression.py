"""A Polars expression over one row at a time: an operation of a suite's SQL, or a `python` check's function.

A column may hold a number in one row and text in the next. Rows are grouped by the types that they
hold and each group is evaluated apart, so that no row's result depends on its neighbours.
"""

import itertools
import warnings
from contextlib import suppress
from typing import Any

import polars as pl

from evalbatch.errors import user_error
from evalbatch.expressions.column_types import ANY_TYPE, readings, type_groups
from evalbatch.expressions.complaints import plain_complaint
from evalbatch.expressions.formulas import Formula, Outcome, alike, applying
from evalbatch.values.series import all_rows, nulls

ENGINE_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_MAX_READINGS = 250
NOT_ROW_BY_ROW = "looks at other rows or is random; a verdict must depend on its row alone"


def _refuse_unless_row_by_row(expression: pl.Expr) -> None:
    names = expression.meta.root_names()
    answers = []
    for dtype in (each for each in ANY_TYPE if each != pl.Null):
        with suppress(Exception, *ENGINE_ERRORS), warnings.catch_warnings(action="ignore"):
            answers.append(_is_row_by_row(expression, dict.fromkeys(names, dtype)))
    if answers and not any(answers):
        raise ValueError(NOT_ROW_BY_ROW)


def _is_row_by_row(expression: pl.Expr, schema: dict[str, Any]) -> bool:
    meta = expression.meta
    return meta.is_row_separable(schema=schema) and (not schema or meta.is_length_preserving(schema=schema))


class RowExpression:
    def __init__(self, expression: pl.Expr, calls_python: bool = False, reads_times: bool = False) -> None:
        """With `reads_times`, ISO text is first tried as a time."""
        if expression.meta.has_multiple_outputs():
            raise ValueError("must name each column that it reads")
        _refuse_unless_row_by_row(expression)
        self._expression, self._reads_times = expression, reads_times
        # Types are tried out on a row of nulls, which the user's own function must never see.
        self._trial_rows = 0 if calls_python else 1
        self._complaints: dict[tuple[pl.DataType, ...], str | None] = {}  # of each choice of types that was tried
        self.columns = list(dict.fromkeys(expression.meta.root_names()))

    def formula(self, *operands: Formula) -> Formula:
        """It takes an operand for each of its `columns`."""

        def evaluate(*values: pl.Series) -> Outcome:
            return self.outcome(dict(zip(self.columns, values, strict=True)), len(values[0]) if values else 1)

        return applying(evaluate, *operands)

    def outcome(self, columns: dict[str, pl.Series], height: int) -> Outcome:
        frame = pl.DataFrame({"$row": all_rows(height), **columns})
        keys = [key for name in self.columns if (key := type_groups(frame[name], self._reads_times)) is not None]
        if not height:
            return Outcome(nulls(0, pl.Null))
        if not keys:
            return self._evaluate_alike(frame)
        keys = [key.alias(f"$group{place}") for place, key in enumerate(keys)]
        groups = frame.with_columns(keys).partition_by([key.name for key in keys])
        order = pl.concat(group["$row"] for group in groups).arg_sort()
        return _concat([self._evaluate_alike(group) for group in groups]).gather(order)

    def _evaluate_alike(self, group: pl.DataFrame) -> Outcome:
        ways = itertools.product(*(readings(group[name], self._reads_times) for name in self.columns))
        error = None
        for reading in itertools.islice(ways, _MAX_READINGS):
            frame = pl.DataFrame({"$row": group["$row"], **dict(zip(self.columns, reading, strict=True))})
            types = tuple(frame.dtypes)
            if types not in self._complaints:
                self._complaints[types] = self._complaint_of_types(frame)
            if self._complaints[types] is None:
                return self._evaluate_typed(frame)
            error = error or self._complaints[types]
        return _failed(group.height, error)

    def _complaint_of_types(self, frame: pl.DataFrame) -> str | None:
        try:
            if not _is_row_by_row(self._expression, dict(frame.drop("$row").schema)):
                return f"it {NOT_ROW_BY_ROW}"
            self._value(frame.clear(self._trial_rows))
        except ENGINE_ERRORS as type_error:
            return plain_complaint(type_error)
        except Exception:  # the user's function may need rows; its errors on real ones are caught later
            pass
        return None

    def _value(self, frame: pl.DataFrame) -> pl.Series:
        value = frame.with_columns(self._expression.alias("$value"))["$value"]
        if value.dtype.is_integer() and value.dtype not in (pl.Int64, pl.UInt64, pl.Int128):
            return value.cast(pl.Int64)
        return value.fill_nan(None) if value.dtype.is_float() else value

    def _evaluate_typed(self, frame: pl.DataFrame) -> Outcome:
        """One bad value, such as a row's own pattern, fails the whole call, so such rows are found by halving."""
        try:
            return Outcome(self._value(frame))
        except (Exception, pl.exceptions.PanicException) as error:  # a `python` check may raise anything
            if frame.height == 1 or not self.columns:
                return _failed(
                    frame.height, plain_complaint(error) if isinstance(error, ENGINE_ERRORS) else user_error(error)
                )
        distinct = frame.unique(self.columns, maintain_order=True)
        half = max(distinct.height // 2, 1)
        found = _concat([self._evaluate_typed(part) for part in (distinct[:half], distinct[half:]) if part.height])
        places = frame.join(distinct.with_row_index("$place"), on=self.columns, nulls_equal=True, maintain_order="left")
        return found.gather(places["$place"])


def _failed(height: int, error: str | None) -> Outcome:
    return Outcome(nulls(height, pl.Null), pl.repeat(error, height, dtype=pl.String, eager=True))


def _concat(outcomes: list[Outcome]) -> Outcome:
    """Where the values' types differ, each keeps its own."""
    errors = pl.concat(nulls(len(value), pl.String) if error is None else error for value, error in outcomes)
    return Outcome(pl.concat(alike([each.value for each in outcomes])), errors if errors.count() else None)
