"""Gives JSON values a plain Polars type, where one holds them all and loses nothing."""

import polars as pl

from evalbatch.values import guard
from evalbatch.values.column import Kind, Values

# Whole numbers up to this size survive as doubles.
EXACT_IN_A_DOUBLE = 2**53


def _array_of(item: str) -> str:
    item = f"{guard.SPACE}(?:{item}|null){guard.SPACE}"
    return rf"^\[(?:{item}(?:,{item})*|{guard.SPACE})\]$"


LIST_TYPES: dict[str, pl.List] = {
    r"^\[\s*\]$": pl.List(pl.Null),
    _array_of(guard.STRING): pl.List(pl.String),
    _array_of("-?[0-9]{1,18}"): pl.List(pl.Int64),
    _array_of(r"-?[0-9]{1,15}(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?"): pl.List(pl.Float64),
    _array_of("true|false"): pl.List(pl.Boolean),
}


def native(values: Values) -> pl.Series | None:
    """None for mixed types, objects, and arrays that hold more than one kind of plain value."""
    values = values.cells_as_text.without_nulls()
    kind, text = values.kind.min(), values.text
    if kind != values.kind.max() or kind == Kind.OBJECT:
        return None
    if kind is None:
        return pl.Series(dtype=pl.Null).clear(len(values))
    if kind == Kind.BOOLEAN:
        return text == "true"
    if kind == Kind.NUMBER:
        return _numbers(text)
    if kind == Kind.ARRAY:
        dtype = next((dtype for pattern, dtype in LIST_TYPES.items() if text.str.contains(pattern).all()), None)
        return None if dtype is None else text.str.json_decode(dtype)
    return text


def _numbers(text: pl.Series) -> pl.Series | None:
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count():
        return whole
    doubles = text.cast(pl.Float64)
    rounded = text.filter(doubles.abs() >= EXACT_IN_A_DOUBLE).str.contains("^-?[0-9]+$").any()
    return None if rounded or doubles.is_infinite().any() else doubles
