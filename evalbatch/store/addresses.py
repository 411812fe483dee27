"""Where a run or a written file is: on disk, or in an object store."""

import atexit
import getpass
import os
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path

from evalbatch.arguments import StrPath
from evalbatch.errors import EvalbatchError
from evalbatch.hashes import data_hash
from evalbatch.sources.files import object_stores

# `Path` leaves one of a URL's two slashes. A single letter is a Windows drive.
_URL = re.compile(r"(?s)([a-z][a-z0-9+]+):/+(.*)")


class Url(str):
    """An object or a folder in an object store, with those methods of `Path` that runs need."""

    def __truediv__(self, name: str) -> "Url":
        return Url(f"{self}/{name}")

    @property
    def name(self) -> str:
        return self.rpartition("/")[2]

    @property
    def parent(self) -> "Url":
        return self if self._is_bucket else Url(self.rpartition("/")[0])

    @property
    def _is_bucket(self) -> bool:
        return self.count("/") == 2

    def resolve(self) -> "Url":
        return self

    def is_file(self) -> bool:
        return not self._is_bucket and object_stores.status_of(self) is not None

    def is_dir(self) -> bool:
        return bool(object_stores.list_folders(self))

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def iterdir(self) -> list["Url"]:
        """Only the folders."""
        return [self / name for name in object_stores.list_folders(self)]

    def read_bytes(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            if not object_stores.download(self, copy := Path(folder, "object")):
                raise FileNotFoundError(2, "No such object", self)
            return copy.read_bytes()

    def unlink(self, missing_ok: bool = True) -> None:
        object_stores.delete(self)


Address = Path | Url


def address_of(given: StrPath) -> Address:
    url = _URL.fullmatch(os.fspath(given).replace(os.sep, "/"))
    return Url(f"{url[1]}://{url[2].rstrip('/')}") if url else Path(given)


def sizes_below(folder: Address) -> dict[str, int]:
    """Of all its files at any depth, by their names inside it."""
    if isinstance(folder, Url):
        objects = object_stores.list_objects(f"{folder}/")
        return {url.removeprefix(f"{folder}/"): status.size for url, status in objects.items()}
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in folder.rglob("*") if path.is_file()}


def on_disk(address: Address) -> Path:
    """The path itself, or for a URL the place where work for it waits. That outlasts a kill, so the work resumes."""
    if isinstance(address, Path):
        return address
    own = Path(tempfile.gettempdir(), f"evalbatch-{getpass.getuser() if os.name == 'nt' else os.getuid()}")
    own.mkdir(mode=0o700, exist_ok=True)
    if os.name != "nt" and own.lstat().st_uid != os.getuid():
        raise EvalbatchError(f"{own} belongs to another user. Set TMPDIR to a folder of your own.")
    return own / data_hash(address)


@cache
def downloads_folder() -> Path:
    """Lasts as long as this process."""
    folder = Path(tempfile.mkdtemp(prefix="evalbatch-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
