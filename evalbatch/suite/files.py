"""Finds and loads the files that a suite names."""

from pathlib import Path

from evalbatch.arguments import Inputs, as_patterns
from evalbatch.errors import EvalbatchError
from evalbatch.sources.expectations import Expectations, read_keyed
from evalbatch.sources.files.finding import Found, search_files
from evalbatch.sources.files.input_file import InputFile
from evalbatch.suite.model import Suite


def input_files(suite: Suite, inputs: Inputs | None) -> list[InputFile]:
    return search_input(suite, inputs).files


def search_input(suite: Suite, inputs: Inputs | None) -> Found:
    given = as_patterns(inputs)
    if not given and not suite.input.path:
        raise EvalbatchError("There is no input: name a file after the suite, or set `input.path` in it.")
    named = [
        *(suite.expectations.path if suite.expectations else ()),
        *(suite.generate.cases if suite.generate else ()),
    ]
    skip = suite.input.log_format.not_replies if suite.input.log_format else None
    not_input = [*suite.files(), *(suite.folder / path for path in named)]
    return search_files(
        given or suite.input.path,
        Path() if given else suite.folder,
        skip=skip,
        others=not_input,
        file_type=suite.input.file_type,
        records=suite.input.records,
        default_records=suite.input.records_path,
    )


def search_expectations(suite: Suite) -> Found:
    return search_files(suite.expectations.path if suite.expectations else [], suite.folder)


def load_expectations(suite: Suite) -> Expectations | None:
    if suite.expectations is None:
        return None
    key = suite.expectations_key
    names = [key, *suite.references, *(name.removeprefix("expected_") for name in suite.references)]
    table = read_keyed(suite.expectations.path, suite.folder, "expectations", key, names)
    return Expectations(
        table.find([key])[key].as_key().rechunk(),
        {name: series.rechunk() for name, series in table.columns.items() if name != key},
    )


def header_names(suite: Suite) -> list[str]:
    """The names that a CSV header may mean, whatever its case."""
    named = [
        *suite.references,
        *(suite.input.keep or ()),
        *suite.input.unique_columns,
        *suite.input.optional,
        *input_paths(suite),
        "id",
        "reply",
    ]
    if suite.input.format == "messages":
        named.append(suite.input.messages or "messages")
    if suite.input.group_by:
        named += [suite.input.group_by, "role", "content", "timestamp"]
    return named + [name.removeprefix("input_") for name in named]


def input_paths(suite: Suite) -> list[str]:
    source = suite.input
    return [path for path in (source.id, *(source.reply or ()), source.case, *source.column_paths) if path]
