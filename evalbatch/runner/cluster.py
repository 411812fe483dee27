"""Scores the same tasks on a Dask cluster whose workers see the input and the run folder at the same paths."""

import logging
import pkgutil
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from evalbatch.arguments import Progress
from evalbatch.errors import EvalbatchError, UnfinishedError, first_line, import_extra
from evalbatch.runner.workers import Job, Task, outcome_of, score_task, weight_of
from evalbatch.scoring.scorer import Scorer
from evalbatch.version import __version__

log = logging.getLogger("evalbatch")

_CONNECT_SECONDS = 10
_WAIT_FOR_A_WORKER_SECONDS = 300  # an adaptive cluster may have to start a machine
_PLANNING_CHUNKS = 1000


@contextmanager
def cluster_workers(address: str) -> Iterator["ClusterWorkers"]:
    distributed = import_extra("distributed", "cluster")
    with _connect(distributed, address) as client:
        try:
            workers = ClusterWorkers(client, distributed)
            workers.refuse_other_versions()
            yield workers
        except (
            distributed.KilledWorker,
            distributed.CancelledError,
            distributed.comm.CommClosedError,
            TimeoutError,
        ) as error:
            raise UnfinishedError(
                f"The cluster could not finish: {first_line(error)}. The same command resumes the run."
            ) from None


def _connect(distributed: Any, address: str) -> Any:
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        # Dask raises a TypeError when no certificates are set at all.
        if address.startswith(("tls://", "wss://")) and isinstance(error, TypeError | FileNotFoundError | ssl.SSLError):
            raise EvalbatchError(
                f"{address} needs TLS certificates, and Dask's configuration names none that can be read."
                " Give their paths in DASK_DISTRIBUTED__COMM__TLS__CA_FILE, DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT"
                " and DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY."
            ) from None
        raise EvalbatchError(
            f"No Dask scheduler answers at {address}: {first_line(error)}. Check the address."
        ) from None


class ClusterWorkers:
    def __init__(self, client: Any, distributed: Any) -> None:
        self.client, self.distributed = client, distributed

    def refuse_other_versions(self) -> None:
        # An adaptive cluster starts a worker only when a task is waiting, and keeps it while the result is held.
        self._first_task = self.client.submit(int, pure=False)
        self._wait_for_a_worker()
        # A function of the standard library travels by name. One of ours would need evalbatch on the worker,
        # or else travel as bytecode, which crashes another version of Python.
        versions = self.client.run(pkgutil.resolve_name, "evalbatch:__version__", on_error="return")
        for worker, version in versions.items():
            has_just_left = isinstance(version, OSError)
            if version != __version__ and not has_just_left:
                raise _other_version(worker, None if isinstance(version, Exception) else version, __version__)

    def _wait_for_a_worker(self) -> None:
        """Dask itself would wait for ever."""
        if self.client.nthreads():
            return
        log.info(f"The cluster has no worker. Waiting up to {_WAIT_FOR_A_WORKER_SECONDS} s for one.")
        try:
            self.client.wait_for_workers(1, timeout=_WAIT_FOR_A_WORKER_SECONDS)
        except TimeoutError:
            raise UnfinishedError(
                f"No worker joined the cluster within {_WAIT_FOR_A_WORKER_SECONDS} s."
                " Start one; the same command resumes the run."
            ) from None

    def map(self, function: Callable[[Any], Any], items: list[Any]) -> Iterable[Any]:
        size = len(items) // _PLANNING_CHUNKS + 1
        futures = [
            self.client.submit(outcome_of, _apply_to_each, function, items[at : at + size], pure=False)
            for at in range(0, len(items), size)
        ]
        results = dict(self._as_completed(futures))
        return [result for future in futures for result in results[future]]

    def score(self, job: Job, scorer: Scorer, tasks: dict[int, Task], progress: Progress | None) -> None:
        weights = {
            self.client.submit(outcome_of, _score_task, job, number, task, __version__, pure=False): weight_of(task)
            for number, task in tasks.items()
        }
        done, total = 0, sum(weights.values())
        for future, _ in self._as_completed(list(weights)):
            done += weights.pop(future)
            future.release()  # or Dask would score the task again when its worker dies
            if progress:
                progress(job.activity, done, total)

    def _as_completed(self, futures: list[Any]) -> Iterator[tuple[Any, Any]]:
        completed = self.distributed.as_completed(futures, loop=self.client.loop)
        idle_seconds = 0.0
        while not completed.is_empty():
            if completed.has_ready():
                future, idle_seconds = next(completed), 0
                if isinstance(result := future.result(), Exception):
                    raise result
                yield future, result
                continue
            time.sleep(0.02)
            if (idle_seconds := idle_seconds + 0.02) > 5:
                self._wait_for_a_worker()  # the last one may have died
                idle_seconds = 0


def _other_version(worker: str, version: str | None, wanted: str) -> EvalbatchError:
    has = f"evalbatch {version}" if version else "no evalbatch"
    return EvalbatchError(
        f"Worker {worker} has {has}, and this machine has version {wanted}. Install that version on every worker."
    )


def _apply_to_each(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    return [function(item) for item in items]


def _score_task(job: Job, number: int, task: Task, version: str) -> None:
    if version != __version__:  # a worker may have joined since the first check
        raise _other_version(import_extra("distributed", "cluster").get_worker().address, __version__, version)
    work = job.ledger.folder
    if not work.is_dir():
        raise EvalbatchError(
            f"A worker cannot see {work.parent}. Put --out on storage that the workers share, at the same path."
        )
    score_task(job, number, task)
