"""An input file, local or remote: what its name says of it, and how to read it up to its planned end."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, Any
from urllib.parse import unquote

import pyarrow

from evalbatch.errors import EvalbatchError, InputError
from evalbatch.sources.files.object_stores import Status, is_url, read_range, status_of

_BUFFER_BYTES = 2**20
_COMPRESSION = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".lz4": "lz4"}
# What log rotation adds, and what a browser or Notepad does.
_ADDED_SUFFIX = re.compile(r"\.[\d_-]+|\.txt")
KINDS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".jsonlines": "jsonl",
    ".jl": "jsonl",
    ".out": "jsonl",
    ".log": "jsonl",
    ".json": "json",
    "": "json",
    ".csv": "csv",
    ".tsv": "csv",
    ".xlsx": "xlsx",
    ".eval": "eval",
    ".pandas": "json",  # only as an `input.file_type`: a frame by columns, whatever its labels
}
_TEXT_KINDS = ("json", "jsonl", "csv")


def checked_file_type(spelling: str) -> str:
    """A value of `input.file_type`, such as `jsonl.gz`."""
    file_type = spelling.lower().removeprefix(".")
    name, dot, packing = file_type.partition(".")
    kind = KINDS.get(f".{name}")
    if not kind or (dot and (kind not in _TEXT_KINDS or dot + packing not in _COMPRESSION)):
        types = ", ".join(suffix[1:] for suffix in KINDS if suffix)
        raise ValueError(f"'{spelling}' is not a file type. Use one of {types}; text may have .gz or .zst after it")
    return file_type


def columns_in_path(label: str) -> dict[str, str | None]:
    """From its `key=value` folders."""
    pairs = (part.partition("=") for part in label.split("/")[:-1])
    return {
        unquote(key): None if value in ("", "__HIVE_DEFAULT_PARTITION__") else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


@dataclass(frozen=True)
class InputFile:
    location: str  # absolute, or a URL
    label: str  # as the user would name it
    size: int  # when it was found. Nothing past this is read
    version: str  # changes when the file does
    file_type: str | None = None  # stands for the suffixes, where the name does not have them
    records: str | None = None  # the path of the records inside each JSON document
    records_optional: bool = False  # whether a document without that path is itself a record
    partitions: tuple[tuple[str, str | None], ...] = ()  # the columns that a Delta table's log gives it
    watched: bool = False  # whether others could change it while it is read
    copy: str | None = field(default=None, repr=False)  # where a remote file was downloaded to
    problem: str | None = None  # why it cannot be read. Opening it raises that, so other days are still scored

    @cached_property
    def suffixes(self) -> list[str]:
        name = f"file.{self.file_type}" if self.file_type else self.label.rpartition("/")[2]
        return [f".{each}" for each in name.lower().strip(".").split(".")[1:]]

    @property
    def compression(self) -> str | None:
        return _COMPRESSION.get(self.suffixes[-1]) if self.suffixes else None

    @cached_property
    def suffix(self) -> str:
        """The suffix that says what is in the file, past any that compression or log rotation added."""
        own = [each for each in self.suffixes if each not in _COMPRESSION and not _ADDED_SUFFIX.fullmatch(each)]
        return own[-1] if own else ".txt" if ".txt" in self.suffixes else ""

    @property
    def kind(self) -> str:
        """`json` may be an array, lines or single documents; reading it tells which."""
        return KINDS.get(self.suffix, "json")

    @property
    def is_text(self) -> bool:
        return self.kind in _TEXT_KINDS

    @property
    def is_json(self) -> bool:
        return self.kind in ("json", "jsonl")

    @property
    def is_remote(self) -> bool:
        """Whether reading it takes the network."""
        return is_url(self.path)

    @property
    def path(self) -> str:
        """Where its bytes are read from."""
        return self.copy or self.location

    @property
    def folder_columns(self) -> dict[str, str | None]:
        return columns_in_path(self.label) | dict(self.partitions)

    @contextmanager
    def open(self, decompress: bool = True) -> Iterator[IO[bytes]]:
        """The file's content. If the file changes meanwhile, leaving the block raises an InputError."""
        if self.problem:
            raise InputError(self.problem)
        compression = self.compression if decompress else None
        try:
            with ExitStack() as stack:
                local = None if self.is_remote else stack.enter_context(io.FileIO(self.path))
                raw = _PlannedBytes(self, local)
                if compression:
                    raw = pyarrow.input_stream(raw, compression, _BUFFER_BYTES)
                yield stack.enter_context(io.BufferedReader(raw, _BUFFER_BYTES if self.is_remote else 2**16))
        except EvalbatchError:
            self.checked_status()  # a change explains any other fault
            raise
        except OSError as error:
            self.checked_status()
            if compression and not error.errno:
                raise InputError(
                    f"{self.label} is cut off or is not {compression} ({error}). Export it again."
                ) from None
            raise InputError(f"Cannot read {self.label}: {error.strerror or error}") from None
        self.checked_status()

    def blocks(self, size: int, decompress: bool = False) -> Iterator[bytes]:
        """Its bytes. A fault of the caller's between two blocks is not blamed on this file."""
        with self.open(decompress) as stream:
            yield from iter(lambda: stream.read(size if decompress else min(size, self.size)), b"")

    def checked_status(self) -> Status:
        """The file's size and version now, unless they show that it changed other than by growing."""
        if not self.watched:
            return Status(self.size, self.version)
        try:
            now = status_of(self.location) if self.is_remote else local_status(self.location)
        except FileNotFoundError:
            now = None
        if now is None:
            raise self.changed("removed")
        if now.size < self.size:
            raise self.changed("shortened" if now.size else "emptied")
        # Past the space is the time of a change to a local file's mode or links, which leaves its bytes alone.
        was_written = now.version.partition(" ")[0] != self.version.partition(" ")[0]
        may_have_grown = now.size > self.size and self.is_text
        if was_written and not may_have_grown:
            raise self.changed("replaced or rewritten")
        return now

    def changed(self, how: str) -> InputError:
        return InputError(f"{self.label} was {how} while it was being read. Run again once it is fully written.")


def local_status(location: str) -> Status:
    status = os.stat(location)
    return Status(status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}")


class _PlannedBytes(io.RawIOBase):
    """A file that ends exactly where it did when it was found."""

    def __init__(self, file: InputFile, local: io.FileIO | None) -> None:
        self._file, self._local, self._position = file, local, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._file.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        wanted = memoryview(buffer)[: max(0, self._file.size - self._position)]
        if not wanted:
            return 0
        if self._local:
            self._local.seek(self._position)
            size = self._local.readinto(wanted)
        else:
            data = read_range(self._file.location, self._position, self._position + len(wanted))
            size = len(data)
            wanted[:size] = data
        if not size:
            raise self._file.changed("shortened")
        self._position += size
        return size
