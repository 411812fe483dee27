"""Cheap ways to make, thin out and patch Polars columns. `rows` are places in a column, and ascend."""

from functools import cache

import polars as pl
import pyarrow

_FEW_ROWS = 10_000


def nulls(height: int, dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    return _null(dtype).new_from_index(0, height)


@cache
def _null(dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    return pl.Series([None], dtype=dtype)


def repeated(value: bool | str, height: int) -> pl.Series:
    return pl.Series([value]).new_from_index(0, height)


def all_rows(height: int) -> pl.Series:
    return pl.int_range(height, dtype=pl.UInt32, eager=True)


def masked(series: pl.Series, keep: pl.Series) -> pl.Series:
    return series if keep.all() else series.zip_with(keep, nulls(1, series.dtype))


def filtered(frame: pl.DataFrame, keep: pl.Series) -> pl.DataFrame:
    """Unlike `DataFrame.filter`, this copies no text."""
    return frame if keep.all(ignore_nulls=False) else pl.DataFrame([series.filter(keep) for series in frame])


def patched(series: pl.Series, rows: pl.Series, new: pl.Series) -> pl.Series:
    """A copy with `new` at `rows`."""
    if len(rows) == len(series):
        return new
    if series.dtype == pl.String and len(rows) > max(_FEW_ROWS, len(series) // 4):
        # `scatter` would copy the text, and `gather` only points to it.
        places = all_rows(len(series) + len(new))
        return pl.concat([series, new], rechunk=True).gather(places[: len(series)].scatter(rows, places[len(series) :]))
    return series.clone().scatter(rows, new) if len(rows) else series


def marked(rows: pl.Series, height: int) -> pl.Series:
    """True at `rows`, and false elsewhere."""
    return repeated(False, height).scatter(rows, True) if len(rows) else repeated(False, height)


def list_bounds(lengths: pl.Series) -> pl.Series:
    """Where each list begins, and where the last one ends."""
    return pl.concat([pl.Series([0]), lengths.cum_sum()], rechunk=True)


def in_lists(items: pl.Series, bounds: pl.Series) -> pl.Series:
    """The items, cut into lists without a copy. Polars would group them again, or build the lists from Python."""
    values = items.to_arrow(compat_level=pl.CompatLevel.newest())
    return pl.Series(pyarrow.LargeListArray.from_arrays(bounds.to_arrow(), values))


def number_in_run(key: pl.Expr) -> pl.Expr:
    """From 1, among neighbours with the same key. A window would give the same in five times as long."""
    place = pl.int_range(pl.len())
    return place + 1 - pl.when(key.ne_missing(key.shift())).then(place).forward_fill()
