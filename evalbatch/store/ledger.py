"""The record of what is scored. Work that it does not vouch for is scored again.

A part has a seal, with the sizes and checksums of its files. A task has a seal with its number of parts.
A seal is never parsed, only compared with what it should say, so a damaged one vouches for nothing.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import xxhash

from evalbatch.store.manifest import FAILURES
from evalbatch.store.parts import PartNumber

LINKS, ENTRIES = "links", "entries"  # of a log, until its calls are joined
PART_FOLDERS = ("results", FAILURES, "rejects", "answered", LINKS, ENTRIES)
SEALS = "done"
_BLOCK_BYTES = 2**18


@dataclass(frozen=True)
class Ledger:
    folder: Path
    fingerprint: str  # in every seal, so that none vouches for other work

    def files_of(self, part: PartNumber) -> list[Path]:
        paths = (self.folder / name / part.file_name for name in PART_FOLDERS)
        return [path for path in paths if path.exists()]

    def seal_part(self, part: PartNumber) -> None:
        self._part_seal(part).write_bytes(self._sizes(part) + self._checksums(part))

    def seal_task(self, task: int, parts: int) -> None:
        self._task_seal(task).write_bytes(self._count(task, parts))

    def is_sealed(self, part: PartNumber) -> bool:
        return self._part_seal(part).exists()

    def sealed_parts(self) -> list[PartNumber]:
        names = (re.fullmatch(r"(\d+)-(\d+)", path.name) for path in self.folder.glob(f"{SEALS}/*"))
        return sorted(PartNumber(int(name[1]), int(name[2])) for name in names if name)

    def is_intact(self, part: PartNumber) -> bool:
        """Reads the whole part."""
        return _content(self._part_seal(part)) == self._sizes(part) + self._checksums(part)

    def has_its_sizes(self, part: PartNumber) -> bool:
        return _content(self._part_seal(part)).startswith(self._sizes(part))

    def keep_only(self, parts: list[PartNumber]) -> None:
        """Deletes every other part, and whatever was left half written."""
        kept = {path for part in parts for path in (self._part_seal(part), *self.files_of(part))}
        kept |= {self._task_seal(task) for task in self.whole_tasks(parts)}
        for name in (SEALS, *PART_FOLDERS):
            (self.folder / name).mkdir(exist_ok=True)
            for path in set((self.folder / name).iterdir()) - kept:
                path.unlink(missing_ok=True)

    def whole_tasks(self, parts: list[PartNumber]) -> set[int]:
        """The tasks that were read to their end, and whose every part is among `parts`."""
        counts = Counter(part.task for part in parts)
        sealed = [int(path.name) for path in self.folder.glob(f"{SEALS}/*") if path.name.isdecimal()]
        return {task for task in sealed if _content(self._task_seal(task)) == self._count(task, counts[task])}

    def _part_seal(self, part: PartNumber) -> Path:
        return self.folder / SEALS / f"{part.task}-{part.batch}"

    def _task_seal(self, task: int) -> Path:
        return self.folder / SEALS / str(task)

    def _count(self, task: int, parts: int) -> bytes:
        # Spelled as a hash, since damage could turn one plain number into another.
        return xxhash.xxh3_128_hexdigest(f"{self.fingerprint} {task} {parts}".encode()).encode()

    def _sizes(self, part: PartNumber) -> bytes:
        sizes = [f"{path.parent.name}={path.stat().st_size}" for path in self.files_of(part)]
        return f"{self.fingerprint} {part.file_name} {' '.join(sizes)}\n".encode()

    def _checksums(self, part: PartNumber) -> bytes:
        return " ".join(map(_checksum, self.files_of(part))).encode()


def _checksum(path: Path) -> str:
    checksum = xxhash.xxh3_128()
    with path.open("rb", buffering=0) as file:
        while block := file.read(_BLOCK_BYTES):
            checksum.update(block)
    return checksum.hexdigest()


def _content(path: Path) -> bytes:
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return b""
