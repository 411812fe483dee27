"""Writing files so that nothing is lost: whole or not at all, and by one job at a time."""

import errno
import os
import tempfile
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from evalbatch.errors import EvalbatchError
from evalbatch.sources.files.object_stores import upload
from evalbatch.store.addresses import Address, Url, address_of

CACHE = ".evalbatch-cache"


class Busy(EvalbatchError):
    """Another job holds the lock."""


def refuse_to_replace(path: Address, force: bool) -> None:
    path = address_of(path)
    if path.is_dir():
        raise EvalbatchError(f"{path} is a folder. Give --out the name of a file.")
    if path.exists() and not force:
        raise EvalbatchError(f"{path} exists. Add --force to replace it, or choose another --out.")


def sync(path: Path) -> None:
    """Waits until a file's content, or a folder's list of names, would outlast a power cut."""
    try:
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows and some network file systems cannot sync a folder.
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise


class BackgroundSync(ThreadPoolExecutor):
    """Syncs files while the work goes on, so that little is left to wait for at its end."""

    def __init__(self) -> None:
        super().__init__(max_workers=1)
        self._syncs: list[Future[None]] = []

    def add(self, path: Path) -> None:
        self._syncs.append(self.submit(sync, path))

    def wait(self) -> None:
        """The system tells of a failed write only once, so a later sync would not show it."""
        for future in self._syncs:
            if not isinstance(future.exception(), FileNotFoundError):
                future.result()


def make_folder(path: Path) -> None:
    """With its parents, and so that it outlasts a power cut."""
    new = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    for folder in new:
        sync(folder.parent)


@contextmanager
def replacing(path: Address, synced: bool = True) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` once the block ends well."""
    path = address_of(path)
    if isinstance(path, Url):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "object")
            upload(Path(folder, "object"), path)
        return
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must stay what it is
        yield path
        return
    make_folder(path.parent)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        if synced:
            sync(temporary)
        temporary.replace(path)
        if synced:
            sync(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def put(file: Path, target: Address) -> None:
    """Uploads the file, or moves it within its disk. It appears whole, and outlasts a power cut."""
    if isinstance(target, Url):
        upload(file, target)
    else:
        make_folder(target.parent)
        sync(file)
        file.replace(target)
        sync(target.parent)


def write_atomically(path: Address, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


@contextmanager
def locked(path: Path, what: str) -> Iterator[None]:
    """The lock is the system's own, so it is released when a job is killed."""
    lock = FileLock(path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise Busy(f"Another job is writing to {what}. Wait for it, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()


def cache_folder(suite_folder: Path) -> Path:
    """Where paid-for answers wait between commands."""
    if elsewhere := os.environ.get("EVALBATCH_CACHE"):
        Path(elsewhere).mkdir(parents=True, exist_ok=True)
        return Path(elsewhere)
    folder = suite_folder / CACHE
    folder.mkdir(exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    return folder
