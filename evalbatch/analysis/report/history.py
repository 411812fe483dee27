"""Which of the given runs a report is about, and which it compares with."""

from dataclasses import dataclass

from evalbatch.analysis.database.timeline import previous_run
from evalbatch.errors import EvalbatchError
from evalbatch.store.addresses import address_of
from evalbatch.store.manifest import StoredRun, read_run

_MOST_RUNS = 60


@dataclass(frozen=True)
class History:
    runs: list[StoredRun]  # of the newest run's suite, oldest first
    too_old: int
    of_other_suites: list[StoredRun]
    baseline: StoredRun | None
    lost_baseline: str | None  # the gates' baseline, if it is gone or was scored again since

    @property
    def newest(self) -> StoredRun:
        return self.runs[-1]


def history_of(runs: list[StoredRun]) -> History:
    """The runs are in the order of their places in time."""
    newest = runs[-1]
    own = [run for run in runs if run.manifest.name == newest.manifest.name]
    others = [run for run in runs if run.manifest.name != newest.manifest.name]
    of_gates = _baseline_of_gates(newest, runs[:-1])
    return History(
        runs=own[-_MOST_RUNS:],
        too_old=len(own[:-_MOST_RUNS]),
        of_other_suites=others,
        baseline=of_gates or previous_run(newest, own[:-1]),
        lost_baseline=None if of_gates else newest.manifest.baseline,
    )


def _baseline_of_gates(run: StoredRun, others: list[StoredRun]) -> StoredRun | None:
    if run.manifest.baseline is None:
        return None
    path = address_of(run.manifest.baseline)
    try:
        candidates = [read_run(path)]
    except EvalbatchError:  # the runs were moved, or the path is from another working folder
        candidates = [each for each in others if each.name == path.name and each.manifest.name == run.manifest.name]
    # A folder that was written after this run began no longer holds what the gates saw.
    return next((each for each in candidates if each.manifest.started_at < run.manifest.started_at), None)
