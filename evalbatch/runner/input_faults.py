"""What shows only once the whole input has been read: its faults, and the files that gave no rows."""

import logging
from collections.abc import Collection
from pathlib import Path

import polars as pl

from evalbatch.errors import InputError, choices_hint
from evalbatch.logs.formats import recognise_format
from evalbatch.runner.threads import in_threads
from evalbatch.scoring.cannot_fail import checks_whole_replies
from evalbatch.scoring.members import Members
from evalbatch.scoring.names import ColumnNames, Source
from evalbatch.scoring.records import GROUPS_FOUND
from evalbatch.sources.files.input_file import InputFile
from evalbatch.sources.files.slices import holds_records
from evalbatch.sources.files.sorting import NOT_DATA
from evalbatch.store.manifest import StoredRun
from evalbatch.store.parts import Part, scan
from evalbatch.suite import Suite
from evalbatch.suite.files import header_names
from evalbatch.words import first_few, plural

log = logging.getLogger("evalbatch")


def refuse_unusable_input(work: Path, parts: list[Part], suite: Suite, files: list[InputFile]) -> None:
    """A run that scores no row says where the records went."""
    rows = sum(part.receipt.rows for part in parts)
    unreadable = sum(part.receipt.unreadable for part in parts)
    filtered = sum(part.receipt.filtered for part in parts)
    source, labels = suite.input, first_few([file.label for file in files], 3)
    setting = f"`input.format: {source.format}`"
    if not rows and not filtered:
        raise InputError(f"No readable record in {labels}. It is empty.")
    if filtered and rows == unreadable:
        causes = ["did not meet `input.filter`"] if source.filter else []
        causes += [f"held no model call, as read with {setting}"] if source.log_format else []
        where = f"{plural(filtered, 'record')} {' or '.join(causes)}"
        if unreadable:
            where += f", and {unreadable:,} could not be read. The first of those is {_first_reject(work)}"
        raise InputError(f"No row was scored from {labels}: {where}.")
    if rows == unreadable:
        remedy = f" Check that the export is of {setting}." if source.log_format else ""
        raise InputError(f"No readable record in {labels}. The first of {rows:,} is {_first_reject(work)}.{remedy}")
    if unreadable:
        count = f"{unreadable:,} unreadable record(s) count as failed"
        log.warning(f"{count}; the `rejects` view has them. The first is {_first_reject(work)}.")


def _first_reject(work: Path) -> str:
    file, line, _, reason = scan(sorted(work.glob("rejects/*.parquet"))[:1]).head(1).collect().row(0)
    return f"{file}:{line}: {reason}"


def refuse_unknown_columns(names: ColumnNames, found: list[str], excused: Collection[str]) -> None:
    source = names.suite.input
    likely = recognise_format(found) if source.format == "table" else None
    hint = f" This looks like a `{likely}` export: set `input.format: {likely}`." if likely else ""
    names.refuse_unknown(names.required_paths(found), [*found, *excused], hint)
    Members(names).refuse_unknown(found)
    if source.group_by and GROUPS_FOUND not in found:
        columns = choices_hint(source.group_by, [name for name in found if name[0] != "$"], "columns found")
        raise InputError(f"`input.group_by` names '{source.group_by}', and no record has a value there. {columns}")
    if likely == "messages" and "messages" in source.reply_paths and checks_whole_replies(names.suite):
        raise InputError(f"The reply is read from the whole conversation in 'messages'.{hint}")


def refuse_unknown_keys(names: ColumnNames, stored: dict[Source, str], found: list[str]) -> None:
    """With a key that no row has, `input.unique` would quietly keep every copy."""
    settings = names.suite.input
    for name in settings.unique or ():
        source = names.resolve(name)
        has_no_ids = source == ("core", "id") and (settings.id or "id") not in found
        if has_no_ids or (source.origin != "core" and source not in stored):
            hint = choices_hint(name, stored.values(), "columns")
            raise InputError(
                f"`input.unique` names '{name}', and the results have no such column. {hint}"
                " `input.columns` adds others."
            )


def note_files_left_out(
    run: StoredRun, suite: Suite, files: list[InputFile], copies: dict[InputFile, InputFile], skipped: dict[str, str]
) -> None:
    """In the manifest, since a pass rate would not show them. `copies` gives the file that each copy repeats."""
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
