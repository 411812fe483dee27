"""Streams a query's result to a file or to stdout, so that its size does not matter."""

from pathlib import Path
from typing import IO

import polars as pl

from evalbatch.analysis.database.connection import Database
from evalbatch.arguments import StrPath
from evalbatch.errors import EvalbatchError
from evalbatch.reading.runs import Runs, open_runs
from evalbatch.render.tables import write_table
from evalbatch.store.addresses import address_of
from evalbatch.store.files import replacing
from evalbatch.store.manifest import StoredRun
from evalbatch.store.workspace import refuse_to_damage

_FORMS = {".parquet": "parquet", ".csv": "csv", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}


def export(query: str, runs: Runs = None, *, out: StrPath, form: str | None = None, escape: bool = True) -> None:
    """The file appears only once it is whole. `escape` keeps a spreadsheet from running CSV text as a formula."""
    path = address_of(out)
    if (form := form or _FORMS.get(Path(path).suffix.lower())) not in _FORMS.values():
        raise EvalbatchError(
            f"Cannot tell what to write to {path}. End its name with one of {', '.join(_FORMS)}, or give --format."
        )
    stored = open_runs(runs)
    refuse_to_damage(path, stored)
    with replacing(path) as temporary, temporary.open("wb") as sink:
        _write(sink, query, stored, str(form), escape)


def print_to(sink: IO[bytes], query: str, runs: Runs, form: str, escape: bool) -> None:
    _write(sink, query, open_runs(runs), form, escape)


def _write(sink: IO[bytes], query: str, runs: list[StoredRun], form: str, escape: bool) -> None:
    if form == "parquet" and sink.isatty():
        raise EvalbatchError("Parquet is not for the terminal. Add --out FILE.")
    with Database(runs, bounded=False) as database:
        relation = database.relation(database.users_query(query), nested_as_json=form != "parquet")
        json_columns = [
            name for name, kind in zip(relation.columns, relation.types, strict=True) if str(kind) == "JSON"
        ]
        write_table(database.batches(relation), form, sink, json_columns, escape)


def first_rows(query: str, runs: Runs, count: int) -> pl.DataFrame:
    with Database(open_runs(runs), bounded=False) as database:
        relation = database.relation(database.users_query(query), nested_as_json=True)
        return pl.concat(list(database.batches(relation.limit(count))))
