"""Tells whether input files still hold the bytes that a run set out to score."""

from collections.abc import Sequence

import xxhash

from evalbatch.sources.files.input_file import InputFile

# A local block stays in the processor's cache, and a remote one is worth a request.
_LOCAL_BLOCK_BYTES = 2**20
_REMOTE_BLOCK_BYTES = 2**24


def content_hash(file: InputFile) -> str:
    """Of the file's bytes up to its planned end, whatever its name, place and time."""
    checksum = xxhash.xxh3_128()
    for block in file.blocks(_REMOTE_BLOCK_BYTES if file.is_remote else _LOCAL_BLOCK_BYTES):
        checksum.update(block)
    return checksum.hexdigest()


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
