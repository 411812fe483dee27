"""The report's short lists: broken lines, and cases that never pass."""

from typing import Any

from evalbatch.analysis.database.connection import Database
from evalbatch.store.manifest import StoredRun

_MOST_BROKEN_LINES = 100
_MOST_CASES = 100


def broken_lines(run: StoredRun) -> list[dict[str, Any]]:
    """The first of each file in turn, so that one bad file does not hide another."""
    if not run.manifest.outcomes.get("unreadable"):
        return []
    with Database([run]) as database:
        return database.rows(f"""
            with firsts as (
                select source_file, unnest(lines) as source_line, generate_subscripts(lines, 1) as turn
                from (select source_file, min(source_line, {_MOST_BROKEN_LINES}) as lines from rejects group by all)
                order by turn, source_file limit {_MOST_BROKEN_LINES})
            select source_file, source_line, raw, reason
            from rejects semi join firsts
                on rejects.source_file is not distinct from firsts.source_file
                and rejects.source_line = firsts.source_line
            order by all limit {_MOST_BROKEN_LINES}""")


def cases_that_never_pass(run: StoredRun) -> list[dict[str, Any]]:
    """Each with its `runs`, and the `rules` that it fails every time."""
    with Database([run]) as database:
        return database.rows(f"""
            with never as (
                select case_id, runs from cases where rule is null and passes = 0
                order by runs desc, case_id limit {_MOST_CASES})
            select case_id, never.runs, coalesce(list(rule order by rule) filter (rule is not null), []) as rules
            from never join cases using (case_id) where passes = 0
            group by all order by never.runs desc, case_id""")
