"""The figures of a run whose rows are final: its metrics, tallies, place in time and gates."""

import logging
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from evalbatch.analysis.comparison.pairing import Pairing, ids_are_comparable
from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.tables import results_table
from evalbatch.analysis.database.timeline import as_of, latest_row_time
from evalbatch.analysis.figures.counting import count_tallies
from evalbatch.analysis.figures.metrics import BadMetric, compute_metrics
from evalbatch.analysis.figures.scores import run_scores
from evalbatch.analysis.figures.tallies import write_tallies
from evalbatch.analysis.gates.applying import check_gates
from evalbatch.errors import EvalbatchError
from evalbatch.runner.baseline import Baseline, settle_baseline
from evalbatch.store.manifest import METRICS, TALLIES, GateResult, StoredRun, read_run
from evalbatch.suite import Suite

log = logging.getLogger("evalbatch")


def add_figures(run: StoredRun, suite: Suite, target: Path, baseline: Baseline) -> None:
    """Completes the run's files and its manifest. `target` is where it is about to be published."""
    manifest = run.manifest
    _write_figures(run, suite)
    manifest.as_of = manifest.as_of or _find_as_of(run, target)
    before = settle_baseline(baseline, run, target)
    manifest.baseline = str(before.path) if before else None
    manifest.gates = _apply_gates(run, suite, before)


def _write_figures(run: StoredRun, suite: Suite) -> None:
    manifest = run.manifest
    try:
        if manifest.metrics:
            compute_metrics(run, manifest.segments).write_parquet(run.path / METRICS)
    except BadMetric as error:
        kept = "" if suite.holds_functions else " The scored rows are kept, so once it is mended the run resumes."
        raise BadMetric(f"{error}{kept}") from None
    with Database([]) as database:
        write_tallies(count_tallies(database, manifest, results_table(run), manifest.segments), run.path / TALLIES)


def _find_as_of(run: StoredRun, target: Path) -> datetime:
    """The latest time among its rows, else that of the run in `target` that it replaces, else its start."""
    if latest := latest_row_time(run):
        if latest > run.manifest.started_at + timedelta(days=1):
            log.warning(
                f"A row is dated {latest:%Y-%m-%d}, so until then this run counts as the newest, and is never"
                " the previous one. Give --as-of to place it."
            )
        return latest
    with suppress(EvalbatchError):  # there is none, or it is damaged
        return as_of(read_run(target))
    return run.manifest.started_at


def _apply_gates(run: StoredRun, suite: Suite, baseline: StoredRun | None) -> list[GateResult]:
    with Database([]) as database:
        scores, pairing = run_scores(database, run), None
        if baseline and any(gate.max_drop is not None for gate in suite.gates):
            comparable = ids_are_comparable(baseline.manifest, run.manifest)
            pairing = Pairing(database, run_scores(database, baseline), scores, comparable)
        return check_gates(suite.gates, scores, pairing)
