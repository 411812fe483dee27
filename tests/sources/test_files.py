"""Files as exports and people leave them."""

import gzip
import json
import random
import uuid
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalbatch
from evalbatch.sources.files.pieces import MAX_RECORD_BYTES
from tests.helpers import one_rule, run_records, write_jsonl

SUITE = one_rule({"check": "length", "min": 1})
GOOD = b'{"id": 1, "reply": "a"}\n'


def run_file(name, content, suite=SUITE, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return evalbatch.run(suite, name, **options)


def rows(run, *columns):
    return run.results.select(columns).collect().rows()


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"id": 2, "rep', "cut off"),
        (b'{"id": 2, "reply": "caf\xe9"}', "not UTF-8"),
        (b'{"id": 2, "reply": NaN}', "not JSON"),
        (b'{"id": 2}{"id": 3}', "not JSON"),
        (b"[1]", "not an object"),
        (b'[{"a": 1}], "id": 2}', "not JSON"),
        (b"x^\x00\x00", "not JSON"),
        (b'{"a": ' + b"[" * 300 + b"]" * 300 + b"}", "256 levels"),
    ],
    ids=range(8),
)
def test_a_broken_line_is_a_failed_row(line, reason):
    run = run_file("log.jsonl", GOOD + line + b"\n" + GOOD)
    assert rows(run, "id", "outcome", "passed") == [
        ("1", "ok", True),
        ("log.jsonl:2", "unreadable", False),
        ("1", "ok", True),
    ]
    [(file, number, raw, found)] = run.sql("select source_file, source_line, raw, reason from rejects").rows()
    assert (file, number, raw) == ("log.jsonl", 2, line.decode(errors="backslashreplace"))
    assert reason in found
    assert run_file("first.jsonl", line + b"\n" + GOOD).summary().outcomes == {"ok": 1, "unreadable": 1}


def test_text_survives():
    content = '\ufeff{"reply": "cut \\ud83d"}\r\n\r\n  \n{"reply": "a\u2028b"}\n\ufeff{"reply": "x", "reply": "last"}'
    assert rows(run_file("log.jsonl", content), "reply", "source_line") == [
        ("cut \ufffd", 1),
        ("a\u2028b", 4),
        ("last", 5),
    ]


@pytest.mark.parametrize("batch_bytes", [400_000, 2**24])
def test_late_keys_and_changed_types_lose_nothing(batch_bytes):
    records = [{"id": n, "reply": "a", "n": 1, "big": 2**60, "tags": [], "meta": {"a": 1}} for n in range(60_000)]
    last = {
        "id": "007",
        "reply": {"b": [1, 2.5]},
        "n": "1",
        "big": 0.5,
        "tags": ["x"],
        "meta": {"late": 2},
        "late": True,
    }
    run = run_records(SUITE, [*records, last], batch_bytes=batch_bytes)
    assert rows(run, "id", "reply", "n", "big", "tags", "meta", "late")[-2:] == [
        ("59999", "a", "1", str(2**60), [], '{"a":1}', None),
        ("007", '{"b":[1,2.5]}', "1", "0.5", ["x"], '{"late":2}', True),
    ]
    assert len({str(pl.read_parquet_schema(part)) for part in run.stored.parts()}) == 1
    assert duckdb.sql(f"select count(*), count(late) from '{run.path}/results/*.parquet'").fetchall() == [(60_001, 1)]
    assert run.sql("select meta->>'late' from results where late").item() == "2"


def test_archives():
    assert run_file("two.jsonl.gz", gzip.compress(GOOD) + gzip.compress(GOOD)).summary().rows == 2
    assert run_file("log.jsonl.zst", pyarrow.compress(GOOD * 3, "zstd", asbytes=True)).summary().rows == 3
    many = "".join(json.dumps({"reply": str(n)}) + "\n" for n in range(50_000)).encode()
    for name, whole in {
        "cut.jsonl.gz": gzip.compress(many),
        "cut.jsonl.zst": pyarrow.compress(many, "zstd", asbytes=True),
    }.items():
        for kept in (len(whole) // 2, len(whole) - 3):
            with pytest.raises(evalbatch.InputError, match=f"{name} is cut off"):
                run_file(name, whole[:kept])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.jsonl", b"", "No readable record in log.jsonl. It is empty"),
        ("log.jsonl", b"\n\n", "It is empty"),
        ("log.jsonl", b"nope\n", "log.jsonl:1: the line is not JSON"),
        ("log.jsonl", GOOD.decode().encode("utf-16"), "UTF-16"),
        ("log.csv", "id,reply\n1,a\n".encode("utf-16"), "UTF-16"),
        ("log.csv", b"id,reply\n1,caf\xe9\n", "not UTF-8"),
        ("log.csv", b"id,reply\n", "It is empty"),
        ("log.csv", b"id,reply, reply\n1,a,b\n", "two columns are named 'reply'"),
        ("log.json", b'[{"reply": "a"},\n {"reply": "b', "cut off or broken from line 2"),
        ("log.parquet", b"PAR1 and no more", "log.parquet is cut off or is not Parquet"),
        ("log.jsonl", gzip.compress(GOOD), "looks like a .gz file"),
        ("log.xls", b"PK", "cannot be read"),
        ("log.jsonl", b'{"text": "a"}', "`input.reply`. The columns found are: text"),
    ],
    ids=range(13),
)
def test_unusable_files_name_their_cause(name, content, message):
    with pytest.raises(evalbatch.InputError, match=message):
        run_file(name, content)


@pytest.mark.parametrize(
    "content",
    [
        'id,reply,ok\n007,NA,TRUE\n2,null,false\n3,"a,;\n""b""",true\n',
        '\ufeffsep=;\r\n ID ;Reply;OK;\r\n007;NA;TRUE;\r\n;;;\r\n\r\n2;null;FALSE;\r\n3;"a,;\n""b""";True;',
        '"id"\t"reply"\t"ok"\r"007"\t"NA"\t"TRUE"\r"2"\t"null"\t"false"\r"3"\t"a,;\n""b"""\t"true"\r',
    ],
)
def test_csv_as_people_save_it(content):
    run = run_file("log.csv", content, one_rule({"check": "equals", "column": "ok", "value": True}))
    assert rows(run, "id", "reply", "passed") == [("007", "NA", True), ("2", "null", False), ("3", 'a,;\n"b"', True)]


def test_broken_csv_rows():
    run = run_file("log.csv", 'id,reply\n1,"a\nb"\n2,a,b\n3\n4,"never closed\n5,""\n6,\n7,"a"\n')
    assert rows(run, "source_line", "outcome") == [
        (2, "ok"),
        (4, "unreadable"),
        (5, "unreadable"),
        (6, "unreadable"),
        (7, "ok"),
        (8, "no_reply"),
        (9, "ok"),
    ]


def test_a_python_list_in_a_cell_is_not_one_long_phrase():
    run = run_file(
        "log.csv",
        "reply,bad\nsorry,\"['sorry', 'oops']\"\n",
        one_rule({"check": "forbids", "phrases": {"column": "bad"}}),
    )
    assert "JSON list" in run.sql("select reason from failures").item()


def test_json_arrays_and_documents():
    array = '\ufeff[\n {"reply": "a"},\n {"reply": oops},\n 5,\n {"reply":\n "b"}\n]\n'
    assert rows(run_file("a.json", array), "source_line", "reply") == [(2, "a"), (3, None), (4, None), (5, "b")]
    assert rows(run_file("b.json", '{\n "reply": "a"\n}\n{\n "reply": "b"\n}'), "source_line", "reply") == [
        (1, "a"),
        (4, "b"),
    ]
    assert run_file("c.jsonl", json.dumps([{"reply": "x" * 50}] * 60_000), batch_bytes=10**6).summary().passed == 60_000


def test_folders_globs_and_key_value_folders():
    write_jsonl("logs/day=2026-03-01/a.jsonl", [{"reply": "a", "n": 1}])
    write_jsonl("logs/day=2026-03-01/_SUCCESS", [])
    write_jsonl("logs/.hidden/a.jsonl", [{"reply": "no"}])
    Path("logs/README.md").write_text("notes")
    Path("logs/day=2026-03-02").mkdir()
    pl.DataFrame({"reply": ["b"], "n": [2.5]}).write_parquet("logs/day=2026-03-02/b.parquet")
    Path("logs/day=2026-03-02/c.csv").write_text("reply\nc\n")
    expected = [("a", 1.0, "2026-03-01"), ("b", 2.5, "2026-03-02"), ("c", None, "2026-03-02")]
    for inputs in ("logs", "logs/**/*", ["logs/*01", "logs/", "logs/day=2026-03-02/b.parquet"]):
        assert rows(evalbatch.run(SUITE, inputs), "reply", "n", "day") == expected
    with pytest.raises(evalbatch.InputError, match=r"No input file at logs/\*\.gz"):
        evalbatch.run(SUITE, "logs/*.gz")


def test_runs_are_left_out_and_nothing_else(monkeypatch):
    write_jsonl("_logs/a.jsonl", [{"reply": "a"}])
    write_jsonl("_logs/night/run.json", [{"reply": "b"}])
    evalbatch.run(SUITE, "_logs", out="_logs/runs/first")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    for inputs in ("_logs", "./_logs/", "~/_logs", "./_logs/**", "_logs/**/*.*"):
        assert rows(evalbatch.run(SUITE, inputs), "reply") == [("a",), ("b",)]
    assert rows(evalbatch.run(SUITE, "_logs/runs/first/results/*.parquet"), "reply") == [("a",), ("b",)]


@pytest.mark.parametrize("odd", [None, 7, "text", [1], True])
@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_that_starts_with_no_record(odd, indent):
    run = run_file("a.json", json.dumps([odd, {"reply": "a"}, {"reply": "b"}], indent=indent))
    assert rows(run, "outcome") == [("unreadable",), ("ok",), ("ok",)]


def test_paths_columns_and_keep():
    source = {
        "reply": "response.choices[0].text",
        "id": "meta.id",
        "columns": {"team": "meta.team", "sources": "found[*].id"},
        "keep": ["model"],
    }
    records = [
        {
            "response": {"choices": [{"text": "a"}]},
            "meta": {"id": 1, "team": "x"},
            "found": [{"id": "d1"}, {"id": "d2"}],
            "model": "m",
            "secret": 1,
        },
        {"response": '{"choices": [{"text": "b"}]}', "meta": {"id": 2}, "found": []},
        {"response": {"choices": []}},
    ]
    results = run_records(one_rule({"check": "length", "min": 1}, input=source), records).results.collect()
    assert results.select("id", "reply", "team", "sources").rows() == [
        ("1", "a", "x", ["d1", "d2"]),
        ("2", "b", None, []),
        ("records.jsonl:3", None, None, None),
    ]
    assert results.columns[-3:] == ["model", "team", "sources"]


def test_a_column_that_is_always_null_exists():
    assert (
        run_records({**SUITE, "segments": ["team"]}, [{"reply": "a", "team": None}])
        .summary()
        .segments[0]
        .values[0]
        .value
        is None
    )


@pytest.mark.parametrize("name", ["log.jsonl", "log.jsonl.gz"])
def test_a_record_past_the_limit(name):
    content = GOOD + b'{"reply": "' + b"x" * MAX_RECORD_BYTES + b'"}\n' + GOOD
    run = run_file(name, gzip.compress(content, 1) if name.endswith("gz") else content)
    assert rows(run, "source_line", "outcome") == [(1, "ok"), (2, "unreadable"), (3, "ok")]
    assert "64 MiB" in run.sql("select reason from rejects").item()


@given(seed=st.integers(0, 10**6), batch_bytes=st.sampled_from([97, 400, 10**6]), packed=st.booleans())
def test_records_in_equal_rows_out_plus_rows_filtered(seed, batch_bytes, packed):
    rng, lines = random.Random(seed), []
    for number in range(1, 21):
        line = json.dumps(
            {"id": number, "reply": "é" * rng.randint(0, 40), "keep": rng.random() < 0.7}, ensure_ascii=False
        ).encode()
        at = rng.randrange(1, len(line))
        lines.append(
            rng.choice(
                [
                    line,
                    line,
                    line,
                    b"",
                    line[:at],
                    line[at:],
                    line[:at] + rng.choice([b"\xff", b'"', b"\x00", b"\r"]) + line[at:],
                ]
            )
        )
    content = b"\n".join([b'{"reply": "a", "keep": true}', *lines])
    run = run_file(
        "log.jsonl" + ".gz" * packed,
        gzip.compress(content) if packed else content,
        {**SUITE, "input": {"filter": "keep"}},
        batch_bytes=batch_bytes,
    )
    expected = [(1, True)]
    for number, line in enumerate(lines, 2):
        try:
            record = json.loads(line.decode())
            expected += [(number, True)] if record.get("keep") else []
        except (ValueError, AttributeError):
            expected += [(number, False)] if line.strip() else []
    assert [(line, outcome != "unreadable") for line, outcome in rows(run, "source_line", "outcome")] == expected
    assert run.stored.manifest.rows + run.stored.manifest.filtered == 1 + sum(bool(line.strip()) for line in lines)


@pytest.mark.parametrize("batch_bytes", [100_000, 2**21, 2**25])
def test_a_large_row_group_keeps_every_row_and_its_number(batch_bytes):
    replies = [f"{row:06}" * (200 if row % 7 else 1) for row in range(4001)]
    pl.DataFrame({"reply": replies}).write_parquet("log.parquet", row_group_size=3500)
    run = evalbatch.run(one_rule({"check": "length", "max": 6}), "log.parquet", batch_bytes=batch_bytes)
    assert run.results.select("source_line", "reply", "rule_r").collect().rows() == [
        (row + 1, reply, row % 7 == 0) for row, reply in enumerate(replies)
    ]


def test_parquet_with_unusual_types():
    identifier = "550e8400-e29b-41d4-a716-446655440000"
    duckdb.sql(
        f"copy (select '{identifier}'::uuid as id, '{{\"a\":1}}'::json as reply,"
        f" {{cost: 0.25, sig: 'ab'::blob}} as usage,"
        " map {1: 'a'} as numbered, 7.00 as ticket) to 'log.parquet'"
    )
    suite = one_rule({"check": "range", "column": "usage", "field": "cost", "max": 1}, input={"case": "ticket"})
    assert rows(evalbatch.run(suite, "log.parquet"), "id", "case_id", "reply", "passed") == [
        (identifier, "7", '{"a":1}', True)
    ]


ZONED = pyarrow.timestamp("us", "+05:30")
WIDE = pyarrow.decimal256(76, 38)


@pytest.mark.parametrize("inside", ["column", "struct", "list"])
@pytest.mark.parametrize(
    ("array", "rule"),
    [
        (pyarrow.array([uuid.UUID(int=5).bytes], pyarrow.uuid()), {"check": "equals", "value": str(uuid.UUID(int=5))}),
        (pyarrow.array([b"hello"]), {"check": "equals", "value": "hello"}),
        (pyarrow.array([Decimal("0.10")]), {"check": "range", "min": 0.1, "max": 0.1}),
        (pyarrow.array([0.1], pyarrow.float32()), {"check": "range", "min": 0.1, "max": 0.1}),
        (pyarrow.array([Decimal("1.5")], WIDE), {"check": "number", "value": 1.5}),
        (pyarrow.array([0], ZONED), {"check": "starts_with", "value": "1970-01-01T00:00:00"}),
    ],
    ids=range(6),
)
def test_a_parquet_value_is_the_same_at_any_depth(array, rule, inside):
    field, column = {
        "column": (None, array),
        "struct": ("v", pyarrow.StructArray.from_arrays([array, pyarrow.array([Decimal(1)])], ["v", "other"])),
        "list": ("[0]", pyarrow.ListArray.from_arrays([0, 1], array)),
    }[inside]
    pyarrow.parquet.write_table(pyarrow.table({"reply": ["a"], "x": column}), "log.parquet")
    run = evalbatch.run(one_rule(rule | {"column": "x", "field": field}), "log.parquet")
    assert run.sql("select reason from failures").rows() == []
    assert run.sql("from results").height == 1


def test_wide_decimals_are_numbers_and_far_times_stay():
    table = pyarrow.table({"reply": ["a"], "x": pyarrow.array([Decimal("1.5")], WIDE), "t": [datetime(9999, 12, 31)]})
    pyarrow.parquet.write_table(table, "spark.parquet", use_deprecated_int96_timestamps=True)
    run = evalbatch.run(one_rule({"check": "range", "column": "x", "max": 2}), "spark.parquet")
    assert rows(run, "passed", "x", "t") == [(True, 1.5, datetime(9999, 12, 31))]
    for endless in ("'infinity'::timestamp", "'-infinity'::date", "date '300000-01-01'"):
        duckdb.sql(f"copy (select 'a' as reply, {endless} as t) to 'open.parquet'")
        run = evalbatch.run(one_rule({"check": "length", "column": "t", "min": 1}), "open.parquet")
        assert run.sql("select reason from failures").item() == "t is null"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pl.Series([0.7], dtype=pl.Float32), pl.Series([0.7])),
        (pl.Series([Decimal("0.7")]), pl.Series([Decimal("0.70")])),
        (pl.Series([Decimal("0.7")]), pl.Series([2])),
        (pl.Series([date(2026, 1, 2)]), pl.Series(["soon"])),
        (pl.Series([datetime(9999, 12, 31)]), pl.Series([datetime(2026, 1, 2)], dtype=pl.Datetime("ns"))),
    ],
    ids=range(5),
)
def test_types_that_differ_are_stored_alike_at_any_batch_size(first, second):
    for name, column in (("a", first), ("b", second)):
        pl.DataFrame({"reply": ["a"], "x": column}).write_parquet(f"{name}.parquet")
    together, apart = (rows(evalbatch.run(SUITE, "*.parquet", batch_bytes=size), "x") for size in (2**20, 100))
    assert together == apart


def test_batches_stay_small_when_the_first_rows_mislead():
    pl.DataFrame({"reply": ["a"] * 64 + ["b" * 2000] * 20_000}).write_parquet("log.parquet")
    run = evalbatch.run(SUITE, "log.parquet", batch_bytes=2**22)
    assert max(pl.read_parquet(part).height for part in run.stored.parts()) <= 4096


def test_stray_quotes_neither_invent_nor_swallow_records():
    run = run_file("log.csv", 'id,reply\n1,"Hello,\nSam, he said "hi" to\nus, bye"\n2,b\n')
    assert rows(run, "source_line", "outcome") == [(2, "unreadable"), (5, "ok")]
    with pytest.raises(evalbatch.InputError, match="broken from line 1"):
        run_file("log.json", '[{"reply": "5" x"}, {"reply": "b"}, {"reply": "5" x"}, {"reply": "d"}]')


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '{"id": 1,\n "reply": "a"}\n{"id": 2, "reply": "b"}'),
        ("a.jsonl", '[{"id": 1, "reply": "a"},\n{"id": 2, "reply": "b"}\n]'),
        ("a.jsonl", '{"id": 1, "reply": "a"}\r{"id": 2, "reply": "b"}\r'),
        ("a.csv", 'id, reply\n1, "a"\n2, b\n'),
    ],
)
def test_other_layouts(name, content):
    assert rows(run_file(name, content), "id", "reply") == [("1", "a"), ("2", "b")]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (b'{"reply": 7, "n": "x"}', ("7", "x", "ok")),
        (b'{"n": 2, "reply": "b", "reply": "c"}', ("c", "2", "ok")),
        (b'{"reply": "b", "new \\" key": 1}', ("b", None, "ok")),
        (b'{"reply": "b", "n": 123456789012345678901234567890}', ("b", "123456789012345678901234567890", "ok")),
        (b'{"reply": "b", "n": "caf\xe9"}', (None, None, "unreadable")),
        (b'{"reply": "b"}{"reply": "c"}', (None, None, "unreadable")),
        (b"null", (None, None, "unreadable")),
    ],
    ids=range(7),
)
def test_an_odd_line_among_many_usual_ones(line, expected):
    usual = b'{"reply": "a", "n": 1}\n' * 12_000
    run = run_file("log.jsonl", usual + line + b"\n" + usual)
    assert run.summary().rows == 24_001
    odd = run.sql("select reply, n::text, outcome, source_line from results where reply is distinct from 'a'")
    assert odd.rows() == [(*expected, 12_001)]
