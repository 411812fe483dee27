"""Failing rows with their reasons, in the input's order."""

import polars as pl

from evalbatch.errors import EvalbatchError, choices_hint
from evalbatch.scoring.names import BLOCKED_FROM, reason_column, verdict_column
from evalbatch.store.manifest import StoredRun
from evalbatch.store.parts import scan

_IDENTITY = ("id", "case_id", "outcome", "source_file", "source_line", "reply")


def rule_named(run: StoredRun, name: str) -> str:
    names = [rule.name for rule in run.manifest.rules]
    for candidate in (name, name.removeprefix("rule_")):
        if found := [each for each in names if each.lower() == candidate.lower()]:
            return found[0]
    raise EvalbatchError(f"The run has no rule '{name}'. {choices_hint(name, names, 'rules')}")


def count_failing(run: StoredRun, rule: str | None) -> int:
    verdict = verdict_column(rule_named(run, rule)) if rule else "passed"
    return int(scan(run.parts()).select((~pl.col(verdict)).sum()).collect().item())


def failing_rows(run: StoredRun, rule: str | None, limit: int | None, blocked: bool = True) -> pl.DataFrame:
    """With `blocked` off, rows on which `rule` only was blocked are left out."""
    rule = rule and rule_named(run, rule)
    failures, wanted = [], ~pl.col("passed")
    for place, info in enumerate(run.manifest.rules):
        if rule in (None, info.name):
            failed = ~pl.col(verdict_column(info.name))
            is_blocked = (pl.col(BLOCKED_FROM) <= place).fill_null(False) & (pl.col("outcome") != "unreadable")
            failures.append(pl.when(failed).then(pl.struct(rule=pl.lit(info.name), reason=reason_column(info.name), blocked=is_blocked)))
            wanted = wanted if rule is None else failed if blocked else failed & ~is_blocked
    columns = dict.fromkeys([*_IDENTITY, *run.manifest.segments.values()])
    listed = pl.concat_list(failures).list.drop_nulls().alias("$failures")
    found = []
    for part in run.parts():
        found.append(scan([part]).filter(wanted).select(*columns, listed).slice(0, limit).collect())
        if limit is not None and (limit := limit - found[-1].height) <= 0:
            break
    return pl.concat(found).rename({"failures": "input_failures", "$failures": "failures"}, strict=False)
