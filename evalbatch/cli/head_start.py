"""Starts a worker process before this one imports the engines, while the other cores would be idle."""

import glob
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import accumulate
from pathlib import Path

from evalbatch.runner.processes import LARGE_BYTES, worker_processes


def head_start(suite: Path, inputs: list[str] | None) -> AbstractContextManager[object]:
    """For much local JSON. The run decides for itself what it uses, so a wrong guess costs only time."""
    from ruamel.yaml import YAML

    try:
        settings = YAML(typ="safe").load(suite).get("input", {})
        paths = settings.get("path", [])
        patterns = inputs or [str(suite.parent / path) for path in ([paths] if isinstance(paths, str) else paths)]
        files = (file for pattern in patterns for file in _files(pattern))
        sizes = accumulate(os.path.getsize(file) for file in files if ".json" in file)
        is_large = any(size > LARGE_BYTES for size in sizes)
    except Exception:  # loading the suite will say what is wrong with it
        is_large = False
    has_cores = (os.cpu_count() or 1) > 1 and os.environ.get("POLARS_MAX_THREADS") != "1"
    return worker_processes(int(is_large and has_cores))


def _files(pattern: str) -> Iterator[str]:
    for path in glob.iglob(pattern):
        yield path
        for folder, _, names in os.walk(path):
            yield from (os.path.join(folder, name) for name in names)
