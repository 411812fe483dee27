"""Repeats of a case tend to agree, so they are worth fewer rows than they are."""

import math
from pathlib import Path

import polars as pl

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.tables import CASE, rows_and_passed
from evalbatch.analysis.statistics.distributions import student_95
from evalbatch.analysis.statistics.rates import Z_95
from evalbatch.store.parts import scan

_HASHES_AT_A_TIME = 12_000_000


def any_id_repeats(parts: list[Path], rows: int) -> bool:
    """Most runs ask this only to hear no, so it looks at hashes. Two that collide cost time, and change no figure."""
    hashes = scan(parts).select(hash=pl.col("id").hash())
    passes = math.ceil(rows / _HASHES_AT_A_TIME)
    shares = (hashes.filter(pl.col("hash") % passes == turn) if passes > 1 else hashes for turn in range(passes))
    columns = (share.collect(engine="streaming").to_series() for share in shares)
    return any(column.n_unique() < len(column) for column in columns)


def repeated_rows(database: Database, table: str) -> str:
    """The rows of cases that have several, as a table."""
    database.execute(f"""
        create or replace temp table repeated as
        select {CASE} as "$case" from {table} group by all having count(*) > 1""")
    return f'(from {table} semi join repeated on {CASE} = "$case")'


def repeated_cases(database: Database, table: str, value: str, verdicts: dict[int, str]) -> pl.DataFrame:
    """For each segment value and rule's position, how many `cases` have so many `case_rows` and `case_passed`."""
    entries = ", ".join(
        f"{{position: {position}, case_rows: rows_{place}, case_passed: passed_{place}}}"
        for place, position in enumerate(verdicts)
    )
    return database.fetch(f"""
        with by_case as (
            select {value}::varchar as "$value", {CASE} as "$case", {rows_and_passed(verdicts.values())}
            from {table} group by all),
        alike as (select * exclude ("$case"), count(*) as cases from by_case group by all),
        by_rule as (select "$value" as value, cases, unnest([{entries}], recursive := true) from alike)
        select value, position, case_rows, case_passed, sum(cases)::bigint as cases
        from by_rule where case_rows > 1 group by all order by all""")


def with_effective_rows(counts: pl.DataFrame, repeated: pl.DataFrame) -> pl.DataFrame:
    """Lowers `effective_rows` where cases repeat, to the size of a simple sample that is as uncertain."""
    key = ["value", "position"]
    rows, passed, cases = (pl.col(name).cast(pl.Float64) for name in ("rows", "passed", "cases"))
    case_rows, case_passed = pl.col("case_rows"), pl.col("case_passed")
    rate = passed / rows

    pull = (case_passed - rate * case_rows) / (rows - case_rows)  # how far the rate moves without the case
    sums = (
        repeated.join(counts.select(*key, "rows", "passed"), on=key, nulls_equal=True)
        .group_by(key)
        .agg(
            pl.col("rows", "passed").first(),
            cases=cases.sum(),
            in_rows=(cases * case_rows).sum(),
            in_passed=(cases * case_passed).sum(),
            squared_rows=(cases * case_rows**2).sum(),
            squared_pulls=(cases * pull**2).sum(),
        )
    )

    # Every other row is a case of its own.
    singles, single_passes = rows - pl.col("in_rows"), passed - pl.col("in_passed")
    single_pulls = (single_passes * (1 - rate) ** 2 + (singles - single_passes) * rate**2) / (rows - 1) ** 2
    jackknife = (pl.col("squared_pulls") + single_pulls) * (1 - 1 / (cases + singles))
    # What the rows are worth if repeats always agree, which is also taken where they show no variance.
    least = rows**2 / (pl.col("squared_rows") + singles)
    size = (rate * (1 - rate) / jackknife).fill_nan(least).clip(least, rows)
    # An interval at this smaller size equals one that has t in the place of z.
    size = size * (Z_95 / student_95((least - 1).clip(lower_bound=1))) ** 2

    sized = counts.join(sums.select(*key, size=size), on=key, how="left", nulls_equal=True, maintain_order="left")
    return sized.with_columns(effective_rows=pl.coalesce(pl.col("size").round(9), "effective_rows")).drop("size")
