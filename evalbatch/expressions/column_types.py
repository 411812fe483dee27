"""The Polars types that a column may take in an expression, decided from each row's own value."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from evalbatch.values.column import KIND, PACKED, TEXT, Kind, Values
from evalbatch.values.decode import elements
from evalbatch.values.native import LIST_TYPES, native
from evalbatch.values.series import nulls
from evalbatch.values.times import in_utc, parse_in_utc

ANY_TYPE: tuple[Any, ...] = (pl.Null, pl.String, pl.Float64, pl.Boolean, pl.List(pl.String), pl.Datetime("us"))


def plain(series: pl.Series) -> pl.Series:
    """A Parquet column as JSON would have it: no NaN, no narrow integer to overflow, no categories."""
    dtype = series.dtype
    if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128):
        return series.cast(pl.Int64)
    if dtype.is_float() or dtype.is_decimal():
        return series.fill_nan(None) if dtype == pl.Float64 else Values.of(series).number
    return series.cast(pl.String) if dtype in (pl.Categorical, pl.Enum) else series


def type_groups(series: pl.Series, reads_times: bool) -> pl.Series | None:
    """A key that is equal for rows that can share a Polars type; None when all rows can."""
    if series.dtype != PACKED and not (reads_times and series.dtype == pl.String):
        return series.is_null() if series.has_nulls() else None
    values = Values.of(series)
    is_fraction = TEXT.cast(pl.Int64, strict=False).is_null().cast(pl.Int32)
    detail: Any = pl.when(KIND.eq(Kind.NUMBER)).then(is_fraction + TEXT.str.contains("^-?[0-9]{16,}$|[eE]") * 2)
    if values.cells_typed.is_kind(Kind.ARRAY).any():
        for place, pattern in enumerate(LIST_TYPES):
            detail = detail.when(KIND.eq(Kind.ARRAY) & TEXT.str.contains(pattern)).then(place + 1)
    if reads_times:
        detail = detail.when(_moments(values.text).is_not_null()).then(1)
    # The kind, its detail and whether it is a cell, in bits of their own.
    group = KIND.fill_null(0).cast(pl.Int32) + detail.otherwise(0) * 8 + values.is_kind(Kind.CELL).cast(pl.Int32) * 64
    groups = values.cells_typed.to_frame().select(group).to_series()
    return None if groups.min() == groups.max() else groups


def readings(series: pl.Series, reads_times: bool) -> Iterator[pl.Series]:
    """The ways to read values of one type group, likeliest first."""
    values = Values.of(series[:1]) if series.dtype == PACKED else None
    if (series if values is None else values).is_null()[0]:
        likely = [series.dtype] * (values is None)
        yield from (pl.Series(dtype=dtype).clear(len(series)) for dtype in dict.fromkeys([*likely, *ANY_TYPE]))
    elif series.dtype in (pl.Date, pl.Datetime):
        moments = in_utc(series)
        yield from (moments, Values.of(moments).text)
    elif values is None and series.dtype != pl.String:
        yield series
    else:
        values = Values.of(series)
        if reads_times and not (moments := _moments(values.text)).has_nulls():
            yield moments
        yield from _typed(values.cells_typed)
        if values.has_cells:
            yield values.text


def _moments(texts: pl.Series) -> pl.Series:
    if not texts.str.contains("^[0-9]{4}-").any():  # most columns that are subtracted hold numbers
        return nulls(len(texts), pl.Datetime("us"))
    return parse_in_utc(texts)


def _typed(values: Values) -> list[pl.Series]:
    """An object is JSON text; an array of them is also a list of such texts."""
    found = native(values)
    if found is not None:
        return [found.cast(pl.List(pl.String)) if found.dtype == pl.List(pl.Null) else found]
    if values.kind[0] == Kind.NUMBER:
        return [values.number]
    if values.kind[0] != Kind.ARRAY:
        return [values.text]
    rows, items = elements(values)
    lists = pl.DataFrame({"row": rows, "item": items.without_nulls().text}).group_by("row", maintain_order=True)
    return [lists.agg("item")["item"], values.text]
