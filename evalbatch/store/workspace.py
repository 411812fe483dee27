"""The folder that a run is written to. All work happens in `.unfinished/`, and moves up only when whole."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from evalbatch.errors import EvalbatchError, InputError, SuiteError
from evalbatch.hashes import data_hash
from evalbatch.store.addresses import Address, Url, address_of, on_disk, sizes_below
from evalbatch.store.editing import RUN_FILE, leave, switch_to
from evalbatch.store.files import Busy, locked, make_folder, sync
from evalbatch.store.ledger import PART_FOLDERS, Ledger
from evalbatch.store.manifest import (
    LOCK,
    MANIFEST,
    METRICS,
    ROW_FOLDERS,
    RUNS,
    TALLIES,
    UNFINISHED,
    Manifest,
    StoredRun,
    is_run,
    read_manifest,
)
from evalbatch.store.parts import PartNumber

_CONTENT = (*ROW_FOLDERS, TALLIES, METRICS)
# In `.unfinished/`, beside the scored parts and their ledger.
_DRAFT = "draft"  # the new run, until it moves up
_REPLACED = "replaced"  # the old run, while the new one moves up
_FINGERPRINT = "fingerprint"
_FILE_MANAGER_LITTER = (".DS_Store", "Thumbs.db")


def default_folder(suite_name: str, fingerprint: str) -> Path:
    """An unfinished run of the very same work, or else a new folder."""
    for work in sorted(RUNS.glob(f"*/{UNFINISHED}")):
        if not is_run(work.parent) and _has_fingerprint(work, fingerprint):
            with suppress(Busy), locked(work / LOCK, ""):
                return work.parent
    stem = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{re.sub(r'[^A-Za-z0-9_-]+', '-', suite_name)[:60]}"
    make_runs_folder(RUNS)
    attempt = 1
    while True:
        folder = RUNS / (stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            sync(RUNS)
            return folder
        attempt += 1


def make_runs_folder(folder: Path) -> None:
    """Runs hold replies, so a folder that is made for them is kept out of git."""
    if not folder.exists():
        make_folder(folder)
        (folder / ".gitignore").write_text("*\n")


def refuse_occupied(folder: Address, force: bool) -> None:
    if folder.is_file():
        raise EvalbatchError(f"{folder} is a file. Give --out a new or an empty folder.")
    if isinstance(folder, Url):
        others = [name for name in sizes_below(folder) if not RUN_FILE.fullmatch(name)]
        finished = MANIFEST in others and is_run(folder)
        if finished:
            others.remove(MANIFEST)
    else:
        finished = is_run(folder)
        others = _foreign_entries(folder, finished) if folder.exists() else []
    if others:
        raise EvalbatchError(
            f"{folder} holds something that is not part of a run ({others[0]}), so it is left"
            " alone. Give --out a new or an empty folder."
        )
    if finished and not force:
        raise EvalbatchError(f"{folder} holds a finished run. Add --force to replace it, or choose another --out.")


def _foreign_entries(folder: Path, finished: bool) -> list[str]:
    ours = {UNFINISHED, *_FILE_MANAGER_LITTER}
    if finished:
        ours |= {MANIFEST, *_CONTENT}
    elif _was_publishing(folder):
        ours |= set(_CONTENT)
    others = [entry.name for entry in folder.iterdir() if entry.name not in ours]
    return others + [
        f"{name}/{entry.name}"
        for name in ROW_FOLDERS
        for entry in folder.glob(f"{name}/*")
        if not RUN_FILE.fullmatch(f"{name}/{entry.name}") and entry.name not in _FILE_MANAGER_LITTER
    ]


def refuse_to_damage(path: Address, runs: Sequence[StoredRun] = ()) -> None:
    """An output file may stand beside a run's own files, but not in their place, nor in that of its input."""
    target = address_of(path).resolve()
    for place in (target, target.parent):
        if (place.name in (MANIFEST, *_CONTENT) or RUN_FILE.fullmatch(place.name)) and is_run(place.parent):
            raise EvalbatchError(f"{path} is part of a run, which is never written to. Choose another place.")
    if any(address_of(each.file).resolve() == target for run in runs for each in run.manifest.inputs):
        raise EvalbatchError(f"{path} is the run's own input. Choose another place.")


@contextmanager
def workspace(target: Address, fingerprint: str, force: bool, remove_if_refused: bool) -> Iterator[Ledger]:
    """Yields the ledger of the folder to work in, which may hold anything that an earlier try left."""
    folder = on_disk(target)
    refuse_occupied(folder, force)
    work = folder / UNFINISHED
    make_runs_folder(folder.parent)
    make_folder(work)
    with locked(work / LOCK, str(target)):
        if _was_publishing(folder):
            _take_back_half_published(work, folder)
        refuse_occupied(target, force)
        for name in (_REPLACED, _DRAFT):
            _remove(work / name)
        (work / _FINGERPRINT).write_text(fingerprint)
        try:
            yield Ledger(work.resolve(), fingerprint)
        except (InputError, SuiteError):
            # Resuming cannot help, so nothing is left behind.
            shutil.rmtree(work, ignore_errors=True)
            if remove_if_refused:
                with suppress(OSError):
                    folder.rmdir()
            raise
        for entry in work.iterdir():
            if entry.name != LOCK:
                _remove(entry)
    leave(target)


def start_draft(ledger: Ledger, parts: list[PartNumber]) -> Path:
    """A folder with links to the scored parts, for the steps that finish a run.

    Those steps replace a file and never write into it. The scored parts thus stay as they were sealed,
    and a run that was stopped while finishing begins those steps afresh.
    """
    draft = ledger.folder / _DRAFT
    for name in PART_FOLDERS:
        (draft / name).mkdir(parents=True)
    for path in (path for part in parts for path in ledger.files_of(part)):
        link = draft / path.relative_to(ledger.folder)
        try:
            link.hardlink_to(path)
        except OSError:  # exFAT and mounted buckets have no links
            shutil.copyfile(path, link)
    return draft


def publish(draft: Path, target: Address, manifest: Manifest, fingerprint: str) -> None:
    if isinstance(target, Path):
        _move_up(draft, target, manifest)
        return
    # Two jobs that do the same work then write the same objects, and neither removes the other's.
    manifest.part_prefix = f"part_{data_hash([fingerprint, manifest.store])[:8]}"
    if is_run(target):
        manifest.figures_suffix = f"_{data_hash([fingerprint, manifest.metrics])[:8]}"
        with suppress(EvalbatchError):
            old = read_manifest(target)
            if (old.part_prefix, old.metrics) == (manifest.part_prefix, manifest.metrics):
                manifest.figures_suffix = old.figures_suffix
    switch_to(draft, target, manifest)


def _move_up(draft: Path, folder: Path, manifest: Manifest) -> None:
    """Nothing looks finished between the first rename and the last, even after a power cut."""
    (draft / MANIFEST).write_bytes(manifest.to_json())
    content = [name for name in _CONTENT if name != METRICS or manifest.metrics]
    for name in (*content, MANIFEST):
        for path in (*draft.glob(f"{name}/*"), draft / name):
            sync(path)
    replaced = draft.with_name(_REPLACED)
    make_folder(replaced)
    _move([MANIFEST], folder, replaced)
    _move(_CONTENT, folder, replaced)
    for name in content:  # none of these may be missing
        (draft / name).rename(folder / name)
    sync(folder)
    (draft / MANIFEST).rename(folder / MANIFEST)
    sync(folder)


def _was_publishing(folder: Path) -> bool:
    had_begun = any((folder / UNFINISHED / name).is_dir() for name in (_DRAFT, _REPLACED))
    return had_begun and not (folder / MANIFEST).exists()


def _take_back_half_published(work: Path, folder: Path) -> None:
    """Undo a `publish` that was killed part of the way, and put back the run that it was replacing."""
    draft, replaced = work / _DRAFT, work / _REPLACED
    # The results move up first, so once they have left the draft, all that the folder holds is new.
    if not (draft / "results").exists() or not is_run(replaced):
        for name in _CONTENT:
            _remove(folder / name)
        make_folder(draft / "results")  # should this be killed too, what it has put back is known to be old
    if is_run(replaced):
        _move(_CONTENT, replaced, folder)
        _move([MANIFEST], replaced, folder)


def _move(names: Sequence[str], source: Path, target: Path) -> None:
    """Those that exist. They have moved on the disk too before anything else does."""
    present = [name for name in names if (source / name).exists()]
    for name in present:
        (source / name).rename(target / name)
    if present:
        sync(target)
        sync(source)


def _has_fingerprint(work: Path, fingerprint: str) -> bool:
    with suppress(OSError):
        return (work / _FINGERPRINT).read_bytes() == fingerprint.encode()
    return False


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
