"""Worker processes, so that what Python does for each record can use every core.

A worker is a fresh interpreter that never imports the user's script, so that needs no `__main__` guard.
It ends as soon as its pipe from the parent closes, however the parent ended.
"""

import gc
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from evalbatch.errors import UnfinishedError

log = logging.getLogger("evalbatch")

# A smaller input is scored in about the time that a process takes to start.
LARGE_BYTES = 48 * 2**20
# Ctrl-C comes to every process of the terminal, and the parent alone acts on it.
_START = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); from evalbatch.runner.processes import serve; serve()"
)
_kept = threading.local()


def tune_this_process() -> None:
    """For one that is ours alone, before it imports the engines. Each saving is on the benchmark's `shop` log."""
    # Importing the engines makes many objects and no garbage: 3%.
    gc.set_threshold(300_000)
    # Polars' allocator would hand each batch's memory back to the system, and then fault it in again: 9%.
    arenas = max(1, (os.cpu_count() or 1) // 2)
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"oversize_threshold:0,dirty_decay_ms:4000,narenas:{arenas}")
    # Arrow then reuses the memory that DuckDB frees, and keeps no pool of its own: 7%, and 80 MiB.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Where NumPy is installed PyArrow imports it, and its threads then spin for a tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "1")


class WorkerProcess:
    def __init__(self) -> None:
        settings = {"POLARS_MAX_THREADS": "1", "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | settings,
        )

    def call(self, function: Callable[..., Any], *arguments: Any) -> tuple[Any, list[logging.LogRecord]]:
        """The result, or the error as a value, and what was logged meanwhile."""
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((function, arguments), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)  # type: ignore[no-any-return]
        except (EOFError, OSError, pickle.UnpicklingError):
            raise UnfinishedError(f"A worker process {self._ending()}. The same command resumes the run.") from None

    def _ending(self) -> str:
        code = self._process.wait()
        if code >= 0:
            return f"ended with exit code {code}"
        name = signal.Signals(-code).name
        return f"was killed by {name}" + (", as when the machine runs out of memory" if name == "SIGKILL" else "")

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:
            pass  # leaving closes its pipes, and waits for it


@contextmanager
def worker_processes(count: int, for_many_runs: bool = False) -> Iterator[list[WorkerProcess]]:
    """They last until the outermost such block ends, or until they are dismissed."""
    is_outermost = not hasattr(_kept, "processes")
    if is_outermost:
        _kept.for_many_runs = for_many_runs
    processes: list[WorkerProcess] = vars(_kept).setdefault("processes", [])
    try:
        for process in [process for process in processes if not process.is_alive]:
            process.stop()
            processes.remove(process)
        processes += [WorkerProcess() for _ in range(count - len(processes))]
        yield processes[:count]
    finally:
        if is_outermost:
            for process in vars(_kept).pop("processes"):
                process.stop()


def dismiss_workers() -> None:
    """Leaves their memory to the rest of the run, unless another run will need them."""
    while getattr(_kept, "processes", None) and not _kept.for_many_runs:
        _kept.processes.pop().stop()


def serve() -> None:
    """A worker's whole life."""
    # What the user's code prints must not get into the pipe.
    from_parent, to_parent = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    tune_this_process()
    from logging.handlers import QueueHandler

    from evalbatch.runner.workers import outcome_of

    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(from_parent, requests), daemon=True).start()
    logged: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    log.handlers, log.propagate = [QueueHandler(logged)], False
    log.setLevel(logging.INFO)
    with suppress(BrokenPipeError):
        while True:
            function, arguments = requests.get()
            result = outcome_of(function, *arguments)
            pickle.dump((result, [logged.get() for _ in range(logged.qsize())]), to_parent)
            to_parent.flush()
    os._exit(0)


def _listen(from_parent: IO[bytes], requests: "queue.SimpleQueue[Any]") -> None:
    try:
        while True:
            requests.put(pickle.load(from_parent))
    finally:
        os._exit(0)
