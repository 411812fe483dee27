"""`run.json`: what a finished run says about itself. Reading it never loads the suite or runs its code."""

import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from evalbatch.errors import EvalbatchError, refuse_newer_format
from evalbatch.hashes import data_hash
from evalbatch.scoring.names import score_column, verdict_column
from evalbatch.sources.files.object_stores import download
from evalbatch.store.addresses import Address, Url, downloads_folder, sizes_below
from evalbatch.store.columns import KeptColumn
from evalbatch.suite.model import StoreLevel

log = logging.getLogger("evalbatch")

FORMAT = "evalbatch-run"
FORMAT_VERSION = 3
MANIFEST = "run.json"
FAILURES = "failures"
ROW_FOLDERS = ("results", FAILURES, "rejects")
TALLIES = "tallies.parquet"
METRICS = "metrics.parquet"
UNFINISHED = ".unfinished"
LOCK = "lock"  # in `UNFINISHED`
RUNS = Path("runs")
TRANSFERS = 8  # to or from an object store at once


class JudgeInfo(msgspec.Struct):
    model: str
    agreement: float
    items: int
    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class RuleInfo(msgspec.Struct):
    name: str
    check: str
    description: str | None
    points: float
    hash: str
    reads_reply: bool
    expected_column: str | None = None  # of an `equals` rule, for the confusion table
    judge: JudgeInfo | None = None
    has_score: bool = False


class GateResult(msgspec.Struct):
    name: str
    status: Literal["passed", "failed", "warned", "skipped"]
    detail: str
    rule: str | None = None
    metric: str | None = None
    drop_unchecked: str | None = None  # why its `max_drop` or `max_rise` was not checked
    baseline_runs: list[str] = []  # with `against`, the names of the runs that it used
    values: list[str | None] = []  # with `by`, the first few in which it does not hold, the worst first
    # Of the place that comes closest to the limit, or misses it by most.
    figure: float | None = None
    limit: float | None = None
    baseline: float | None = None


def all_hold(gates: list[GateResult]) -> bool:
    return all(gate.status != "failed" for gate in gates)


class InputInfo(msgspec.Struct):
    file: str
    size: int
    version: str


class Manifest(msgspec.Struct, kw_only=True):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    name: str
    started_at: datetime
    finished_at: datetime
    rows: int
    filtered: int
    parts: int
    outcomes: dict[str, int]
    gates: list[GateResult]
    baseline: str | None
    rules: list[RuleInfo]
    segments: dict[str, str]  # as the suite names each, and its column in the results
    correctors: dict[str, str]
    cases_repeat: bool
    has_ids: bool  # false when every id is a file and a line
    columns: list[KeptColumn]
    suite_hash: str
    suite: dict[str, Any]
    inputs: list[InputInfo]
    versions: dict[str, str]
    show: dict[str, str] = {}  # as the suite names each, and its column in the results
    metrics: dict[str, str] = {}
    duplicates: int = 0
    joined: int = 0  # records that became part of another's row
    grown_files: list[str] = []  # they were scored only as far as they went when the run began
    skipped_files: dict[str, str] = {}  # by label, why a file or a folder was left out
    empty_files: list[str] = []  # they hold no record
    store: StoreLevel = "all"
    only_in_failing_rows: list[str] = []  # the columns that `store` emptied in the rows that passed
    # Counted before `store` dropped what they are counted from.
    corrector_figures: dict[str, dict[str, Any]] | None = None
    repeat_figures: dict[str, Any] | None = None
    # Files that are to replace others get names of their own, so that writing `run.json` switches to them at once.
    part_prefix: str = "part"
    figures_suffix: str = ""
    is_dated: bool = False  # `as_of` was given, or is that of a `day=` folder
    # Hashes by which `--each` tells whether to score a day again, and whether to apply its gates again.
    scoring_hash: str | None = None
    gates_hash: str | None = None
    # A run of format 1 has neither of these.
    as_of: datetime | None = None
    contents: str | None = None  # a hash of what the input and the expectations held

    def keeps(self, level: StoreLevel) -> bool:
        """Whether the run still holds all that this level keeps."""
        levels = get_args(StoreLevel)
        return levels.index(self.store) <= levels.index(level)

    def has_inputs_of(self, other: "Manifest") -> bool:
        """Whether both runs read the same bytes. Without hashes, that is known only of untouched files."""
        if self.contents and other.contents:
            return self.contents == other.contents
        return self.inputs == other.inputs

    def samples(self) -> dict[str, float]:
        """For each judge rule that sees only a sample, its share of the rows."""
        shares = {
            rule.name: written.get("sample", 1)
            for rule, written in zip(self.rules, self.suite["rules"], strict=True)
            if rule.judge
        }
        return {name: share for name, share in shares.items() if share < 1}

    def result_columns(self) -> list[str]:
        """The columns that evalbatch gives every row, in order. The kept `columns` follow them."""
        verdicts = [verdict_column(rule.name) for rule in self.rules]
        scores = [score_column(rule.name) for rule in self.rules if rule.has_score]
        totals = ["points", "max_points", "passed"]
        return ["id", "case_id", "reply", "outcome", *verdicts, *scores, *totals, "source_file", "source_line"]

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


@dataclass(frozen=True)
class StoredRun:
    """The files of a run in an object store are fetched when they are first asked for."""

    path: Address
    manifest: Manifest

    @property
    def name(self) -> str:
        return self.path.resolve().name

    def file(self, name: str) -> Path:
        """`TALLIES` or `METRICS`, on disk."""
        name = self.name_of(name)
        if isinstance(self.path, Path):
            return self.path / name
        if not (self._copy / name).exists():
            self._fetch(name, self._copy / name)
        return self._copy / name

    def folder(self, name: str) -> Path:
        """One of the `ROW_FOLDERS`, on disk. Of its files, those that match `part_pattern` are the run's."""
        self.require("verdicts", "rows")
        if isinstance(self.path, Path):
            return self.path / name
        if not (self._copy / name).exists():
            parts = [part for part in sizes_below(self.path / name) if fnmatchcase(part, self.part_pattern)]
            if not parts or (name != "rejects" and len(parts) != self.manifest.parts):
                raise _damaged(self, name)
            coming = self._copy / f"{name}.coming"
            with ThreadPoolExecutor(TRANSFERS) as pool:
                list(pool.map(lambda part: self._fetch(f"{name}/{part}", coming / part), parts))
            coming.rename(self._copy / name)
        return self._copy / name

    def drop_downloads(self) -> None:
        if isinstance(self.path, Url):
            shutil.rmtree(self._copy, ignore_errors=True)

    @property
    def _copy(self) -> Path:
        return downloads_folder() / data_hash([self.path, self.manifest.finished_at, self.manifest.part_prefix])

    def _fetch(self, name: str, copy: Path) -> None:
        if not download(f"{self.path}/{name}", copy):
            raise EvalbatchError(f"{self.path} is damaged: it lacks {name}. Restore it, or score the input again.")

    def name_of(self, figures: str) -> str:
        """What this run calls its `TALLIES` or its `METRICS`."""
        return figures.replace(".", f"{self.manifest.figures_suffix}.")

    def owns(self, name: str) -> bool:
        """Whether the file of this name inside the run's folder is one of its own Parquet files."""
        figures = [TALLIES, METRICS] if self.manifest.metrics else [TALLIES]
        is_part = self.manifest.keeps("verdicts") and fnmatchcase(name, f"*/{self.part_pattern}")
        return is_part or name in map(self.name_of, figures)

    @property
    def part_pattern(self) -> str:
        return f"{self.manifest.part_prefix}-*.parquet"

    def parts(self, name: str = "results") -> list[Path]:
        return sorted(self.folder(name).glob(self.part_pattern))

    def require(self, level: StoreLevel, what: str) -> None:
        """Refuses a run that is stored at a lower level than this one, which is the lowest that has `what`."""
        if not self.manifest.keeps(level):
            raise EvalbatchError(f"{self.lacks(what)} Score its input again with `store: {level}`.")

    def lacks(self, what: str) -> str:
        return f"{self.path} is stored at the level `{self.manifest.store}`, which keeps no {what}."


def part_paths(folder: Path) -> list[Path]:
    return sorted(folder.glob("results/*.parquet"))


class _Header(msgspec.Struct):
    format: str
    format_version: int


def _manifest_text(folder: Address) -> bytes | None:
    """None unless the folder holds a run."""
    try:
        content = (folder / MANIFEST).read_bytes()
        return content if msgspec.json.decode(content, type=_Header).format == FORMAT else None
    except (OSError, msgspec.DecodeError):
        return None


def is_run(folder: Address) -> bool:
    return _manifest_text(folder) is not None


def is_unfinished(folder: Address) -> bool:
    """Of a folder that holds no run: whether a job has begun one there."""
    return bool(sizes_below(folder / "results")) if isinstance(folder, Url) else (folder / UNFINISHED).is_dir()


def read_manifest(folder: Address) -> Manifest:
    if (content := _manifest_text(folder)) is None:
        if is_unfinished(folder):
            raise EvalbatchError(
                f"The run in {folder} is not finished. Repeat its `evalbatch run` command to resume it."
            )
        problem = "does not exist" if not folder.exists() else f"has no readable {MANIFEST}"
        raise EvalbatchError(f"{folder} is not a run: it {problem}. Give a folder that `evalbatch run` wrote.")
    return _parse(content, folder)


def _parse(content: bytes, folder: Address) -> Manifest:
    refuse_newer_format(folder, msgspec.json.decode(content, type=_Header).format_version, FORMAT_VERSION)
    try:
        return msgspec.json.decode(content, type=Manifest)
    except msgspec.DecodeError as error:
        raise EvalbatchError(f"{folder / MANIFEST} is damaged: {error}. Score the input again.") from None


def read_run(folder: Address) -> StoredRun:
    return whole(StoredRun(folder, read_manifest(folder)))


def whole(run: StoredRun) -> StoredRun:
    """Refuses a damaged run. In an object store, its files are checked as they are fetched."""
    if isinstance(run.path, Path):
        for name in ["results"] if run.manifest.format_version == 1 else ["results", FAILURES]:
            parts = list((run.path / name).glob(run.part_pattern))
            if len(parts) != run.manifest.parts or not all(map(_ends_as_parquet, parts)):
                raise _damaged(run, name)
    return run


def _damaged(run: StoredRun, name: str) -> EvalbatchError:
    return EvalbatchError(
        f"{run.path} is damaged: {name}/ should hold {run.manifest.parts} whole Parquet file(s)."
        " Restore it, or score the input again."
    )


def _ends_as_parquet(path: Path) -> bool:
    """False for a part that a copy cut short."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4))
        return file.read() == b"PAR1"


def runs_in(parent: Address) -> dict[str, StoredRun | EvalbatchError]:
    """By name, each run in the folder, or why its `run.json` cannot be read. No other file is looked at."""

    def read(folder: Address) -> StoredRun | EvalbatchError | None:
        content = _manifest_text(folder)
        if content is None and not _has_broken_manifest(folder):
            return None
        try:
            return StoredRun(folder, _parse(content, folder) if content else read_manifest(folder))
        except EvalbatchError as error:
            return error

    folders: list[Address] = sorted(parent.iterdir()) if isinstance(parent, Url) or parent.is_dir() else []
    with ThreadPoolExecutor(TRANSFERS) as pool:
        found = pool.map(read, folders) if isinstance(parent, Url) else map(read, folders)
        return {folder.name: run for folder, run in zip(folders, found, strict=True) if run}


def _has_broken_manifest(folder: Address) -> bool:
    """Other tools write a `run.json` too."""
    try:
        return (folder / MANIFEST).is_file() and any(name.startswith("tallies") for name in sizes_below(folder))
    except OSError:  # a neighbour that is not ours to read
        return False


def finished_runs(parent: Address) -> list[StoredRun]:
    """In the order in which they finished."""
    runs = []
    for run in runs_in(parent).values():
        try:
            if isinstance(run, EvalbatchError):
                raise run
            runs.append(whole(run))
        except EvalbatchError as error:
            log.warning(f"Left out a run. {error}")
    return sorted(runs, key=lambda run: run.manifest.finished_at)
