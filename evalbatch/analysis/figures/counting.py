"""Counts a run's rows by rule and segment value.

One scan groups the rows into cells, which are alike in their segments and in why they might fail.
Only the cells are then spread over the rules.
"""

from collections.abc import Iterator

import polars as pl

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.tables import (
    READABLE,
    WHOLE_ROWS,
    any_code_verdict,
    is_blocked,
    rows_and_passed,
    verdict_of,
)
from evalbatch.analysis.figures.tallies import TALLY_COLUMNS, segment_value
from evalbatch.analysis.statistics.clusters import repeated_cases, repeated_rows, with_effective_rows
from evalbatch.analysis.statistics.rates import wilson
from evalbatch.analysis.statistics.sampling import sample_verdicts, with_estimates
from evalbatch.scoring.names import BLOCKED_FROM, HAS_REPLY
from evalbatch.store.manifest import Manifest
from evalbatch.values.duck import quote_name

_TALLIES_AT_A_TIME = 100_000
_STATE = (BLOCKED_FROM, "has_reply", "readable", "missing")
_IS_WHOLE_ROWS = pl.col("position") == WHOLE_ROWS


def count_tallies(
    database: Database, manifest: Manifest, table: str, segments: dict[str, str]
) -> Iterator[pl.DataFrame]:
    """The tallies of a table of results, a batch at a time. There is at least one batch."""
    yield pl.DataFrame(schema=TALLY_COLUMNS)
    verdicts = {WHOLE_ROWS: "passed"} | {place: verdict_of(rule.name) for place, rule in enumerate(manifest.rules)}
    verdicts |= sample_verdicts(manifest)
    rules = _rule_table(manifest, list(verdicts))
    cells = _cells(database, manifest, table, list(segments.values()), verdicts)
    value_columns = [f"value_{place}" for place in range(len(segments))]
    repeating = repeated_rows(database, table) if manifest.cases_repeat else None

    def tallies(segment: str | None, own_cells: pl.DataFrame) -> Iterator[pl.DataFrame]:
        repeated = None
        if repeating:
            rows = repeating if segment is None else f"(from {repeating} where {READABLE})"
            value = "null" if segment is None else segment_value(manifest, segments[segment])
            repeated = repeated_cases(database, rows, value, verdicts)
        for batch in _in_batches(own_cells.drop(value_columns), _TALLIES_AT_A_TIME // rules.height + 1):
            counts = _by_rule(batch, rules)
            counts = counts if repeated is None else with_effective_rows(counts, repeated)
            counts = with_estimates(counts) if manifest.samples() else counts
            yield _with_intervals(counts, segment)

    yield from tallies(None, cells.with_columns(value=pl.lit(None, pl.String)))
    for segment, column in zip(segments, value_columns, strict=True):
        # An unreadable row belongs to no segment value.
        yield from tallies(segment, cells.filter("readable").with_columns(value=column))


def _rule_table(manifest: Manifest, positions: list[int]) -> pl.DataFrame:
    rules = [manifest.rules[position] if position >= 0 else None for position in positions]
    return pl.DataFrame(
        {
            "position": pl.Series(positions, dtype=pl.Int32),
            "rule": [rule.name if rule else None for rule in rules],
            "reads_reply": [rule.reads_reply if rule else True for rule in rules],
        }
    )


def _cells(
    database: Database, manifest: Manifest, table: str, columns: list[str], verdicts: dict[int, str]
) -> pl.DataFrame:
    stored = "".join(f'{quote_name(column)} as "$value_{place}", ' for place, column in enumerate(columns))
    as_text = "".join(
        f"{segment_value(manifest, column, quote_name(f'$value_{place}'))} as value_{place}, "
        for place, column in enumerate(columns)
    )
    return database.fetch(f"""
        with cells as (
            select {stored}{BLOCKED_FROM}, {HAS_REPLY}, outcome,
                count({any_code_verdict(manifest)}) as checked,
                sum(points::double) as points, sum(max_points::double) as max_points,
                {rows_and_passed(verdicts.values())}
            from {table} group by all)
        select {as_text}{BLOCKED_FROM}, {HAS_REPLY} as has_reply,
            {READABLE} as readable, outcome = 'missing' as missing,
            points, max_points, columns('^(checked|rows_|passed_)')::uinteger
        from cells""")


def _in_batches(cells: pl.DataFrame, values: int) -> Iterator[pl.DataFrame]:
    """In the order of their values, each of which gets a `number` and stays within one batch."""
    order = cells["value"].arg_sort(nulls_last=True)
    numbers = cells["value"].gather(order).rle_id().alias("number")
    start = 0
    while start < cells.height:
        end = numbers.search_sorted(numbers[start] + values)
        yield cells[order[start:end]].with_columns(numbers[start:end])
        start = end


def _by_rule(cells: pl.DataFrame, rules: pl.DataFrame) -> pl.DataFrame:
    """A row for each value and rule. Numbers stand in for their names until the counts are summed."""
    values = cells.select("number", "value").filter(pl.col("number").is_first_distinct())
    cells = cells.drop("value").group_by("number", *_STATE).sum()  # other segments had split them further
    counts = _spread(cells, rules).select("number", "position", *_counts_of_a_cell())
    counts = counts.group_by("number", "position").sum().sort("number", "position")
    return (
        counts.join(values, on="number", maintain_order="left")
        .join(rules.select("position", "rule"), on="position", maintain_order="left")
        .with_columns(
            pl.when(_IS_WHOLE_ROWS).then(pl.col("points", "max_points").round(9)),
            pass_rate=(pl.col("passed") / pl.col("rows")).fill_nan(None),
            effective_rows=pl.col("rows").cast(pl.Float64),
            estimated=False,
        )
    )


def _spread(cells: pl.DataFrame, rules: pl.DataFrame) -> pl.DataFrame:
    """All cells once for each rule in turn, with that rule's `rows_N` and `passed_N` as `rows` and `passed`."""
    shared = cells.select("number", *_STATE, "checked", "points", "max_points", all_rows="rows_0")
    spread = rules.drop("rule").join(shared, how="cross", maintain_order="left_right")
    return spread.with_columns(
        rows=pl.concat([cells[f"rows_{place}"] for place in range(rules.height)]),
        passed=pl.concat([cells[f"passed_{place}"] for place in range(rules.height)]),
    )


def _counts_of_a_cell() -> list[pl.Expr]:
    """A failure is put down to a missing reply first, and then to a blocking rule."""
    failed = pl.col("rows") - pl.col("passed")
    blocked = pl.sql_expr(is_blocked(quote_name("position"), "readable"))
    needed_reply = pl.col("reads_reply") | blocked | pl.col("missing") | ~pl.col("readable")
    no_reply = needed_reply & ~pl.col("has_reply")
    applicable = pl.when(_IS_WHOLE_ROWS).then("checked").otherwise("rows")
    return [
        pl.col("rows", "passed", "points", "max_points"),
        (failed * no_reply).alias("no_reply"),
        (failed * (blocked & ~no_reply)).alias("blocked"),
        (pl.col("all_rows") - applicable).alias("not_applicable"),
    ]


def _with_intervals(counts: pl.DataFrame, segment: str | None) -> pl.DataFrame:
    low, high = wilson(pl.col("pass_rate"), pl.col("effective_rows"))
    failed = pl.col("rows") - pl.col("passed")
    return (
        counts.with_columns(
            segment=pl.lit(segment, pl.String),
            failed=failed,
            wrong=failed - pl.col("blocked") - pl.col("no_reply"),
            low=low,
            high=high,
        )
        .select(list(TALLY_COLUMNS))
        .cast(TALLY_COLUMNS)
    )
