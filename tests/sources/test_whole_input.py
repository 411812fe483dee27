"""All of the input is scored, and once. What is left out is named."""

import bz2
import gzip
import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import evalbatch
from evalbatch.sources.files.finding import search_files
from tests.helpers import one_rule, run_records, write_jsonl, write_suite

SUITE = one_rule({"check": "length", "min": 2})
GOOD, BAD = b'{"reply": "Tea"}\n', b'{"reply": ""}\n'


def folder(files):
    for name, content in {"a.jsonl": GOOD, **files}.items():
        Path("logs", name).parent.mkdir(parents=True, exist_ok=True)
        Path("logs", name).write_bytes(content)
    return "logs"


def scored_files(run):
    return sorted(each.removeprefix("logs/") for each in run.sql("select source_file from results").to_series())


def test_what_looks_like_data_is_read():
    pl.DataFrame({"reply": [""]}).write_parquet("part.parquet")
    files = {
        "b.jsonl.bz2": bz2.compress(BAD),
        "c.jsonl.txt": BAD + b"\n",
        "_retry.jsonl": BAD + b"\n" * 2,
        "d.txt": b'\xef\xbb\xbf[\n {"reply": ""}\n]',
        "gpt-4.1-out": BAD + b"\n" * 3,
        "e.CSV.txt": b"id,reply\n1,x\n",
        "f.bin": Path("part.parquet").read_bytes(),
    }
    run = evalbatch.run(SUITE, folder(files))
    assert scored_files(run) == sorted(["a.jsonl", *files])
    assert (run.summary().passed, run.summary().skipped_files) == (1, {})


MAY_BE_DATA = {
    "b.jsonl.xz": (lzma.compress(BAD), "cannot be read"),
    "b.jsonl.bak": (BAD, "backup"),
    "b.jsonl~": (BAD, "backup"),
    "b.jsonl.tmp": (BAD, "still being written"),
    "b.txt": (b"id\treply\n1\tx\n", "may hold records"),
    "c.txt": (b"Export of 2 March\n" + BAD, "may hold records"),
    "b.dat": (gzip.compress(BAD), "may hold records"),
    ".late.jsonl": (BAD, "is hidden"),
    "day=1/_retry/b.csv": (b"reply\nx\n", "is hidden"),
    "_attempt2/b.jsonl": (BAD, "is hidden"),
    "b.sqlite": (b"SQLite format 3\0", "is a database"),
}


@pytest.mark.parametrize("name", MAY_BE_DATA)
def test_what_may_be_data_and_cannot_be_read_stops_the_run(name):
    content, cause = MAY_BE_DATA[name]
    with pytest.raises(evalbatch.InputError, match=f"logs/{name}.*{cause}"):
        evalbatch.run(SUITE, folder({name: content}))


def test_hidden_data_is_read_once_it_is_named():
    beside = dict.fromkeys(["._a.jsonl", ".tool.json", ".a.jsonl.Xy12", "__MACOSX/a.jsonl", "_logs/job.log"], BAD)
    run = evalbatch.run(SUITE, [folder({"_retry/b.jsonl": BAD, **beside}), "logs/_retry"])
    assert scored_files(run) == ["_retry/b.jsonl", "a.jsonl"]


def test_a_link_to_nothing_stops_the_run():
    Path(folder({}), "b.jsonl").symlink_to("gone.jsonl")
    with pytest.raises(evalbatch.InputError, match=r"Cannot read logs/b\.jsonl"):
        evalbatch.run(SUITE, "logs")


def test_markers_notes_and_work_folders_stay_out():
    beside = dict.fromkeys(["_SUCCESS", "_committed_123", "_manifest.json", "README", "README.md", ".a.crc"], b"{}")
    beside |= {"notes.txt": b"Hello all, these are the logs.\nThanks, Ana\n", "plot.png": b"\x89PNG\0"}
    folder(beside | {"_temporary/0/b.jsonl": BAD, "day=1/.staging/b.jsonl": BAD})
    for pattern in ("logs", "logs/**"):
        files, skipped = search_files([pattern], Path())
        assert [file.label for file in files] == ["logs/a.jsonl"]
        assert set(skipped) == {f"logs/{name}" for name in [*beside, "_temporary/", "day=1/.staging/"]}


def test_what_is_left_out_is_named_in_the_manifest_the_summary_and_the_report(cli):
    folder({"a (1).jsonl": GOOD, "a.jsonl.gz": gzip.compress(GOOD), "b.json": b"[]", "c.json": b"[]", "_SUCCESS": b""})
    printed = cli("run", write_suite("suite.json", **SUITE), "logs", "--out", "run").out
    stored = json.loads(Path("run/run.json").read_text())
    assert (stored["rows"], stored["empty_files"]) == (1, ["logs/b.json", "logs/c.json"])
    copy = "a copy of logs/a.jsonl"
    assert stored["skipped_files"] == {"logs/a (1).jsonl": copy, "logs/a.jsonl.gz": copy, "logs/_SUCCESS": "not data"}
    cli("report", "run", "--out", "report.html")
    for text in (" ".join(printed.split()), Path("report.html").read_text()):
        assert all(label in text for label in [*stored["empty_files"], *stored["skipped_files"]])


def test_the_same_bytes_under_other_folder_columns_are_no_copy():
    run = evalbatch.run(SUITE, folder({"model=a/x.jsonl": GOOD, "model=b/x.jsonl": GOOD, "model=b/old/x.jsonl": GOOD}))
    assert scored_files(run) == ["a.jsonl", "model=a/x.jsonl", "model=b/x.jsonl"]


def test_a_file_whose_rows_are_filtered_out_is_not_empty():
    suite = SUITE | {"input": {"filter": "reply != ''"}}
    assert evalbatch.run(suite, folder({"b.jsonl": BAD})).summary().empty_files == []


def test_sparks_log_says_which_files_count():
    def batch(*paths):
        entries = [json.dumps({"path": f"s3a://elsewhere/out/{path}", "action": "add"}) for path in paths]
        return "\n".join(["v1", *entries]).encode()

    committed = ["day=a b/part-00000-aa.c000.json", "day=a b/part-00000-bb.c000.json"]
    log = {"9.compact": batch("day=expired/part-00000-zz.c000.json", committed[0].replace(" ", "%20"))}
    log["10"] = batch(committed[1])
    parts = {committed[0]: GOOD, committed[1]: BAD, "day=a b/part-00000-failed.c000.json": BAD * 2}
    run = evalbatch.run(SUITE, folder(parts | {f"_spark_metadata/{name}": each for name, each in log.items()}))
    assert scored_files(run) == committed
    assert run.summary().skipped_files["logs/day=a b/part-00000-failed.c000.json"] == "not in its table's log"
    Path("logs", committed[1]).unlink()
    with pytest.raises(evalbatch.InputError, match="lacks its file"):
        evalbatch.run(SUITE, "logs")


@pytest.mark.parametrize("other", ["a", 7])
def test_unique_merges_no_blank_keys(other):
    records = [{"id": key, "key": key, "reply": "Tea"} for key in ("", "", " ", " ", None, None, other, other)]
    for column in ("id", "key"):
        assert run_records(SUITE | {"input": {"unique": column}}, records).summary().duplicates == 1


def test_unique_merges_no_generated_repeats():
    rows = [{"id": f"a#{n}", "case_id": "a", "repeat": n, "reply": "Tea", "outcome": "ok"} for n in (1, 2, 2)]
    generate = {"cases": str(write_jsonl("cases.jsonl", [{"id": "a"}])), "command": ["true"]}
    summary = run_records(SUITE | {"input": {"unique": "case_id"}, "generate": generate}, rows).summary()
    assert (summary.rows, summary.duplicates) == (2, 1)


@pytest.mark.parametrize("place", ["chat.db", "chat", "postgresql://ana:secret@127.0.0.1/chat", "sqlite:///chat.db"])
def test_a_database_is_told_how_to_be_exported(place):
    for name in ("chat.db", "chat"):
        with closing(sqlite3.connect(name)) as database:
            database.execute("create table replies (reply)")
    with pytest.raises(evalbatch.InputError, match=r"a database\. Export the rows to Parquet"):
        evalbatch.run(SUITE, place)
