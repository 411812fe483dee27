"""The replies of an unfinished `generate`, each written down as it arrives."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from evalbatch.errors import EvalbatchError
from evalbatch.store.files import locked
from evalbatch.store.manifest import UNFINISHED
from evalbatch.values import exact

Row = dict[str, Any]


class Repeat(NamedTuple):
    case_id: str
    repeat: int

    def __str__(self) -> str:
        """The id of its row."""
        return f"{self.case_id}#{self.repeat}"


class Journal:
    def __init__(self, file: IO[bytes], rows: dict[Repeat, Row]) -> None:
        self._file, self.rows = file, rows

    def has_reply(self, call: Repeat) -> bool:
        return call in self.rows and self.rows[call]["outcome"] != "error"

    def add(self, call: Repeat, row: Row) -> None:
        # The line break goes first, so that a line torn by a kill spoils no other.
        self._file.write(f"\n{exact.dump([*call, row])}".encode())
        self._file.flush()
        self.rows[call] = row


@contextmanager
def journal(out: Path, fingerprint: str, force: bool) -> Iterator[Journal]:
    """Kept beside `out` until the block ends without an error."""
    path, lock = out.with_name(out.name + UNFINISHED), out.with_name(f".{out.name}.lock{UNFINISHED}")
    out.parent.mkdir(parents=True, exist_ok=True)
    with locked(lock, str(out)):
        rows: dict[Repeat, Row] = {}
        header, *lines = path.read_bytes().split(b"\n") if path.exists() else [b""]
        for line in lines:
            with suppress(ValueError):
                case, repeat, row = exact.parse(line.decode())
                rows[Repeat(case, repeat)] = row
        if header != fingerprint.encode():
            if any(row["outcome"] != "error" for row in rows.values()) and not force:
                raise EvalbatchError(
                    f"{path} holds replies from before the cases, the `generate` block or a watched file changed."
                    " Add --force to discard them, or undo the change to resume."
                )
            rows = {}
            path.write_text(fingerprint)
        try:
            with path.open("ab") as file:
                yield Journal(file, rows)
            rows.clear()
        finally:
            if not rows:
                path.unlink()
                with suppress(OSError):
                    lock.unlink()
