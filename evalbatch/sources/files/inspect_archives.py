"""Reads Inspect's `.eval` logs: zip archives with a JSON file for each sample."""

import copy
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import pyarrow

from evalbatch.errors import InputError
from evalbatch.sources.files.input_file import InputFile
from evalbatch.sources.files.pieces import KEPT_OF_TOO_LARGE, MAX_RECORD_BYTES, TOO_LARGE, Lines
from evalbatch.values import exact

_ZSTANDARD = 93  # the zip method of newer logs, which `zipfile` knows only from Python 3.14


def refuse_unfinished(file: InputFile, status: Any, evaluation: Any, samples: int) -> None:
    """From a log's `status` and `eval`. One that ended badly after its last sample is still whole."""
    if not isinstance(evaluation, dict) or status not in (None, "started", "cancelled", "error"):
        return
    match evaluation:
        case {"dataset": {"sample_ids": list(ids)}}:
            cases = len(ids)
        case {"dataset": {"samples": int(count)}}:
            cases = count
        case _:
            cases = 0
    match evaluation:
        case {"config": {"epochs": int(epochs)}}:
            planned = cases * epochs
        case _:
            planned = cases
    if not 0 < planned <= samples:
        held = f"{samples:,} of {planned:,} samples" if planned else "only some of its samples"
        raise InputError(
            f"The evaluation in {file.label} did not finish: its status is '{status or 'started'}',"
            f" and it holds {held}."
            " Finish it with `inspect eval-retry`, and score the new log in its place."
        )


def read_samples(file: InputFile) -> Iterator[Lines]:
    with file.open() as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                # A sample that was logged again is in the archive twice, and the later one counts.
                members = {member.filename: member for member in archive.infolist()}
                samples = [name for name in members if name.startswith("samples/") and name.endswith(".json")]
                # The header is written last.
                if header := members.get("header.json") or members.get("_journal/start.json"):
                    facts = exact.parse_or(_content(archive, header).decode(errors="replace"), {})
                    refuse_unfinished(file, facts.get("status"), facts.get("eval"), len(samples))
                for number, name in enumerate(samples, 1):
                    record = _content(archive, members[name]).replace(b"\n", b"\t").strip() or b"null"
                    if members[name].file_size > MAX_RECORD_BYTES:
                        yield Lines(file, record[:KEPT_OF_TOO_LARGE], number, TOO_LARGE)
                    else:
                        yield Lines(file, record, number)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise InputError(f"{file.label} is cut off or is not an Inspect log ({error}). Export it again.") from None


def _content(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    size = min(member.file_size, MAX_RECORD_BYTES)
    if member.compress_type != _ZSTANDARD:
        with archive.open(member) as stream:
            return stream.read(size)
    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC  # it is of the unpacked bytes
    with archive.open(packed) as stream:
        content: bytes = pyarrow.CompressedInputStream(stream, "zstd").read(size)
    if size == member.file_size and zlib.crc32(content) != member.CRC:
        raise zipfile.BadZipFile(f"{member.filename} is damaged")
    return content
