"""Scores what the ledger does not vouch for, until every planned task is accounted for."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress

from evalbatch.arguments import Progress
from evalbatch.errors import UnfinishedError
from evalbatch.runner.joining import any_joins_across_lots, lie_apart, plan_buckets
from evalbatch.runner.threads import in_threads
from evalbatch.runner.workers import Job, Task, Workers
from evalbatch.scoring.log_records import wanted_by
from evalbatch.scoring.records import holds_a_log, lots_of
from evalbatch.scoring.scorer import Scorer
from evalbatch.sources.files.slices import Slice, read_task
from evalbatch.store.ledger import Ledger
from evalbatch.store.parts import PartNumber
from evalbatch.suite import Suite
from evalbatch.suite.files import header_names

log = logging.getLogger("evalbatch")

_TRIES = 2
_START_BYTES = 2**20


def score_all(
    job: Job, scorer: Scorer, tasks: list[list[Slice]], workers: Workers, progress: Progress | None
) -> list[PartNumber]:
    """Gives the parts, which between them hold every record of the tasks."""
    ledger, suite = job.ledger, scorer.suite
    aside = Ledger(ledger.folder / "aside", f"{ledger.fingerprint} aside")
    # Most logs have nothing to join across lots, and are scored as they are read.
    if not (suite.input.joins_records and tasks and (aside.sealed_parts() or _starts_apart(tasks[0], job, suite))):
        parts = _complete(job, scorer, tasks, workers, progress)
        if not any_joins_across_lots(ledger.folder):
            return parts
    aside.folder.mkdir(exist_ok=True)
    if not _complete(replace(job, ledger=aside, sets_aside=True), scorer, tasks, workers, progress):
        ledger.keep_only([])
        return []
    buckets = plan_buckets(aside.folder, job.batch_bytes * 3 // 4)
    of_buckets = replace(job, ledger=Ledger(ledger.folder, f"{ledger.fingerprint} buckets"))
    return _complete(of_buckets, scorer, buckets, workers, progress)


def _starts_apart(task: list[Slice], job: Job, suite: Suite) -> bool:
    start = next(read_task(task, min(job.batch_bytes, _START_BYTES), header_names(suite)), None)
    return bool(start and holds_a_log(start, suite) and lie_apart(lots_of(start, suite), wanted_by(suite)))


def _complete(
    job: Job, scorer: Scorer, tasks: Sequence[Task], workers: Workers, progress: Progress | None
) -> list[PartNumber]:
    ledger, target = job.ledger, job.ledger.folder.parents[job.sets_aside]
    parts, unscored = _take_stock(ledger, tasks, ledger.is_intact)
    if parts:
        log.info(f"Resuming {target}: {len(parts)} part(s) are already {'read' if job.sets_aside else 'scored'}.")
    for _ in range(_TRIES):
        workers.score(job, scorer, unscored, progress)
        # No power cut has come between writing these and now, so they are not read again.
        parts, unscored = _take_stock(ledger, tasks, ledger.has_its_sizes)
        if not unscored:
            return parts
    raise UnfinishedError(
        f"Parts that were scored are not in {target}. See that nothing else deletes them,"
        " and that a cluster's workers share that storage with this machine."
    )


def _take_stock(
    ledger: Ledger, tasks: Sequence[Task], is_sound: Callable[[PartNumber], bool]
) -> tuple[list[PartNumber], dict[int, Task]]:
    """The sound parts, and the tasks that lack any. The other parts are deleted."""
    sealed = ledger.sealed_parts()
    parts = list(compress(sealed, in_threads(is_sound, sealed)))
    ledger.keep_only(parts)
    whole = ledger.whole_tasks(parts)
    return parts, {number: task for number, task in enumerate(tasks) if number not in whole}
