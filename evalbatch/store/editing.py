"""Changes to a stored run without moving a folder, which an object store cannot do.

New files go in beside the old ones, under other names. Writing `run.json` then switches to them in one step.
"""

import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from evalbatch.store.addresses import Address, on_disk, sizes_below
from evalbatch.store.files import locked, make_folder, put, write_atomically
from evalbatch.store.manifest import (
    LOCK,
    MANIFEST,
    ROW_FOLDERS,
    TRANSFERS,
    UNFINISHED,
    Manifest,
    StoredRun,
    read_manifest,
)

# Every file that some version has written into a run, but for `run.json`.
RUN_FILE = re.compile(
    rf"(?:(?:{'|'.join(ROW_FOLDERS)})/part(?:_\w+)?-(?:(?:\d+|missing)-\d+|none)|(?:tallies|metrics)(?:_\w+)?)\.parquet"
)


@contextmanager
def editing(folder: Address) -> Iterator[Path]:
    """Keeps this machine's other jobs off the run, and yields an empty folder on the same disk."""
    work = on_disk(folder) / UNFINISHED
    make_folder(work)
    with locked(work / LOCK, str(folder)):
        shutil.rmtree(scratch := work / "edit", ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    leave(folder)


def leave(folder: Address) -> None:
    """Removes the folder that work was done in, unless some is left there."""
    work = on_disk(folder) / UNFINISHED
    with suppress(OSError):
        (work / LOCK).unlink(missing_ok=True)
        work.rmdir()
        if work.parent != folder:
            work.parent.rmdir()


def amend(run: StoredRun) -> None:
    """Stores a change to a finished run's manifest, unless another job has since replaced or pruned the run."""
    with editing(run.path):
        now = read_manifest(run.path)
        if (now.finished_at, now.store) == (run.manifest.finished_at, run.manifest.store):
            write_atomically(run.path / MANIFEST, run.manifest.to_json())


def switch_to(draft: Path, folder: Address, manifest: Manifest) -> None:
    """Moves the draft's files into the run's folder, under the names that the manifest gives them."""
    run, before = StoredRun(folder, manifest), sizes_below(folder)

    def move(name: str) -> None:
        kind, _, part = name.rpartition("/")
        stored_as = f"{kind}/{manifest.part_prefix}-{part.partition('-')[2]}" if kind else run.name_of(name)
        put(draft / name, folder / stored_as)

    with ThreadPoolExecutor(TRANSFERS) as pool:
        list(pool.map(move, filter(RUN_FILE.fullmatch, sizes_below(draft))))
    write_atomically(folder / MANIFEST, manifest.to_json())
    # Only what was there before: a job on another machine may have begun to write since.
    for name in left_over(run, before):
        (folder / name).unlink(missing_ok=True)


def left_over(run: StoredRun, sizes: dict[str, int]) -> dict[str, int]:
    """Of these files, those of a run that this one replaced, or of a job that was killed."""
    return {name: size for name, size in sizes.items() if RUN_FILE.fullmatch(name) and not run.owns(name)}
