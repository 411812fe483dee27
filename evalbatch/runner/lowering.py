"""Takes a run whose figures are counted down to a level of `store`."""

import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import polars as pl

from evalbatch.analysis.database import format_1
from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.timeline import as_of
from evalbatch.analysis.database.written_rules import as_list, stored_column
from evalbatch.analysis.figures.correctors import corrector_figures
from evalbatch.analysis.figures.repeats import repeat_figures
from evalbatch.analysis.figures.scores import run_scores
from evalbatch.analysis.figures.tallies import write_tallies
from evalbatch.runner.threads import in_threads
from evalbatch.scoring.names import BLOCKED_FROM, HAS_REPLY, ROW_KEY
from evalbatch.store.levels import LONG_TEXTS, failures_without_text, in_failing_rows, rejects_without_text
from evalbatch.store.manifest import FAILURES, FORMAT_VERSION, ROW_FOLDERS, TALLIES, Manifest, StoredRun
from evalbatch.store.parts import PartNumber, scan, write_parquet
from evalbatch.suite.model import StoreLevel


def lower(run: StoredRun, level: StoreLevel, folder: Path) -> Manifest:
    """Writes the rows that the level keeps to `folder`, which may be the run's own, and gives their manifest."""
    if level == "all":
        return run.manifest
    if run.manifest.format_version == 1:
        run = _upgraded(run, folder)
    manifest = _at_level(run, level)
    if level == "counts":
        for path in [path for name in ROW_FOLDERS for path in folder.glob(f"{name}/*")]:
            path.unlink()
        return manifest

    def lower_file(file: tuple[str, Path]) -> None:
        name, path = file
        target = folder / name / path.name
        if level == "verdicts" or (name == "results" and _has_text_of_passing_rows(path, manifest)):
            write_parquet(_lowered(name, scan([path]), manifest), target)
        elif target != path:
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, target)

    in_threads(lower_file, [(name, path) for name in ROW_FOLDERS for path in run.parts(name)])
    return manifest


def _upgraded(run: StoredRun, folder: Path) -> StoredRun:
    """A copy of a run of format 1, with what that format leaves to be worked out from its rows."""
    for number, path in enumerate(run.parts()):
        results, failures = format_1.split(run.manifest, scan([path]).collect(), PartNumber(number, 0).first_key)
        write_parquet(results, folder / "results" / path.name)
        write_parquet(failures, folder / FAILURES / path.name)
    shutil.copytree(run.folder("rejects"), folder / "rejects")
    with Database([]) as database:
        scores = run_scores(database, run)
    write_tallies([scores.tallies.collect()], folder / TALLIES)
    changes = {"format_version": FORMAT_VERSION, "as_of": as_of(run), "cases_repeat": scores.cases_repeat}
    return StoredRun(folder, msgspec.structs.replace(run.manifest, **changes))


def _at_level(run: StoredRun, level: StoreLevel) -> Manifest:
    manifest = msgspec.structs.replace(run.manifest, format_version=FORMAT_VERSION, store=level)
    with Database([run]) as database:
        manifest.corrector_figures = corrector_figures(database, run)
        if level == "counts" and manifest.cases_repeat and (repeats := repeat_figures(database, run)):
            manifest.repeat_figures = msgspec.to_builtins(replace(repeats, flaky_cases=[]))
    segments = set(manifest.segments.values())
    if level == "failures":
        # The confusion table reads a passing row's label from its expected column.
        counted = {*segments, *(rule.expected_column for rule in manifest.rules)}
        texts = {*LONG_TEXTS, *manifest.show.values()} - counted
        columns = ["reply", *(column.stored_as for column in manifest.columns)]
        manifest.only_in_failing_rows = [name for name in columns if name in texts]
    elif level == "verdicts":
        listed = as_list((manifest.suite.get("input") or {}).get("keep"))
        kept = {*segments, *(stored_column(manifest, name) for name in listed)}
        manifest.columns = [column for column in manifest.columns if column.stored_as in kept]
        manifest.show = {name: column for name, column in manifest.show.items() if column in kept}
    else:
        manifest.columns, manifest.show, manifest.parts = [], {}, 0
    return manifest


def _has_text_of_passing_rows(part: Path, manifest: Manifest) -> bool:
    """It seldom has, since `lightened` drops what it can before a part is written."""
    has_text = pl.any_horizontal(pl.col(manifest.only_in_failing_rows).is_not_null())
    return bool(scan([part]).select((has_text & pl.col("passed").fill_null(True)).any()).collect().item())


def _lowered(folder_name: str, table: pl.LazyFrame, manifest: Manifest) -> pl.DataFrame:
    if folder_name == FAILURES:
        return failures_without_text(table.collect())
    if folder_name == "rejects":
        return rejects_without_text(table.collect())
    if manifest.store == "failures":
        rows = table.collect()
        return rows.with_columns(in_failing_rows(rows[name], rows["passed"]) for name in manifest.only_in_failing_rows)
    kept = [*manifest.result_columns(), *(column.stored_as for column in manifest.columns)]
    return table.with_columns(reply=pl.lit(None, pl.String)).select(*kept, BLOCKED_FROM, HAS_REPLY, ROW_KEY).collect()
