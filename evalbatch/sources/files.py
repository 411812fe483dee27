"""Finds the input files behind paths, folders, globs and s3:// URLs, and opens them."""

import glob
import io
import logging
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

from evalbatch.errors import InputError, UnfinishedError

log = logging.getLogger("evalbatch")

_COMPRESSION = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}
_KINDS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".out": "jsonl",
    ".log": "jsonl",
    ".json": "json",
    "": "json",
    ".csv": "csv",
    ".tsv": "csv",
}
_UNSUPPORTED = {
    ".xlsx",
    ".xls",
    ".ods",
    ".zip",
    ".tar",
    ".tgz",
    ".bz2",
    ".xz",
    ".7z",
    ".avro",
    ".orc",
    ".arrow",
    ".feather",
}
_PLAINLY_NOT_DATA = (".yaml", ".yml", ".md", ".py", ".crc")
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class InputFile:
    location: str  # absolute, or a URL
    label: str  # as the user would name it
    size: int
    version: str  # changes when the file does

    @property
    def compression(self) -> str | None:
        return _COMPRESSION.get(PurePosixPath(self.label).suffix.lower())

    @property
    def suffix(self) -> str:
        """The suffix that says what is in the file, past any that compression or log rotation added."""
        suffixes = [suffix.lower() for suffix in PurePosixPath(self.label).suffixes]
        return next(
            (each for each in reversed(suffixes) if each not in _COMPRESSION and not re.fullmatch(r"\.[\d_-]+", each)),
            "",
        )

    @property
    def kind(self) -> str:
        """`json` may be an array, lines or single documents; reading it tells which."""
        return _KINDS.get(self.suffix, "json")

    @property
    def is_remote(self) -> bool:
        return self.location.startswith("s3://")

    @property
    def folder_columns(self) -> dict[str, str | None]:
        pairs = (part.partition("=") for part in PurePosixPath(self.label).parts[:-1])
        return {
            unquote(key): None if value in ("", "__HIVE_DEFAULT_PARTITION__") else unquote(value)
            for key, equals, value in pairs
            if key and equals
        }

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The file's content, decompressed."""
        try:
            with self._open() as stream:
                yield stream
        except OSError as error:
            if self.is_remote and "AWS Error" in str(error):
                raise UnfinishedError(f"Cannot read {self.label}: {error}") from None
            if self.compression and not error.errno:
                raise InputError(
                    f"{self.label} is cut off or is not {self.compression} ({error}). Export it again."
                ) from None
            raise InputError(f"Cannot read {self.label}: {error.strerror or error}") from None

    def _open(self) -> IO[bytes]:
        if not self.is_remote and not self.compression:
            return Path(self.location).open("rb")
        import pyarrow

        raw = _s3(self.location).open_input_file(self.location[5:]) if self.is_remote else pyarrow.OSFile(self.location)
        return io.BufferedReader(
            pyarrow.CompressedInputStream(raw, self.compression) if self.compression else raw, 2**20
        )


def find_files(
    patterns: Sequence[str], folder: Path, skip: str | None = None, others: Collection[Path] = ()
) -> list[InputFile]:
    """Each file once, in a fixed order. Folders and globs leave out paths that match `skip`, and `others`."""
    found: dict[str, InputFile] = {}
    excluded = {os.path.realpath(path) for path in others}
    for pattern in patterns:
        named, listed = (_remote if pattern.startswith("s3://") else _local)(pattern, folder)
        root = _WILDCARD.split(pattern)[0].rpartition("/")[0] if _WILDCARD.search(pattern) else pattern
        listed = [
            file
            for file in listed
            if file.location not in excluded
            and not re.search(r"/(?:\.(?!\.?/)|_[^/=]*(?:/|$))", inside := "/" + file.label.removeprefix(root))
            and not (skip and re.search(skip, inside))
        ]
        if ignored := [
            file.label for file in listed if file.suffix not in _KINDS and file.suffix not in _asked_for(pattern)
        ]:
            listed = [file for file in listed if file.suffix in _KINDS or file.suffix in _asked_for(pattern)]
            if doubtful := [label for label in ignored if not label.endswith(_PLAINLY_NOT_DATA)]:
                log.warning(
                    f"Skipped {len(doubtful)} file(s) in {pattern} of no known data type, such as {doubtful[0]}."
                )
        files = named or listed
        if not files:
            place = "" if folder == Path() or pattern.startswith(("/", "s3://")) else f" (relative to {folder})"
            raise InputError(
                f"No input file at {pattern}{place}. Give a Parquet, JSONL, JSON or CSV file, a folder or a glob."
            )
        for file in sorted(files, key=lambda file: file.label):
            if file.suffix in _UNSUPPORTED:
                raise InputError(
                    f"{file.label}: {file.suffix} files cannot be read. Unpack or save it as CSV, JSONL or Parquet."
                )
            found.setdefault(file.location, file)
    return list(found.values())


def _asked_for(pattern: str) -> list[str]:
    return [suffix.lower() for suffix in PurePosixPath(pattern).suffixes]


def _local(pattern: str, folder: Path) -> tuple[list[InputFile], list[InputFile]]:
    """The file that the pattern names outright, or else the files that it lists."""
    if "://" in pattern:
        raise InputError(f"{pattern}: only local paths and s3:// URLs can be read. Download it first.")

    def describe(label: str) -> InputFile:
        location = os.path.realpath(folder / label)
        status = Path(location).stat()
        return InputFile(location, Path(label).as_posix(), status.st_size, f"{status.st_mtime_ns}-{status.st_ctime_ns}")

    def below(label: str) -> Iterator[str]:
        if (folder / label).is_file():
            yield label
        elif (folder / label).is_dir() and not (folder / label / "run.json").exists():
            for entry in (folder / label).iterdir():
                if not entry.name.startswith("."):
                    yield from below(f"{label}/{entry.name}")

    pattern = str(Path(pattern).expanduser())
    if (folder / pattern).is_file():
        return [describe(pattern)], []
    if (folder / pattern).exists() and not (folder / pattern).is_dir():
        raise InputError(f"{pattern} is a pipe or a device. Input is read in slices, so save it to a file first.")
    matches = [pattern] if (folder / pattern).is_dir() else glob.glob(pattern, root_dir=folder, recursive=True)
    return [], [describe(label) for match in matches for label in below(match)]


def _s3(url: str) -> Any:
    return _bucket(
        url[5:].partition("/")[0], *(os.environ.get(f"AWS_{name}") for name in ("ENDPOINT_URL", "ENDPOINT_URL_S3"))
    )


@cache
def _bucket(name: str, *endpoints: str | None) -> Any:
    from pyarrow import fs

    if endpoint := endpoints[1] or endpoints[0]:
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        return fs.S3FileSystem(endpoint_override=endpoint, region=region)
    return fs.FileSystem.from_uri(f"s3://{name}")[0]


def _remote(url: str, _: Path) -> tuple[list[InputFile], list[InputFile]]:
    from pyarrow import fs

    def describe(info: Any) -> InputFile:
        return InputFile(f"s3://{info.path}", f"s3://{info.path}", info.size, str(info.mtime_ns))

    path = url[5:].rstrip("/")
    prefix = _WILDCARD.split(path)[0].rpartition("/")[0] if _WILDCARD.search(path) else path
    try:
        if prefix == path and (info := _s3(url).get_file_info(path)).is_file:
            return [describe(info)], []
        listing = _s3(url).get_file_info(fs.FileSelector(prefix, recursive=True, allow_not_found=True))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot list {url}: {error}. Check the bucket and the AWS_* settings.") from None
    forms = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = re.split(r"(\*\*/?|[*?]|\[[^]]+\])", path)
    pattern = "".join(
        forms.get(piece, piece.replace("[!", "[^")) if at % 2 else re.escape(piece) for at, piece in enumerate(pieces)
    )
    return [], [describe(info) for info in listing if info.is_file and re.fullmatch(f"{pattern}(?:/.*)?", info.path)]
