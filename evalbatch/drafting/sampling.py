"""Reads the start of an export, as `run` would read it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import polars as pl
import pydantic_core

from evalbatch.drafting.fields import Field, roles_in, share_of_ids
from evalbatch.errors import EvalbatchError, InputError
from evalbatch.logs.formats import FORMATS, recognise_format
from evalbatch.logs.parsed import dig
from evalbatch.sources.files.input_file import InputFile
from evalbatch.sources.files.json_cursor import end_of_value
from evalbatch.sources.files.lines import few_at_a_time
from evalbatch.sources.files.pandas_json import likely_orient
from evalbatch.sources.files.pieces import Columns, Lines, Piece
from evalbatch.sources.files.slices import plan_tasks, read_task
from evalbatch.sources.table import to_table
from evalbatch.suite import Suite, load_suite
from evalbatch.suite.files import header_names, input_files
from evalbatch.values import exact
from evalbatch.values.column import Values

# The keys under a suite's `input`.
Settings = dict[str, Any]
Record = dict[str, Any]

SAMPLE_ROWS = 1000
_SAMPLE_FILES = 50
SAMPLE_BYTES = 16 * 2**20
_STEP_BYTES = 2**20
_SURVEYED_BYTES = 4 * 2**20
_NEVER_CUT = 2**60


@dataclass(frozen=True)
class Sample:
    pieces: list[Piece]
    is_whole: bool


def trial_suite(settings: Settings, show: Sequence[str] = ()) -> Suite:
    return load_suite({"input": settings, "show": list(show), "rules": [{"name": "any", "check": "json"}]})


def read_sample(suite: Suite, files: list[InputFile], size: int = SAMPLE_BYTES) -> Sample:
    """The start of each of some files, spread over all of them."""
    files = [file for file in files if file.size] or files  # `run` warns of the empty ones
    chosen = files[:: (len(files) - 1) // _SAMPLE_FILES + 1]
    pieces: list[Piece] = []
    is_whole = len(chosen) == len(files)
    for place, file in enumerate(chosen):
        share, taken = size // (len(chosen) - place), 0
        task = [part for task in plan_tasks([file], _NEVER_CUT) for part in task]
        for batch in read_task(task, _STEP_BYTES, header_names(suite)):
            if taken > max(share, 0):
                is_whole = False
                break
            pieces += batch
            taken += sum(piece.size for piece in batch)
        size -= taken
    return Sample([piece for piece in pieces if piece.rows], is_whole)


@dataclass(frozen=True)
class Documents:
    """Some of what the files hold, before any format is applied."""

    records: list[Record]
    file: InputFile  # the largest
    pieces: list[Piece]
    has_one_a_file: bool = True
    are_cut: bool = False  # whether they are only the start of documents too large to read here

    @property
    def is_lone(self) -> bool:
        """Whether there is just one JSON document, which is more often a wrapper than a record."""
        return len(self.records) == 1 and self.file.is_json and not self.file.records


def read_documents(given: Settings, patterns: list[str]) -> Documents:
    # This refuses a misspelt format or role.
    trial_suite({"format": "messages"} | {key: given[key] for key in ("format", "roles") if key in given})
    suite = trial_suite({key: given[key] for key in ("records", "file_type") if key in given})
    files = input_files(suite, patterns)
    documents = _documents(suite, files, patterns)
    if documents.file.kind in ("csv", "xlsx") and "reply" not in given and _has_no_header(documents.records):
        raise InputError(
            f"{documents.file.label} has no header: its first row holds values, and not the names of its columns."
            " Add a first row that names them, such as `prompt,reply`. If that is its header, pass --reply."
        )
    may_be_frames = documents.file.is_json and documents.has_one_a_file and not given.keys() & {"records", "file_type"}
    if may_be_frames and all(_is_labelled_frame(each, documents.are_cut) for each in documents.records):
        return read_documents(given | {"file_type": f"pandas{_packing(documents.file)}"}, patterns)
    # A tool's folder also holds manifests and scores, which may well outnumber its calls.
    log_format = recognise_format({key for record in documents.records for key in record})
    if log_format and (skip := FORMATS[log_format].not_replies):
        kept = [file for file in files if not re.search(skip, f"/{file.label}")]
        if 0 < len(kept) < len(files):
            return _documents(suite, kept, patterns)
    return documents


def _has_no_header(records: list[Record]) -> bool:
    """Whether most of the names are numbers, times or sentences, or stand again among their own values."""
    names = list(records[0])
    if names == [str(place) for place in range(len(names))]:
        return False  # as pandas numbers its columns
    like_values = [name for name in names if _is_like_a_value(name, [str(record.get(name)) for record in records])]
    # A form has its questions for a header, so they count only beside some other value.
    questions = [name for name in names if name.endswith("?")]
    is_mostly_values = len({*like_values, *questions}) * 2 >= len(names) and set(like_values) - set(questions)
    return bool(is_mostly_values) and not any(name.lower() in ("reply", "response") for name in names)


def _is_like_a_value(name: str, values: list[str]) -> bool:
    is_a_sentence = len(name.split()) > (3 if name.endswith((".", "!")) else 7) or name.endswith(("。", "}", "}]"))
    recurs = re.sub(r"\d+", "0", name) in {re.sub(r"\d+", "0", value[:100]) for value in values}
    return is_a_sentence or recurs or not Field(name, (name,), [name]).is_text


def _is_labelled_frame(document: Record, is_cut: bool) -> bool:
    """Only the meaning of its keys tells pandas' columns with words for labels from one nested record."""
    columns = list(document.values())
    if not columns or not all(isinstance(column, dict) for column in columns):
        return False
    labels = list(columns[0])
    whole_columns = columns[:-1] if is_cut else columns
    if len(labels) < 2 or any(list(column) != labels for column in whole_columns):
        return False
    has_texts = any(isinstance(dig(column, labels[0]), str) for column in columns)
    return has_texts and share_of_ids(labels) > max(share_of_ids(document), 0.5)


def _documents(suite: Suite, files: list[InputFile], patterns: list[str]) -> Documents:
    largest = max(files, key=lambda file: file.size)
    if not suite.input.records and (start := _start_of_large_document(largest)):
        return Documents([start], largest, [], are_cut=True)

    records: list[Record] = []
    pieces = read_sample(suite, files, _SURVEYED_BYTES).pieces
    step = sum(piece.rows for piece in pieces) // SAMPLE_ROWS | 1  # odd, since rows often alternate
    for piece in pieces:
        if isinstance(piece, Columns):
            columns = python_columns(piece.columns, piece.origin["problem"].is_null().arg_true().gather_every(step))
            records += [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    lines = [line for piece in pieces if isinstance(piece, Lines) and not piece.problem for line in _lines_of(piece)]
    parsed = [exact.parse_or(line, None) for line in lines[::step]]
    records += [each for each in parsed if isinstance(each, dict)]
    records += [{"messages": each} for each in parsed if isinstance(each, list) and any(roles_in(each))]
    if not records:
        raise InputError(f"No readable record in {', '.join(patterns)}: {_why_unreadable(largest, pieces, patterns)}")
    return Documents(records, largest, pieces, has_one_a_file=len(records) <= len(files))


def _lines_of(piece: Lines) -> list[str]:
    return [line.decode("utf-8-sig", "replace") for lines, _ in few_at_a_time(piece) for line in lines if line.strip()]


def _why_unreadable(file: InputFile, pieces: list[Piece], patterns: list[str]) -> str:
    rejects = to_table(pieces[:1]).origin.drop_nulls("problem") if pieces else pl.DataFrame()
    if rejects.is_empty():
        return "it is empty."
    problem, line = rejects.select("problem", "raw").row(0)
    if re.match(r'\s*"[\[{]', line or "") and exact.parses(line):
        return "its JSON was encoded twice, so that all of it is one string. Decode it once, as `jq -r .` does."
    if exact.parses(line or ""):
        return 'it holds bare values. Save each reply as an object, such as {"reply": "Yes."}.'
    if not file.is_json or re.match(r'\s*(?:\{|\[\s*[\[{"])', line or ""):
        return f"{problem}."
    with suppress(EvalbatchError):
        as_csv = read_documents({"file_type": f"csv{_packing(file)}"}, patterns)
        if len(as_csv.records[0]) > 1 and all(len(name.split()) <= 4 for name in as_csv.records[0]):
            return f"it is CSV, which its name does not say. Pass --file-type {as_csv.file.file_type}."
    return (
        "it is plain text, and neither JSON nor CSV with a header."
        " Save each reply as a line of JSON, or as a row of CSV under a header."
    )


def _packing(file: InputFile) -> str:
    return PurePosixPath(file.label).suffix if file.compression else ""


def python_columns(columns: dict[str, pl.Series], rows: pl.Series) -> dict[str, list[Any]]:
    return {name: Values.of(series.gather(rows)).to_python() for name, series in columns.items()}


def _start_of_large_document(file: InputFile) -> Record | None:
    """Reading a large wrapper as one record would take long, and end at the limit on a record."""
    if not file.is_json or file.suffix == ".pandas":
        return None
    with file.open() as stream:
        head = stream.read(SAMPLE_BYTES)
    text = head.decode("utf-8-sig", "ignore").lstrip()
    if len(head) < SAMPLE_BYTES or text[:1] != "{" or end_of_value(text):
        return None
    try:
        start: Record = pydantic_core.from_json(text[:_SURVEYED_BYTES], allow_partial=True)
    except ValueError:
        return None
    # The parser also stops at a broken line, and then has far less than it was given.
    is_cut = len(exact.dump(start)) > _SURVEYED_BYTES // 20
    return start if is_cut and not _is_a_frame(text, start) else None


def _is_a_frame(text: str, start: Record) -> bool:
    """pandas' columns, or its rows, all start with the same key."""
    first_keys = {next(iter(value)) if isinstance(value, dict) else None for value in start.values() if value}
    orient = likely_orient(text[:_SURVEYED_BYTES])
    if orient == "list":
        return all(isinstance(value, list) and not isinstance(dig(value, 0), dict) for value in start.values())
    return orient in ("split", "table") or (orient is not None and len(first_keys) == 1 and None not in first_keys)
