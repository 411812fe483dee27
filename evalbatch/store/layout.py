"""Gives all the parts of a run the same columns, of the same types.

A part keeps its rare keys together in the column `RARE`. Each key with its value in one row is called a member.
Here they get columns of their own or, past `MAX_COLUMNS`, go into the JSON column `OTHER_KEYS`.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

import msgspec
import polars as pl

from evalbatch.scoring.names import OTHER_KEYS, ColumnNames, Source
from evalbatch.store.columns import KeptColumn, common_column, converted, to_stored
from evalbatch.store.parts import Part, in_order, parquet_writer, scan
from evalbatch.values.column import KIND, TEXT, Kind, Values
from evalbatch.values.series import all_rows, filtered, masked, nulls
from evalbatch.values.top_level import RARE, as_rows

log = logging.getLogger("evalbatch")

MAX_COLUMNS = 1000
_OVERFLOW = Source("input", OTHER_KEYS)
_RARE = Source("input", RARE)
# A part with many columns is rewritten a few rows at a time.
_CELLS_AT_A_TIME = 5_000_000

_PLAIN_TYPES = {Kind.BOOLEAN: pl.Boolean(), Kind.NUMBER: pl.Int64(), Kind.STRING: pl.String()}

Typed = tuple[pl.DataType, KeptColumn]


class Layout:
    """The kept columns of a whole run."""

    def __init__(self, parts: list[Part], column_names: ColumnNames) -> None:
        usual = dict.fromkeys(name for part in parts for name in part.receipt.input_columns if name != RARE)
        rare = _rare_columns(parts, usual)
        inputs, self.overflows = _input_columns(parts, usual, rare, column_names)
        self.names = column_names.stored(inputs)
        self.columns = self._common_types(parts, rare)
        if self.overflows:
            log.warning(
                f"The records have more than {MAX_COLUMNS:,} different keys, so the rare ones are stored together in"
                f" '{self.names[_OVERFLOW]}'. List the columns that you need in `input.keep`."
            )

    def _common_types(self, parts: list[Part], rare: dict[str, list[Typed]]) -> dict[KeptColumn, pl.DataType]:
        found: dict[Source, list[Typed]] = defaultdict(list)
        for part in parts:
            for column in part.receipt.kept:
                found[Source(column.origin, column.name)].append((part.schema[column.stored_as], column))
        for key, types in rare.items():
            found[Source("input", key)] += types
        if self.overflows:
            found[_OVERFLOW] = [(pl.String(), KeptColumn(*_OVERFLOW, "", "nested"))]
        columns = {}
        for source, name in self.names.items():
            dtype, column = common_column(found[source], KeptColumn(*source, name))
            if column.spelled == "double" and _has_versions(parts, source):
                column = msgspec.structs.replace(column, spelled=None)
            columns[column] = dtype
        return columns

    def conform(self, part: Part) -> None:
        """Rewrite the part, if its kept columns differ from the run's."""

        def shape(column: KeptColumn, dtype: pl.DataType) -> tuple[object, ...]:
            return column.origin, column.name, column.stored_as, dtype

        own = [shape(column, part.schema[column.stored_as]) for column in part.receipt.kept]
        if own == [shape(*each) for each in self.columns.items()]:
            return
        frame = part.read()
        rows = max(1, _CELLS_AT_A_TIME // (len(self.columns) + 1))
        receipt = msgspec.structs.replace(part.receipt, kept=list(self.columns))
        with parquet_writer(part.path, receipt) as add:
            for some in list(frame.iter_slices(rows)) or [frame]:
                add(self._conformed(some, part.receipt.kept))

    def _conformed(self, frame: pl.DataFrame, kept: list[KeptColumn]) -> pl.DataFrame:
        own = {Source(column.origin, column.name): column for column in kept}
        members = as_rows(frame[own[_RARE].stored_as]) if _RARE in own else _NO_MEMBERS
        spread = self._spread(members, frame.height)
        if self.overflows:
            unspread = members.filter(~pl.col("key").is_in(list(spread)))
            left_out = [column for source, column in own.items() if source not in self.names and source != _RARE]
            others = pl.concat([unspread, *(_as_members(frame, column) for column in left_out)])
            spread[OTHER_KEYS] = _as_objects(others, frame.height)
        columns = []
        for column, dtype in self.columns.items():
            series = spread.get(column.name) if column.origin == "input" else None
            if before := own.get(Source(column.origin, column.name)):
                whole = converted(frame[before.stored_as], dtype)
                series = whole if series is None else whole.zip_with(whole.is_not_null(), series)
            columns.append((nulls(frame.height, dtype) if series is None else series).alias(column.stored_as))
        return in_order(frame.drop([column.stored_as for column in kept]), columns)

    def _spread(self, members: pl.DataFrame, height: int) -> dict[str, pl.Series]:
        """A column for each key. Keys of one type are spread together, since there may be hundreds."""
        columns = {column.name: dtype for column, dtype in self.columns.items() if column.origin == "input"}
        alike: dict[pl.DataType, list[str]] = defaultdict(list)
        for key in members["key"].unique():
            if key in columns:
                alike[columns[key]].append(key)
        spread: dict[str, pl.Series] = {}
        for dtype, keys in alike.items():
            places = members["key"].cast(pl.Enum(keys), strict=False).to_physical().cast(pl.UInt32)
            some = filtered(members.select("kind", "text", cell=places * height + members["row"]), places.is_not_null())
            values = _as_type(Values(some["kind"], some["text"]), dtype)
            # The columns are laid end to end, filled in one step, and then cut apart.
            value_in_cell = nulls(len(keys) * height, pl.UInt32).scatter(some["cell"], all_rows(len(values)))
            end_to_end = values.gather(value_in_cell)
            spread |= {key: end_to_end.slice(place * height, height) for place, key in enumerate(keys)}
        return spread


_NO_MEMBERS = pl.Schema({"row": pl.UInt32, "key": pl.String, "kind": pl.UInt8, "text": pl.String}).to_frame()


def _input_columns(
    parts: list[Part], usual: Collection[str], rare: Collection[str], column_names: ColumnNames
) -> tuple[list[str], bool]:
    """The input's keys that get a column, and whether some are left for `OTHER_KEYS`."""
    every_key = dict.fromkeys([*usual, *rare])
    # A table that is wider than the limit from its first row keeps all its columns.
    limit = max(MAX_COLUMNS, *(len(part.receipt.kept) for part in parts))
    if len(column_names.stored(every_key)) <= limit:
        return list(every_key), False
    named = {column_names.resolve(name).name for name in column_names.suite.references}
    kept = [name for place, name in enumerate(usual) if place < limit or name in named]
    return [*kept, OTHER_KEYS], True


def _has_versions(parts: list[Part], source: Source) -> bool:
    """Whether `4.10` is not 4.1 here. A program that pads a number with zeros would not also write `4.2`."""
    if re.search(r"Version$|(?i:(^|[^a-z])(version|sdk|release)$)", source.name):
        return True
    cells = pl.concat(
        scan([part.path]).select(cell=pl.col(column.stored_as).cast(pl.String))
        for part in parts
        for column in part.receipt.kept
        if (column.origin, column.name) == source
    )
    padded, short = (
        cells.select(major=pl.col("cell").str.extract(rf"^([0-9]+)\.{minor}$")).drop_nulls().unique()
        for minor in ("[1-9]0", "[0-9]")
    )
    return not padded.join(short, on="major", how="semi").collect(engine="streaming").is_empty()


def _rare_columns(parts: list[Part], usual: Collection[str]) -> dict[str, list[Typed]]:
    """Each rare key's types, in the order of the input. Past the limit, only of those that are `usual` elsewhere."""
    found: dict[str, list[Typed]] = {}
    for part in parts:
        if names := [column.stored_as for column in part.receipt.kept if column.name == RARE]:
            members = as_rows(scan([part.path]).select(names).collect().to_series())
            keys = members["key"].unique(maintain_order=True)
            wanted = keys.is_in([*usual, *found, *keys.head(MAX_COLUMNS + 1 if len(found) <= MAX_COLUMNS else 0)])
            found |= {key: [] for key in keys.filter(wanted) if key not in found}
            for key, typed in _types_of(members if wanted.all() else members.filter(pl.col("key").is_in(list(found)))):
                found[key].append(typed)
    return found


def _types_of(members: pl.DataFrame) -> Iterator[tuple[str, Typed]]:
    """The type that each key's values would have as a column. For most keys, their one kind shows it."""
    members = filtered(members, members["kind"] != Kind.NULL)
    numbers = masked(members["text"], members["kind"] == Kind.NUMBER)
    members = members.with_columns(
        is_fraction=numbers.is_not_null() & numbers.cast(pl.Int64, strict=False).is_null(),
        # Whole numbers past 15 digits may not fit a double, and nor may those with an exponent.
        is_odd=(KIND >= Kind.ARRAY) | pl.lit(numbers.str.contains("^-?[0-9]{16}|[eE]").fill_null(False)),
    )
    classes = members.group_by("key").agg(KIND.min(), pl.col("is_fraction", "is_odd").any(), highest=KIND.max())
    is_plain = ~pl.col("is_odd") & (pl.col("highest") == KIND)
    for (kind, is_fraction), alike in classes.filter(is_plain).group_by("kind", "is_fraction"):
        dtype = pl.Float64() if is_fraction else _PLAIN_TYPES[kind]
        yield from ((key, (dtype, KeptColumn(*_RARE, ""))) for key in alike["key"])
    if odd := classes.filter(~is_plain)["key"].to_list():
        for (key,), some in members.filter(pl.col("key").is_in(odd)).group_by("key"):
            stored, column = to_stored(Values(some["kind"], some["text"]).pack(), _RARE)
            yield key, (stored.dtype, column)


def _as_type(values: Values, dtype: pl.DataType) -> pl.Series:
    if dtype == pl.String:
        return values.as_key()
    text = values.without_nulls().text
    if dtype == pl.Boolean:
        return text == "true"
    return text.str.json_decode(dtype) if dtype.is_nested() else text.cast(dtype)


def _as_members(frame: pl.DataFrame, column: KeptColumn) -> pl.DataFrame:
    series = frame[column.stored_as]
    values = Values.from_json(series) if column.encoding == "nested" else Values.of(series)
    numbered = values.to_frame().with_row_index("row")
    return numbered.select("row", pl.lit(column.name).alias("key"), KIND, TEXT).drop_nulls()


def _as_objects(members: pl.DataFrame, height: int) -> pl.Series:
    keys, values = Values.all_of(Kind.STRING, members["key"]), Values(members["kind"], members["text"])
    joined = members.select("row", json=keys.to_json() + ":" + values.to_json()).group_by("row").agg("json")
    objects = "{" + joined["json"].list.join(",") + "}"
    return nulls(height, pl.String).scatter(joined["row"], objects) if len(objects) else nulls(height, pl.String)
