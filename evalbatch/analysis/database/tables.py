"""A stored run's files as SQL tables, which look the same whatever its format version."""

import glob
from collections.abc import Iterable
from pathlib import Path

from evalbatch.analysis.database import format_1, format_2
from evalbatch.scoring.names import BLOCKED_FROM, ROW_KEY, verdict_column
from evalbatch.store.manifest import FAILURES, Manifest, StoredRun
from evalbatch.store.parts import scan
from evalbatch.values.duck import quote_name, quote_text

KEY = quote_name(ROW_KEY)
POSITION = '"$position"'
# A row with no case is a case of its own.
CASE = "coalesce(case_id, id)"
READABLE = "outcome <> 'unreadable'"
WHOLE_ROWS = -1  # in the place of a rule's position
_EVIDENCE = ("found", "turn", "field", "start", "length", "calls", "expected", "column", "offset", "compared_with")


def verdict_of(rule: str | None) -> str:
    """The column of a rule's verdicts, or for None that of whole rows."""
    return quote_name(verdict_column(rule)) if rule else "passed"


def any_code_verdict(manifest: Manifest) -> str:
    """Null only for a row that no code check applied to."""
    return f"coalesce({', '.join(verdict_of(rule.name) for rule in manifest.rules if not rule.judge)})"


def rows_and_passed(verdicts: Iterable[str]) -> str:
    """The aggregates `rows_N` and `passed_N` for each of the verdicts. A count takes less memory than a sum."""
    return ", ".join(
        f"count({verdict}) as rows_{place}, count({verdict} or null) as passed_{place}"
        for place, verdict in enumerate(verdicts)
    )


def parquet(folder: Path, pattern: str) -> str:
    return f"read_parquet({quote_text(glob.escape(str(folder.resolve())) + '/' + pattern)}, hive_partitioning = false)"


def parts_table(run: StoredRun, name: str) -> str:
    return parquet(run.folder(name), run.part_pattern)


def figures_table(run: StoredRun, name: str) -> str:
    return parquet(run.file(name).parent, run.name_of(name))


def results_table(run: StoredRun) -> str:
    return parts_table(run, "results")


def keyed_results(run: StoredRun) -> str:
    """The results, with the `KEY` that joins a row to its failures."""
    return format_1.keyed(results_table(run)) if run.manifest.format_version == 1 else results_table(run)


def cases_table(manifest: Manifest, results: str) -> str:
    """A row for each case and rule, with its `runs` and `passes`. A null rule is whole rows."""
    selects = (
        f"""
        select {CASE} as case_id, {quote_text(rule) if rule else "null"}::varchar as rule,
            count(*) as runs, count({verdict_of(rule)} or null) as passes
        from {results} where {verdict_of(rule)} is not null group by all"""
        for rule in [None, *(rule.name for rule in manifest.rules)]
    )
    return f"({' union all '.join(selects)})"


def is_blocked(position: int | str, readable: str = READABLE) -> str:
    """Whether an earlier blocking rule failed the row, so that the rule at this position never looked at it."""
    return f"(coalesce({BLOCKED_FROM} <= {position}, false) and {readable})"


def details_table(run: StoredRun) -> str:
    """What the checks said of the rows that they failed, by `KEY` and the rule's `position`."""
    if run.manifest.format_version == 1:
        return format_2.with_evidence(run.manifest, format_1.details(run.manifest, keyed_results(run)))
    # The files tell, since `prune` raises a run's version and leaves their columns as they are.
    has_evidence = "compared_with" in scan(run.parts(FAILURES)[:1]).collect_schema()
    details = parts_table(run, FAILURES)
    return details if has_evidence else format_2.with_evidence(run.manifest, details)


def false_verdicts(run: StoredRun, keys: str | None = None) -> str:
    """A row for each: the row's results, and the rule's `POSITION`. `keys` is a query for the only rows to look at."""
    rules = run.manifest.rules
    failed = ", ".join(f"if(not {verdict_of(rule.name)}, {at}, null)" for at, rule in enumerate(rules))
    return f"""(
        select *, unnest(list_filter([{failed}], lambda each: each is not null)) as {POSITION}
        from {keyed_results(run)} where not passed and {_is_among(keys)})"""


def failures_table(run: StoredRun, keys: str | None = None) -> str:
    """A row for each false verdict: the row's results, and the struct `$failure` that describes it."""
    names = f"[{', '.join(quote_text(rule.name) for rule in run.manifest.rules)}]"
    blocked_by = f"'blocked by ' || {names}[{BLOCKED_FROM}]"
    return f"""(
            select failed.*, {{
                position: {POSITION}, rule: {names}[{POSITION} + 1], blocked: {is_blocked(POSITION)},
                reason: coalesce(details.reason, {blocked_by}), cause: coalesce(details.cause, {blocked_by}),
                {", ".join(f'"{name}": details."{name}"' for name in _EVIDENCE)}}} as "$failure"
            from {false_verdicts(run, keys)} failed
            left join (from {details_table(run)} where {_is_among(keys)}) details
                on failed.{KEY} = details.{KEY} and {POSITION} = details.position)"""


def _is_among(keys: str | None) -> str:
    return f"{KEY} in ({keys})" if keys else "true"
