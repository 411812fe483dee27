"""Brings together the entries of a log that belong together, wherever in the input they lie.

Entries are read, joined and scored a few at a time, which is called a lot. Each batch leaves its links: for every
entry, its lot and hashes of its span, its parent and its group. If those show that some belong together across lots,
all entries are set aside on disk, and scored in buckets that hold whole groups.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path

import msgspec
import polars as pl

from evalbatch.analysis.database.connection import Database
from evalbatch.logs.entry import Entry
from evalbatch.logs.grouping import MAX_NESTING, as_rows, failed_group
from evalbatch.logs.log_format import Wanted
from evalbatch.logs.parsed import as_text
from evalbatch.store.files import replacing
from evalbatch.store.ledger import ENTRIES, LINKS
from evalbatch.store.parts import PartNumber, first_key_of, scan
from evalbatch.values import exact
from evalbatch.values.duck import quote_text

MAX_GROUP_BYTES = 128 * 2**20
_TOO_LARGE = f"the conversation is larger than the limit of {MAX_GROUP_BYTES // 2**20} MiB"
_ENTRY_BYTES = 500  # what an entry takes in memory beside its text
_LOTS_TO_GUESS_FROM = 8
_ENTRIES_IN_A_LOT = 200
_PLAN = "buckets.parquet"

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Entry).decode

_CALLS_WITH_CHILDREN = "select span, parent, 1 from links where parent in (select span from links where is_call)"
# For each entry its `unit`: the outermost model call that it lies in, or else itself.
_UNITS = f"""
    with recursive inside(span, top, depth) as (
        {_CALLS_WITH_CHILDREN}
        union
        select links.span, top, depth + 1 from inside join links on links.parent = inside.span
        where depth < {MAX_NESTING}
    )
    select links.*, coalesce(top, span, hash(place)) as unit
    from links left join (select span, arg_max(top, depth) as top from inside group by span) using (span)"""


@dataclass(frozen=True)
class Bucket:
    """A task whose entries were set aside in `folder`."""

    folder: Path
    number: int
    weight: int


class Links:
    """Of one batch."""

    def __init__(self) -> None:
        self._texts: dict[str, list[str | None]] = {"span": [], "parent": [], "group": []}
        self._kinds: list[str] = []
        self._lots: list[int] = []

    def noting(self, lots: Iterable[list[Entry]]) -> Iterator[list[Entry]]:
        for entries in lots:
            self._lots += [len(self._kinds)] * len(entries)
            self._kinds += [entry.kind for entry in entries]
            self._texts["span"] += [entry.span for entry in entries]
            self._texts["parent"] += [entry.parent for entry in entries]
            self._texts["group"] += [entry.group for entry in entries]
            yield entries

    def write(self, folder: Path, part: PartNumber, **more: pl.Series) -> None:
        kinds = pl.Series(self._kinds, dtype=pl.String)
        links = pl.DataFrame(self._texts, dict.fromkeys(self._texts, pl.String)).select(
            *(pl.when(pl.col(name).is_not_null()).then(pl.col(name).hash()) for name in self._texts),
            place=pl.int_range(part.first_key, part.first_key + len(kinds)),
            lot=pl.Series(self._lots, dtype=pl.Int64) + part.first_key,
            is_call=kinds.is_in(["call", "end"]),
            is_record=kinds != "damage",
            **more,
        )
        # Hashes gain nothing from compression.
        with replacing(folder / LINKS / part.file_name, synced=False) as path:
            links.write_parquet(path, compression="uncompressed", statistics=False)


def lie_apart(lots: Iterable[list[Entry]], wanted: Wanted) -> bool:
    """Whether a log's start shows that it is no use to score it lot by lot. A wrong guess costs only time."""
    entries = list(chain.from_iterable(islice(lots, _LOTS_TO_GUESS_FROM)))
    lines = len({entry.line for entry in entries})
    if wanted.group_by:
        groups = {entry.group for entry in entries}
        return lines == len(entries) or len({(entry.group, entry.line) for entry in entries}) > len(groups)
    return lines == len(entries) and as_rows(entries, wanted).joined > 0


def _with_links(folder: Path) -> Database:
    database = Database([])
    files = ", ".join(quote_text(str(path)) for path in sorted((folder / LINKS).glob("*.parquet")))
    database.define("links", f"from read_parquet([{files}], hive_partitioning = false)")
    return database


def any_joins_across_lots(folder: Path) -> bool:
    """Whether a span or a group has entries in several lots, or a model call has another inside it elsewhere."""
    if not any((folder / LINKS).glob("*.parquet")):
        return False
    with _with_links(folder) as database:

        def exists(rows: str) -> bool:
            return bool(database.fetch(f"select exists({rows})").item())

        parted = "having min(lot) <> max(lot)"
        if any(
            exists(f"select 1 from links where {key} is not null group by {key} {parted}")
            for key in ('"group"', "span")
        ):
            return True
        # The first query is quick, and settles it for most logs.
        nested = f"select 1 from ({_UNITS}) group by unit {parted} and count_if(is_call) > 1"
        return exists(_CALLS_WITH_CHILDREN) and exists(nested)


def set_aside(folder: Path, part: PartNumber, lots: Iterable[list[Entry]]) -> None:
    def packed(entry: Entry) -> bytes:
        # As JSON text, since a record may hold numbers that MessagePack cannot.
        entry.id, entry.trace_id, entry.model = as_text(entry.id), as_text(entry.trace_id), as_text(entry.model)
        entry.request, entry.tools = as_text(entry.request), as_text(entry.tools)
        entry.own = entry.own and exact.dump(entry.own)
        return _encode(entry)

    links = Links()
    with replacing(folder / ENTRIES / part.file_name, synced=False) as path, path.open("wb", 2**18) as file:
        sizes = pl.Series([file.write(packed(entry)) for lot in links.noting(lots) for entry in lot], dtype=pl.Int64)
    links.write(folder, part, offset=sizes.cum_sum() - sizes, size=sizes)


def plan_buckets(folder: Path, batch_bytes: int) -> list[Bucket]:
    """In the order in which their groups begin. DuckDB sorts on disk what does not fit in memory."""
    plan = quote_text(str(folder / _PLAN))
    with _with_links(folder) as database:
        database.execute(f"""
            copy (
                with units as ({_UNITS}),
                members as materialized (
                    select units.*, coalesce("group", of_unit, unit) as whole from units left join (
                        select unit, min("group") as of_unit from units group by unit having count(*) > 1
                    ) using (unit)
                ),
                wholes as (
                    select whole, min(place) as first, sum(size + {_ENTRY_BYTES}) as weight,
                        weight > {MAX_GROUP_BYTES} and count("group") > 0 as too_large
                    from members group by whole
                ),
                buckets as (
                    select whole, first, too_large,
                        (sum(weight) over (order by first) - weight) // {batch_bytes} as bucket
                    from wholes
                )
                select bucket::bigint as bucket, place, "offset", size, is_record, first, too_large
                from members join buckets using (whole) order by bucket, place
            ) to {plan}""")
        weights = database.fetch(f"select bucket, sum(size)::bigint from read_parquet({plan}) group by 1 order by 1")
    return [Bucket(folder, number, min(weight, batch_bytes)) for number, weight in weights.rows()]


def read_bucket(bucket: Bucket) -> tuple[Iterator[list[Entry]], int]:
    """Its entries in lots of whole groups, and the number that were left on disk since their group is too large."""
    plan = scan([bucket.folder / _PLAN]).filter(bucket=bucket.number).collect()
    is_read = ~pl.col("too_large") | (pl.col("place") == pl.col("first"))
    left_on_disk, plan = plan.filter(~is_read & pl.col("is_record")).height, plan.filter(is_read)
    packed: list[bytes] = []
    for key, rows in groupby(plan.select(first_key_of(pl.col("place")), "offset", "size").iter_rows(), itemgetter(0)):
        with (bucket.folder / ENTRIES / PartNumber.of_key(key).file_name).open("rb") as file:
            for _, offset, size in rows:
                file.seek(offset)
                packed.append(file.read(size))

    def lots() -> Iterator[list[Entry]]:
        lot: list[Entry] = []
        by_group = (
            plan.with_row_index()
            .sort("first", "place")
            .select("index", "too_large", pl.col("place") == pl.col("first"))
        )
        for index, too_large, begins_a_group in by_group.iter_rows():
            if begins_a_group and len(lot) >= _ENTRIES_IN_A_LOT:
                yield lot
                lot = []
            entry, packed[index] = _decode(packed[index]), b""
            entry.own = entry.own and exact.parse_or(entry.own, None)
            if too_large:
                entry = failed_group(entry, _TOO_LARGE)
                entry.id, entry.group = entry.group, None
            lot.append(entry)
        yield lot

    return lots(), left_on_disk
