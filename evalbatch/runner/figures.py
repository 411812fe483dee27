"""The figures of a run whose rows are final: its metrics, tallies, place in time and gates."""

import logging
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.tables import results_table
from evalbatch.analysis.database.timeline import as_of, folder_time, folder_value, median_row_time, shares_most_cases
from evalbatch.analysis.figures.counting import count_tallies
from evalbatch.analysis.figures.metrics import BadMetric, compute_metrics
from evalbatch.analysis.figures.tallies import write_tallies
from evalbatch.analysis.gates.applying import check_gate
from evalbatch.analysis.gates.baselines import Baselines
from evalbatch.errors import EvalbatchError
from evalbatch.hashes import data_hash
from evalbatch.runner.baseline import Neighbours, in_doubt
from evalbatch.sources.files.input_file import InputFile
from evalbatch.store.addresses import Address
from evalbatch.store.manifest import METRICS, TALLIES, StoredRun, read_run, whole
from evalbatch.suite import Suite

log = logging.getLogger("evalbatch")


def add_figures(run: StoredRun, suite: Suite, files: list[InputFile], target: Address, neighbours: Neighbours) -> None:
    """Completes the run's files and its manifest. `target` is where it is about to be published."""
    manifest = run.manifest
    _write_figures(run, suite)
    manifest.as_of = manifest.as_of or _latest_day_folder(files)
    manifest.is_dated = manifest.as_of is not None
    manifest.as_of = manifest.as_of or _find_as_of(run, target, neighbours)
    earlier = EarlierRuns(StoredRun(target, manifest), suite, neighbours)
    if neighbours.wants_previous and not earlier.baseline:
        log.warning(f"No earlier run of '{suite.name}' in {neighbours.parent}, so there is no baseline.")
    earlier.apply_gates(run)


def _write_figures(run: StoredRun, suite: Suite) -> None:
    manifest, draft = run.manifest, Path(run.path)
    try:
        if manifest.metrics:
            compute_metrics(run, manifest.segments).write_parquet(draft / METRICS)
    except BadMetric as error:
        kept = "" if suite.holds_functions else " The scored rows are kept, so once it is mended the run resumes."
        raise BadMetric(f"{error}{kept}") from None
    with Database([]) as database:
        write_tallies(count_tallies(database, manifest, results_table(run), manifest.segments), draft / TALLIES)


def _latest_day_folder(files: list[InputFile]) -> datetime | None:
    each_files_columns = (file.folder_columns for file in files)
    days = {folder_value(columns, key) for columns in each_files_columns for key in columns if key.lower() == "day"}
    return max(filter(None, map(folder_time, days)), default=None)


def _find_as_of(run: StoredRun, target: Address, neighbours: Neighbours) -> datetime:
    """The median of its rows' times, else the time of the run in `target` that it replaces, else its start."""
    if not (median := median_row_time(run)):
        with suppress(EvalbatchError):  # there is none, or it is damaged
            return as_of(read_run(target))
        return run.manifest.started_at
    if median > run.manifest.started_at + timedelta(days=1):
        log.warning(
            f"Most rows are dated {median:%Y-%m-%d} or later, so until then this run counts as the newest, and is"
            " never the previous one. Give --as-of to place it."
        )
    # A test set's times tell when its cases were written, so removing a case must not move it back.
    newest = neighbours.newest(but_for=target.name)
    if newest and median <= as_of(newest):
        matters = any(gate.needs_baseline for gate in neighbours.suite.gates) and not neighbours.named
        with in_doubt() if matters else suppress(EvalbatchError):
            if shares_most_cases(run, whole(newest)):
                return as_of(newest) + timedelta(seconds=1)
    return median


class EarlierRuns:
    """Those that a run's gates compare it with."""

    def __init__(self, run: StoredRun, suite: Suite, neighbours: Neighbours) -> None:
        self.suite, self.baseline = suite, neighbours.baseline(run)
        self._by_against: dict[str | None, list[StoredRun]] = {None: [self.baseline] if self.baseline else []}
        for gate in suite.gates:
            if gate.against and gate.against not in self._by_against:
                self._by_against[gate.against] = neighbours.within(gate.against, run)

    def hash(self) -> str:
        """Of all that the gates' results depend on, besides the run itself."""
        used = [[run.manifest.finished_at.timestamp() for run in runs] for runs in self._by_against.values()]
        return data_hash([self.suite.stored_definition.get("gates"), used])

    def apply_gates(self, run: StoredRun) -> None:
        """Puts their results in the run's manifest."""
        with in_doubt():
            earlier = {against: list(map(whole, runs)) for against, runs in self._by_against.items()}
        manifest = run.manifest
        with Database([]) as database:
            baselines = Baselines(database, run)
            manifest.gates = [
                check_gate(gate, baselines.scores, baselines.of(gate, earlier[gate.against]))
                for gate in self.suite.gates
            ]
        manifest.baseline = str(self.baseline.path) if self.baseline else None
        manifest.gates_hash = self.hash()
