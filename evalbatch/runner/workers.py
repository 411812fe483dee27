"""What a worker does with a task, whether it is a thread or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from evalbatch.arguments import Progress
from evalbatch.runner.kept import needed_for_figures
from evalbatch.scoring.records import to_records
from evalbatch.scoring.scorer import Scorer
from evalbatch.sources.files.pieces import Piece
from evalbatch.sources.files.slices import Task, read_task
from evalbatch.store.ledger import Ledger
from evalbatch.store.levels import lightened
from evalbatch.store.parts import PartNumber, failures_writer, write_part
from evalbatch.suite.files import header_names


@dataclass(frozen=True)
class Job:
    """All that another machine needs to score a task."""

    definition: dict[str, Any]
    suite_folder: Path
    ledger: Ledger
    batch_bytes: int


class Workers(Protocol):
    def map(self, function: Callable[[Any], Any], items: list[Any]) -> Iterable[Any]: ...
    def score(self, job: Job, scorer: Scorer, tasks: dict[int, Task], progress: Progress | None) -> None: ...


def unscored_batches(job: Job, scorer: Scorer, number: int, task: Task) -> Iterator[tuple[PartNumber, list[Piece]]]:
    """The task's batches that have no part yet, each with the number of its part."""
    count = 0
    for batch in read_task(task, job.batch_bytes, header_names(scorer.suite)):
        part = PartNumber(number, count)
        count += 1
        if not job.ledger.is_sealed(part):
            yield part, batch
    job.ledger.seal_task(number, count)


def score_batch(job: Job, scorer: Scorer, part: PartNumber, batch: list[Piece]) -> None:
    work = job.ledger.folder
    records = to_records(batch, scorer.suite)
    batch.clear()  # the raw bytes are no longer needed
    with failures_writer(work, part) as sink:
        scored = scorer.score(records, sink)
    names, suite = scorer.names.stored(records.columns), scorer.suite
    if suite.store != "all":
        scored = lightened(scored, scorer.names, names, needed_for_figures(suite))
    write_part(work, part, scored, names, list(records.columns), records.found)
    job.ledger.seal_part(part)


def weight_of(task: Task) -> int:
    return sum(each.weight for each in task)
