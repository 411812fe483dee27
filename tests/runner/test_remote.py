"""A real Dask scheduler with two worker processes, all on 127.0.0.1."""

import gzip
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import evalbatch
from tests.helpers import one_rule, write_jsonl

pytestmark = pytest.mark.filterwarnings("ignore")  # Dask's own

RECORDS = [{"id": n, "reply": "x" * (n % 7), **({"late": 1} if n > 900 else {})} for n in range(1000)]
RULE = {"check": "length", "min": 2}
# Loaded by a worker: the first to reach its third batch dies there.
DYING = """
import itertools, os
from evalbatch.runner import workers
def dying(*arguments, count=itertools.count(), score=workers.score_batch):  # Dask may load this twice
    if next(count) == 2 and not os.path.exists("died"):
        open("died", "w").close()
        os._exit(1)
    score(*arguments)
workers.score_batch = dying
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def process(*arguments):
    with subprocess.Popen(
        [sys.executable, "-m", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as running:
        try:
            yield running
        finally:
            running.kill()


@contextmanager
def cluster(*preloads):
    import distributed

    port = free_port()
    address, loopback = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with ExitStack() as stack:
        stack.enter_context(process("distributed.cli.dask_scheduler", "--port", str(port), *loopback))
        for place, preload in enumerate(preloads):
            Path(f"preload{place}.py").write_text(preload)
            stack.enter_context(
                process(
                    "distributed.cli.dask_worker",
                    address,
                    "--no-nanny",
                    "--nthreads",
                    "1",
                    "--preload",
                    f"preload{place}.py",
                    *loopback,
                )
            )
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(len(preloads), timeout=60)
        yield address


def test_a_cluster_gives_the_local_rows_even_when_a_worker_dies():
    write_jsonl("log.jsonl", RECORDS)
    write_jsonl("expected.jsonl", [{"id": n, "want": n} for n in range(990, 1010)])
    suite = one_rule(RULE, expectations={"path": "expected.jsonl"})
    local = evalbatch.run(suite, "log.jsonl").results.collect()
    with cluster(DYING, DYING) as address:
        assert evalbatch.run(suite, "log.jsonl", scheduler=address, batch_bytes=2000).results.collect().equals(local)
        assert Path("died").exists()
        Path("cut.jsonl.gz").write_bytes(gzip.compress(b"{}\n" * 99)[:-9])
        with pytest.raises(evalbatch.InputError, match="cut off"):
            evalbatch.run(suite, "cut.jsonl.gz", scheduler=address)


def test_a_worker_of_another_version_is_refused():
    with (
        cluster("", "import evalbatch\nevalbatch.__version__ = '0.0.1'") as address,
        pytest.raises(evalbatch.EvalbatchError, match=r"has evalbatch 0\.0\.1"),
    ):
        evalbatch.run(one_rule(RULE), write_jsonl("log.jsonl", RECORDS), scheduler=address)
    assert not Path("runs").exists()
