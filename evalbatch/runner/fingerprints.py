"""Hashes of what a run's work depends on, by which it is resumed, or known to be up to date."""

import uuid
from collections.abc import Iterable

import polars as pl
import pyarrow

from evalbatch.hashes import data_hash, text_hash
from evalbatch.runner.kept import needed_for_figures
from evalbatch.sources.files.content_hashes import content_hash
from evalbatch.sources.files.input_file import InputFile
from evalbatch.store.manifest import FORMAT_VERSION
from evalbatch.suite import Suite
from evalbatch.version import __version__


def hashes_of(files: Iterable[InputFile]) -> list[str]:
    return sorted(map(content_hash, files))


def contents_hash(of_input: Iterable[str], of_expectations: list[str]) -> str:
    return data_hash([sorted(of_input), of_expectations])


def work_fingerprint(suite: Suite, batch_bytes: int, files: list[InputFile], contents: str) -> str:
    """Of all that the scored parts depend on. Metrics and gates come after them, so mending one resumes the run."""
    scoring = {key: block for key, block in suite.stored_definition.items() if key not in ("metrics", "gates")}
    # The engines have a say in where one batch ends and the next begins.
    versions = [__version__, FORMAT_VERSION, pl.__version__, pyarrow.__version__]
    return data_hash([versions, batch_bytes, scoring, needed_for_figures(suite), _code(suite), files, contents])


def scoring_hash(suite: Suite, of_expectations: list[str]) -> str:
    """Of all besides its input that a run's rows and figures depend on."""
    written = suite.stored_definition
    blocks = {key: block for key, block in written.items() if key not in ("description", "store", "gates", "scorecard")}
    blocks["input"] = {key: setting for key, setting in written.get("input", {}).items() if key != "path"}
    blocks["rules"] = [
        {key: option for key, option in rule.items() if key != "description"} for rule in written["rules"]
    ]
    return data_hash([blocks, [text_hash(path) for path in suite.files()], of_expectations])


def _code(suite: Suite) -> list[object]:
    # Nothing can tell whether the values that a notebook's function uses have changed, so it never resumes.
    return [*(text_hash(path) for path in suite.files()), uuid.uuid4() if suite.holds_functions else None]
