"""Reads each row's value as the type that an operation needs, whatever type its file gave it."""

import operator
from collections.abc import Callable
from typing import Any

import polars as pl

from evalbatch.expressions.column_types import plain
from evalbatch.expressions.formulas import Outcome, failing
from evalbatch.values import exact
from evalbatch.values.column import PACKED, Kind, Values
from evalbatch.values.paths import Path, pluck
from evalbatch.values.series import marked, masked, nulls, patched, repeated
from evalbatch.values.times import in_utc, parse_in_utc

Operator = Callable[[Any, Any], Any]

# Which texts can be put in order, here and in queries over a run.
WORDS = r"^\p{L}\P{N}*$"
NO_VALUE = r"(?i)^(?:n/?a|nan|null|none)$"
DAY_FIRST = r"^[0-9]{1,2}[/.-][0-9]{1,2}[/.-]"
UNORDERED = (
    "it puts values in order that are not both numbers, both ISO times or both words;"
    " to order them as text, write cast(x as varchar)"
)


def is_null(series: pl.Series) -> Outcome:
    """Python writes a missing number to a CSV file as `nan`."""
    if series.dtype != PACKED:
        return Outcome(series.is_null())
    values = Values.of(series)
    if not values.has_cells:
        return Outcome(values.is_null())
    return Outcome(values.is_null() | values.text_of(Kind.CELL).is_in(["nan", "NaN"]).fill_null(False))


def as_truth(series: pl.Series) -> Outcome:
    if series.dtype == pl.Boolean:
        return Outcome(series)
    values = Values.of(series).cells_typed
    truth = values.text_of(Kind.BOOLEAN) == "true"
    return failing(truth, truth.is_null() & ~values.is_null(), "it gives a value that is not true or false")


def as_any_text(series: pl.Series) -> Outcome:
    return Outcome(series if series.dtype == pl.String else Values.of(series).as_key())


def as_truth_word(series: pl.Series) -> Outcome:
    """For a comparison with 'true' or 'false', which a CSV file may spell `True` or `TRUE`."""
    return Outcome(Values.of(series).cells_typed.as_key())


def as_text(series: pl.Series) -> Outcome:
    """A number is its digits, as in a CSV file. A list is refused, since `length(tags)` would count its brackets."""
    if series.dtype == pl.String:
        return Outcome(series)
    values = Values.of(series)
    return failing(values.as_key(), values.is_kind(Kind.ARRAY), "it needs text where the row has a list")


def as_word(series: pl.Series) -> Outcome:
    """For an ordering against text that is written out, which a number cannot take part in."""
    values = Values.of(series)
    is_other = ~values.cells_typed.is_kind(Kind.STRING) & ~values.is_null()
    return failing(values.without_nulls().text, is_other, UNORDERED)


def as_number(series: pl.Series, complaint: str) -> Outcome:
    """Cells are read as what they spell, and text is an error."""
    if series.dtype not in (PACKED, pl.String):
        return Outcome(series)
    values = Values.of(series).cells_typed
    return failing(values.pack(), values.is_kind(Kind.STRING), complaint)


def as_cells(series: pl.Series) -> Outcome:
    """Text is read as what it spells, as when it is cast."""
    return Outcome(Values.of(series).text_as_cells.pack() if series.dtype in (PACKED, pl.String) else series)


def as_list(series: pl.Series) -> Outcome:
    if isinstance(series.dtype, pl.List):
        return Outcome(series)
    values = Values.of(series).json_as_cells.cells_typed
    no_list = ~values.is_kind(Kind.ARRAY) & ~values.is_null()
    return failing(values.pack(), no_list, "it needs a list, and the row has another value")


def as_date(series: pl.Series, complaint: str) -> Outcome:
    """As times in UTC."""
    if series.dtype.is_temporal():
        return Outcome(in_utc(series).cast(pl.Datetime("us")) if series.dtype in (pl.Date, pl.Datetime) else series)
    texts = Values.of(series).without_nulls().text
    moments = parse_in_utc(texts.str.strip_chars())
    return failing(moments, texts.is_not_null() & moments.is_null(), complaint)


def as_time_of_day(series: pl.Series) -> Outcome:
    texts = Values.of(series).without_nulls().text
    times = parse_in_utc(texts).fill_null(parse_in_utc("1970-01-01T" + texts)).dt.time()
    return failing(times, texts.is_not_null() & times.is_null(), "it has a value that is no time of day")


def at_path(series: pl.Series, path: Path) -> Outcome:
    """Structs and lists are entered as they are. Anything else is JSON, or text that may hold it."""
    while path:
        step, dtype = path[0], series.dtype
        if isinstance(dtype, pl.Struct) and dtype != PACKED and isinstance(step, str):
            series = series.struct.unnest().get_column(step, default=nulls(len(series), pl.Null))
        elif isinstance(dtype, pl.List) and isinstance(step, int):
            series = series.list.get(step, null_on_oob=True)
        else:
            return Outcome(pluck(Values.of(series).text, [path])[1][path].by_row.without_nulls().pack())
        path = path[1:]
    return Outcome(plain(series))


def compared(left: pl.Series, right: pl.Series, holds: Operator) -> Outcome:
    """Two values of which the SQL does not show the type. They are numbers if both are, or times, or else text."""
    is_ordering = holds not in (operator.eq, operator.ne)
    if _compare_as_they_are(left.dtype, right.dtype):
        return Outcome(pl.select(holds(pl.lit(in_utc(left)), pl.lit(in_utc(right)))).to_series())
    one, other = Values.of(left).without_nulls(), Values.of(right).without_nulls()
    answer = nulls(len(left), pl.Boolean)
    rows = (~one.is_null() & ~other.is_null()).arg_true()
    for compare in (_as_numbers, _as_times, _as_words) if is_ordering else (_as_numbers, _as_times, _as_data):
        if len(rows):
            found = compare(one.gather(rows), other.gather(rows), holds)
            answer, rows = patched(answer, rows, found), rows.filter(found.is_null())
    return failing(answer, marked(rows, len(left)), UNORDERED)


def _compare_as_they_are(one: pl.DataType, other: pl.DataType) -> bool:
    return (one.is_numeric() and other.is_numeric()) or (one.is_temporal() and one.base_type() == other.base_type())


def _as_numbers(one: Values, other: Values, holds: Operator) -> pl.Series:
    if holds in (operator.eq, operator.ne):
        # The codes `007` and `7` differ, and so do the versions "4.1" and "4.10".
        is_code = one.text.str.contains("^0[0-9]") | other.text.str.contains("^0[0-9]")
        both_text = one.is_kind(Kind.STRING, Kind.CELL) & other.is_kind(Kind.STRING, Kind.CELL)
        may_be_numbers = ~both_text | (one.is_kind(Kind.CELL) & other.is_kind(Kind.CELL) & ~is_code)
        if not may_be_numbers.any():
            return nulls(len(one), pl.Boolean)
    else:
        may_be_numbers = repeated(True, len(one))
    first, second = _digits(one), _digits(other)
    # Whole numbers are compared exactly, however long.
    whole = holds(first.cast(pl.Int128, strict=False), second.cast(pl.Int128, strict=False))
    return masked(whole.fill_null(holds(first.cast(pl.Float64), second.cast(pl.Float64))), may_be_numbers)


def _digits(values: Values) -> pl.Series:
    """The text of each value that is or spells a number. True and false count as 1 and 0."""
    typed = values.text_as_cells.cells_typed
    return typed.text_of(Kind.NUMBER, Kind.BOOLEAN).replace({"true": "1", "false": "0"})


def _as_times(one: Values, other: Values, holds: Operator) -> pl.Series:
    if not (one.text.str.contains("^[0-9]{4}-") & other.text.str.contains("^[0-9]{4}-")).any():
        return nulls(len(one), pl.Boolean)
    return pl.Series(holds(parse_in_utc(one.text), parse_in_utc(other.text)))


def _as_words(one: Values, other: Values, holds: Operator) -> pl.Series:
    """Text sorts wrongly if it has digits, as `$10` and `$9` do, unless both have them in the same places."""
    first, second = (side.json_as_cells.cells_typed.text_of(Kind.STRING) for side in (one, other))
    are_words = first.str.contains(WORDS) & second.str.contains(WORDS)
    are_words &= ~first.str.contains(NO_VALUE) & ~second.str.contains(NO_VALUE)
    same_form = first.str.replace_all("[0-9]", "0") == second.str.replace_all("[0-9]", "0")
    same_form &= first.str.contains("[0-9]") & ~first.str.contains(DAY_FIRST)
    return masked(holds(first, second), (are_words | same_form).fill_null(False))


def _as_data(one: Values, other: Values, holds: Operator) -> pl.Series:
    """Lists and objects are equal whatever their spacing, and all else is compared as text."""
    first, second = one.as_key(), other.as_key()
    is_nested = first.str.contains(r"^\s*[\[{]") & second.str.contains(r"^\s*[\[{]")
    rows = (is_nested & (first != second)).arg_true()
    pairs = zip(first.gather(rows), second.gather(rows), strict=True)
    parsed = [holds(exact.parse_or(a, a), exact.parse_or(b, b)) for a, b in pairs]
    return patched(holds(first, second), rows, pl.Series(parsed, dtype=pl.Boolean))
