"""Counts by rule and segment value. A run stores them, so summaries and trends read no rows."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pyarrow.parquet

from evalbatch.errors import EvalbatchError, choices_hint
from evalbatch.store.files import replacing
from evalbatch.store.manifest import Manifest
from evalbatch.values.duck import quote_name, unquoted

# A null `rule` is whole rows, and a null `segment` is all rows.
TALLY_COLUMNS = pl.Schema(
    {
        **dict.fromkeys(("segment", "value", "rule"), pl.String()),
        "position": pl.Int32(),
        **dict.fromkeys(("rows", "passed", "failed", "wrong", "blocked", "no_reply", "not_applicable"), pl.Int64()),
        **dict.fromkeys(("points", "max_points", "pass_rate", "low", "high", "effective_rows"), pl.Float64()),
        "estimated": pl.Boolean(),
    }
)


def segment_value(manifest: Manifest, column: str, held_in: str | None = None) -> str:
    """SQL for a column's value as text. One odd row may change a column's type, and must not rename its values."""
    value = held_in or quote_name(column)
    text, whole_number = f"{value}::varchar", rf"regexp_replace({value}::varchar, '^(-?\d+)\.0$', '\1')"
    if any(each.stored_as == column and each.encoding == "mixed" for each in manifest.columns):
        return unquoted(whole_number)
    return f"if(typeof({value}) in ('DOUBLE', 'FLOAT'), {whole_number}, {text})"


def column_named(manifest: Manifest, name: str) -> str:
    """The column of the results that a user asks to split by."""
    columns = [column.stored_as for column in manifest.columns] + ["outcome", "source_file", "case_id", "id"]
    columns = [column for column in columns if column not in manifest.only_in_failing_rows]
    if name not in columns and name not in manifest.segments:
        level = "" if manifest.keeps("all") else f" It is stored at the level `{manifest.store}`."
        hint = choices_hint(name, columns, "columns")
        raise EvalbatchError(f"The run has no column '{name}' to split by.{level} {hint}")
    return manifest.segments.get(name, name)


def write_tallies(batches: Iterable[pl.DataFrame], path: Path) -> None:
    schema = TALLY_COLUMNS.to_frame().to_arrow().schema
    repetitive = [name for name in TALLY_COLUMNS if name != "value"]  # there may be a million different values
    with (
        replacing(path) as temporary,
        pyarrow.OSFile(str(temporary), "w") as file,
        pyarrow.parquet.ParquetWriter(file, schema, write_statistics=["segment"], use_dictionary=repetitive) as writer,
        ThreadPoolExecutor(1) as background,
    ):
        writing = background.submit(lambda: None)
        for batch in batches:  # each is counted while the one before is written
            writing.result()
            if batch.height:
                writing = background.submit(writer.write_table, batch.to_arrow())
        writing.result()
