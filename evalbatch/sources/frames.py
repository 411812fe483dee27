"""A table from any library, as a Polars frame."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from evalbatch.errors import InputError
from evalbatch.sources.files.input_file import InputFile
from evalbatch.values.column import PACKED, Values
from evalbatch.values.native import EXACT_IN_A_DOUBLE, native
from evalbatch.values.plain import as_json_data

# What results call a frame in `source_file`.
FRAME_LABEL = "frame"


def names_files(inputs: Any) -> bool:
    """Whether this is a path or a list of paths, and not a table."""
    paths = inputs if isinstance(inputs, list | tuple | set) else [inputs]
    return bool(paths) and all(isinstance(each, str | os.PathLike) for each in paths)


def to_polars(table: Any) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        odd = [pl.nth(at) for at, dtype in enumerate(table.collect_schema().dtypes()) if _needs_python(dtype)]
        return table.with_columns(each.map_batches(_packed, PACKED, is_elementwise=True) for each in odd)
    if hasattr(table, "reset_index") and hasattr(table, "columns"):
        return _from_pandas(table)
    if hasattr(table, "column_names") and hasattr(table, "itercolumns"):
        return _frame_of(map(_typed_column, table.column_names, table.itercolumns()))
    if hasattr(table, "__arrow_c_stream__") and not hasattr(table, "dtype"):
        return to_polars(pl.DataFrame(table))
    if isinstance(table, Iterable) and not isinstance(table, str | Mapping):
        records = list(table)
        if all(isinstance(record, Mapping) for record in records):
            names = dict.fromkeys(name for record in records for name in record)
            return _frame_of(_column(str(name), [record.get(name) for record in records]) for name in names)
    raise InputError(
        f"This {type(table).__name__} cannot be scored. Give a pandas or Polars frame, an Arrow table or a list of"
        ' dicts such as {"reply": "Hello"}.'
    )


def _from_pandas(frame: Any) -> pl.DataFrame:
    # A named index, as after `set_index("id")`, is one of the user's columns.
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    return _frame_of(_from_pandas_column(str(name), column) for name, column in frame.items())


def _from_pandas_column(name: str, column: Any) -> pl.Series:
    kind = getattr(column.dtype, "categories", column).dtype.name
    if kind.startswith(("interval", "period")):
        # As pandas prints them, such as (0, 10] from `cut` and 2026-03. Arrow would give their inner numbers.
        return _column(name, column.map(str, na_action="ignore").tolist())
    if kind == "object":
        return _column(name, column.tolist())
    series = _typed_column(name, column)
    # One null makes pandas hold whole numbers as floats.
    if kind == "float64" and series.dtype == pl.Float64 and series.has_nulls():
        are_whole = (series == series.floor()).all() and (series.abs() < EXACT_IN_A_DOUBLE).all()
        return series.cast(pl.Int64) if are_whole else series
    return series


def _typed_column(name: str, column: Any) -> pl.Series:
    """From a column of pandas or Arrow."""
    with suppress(ValueError, TypeError, NotImplementedError, pl.exceptions.PolarsError):
        series = pl.Series(name, column)
        if not _needs_python(series.dtype):
            return series
    # Polars lacks some of their types, such as sparse numbers and times at +05:30.
    return _column(name, column.to_pylist() if hasattr(column, "to_pylist") else column.tolist())


def _needs_python(dtype: pl.DataType) -> bool:
    """Parquet can hold neither a Python object nor a struct with no fields."""
    return dtype == pl.Object or "Struct({})" in str(dtype)


def _packed(series: pl.Series) -> pl.Series:
    return Values.of(_column(series.name, series.to_list())).pack(series.name)


def _frame_of(columns: Iterable[pl.Series]) -> pl.DataFrame:
    by_name: dict[str, pl.Series] = {}
    for series in columns:
        if series.name in by_name:
            raise InputError(f"The frame has two columns named '{series.name}'. Rename one.")
        by_name[series.name] = series
    return pl.DataFrame(by_name)


def _column(name: str, items: Sequence[Any]) -> pl.Series:
    """Each value keeps its own type and keys, as in a JSONL file. Polars would make them all alike."""
    try:
        values = Values.from_python(item if type(item) is str else as_json_data(item) for item in items)
    except (TypeError, UnicodeError) as error:
        raise InputError(f"The column '{name}' cannot be scored: {error}.") from None
    typed = native(values)
    return values.pack(name) if typed is None else typed.alias(name)


@contextmanager
def as_input_file(table: Any) -> Iterator[InputFile]:
    """The table in a temporary file, so that it is scored just as a file is."""
    frame = to_polars(table).lazy()
    if not frame.collect_schema():
        raise InputError("The frame is empty, so there is nothing to score.")
    with tempfile.TemporaryDirectory(prefix="evalbatch-") as folder:
        frame.sink_parquet(path := Path(folder, "frame.parquet"), compression="snappy")
        with path.open("rb") as content:
            version = hashlib.file_digest(content, "sha256").hexdigest()[:16]
        yield InputFile(str(path), FRAME_LABEL, path.stat().st_size, version, file_type="parquet")
