"""Query results as CSV, JSON, JSONL or Parquet, written a batch at a time."""

import itertools
from collections.abc import Collection, Iterable
from typing import IO

import polars as pl
import pyarrow.parquet

from evalbatch.render.escaping import visible
from evalbatch.store.spreadsheet import csv_text
from evalbatch.values.column import json_objects


def _json_lines(frame: pl.DataFrame, json_columns: Collection[str]) -> pl.Series:
    # JSON lets these controls stand unescaped, and terminals act on them.
    return json_objects(frame, json_columns).str.replace_many(
        {chr(code): f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}
    )


def write_table(
    batches: Iterable[pl.DataFrame], form: str, sink: IO[bytes], json_columns: Collection[str], escape: bool
) -> None:
    if form == "parquet":
        _write_parquet(batches, sink)
    elif form == "csv":
        texts = (csv_text(batch, header=place == 0, escape=escape) for place, batch in enumerate(batches))
        # A terminal acts on control characters. A file or a pipe gets the data as it is.
        sink.writelines((visible(text, keep="\n") if sink.isatty() else text).encode() for text in texts)
    elif form == "jsonl":
        sink.writelines(
            (_json_lines(batch, json_columns) + "\n").str.join().item().encode() for batch in batches if batch.height
        )
    else:
        _write_array((_json_lines(batch, json_columns) for batch in batches if batch.height), sink)


def _write_array(batches: Iterable[pl.Series], sink: IO[bytes]) -> None:
    begun = False
    for objects in batches:
        sink.write(((",\n" if begun else "[\n") + objects.str.join(",\n").item()).encode())
        begun = True
    sink.write(b"\n]\n" if begun else b"[]\n")


def _write_parquet(batches: Iterable[pl.DataFrame], sink: IO[bytes]) -> None:
    tables = (batch.to_arrow() for batch in batches)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(sink, first.schema, compression="zstd") as writer:
        for table in itertools.chain([first], tables):
            if table.num_rows:
                writer.write_table(table)
