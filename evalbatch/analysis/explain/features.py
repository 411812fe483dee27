"""What a row can be told by: a column or a member of one, taken as a value, a number or a time."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

import msgspec
import polars as pl

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.engine import query_engine
from evalbatch.analysis.database.views import keyed_view
from evalbatch.analysis.figures.tallies import segment_value
from evalbatch.store.manifest import StoredRun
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
_NUMBER = re.compile(r"-?[0-9]+([.,][0-9]+)?")
_NUMERIC = re.compile(r"[A-Z]*INT(EGER)?|DOUBLE|FLOAT|DECIMAL\([\d,]+\)")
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
    """SQL for features over one run's view `results`, as a user would type it. Another run may have other types."""

    def __init__(self, database: Database, run: StoredRun) -> None:
        self.database, self.run = database, run
        self._mixed = {column.stored_as for column in run.manifest.columns if column.encoding == "mixed"}

    @cached_property
    def results(self) -> str:
        return keyed_view(self.run)

    @cached_property
    def types(self) -> dict[str, str]:
        """DuckDB's names for them."""
        if not self.run.manifest.keeps("verdicts"):
            return dict.fromkeys(self.run.manifest.segments.values(), "VARCHAR")
        relation = self.database.connection.sql(f"from {self.results}")
        return dict(zip(relation.columns, map(str, relation.types), strict=True))

    def of(self, feature: Feature) -> str:
        sql, kind = self._member(feature)
        if feature.kind == "item":
            items = sql if kind == "VARCHAR[]" else f"try_cast({sql} as varchar[])"
            return f"list_contains({items}, {quote_text(feature.item)})"
        if feature.kind == "value":
            return sql
        number = sql if _NUMERIC.fullmatch(kind) else f"try_cast({sql} as double)"
        if feature.kind == "number":
            return number
        if feature.ticks_a_second:
            seconds = number if feature.ticks_a_second == 1 else f"{number} / {feature.ticks_a_second}"
            sql = f"try(to_timestamp({seconds}))"
        elif not kind.startswith("TIMESTAMP"):
            sql = f"try_cast({sql} as timestamptz)"
        return f"hour({sql})" if feature.kind == "hour" else sql

    def as_text(self, feature: Feature) -> str:
        """A whole column's values are spelled as in the tallies."""
        sql, kind = self._member(feature)
        if feature.kind == "item":
            return f"{self.of(feature)}::varchar"
        is_respelled = kind in ("DOUBLE", "FLOAT") or (feature.column in self._mixed and not feature.path)
        return segment_value(self.run.manifest, feature.column) if is_respelled else f"({sql})::varchar"

    def equals(self, feature: Feature, value: str, by_hash: bool) -> str:
        sql, kind = self._member(feature)
        is_number = _NUMBER.fullmatch(value)
        if not by_hash and _NUMERIC.fullmatch(kind) and is_number:
            return f"{sql} = {value.replace(',', '.')}"
        if kind == "BOOLEAN" and value.lower() in ("true", "false"):
            return f"{sql} = {value.lower()}"
        is_plain = kind == "VARCHAR" and not (is_number and feature.column in self._mixed)
        text = sql if is_plain else self.as_text(feature)
        return f"{value_hash_sql(text)} = '{value_hash(value)}'" if by_hash else f"{text} = {quote_text(value)}"

    def whole(self, column: str) -> tuple[str, str]:
        """SQL for a column, and its type. Lists and objects are JSON."""
        name, kind = sql_name(column), self.types.get(column)
        if kind is None:
            return "null::varchar", "VARCHAR"
        return (f"to_json({name})", "JSON") if kind.startswith(("STRUCT", "MAP")) or "[" in kind else (name, kind)

    def _member(self, feature: Feature) -> tuple[str, str]:
        if self.types.get(feature.column) == "VARCHAR[]" and feature.kind == "item" and not feature.path:
            return sql_name(feature.column), "VARCHAR[]"
        sql, kind = self.whole(feature.column)
        if not feature.path:
            return sql, kind
        if kind != "JSON":
            sql = f"try_cast({sql} as json)"
        if len(feature.path) == 1 and re.fullmatch(r"[A-Za-z_][\w-]*", feature.path[0]):
            return f"{sql}->>{quote_text(feature.path[0])}", "VARCHAR"
        pointer = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in feature.path)
        return f"{sql}->>{quote_text(pointer)}", "VARCHAR"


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
    if _is_the_reply(pl.Series(texts, dtype=pl.String), replies):
        return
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
    if _ID_OF_A_REQUEST.fullmatch(name) or _is_free_text(values) or _is_the_reply(values, replies):
        return
    numbers = values.cast(pl.Float64, strict=False).drop_nans().drop_nulls()
    is_numeric = len(numbers) >= 0.9 * len(values)
    may_be_time = _NAME_OF_A_TIME.fullmatch(name) or (numbers.n_unique() > 0.9 * len(numbers) and numbers.is_sorted())
    ticks = _ticks_a_second(numbers) if is_numeric and may_be_time else 0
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


def _is_the_reply(values: pl.Series, replies: pl.Series) -> bool:
    """Its text, or its length in characters or words."""
    values = values.str.strip_chars().str.to_lowercase()
    forms = (replies.str.strip_chars().str.to_lowercase(), replies.str.len_chars(), replies.str.count_matches(r"\S+"))
    agreements = (values == form.cast(pl.String) for form in forms)
    return any(is_equal.count() > 0 and is_equal.all() for is_equal in agreements)


def _is_free_text(values: pl.Series) -> bool:
    words, length = values.str.count_matches(r"\S+").sum(), values.str.len_bytes().sum()
    return words >= _FREE_TEXT_WORDS * len(values) or length >= _FREE_TEXT_LENGTH * len(values)


def _measures_the_reply(values: pl.Series, replies: pl.Series) -> bool:
    """As a count of its words or tokens does, under any name."""
    pairs = pl.DataFrame({"number": values.cast(pl.Float64, strict=False), "length": replies.str.len_chars()})
    is_close = pl.corr("number", "length").fill_nan(0) > 0.9
    return bool(pairs.drop_nulls().select(is_close & (pl.len() >= 10)).item())


def _ticks_a_second(numbers: pl.Series) -> int:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970, told apart by their size; 0 if none fits."""
    middle = numbers.sort()[len(numbers) // 2]
    return next((ticks for ticks in (1, 10**3, 10**6, 10**9) if 1e9 <= middle / ticks < 1e10), 0)
