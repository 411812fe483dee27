"""Polars expressions over one row at a time, as `filter`, `when`, `expr` and `python` use them.

A column may hold a number in one row and text in the next. Rows are grouped by the types that they
hold and each group is evaluated apart, so that no row's result depends on its neighbours.
"""

import itertools
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from evalbatch.errors import first_line
from evalbatch.values import guard
from evalbatch.values.column import KIND, PACKED, TEXT, Kind, Values
from evalbatch.values.decode import elements
from evalbatch.values.native import LIST_TYPES, native

_ENGINE_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_ANY_TYPE: tuple[Any, ...] = (pl.Null, pl.String, pl.Float64, pl.Boolean, pl.List(pl.String), pl.Datetime("us"))
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_CLOCK = re.compile(r"(?i)\b(?:now\s*\(|current_(?:date|time|timestamp)\b|localtime(?:stamp)?\b)")
_MAX_READINGS = 250
_NOT_ROW_BY_ROW = "looks at other rows or is random; a verdict must depend on its row alone"


def _refuse_unless_row_by_row(expression: pl.Expr) -> None:
    names = expression.meta.root_names()
    answers = []
    for dtype in _ANY_TYPE:
        with suppress(*_ENGINE_ERRORS), warnings.catch_warnings(action="ignore"):
            answers.append(_is_row_by_row(expression, dict.fromkeys(names, dtype)))
    if answers and not any(answers):
        raise ValueError(_NOT_ROW_BY_ROW)


def _is_row_by_row(expression: pl.Expr, schema: dict[str, Any]) -> bool:
    meta = expression.meta
    return meta.is_row_separable(schema=schema) and (not schema or meta.is_length_preserving(schema=schema))


class RowExpression:
    _compares_boolean_words = False

    def __init__(self, expression: pl.Expr) -> None:
        if expression.meta.has_multiple_outputs():
            raise ValueError("must name each column that it reads")
        _refuse_unless_row_by_row(expression)
        self._expression = expression
        self.columns = list(dict.fromkeys(expression.meta.root_names()))

    def evaluate(self, columns: dict[str, pl.Series], height: int) -> pl.DataFrame:
        """`value` (true, false or null) for each row, or the `error` that kept it from having one."""
        frame = pl.DataFrame({"$row": pl.int_range(height, dtype=pl.UInt32, eager=True), **columns})
        sorts = [sort for name in self.columns if (sort := _sort_of(frame[name])) is not None]
        sorts = [sort.alias(f"$sort{place}") for place, sort in enumerate(sorts)]
        groups = frame.with_columns(sorts).partition_by([sort.name for sort in sorts]) if sorts else [frame]
        results = [self._evaluate_alike(group).with_columns(group["$row"]) for group in groups if group.height]
        if not results:
            return _outcome(0, None)
        return (results[0] if len(results) == 1 else pl.concat(results).sort("$row")).drop("$row")

    def _evaluate_alike(self, group: pl.DataFrame) -> pl.DataFrame:
        readings = itertools.product(*(self._readings(group[name]) for name in self.columns))
        error = None
        for reading in itertools.islice(readings, _MAX_READINGS):
            frame = group.select("$row").with_columns(
                series.alias(name) for name, series in zip(self.columns, reading, strict=True)
            )
            try:
                self._value(frame.clear(1))
            except _ENGINE_ERRORS as type_error:
                error = error or first_line(type_error)
                continue
            if not _is_row_by_row(self._expression, dict(frame.drop("$row").schema)):
                return _outcome(group.height, f"it {_NOT_ROW_BY_ROW}")
            return self._evaluate_typed(frame)
        return _outcome(group.height, error)

    def _value(self, frame: pl.DataFrame) -> pl.Series:
        value = frame.with_columns(self._expression.alias("$value"))["$value"]
        if value.dtype not in (pl.Boolean, pl.Null):
            raise pl.exceptions.SchemaError(f"it gives {value.dtype}, not true or false")
        return value.cast(pl.Boolean)

    def _evaluate_typed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A value that cannot be cast fails the whole call, so such rows are found by halving."""
        try:
            return _outcome(frame.height, None).with_columns(value=self._value(frame))
        except (Exception, pl.exceptions.PanicException) as error:  # a `python` check may raise anything
            if frame.height == 1 or not self.columns:
                # The engine goes on to quote the value, which may be a reply.
                return _outcome(frame.height, re.split(r" in column | for \d+ out of ", first_line(error))[0])
        distinct = frame.unique(self.columns, maintain_order=True)
        half = max(distinct.height // 2, 1)
        halves = [part for part in (distinct[:half], distinct[half:]) if part.height]
        results = pl.concat([self._evaluate_typed(part) for part in halves]).rename(lambda name: f"${name}")
        joined = frame.join(distinct.hstack(results), on=self.columns, nulls_equal=True, maintain_order="left")
        return joined.select(value="$value", error="$error")

    def _readings(self, series: pl.Series) -> Iterator[pl.Series]:
        """The ways to read values of one sort, likeliest first."""
        values = Values.of(series) if series.dtype == PACKED else None
        if (series if values is None else values).is_null()[0]:
            known = [] if values is not None else [series.dtype]
            yield from (pl.Series(dtype=dtype).clear(len(series)) for dtype in [*known, *_ANY_TYPE])
        elif values is None:
            yield series
        else:
            typed = _typed(values.cells_typed)
            if not values.has_cells:
                yield from typed
            elif values.text.str.contains(r"^\s*0[0-9]").any() or (
                self._compares_boolean_words and typed[0].dtype == pl.Boolean
            ):
                yield from (values.text, *typed)
            else:
                yield from (*typed, values.text)


class RowSql(RowExpression):
    def __init__(self, sql: str) -> None:
        self.sql = sql
        bare = _QUOTED.sub("", sql)
        if _CLOCK.search(bare):
            raise ValueError(f"`{sql}` reads the clock, so its result would change from run to run; write the date out")
        try:
            if re.search(r"(?i)\bselect\b", bare):
                raise ValueError(_NOT_ROW_BY_ROW)
            super().__init__(pl.sql_expr(sql))
        except _ENGINE_ERRORS as error:
            raise ValueError(f"`{sql}` is not a Polars SQL expression: {first_line(error)}") from None
        except ValueError as error:
            raise ValueError(f"`{sql}` {error}") from None
        self._compares_boolean_words = bool(re.search(r"(?i)'(?:true|false)'", sql))

    def __str__(self) -> str:
        return self.sql


def _outcome(height: int, error: str | None) -> pl.DataFrame:
    return pl.select(value=pl.repeat(None, height, dtype=pl.Boolean), error=pl.repeat(error, height, dtype=pl.String))


def _typed(values: Values) -> list[pl.Series]:
    """Objects, and arrays of them, are JSON text; an array is also a list of its elements' texts."""
    plain = native(values)
    if plain is not None:
        return [plain.cast(pl.List(pl.String)) if plain.dtype == pl.List(pl.Null) else plain]
    if values.kind[0] == Kind.NUMBER:
        return [values.number]
    if values.kind[0] != Kind.ARRAY:
        return [values.text]
    rows, items = elements(values)
    lists = pl.DataFrame({"row": rows, "text": items.text}).group_by("row", maintain_order=True).agg("text")
    return [lists["text"], values.text]


def _sort_of(series: pl.Series) -> pl.Series | None:
    """A key that is equal for rows that can share a Polars type; None when all rows can."""
    if series.dtype != PACKED:
        return series.is_null() if series.has_nulls() else None
    values = Values.of(series)
    typed = values.cells_typed.to_frame()
    detail: Any = pl.when(KIND == Kind.NUMBER).then(
        TEXT.cast(pl.Int64, strict=False).is_null().cast(pl.Int32)
        + TEXT.str.contains("^-?[0-9]{16,}$|[eE]").cast(pl.Int32) * 2
    )
    if values.cells_typed.is_kind(Kind.ARRAY).any():
        for place, pattern in enumerate(LIST_TYPES):
            detail = detail.when((KIND == Kind.ARRAY) & TEXT.str.contains(pattern)).then(place + 1)
    padded = values.is_kind(Kind.CELL) & values.text.str.contains(f"^{guard.SPACE}0[0-9]").fill_null(False)
    sort = KIND.fill_null(0).cast(pl.Int32) + detail.otherwise(0) * 8
    sorts = typed.select(sort + (values.is_kind(Kind.CELL).cast(pl.Int32) + padded.cast(pl.Int32)) * 64).to_series()
    return None if sorts.min() == sorts.max() else sorts
