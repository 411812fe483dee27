"""`run.json`: what a finished run says about itself. Reading it never loads the suite or runs its code."""

import logging
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from evalbatch.errors import EvalbatchError, refuse_newer_format
from evalbatch.scoring.names import score_column, verdict_column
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
RUNS = Path("runs")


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
    drop_unchecked: str | None = None  # why its `max_drop` was compared with nothing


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
    grown_files: list[str] = []  # they were scored only as far as they went when the run began
    store: StoreLevel = "all"
    only_in_failing_rows: list[str] = []  # the columns that `store` emptied in the rows that passed
    # Counted before `store` dropped what they are counted from.
    corrector_figures: dict[str, dict[str, Any]] | None = None
    repeat_figures: dict[str, Any] | None = None
    # Rows that are to replace others get names of their own, so that writing `run.json` switches to them at once.
    part_prefix: str = "part"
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
    path: Path
    manifest: Manifest

    @property
    def name(self) -> str:
        return self.path.resolve().name

    def file(self, name: str) -> Path:
        """`TALLIES` or `METRICS`."""
        return self.path / name

    def folder(self, name: str) -> Path:
        """One of the `ROW_FOLDERS`. Of its files, those that match `part_pattern` are the run's."""
        self.require("verdicts", "rows")
        return self.path / name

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


def is_run(folder: Path) -> bool:
    try:
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=_Header).format == FORMAT
    except (OSError, msgspec.DecodeError):
        return False


def read_manifest(folder: Path) -> Manifest:
    if not is_run(folder):
        if (folder / UNFINISHED).is_dir():
            raise EvalbatchError(
                f"The run in {folder} is not finished. Repeat its `evalbatch run` command to resume it."
            )
        problem = "does not exist" if not folder.exists() else f"has no readable {MANIFEST}"
        raise EvalbatchError(f"{folder} is not a run: it {problem}. Give a folder that `evalbatch run` wrote.")
    content = (folder / MANIFEST).read_bytes()
    refuse_newer_format(folder, msgspec.json.decode(content, type=_Header).format_version, FORMAT_VERSION)
    try:
        return msgspec.json.decode(content, type=Manifest)
    except msgspec.DecodeError as error:
        raise EvalbatchError(f"{folder / MANIFEST} is damaged: {error}. Score the input again.") from None


def read_run(folder: Path) -> StoredRun:
    run = StoredRun(folder, read_manifest(folder))
    for name in ["results"] if run.manifest.format_version == 1 else ["results", FAILURES]:
        parts = list(folder.glob(f"{name}/{run.part_pattern}"))
        if len(parts) != run.manifest.parts or not all(map(_ends_as_parquet, parts)):
            raise EvalbatchError(
                f"{folder} is damaged: {name}/ should hold {run.manifest.parts} whole Parquet file(s)."
                " Restore it, or score the input again."
            )
    return run


def _ends_as_parquet(path: Path) -> bool:
    """False for a part that a copy cut short."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4))
        return file.read() == b"PAR1"


def finished_runs(parent: Path) -> list[StoredRun]:
    """In the order in which they finished."""
    runs = []
    for folder in filter(is_run, parent.iterdir() if parent.is_dir() else ()):
        try:
            runs.append(read_run(folder))
        except EvalbatchError as error:
            log.warning(f"Left out a run. {error}")
    return sorted(runs, key=lambda run: run.manifest.finished_at)
