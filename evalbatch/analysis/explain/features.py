"""What a row can be told by: a column or a member of one, taken as a value, a number or a time."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

import msgspec
import polars as pl

from evalbatch.analysis.database.engine import query_engine
from evalbatch.analysis.figures.tallies import segment_value
from evalbatch.store.manifest import StoredRun
from evalbatch.store.parts import scan
from evalbatch.text.masking import value_hash, value_hash_sql
from evalbatch.values.duck import quote_name, quote_text

_DEEPEST_MEMBER = 4
_MOST_MEMBERS = 100  # of one column, since an object's keys may themselves be data
_MOST_LIST_ITEMS = 20
_FEW_NUMBERS = 4  # so few are codes, and have no ranges
_MOST_FRACTIONS_AS_VALUES = 20
_FREE_TEXT_WORDS, _FREE_TEXT_LENGTH = 5, 100
_ID_OF_A_REQUEST = re.compile(
    r"(?i)(.*_)?(session|trace|span|conversation|thread|request|message|response|call|row)_?(uu)?id|uuid"
)
_ID_OF_ANYTHING = re.compile(r"(.*_)?(id|ID)|.*[a-z]I[dD]")
_NAME_OF_A_TIME = re.compile(r"(?i).*(time|timestamp|created|_at)(_[mun]?s)?|ts")
_NUMBER, _BOOLEANS = re.compile(r"-?\d+(\.\d+)?"), ("true", "false")
_WRITTEN_TIME = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d"


@dataclass(frozen=True)
class Feature:
    column: str
    path: tuple[str, ...] = ()  # inside the column
    # An `hour` is of the day, and a `time` is one hour of one day. `item` is whether a list holds `self.item`.
    kind: Literal["value", "item", "number", "hour", "time"] = "value"
    item: str = ""
    ticks_a_second: int = 0  # of a time that is a count since 1970

    @property
    def dotted(self) -> str:
        return ".".join([self.column, *self.path])

    @property
    def is_ordered(self) -> bool:
        return self.kind in ("number", "hour", "time")


class FeatureSql:
    """SQL for features in one run, as a user would type it. A column may have another type in another run."""

    def __init__(self, run: StoredRun) -> None:
        self.run = run
        self._json = {column.stored_as for column in run.manifest.columns if column.encoding}
        self._mixed = {column.stored_as for column in run.manifest.columns if column.encoding == "mixed"}

    @cached_property
    def types(self) -> dict[str, pl.DataType]:
        if not self.run.manifest.keeps("verdicts"):
            return dict.fromkeys(self.run.manifest.segments.values(), pl.String())
        return dict(scan(self.run.parts()[:1]).collect_schema())

    def of(self, feature: Feature) -> str:
        if self.types.get(feature.column, pl.Null) == pl.Null:
            return {"number": "null::double", "hour": "null::int", "time": "null::timestamp"}.get(
                feature.kind, "null::varchar"
            )
        sql, dtype = self._member(feature)
        if feature.kind == "item":
            items = sql if dtype == pl.List(pl.String) else f"try_cast({sql} as varchar[])"
            return f"list_contains({items}, {quote_text(feature.item)})"
        if feature.kind == "value":
            return f"{sql}::varchar" if dtype.is_nested() else sql
        number = sql if dtype.is_numeric() else f"try_cast({sql} as double)"
        if feature.kind == "number":
            return number
        if feature.ticks_a_second:
            sql = f"try(to_timestamp({number} / {feature.ticks_a_second}))"
        elif dtype != pl.Datetime:
            sql = f"try_cast({sql} as timestamptz)"
        return f"hour({sql})" if feature.kind == "hour" else sql

    def as_text(self, feature: Feature) -> str:
        """A whole column's values are spelled as in the tallies."""
        if feature.kind == "value" and not feature.path and self.types.get(feature.column, pl.Null()).is_float():
            return segment_value(self.run.manifest, feature.column)
        return f"({self.of(feature)})::varchar"

    def equals(self, feature: Feature, value: str, by_hash: bool) -> str:
        sql = self.of(feature)
        dtype = self._member(feature)[1] if feature.column in self.types else pl.String()
        is_bare = (dtype.is_numeric() and _NUMBER.fullmatch(value)) or (dtype == pl.Boolean and value in _BOOLEANS)
        if is_bare and not by_hash:
            return f"{sql} = {value}"
        text = sql if dtype == pl.String else self.as_text(feature)
        return f"{value_hash_sql(text)} = '{value_hash(value)}'" if by_hash else f"{text} = {quote_text(value)}"

    def _member(self, feature: Feature) -> tuple[str, pl.DataType]:
        name, dtype = sql_name(feature.column), self.types[feature.column]
        if not feature.path:
            return (segment_value(self.run.manifest, feature.column) if feature.column in self._mixed else name), dtype
        if dtype.is_nested():
            name = f"to_json({name})"
        elif feature.column not in self._json:
            name = f"try_cast({name} as json)"
        if len(feature.path) == 1 and re.fullmatch(r"[A-Za-z_][\w-]*", feature.path[0]):
            return f"{name}->>{quote_text(feature.path[0])}", pl.String()
        pointer = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in feature.path)
        return f"{name}->>{quote_text(pointer)}", pl.String()


def sql_name(name: str) -> str:
    """Quoted only if it must be."""
    return (
        name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and name.lower() not in _keywords() else quote_name(name)
    )


@cache
def _keywords() -> set[str]:
    with query_engine(True).cursor() as cursor:
        rows = cursor.execute("select keyword_name from duckdb_keywords() where keyword_category <> 'unreserved'")
        return {name for (name,) in rows.fetchall()}


def features_of(column: str, texts: Sequence[str | None], replies: pl.Series) -> Iterator[Feature]:
    """From a look at some rows, in the input's order. Objects and lists come as JSON."""
    members: dict[tuple[str, ...], dict[int, Any]] = defaultdict(dict)
    for row, text in enumerate(texts):
        for path, value in _leaves(_decoded(text)):
            members[path][row] = value
    commonest = sorted(members, key=lambda path: -len(members[path]))[:_MOST_MEMBERS]
    for path in commonest:
        values = members[path]
        if any(isinstance(value, list) for value in values.values()):
            yield from _items(column, path, list(values.values()))
        elif path or len(members) == 1:
            spelled = pl.Series([str(value) for value in values.values()], dtype=pl.String)
            yield from _scalar_features(column, path, spelled, replies.gather(list(values)))


def _decoded(text: str | None) -> Any:
    try:
        return msgspec.json.decode(text) if text and text.lstrip().startswith(("{", "[")) else text
    except (msgspec.DecodeError, RecursionError):
        return text


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if not isinstance(value, dict):
        if value is not None:
            yield path, value
    elif len(path) < _DEEPEST_MEMBER:
        for key, member in value.items():
            if "\0" not in key:
                yield from _leaves(member, (*path, key))


def _items(column: str, path: tuple[str, ...], lists: list[Any]) -> Iterator[Feature]:
    """The common items of a list of tags."""
    items = [item for each in lists if isinstance(each, list) for item in each if isinstance(item, str)]
    tags = pl.Series("item", items, pl.String)
    if len(tags) and not _is_free_text(tags):
        counts = tags.value_counts().filter(pl.col("count") > 1, ~pl.col("item").str.contains("\0"))
        for item in counts.sort("count", "item", descending=[True, False])["item"].head(_MOST_LIST_ITEMS):
            yield Feature(column, path, "item", item)


def _scalar_features(column: str, path: tuple[str, ...], values: pl.Series, replies: pl.Series) -> Iterator[Feature]:
    name = path[-1] if path else column
    is_the_reply = bool((values == replies).all()) and replies.count() > 0
    if _ID_OF_A_REQUEST.fullmatch(name) or _is_free_text(values) or is_the_reply:
        return
    numbers = values.cast(pl.Float64, strict=False).drop_nans().drop_nulls()
    is_numeric = len(numbers) >= 0.9 * len(values)
    ticks = _ticks_a_second(numbers) if is_numeric and _NAME_OF_A_TIME.fullmatch(name) else 0
    if ticks or values.str.contains(_WRITTEN_TIME).sum() >= 0.9 * len(values):
        yield Feature(column, path, "time", ticks_a_second=ticks)
        yield Feature(column, path, "hour", ticks_a_second=ticks)
        return
    if not is_numeric or numbers.n_unique() <= _FEW_NUMBERS or _ID_OF_ANYTHING.fullmatch(name):
        yield Feature(column, path)
        return
    are_whole = bool((numbers == numbers.round()).all())
    numbers_the_rows = are_whole and numbers.is_sorted() and numbers.n_unique() == len(numbers)
    if numbers_the_rows or _measures_the_reply(values, replies):
        return
    if are_whole or numbers.n_unique() <= _MOST_FRACTIONS_AS_VALUES:
        yield Feature(column, path)
    yield Feature(column, path, "number")


def _is_free_text(values: pl.Series) -> bool:
    words, length = values.str.count_matches(r"\S+").sum(), values.str.len_bytes().sum()
    return words >= _FREE_TEXT_WORDS * len(values) or length >= _FREE_TEXT_LENGTH * len(values)


def _measures_the_reply(values: pl.Series, replies: pl.Series) -> bool:
    """As a count of its words or tokens does, under any name."""
    pairs = pl.DataFrame({"number": values.cast(pl.Float64, strict=False), "length": replies.str.len_chars()})
    return bool(pairs.drop_nulls().select(pl.corr("number", "length").fill_nan(0) > 0.9).item())


def _ticks_a_second(numbers: pl.Series) -> int:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970, told apart by their size; 0 if none fits."""
    middle = numbers.sort()[len(numbers) // 2]
    return next((ticks for ticks in (1, 10**3, 10**6, 10**9) if 1e9 <= middle / ticks < 1e10), 0)
