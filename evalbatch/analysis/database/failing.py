"""Failing rows with their reasons, in the input's order."""

from typing import Any

import polars as pl

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.tables import KEY, failures_table, keyed_results, verdict_of
from evalbatch.analysis.database.views import keyed_view
from evalbatch.errors import EvalbatchError, choices_hint
from evalbatch.scoring.names import ROW_KEY
from evalbatch.store.manifest import StoredRun
from evalbatch.text.masking import has_name_sql
from evalbatch.values.duck import quote_name, quote_text

_IDENTITY = ("id", "case_id", "outcome", "source_file", "source_line", "reply")


def rule_named(run: StoredRun, name: str) -> str:
    names = [rule.name for rule in run.manifest.rules]
    for candidate in (name, name.removeprefix("rule_")):
        if found := [each for each in names if each.lower() == candidate.lower()]:
            return found[0]
    raise EvalbatchError(f"The run has no rule '{name}'. {choices_hint(name, names, 'rules')}")


def count_failing(run: StoredRun, rule: str | None, where: str | None = None) -> int:
    with Database([run], bounded=False) as database:
        failing = _failing(database, run, rule and rule_named(run, rule), where)
        return int(database.frame(f"select count(*) from {failing}").item())


def _failing(database: Database, run: StoredRun, rule: str | None, where: str | None) -> str:
    """`where` is a user's SQL, which means what it does in `evalbatch sql`."""
    database.define("results", f"from {keyed_view(run)}")
    return f"results where not {verdict_of(rule)} and (\n{where or 'true'}\n)"


def failing_rows(
    run: StoredRun, rule: str | None, limit: int | None, whole: bool = False, where: str | None = None
) -> pl.DataFrame:
    """With `whole`, they have every kept column under its own name, and the list of failures is `$failures`."""
    rule = rule and rule_named(run, rule)
    first = "" if limit is None else f"order by {KEY} limit {limit}"
    kept = [column.stored_as for column in run.manifest.columns] if whole else []
    columns = dict.fromkeys([*_IDENTITY, *run.manifest.segments.values(), *run.manifest.show.values(), *kept])
    listed_as = "$failures" if whole else "failures"
    shown = ", ".join(
        f"results.{quote_name(name)} as {quote_name('input_failures' if name == listed_as else name)}"
        for name in columns
    )
    with Database([run], bounded=False) as database:
        keys = database.frame(f"select {KEY} from {_failing(database, run, rule, where)} {first}")
        database.hold("chosen", keys)
        return database.frame(f"""
            with listed as (
                select {KEY}, list({{rule: "$failure".rule, reason: "$failure".reason, blocked: "$failure".blocked}}
                    order by "$failure".position) as entries
                from {failures_table(run)} semi join chosen using ({KEY})
                where {f'"$failure".rule = {quote_text(rule)}' if rule else "true"} group by all)
            select {shown}, coalesce(listed.entries, []) as {quote_name(listed_as)}
            from {keyed_results(run)} results semi join chosen using ({KEY}) left join listed using ({KEY})
            order by {KEY}""")


def rows_with_id(run: StoredRun, row_id: str, most: int) -> tuple[list[dict[str, Any]], int]:
    """The first rows that have this id, whole, each with its `$failures` by rule; and how many have it.

    The id may be masked, as `failures` and the report print it.
    """
    has_id = has_name_sql("id", row_id)
    manifest = run.manifest
    columns = [*manifest.result_columns(), *(column.stored_as for column in manifest.columns)]
    with Database([run], bounded=False) as database:
        database.execute(f"create temp table chosen as from {keyed_results(run)} where {has_id}")
        [count] = database.rows("select count(*) as rows from chosen")
        failures = database.rows(f'select {KEY}, "$failure" from {failures_table(run)} where {has_id}')
        rows = database.frame(
            f"select {KEY}, {', '.join(map(quote_name, columns))} from chosen order by 1 limit {most}"
        )
    if rows.is_empty():
        raise EvalbatchError(f"The run {run.path} has no row with the id '{row_id}'. `evalbatch failures` lists some.")
    found = rows.to_dicts()
    for row in found:
        key = row.pop(ROW_KEY)
        row["$failures"] = {each["$failure"]["rule"]: each["$failure"] for each in failures if each[ROW_KEY] == key}
    return found, count["rows"]
