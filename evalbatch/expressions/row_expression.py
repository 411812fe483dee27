"""Polars expressions over one row at a time, as `filter`, `when`, `derive`, `expr` and `python` use them.

A column may hold a number in one row and text in the next. Rows are grouped by the types that they
hold and each group is evaluated apart, so that no row's result depends on its neighbours.
"""

import itertools
import warnings
from contextlib import suppress
from typing import Any

import polars as pl

from evalbatch.errors import user_error
from evalbatch.expressions.column_types import ANY_TYPE, Use, plain, readings, type_groups
from evalbatch.expressions.complaints import plain_complaint
from evalbatch.values.column import Values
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
    is_condition = True  # it must give true or false

    def __init__(self, expression: pl.Expr, calls_python: bool = False) -> None:
        if expression.meta.has_multiple_outputs():
            raise ValueError("must name each column that it reads")
        _refuse_unless_row_by_row(expression)
        self._expression = expression
        # Types are tried out on a row of nulls, which the user's own function must never see.
        self._trial_rows = 0 if calls_python else 1
        self._uses = dict.fromkeys(expression.meta.root_names(), Use())
        self.columns = list(self._uses)

    def evaluate(self, columns: dict[str, pl.Series], height: int) -> pl.DataFrame:
        """The `value` for each row, or the `error` that kept it from having one."""
        typed = {name: plain(series) for name, series in columns.items()}
        frame = pl.DataFrame({"$row": all_rows(height), **typed})
        keys = [key for name, use in self._uses.items() if (key := type_groups(frame[name], use)) is not None]
        keys = [key.alias(f"$group{place}") for place, key in enumerate(keys)]
        groups = frame.with_columns(keys).partition_by([key.name for key in keys]) if keys else [frame]
        results = [self._evaluate_alike(group).with_columns(group["$row"]) for group in groups if group.height]
        if not results:
            results = [_failed(0, None).with_columns(frame["$row"])]
        outcomes = (results[0] if len(results) == 1 else _concat(results).sort("$row")).drop("$row")
        return outcomes.cast({"value": pl.Boolean}) if self.is_condition else outcomes

    def _evaluate_alike(self, group: pl.DataFrame) -> pl.DataFrame:
        ways = itertools.product(*(readings(group[name], use) for name, use in self._uses.items()))
        error = None
        for reading in itertools.islice(ways, _MAX_READINGS):
            frame = group.select("$row").with_columns(
                series.alias(name) for name, series in zip(self._uses, reading, strict=True)
            )
            try:
                if not _is_row_by_row(self._expression, dict(frame.drop("$row").schema)):
                    return _failed(group.height, f"it {NOT_ROW_BY_ROW}")
                self._value(frame.clear(self._trial_rows))
            except ENGINE_ERRORS as type_error:
                error = error or plain_complaint(type_error)
                continue
            except Exception:  # the user's function may need rows; its errors on real ones are caught below
                pass
            return self._evaluate_typed(frame)
        return _failed(group.height, error)

    def _value(self, frame: pl.DataFrame) -> pl.Series:
        value = frame.with_columns(self._expression.alias("$value"))["$value"]
        if self.is_condition and value.dtype not in (pl.Boolean, pl.Null):
            raise pl.exceptions.SchemaError(f"it gives {value.dtype}, not true or false")
        return value.fill_nan(None) if value.dtype.is_float() else value

    def _evaluate_typed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A value that cannot be cast fails the whole call, so such rows are found by halving."""
        try:
            return _failed(frame.height, None).with_columns(value=self._value(frame))
        except (Exception, pl.exceptions.PanicException) as error:  # a `python` check may raise anything
            if frame.height == 1 or not self._uses:
                return _failed(
                    frame.height, plain_complaint(error) if isinstance(error, ENGINE_ERRORS) else user_error(error)
                )
        distinct = frame.unique(list(self._uses), maintain_order=True)
        half = max(distinct.height // 2, 1)
        halves = [part for part in (distinct[:half], distinct[half:]) if part.height]
        results = _concat([self._evaluate_typed(part) for part in halves]).rename(lambda name: f"${name}")
        joined = frame.join(distinct.hstack(results), on=list(self._uses), nulls_equal=True, maintain_order="left")
        return joined.select(value="$value", error="$error")


def _failed(height: int, error: str | None) -> pl.DataFrame:
    return pl.DataFrame(
        {"value": nulls(height, pl.Null), "error": pl.repeat(error, height, dtype=pl.String, eager=True)}
    )


def _concat(outcomes: list[pl.DataFrame]) -> pl.DataFrame:
    """Where the values' types differ, each keeps its own."""
    values = [each["value"] for each in outcomes]
    dtypes = {value.dtype for value in values if value.null_count() < len(value)} or {values[0].dtype}
    if len(dtypes) > 1:
        values = [Values.of(value).pack() for value in values]
    else:
        [dtype] = dtypes
        values = [value if value.dtype == dtype else nulls(len(value), dtype) for value in values]
    return pl.concat(each.with_columns(value=value) for each, value in zip(outcomes, values, strict=True))
