"""Brings together the entries of a log that belong together, wherever in the input they lie.

Each batch leaves its links: for every entry, hashes of its span, its parent and its group. If they show that some
belong together across batches, the entries are set aside on disk, and scored in buckets that hold whole groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path

import msgspec
import polars as pl

from evalbatch.analysis.database.connection import Database
from evalbatch.logs.entry import Entry
from evalbatch.logs.grouping import MAX_NESTING, failed_group
from evalbatch.logs.parsed import as_text
from evalbatch.store.files import replacing
from evalbatch.store.ledger import ENTRIES, LINKS
from evalbatch.store.parts import PartNumber, scan
from evalbatch.values import exact
from evalbatch.values.duck import quote_text

MAX_GROUP_BYTES = 128 * 2**20
_TOO_LARGE = f"the conversation is larger than the limit of {MAX_GROUP_BYTES // 2**20} MiB"
_ENTRY_BYTES = 500  # what an entry takes in memory beside its text
_PLAN = "buckets.parquet"

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Entry).decode

# For each entry its `unit`: the outermost model call that it lies in, or else itself.
_UNITS = f"""
    with recursive inside(span, top, depth) as (
        select span, parent, 1 from links where parent in (select span from links where is_call)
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


def write_links(folder: Path, part: PartNumber, entries: Sequence[Entry], **more: pl.Series) -> None:
    def hashed(texts: list[str | None]) -> pl.Series:
        series = pl.Series(texts, dtype=pl.String)
        return series.hash().set(series.is_null(), None)

    links = {
        "place": pl.int_range(part.first_key, part.first_key + len(entries), eager=True),
        "span": hashed([entry.span for entry in entries]),
        "parent": hashed([entry.parent for entry in entries]),
        "is_call": pl.Series([entry.kind in ("call", "end") for entry in entries], dtype=pl.Boolean),
    }
    if more:
        links["group"] = hashed([entry.group for entry in entries])
    # Hashes gain nothing from a dictionary or from compression.
    with replacing(folder / LINKS / part.file_name, synced=False) as path:
        pl.DataFrame(links | more).write_parquet(path, compression="uncompressed", statistics=False)


def _with_links(folder: Path) -> Database:
    database = Database([])
    files = ", ".join(quote_text(str(path)) for path in sorted((folder / LINKS).glob("*.parquet")))
    database.define("links", f"from read_parquet([{files}], hive_partitioning = false)")
    return database


def any_joins_across_batches(folder: Path) -> bool:
    """Whether a span repeats in another batch, or a model call has another inside it there."""
    if len(list((folder / LINKS).glob("*.parquet"))) < 2:
        return False
    with _with_links(folder) as database:
        parted = f"""
            select unit from ({_UNITS}) where span is not null group by unit
            having min(place) >> 25 <> max(place) >> 25 and (count_if(is_call) > 1 or min(span) = max(span))"""
        return bool(database.fetch(f"select exists({parted})").item())


def set_aside(folder: Path, part: PartNumber, entries: list[Entry]) -> None:
    def packed(entry: Entry) -> bytes:
        # As JSON text, since a record may hold numbers that MessagePack cannot.
        entry.id, entry.trace_id, entry.model = as_text(entry.id), as_text(entry.trace_id), as_text(entry.model)
        entry.request, entry.tools = as_text(entry.request), as_text(entry.tools)
        entry.own = entry.own and exact.dump(entry.own)
        return _encode(entry)

    with replacing(folder / ENTRIES / part.file_name, synced=False) as path, path.open("wb", 2**20) as file:
        sizes = [file.write(packed(entry)) for entry in entries]
    offsets = pl.Series(list(accumulate(sizes, initial=0))[:-1], dtype=pl.Int64)
    is_record = pl.Series([entry.kind != "damage" for entry in entries], dtype=pl.Boolean)
    write_links(folder, part, entries, offset=offsets, size=pl.Series(sizes, dtype=pl.Int64), is_record=is_record)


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
                    select whole, too_large, (sum(weight) over (order by first) - weight) // {batch_bytes} as bucket
                    from wholes
                )
                select bucket::bigint as bucket, place, "offset", size, is_record,
                    if(too_large, whole, null) as too_large
                from members join buckets using (whole) order by bucket, place
            ) to {plan}""")
        weights = database.fetch(f"select bucket, sum(size)::bigint from read_parquet({plan}) group by 1 order by 1")
    return [Bucket(folder, number, min(weight, batch_bytes)) for number, weight in weights.rows()]


def read_bucket(bucket: Bucket) -> tuple[list[Entry], int]:
    """Its entries in the input's order, and the number that were left on disk since their group is too large."""
    plan = scan([bucket.folder / _PLAN]).filter(bucket=bucket.number).collect()
    is_read = pl.col("too_large").is_null() | (pl.col("too_large").is_first_distinct())
    entries = []
    rows = plan.filter(is_read).select(pl.col("place") // 2**25, "offset", "size", "too_large").iter_rows()
    for key, of_one_part in groupby(rows, lambda row: row[0]):
        with (bucket.folder / ENTRIES / PartNumber(*divmod(key, 2**19)).file_name).open("rb") as file:
            for _, offset, size, too_large in of_one_part:
                file.seek(offset)
                entry = _decode(file.read(size))
                entry.own = entry.own and exact.parse_or(entry.own, None)
                if too_large is not None:
                    entry = failed_group(entry, _TOO_LARGE)
                    entry.id, entry.group = entry.group, None
                entries.append(entry)
    return entries, plan.filter(~is_read)["is_record"].sum()  # type: ignore[return-value]
