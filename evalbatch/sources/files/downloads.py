"""Copies remote input to disk. A run reads each file to hash it, to plan it and to score it, and downloads it once."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from evalbatch.errors import EvalbatchError
from evalbatch.sources.files.input_file import InputFile
from evalbatch.sources.files.slices import Map

log = logging.getLogger("evalbatch")

_AT_ONCE = 8
_BLOCK_BYTES = 2**23


@contextmanager
def downloaded(files: list[InputFile], cluster: tuple[Map, Path] | None = None) -> Iterator[list[InputFile]]:
    """The same files, each remote one with a copy that lasts as long as the block.

    `cluster` is a cluster's `map`, and a place on the storage that its workers share.
    """
    remote = [file for file in files if file.is_remote]
    if not remote:
        yield files
        return
    parent = next(each for each in cluster[1].resolve().parents if each.is_dir()) if cluster else tempfile.gettempdir()
    # The run itself may need as much room again.
    if 2 * sum(file.size for file in remote) > shutil.disk_usage(parent).free:
        log.warning(f"{parent} has no room for a copy of the input, so it is downloaded up to three times.")
        yield files
        return
    with tempfile.TemporaryDirectory(prefix=".evalbatch-", dir=parent) as folder:
        jobs = [(file, Path(folder, str(number))) for number, file in enumerate(remote)]
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            copies = dict(zip(remote, (cluster[0] if cluster else pool.map)(_download, jobs), strict=True))
        finally:
            pool.shutdown(cancel_futures=True)
        yield [copies.get(file, file) for file in files]


def _download(job: tuple[InputFile, Path]) -> InputFile:
    file, copy = job
    if not copy.parent.is_dir():
        raise EvalbatchError(
            f"A worker cannot see {copy.parent.parent}. Put --out on storage that the workers share, at the same path."
        )
    with copy.open("wb") as target:
        for block in file.blocks(_BLOCK_BYTES):
            target.write(block)
    return replace(file, copy=str(copy), watched=False)
