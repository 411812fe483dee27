"""Records inside JSON documents, pandas' shapes and Inspect's archives."""

import gzip
import json
import struct
import zipfile
import zlib
from pathlib import Path

import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalbatch
from evalbatch.sources.files import json_cursor, json_documents, jsonl_files
from evalbatch.sources.files.finding import find_files
from evalbatch.sources.files.json_records import array_paths
from evalbatch.sources.files.lines import few_at_a_time, parse_line
from evalbatch.sources.files.slices import plan_tasks, read_task
from evalbatch.sources.table import to_table
from tests.helpers import one_rule

A, B, C = ({"reply": text} for text in ("a", 'é "}],{\\', "c"))
JSON = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text('"\\{}[],é\n'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a"é', max_size=2), inner, max_size=3),
)


def read(content, name="log.json", batch_bytes=2**20, **options):
    """Each record's line, and its value, its problem or its broken text."""
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    tasks = plan_tasks(find_files([name], Path(), **options), batch_bytes)
    found = []
    for piece in (piece for task in tasks for batch in read_task(task, batch_bytes) for piece in batch):
        for texts, numbers in few_at_a_time(piece):
            for text, line in zip(texts, numbers, strict=True):
                try:
                    found.append((line, piece.problem or json.loads(text)))
                except ValueError:
                    if any(parse_line(text)):
                        found.append((line, text.decode().rstrip("\r\n")))
    return found


def lines(*documents):
    return "".join(json.dumps(document) + "\n" for document in documents)


@pytest.mark.parametrize("key", ["records", "default_records"])
@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        (json.dumps({"n": {"data": 1}, "data": [A, B, C], "more": [A]}), [1, 2, 3]),
        ("\ufeff" + json.dumps({"data": [A, B, C]}, indent=1, ensure_ascii=False), [3, 6, 9]),
        (lines({"data": [A, B]}, {"data": []}, {"data": [C]}), [1, 1, 3]),
        (json.dumps([{"data": [A, B]}, {"data": [C]}]), [1, 2, 3]),
        ('{"data": [\n' + ",\n".join(map(json.dumps, [A, B, C])) + "\n]}", [2, 3, 4]),
    ],
    ids=["one line", "indented", "lines", "pages", "a record a line"],
)
def test_records_in_every_layout(content, numbers, key):
    for batch_bytes in (20, 2**20):
        assert read(content, batch_bytes=batch_bytes, **{key: "data"}) == list(zip(numbers, [A, B, C], strict=True))


@given(records=st.lists(JSON, max_size=4), other=JSON, chunk=st.integers(1, 40), indent=st.sampled_from([None, 1]))
def test_chunks_may_end_anywhere(records, other, chunk, indent):
    document = json.dumps({"é": other, "a": {"b": records}, "z": other}, indent=indent, ensure_ascii=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_documents, "_CHUNK_BYTES", chunk)
        assert [record for _, record in read(document, records="a.b")] == records
        assert read(document, default_records="a.c") == [(1, json.loads(document))]


@pytest.mark.parametrize("opening", ['{"n": 1, "data": [\n', '{"n": 1,\n"data": [\n'])
def test_a_wrapper_that_is_longer_than_the_head(monkeypatch, opening):
    monkeypatch.setattr(json_documents, "_HEAD_BYTES", 100)
    content = opening + ",\n".join([json.dumps(A)] * 20) + "]}"
    assert [record for _, record in read(content, records="data")] == [A] * 20


def test_a_torn_first_line_is_no_wrapper():
    assert read('{"a":\n\n' + lines(A, B, C)) == [(1, '{"a":'), (3, A), (4, B), (5, C)]


def test_paths_with_indexes():
    document = json.dumps({"runs": [{"items": [A]}, {"items": [B, C]}]})
    assert read(document, records="runs[*].items") == [(1, A), (2, B), (3, C)]
    assert read(document, records="runs[1].items") == [(1, B), (2, C)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines({"data": [A]}, {"error": "busy"}), r"log.json:2: this document has nothing at 'data'"),
        (lines({"results": {"rows": [A]}}), "arrays of objects at: results.rows"),
        (lines({"data": None}), "nothing at 'data'"),
        (json.dumps({"data": [A, B]})[:-1], "cut off"),
        (json.dumps({"data": [A, B]}, indent=1)[:-12], "cut off or broken from line 6"),
        (lines({"data": [A]}, {"data": [B, C]})[:-9], "cut off or broken from line 2"),
        ('{"data": [{}], "data": [{}]}', "'data' is repeated"),
    ],
    ids=range(7),
)
def test_records_that_cannot_be_counted_stop_the_run(content, message):
    with pytest.raises(evalbatch.InputError, match=message):
        read(content, records="data")


def test_a_broken_record_or_a_stray_line_is_a_failed_row():
    Path("log.json").write_text('{"data": [{"reply": "a"}, {"reply": oops}, 5]}\nWARN busy\n{"data": [{"reply": "b"}]}')
    run = evalbatch.run(one_rule({"check": "length", "min": 1}, input={"records": "data"}), "log.json")
    assert run.results.collect()["outcome"].to_list() == ["ok", "unreadable", "unreadable", "unreadable", "ok"]


def test_a_default_path_leaves_other_documents_whole():
    other = {"meta": {"data": [A]}, "data": "text"}
    content = lines(A, {"data": [B]}, other) + '{"x": "data", "cu'
    assert read(content, default_records="data") == [(1, A), (2, B), (3, other), (4, '{"x": "data", "cu')]


@pytest.mark.parametrize("before", ["", lines({"data": []})])
def test_the_limit_is_on_a_record(monkeypatch, before):
    for module in (json_cursor, json_documents, jsonl_files):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 100)
    content = before + lines({"notes": "x" * 500, "data": [A] * 50 + [{"reply": "x" * 200}, C]})
    found = [record for _, record in read(content, batch_bytes=64, records="data")]
    assert found == [A] * 50 + ["the record is larger than the limit of 64 MiB", C]


def test_array_paths_of_a_document_that_goes_on():
    Path("log.json").write_text(json.dumps({"tags": ["x"], "a.b": {"rows": [{"turns": [A, B]}] * 3}})[:-9])
    assert array_paths(find_files(["log.json"], Path())[0]) == {'["a.b"].rows': 3, '["a.b"].rows[*].turns': 6}


def test_firehose_with_no_suffix_and_no_line_breaks():
    content = gzip.compress("".join(map(json.dumps, [A, B, C])).encode())
    assert read(content, "stream-1-2026.ab12", file_type="json.gz") == [(1, A), (2, B), (3, C)]


@pytest.mark.parametrize("file_type", ["yaml", "parquet.gz", "jsonl.xz", "gz", ""])
def test_a_wrong_file_type(file_type):
    with pytest.raises(evalbatch.SuiteError, match="is not a file type"):
        evalbatch.run(one_rule({"check": "length", "min": 1}, input={"file_type": file_type}), "log")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "split", "index", "table", "records"])
def test_pandas_as_it_comes(orient, indent):
    records = [{"reply": reply, "é": {"n": [n]}} for n, reply in enumerate(["a", None, B["reply"]])]
    found = read(pd.DataFrame(records, index=[7, 2, 30]).to_json(orient=orient, indent=indent, force_ascii=False))
    assert [record.pop("index", None) for _, record in found] == ([None] * 3 if orient == "records" else [7, 2, 30])
    assert [record for _, record in found] == records


@pytest.mark.parametrize(
    "record",
    [
        {"request": {"text": "q"}, "response": {"text": "a"}},
        {"scores": {"0": 1}, "reply": "a"},
        {"a": {"0": 1}, "b": {"1": 1}},
        {"replies": {"gpt4": "a", "llama3": "b"}},
        {"columns": ["a"], "data": [[1]], "reply": "a"},
    ],
)
def test_a_record_that_only_resembles_a_frame(record):
    assert read(lines(record)) == [(1, record)]


def test_inspect_archives():
    with zipfile.ZipFile("log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("samples/1_epoch_1.json", json.dumps(C))
        archive.writestr("samples/2_epoch_1.json", json.dumps(B, indent=1))
        archive.writestr("header.json", "{}")
        with pytest.warns(UserWarning, match="Duplicate"):
            archive.writestr("samples/1_epoch_1.json", json.dumps(A))
    assert read(None, "log.eval", default_records="samples") == [(1, A), (2, B)]
    with pytest.raises(evalbatch.InputError, match=r"log\.eval is cut off"):
        read(Path("log.eval").read_bytes()[:-30], "log.eval")


def test_an_inspect_archive_packed_with_zstandard():
    sample = json.dumps(B).encode()
    with zipfile.ZipFile("log.eval", "w") as archive:
        archive.writestr("samples/1_epoch_1.json", pyarrow.compress(sample, "zstd", asbytes=True))
    content = bytearray(Path("log.eval").read_bytes())
    entry = content.index(b"PK\1\2")
    for offset, layout, value in ((10, "<H", 93), (16, "<I", zlib.crc32(sample)), (24, "<I", len(sample))):
        struct.pack_into(layout, content, entry + offset, value)
    assert read(bytes(content), "log.eval") == [(1, B)]


@pytest.mark.parametrize(("name", "header", "first"), [("a.jsonl", "", 1), ("a.csv", "reply\n", 2)])
def test_a_batch_has_at_most_so_many_rows(name, header, first):
    Path(name).write_text(header + "{}\n" * 999 + "{}")
    [task] = plan_tasks(find_files([name], Path()), 2**20)
    origins = [to_table(batch).origin for batch in read_task(task, 2**20, batch_rows=300)]
    assert [origin.height for origin in origins] == [250] * 4
    assert [line for origin in origins for line in origin["source_line"]] == list(range(first, first + 1000))


def test_records_keyed_by_id():
    found = read(json.dumps({"rows": {"é": B, "b": {}, "c": "text", "d": {"index": 4}}}), records="rows[*]")
    assert [record for _, record in found] == [
        {"index": "é", **B},
        {"index": "b"},
        {"index": "c", "value": "text"},
        {"index": 4},
    ]
    assert read(json.dumps({"x": {"rows": [A]}, "y": {"rows": [C]}}), records="[*].rows") == [(1, A), (2, C)]


def test_a_list_for_each_column():
    assert read(lines({"reply": ["a", "c"], "n": [[1], {}]})) == [(1, A | {"n": [1]}), (2, C | {"n": {}})]
    for record in ({"tags": ["a", "b"], "reply": "a"}, {"tags": ["a", "b"], "n": [1, 2, 3]}, {"reply": ["a", "b"]}):
        assert read(lines(record)) == [(1, record)]


@pytest.mark.parametrize("status", [None, "cancelled", "success"])
@pytest.mark.parametrize("epochs", [1, 500])
def test_an_inspect_log_that_stopped_early_is_refused(status, epochs):
    header = {"eval": {"dataset": {"samples": 1}, "config": {"epochs": epochs}}, "status": status or "started"}
    with zipfile.ZipFile("log.eval", "w") as archive:
        archive.writestr("samples/1_epoch_1.json", json.dumps(A))
        archive.writestr("header.json" if status else "_journal/start.json", json.dumps(header))
    for content, name in [(None, "log.eval"), (json.dumps({"samples": [A]} | header), "log.json")]:
        if status == "success" or epochs == 1:
            assert read(content, name, default_records="samples") == [(1, A)]
            continue
        with pytest.raises(evalbatch.InputError, match=f"{name} did not finish.* 1 of 500 samples"):
            read(content, name, default_records="samples")


def test_a_frame_with_words_for_labels_is_read_as_its_file_type_says():
    frame = pd.DataFrame([A, C], index=["tea", "jam"])
    assert read(frame.to_json(), file_type="pandas") == [(1, {"index": "tea", **A}), (2, {"index": "jam", **C})]
    with pytest.raises(evalbatch.InputError, match="not a whole pandas frame"):
        read(frame.to_json()[:-4], file_type="pandas")


def test_a_large_file_is_cut_into_slices_of_one_size():
    content = '{"a": 10}\n' * 304
    Path("a.jsonl").write_text(content)
    tasks = plan_tasks(find_files(["a.jsonl"], Path()), 1340)
    assert [[each.weight for each in task] for task in tasks] == [[760]] * 4
    assert read(None, "a.jsonl", 1340) == [(line, {"a": 10}) for line in range(1, 305)]
