"""Query results as CSV, JSON, JSONL or Parquet, written a batch at a time."""

import itertools
import re
from collections.abc import Collection, Iterable
from typing import IO

import polars as pl

from evalbatch.values.column import Values

# A spreadsheet runs a cell that starts so. Apostrophes before it count too, so that guarding can be undone.
_FORMULA = r"'*[=+\-@\t\r]"


def guard_formulas(texts: pl.Series) -> pl.Series:
    return texts.str.replace(f"^{_FORMULA}", "'$0")


def unguard_formula(text: str) -> str:
    return text[1:] if re.match(f"'{_FORMULA}", text) else text


def csv_text(frame: pl.DataFrame, header: bool = True) -> str:
    def cells(series: pl.Series) -> pl.Series:
        if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
            return series
        return guard_formulas(Values.of(series).text)

    names = guard_formulas(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame([cells(series).alias(name) for series, name in zip(frame, names, strict=True)]).write_csv(include_header=header)


def json_lines(frame: pl.DataFrame, json_columns: Collection[str] = ()) -> pl.Series:
    """An object for each row. The columns that hold JSON are nested in it, not quoted."""
    keys = Values.of(pl.Series(frame.columns, dtype=pl.String)).to_json()
    members = [
        f"{key}:" + (series if series.name in json_columns else Values.of(series).to_json()).fill_null("null")
        for key, series in zip(keys, frame, strict=True)
    ]
    lines = pl.select("{" + pl.concat_str(map(pl.lit, members), separator=",") + "}").to_series()
    # JSON lets these controls stand unescaped, and terminals act on them.
    return lines.str.replace_many({chr(code): f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)})


def write_table(batches: Iterable[pl.DataFrame], form: str, sink: IO[bytes], json_columns: Collection[str]) -> None:
    if form == "parquet":
        return _write_parquet(batches, sink)
    separator = "[\n" if form == "json" else ""
    for place, batch in enumerate(batches):
        if form == "csv":
            sink.write(csv_text(batch, header=place == 0).encode())
        elif batch.height:
            between = ",\n" if form == "json" else "\n"
            sink.write((separator + json_lines(batch, json_columns).str.join(between).item()).encode())
            separator = between
    sink.write({"[\n": b"[]\n", ",\n": b"\n]\n", "\n": b"\n", "": b""}[separator])


def _write_parquet(batches: Iterable[pl.DataFrame], sink: IO[bytes]) -> None:
    import pyarrow.parquet

    tables = (batch.to_arrow() for batch in batches)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(sink, first.schema, compression="zstd") as writer:
        for table in itertools.chain([first], tables):
            if table.num_rows:
                writer.write_table(table)
