"""Scores tasks into parts, on this machine's cores."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from evalbatch.arguments import Progress
from evalbatch.scoring.scorer import Scorer
from evalbatch.sources.pieces import Piece
from evalbatch.sources.records import header_names, to_records
from evalbatch.sources.slices import Task, read_task
from evalbatch.store.parts import write_part


@dataclass(frozen=True)
class Job:
    """All that another machine needs to score a task."""

    definition: dict[str, Any]
    suite_folder: Path
    work: Path
    fingerprint: str
    batch_bytes: int

    def done_marker(self, task: int) -> Path:
        return self.work / "done" / str(task)


class Workers(Protocol):
    def map(self, function: Callable[[Any], Any], items: list[Any]) -> Iterable[Any]: ...
    def score(self, job: Job, scorer: Scorer, tasks: list[Task], progress: Progress | None) -> None: ...


def unscored_batches(job: Job, scorer: Scorer, number: int, task: Task) -> Iterator[tuple[str, list[Piece]]]:
    """The task's batches that have no part yet, each with the name of its part."""
    for place, batch in enumerate(read_task(task, job.batch_bytes, header_names(scorer.suite))):
        name = f"part-{number:06}-{place:06}.parquet"
        if not (job.work / "results" / name).exists():
            yield name, batch


def score_batch(job: Job, scorer: Scorer, name: str, batch: list[Piece]) -> None:
    records = to_records(batch, scorer.suite)
    batch.clear()  # the raw bytes are no longer needed
    write_part(
        job.work,
        name,
        scorer.score(records),
        scorer.names.stored(records.columns),
        list(records.columns),
        records.found,
    )


def weight_of(task: Task) -> int:
    return sum(piece.weight for piece in task)


def in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(function, items))


@dataclass
class _Reading:
    """A task that is under way. One thread at a time reads its next batch, and any number score."""

    number: int
    batches: Iterator[tuple[str, list[Piece]]]
    weight_left: float
    turn: threading.Lock
    unfinished: int = 1  # the batches being scored, and one more until the last is read
    exhausted: bool = False


class LocalWorkers:
    """A thread for each core; the engines release Python's lock. Memory holds one batch a thread."""

    def map(self, function: Callable[[Any], Any], items: list[Any]) -> Iterable[Any]:
        return in_threads(function, items)

    def score(self, job: Job, scorer: Scorer, tasks: list[Task], progress: Progress | None) -> None:
        readings = [
            _Reading(number, unscored_batches(job, scorer, number, task), weight_of(task), threading.Lock())
            for number, task in enumerate(tasks)
            if not job.done_marker(number).exists()
        ]
        total = sum(map(weight_of, tasks))
        left = float(sum(reading.weight_left for reading in readings))
        books, stop = threading.Lock(), threading.Event()

        def settle(reading: _Reading, weight: float) -> None:
            nonlocal left
            with books:
                reading.unfinished -= 1
                step = min(weight, reading.weight_left / 2) if reading.unfinished else reading.weight_left
                reading.weight_left, left = reading.weight_left - step, left - step
                if not reading.unfinished:
                    job.done_marker(reading.number).touch()
                if progress:
                    progress("Scoring", total - left, total)

        def drain(reading: _Reading) -> None:
            while not stop.is_set():
                with reading.turn:
                    if reading.exhausted:
                        return
                    reading.exhausted = True  # and stays so, should reading fail
                    if (found := next(reading.batches, None)) is None:
                        return settle(reading, 0)
                    reading.exhausted = False
                    with books:
                        reading.unfinished += 1
                score_batch(job, scorer, *found)
                settle(reading, job.batch_bytes)

        def work(reading: _Reading) -> None:
            try:
                drain(reading)
            except BaseException:
                stop.set()
                raise

        threads = pl.thread_pool_size()
        # Once every task is begun, idle threads join the long ones, such as one large gzip.
        longest = sorted(readings, key=lambda reading: -reading.weight_left)[:threads]
        with ThreadPoolExecutor(threads) as pool:
            try:
                for future in [pool.submit(work, reading) for reading in readings + longest * threads]:
                    future.result()
            finally:
                stop.set()
