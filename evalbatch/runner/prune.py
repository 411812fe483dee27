"""`prune`: lowers old runs to a level of `store`. It is the only command that destroys data."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from evalbatch.analysis.database.timeline import as_of
from evalbatch.errors import EvalbatchError, choices_hint
from evalbatch.reading.runs import Runs, open_runs
from evalbatch.runner.lowering import lower
from evalbatch.store.addresses import Address, sizes_below
from evalbatch.store.editing import RUN_FILE, editing, left_over, switch_to
from evalbatch.store.manifest import StoredRun, read_run
from evalbatch.suite.gate import parse_duration
from evalbatch.suite.model import StoreLevel

_LOWER_LEVELS = ("failures", "verdicts", "counts")


@dataclass(frozen=True)
class Pruned:
    path: Address
    was: StoreLevel
    now: StoreLevel
    freed: int  # bytes


def prune(
    runs: Runs,
    *,
    older_than: str,
    to: StoreLevel,
    dry_run: bool = False,
    on_run: Callable[[Pruned], None] | None = None,
) -> list[Pruned]:
    """Lower the runs whose `as_of` is more than `older_than`, such as "14d", before the newest's. "0d" takes all."""
    if to not in _LOWER_LEVELS:
        raise EvalbatchError(f"Runs cannot be pruned to '{to}'. {choices_hint(to, _LOWER_LEVELS, 'levels')}")
    if not runs:
        raise EvalbatchError("Name the runs to prune, or their folder.")
    try:
        age = parse_duration(older_than)
    except ValueError as error:
        raise EvalbatchError(f"--older-than {error}.") from None
    pruned = []
    for run in _older(open_runs(runs), age):
        done = _try_out(run, to) if dry_run else _prune_one(run.path, to)
        run.drop_downloads()  # a year of runs need not fit on this disk
        if done:
            pruned.append(done)
            if on_run:
                on_run(done)
    return pruned


def _older(runs: list[StoredRun], age: timedelta) -> list[StoredRun]:
    # One run that is dated in the future must not make all the others old.
    newest = max((time for time in map(as_of, runs) if time <= datetime.now(UTC)), default=as_of(runs[0]))
    return [run for run in runs if not age or newest - as_of(run) > age]


def _prune_one(folder: Address, level: StoreLevel) -> Pruned | None:
    with editing(folder) as draft:
        run, sizes = read_run(folder), sizes_below(folder)
        if not _is_above(run, level):
            # A prune that was killed just after its switch left the old rows.
            stale = left_over(run, sizes)
            for name in stale:
                (folder / name).unlink(missing_ok=True)
            return Pruned(folder, run.manifest.store, run.manifest.store, sum(stale.values())) if stale else None
        manifest = lower(run, level, draft)
        manifest.part_prefix = f"part_{level}"
        freed = _row_bytes(sizes) - _row_bytes(sizes_below(draft))
        switch_to(draft, folder, manifest)
    return Pruned(folder, run.manifest.store, level, max(freed, 0))


def _try_out(run: StoredRun, level: StoreLevel) -> Pruned | None:
    if not _is_above(run, level):
        return None
    with tempfile.TemporaryDirectory() as draft:
        lower(run, level, Path(draft))
        freed = _row_bytes(sizes_below(run.path)) - _row_bytes(sizes_below(Path(draft)))
    return Pruned(run.path, run.manifest.store, level, max(freed, 0))


def _is_above(run: StoredRun, level: StoreLevel) -> bool:
    return run.manifest.keeps(level) and run.manifest.store != level


def _row_bytes(sizes: dict[str, int]) -> int:
    return sum(size for name, size in sizes.items() if "/" in name and RUN_FILE.fullmatch(name))
