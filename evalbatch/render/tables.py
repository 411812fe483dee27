"""Query results as CSV, JSON, JSONL or Parquet, written a batch at a time."""

import itertools
from collections.abc import Collection, Iterable
from typing import IO

import polars as pl
import pyarrow.parquet

from evalbatch.values.column import json_objects
from evalbatch.values.spreadsheet import csv_text


def _json_lines(frame: pl.DataFrame, json_columns: Collection[str]) -> pl.Series:
    # JSON lets these controls stand unescaped, and terminals act on them.
    return json_objects(frame, json_columns).str.replace_many(
        {chr(code): f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}
    )


def write_table(batches: Iterable[pl.DataFrame], form: str, sink: IO[bytes], json_columns: Collection[str]) -> None:
    if form == "parquet":
        return _write_parquet(batches, sink)
    separator = "[\n" if form == "json" else ""
    for place, batch in enumerate(batches):
        if form == "csv":
            sink.write(csv_text(batch, header=place == 0).encode())
        elif batch.height:
            between = ",\n" if form == "json" else "\n"
            sink.write((separator + _json_lines(batch, json_columns).str.join(between).item()).encode())
            separator = between
    sink.write({"[\n": b"[]\n", ",\n": b"\n]\n", "\n": b"\n", "": b""}[separator])


def _write_parquet(batches: Iterable[pl.DataFrame], sink: IO[bytes]) -> None:
    tables = (batch.to_arrow() for batch in batches)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(sink, first.schema, compression="zstd") as writer:
        for table in itertools.chain([first], tables):
            if table.num_rows:
                writer.write_table(table)
