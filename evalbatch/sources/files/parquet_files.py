"""Reads Parquet a few rows at a time, however large its row groups are."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl
import pyarrow
import pyarrow.parquet

from evalbatch.errors import InputError, first_line
from evalbatch.sources.files.input_file import InputFile
from evalbatch.sources.files.pieces import Columns, origin_of, refuse_repeated_names
from evalbatch.values.column import Kind, Values
from evalbatch.values.decode import Decoded
from evalbatch.values.duck import quote_name, quote_text, row_engine

_PROBE_ROWS = 64
_MIN_ROW_BYTES = 128
# Arrow grows a column by copying it, which costs little only while it is small.
_STEP_BYTES = 2**20
_MAX_STEP_ROWS = 4096
_VARIANT = re.compile(r"\bVARIANT\b")
_UNUSUAL_TYPE = re.compile("extension|decimal256|tz=")


@contextmanager
def _opened(file: InputFile) -> Iterator[Any]:
    with file.open() as stream:
        try:
            source = stream if file.is_remote else file.path
            # Spark's times would wrap round as nanoseconds.
            options = {"buffer_size": 2**20, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
            with pyarrow.parquet.ParquetFile(source, **options) as parquet:
                yield parquet
        except (pyarrow.ArrowException, pl.exceptions.PolarsError, OSError) as error:
            raise InputError(
                f"{file.label} is cut off or is not Parquet ({first_line(error)}). Export it again."
            ) from None


def row_groups(file: InputFile) -> list[tuple[int, int]]:
    """Each row group's rows, and about how many bytes one of them takes in memory."""
    with _opened(file) as parquet:
        groups = [parquet.metadata.row_group(place) for place in range(parquet.num_row_groups)]
        # Dictionary encoding hides how large repeated values are, so some are measured.
        probe = (
            next(parquet.iter_batches(_PROBE_ROWS, use_threads=False), None)
            if parquet.metadata.num_rows > _PROBE_ROWS
            else None
        )
        least = max(_MIN_ROW_BYTES, probe.nbytes // probe.num_rows * 3 // 4 if probe else 0)
        return [(group.num_rows, max(least, group.total_byte_size // max(group.num_rows, 1))) for group in groups]


def read_group(file: InputFile, group: int, first_row: int, row_bytes: int, batch_bytes: int) -> Iterator[Columns]:
    """In pieces of at most about `batch_bytes`, as measured: `row_bytes` is only a guess."""
    step_rows = min(max(1, min(_STEP_BYTES, batch_bytes) // row_bytes), _MAX_STEP_ROWS)
    with _opened(file) as parquet:
        refuse_repeated_names(file, parquet.schema_arrow.names)
        steps = parquet.iter_batches(step_rows, row_groups=[group], use_threads=False)
        variants = _variant_columns(file, parquet)
        while True:
            taken, size = [], 0
            while size < batch_bytes and (step := next(steps, None)) is not None:
                taken.append(step)
                size += max(step.get_total_buffer_size(), step.num_rows * _MIN_ROW_BYTES)
            if not taken:
                return
            table = pyarrow.Table.from_batches(taken)
            rows = pl.int_range(first_row, first_row + table.num_rows, eager=True)
            columns = _columns(table) | _read_variants(file, variants, first_row, table.num_rows)
            yield Columns(file, origin_of(file.label, rows), columns, size)
            first_row += table.num_rows


def _variant_columns(file: InputFile, parquet: Any) -> list[str]:
    """Those that are or hold a VARIANT, of which PyArrow gives only the bytes that it is stored as."""
    if "(Variant(" not in str(parquet.schema):
        return []
    if file.is_remote:
        raise InputError(f"{file.label} has a VARIANT column, which can be read only from a local file. Download it.")
    with row_engine().cursor() as cursor:
        table = cursor.sql(f"from {_in_duckdb(file)}")
        return [name for name, kind in zip(table.columns, table.types, strict=True) if _VARIANT.search(str(kind))]


def _read_variants(file: InputFile, names: list[str], first_row: int, rows: int) -> dict[str, pl.Series]:
    if not names:
        return {}
    as_json = ", ".join(f"to_json({quote_name(name)})::varchar" for name in names)
    these = f"file_row_number between {first_row - 1} and {first_row + rows - 2}"
    with row_engine().cursor() as cursor:
        texts = pl.DataFrame(cursor.sql(f"select {as_json} from {_in_duckdb(file)} where {these}"))
    return {name: Decoded(series).root.without_nulls().pack() for name, series in zip(names, texts, strict=True)}


def _in_duckdb(file: InputFile) -> str:
    return f"read_parquet({quote_text(glob.escape(file.location))}, hive_partitioning = false)"


def _columns(table: pyarrow.Table) -> dict[str, pl.Series]:
    columns = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        unusual = _UNUSUAL_TYPE.search(str(field.type))
        series = pl.Series(_usable(column.combine_chunks()) if unusual else column)
        if pyarrow.types.is_decimal256(field.type):
            series = Values.all_of(Kind.NUMBER, series).pack()
        columns[field.name.replace("\0", "\\0")] = series
    return columns


def _usable(array: pyarrow.Array) -> pyarrow.Array:
    """In the nearest type that Polars and DuckDB both have, at any depth."""
    kind, types = array.type, pyarrow.types
    if kind == pyarrow.uuid():
        return pyarrow.array([value and str(value) for value in array.to_pylist()], pyarrow.string())
    if isinstance(array, pyarrow.ExtensionArray):
        return _usable(array.storage)
    if types.is_decimal256(kind):
        return array.cast(pyarrow.string())
    if types.is_timestamp(kind) and kind.tz:
        return array.cast(pyarrow.timestamp(kind.unit, "UTC"))
    if types.is_struct(kind):
        return pyarrow.StructArray.from_arrays(list(map(_usable, array.flatten())), kind.names, mask=array.is_null())
    if types.is_map(kind):
        return pyarrow.MapArray.from_arrays(
            array.offsets, _usable(array.keys), _usable(array.items), mask=array.is_null()
        )
    if types.is_fixed_size_list(kind):
        return _usable(array.cast(pyarrow.list_(kind.value_type)))
    if types.is_list(kind) or types.is_large_list(kind):
        return type(array).from_arrays(array.offsets, _usable(array.values), mask=array.is_null())
    return array
