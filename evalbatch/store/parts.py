"""The Parquet parts of a run. Each carries a receipt with its counts and its columns."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import polars as pl
import pyarrow.parquet

from evalbatch.scoring.names import BLOCKED_FROM, ROW_KEY, Source
from evalbatch.scoring.scorer import Scored
from evalbatch.scoring.verdicts import FailureSink
from evalbatch.store.columns import KeptColumn, to_stored
from evalbatch.store.files import replacing
from evalbatch.store.manifest import FAILURES

_NEVER_REPEAT = ("id", "case_id", "reply")
_FAILURES_AT_A_TIME = 100_000
_RECEIPT_KEY = "evalbatch.receipt"
_TASK_SHIFT, _BATCH_SHIFT = 44, 25  # in the bits of a row's key


class PartNumber(NamedTuple):
    """Where a batch stands in the input."""

    task: int
    batch: int

    @property
    def file_name(self) -> str:
        return f"part-{self.task:06}-{self.batch:06}.parquet"

    @property
    def first_key(self) -> int:
        """Leaves room for half a million batches in a task, and 33 million rows in a batch."""
        return self.task << _TASK_SHIFT | self.batch << _BATCH_SHIFT

    @classmethod
    def of_key(cls, key: int) -> "PartNumber":
        return cls(key >> _TASK_SHIFT, key % 2**_TASK_SHIFT >> _BATCH_SHIFT)


def first_key_of(key: pl.Expr) -> pl.Expr:
    """That of the part which holds each row."""
    return key - key % (1 << _BATCH_SHIFT)


# The rows of expected cases that never came stand after those of every real task.
MISSING_ROWS_TASK = 2**19 - 1


class Receipt(msgspec.Struct):
    rows: int
    filtered: int
    unreadable: int
    outcomes: dict[str, int]
    input_columns: list[str]
    found: list[str]
    kept: list[KeptColumn]
    joined: int = 0


@dataclass(frozen=True)
class Part:
    path: Path
    receipt: Receipt
    schema: dict[str, pl.DataType]

    @classmethod
    def open(cls, path: Path) -> "Part":
        with path.open("rb") as file:
            receipt = msgspec.json.decode(pl.read_parquet_metadata(file)[_RECEIPT_KEY], type=Receipt)
        return cls(path, receipt, dict(scan([path]).collect_schema()))

    def read(self) -> pl.DataFrame:
        return scan([self.path]).collect()

    @property
    def failures_path(self) -> Path:
        return self.path.parent.with_name(FAILURES) / self.path.name

    def rewrite(self, frame: pl.DataFrame, receipt: Receipt | None = None) -> None:
        write_parquet(frame, self.path, receipt or self.receipt)


def scan(paths: list[Path]) -> pl.LazyFrame:
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False)


@contextmanager
def parquet_writer(path: Path, receipt: Receipt | None = None) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yields a function that adds a frame to the file. It must be called at least once."""
    metadata = {_RECEIPT_KEY: msgspec.json.encode(receipt)} if receipt else None
    # Parts are synced with the rest of their run, so that scoring never waits for the disk.
    with replacing(path, synced=False) as temporary, pyarrow.OSFile(str(temporary), "w") as file, ExitStack() as stack:
        writer = None

        def add(frame: pl.DataFrame) -> None:
            nonlocal writer
            # Text goes over without a copy. The writer cannot take it so inside a list or a struct.
            arrays = [pyarrow.chunked_array(each) if each.dtype == pl.String else each.to_arrow() for each in frame]
            table = pyarrow.Table.from_arrays(arrays, frame.columns, metadata=metadata)
            writer = writer or stack.enter_context(
                _writer_for(table, file, widest=max(each.estimated_size() for each in frame))
            )
            writer.write_table(table)

        yield add


def _writer_for(table: pyarrow.Table, file: pyarrow.OSFile, widest: float) -> Any:
    """PyArrow's writer, unlike Polars', can be told not to try a dictionary on columns that never repeat."""
    flags = [field.name for field in table.schema if field.type == pyarrow.bool_()]
    encodings = dict.fromkeys(("source_line", ROW_KEY), "DELTA_BINARY_PACKED") | dict.fromkeys(flags, "PLAIN")
    return pyarrow.parquet.ParquetWriter(
        file,
        table.schema,
        compression="snappy",  # twice the size of zstd, and a whole run is about a tenth faster
        use_dictionary=[name for name in table.column_names if name not in _NEVER_REPEAT and name not in encodings],
        column_encoding=encodings,
        write_statistics=False,
        # Rows at a time. A page can end only after them, and a large page is grown by copying.
        write_batch_size=min(2**13, 1 + int(2**20 * table.num_rows / max(1, widest))),
        data_page_size=2**17,
    )


def write_parquet(frame: pl.DataFrame, path: Path, receipt: Receipt | None = None) -> None:
    with parquet_writer(path, receipt) as add:
        add(frame)


@contextmanager
def failures_writer(folder: Path, number: PartNumber) -> Iterator[FailureSink]:
    """Writes a batch's failures as its rules give them, so that memory does not grow with the number of rules."""
    key = (pl.col("row").cast(pl.Int64) + number.first_key).alias(ROW_KEY)
    waiting: list[pl.DataFrame] = []
    with parquet_writer(folder / FAILURES / number.file_name) as add:

        def write_waiting() -> None:
            add(pl.concat(waiting, rechunk=True).select_seq(key, "position", pl.exclude("row", "position")))
            waiting.clear()

        def take(failures: pl.DataFrame) -> None:
            if sum(each.height for each in waiting) >= _FAILURES_AT_A_TIME:
                write_waiting()
            waiting.append(failures)

        yield take
        write_waiting()


def write_part(
    folder: Path,
    number: PartNumber,
    scored: Scored,
    names: dict[Source, str],
    input_columns: list[str],
    found: list[str],
) -> Part:
    """Writes all of a part but its failures, which `failures_writer` took as they came."""
    name = number.file_name
    if scored.rejects.height:
        write_parquet(scored.rejects, folder / "rejects" / name)
    if scored.answered is not None:
        write_parquet(scored.answered.to_frame("place"), folder / "answered" / name)

    kept, columns = [], []
    for source, series in scored.kept.items():
        stored, column = to_stored(series, source, names[source])
        columns.append(stored.alias(names[source]))
        kept.append(column)
    outcomes = scored.verdicts["outcome"]
    unusual = outcomes.filter(outcomes != "ok")
    counts = {"ok": len(outcomes) - len(unusual), **dict(unusual.value_counts().rows())}
    found = [*found, *scored.members]
    receipt = Receipt(
        len(outcomes), scored.filtered, scored.rejects.height, counts, input_columns, found, kept, scored.joined
    )
    keys = pl.int_range(number.first_key, number.first_key + len(outcomes), eager=True).alias(ROW_KEY)
    frame = in_order(scored.verdicts.with_columns(keys), columns)
    write_parquet(frame, folder / "results" / name, receipt)
    return Part(folder / "results" / name, receipt, dict(frame.schema))


def in_order(verdicts: pl.DataFrame, kept: list[pl.Series]) -> pl.DataFrame:
    """The hidden columns go last."""
    columns = verdicts.get_columns()
    shown = verdicts.get_column_index(BLOCKED_FROM)
    return pl.DataFrame([*columns[:shown], *kept, *columns[shown:]])
