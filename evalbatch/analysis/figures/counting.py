"""Counts a run's rows by rule and segment value.

One scan groups the rows into cells, which are alike in their segments and in why they might fail.
The cells are summed for each segment value, and only then spread over the rules.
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
_IS_WHOLE_ROWS = pl.col("position") == WHOLE_ROWS


def count_tallies(
    database: Database, manifest: Manifest, table: str, segments: dict[str, str]
) -> Iterator[pl.DataFrame]:
    """The tallies of a table of results, a batch at a time. There is at least one batch."""
    yield pl.DataFrame(schema=TALLY_COLUMNS)
    verdicts = {WHOLE_ROWS: "passed"} | {place: verdict_of(rule.name) for place, rule in enumerate(manifest.rules)}
    verdicts |= sample_verdicts(manifest)
    rules = [manifest.rules[position] if position >= 0 else None for position in verdicts]
    labels = pl.DataFrame(
        {"position": list(verdicts), "rule": [rule and rule.name for rule in rules]},
        {"position": pl.Int32, "rule": pl.String},
    )
    cells = _cells(database, manifest, table, list(segments.values()), verdicts)
    counts = [
        name for name in cells.columns if name.startswith(("rows_", "passed_", "checked", "points", "max_points"))
    ]
    # Few cells have such failures, so they are counted apart.
    excused = cells.filter(~pl.col("has_reply") | pl.col(BLOCKED_FROM).is_not_null())
    excuses = [
        count
        for place, (position, rule) in enumerate(zip(verdicts, rules, strict=True))
        for count in _excuses(place, position, rule.reads_reply if rule else True)
    ]
    repeating = repeated_rows(database, table) if manifest.cases_repeat else None

    def tallies(segment: str | None, value: pl.Expr, counted: pl.Expr) -> Iterator[pl.DataFrame]:
        repeated = None
        if repeating:
            rows = repeating if segment is None else f"(from {repeating} where {READABLE})"
            text = "null" if segment is None else segment_value(manifest, segments[segment])
            repeated = repeated_cases(database, rows, text, verdicts)
        values = cells.lazy().filter(counted).group_by(value=value).agg(pl.col(counts).sum())
        if excused.height:
            own_excuses = excused.lazy().filter(counted).group_by(value=value).agg(excuses)
            values = values.join(own_excuses, on="value", how="left", nulls_equal=True)
        for batch in values.sort("value", nulls_last=True).collect().iter_slices(_TALLIES_AT_A_TIME // len(rules) + 1):
            by_rule = _by_rule(batch, labels)
            by_rule = by_rule if repeated is None else with_effective_rows(by_rule, repeated)
            by_rule = with_estimates(by_rule) if manifest.samples() else by_rule
            yield _with_intervals(by_rule, segment)

    if cells.height:
        yield from tallies(None, pl.lit(None, pl.String), pl.lit(True))
    for place, segment in enumerate(segments):
        # An unreadable row belongs to no segment value.
        yield from tallies(segment, pl.col(f"value_{place}"), pl.col("readable"))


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


def _excuses(place: int, position: int, reads_reply: bool) -> list[pl.Expr]:
    """The sums `no_reply_N` and `blocked_N`. A missing reply counts before a blocking rule."""
    failed = pl.col(f"rows_{place}") - pl.col(f"passed_{place}")
    blocked = pl.sql_expr(is_blocked(position, "readable"))
    needed_reply = reads_reply | blocked | pl.col("missing") | ~pl.col("readable")
    no_reply = needed_reply & ~pl.col("has_reply")
    return [
        (failed * no_reply).sum().alias(f"no_reply_{place}"),
        (failed * (blocked & ~no_reply)).sum().alias(f"blocked_{place}"),
    ]


def _by_rule(values: pl.DataFrame, rules: pl.DataFrame) -> pl.DataFrame:
    """From a row for each value, with columns such as `rows_N` for each rule, to a row for each value and rule."""
    places = pl.int_range(values.height * rules.height, dtype=pl.UInt32, eager=True)
    of_value, of_rule = places // rules.height, places % rules.height
    end_to_end = of_rule * values.height + of_value

    def spread(count: str) -> pl.Series | pl.Expr:
        if f"{count}_0" not in values.columns:
            return pl.lit(0, pl.UInt32)
        columns = [values[f"{count}_{place}"] for place in range(rules.height)]
        return pl.concat(columns, rechunk=True).fill_null(0).gather(end_to_end)

    shared = values.select("value", "checked", pl.col("points", "max_points").round(9), all_rows="rows_0")
    return (
        shared[of_value]
        .hstack(rules[of_rule])
        .with_columns(**{count: spread(count) for count in ("rows", "passed", "no_reply", "blocked")})
        .with_columns(
            pl.when(_IS_WHOLE_ROWS).then(pl.col("points", "max_points")),
            not_applicable=pl.col("all_rows") - pl.when(_IS_WHOLE_ROWS).then("checked").otherwise("rows"),
            pass_rate=(pl.col("passed") / pl.col("rows")).fill_nan(None),
            effective_rows=pl.col("rows").cast(pl.Float64),
            estimated=False,
        )
    )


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
