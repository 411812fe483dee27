"""What each level of `store` leaves out of a run's rows."""

from collections.abc import Collection
from dataclasses import replace

import polars as pl

from evalbatch.scoring.names import ColumnNames, Source
from evalbatch.scoring.scorer import Scored
from evalbatch.values.series import all_rows, masked, nulls
from evalbatch.values.top_level import RARE

# With the `show` columns, these are what the level `failures` keeps of failing rows alone.
LONG_TEXTS = ("reply", "messages", "prompt", "tool_calls")

_NO_TEXT = pl.lit(None, pl.String)
# After a colon, a cause passes on what a parser or an engine said, and that may quote the record.
_QUOTED_DETAIL = r"(?s): .*?(; and |\z)"


def in_failing_rows(series: pl.Series, passed: pl.Series) -> pl.Series:
    # Gathered, since Parquet's writer refuses a list that is only marked as null.
    return series.gather(masked(all_rows(len(series)), ~passed))


def failures_without_text(failures: pl.DataFrame) -> pl.DataFrame:
    """A field's path goes too, since a reply may choose its own keys."""
    cause = pl.col("cause").str.replace_all(_QUOTED_DETAIL, "$1")
    quoting = {name: _NO_TEXT for name in ("found", "field", "expected") if name in failures.columns}
    return failures.with_columns(reason=cause, cause=cause, **quoting)


def rejects_without_text(rejects: pl.DataFrame) -> pl.DataFrame:
    return rejects.with_columns(raw=_NO_TEXT, reason=pl.lit("unreadable record"))


def lightened(scored: Scored, columns: ColumnNames, names: dict[Source, str], needed: Collection[str]) -> Scored:
    """Nulls in the place of what the suite's level will drop, so that no time goes on writing it.

    The `needed` columns stay until the run's figures are counted.
    """
    level, shown = columns.suite.store, [columns.resolve(name) for name in columns.suite.show]
    # A metric names a column as the results do, in any case. The rest of the suite names it as the input does.
    needed_names, needed_sources = {name.lower() for name in needed}, {columns.resolve(name) for name in needed}

    def light(source: Source, series: pl.Series) -> pl.Series:
        name = names.get(source, source.name)
        if source.name == RARE or name.lower() in needed_names or source in needed_sources:
            return series
        if level != "failures":
            return nulls(len(series), pl.String if source.origin == "core" else pl.Null)
        return in_failing_rows(series, scored.verdicts["passed"]) if name in LONG_TEXTS or source in shown else series

    verdicts = scored.verdicts.with_columns(reply=light(Source("core", "reply"), scored.verdicts["reply"]))
    kept = {source: light(source, series) for source, series in scored.kept.items()}
    return replace(scored, verdicts=verdicts, kept=kept)
