"""A run is plan, score, finish."""

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
import pyarrow

from evalbatch.analysis.database.timeline import parse_time
from evalbatch.arguments import Inputs, Progress, StrPath
from evalbatch.errors import EvalbatchError, UnfinishedError
from evalbatch.hashes import data_hash, text_hash
from evalbatch.reading.runs import Run, RunSource
from evalbatch.runner.baseline import open_baseline
from evalbatch.runner.figures import add_figures
from evalbatch.runner.finish import finish
from evalbatch.runner.kept import needed_for_figures, suite_for_scoring
from evalbatch.runner.left_out import note_files_left_out
from evalbatch.runner.lowering import lower
from evalbatch.runner.resume import score_all
from evalbatch.runner.threads import LocalWorkers
from evalbatch.runner.workers import Job, Workers
from evalbatch.scoring.scorer import Scorer
from evalbatch.sources.files.content_hashes import content_hash, copies_among, grown_files
from evalbatch.sources.files.downloads import downloaded
from evalbatch.sources.files.finding import Found, search_files
from evalbatch.sources.files.input_file import InputFile
from evalbatch.sources.files.slices import BATCH_BYTES, plan_tasks
from evalbatch.sources.formats import NOT_LOGS
from evalbatch.sources.frames import as_input_file, names_files
from evalbatch.store.files import BackgroundSync
from evalbatch.store.manifest import FORMAT_VERSION, StoredRun
from evalbatch.store.workspace import default_folder, publish, refuse_occupied, start_draft, workspace
from evalbatch.suite import Suite, load_suite
from evalbatch.suite.files import load_expectations, search_input
from evalbatch.suite.loader import SuiteSource
from evalbatch.suite.model import StoreLevel
from evalbatch.version import __version__

if TYPE_CHECKING:
    from evalbatch.judge.judging import Judging


def run(
    suite: SuiteSource,
    inputs: Inputs | Any = None,
    *,
    out: StrPath | None = None,
    force: bool = False,
    baseline: RunSource | None = None,
    as_of: str | date | None = None,
    store: StoreLevel | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    batch_bytes: int = BATCH_BYTES,
) -> Run:
    """Score the input, store the run, and apply the gates. A failed gate is not an error: see `Run.assert_gates`.

    `inputs` are paths, or a pandas or Polars frame, an Arrow table or a list of dicts.
    `as_of` is the run's place in time, which is otherwise taken from its rows. `store` takes the place of the suite's.
    """
    started_at = datetime.now(UTC)
    suite = load_suite(suite)
    level = store or suite.store
    folder = None if out is None else Path(out)
    if folder:
        refuse_occupied(folder, force)
    stated_time = None if as_of is None else parse_time(as_of)
    before = open_baseline(baseline)
    judges = _judges(suite)
    if suite.input.format not in NOT_LOGS:
        batch_bytes += batch_bytes // 4  # most of a log's record is dropped as soon as it is read

    with _files(suite, inputs, scheduler) as (files, skipped), _resumable(), ExitStack() as stack:
        expected, also_skipped = search_files(suite.expectations.path if suite.expectations else [], suite.folder)
        scorer = Scorer(suite_for_scoring(suite, level), load_expectations(suite))
        syncing = stack.enter_context(BackgroundSync())
        workers = stack.enter_context(_workers(scheduler, syncing))
        readable = stack.enter_context(
            downloaded(files, (workers.map, folder or Path("runs/x")) if scheduler else None)
        )
        # Before any record is read: only a hash from then can tell a file that grew from one that was replaced.
        hashes = list(workers.map(content_hash, readable))
        copies = copies_among(readable, hashes)
        scored = {file: content for file, content in zip(readable, hashes, strict=True) if file not in copies}
        contents = data_hash([sorted(scored.values()), sorted(map(content_hash, expected))])
        fingerprint = _fingerprint(scorer.suite, batch_bytes, [*files, *expected], contents)

        tasks = plan_tasks(list(scored), batch_bytes, workers.map)
        target = folder or default_folder(suite.name, fingerprint)
        is_new = not (folder and folder.exists())
        ledger = stack.enter_context(workspace(target, fingerprint, force, remove_if_refused=is_new))

        job = Job(scorer.suite.definition, suite.folder.resolve(), ledger, batch_bytes)
        parts = score_all(job, scorer, tasks, workers, progress)
        grown = grown_files(files, hashes)

        draft = start_draft(ledger, parts)
        manifest = finish(draft, suite, scorer, files, started_at, judges, progress)
        manifest.contents, manifest.as_of = contents, stated_time
        manifest.grown_files = [file.label for file in grown]
        note_files_left_out(StoredRun(draft, manifest), suite, [*readable, *expected], copies, skipped | also_skipped)
        add_figures(StoredRun(draft, manifest), suite, target, before)
        manifest = lower(StoredRun(draft, manifest), level, draft)
        syncing.wait()
        publish(draft, target, manifest)
    return Run(StoredRun(target, manifest))


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnfinishedError(
            f"The run could not be written: {error}. Make room or mend that; the same command resumes it."
        ) from None


@contextmanager
def _files(suite: Suite, inputs: Any, scheduler: str | None) -> Iterator[Found]:
    inputs = list(inputs) if isinstance(inputs, Iterator) else inputs  # such as `Path.glob` gives
    if inputs is None or names_files(inputs):
        yield search_input(suite, inputs)
    elif scheduler:
        raise EvalbatchError(
            "A cluster's workers cannot see a frame. Save it where they can read it, and give the path."
        )
    else:
        with as_input_file(inputs) as file:
            yield Found([file], {})


def _judges(suite: Suite) -> "Judging | None":
    if suite.rules[-1].check.is_code:
        return None
    from evalbatch.judge.judging import Judging

    return Judging(suite)


def _workers(scheduler: str | None, syncing: BackgroundSync) -> AbstractContextManager[Workers]:
    if scheduler is None:
        return nullcontext(LocalWorkers(syncing))
    from evalbatch.runner.cluster import cluster_workers

    return cluster_workers(scheduler)


def _fingerprint(suite: Suite, batch_bytes: int, files: list[InputFile], contents: str) -> str:
    """Of all that the scored parts depend on. Metrics and gates come after them, so mending one resumes the run."""
    scoring = {key: block for key, block in suite.stored_definition.items() if key not in ("metrics", "gates")}
    rule_files = [text_hash(path) for path in suite.files()]
    # Nothing can tell whether the values that a notebook's function uses have changed, so it never resumes.
    functions = uuid.uuid4() if suite.holds_functions else None
    # The engines have a say in where one batch ends and the next begins.
    versions = [__version__, FORMAT_VERSION, pl.__version__, pyarrow.__version__]
    return data_hash(
        [versions, batch_bytes, scoring, needed_for_figures(suite), rule_files, functions, files, contents]
    )
