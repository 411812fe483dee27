"""`run --each day`: keeps one run for each value of a folder key, and does only the work that is due."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Any
from urllib.parse import quote, unquote

import msgspec
from filelock import FileLock, Timeout

from evalbatch.analysis.database.timeline import folder_time, folder_value
from evalbatch.arguments import Inputs, Progress, StrPath
from evalbatch.errors import EvalbatchError, InputError, SuiteError, UnfinishedError, choices_hint
from evalbatch.hashes import data_hash
from evalbatch.reading.runs import Run, RunSource
from evalbatch.runner.baseline import Neighbours
from evalbatch.runner.figures import EarlierRuns
from evalbatch.runner.fingerprints import contents_hash, hashes_of, scoring_hash
from evalbatch.runner.processes import worker_processes
from evalbatch.runner.run import run
from evalbatch.sources.files.content_hashes import content_hash, copies_among
from evalbatch.sources.files.finding import Found
from evalbatch.sources.files.input_file import InputFile, columns_in_path
from evalbatch.sources.files.sorting import NOT_DATA
from evalbatch.store.addresses import Address, address_of, on_disk
from evalbatch.store.editing import amend
from evalbatch.store.files import Busy, write_atomically
from evalbatch.store.manifest import RUNS, InputInfo, StoredRun, is_run, whole
from evalbatch.store.workspace import make_runs_folder
from evalbatch.suite import Suite, load_suite
from evalbatch.suite.files import search_expectations, search_input
from evalbatch.suite.loader import SuiteSource
from evalbatch.version import __version__
from evalbatch.words import first_few, plural

log = logging.getLogger("evalbatch")

# Beside the runs: for each day that could not be scored, a hash of its files and of the cause.
_UNSCORED = ".unscored.json"


@dataclass(frozen=True)
class Day:
    name: str
    run: Run | None  # None if it could not be scored
    scored_now: bool = False
    gated_again: bool = False
    error: str | None = None
    failed_before: bool = False  # in the same way, on the same files


@dataclass(frozen=True)
class Days:
    days: list[Day]  # oldest first

    @property
    def latest(self) -> Run | None:
        return self.days[-1].run if self.days else None

    @property
    def judged(self) -> list[Day]:
        """Those that decide the exit code: the latest, and the days whose result is news."""
        is_news = [day.scored_now or (day.error and not day.failed_before) for day in self.days[:-1]]
        return [day for day, news in zip(self.days, is_news, strict=False) if news] + self.days[-1:]

    @property
    def exit_code(self) -> int:
        if any(day.error for day in self.judged):
            return 2
        return 0 if all(day.run.gates_hold for day in self.judged if day.run) else 1


def run_each(
    suite: SuiteSource,
    inputs: Inputs | None = None,
    *,
    each: str = "day",
    out: StrPath | None = None,
    force: bool = False,
    baseline: RunSource | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    on_day: Callable[[Day], None] | None = None,
) -> Days:
    """Keep a run at `out`/VALUE for each folder `each`=VALUE of the input. With `force`, score them all again.

    A day that cannot be scored raises nothing, since the others still are: see `Days.exit_code`.
    """
    suite, parent = load_suite(suite), address_of(RUNS if out is None else out)
    if parent.is_file() or is_run(parent):
        raise EvalbatchError(f"{parent} is a file or one run. With --each, give --out a folder for all the runs.")
    with _one_job_at_a_time(parent), worker_processes(0, for_many_runs=True):
        found = search_input(suite, inputs)
        files, strays = _files_by_day(found, each)
        job = _Job(suite, each, Neighbours(parent, suite, baseline), found.skipped, force, scheduler, progress)
        days = []
        scored = (job.bring_up_to_date(name, files.get(name, [])) for name in job.names_in_order(files))
        for day in chain(_of_no_day(strays, each), scored):
            days.append(day)
            if on_day:
                on_day(day)
    job.warn_of_lost_files()
    _warn_if_stale(days)
    return Days(days)


@contextmanager
def _one_job_at_a_time(parent: Address) -> Iterator[None]:
    """A second job on this machine waits, and then finds little to do."""
    make_runs_folder(on_disk(parent))
    lock = FileLock(on_disk(parent) / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info(f"Waiting for another job on {parent}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _files_by_day(found: Found, key: str) -> tuple[dict[str, list[InputFile]], list[InputFile]]:
    """Those of each day that has ended, by the name of its run, and those that are in no day."""
    by_value: dict[str | None, list[InputFile]] = defaultdict(list)
    for file in found.files:
        by_value[folder_value(file.folder_columns, key)].append(file)
    strays = by_value.pop(None, [])
    if not by_value:
        hint = choices_hint(key, {name: None for file in strays for name in file.folder_columns}, "folder keys")
        raise InputError(f"No input file is in a folder such as {key}=2026-03-02, which --each needs. {hint}")
    # An export that wrote nothing but its marker is a day too.
    for label, why in found.skipped.items():
        if why == NOT_DATA and (marked := folder_value(columns_in_path(label), key)):
            by_value.setdefault(marked, [])
    days, today = {}, datetime.now(UTC).date()
    for value, own in by_value.items():
        if (time := folder_time(value)) and time.date() >= today:
            log.info(f"{key}={value} waits until that day has ended (UTC).")
        else:
            days[_run_name(str(value))] = own
    return days, strays


def _run_name(value: str) -> str:
    return re.sub(r"^\.", "%2E", quote(value, safe=" :+=,@"))


def _of_no_day(strays: list[InputFile], key: str) -> Iterator[Day]:
    """Their rows are in no run, so the job is not green while they are there."""
    if labels := [file.label for file in strays]:
        error = f"No {key}= folder holds {first_few(labels, 3)}. Move such files into one, or out of the input."
        yield Day(f"(no {key})", None, error=error)


@dataclass
class _Job:
    suite: Suite
    key: str
    runs: Neighbours
    skipped: dict[str, str]  # by label, why a file was left out
    force: bool
    scheduler: str | None
    progress: Progress | None

    def __post_init__(self) -> None:
        suite = self.suite
        self.expected = hashes_of(search_expectations(suite).files)
        self.scoring_hash = scoring_hash(suite, self.expected)
        self.skipped_by_day: dict[str, dict[str, str]] = defaultdict(dict)
        for label, why in self.skipped.items():
            self.skipped_by_day[self._day_of(label)][label] = why
        self.kept_for_lost_files: list[str] = []
        self.unscored: dict[str, str] = {}
        with suppress(FileNotFoundError, msgspec.DecodeError):
            self.unscored = msgspec.json.decode((self.runs.parent / _UNSCORED).read_bytes(), type=dict[str, str])

    def names_in_order(self, files: dict[str, list[InputFile]]) -> list[str]:
        """The days that have files, and those whose logs have expired but whose runs remain."""
        expired = []
        for name, stored in list(self.runs.by_name.items()):
            if name not in files:
                expired += [name] if self._is_own_day(name, stored) else []
            elif isinstance(stored, EvalbatchError) or not _is_whole(stored):
                log.warning(f"The run of {name} is damaged, so it is scored again.")
                self.runs.update(name, None)
            elif stored.manifest.name != self.suite.name and not (self.force and self._is_due(stored, files[name])):
                raise EvalbatchError(
                    f"{stored.path} is a run of another suite, '{stored.manifest.name}'. Give each suite its own --out."
                    " If the suite was only renamed, add --force."
                )
        return sorted([*files, *expired], key=_in_order_of_time)

    def _is_own_day(self, name: str, stored: StoredRun | EvalbatchError) -> bool:
        if isinstance(stored, EvalbatchError) or stored.manifest.name != self.suite.name:
            return False
        return any(self._day_of(each.file) == name for each in stored.manifest.inputs)

    def _day_of(self, label: str) -> str:
        return _run_name(folder_value(columns_in_path(label), self.key) or "")

    def bring_up_to_date(self, name: str, files: list[InputFile]) -> Day:
        stored = self.runs.by_name.get(name)
        try:
            if isinstance(stored, StoredRun) and not self._is_due(stored, files):
                day = Day(name, Run(stored), gated_again=self._apply_gates_again(stored))
            else:
                day = Day(name, self._score(name, files, stored), scored_now=True)
        except SuiteError:
            raise
        except EvalbatchError as error:
            failure = data_hash([sorted(self._sizes(_infos(files)).elements()), str(error)])
            day = Day(name, None, error=str(error), failed_before=self.unscored.get(name) == failure)
            # A full disk or a lost connection says nothing about the day, and must be heard of each time.
            self._note_unscored(name, None if isinstance(error, UnfinishedError | Busy) else failure)
        else:
            self._note_unscored(name, None)
        return day

    def _is_due(self, stored: StoredRun, files: list[InputFile]) -> bool:
        before = Counter(self._inside_day(each.file) for each in stored.manifest.inputs)
        # Another version may give other verdicts, and a later day would be compared with those.
        is_upgraded = stored.manifest.versions.get("evalbatch") != __version__
        is_scored_otherwise = self.force or is_upgraded or stored.manifest.scoring_hash != self.scoring_hash
        if before - Counter(self._inside_day(file.label) for file in files):
            # Scoring what is left would put a part of the day in the place of the whole.
            if is_scored_otherwise or self._versions(_infos(files)) - self._versions(stored.manifest.inputs):
                self.kept_for_lost_files.append(stored.path.name)
            return False
        return is_scored_otherwise or self._files_changed(stored, files)

    def _files_changed(self, stored: StoredRun, files: list[InputFile]) -> bool:
        manifest, now = stored.manifest, _infos(files)
        if now == manifest.inputs or self._versions(now) == self._versions(manifest.inputs):
            return False
        # Copying a local file gives it a new time, and hashing it costs much less than scoring it.
        may_be_copies = self._sizes(now) == self._sizes(manifest.inputs) and not any(file.is_remote for file in files)
        if may_be_copies and self._contents(files) == manifest.contents:
            manifest.inputs = now
            amend(stored)
            return False
        return True

    def _contents(self, files: list[InputFile]) -> str:
        hashes = [content_hash(file) for file in files]
        copies = copies_among(files, hashes)
        return contents_hash(
            (each for file, each in zip(files, hashes, strict=True) if file not in copies), self.expected
        )

    def _score(self, name: str, files: list[InputFile], stored: StoredRun | EvalbatchError | None) -> Run:
        skipped = self.skipped_by_day[name]
        if not files:
            raise InputError(f"Its folder holds no data, only {first_few(list(skipped), 3)}.")
        level = self.suite.store
        if isinstance(stored, StoredRun):
            was_pruned = stored.manifest.store != stored.manifest.suite.get("store", "all")
            level = stored.manifest.store if was_pruned and not stored.manifest.keeps(level) else level
        scored = run(
            self.suite,
            Found(files, skipped),
            out=self.runs.parent / name,
            force=True,
            baseline=self.runs,
            as_of=folder_time(unquote(name)),
            store=level,
            scheduler=self.scheduler,
            progress=self.progress,
        )
        self.runs.update(name, scored.stored)
        return scored

    def _apply_gates_again(self, stored: StoredRun) -> bool:
        """If they, or the runs that they compare with, have changed. They may not fit a run of other rules."""
        manifest = stored.manifest
        if manifest.scoring_hash != self.scoring_hash:
            return False
        earlier = EarlierRuns(stored, self.suite, self.runs)
        if earlier.hash() == manifest.gates_hash:
            return False
        earlier.apply_gates(stored)
        manifest.suite["gates"] = self.suite.stored_definition.get("gates", [])
        manifest.suite_hash = self.suite.hash()
        amend(stored)
        return True

    def _note_unscored(self, name: str, failure: str | None) -> None:
        if self.unscored.get(name) != failure:
            self.unscored = {day: each for day, each in (self.unscored | {name: failure}).items() if each}
            write_atomically(self.runs.parent / _UNSCORED, msgspec.json.encode(self.unscored))

    def warn_of_lost_files(self) -> None:
        if kept := self.kept_for_lost_files:
            log.warning(
                f"Kept the old runs of {plural(len(kept), 'day')} that lost input files: {first_few(kept, 5)}."
                " To score what is left of a day, remove its run."
            )

    def _inside_day(self, label: str) -> str:
        """A file stays the same when the logs are moved, or named from another folder."""
        return label.rpartition(f"{self.key}=")[2]

    def _sizes(self, files: Iterable[InputInfo]) -> Counter[tuple[str, int]]:
        return Counter((self._inside_day(each.file), each.size) for each in files)

    def _versions(self, files: Iterable[InputInfo]) -> Counter[tuple[str, int, str]]:
        return Counter((self._inside_day(each.file), each.size, each.version) for each in files)


def _infos(files: list[InputFile]) -> list[InputInfo]:
    return [InputInfo(file.label, file.size, file.version) for file in files]


def _is_whole(stored: StoredRun) -> bool:
    try:
        whole(stored)
    except EvalbatchError:
        return False
    return True


def _in_order_of_time(name: str) -> tuple[Any, ...]:
    """Values that are no dates come first, and `v9` before `v10`."""
    time = folder_time(unquote(name))
    return time.timestamp() if time else 0, re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def _warn_if_stale(days: list[Day]) -> None:
    """An export that never came leaves nothing to score, and the job would go on showing an old day."""
    latest = folder_time(days[-1].name) if days else None
    if latest and latest.date() < datetime.now(UTC).date() - timedelta(days=1):
        log.warning(f"There are no files for yesterday. The latest day is {days[-1].name}.")
