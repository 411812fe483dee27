"""What a worker does with a task, whether it is a thread, a process or on a cluster."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from evalbatch.arguments import Progress
from evalbatch.errors import EvalbatchError, UnfinishedError, first_line
from evalbatch.runner.joining import Bucket, Links, read_bucket, set_aside
from evalbatch.runner.kept import needed_for_figures
from evalbatch.scoring.records import Records, holds_a_log, log_records, lots_of, to_records
from evalbatch.scoring.scorer import Scorer
from evalbatch.sources.files.pieces import Piece
from evalbatch.sources.files.slices import Slice, read_task
from evalbatch.store.ledger import Ledger
from evalbatch.store.levels import lightened
from evalbatch.store.parts import PartNumber, failures_writer, write_part
from evalbatch.suite import Suite, load_suite
from evalbatch.suite.files import header_names, load_expectations

Task = list[Slice] | Bucket
Batch = list[Piece] | Bucket

# In a worker's process: the scorer of the latest suite and input, so that expectations load once.
_scorers: dict[str, Scorer] = {}


@dataclass(frozen=True)
class Job:
    """All that another process needs to score a task."""

    definition: dict[str, Any]
    suite_folder: Path
    ledger: Ledger
    batch_bytes: int
    sets_aside: bool = False  # each batch's entries, to be scored once their groups are whole

    @property
    def activity(self) -> str:
        return "Reading" if self.sets_aside else "Scoring"


class Workers(Protocol):
    def map(self, function: Callable[[Any], Any], items: list[Any]) -> Iterable[Any]: ...
    def score(self, job: Job, scorer: Scorer, tasks: dict[int, Task], progress: Progress | None) -> None: ...


def unscored_batches(job: Job, suite: Suite, number: int, task: Task) -> Iterator[tuple[PartNumber, Batch]]:
    """The task's batches that have no part yet, each with the number of its part."""
    count = 0
    for batch in [task] if isinstance(task, Bucket) else read_task(task, job.batch_bytes, header_names(suite)):
        part = PartNumber(number, count)
        count += 1
        if not job.ledger.is_sealed(part):
            yield part, batch
    job.ledger.seal_task(number, count)


def score_batch(job: Job, scorer: Scorer | None, part: PartNumber, batch: Batch) -> None:
    """Another process than the run's own is given no scorer."""
    scorer = scorer or _own_scorer(job)
    work, suite = job.ledger.folder, scorer.suite
    if job.sets_aside and isinstance(batch, list):
        set_aside(work, part, lots_of(batch, suite))
    else:
        records = _records(batch, suite, work, part)
        with failures_writer(work, part) as sink:
            scored = scorer.score(records, sink)
        names = scorer.names.stored(records.columns)
        if suite.store != "all":
            scored = lightened(scored, scorer.names, names, needed_for_figures(suite))
        write_part(work, part, scored, names, list(records.columns), records.found)
    job.ledger.seal_part(part)


def _records(batch: Batch, suite: Suite, work: Path, part: PartNumber) -> Records:
    if isinstance(batch, Bucket):
        lots, left_on_disk = read_bucket(batch)
        records = log_records(lots, suite)
        return replace(records, joined=records.joined + left_on_disk)
    if suite.input.joins_records and holds_a_log(batch, suite):
        links = Links()
        records = log_records(links.noting(lots_of(batch, suite)), suite, batch)
        links.write(work, part)
    else:
        records = to_records(batch, suite)
    batch.clear()  # the raw bytes are no longer needed
    return records


def score_task(job: Job, number: int, task: Task) -> list[PartNumber]:
    """In another process than the run's own."""
    parts = []
    for part, batch in unscored_batches(job, _own_scorer(job).suite, number, task):
        score_batch(job, None, part, batch)
        parts.append(part)
    return parts


def _own_scorer(job: Job) -> Scorer:
    work, _, _ = job.ledger.fingerprint.partition(" ")  # without the step
    if (scorer := _scorers.get(work)) is None:
        suite = load_suite(job.definition, job.suite_folder)
        _scorers.clear()
        scorer = _scorers[work] = Scorer(suite, load_expectations(suite))
    return scorer


def outcome_of(function: Callable[..., Any], *arguments: Any) -> Any:
    """An error comes back as a value: Dask's client hangs on one that is raised with a very deep traceback."""
    try:
        return function(*arguments)
    except (EvalbatchError, OSError) as error:
        return copy.copy(error)
    except (Exception, pl.exceptions.PanicException) as error:
        return UnfinishedError(f"A worker failed with {type(error).__name__}: {first_line(error)}")


def weight_of(task: Task) -> int:
    return task.weight if isinstance(task, Bucket) else sum(each.weight for each in task)
