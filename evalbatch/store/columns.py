"""How kept columns are typed on disk, and how parts that typed one differently come to agree."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import polars as pl

from evalbatch.values import guard
from evalbatch.values.column import PACKED, Kind, Values
from evalbatch.values.native import EXACT_IN_A_DOUBLE, native

# What a column of text stands for. `nested` is the JSON of objects and arrays. `cells` are CSV cells, or values of
# several types, each as plain text. Runs before format 3 held several types as JSON, and called that `mixed`.
Encoding = Literal["nested", "cells", "mixed"] | None

_PLAIN_TYPES = {"bigint": pl.Int64(), "double": pl.Float64(), "boolean": pl.Boolean()}
# The types that cells may spell, by their names in SQL.
SPELLED_TYPES: dict[str, pl.DataType] = {
    **_PLAIN_TYPES,
    **{f"{name}[]": pl.List(dtype) for name, dtype in {**_PLAIN_TYPES, "varchar": pl.String()}.items()},
}
_NAMES = {dtype: name for name, dtype in SPELLED_TYPES.items()}
# With a zero or a plus sign before it, a number is a code.
_SPELLINGS = {
    Kind.NUMBER: rf"(?i)^(?:{guard.NUMBER}|-?\.[0-9]+|nan)$",
    Kind.BOOLEAN: "(?i)^(?:true|false)$",
    Kind.ARRAY: r"^\[",
}
_FIRST_CELLS = 20


class KeptColumn(msgspec.Struct, frozen=True):
    origin: Literal["core", "input", "expected", "extract", "derive"]
    name: str
    stored_as: str
    encoding: Encoding = None
    too_wide: bool = False  # for a double or, if it is a time, for nanoseconds
    # Cells are stored as they were typed. SQL sees them in the type that all of them spell, if there is one.
    spelled: str | None = None
    decimal_comma: bool = False


def to_stored(series: pl.Series, source: tuple[Any, str], stored_as: str = "") -> tuple[pl.Series, KeptColumn]:
    """`source` is the column's origin and name."""
    if series.dtype != PACKED:
        stored = series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series
        return stored, KeptColumn(*source, stored_as, too_wide=too_wide(stored))
    values = Values.of(series)
    if not values.has_cells and (plain := native(values)) is not None:
        return plain, KeptColumn(*source, stored_as, too_wide=too_wide(plain))
    if (values.is_kind(Kind.ARRAY, Kind.OBJECT) | values.is_null()).all():
        return values.as_key(), KeptColumn(*source, stored_as, "nested")
    has_commas = values.kind.max() == Kind.COMMA_CELL
    typed = _as_spelled((values.commas_typed if has_commas else values).as_key())
    spelled, wide = (None, False) if typed is None else (_NAMES.get(typed.dtype, "null"), too_wide(typed))
    return values.as_key(), KeptColumn(*source, stored_as, "cells", wide, spelled, has_commas)


def _as_spelled(cells: pl.Series) -> pl.Series | None:
    """The cells in the one type that they all spell."""
    cells = cells.drop_nulls()
    for kind, pattern in _SPELLINGS.items():
        # The first few settle it for most columns of text.
        if all(some.str.strip_chars().str.contains(pattern).all() for some in (cells[:_FIRST_CELLS], cells)):
            texts = cells.str.strip_chars() if kind == Kind.ARRAY else cells.str.strip_chars().str.to_lowercase()
            return native(Values.all_of(kind, texts.filter(texts != "nan")))
    return None


def too_wide(series: pl.Series) -> bool:
    while isinstance(series.dtype, pl.List):
        series = series.explode()
    if series.dtype == pl.Datetime:
        return bool((series.cast(pl.Datetime("ms")).to_physical().cast(pl.Float64).abs() * 1e6 >= 2**63).any())
    is_exact = series.dtype.is_integer() or series.dtype.is_decimal()
    return is_exact and bool((series.cast(pl.Float64).abs() >= EXACT_IN_A_DOUBLE).any())


def common_column(parts: Sequence[tuple[pl.DataType, KeptColumn]], named: KeptColumn) -> tuple[pl.DataType, KeptColumn]:
    """The one type that holds every part's values. Whole numbers and times stay exact."""
    wide = any(column.too_wide for _, column in parts)
    named = msgspec.structs.replace(named, too_wide=wide)
    is_plain = not any(column.encoding for _, column in parts)
    if is_plain and (plain := _common_plain([dtype for dtype, _ in parts], wide)) is not None:
        return plain, named
    if all(column.encoding == "nested" or dtype.is_nested() or dtype == pl.Null for dtype, column in parts):
        return pl.String(), msgspec.structs.replace(named, encoding="nested")
    spelled = [SPELLED_TYPES.get(column.spelled, pl.Null()) if column.spelled else dtype for dtype, column in parts]
    return pl.String(), msgspec.structs.replace(
        named,
        encoding="cells",
        spelled=_NAMES.get(_common_plain(spelled, wide) or pl.String()),
        decimal_comma=any(column.decimal_comma for _, column in parts),
    )


def _common_plain(dtypes: list[pl.DataType], wide: bool) -> pl.DataType | None:
    distinct = list(dict.fromkeys(dtype for dtype in dtypes if dtype != pl.Null))
    if len(distinct) <= 1:
        return distinct[0] if distinct else pl.Null()
    if all(dtype.is_integer() for dtype in distinct) and not (wide and pl.UInt64 in distinct):
        return pl.Int64()
    if all(dtype.is_numeric() for dtype in distinct) and not wide:
        return pl.Float64()
    lists = [dtype for dtype in distinct if isinstance(dtype, pl.List)]
    if len(lists) == len(distinct) and (
        inner := _common_plain([pl.Series(dtype=each.inner).dtype for each in lists], wide)
    ):
        return pl.List(inner)
    times = [dtype for dtype in distinct if isinstance(dtype, pl.Datetime)]
    unit: Literal["ns", "us"] = "ns" if any(each.time_unit == "ns" for each in times) else "us"
    if len(times) == len(distinct) and len({each.time_zone for each in times}) == 1 and not (wide and unit == "ns"):
        return pl.Datetime(unit, times[0].time_zone)
    return pl.String() if all(dtype.is_temporal() or dtype == pl.String for dtype in distinct) else None


def converted(series: pl.Series, dtype: pl.DataType) -> pl.Series:
    if series.dtype != dtype and dtype in (pl.Float64, pl.String):
        # By way of its text, as when the two types meet in one batch: a float32's 0.7 stays 0.7.
        return Values.of(series).as_key().cast(dtype)
    return series.cast(dtype)
