"""Writing files so that nothing is lost: whole or not at all, and by one job at a time."""

import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from evalbatch.errors import EvalbatchError


class Busy(EvalbatchError):
    """Another job holds the lock."""


def refuse_to_replace(path: Path, force: bool) -> None:
    if path.is_dir():
        raise EvalbatchError(f"{path} is a folder. Give --out the name of a file.")
    if path.exists() and not force:
        raise EvalbatchError(f"{path} exists. Add --force to replace it, or choose another --out.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` once the block ends well."""
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must stay what it is
        yield path
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


@contextmanager
def locked(path: Path, what: str) -> Iterator[None]:
    # SQLite's lock is the system's own on every platform, so it is released when a job is killed.
    with ExitStack() as stack:
        try:
            database = stack.enter_context(closing(sqlite3.connect(path, timeout=0, isolation_level=None)))
            database.execute("pragma journal_mode = off")
            database.execute("begin exclusive")
        except sqlite3.OperationalError as error:
            if "locked" not in str(error):
                raise OSError(f"{path}: {error}") from None
            raise Busy(f"Another job is writing to {what}. Wait for it, or choose another --out.") from None
        yield
