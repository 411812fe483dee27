"""How often a step that repairs output fired, was not needed, and failed."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.tables import results_table
from evalbatch.analysis.figures.tallies import segment_value
from evalbatch.analysis.statistics.rates import ratio
from evalbatch.store.manifest import StoredRun
from evalbatch.values.duck import quote_name
from evalbatch.words import NO_VALUE

log = logging.getLogger("evalbatch")

_STATUSES = ("not_needed", "corrected", "failed")


def corrector_figures(database: Database, run: StoredRun) -> dict[str, dict[str, Any]]:
    if run.manifest.corrector_figures is not None:
        return run.manifest.corrector_figures
    figures = {}
    for name, column in run.manifest.correctors.items():
        block = _block(_count(database, run, column, "null"))
        if unreadable := block.get("corrections_unreadable"):
            log.warning(
                f"Corrector {name}: {unreadable} entries of '{column}' have no status among {', '.join(_STATUSES)}."
            )
        block["by_segment"] = {}
        for segment, segment_column in run.manifest.segments.items():
            by_value = defaultdict(list)
            for row in _count(database, run, column, segment_value(run.manifest, segment_column)):
                by_value[NO_VALUE if row["value"] is None else row["value"]].append(row)
            block["by_segment"][segment] = {value: _block(rows) for value, rows in sorted(by_value.items())}
        figures[name] = block
    return figures


def _count(database: Database, run: StoredRun, column: str, segment: str) -> list[dict[str, Any]]:
    name = quote_name(column)
    return database.rows(f"""
        with lists as (
            select {segment}::varchar as value,
                if(typeof({name}) = 'VARCHAR', {name}::varchar, to_json({name})::varchar) as list
            from {results_table(run)}),
        entries as (
            select value, unnest(case when list is null then null when json_valid(list) and json_type(list) = 'ARRAY'
                then json_transform(list, '[{{"section": "VARCHAR", "status": "VARCHAR"}}]') else [null] end) as entry
            from lists)
        select value, entry.section, entry.status, count(*) as entries from entries group by all""")


def _block(rows: Iterable[dict[str, Any]]) -> dict[str, Any]:
    statuses: Counter[str] = Counter()
    sections: Counter[str] = Counter()
    for row in rows:
        statuses[row["status"] if row["status"] in _STATUSES else "unreadable"] += row["entries"]
        if row["status"] in ("corrected", "failed"):
            sections[row["section"] or NO_VALUE] += row["entries"]
    attempted = statuses["corrected"] + statuses["failed"]
    return {
        "corrections_attempted": attempted,
        "corrections_not_needed": statuses["not_needed"],
        "corrections_failed": statuses["failed"],
        "correction_rate": ratio(attempted, attempted + statuses["not_needed"]),
        "correction_failure_rate": ratio(statuses["failed"], attempted),
        "corrections_by_section": dict(sorted(sections.items())),
        **({"corrections_unreadable": statuses["unreadable"]} if statuses["unreadable"] else {}),
    }
