"""Finds the input files behind paths, folders, globs and URLs."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from evalbatch.errors import InputError
from evalbatch.sources.files.input_file import KINDS, InputFile, local_status
from evalbatch.sources.files.lake_tables import live_files
from evalbatch.sources.files.object_stores import is_url, list_objects, status_of
from evalbatch.sources.files.sorting import (
    NOT_DATA,
    is_named_as_data,
    is_named_as_no_data,
    typed_by_content,
    with_problem_of_type,
)
from evalbatch.words import first_few

# Up to the first name that a tool keeps for its own work.
_TOOLS_OWN = re.compile(
    r""".*?/(?:
        \.(?!\.?/)[^/]*/                                   # a folder such as .git
        | (?:\.[_#]|\.te?mp|~\$)[^/]* | \.[^/]*\.json$     # forks, locks and settings
        | _(?:_[^/=]*|[^/=]*(?:(?<![a-z])te?mp|staging|checkpoint|metadata|manifest|schema|delta_|change_data)[^/=]*)/
    )""",
    re.DOTALL | re.VERBOSE | re.IGNORECASE,
)
# Up to the first other name that Spark or a shell would pass over, such as `_retry/` or `.late.jsonl`.
_HIDDEN = re.compile(r".*?/(?:\.(?!\.?/)[^/]*$|_[^/=]*/)", re.DOTALL)
_FILES_OF_A_RUN = ("run.json", "tallies.parquet")
_WILDCARD = re.compile(r"[*?[]")
_GLOB_PIECES = re.compile(r"(\*\*/?|[*?]|\[[^]]+\])")
_WILDCARD_AS_REGEX = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Found(NamedTuple):
    files: list[InputFile]
    skipped: dict[str, str]  # by label, why a file or a folder was left out


class _Matches(NamedTuple):
    root: str  # what the user named outright, as labels begin with it
    files: list[InputFile]  # a hidden folder may stand for all that is in it
    runs: Collection[str] = ()  # the labels of the stored runs among them, with a last slash
    named: bool = False  # whether the pattern is the one file's name


def find_files(patterns: Sequence[str], folder: Path, **options: Any) -> list[InputFile]:
    return search_files(patterns, folder, **options).files


def search_files(
    patterns: Sequence[str],
    folder: Path,
    *,
    skip: str | None = None,
    others: Collection[Path] = (),
    file_type: str | None = None,
    records: str | None = None,
    default_records: str | None = None,
) -> Found:
    """Each file once, in a fixed order. Folders and globs leave out paths that match `skip`, and `others`.

    Every JSON document must have the path `records`; `default_records` applies to those that have it.
    """
    found: dict[str, InputFile] = {}
    skipped: dict[str, str] = {}
    excluded = {os.path.realpath(path) for path in others}
    for pattern in patterns:
        matches = _remote(pattern) if is_url(pattern) else _local(pattern, folder)
        files = [replace(file, file_type=file_type) for file in matches.files] if file_type else matches.files
        left_out: dict[str, str] = {}
        if not matches.named:
            files, left_out = _data_among(matches._replace(files=files), pattern, skip, excluded)
        if not files:
            is_relative = folder != Path() and not pattern.startswith("/") and not is_url(pattern)
            place = f" (relative to {folder})" if is_relative else ""
            beside = f" Skipped: {first_few(list(left_out), 3)}." if left_out else ""
            raise InputError(
                f"No input file at {pattern}{place}. Give a Parquet, JSONL, JSON or CSV file, a folder or a glob."
                + beside
            )
        skipped |= left_out
        for file in files:
            if file.location not in found or found[file.location].problem:
                found[file.location] = file
    files = live_files(list(found.values()))
    skipped |= {file.label: "not in its table's log" for file in found.values()}
    for file in files:
        del skipped[file.label]
    if path := records or default_records:
        files = [replace(file, records=path, records_optional=not records) for file in files]
    return Found([with_problem_of_type(file) for file in files], skipped)


def _data_among(matches: _Matches, pattern: str, skip: str | None, excluded: Collection[str]) -> Found:
    # A suffix that the pattern itself asks for counts as known.
    known = {*KINDS, *(suffix.lower() for suffix in PurePosixPath(pattern).suffixes)}
    files, skipped, runs = [], dict.fromkeys(sorted(matches.runs), NOT_DATA), tuple(matches.runs)
    for file in sorted(matches.files, key=lambda file: file.label):
        inside = file.label.removeprefix(matches.root)
        if file.label.startswith(runs):
            continue
        tools_own = _TOOLS_OWN.match(f"/{inside}")
        hidden = tools_own or _HIDDEN.match(f"/{inside}")
        if hidden and not tools_own and file.location not in excluded and is_named_as_data(file):
            problem = (
                f"{file.label} is hidden by a name that starts with . or _, so it may or may not belong to the input."
                " To score it, rename it or give it as input too. To leave it out, move it."
            )
            files.append(replace(file, problem=problem))
        elif hidden:
            label = file.label.removesuffix(inside) + hidden[0][1:]
            skipped[label] = NOT_DATA if is_named_as_no_data(label) else "hidden"
        elif file.location in excluded or is_named_as_no_data(file.label):
            skipped[file.label] = NOT_DATA
        elif skip and re.search(skip, f"/{inside}"):
            skipped[file.label] = "no model calls in this format"
        elif typed := (file if file.suffix in known else typed_by_content(file)):
            files.append(typed)
        else:
            skipped[file.label] = NOT_DATA
    return Found(files, skipped)


def _readings(pattern: str) -> list[str]:
    """Brackets are first taken as part of a name, such as `run[1]`, and only then as a choice of characters."""
    return list(dict.fromkeys([pattern.replace("[", "[[]"), pattern]))


def _fixed_start(pattern: str) -> str:
    """All before the first wildcard."""
    return _WILDCARD.split(pattern.replace("[[]", "\0"))[0].replace("\0", "[")


def _local(pattern: str, folder: Path) -> _Matches:
    pattern = Path(pattern).expanduser().as_posix()
    place = folder / pattern
    if place.is_file():
        return _Matches(pattern, [_local_file(os.path.realpath(place), pattern)], named=True)
    if place.is_dir():
        root, labels = "" if pattern == "." else pattern, [pattern]
    elif place.exists():
        raise InputError(f"{pattern} is a pipe or a device. Input is read in slices, so save it to a file first.")
    else:
        for reading in _readings(pattern):
            if labels := glob.glob(reading, root_dir=folder, recursive=True):
                break
        root = _fixed_start(reading).rpartition("/")[0]
    labels = [label.replace(os.sep, "/").rstrip("/") or "/" for label in labels]
    files = [file for label in labels for file in _below(os.path.realpath(folder / label), label)]
    # A run's parts can still be named as input, so only the folders below the root are looked at.
    runs = [
        each
        for each in _folders_below(root, files)
        if all(os.path.exists(os.path.join(folder, each, name)) for name in _FILES_OF_A_RUN)
    ]
    return _Matches(root, files, runs)


def _below(location: str, label: str) -> Iterator[InputFile]:
    """Paths are plain text here, since a year of hourly logs is listed every night."""
    if not os.path.isdir(location):
        yield _local_file(location, label)
        return
    prefix = "" if label == "." else label.removesuffix("/") + "/"
    try:
        entries = list(os.scandir(location))
    except OSError as error:
        raise InputError(f"Cannot list {label}: {error.strerror}.") from None
    for entry in entries:
        path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
        if entry.is_file() or not os.path.exists(path):
            yield _local_file(path, prefix + entry.name)
        elif entry.is_dir() and _TOOLS_OWN.match(f"/{entry.name}/"):
            yield InputFile(path, f"{prefix}{entry.name}/", 0, "")
        elif entry.is_dir():
            yield from _below(path, prefix + entry.name)


def _local_file(location: str, label: str) -> InputFile:
    try:
        return InputFile(location, label, *local_status(location), watched=True)
    except OSError as error:  # such as a link to nothing
        return InputFile(location, label, 0, "", problem=f"Cannot read {label}: {error.strerror}.")


def _folders_below(root: str, files: list[InputFile]) -> set[str]:
    """The labels of those that hold any of the files, at any depth, each with its last slash."""
    folders: set[str] = set()
    for file in files:
        folder = file.label.rpartition("/")[0]
        while len(folder) > len(root) and f"{folder}/" not in folders:
            folders.add(f"{folder}/")
            folder = folder.rpartition("/")[0]
    return folders


def _remote(url: str) -> _Matches:
    may_be_a_key = url.count("/") > 2 and "*" not in url and not url.endswith("/")
    if may_be_a_key and (status := status_of(url)):
        return _Matches(url, [InputFile(url, url, *status, watched=True)], named=True)
    for reading in _readings(url.rstrip("/")):
        prefix = _fixed_start(f"{reading}/")
        matching = re.compile(f"{_as_regex(reading)}(?:/.*)?", re.DOTALL)
        listing = list_objects(prefix)
        if files := [InputFile(key, key, *listing[key], watched=True) for key in listing if matching.fullmatch(key)]:
            break
    root = prefix.rpartition("/")[0]
    runs = [each for each in _folders_below(root, files) if all(each + name in listing for name in _FILES_OF_A_RUN)]
    return _Matches(root, files, runs)


def _as_regex(pattern: str) -> str:
    def wildcard(piece: str) -> str:
        return _WILDCARD_AS_REGEX.get(piece) or "[" + re.sub("^!", "^", piece[1:].replace("[", r"\["))

    pieces = _GLOB_PIECES.split(pattern)
    return "".join(wildcard(piece) if place % 2 else re.escape(piece) for place, piece in enumerate(pieces))
