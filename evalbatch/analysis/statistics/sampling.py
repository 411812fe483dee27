"""The whole-row rate where a judge saw only a sample. The rows that it never saw must not count as passed.

The estimate is the share of all rows that pass the other rules, times the share of those in the sample
that pass the judge too. The two shares are counted like rules, at positions of their own.
"""

import polars as pl

from evalbatch.analysis.database.tables import WHOLE_ROWS, any_code_verdict, verdict_of
from evalbatch.analysis.statistics.rates import smoothed_rate, smoothed_variance
from evalbatch.store.manifest import Manifest
from evalbatch.values.duck import sample_condition

IN_SAMPLE = "in_judge_sample"  # a column of the view `results`
_OTHER_RULES, _JUDGED = -2, -3


def in_sample(manifest: Manifest) -> str:
    """SQL for the rows that every judge saw. All draw by this hash, so the smallest sample lies inside the others."""
    return sample_condition(min(manifest.samples().values()))


def sample_verdicts(manifest: Manifest) -> dict[int, str]:
    """SQL for the two shares, by position. Empty unless a rule is sampled."""
    samples = manifest.samples()
    if not samples:
        return {}
    not_failed = [f"{verdict_of(rule.name)} is not false" for rule in manifest.rules if rule.name not in samples]
    passes_others = f"({any_code_verdict(manifest)} is not null and {' and '.join(not_failed)})"
    return {_OTHER_RULES: passes_others, _JUDGED: f"if({passes_others} and {in_sample(manifest)}, passed, null)"}


def with_estimates(tallies: pl.DataFrame) -> pl.DataFrame:
    """Puts the estimate in the place of the counted whole-row rate, and drops the two shares."""

    def at(position: int, column: str) -> pl.Expr:
        return pl.col(column).filter(pl.col("position") == position).first().over("value")

    others, others_size = at(_OTHER_RULES, "pass_rate"), at(_OTHER_RULES, "effective_rows")
    judged, judged_size = at(_JUDGED, "pass_rate"), at(_JUDGED, "effective_rows")
    # A failure that a judge with a larger sample found is certain, whatever the smallest sample says.
    estimate = (others * judged).clip(upper_bound=pl.col("pass_rate"))

    smoothed = smoothed_rate(judged, judged_size)
    variance = smoothed**2 * others * (1 - others) / others_size + others**2 * smoothed_variance(judged, judged_size)
    size = (others * smoothed * (1 - others * smoothed) / variance).clip(upper_bound=pl.col("rows"))

    some_unjudged = at(_JUDGED, "rows") < at(_OTHER_RULES, "passed")
    estimated = (pl.col("position") == WHOLE_ROWS) & some_unjudged
    return tallies.with_columns(
        estimated=estimated,
        pass_rate=pl.when(estimated).then(estimate).otherwise("pass_rate"),
        effective_rows=pl.when(estimated).then(size.fill_nan(0).fill_null(0)).otherwise("effective_rows"),
    ).filter(pl.col("position") >= WHOLE_ROWS)
