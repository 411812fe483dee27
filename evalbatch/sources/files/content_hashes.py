"""Tells whether input files are copies of one another, and whether they still hold what a run set out to score."""

from collections.abc import Sequence

import xxhash

from evalbatch.sources.files.input_file import InputFile

# A local block stays in the processor's cache, and a remote one is worth a request.
_LOCAL_BLOCK_BYTES = 2**20
_REMOTE_BLOCK_BYTES = 2**24


def content_hash(file: InputFile, decompress: bool = False) -> str:
    """Of the file's bytes up to its planned end, whatever its name, place and time."""
    checksum = xxhash.xxh3_128()
    for block in file.blocks(_REMOTE_BLOCK_BYTES if file.is_remote else _LOCAL_BLOCK_BYTES, decompress):
        checksum.update(block)
    return checksum.hexdigest()


def copies_among(files: Sequence[InputFile], hashes: Sequence[str]) -> dict[InputFile, InputFile]:
    """Each file that repeats another, with that other. Under other `key=value` folders, the rows are other rows."""
    locations = {file.location for file in files}
    originals: dict[object, InputFile] = {}
    copies = {}
    # A copy's name is the longer one, as `out (1).jsonl` is.
    for file, content in sorted(zip(files, hashes, strict=True), key=lambda pair: len(pair[0].label)):
        is_beside_its_unpacked_self = file.compression and file.location.rpartition(".")[0] in locations
        unpacked = content_hash(file, decompress=True) if is_beside_its_unpacked_self else content
        original = originals.setdefault((unpacked, frozenset(file.folder_columns.items())), file)
        if original is not file:
            copies[file] = original
    return copies


def grown_files(files: Sequence[InputFile], hashes: Sequence[str]) -> list[InputFile]:
    """The files that were only added to. One that changed in any other way is an InputError.

    Call it after scoring, with each file's `content_hash` from before.
    """
    grown = []
    for file, planned_hash in zip(files, hashes, strict=True):
        now = file.checked_status()
        if now == (file.size, file.version):
            continue
        if content_hash(file) != planned_hash:
            raise file.changed("replaced or rewritten")
        if now.size > file.size:
            grown.append(file)
    return grown
