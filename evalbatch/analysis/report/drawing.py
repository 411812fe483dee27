"""Counts a run's failures by cause and segment value, and draws examples of them from the whole run.

One scan finds the causes that are worth listing. A second counts them in each segment value, and keeps a few
candidates of each. Examples are drawn from those, and only their rows are read whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.tables import (
    KEY,
    POSITION,
    READABLE,
    WHOLE_ROWS,
    details_table,
    failures_table,
    false_verdicts,
    keyed_results,
    verdict_of,
)
from evalbatch.analysis.figures.tallies import segment_value
from evalbatch.analysis.report.trends import Place
from evalbatch.scoring.names import BLOCKED_FROM, ROW_KEY
from evalbatch.store.manifest import StoredRun
from evalbatch.values.duck import quote_name, quote_text

ALL_ROWS = -1  # in the place of a segment value's number
OTHER = 0  # the number of the causes, or the variants, that are too rare to list

_CAUSES_A_RULE = 8
_VARIANTS_A_CAUSE = 5
_EXAMPLES_A_CELL = 20
_EXAMPLES_A_RULE = 200
_MOST_EXAMPLES = 5000
# Examples are drawn for each of these groupings: how many, and how soon each group must have its first.
_DRAWS = [
    ("position, place", _EXAMPLES_A_CELL, 0),
    ("position, cause, variant", 10, 0),
    ("position, cause, variant, place", 3, 1),
    ("position", _EXAMPLES_A_RULE, 1),
]


class Count(NamedTuple):
    """Failures of one rule. A variant is the failures of one cause that found the same value."""

    position: int  # of the rule; WHOLE_ROWS for rows that fail because no rule applies
    cause: int  # from 1, the most frequent first
    variant: int
    place: int  # among the places that were asked for
    failures: int


@dataclass(frozen=True)
class Example:
    position: int
    cause: int
    variant: int
    has_one_reason: bool  # every failure of its variant reads the same
    places: list[int]
    is_essential: bool  # without it, some cause or cell would have no example
    row: dict[str, Any]
    failures: dict[int, dict[str, Any]]  # all of the row's, by position


def draw_failures(run: StoredRun, places: Sequence[Place], text: bool) -> tuple[list[Count], list[Example]]:
    """The examples come in the order in which they are needed. The same run always gives the same ones."""
    columns = ["id", "case_id", "source_file", "source_line"]
    columns += ["reply", *(column.stored_as for column in run.manifest.columns)] if text else []
    with Database([]) as database:
        database.define("failed", _failures_as_numbers(run))
        database.define("failing_rows", _rows_with_places(run, places))
        database.execute(f"create temp table kinds as {_KINDS}")
        database.execute(f"create temp table cells as {_CELLS}")
        database.execute(f"create temp table drawn as {_draw()}")
        counts = database.fetch("select position, cause, variant, place, failures from cells order by all")
        return [Count(*row) for row in counts.iter_rows()], _read_examples(database, run, columns)


def _failures_as_numbers(run: StoredRun) -> str:
    """What the checks said, then the rules that were blocked, then the rows to which no rule applies."""
    none_failed = " and ".join(f"{verdict_of(rule.name)} is not false" for rule in run.manifest.rules)
    # A reason that differs only in its place is no variant.
    variant = "coalesce(found, if(start is null, nullif(reason, cause), null))"
    return f"""
        select {KEY} as key, position::int as position, hash(cause) as cause_hash, hash(reason) as reason_hash,
            if({variant} is null, 0, hash({variant})) as variant_hash
        from {details_table(run)}
        union all
        select verdicts.{KEY}, {POSITION}, hash({BLOCKED_FROM}), 0, 0
        from {false_verdicts(run)} verdicts anti join {details_table(run)} details
            on verdicts.{KEY} = details.{KEY} and {POSITION} = details.position
        where {BLOCKED_FROM} is not null and {BLOCKED_FROM} <= {POSITION}
        union all
        select {KEY}, {WHOLE_ROWS}, 0, 0, 0 from {keyed_results(run)} where not passed and {none_failed}"""


def _rows_with_places(run: StoredRun, places: Sequence[Place]) -> str:
    """A row's `places` are ALL_ROWS, and for each segment the number of its value, or null if that is not listed."""
    numbers = [str(ALL_ROWS)]
    for segment, column in run.manifest.segments.items():
        own = [(number, place.value) for number, place in enumerate(places) if place.segment == segment]
        listed = ", ".join("null" if text is None else quote_text(text) for _, text in own)
        at = f"list_position([{listed}]::varchar[], {segment_value(run.manifest, column)})"
        numbers.append(f"if({READABLE}, list_extract({[number for number, _ in own]}::int[], {at}), null)")
    return (
        f"select {KEY} as key, [{', '.join(numbers)}]::smallint[] as places from {keyed_results(run)} where not passed"
    )


# The causes and variants that are listed, with their numbers. A variant needs a fiftieth of its cause's rows.
_KINDS = f"""
    with counted as (
        select position, cause_hash, variant_hash, count(*) as failures, min(key) as first_key,
            min(reason_hash) = max(reason_hash) as has_one_reason
        from failed group by all),
    causes as (
        select position, cause_hash, sum(failures) as in_cause,
            row_number() over (partition by position order by sum(failures) desc, min(first_key)) as cause
        from counted group by position, cause_hash qualify cause <= {_CAUSES_A_RULE}),
    variants as (
        select position, cause_hash, variant_hash, has_one_reason,
            row_number() over (partition by position, cause_hash order by failures desc, first_key) as variant
        from counted join causes using (position, cause_hash)
        where variant_hash <> 0 and failures * 50 >= in_cause and (failures > 1 or in_cause = 1)
        qualify variant <= {_VARIANTS_A_CAUSE})
    from causes left join variants using (position, cause_hash)"""

# A hash of its key shuffles the rows. Whichever row is among the first of a wider group is so in its cell too.
_CELLS = f"""
    with placed as (
        select key, position, coalesce(causes.cause, {OTHER}) as cause, coalesce(variant, {OTHER}) as variant,
            coalesce(has_one_reason, false) as has_one_reason, unnest(places) as place
        from failed join failing_rows using (key)
        left join (select distinct position, cause_hash, cause from kinds) causes using (position, cause_hash)
        left join kinds using (position, cause_hash, variant_hash))
    select position, cause, variant, has_one_reason, place, count(*) as failures,
        coalesce(
            min_by(key, hash(key), {_EXAMPLES_A_RULE}) filter (place = {ALL_ROWS}),
            min_by(key, hash(key), {_EXAMPLES_A_CELL})) as keys
    from placed where place is not null group by all"""


def _draw() -> str:
    """A failure's `turn` is the earliest at which some group takes it."""
    turns = (
        f"""
        select * exclude (place), dense_rank() over (partition by {grouping} order by hash(key)) as nth,
            if(nth = 1, {first}, 1 + nth / {most}) as turn
        from candidates qualify nth <= {most}"""
        for grouping, most, first in _DRAWS
    )
    return f"""
        with candidates as (select position, cause, variant, has_one_reason, place, unnest(keys) as key from cells)
        from (select * exclude (nth, turn), min(turn) as turn from ({" union all ".join(turns)}) group by all)
        order by turn, hash(key), position limit {_MOST_EXAMPLES}"""


def _read_examples(database: Database, run: StoredRun, columns: Sequence[str]) -> list[Example]:
    keys = "select key from drawn"
    named = ", ".join(map(quote_name, dict.fromkeys([ROW_KEY, *columns])))
    segments = ", ".join(segment_value(run.manifest, column) for column in run.manifest.segments.values())
    results = database.fetch(f"""
        select {named}, [{segments}]::varchar[] as "$segments"
        from {keyed_results(run)} where {KEY} in ({keys})""")
    rows = {row[ROW_KEY]: row for row in results.to_dicts()}
    failures: dict[int, dict[int, dict[str, Any]]] = {key: {} for key in rows}
    for key, failure in database.fetch(f'select {KEY}, "$failure" from {failures_table(run, keys)}').rows():
        failures[key][failure["position"]] = failure
    drawn = database.fetch(f"""
        select key, position, cause, variant, has_one_reason,
            list_filter(places, lambda each: each <> {ALL_ROWS}) as places, turn = 0 as is_essential
        from drawn join failing_rows using (key) order by turn, hash(key), position""")
    examples = []
    for numbers in drawn.to_dicts():
        key = numbers.pop("key")
        examples.append(Example(**numbers, row=rows[key], failures=failures[key]))
    return examples
