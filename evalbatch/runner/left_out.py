"""Names the files that gave a run no rows, since its pass rate alone would not show them."""

import logging

import polars as pl

from evalbatch.runner.threads import in_threads
from evalbatch.sources.files.input_file import InputFile
from evalbatch.sources.files.slices import holds_records
from evalbatch.sources.files.sorting import NOT_DATA
from evalbatch.store.manifest import StoredRun
from evalbatch.store.parts import scan
from evalbatch.suite import Suite
from evalbatch.suite.files import header_names
from evalbatch.words import first_few, plural

log = logging.getLogger("evalbatch")


def note_files_left_out(
    run: StoredRun, suite: Suite, files: list[InputFile], copies: dict[InputFile, InputFile], skipped: dict[str, str]
) -> None:
    """In the run's manifest. `copies` has each file that was not scored, with the one that it repeats."""
    empty = _empty_among(files, run, suite) if len(files) > 1 else []
    repeated = {copy.label: f"a copy of {original.label}" for copy, original in copies.items()}
    for label in empty:
        repeated.pop(label, None)
    run.manifest.empty_files = empty
    # A summary names only the first few, so markers and notes come last.
    run.manifest.skipped_files = repeated | dict(sorted(skipped.items(), key=lambda item: item[1] == NOT_DATA))
    if empty:
        log.warning(f"No record is in {plural(len(empty), 'input file')}: {first_few(empty, 3)}.")


def _empty_among(files: list[InputFile], run: StoredRun, suite: Suite) -> list[str]:
    """A file with no rows is opened, since its records may have been filtered out or joined to others."""
    with_rows = set(scan(run.parts()).select(pl.col("source_file").unique()).collect(engine="streaming").to_series())
    doubtful, names = [file for file in files if file.label not in with_rows], header_names(suite)
    has_records = in_threads(lambda file: holds_records(file, names), doubtful)
    return [file.label for file, has_any in zip(doubtful, has_records, strict=True) if not has_any]
