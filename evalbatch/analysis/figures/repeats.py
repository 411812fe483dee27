"""Where cases repeat: which always pass, which never do, and the chances of passing in k tries."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evalbatch.analysis.database.connection import Database, named
from evalbatch.analysis.statistics.rates import pass_all_k, pass_at_k
from evalbatch.store.manifest import StoredRun

_MAX_FLAKY_CASES = 100
_MAX_K = 10


@dataclass(frozen=True)
class Repeats:
    cases: int
    always_pass: int
    never_pass: int
    flaky: int
    mean_case_pass_rate: float
    pass_at_k: dict[int, float]
    pass_all_k: dict[int, float]
    flaky_cases: list[dict[str, Any]]
    sampled: bool  # the figures are of the rows in a judge's sample


def repeat_figures(database: Database, run: StoredRun) -> Repeats | None:
    """None when no case has more than one row."""
    counted = database.rows(
        "select runs, passes, count(*) as cases from cases where rule is null group by all order by all"
    )
    groups = [(row["runs"], row["passes"], row["cases"]) for row in counted]
    cases_by_runs: Counter[int] = Counter()
    for runs, _, count in groups:
        cases_by_runs[runs] += count
    if max(cases_by_runs, default=1) == 1:
        return None
    cases = cases_by_runs.total()

    def mean(chance: Callable[[int, int, int], float], k: int) -> float:
        # A case with fewer than k runs, such as one that was never answered, counts with the runs it has.
        return float(sum(chance(runs, passes, min(k, runs)) * count for runs, passes, count in groups) / cases)

    usual_runs = max(cases_by_runs.keys() - {1}, key=lambda runs: (cases_by_runs[runs], runs))
    ks = sorted({*range(1, min(usual_runs, _MAX_K) + 1), usual_runs})
    always = sum(count for runs, passes, count in groups if passes == runs)
    never = sum(count for _, passes, count in groups if not passes)
    flaky = cases - always - never
    listing = f"select * exclude (run) from {named('flaky_cases')} limit {_MAX_FLAKY_CASES}"
    return Repeats(
        cases=cases,
        always_pass=always,
        never_pass=never,
        flaky=flaky,
        mean_case_pass_rate=mean(pass_at_k, 1),
        pass_at_k={k: mean(pass_at_k, k) for k in ks},
        pass_all_k={k: mean(pass_all_k, k) for k in ks},
        flaky_cases=database.rows(listing) if flaky else [],
        sampled=bool(run.manifest.samples()),
    )
