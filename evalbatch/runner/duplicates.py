"""`input.unique`: of rows that agree in its columns, only the first stays in the run."""

import msgspec
import polars as pl

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.tables import KEY, parquet
from evalbatch.scoring.names import ROW_KEY
from evalbatch.store.parts import Part, scan, write_parquet
from evalbatch.values.duck import quote_name


def drop_duplicates(parts: list[Part], columns: list[str], repeat: str | None) -> list[Part]:
    """The parts must share one layout. Rows that differ in the column `repeat` are replies to different calls."""
    key = ", ".join([*map(quote_name, columns), '"$repeat"'])
    # A blank key says as little as a null one. A column of mixed types holds text in quotes.
    has_key = " and ".join(f"""trim({quote_name(column)}::varchar, ' "') != ''""" for column in columns)
    number = f"coalesce({quote_name(repeat)}::varchar, '')" if repeat else "''"
    is_record = "outcome not in ('unreadable', 'missing')"
    stored = parquet(parts[0].path.parent, "*.parquet")
    rows = f'(select *, {number} as "$repeat" from {stored} where {is_record} and {has_key})'
    with Database([]) as database:
        database.execute(f"""
            create temp table duplicates as
            with firsts as (select {key}, min({KEY}) as "$first" from {rows} group by all having count(*) > 1)
            select {KEY} from {rows} join firsts using ({key}) where {KEY} > "$first" order by {KEY}""")

        def without_duplicates(part: Part) -> Part:
            first, last = scan([part.path]).select(first=pl.min(ROW_KEY), last=pl.max(ROW_KEY)).collect().row(0)
            if first is None:
                return part
            dropped = database.fetch(f"from duplicates where {KEY} between {first} and {last}").to_series()
            return _without(part, dropped) if len(dropped) else part

        return [without_duplicates(part) for part in parts]


def count_duplicates(parts: list[Part]) -> int:
    """A receipt's `rows` stays the number that were scored, and its `outcomes` count those that are left."""
    return sum(part.receipt.rows - sum(part.receipt.outcomes.values()) for part in parts)


def _without(part: Part, dropped: pl.Series) -> Part:
    stays = ~pl.col(ROW_KEY).is_in(dropped.implode())
    write_parquet(scan([part.failures_path]).filter(stays).collect(), part.failures_path)
    results = part.read().filter(stays)
    outcomes = dict(results["outcome"].value_counts().rows())
    part.rewrite(results, msgspec.structs.replace(part.receipt, outcomes=outcomes))
    return Part.open(part.path)
