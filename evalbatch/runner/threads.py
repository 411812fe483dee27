"""Scores tasks on this machine, with a thread for each core.

The engines release Python's lock. Where Python itself has much to do, the threads hand their work to processes.
"""

import logging
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from evalbatch.arguments import Progress
from evalbatch.checks.base.check import is_installed
from evalbatch.runner.processes import LARGE_BYTES, WorkerProcess, worker_processes
from evalbatch.runner.workers import Batch, Job, Task, score_batch, score_task, unscored_batches, weight_of
from evalbatch.scoring.scorer import Scorer
from evalbatch.sources.files.input_file import InputFile
from evalbatch.store.files import BackgroundSync
from evalbatch.store.parts import PartNumber
from evalbatch.suite import Suite

log = logging.getLogger("evalbatch")

_UNPACKED = 5
# Each process holds all the expectations.
_MOST_EXPECTED_BYTES = 100 * 2**20


def in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(function, items))


@contextmanager
def local_workers(scorer: Scorer, files: list[InputFile], syncing: BackgroundSync) -> Iterator["LocalWorkers"]:
    """Processes start at once, so that they import the engines while this one hashes the input and plans."""
    with worker_processes(_processes_for(scorer, files)) as processes:
        yield LocalWorkers(syncing, processes)


def _processes_for(scorer: Scorer, files: list[InputFile]) -> int:
    suite, cores = scorer.suite, pl.thread_pool_size()
    checks = [check for rule in suite.rules for check, _ in rule.leaves()]
    size = sum(file.size * (1 if file.is_text and not file.compression else _UNPACKED) for file in files)
    expected = scorer.expectations.columns.values() if scorer.expectations else ()
    is_parsed = suite.input.log_format or any(file.is_json for file in files)
    is_worth_it = size > LARGE_BYTES and (is_parsed or any(check.goes_row_by_row for check in checks))
    # A notebook's function or class exists only here, and may well use what lies around it.
    can_travel = not suite.holds_functions and all(map(is_installed, checks)) and not hasattr(sys, "frozen")
    if (
        cores < 2
        or not is_worth_it
        or not can_travel
        or sum(each.estimated_size() for each in expected) > _MOST_EXPECTED_BYTES
    ):
        return 0
    # This process takes a share of the work, unless that runs the user's code, which could crash it.
    return cores if suite.input.format.function or any(check.name == "python" for check in checks) else cores - 1


@dataclass
class LocalWorkers:
    """Memory holds one batch a core."""

    syncing: BackgroundSync
    processes: list[WorkerProcess]
    _said: set[str] = field(default_factory=set)

    def map(self, function: Callable[[Any], Any], items: list[Any]) -> Iterable[Any]:
        return in_threads(function, items)

    def score(self, job: Job, scorer: Scorer, tasks: dict[int, Task], progress: Progress | None) -> None:
        opened = [_OpenTask(job, scorer.suite, number, task) for number, task in tasks.items()]
        bar, stop = _Bar(progress, job.activity, sum(task.weight_left for task in opened)), threading.Event()
        cores = pl.thread_pool_size()
        # Once every task is begun, idle threads join the long ones, such as one large gzip.
        long = sorted((task for task in opened if task.is_long), key=lambda task: -task.weight_left)[:cores]
        waiting = deque(opened + long * cores)

        def scored_parts(task: _OpenTask, process: WorkerProcess | None) -> Iterator[PartNumber]:
            if process and not task.is_long:
                yield from self._call(process, score_task, job, task.number, task.task)
                return
            while not stop.is_set() and (batch := task.next_batch()):
                if process:
                    self._call(process, score_batch, job, None, *batch)
                else:
                    score_batch(job, scorer, *batch)
                yield batch[0]

        def work(process: WorkerProcess | None) -> None:
            try:
                if process:
                    self._call(process, int)  # no task should wait for it to start
                while not stop.is_set() and (task := _next_of(waiting)):
                    for part in scored_parts(task, process):
                        for path in job.ledger.files_of(part):
                            self.syncing.add(path)
                        # An archive's weight is a guess, so the bar keeps some of it until the task ends.
                        bar.advance(task, min(job.batch_bytes, task.weight_left / 2))
                    bar.advance(task, task.weight_left)
            except BaseException:
                stop.set()
                raise

        with ThreadPoolExecutor(cores) as pool:
            try:
                list(pool.map(work, [*self.processes, *[None] * (cores - len(self.processes))]))
            finally:
                stop.set()  # Ctrl-C comes to this thread only

    def _call(self, process: WorkerProcess, function: Callable[..., Any], *arguments: Any) -> Any:
        result, logged = process.call(function, *arguments)
        for record in logged:
            if record.getMessage() not in self._said:
                self._said.add(record.getMessage())
                log.log(record.levelno, record.getMessage())
        if isinstance(result, Exception):
            raise result
        return result


def _next_of(waiting: "deque[_OpenTask]") -> "_OpenTask | None":
    try:
        return waiting.popleft()
    except IndexError:
        return None


class _OpenTask:
    """One thread at a time reads its next batch, and any number score."""

    def __init__(self, job: Job, suite: Suite, number: int, task: Task) -> None:
        self.number, self.task = number, task
        self.weight_left: float = weight_of(task)
        self.is_long = self.weight_left > job.batch_bytes
        self._batches = unscored_batches(job, suite, number, task)
        self._reading = threading.Lock()

    def next_batch(self) -> tuple[PartNumber, Batch] | None:
        with self._reading:
            return next(self._batches, None)


@dataclass
class _Bar:
    progress: Progress | None
    activity: str
    total: float
    done: float = 0
    counting: threading.Lock = field(default_factory=threading.Lock)

    def advance(self, task: _OpenTask, weight: float) -> None:
        with self.counting:
            step = min(weight, task.weight_left)
            task.weight_left -= step
            self.done += step
            if self.progress and step:
                self.progress(self.activity, self.done, self.total)
