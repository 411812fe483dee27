"""Which run the drop gates compare with. Where that is in doubt, the run stops."""

import logging
from pathlib import Path
from typing import Final, Literal

from evalbatch.analysis.database.timeline import previous_run
from evalbatch.analysis.database.written_rules import rule_options
from evalbatch.errors import EvalbatchError
from evalbatch.reading.runs import RunSource, open_run
from evalbatch.store.manifest import MANIFEST, RUNS, StoredRun, all_hold, is_run, read_manifest, read_run

log = logging.getLogger("evalbatch")

PREVIOUS: Final = "previous"
Baseline = StoredRun | Literal["previous"] | None


def open_baseline(given: RunSource | None) -> Baseline:
    """A named run is opened at once. Which run is `previous` is known only when the rows have been read."""
    if given == PREVIOUS:
        return PREVIOUS
    return None if given is None else open_run(given).stored


def settle_baseline(baseline: Baseline, run: StoredRun, target: Path) -> StoredRun | None:
    """`target` is where the run is about to be published."""
    if isinstance(baseline, str):
        try:
            return _find_previous(run, target)
        except EvalbatchError as error:
            # An older run, or none, could let a drop through.
            raise EvalbatchError(
                f"The previous run is in doubt. {error} To go on without it, move it away or name a --baseline."
            ) from None
    if baseline and baseline.path.resolve() == target.resolve() and _is_failed_try(baseline, run):
        raise EvalbatchError(
            f"{baseline.path} holds a run of this very input, which failed a gate. It would show no drop."
            " Name another --baseline, or give each run its own --out and use `--baseline previous`."
        )
    if baseline and baseline.manifest.name != run.manifest.name:
        log.warning(f"The baseline {baseline.path} is a run of another suite, '{baseline.manifest.name}'.")
    return baseline


def _find_previous(run: StoredRun, target: Path) -> StoredRun | None:
    """Among the runs beside `target`, or else under runs/. It is never the run in `target`."""
    parents = dict.fromkeys([target.parent, RUNS])
    for parent in parents:
        folders = [folder for folder in _run_folders(parent) if folder.resolve() != target.resolve()]
        others = [_placeable(folder, run.manifest.name) for folder in folders]
        if previous := previous_run(run, [other for other in others if not _is_failed_try(other, run)]):
            return read_run(previous.path)
    places = " or ".join(map(str, parents))
    log.warning(f"No earlier run of '{run.manifest.name}' in {places}, so there is no baseline.")
    return None


def _run_folders(parent: Path) -> list[Path]:
    """Damaged ones too."""
    folders = (path.parent for path in parent.glob(f"*/{MANIFEST}"))
    return sorted(folder for folder in folders if is_run(folder) or any(folder.glob("results/part-*.parquet")))


def _placeable(folder: Path, suite_name: str) -> StoredRun:
    """A run of format 1 is placed in time by its rows, so it must be whole. Another needs only its manifest."""
    manifest = read_manifest(folder)
    return read_run(folder) if manifest.name == suite_name and not manifest.as_of else StoredRun(folder, manifest)


def _is_failed_try(other: StoredRun, run: StoredRun) -> bool:
    """Whether `other` failed on the same input, and shares a rule that would only be compared with itself."""
    before, now = other.manifest, run.manifest
    failed = before.baseline is not None and not all_hold(before.gates)
    rules_now = rule_options(now)
    return failed and before.has_inputs_of(now) and any(rule in rules_now for rule in rule_options(before))
