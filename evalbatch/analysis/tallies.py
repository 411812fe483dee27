"""Counts by rule and segment, made in one scan. A run stores them, so summaries and trends read no rows."""

from evalbatch.analysis.stats import Z_95
from evalbatch.scoring.names import BLOCKED_FROM, HAS_REPLY, verdict_column
from evalbatch.store.manifest import Manifest
from evalbatch.values.duck import quote_name, quote_text

# A row with no case is a case of its own.
CASE = "coalesce(case_id, id)"


def is_blocked(place: int) -> str:
    return f"(coalesce({BLOCKED_FROM} <= {place}, false) and outcome <> 'unreadable')"


def tallies_sql(manifest: Manifest, stored: str, segments: dict[str, str]) -> str:
    """A row for each rule and segment value. A null `rule` is whole rows, and a null `segment` is all rows."""
    verdicts = [quote_name(verdict_column(rule.name)) for rule in manifest.rules]
    code_verdicts = [verdict for verdict, rule in zip(verdicts, manifest.rules, strict=True) if not rule.judge]
    keys = "".join(f"{quote_name(column)} as segment_{place}, " for place, column in enumerate(segments.values()))
    counts = ", ".join(
        f"count({verdict}) as rows_{place}, count_if({verdict}) as passed_{place}"
        for place, verdict in enumerate(verdicts)
    )

    # For each rule: its name, place, rows, passed, blocked, no reply; whole rows go first.
    entries = [f"(null, -1, total, passed, 0, if({HAS_REPLY}, 0, total - passed), total - checked)"]
    for place, rule in enumerate(manifest.rules):
        failed, blocked = f"rows_{place} - coalesce(passed_{place}, 0)", is_blocked(place)
        no_reply = f"(not {HAS_REPLY} and ({rule.reads_reply} or {blocked} or outcome in ('missing', 'unreadable')))"
        entries.append(
            f"({quote_text(rule.name)}, {place}, rows_{place}, coalesce(passed_{place}, 0),"
            f" if({blocked} and not {no_reply}, {failed}, 0), if({no_reply}, {failed}, 0), total - rows_{place})"
        )
    places = [("null", "null"), *((quote_text(name), f"segment_{place}") for place, name in enumerate(segments))]
    entry = (
        "struct(rule varchar, place int, rows bigint, passed bigint, blocked bigint, no_reply bigint,"
        " not_applicable bigint)"
    )
    return f"""
    with cells as (
        select {keys}{CASE if manifest.cases_repeat else "null"} as unit, {BLOCKED_FROM}, {HAS_REPLY}, outcome,
            count(*) as total, count_if(passed) as passed, count(coalesce({", ".join(code_verdicts)})) as checked,
            sum(points) as points, sum(max_points) as max_points, {counts}
        from {stored} group by all),
    by_rule as (select *, unnest([{", ".join(f"{each}::{entry}" for each in entries)}]) as entry from cells),
    by_segment as (
        select unit, entry, points, max_points,
            unnest([{", ".join(f"{{segment: {name}::varchar, value: {key}::varchar}}" for name, key in places)}]) as
                place
        from by_rule),
    units as (
        select place.segment, place.value, entry.rule, entry.place as position, unit,
            sum(entry.rows)::double as n, sum(entry.passed)::double as y, sum(entry.blocked) as blocked,
            sum(entry.no_reply) as no_reply, sum(entry.not_applicable) as not_applicable,
            sum(points) as points, sum(max_points) as max_points
        from by_segment group by all),
    sums as (
        select segment, value, rule, position, sum(n)::bigint as rows, sum(y)::bigint as passed,
            sum(blocked)::bigint as blocked, sum(no_reply)::bigint as no_reply,
            sum(not_applicable)::bigint as not_applicable, sum(y) / nullif(sum(n), 0) as p,
            if(rule is null, round(sum(points)::double, 9), null) as points,
            if(rule is null, round(sum(max_points)::double, 9), null) as max_points,
            count_if(n > 0) as cases, sum(n * n) as nn, sum(y * y) as yy, sum(y * n) as yn
        from units group by segment, value, rule, position),
    sized as (select *, {_CLUSTERED_SIZE if manifest.cases_repeat else "rows::double"} as size from sums)
    select segment, value, rule, position, rows, passed, rows - passed as failed,
        rows - passed - blocked - no_reply as wrong, blocked, no_reply, not_applicable, points, max_points,
        p as pass_rate, if(p = 0, 0, {_wilson("-")}) as low, if(p = 1, 1, {_wilson("+")}) as high,
            size as effective_rows
    from sized order by segment nulls first, value, position
    """


# The size of a simple sample that has the cluster-robust variance. It is at most the rows, and at least
# what repeats that always agree are worth, which is also taken when the rows show no variance at all.
_CLUSTERED_SIZE = """
    case when rows = 0 then 0 when cases = 1 or p in (0, 1) then rows::double * rows / nn
    else least(rows, greatest(rows::double * rows / nn,
        p * (1 - p) * rows * rows * (cases - 1) / cases / greatest(yy - 2 * p * yn + p * p * nn, 1e-12))) end"""


def _wilson(sign: str) -> str:
    z = f"{Z_95}::double"
    return (
        f"(p + {z} ** 2 / (2 * size) {sign} {z} * sqrt(p * (1 - p) / size + {z} ** 2 / (4 * size * size))) /"
        f" (1 + {z} ** 2 / size)"
    )
