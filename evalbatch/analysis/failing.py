"""Failing rows with their reasons, in the input's order."""

import polars as pl

from evalbatch.analysis.tallies import segment_value
from evalbatch.errors import EvalbatchError, choices_hint
from evalbatch.scoring.names import BLOCKED_FROM, HAS_REPLY, reason_column, verdict_column
from evalbatch.store.manifest import StoredRun
from evalbatch.store.parts import scan
from evalbatch.values import duck

_IDENTITY = ("id", "case_id", "outcome", "source_file", "source_line", "reply")
_PARTS_AT_A_TIME = 8


def rule_named(run: StoredRun, name: str) -> str:
    names = [rule.name for rule in run.manifest.rules]
    for candidate in (name, name.removeprefix("rule_")):
        if found := [each for each in names if each.lower() == candidate.lower()]:
            return found[0]
    raise EvalbatchError(f"The run has no rule '{name}'. {choices_hint(name, names, 'rules')}")


def count_failing(run: StoredRun, rule: str | None) -> int:
    verdict = verdict_column(rule_named(run, rule)) if rule else "passed"
    return int(scan(run.parts()).select((~pl.col(verdict)).sum()).collect().item())


def failing_rows(run: StoredRun, rule: str | None, limit: int | None) -> pl.DataFrame:
    rule = rule and rule_named(run, rule)
    failures, wanted = [], ~pl.col("passed")
    for place, info in enumerate(run.manifest.rules):
        if rule in (None, info.name):
            failed = ~pl.col(verdict_column(info.name))
            failures.append(
                pl.when(failed).then(
                    pl.struct(rule=pl.lit(info.name), reason=reason_column(info.name), blocked=_is_blocked(place))
                )
            )
            wanted = wanted if rule is None else failed
    columns = dict.fromkeys([*_IDENTITY, *run.manifest.segments.values()])
    listed = pl.concat_list(failures).list.drop_nulls().alias("$failures")
    found = []
    for part in run.parts():
        found.append(scan([part]).filter(wanted).select(*columns, listed).slice(0, limit).collect())
        if limit is not None and (limit := limit - found[-1].height) <= 0:
            break
    return pl.concat(found).rename({"failures": "input_failures", "$failures": "failures"}, strict=False)


def _is_blocked(place: int) -> pl.Expr:
    """As `tallies.is_blocked`. Polars reads the rows here, since it keeps their order and can stop early."""
    return (pl.col(BLOCKED_FROM) <= place).fill_null(False) & (pl.col("outcome") != "unreadable")


def _segment_values(run: StoredRun, rows: pl.DataFrame) -> pl.Series:
    """A list a row, spelled as the summary spells them."""
    columns = list(run.manifest.segments.values())
    values = ", ".join(segment_value(run.manifest, column) for column in columns)
    return duck.select(rows.select(list(dict.fromkeys(["id", *columns]))), f"[{values}]::varchar[]").to_series()


def example_failures(run: StoredRun, most: int) -> dict[str, pl.DataFrame]:
    """For each rule, up to `most` of its own failures, drawn evenly from the segments and from all through the run."""
    turn = pl.int_range(pl.len()).over("segments")
    found: dict[str, list[pl.DataFrame]] = {rule.name: [] for rule in run.manifest.rules}
    parts = run.parts()
    for start in range(stride := len(parts) // _PARTS_AT_A_TIME + 1):
        short = [name for name, frames in found.items() if sum(frame.height for frame in frames) < most]
        for part in parts[start::stride] if short else ():
            failed = scan([part]).filter(~pl.col("passed")).collect()
            failed = failed.with_columns(_segment_values(run, failed).alias("$segments"))
            for place, name in enumerate(found):
                own = failed.lazy().filter(~pl.col(verdict_column(name)) & ~(_is_blocked(place) & pl.col(HAS_REPLY)))
                own = own.select(
                    "id", "reply", "source_file", "source_line", reason=reason_column(name), segments="$segments"
                )
                # Copied out, or each short string would keep its whole part in memory.
                found[name].append(
                    pl.DataFrame(
                        own.sort(turn, maintain_order=True).head(most).collect().to_dict(as_series=False),
                        own.collect_schema(),
                    )
                )
    return {name: pl.concat(frames).sort(turn, maintain_order=True).head(most) for name, frames in found.items()}
