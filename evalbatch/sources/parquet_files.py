"""Reads Parquet a few rows at a time, however large its row groups are."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import polars as pl
import pyarrow
import pyarrow.parquet

from evalbatch.errors import InputError, first_line
from evalbatch.sources.files import InputFile
from evalbatch.sources.pieces import Columns, origin_of, refuse_repeated_names

_PROBE_ROWS = 64
_MIN_ROW_BYTES = 128
# Arrow grows a column by copying it, which costs little only while it is small.
_STEP_BYTES = 2**20


@contextmanager
def _opened(file: InputFile) -> Iterator[Any]:
    with file.open() as stream:
        try:
            source = stream if file.is_remote else file.location
            with pyarrow.parquet.ParquetFile(source, buffer_size=2**20, pre_buffer=False) as parquet:
                yield parquet
        except (pyarrow.ArrowException, pl.exceptions.PolarsError, OSError) as error:
            if "AWS Error" in str(error):
                raise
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
    """A row group in equal pieces, of at most about `batch_bytes`."""
    with _opened(file) as parquet:
        refuse_repeated_names(file, parquet.schema_arrow.names)
        height = parquet.metadata.row_group(group).num_rows
        pieces = max(1, math.ceil(height * row_bytes / batch_bytes))
        steps_a_piece = max(1, min(height * row_bytes // _STEP_BYTES, height) // pieces)
        step_rows = max(1, math.ceil(height / (pieces * steps_a_piece)))
        steps = parquet.iter_batches(step_rows, row_groups=[group], use_threads=False)
        while batches := list(islice(steps, steps_a_piece)):
            table = pyarrow.Table.from_batches(batches)
            rows = pl.int_range(first_row, first_row + table.num_rows, eager=True)
            yield Columns(file, origin_of(file.label, rows), _columns(table), table.nbytes)
            first_row += table.num_rows


def _columns(table: pyarrow.Table) -> dict[str, pl.Series]:
    """In types that Polars and DuckDB both have."""
    arrays = []
    for array in table.columns:
        if str(array.type) == "extension<arrow.uuid>":
            array = pyarrow.array([value and str(value) for value in array.to_pylist()], pyarrow.string())
        elif isinstance(array.type, pyarrow.BaseExtensionType):
            array = array.cast(array.type.storage_type)
        elif pyarrow.types.is_decimal256(array.type):
            array = array.cast(pyarrow.string())
        elif pyarrow.types.is_timestamp(array.type) and array.type.tz:
            array = array.cast(pyarrow.timestamp(array.type.unit, "UTC"))
        arrays.append(array)
    names = [name.replace("\0", "\\0") for name in table.schema.names]
    return pl.DataFrame(pyarrow.table(arrays, names)).to_dict()
