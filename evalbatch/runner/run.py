"""A run is plan, score, finish."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any

from evalbatch.analysis.database.timeline import parse_time
from evalbatch.arguments import Inputs, Progress, StrPath
from evalbatch.errors import EvalbatchError, UnfinishedError
from evalbatch.logs.formats import NOT_LOGS
from evalbatch.reading.runs import Run, RunSource
from evalbatch.runner.baseline import Neighbours
from evalbatch.runner.figures import add_figures
from evalbatch.runner.fingerprints import contents_hash, hashes_of, scoring_hash, work_fingerprint
from evalbatch.runner.finish import finish
from evalbatch.runner.input_faults import note_files_left_out
from evalbatch.runner.kept import suite_for_scoring
from evalbatch.runner.lowering import lower
from evalbatch.runner.processes import dismiss_workers
from evalbatch.runner.resume import score_all
from evalbatch.runner.threads import local_workers
from evalbatch.runner.workers import Job, Workers
from evalbatch.scoring.scorer import Scorer
from evalbatch.sources.files.content_hashes import content_hash, copies_among, grown_files
from evalbatch.sources.files.downloads import downloaded
from evalbatch.sources.files.finding import Found
from evalbatch.sources.files.slices import BATCH_BYTES, plan_tasks
from evalbatch.sources.frames import as_input_file, names_files
from evalbatch.store.addresses import address_of, on_disk
from evalbatch.store.files import BackgroundSync
from evalbatch.store.manifest import RUNS, StoredRun
from evalbatch.store.workspace import default_folder, publish, refuse_occupied, start_draft, workspace
from evalbatch.suite import Suite, load_suite
from evalbatch.suite.files import load_expectations, search_expectations, search_input
from evalbatch.suite.loader import SuiteSource
from evalbatch.suite.model import StoreLevel

if TYPE_CHECKING:
    from evalbatch.judge.judging import Judging


def run(
    suite: SuiteSource,
    inputs: Inputs | Any = None,
    *,
    out: StrPath | None = None,
    force: bool = False,
    baseline: RunSource | Neighbours | None = None,
    as_of: str | date | None = None,
    store: StoreLevel | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    batch_bytes: int = BATCH_BYTES,
) -> Run:
    """Score the input, store the run, and apply the gates. A failed gate is not an error: see `Run.assert_gates`.

    `inputs` are paths, or a pandas or Polars frame, an Arrow table or a list of dicts.
    `as_of` is the run's place in time, which is otherwise taken from its input.
    `store` takes the place of the suite's.
    """
    started_at = datetime.now(UTC)
    suite = load_suite(suite)
    level = store or suite.store
    folder = None if out is None else address_of(out)
    if folder:
        refuse_occupied(folder, force)
    stated_time = None if as_of is None else parse_time(as_of)
    parent = folder.parent if folder else RUNS
    neighbours = baseline if isinstance(baseline, Neighbours) else Neighbours(parent, suite, baseline)
    judges = _judges(suite)
    if suite.input.format not in NOT_LOGS:
        batch_bytes += batch_bytes // 4  # most of a log's record is dropped as soon as it is read

    with _files(suite, inputs, scheduler) as (files, skipped), _resumable(), ExitStack() as stack:
        expected, also_skipped = search_expectations(suite)
        scorer = Scorer(suite_for_scoring(suite, level), load_expectations(suite))
        syncing = stack.enter_context(BackgroundSync())
        workers = stack.enter_context(_cluster(scheduler) if scheduler else local_workers(scorer, files, syncing))
        readable = stack.enter_context(
            downloaded(files, (workers.map, on_disk(folder or RUNS / "x")) if scheduler else None)
        )
        # Before any record is read: only a hash from then can tell a file that grew from one that was replaced.
        hashes = list(workers.map(content_hash, readable))
        copies = copies_among(readable, hashes)
        scored = {file: content for file, content in zip(readable, hashes, strict=True) if file not in copies}
        expected_hashes = hashes_of(expected)
        contents = contents_hash(scored.values(), expected_hashes)
        fingerprint = work_fingerprint(scorer.suite, batch_bytes, [*files, *expected], contents)

        tasks = plan_tasks(list(scored), batch_bytes, workers.map)
        target = folder or default_folder(suite.name, fingerprint)
        is_new = not (folder and on_disk(folder).exists())
        ledger = stack.enter_context(workspace(target, fingerprint, force, remove_if_refused=is_new))

        job = Job(scorer.suite.definition, suite.folder.resolve(), ledger, batch_bytes)
        parts = score_all(job, scorer, tasks, workers, progress)
        dismiss_workers()
        grown = grown_files(files, hashes)

        draft = start_draft(ledger, parts)
        manifest = finish(draft, suite, scorer, files, started_at, judges, progress)
        manifest.contents, manifest.as_of = contents, stated_time
        manifest.scoring_hash = scoring_hash(suite, expected_hashes)
        manifest.grown_files = [file.label for file in grown]
        note_files_left_out(StoredRun(draft, manifest), suite, [*readable, *expected], copies, skipped | also_skipped)
        add_figures(StoredRun(draft, manifest), suite, files, target, neighbours)
        manifest = lower(StoredRun(draft, manifest), level, draft)
        syncing.wait()
        publish(draft, target, manifest, fingerprint)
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
    if isinstance(inputs, Found):
        yield inputs
    elif inputs is None or names_files(inputs):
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


def _cluster(scheduler: str) -> AbstractContextManager[Workers]:
    from evalbatch.runner.cluster import cluster_workers

    return cluster_workers(scheduler)
