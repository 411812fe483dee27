"""Files that change while they are read."""

import gzip
import io
import json
import os
from pathlib import Path

import polars as pl
import pytest

import evalbatch
from evalbatch.sources.files.content_hashes import content_hash, grown_files
from evalbatch.sources.files.finding import find_files
from evalbatch.sources.files.slices import plan_tasks, read_task
from evalbatch.sources.table import to_table

NAMES = ["a.jsonl", "a.jsonl.gz", "a.json", "a.csv", "a.parquet"]


def content(name, reply="old", rows=200):
    frame, parquet = pl.DataFrame({"id": range(rows), "reply": reply}), io.BytesIO()
    frame.write_parquet(parquet, row_group_size=50)
    return {
        "a.jsonl": frame.write_ndjson().encode(),
        "a.jsonl.gz": gzip.compress(frame.write_ndjson().encode(), mtime=0),
        "a.json": json.dumps(frame.to_dicts(), indent=1).encode(),
        "a.csv": frame.write_csv().encode(),
        "a.parquet": parquet.getvalue(),
    }[name]


def read_during(name, change):
    """The rows read and the files that grew, when the change comes after the first batch."""
    Path(name).write_bytes(content(name))
    os.utime(name, (0, 0))
    files = find_files([name], Path())
    hashes = list(map(content_hash, files))
    batches = (batch for task in plan_tasks(files, 2000) for batch in read_task(task, 2000))
    rows = to_table(next(batches)).height
    change(Path(name))
    return rows + sum(to_table(batch).height for batch in batches), grown_files(files, hashes)


def replace(path):
    Path("new").write_bytes(content(path.name, "newer", 400))
    Path("new").replace(path)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("change", "how"),
    [
        (lambda path: path.write_bytes(b""), "emptied"),
        (lambda path: os.truncate(path, path.stat().st_size // 2), "shortened"),
        (lambda path: path.write_bytes(path.read_bytes()[::-1]), "replaced or rewritten"),
        (lambda path: path.write_bytes(content(path.name, "newer", 400)), "replaced or rewritten"),
        (replace, "replaced or rewritten"),
        (Path.unlink, "removed"),
    ],
    ids=range(6),
)
def test_a_changed_file_is_named(name, change, how):
    with pytest.raises(evalbatch.InputError, match=f"{name} was {how} while it was being read"):
        read_during(name, change)


@pytest.mark.parametrize("name", NAMES[:-1])
def test_a_file_that_grew_is_read_to_its_planned_end(name):
    def append(path):
        with path.open("ab") as file:
            file.write(content(name))

    rows, grown = read_during(name, append)
    assert (rows, [file.label for file in grown]) == (200, [name])


def test_a_new_mode_is_no_change():
    assert read_during("a.jsonl", lambda path: path.chmod(0o400)) == (200, [])


def test_the_hash_is_of_the_content_alone():
    def hash_of(name, data):
        Path(name).write_bytes(data)
        return content_hash(find_files([name], Path())[0])

    data = b"x" * 3_000_000
    assert hash_of("a.jsonl", data) == hash_of("b.jsonl", data) != hash_of("a.jsonl", data[:-1] + b"y")
    assert hash_of("a.jsonl", b"") != hash_of("a.jsonl", b"\0")
