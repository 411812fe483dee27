"""A value means the same in a check, a suite's SQL, a metric and a query, from any type of file."""

import csv
import json
import random
from datetime import UTC, datetime, timedelta, timezone

import duckdb
import pandas as pd
import polars as pl
import pytest

import evalbatch
from tests.helpers import one_rule, write_jsonl

SQL = {
    "within": "if(tier = 'free', used <= cap, true) -- it's a limit",
    "later": "(ended) > began",
    "known": "who = 'c1' or code like '47%'",
    "tagged": "array_contains(tags, 'late') and array_length(list_filter(tags, lambda tag: tag <> 'paid')) = 1",
    "recent": "meta.sdk = '4.2' and meta.tries <= meta.most",
    "cheap": "coalesce(cost, 0) / used < 0.5 and not vip",
}
SUITE = {
    "derive": {"hour": "hour(began)", "spare": "cap - used"},
    "segments": ["who", "code"],
    "rules": [
        *({"name": name, "check": "expr", "sql": sql} for name, sql in SQL.items()),
        {"name": "quoted", "check": "contains", "phrases": {"column": "code"}, "optional": True},
        {"name": "banned", "check": "forbids", "phrases": {"column": "banned"}, "when": "spare > 0"},
        {"name": "same", "check": "equals", "value": {"column": "want"}},
        {"name": "parts", "check": "fields", "value": {"column": "want"}},
    ],
    "metrics": {
        "over": "avg((used > cap)::int)",
        "backwards": "avg((ended < began)::int)",
        "theirs": "avg((who = 'c1')::int)",
        "middle": "median(cost)",
        "on_sdk": "count(*) filter (meta.sdk = '4.2')",
        "retries": "avg(meta.tries) filter (meta.tries > meta.most)",
        "tags": "sum(len(tags))",
        "vips": "avg(vip::int)",
        "unknown": "avg(nothing)",
        "score": "avg(score_parts)",
    },
}
QUERIES = [
    "select id, columns('^(rule|score)_'), passed, hour, spare from results order by source_line",
    "select who, code, count(*), max(used), sum(cost) from results where used <= cap group by all order by all",
    "select meta.sdk, max(meta.tries), count(*) filter (vip) from results group by meta.sdk order by all",
    "select id, tags from results where who = 'c1' and ended between began and '2026-03-10T12:00+02:00' order by id",
    "select metric, segment, value, round(figure, 9) from metrics order by all",
]


def invent(rng, number):
    def moment():
        utc = datetime(2026, 3, 10, tzinfo=UTC) + timedelta(minutes=rng.randrange(1000))
        return utc.astimezone(timezone(timedelta(hours=rng.choice([-5, 0, 9])))).isoformat()

    want = {key: rng.choice(["late", "4711", "paid"]) for key in rng.sample("abcdef", rng.randint(1, 2))}
    return {
        "id": f"r{number}",
        "reply": json.dumps(rng.choice([want, want, {}, {**want, "a": "other"}])),
        "want": want,
        "tier": rng.choice(["free", "pro"]),
        "used": rng.choice([0, 2, 9, 10, 100]),
        "cap": rng.choice([9, 10, 50]),
        "cost": rng.choice([None, 0.25, 3, 2500.25]),
        "who": rng.choice(["c1", "c2", 7]),
        "code": rng.choice([None, 4711, 12]),
        "vip": rng.choice([True, False]),
        "began": moment(),
        "ended": moment(),
        "tags": rng.sample(["late", "paid", "new"], rng.randint(0, 2)),
        "banned": json.dumps(rng.sample(["late", "paid", "other"], 2)),
        "meta": {"sdk": rng.choice(["4.2", "4.10"]), "tries": rng.choice([2, 10]), "most": 9},
        "nothing": None,
    }


def as_parquet(rows):
    frame = pl.DataFrame([row | {"who": str(row["who"])} for row in rows], infer_schema_length=None)
    times = pl.col("began", "ended").str.to_datetime(time_zone="UTC")
    frame.with_columns(times, pl.col("cost").fill_null(float("nan"))).write_parquet("log.parquet")
    return "log.parquet"


def as_csv(rows, delimiter=","):
    def cell(value):
        if isinstance(value, float) and delimiter == ";":
            return str(value).replace(".", ",")
        return json.dumps(value) if isinstance(value, dict | list) else value

    with open("log.csv", "w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([rows[0], *(map(cell, row.values()) for row in rows)])
    return "log.csv"


def as_variants(rows):
    columns = ", ".join(f"(json->'{name}')::variant as {name}" for name in rows[0])
    duckdb.sql(f"copy (select {columns} from read_ndjson_objects('{write_jsonl('a.jsonl', rows)}')) to 'v.parquet'")
    return "v.parquet"


@pytest.mark.parametrize("seed", [1, 2])
def test_the_same_rows_give_the_same_answers(seed):
    def answers(source, **options):
        run = evalbatch.run(SUITE, source, **options)
        return [run.sql(query).rows() for query in QUERIES]

    rng = random.Random(seed)
    rows = [invent(rng, number) for number in range(60)]
    wanted = answers(write_jsonl("log.jsonl", rows))
    within, later = ([row[place] for row in wanted[0]] for place in (1, 2))
    assert within == [row["tier"] == "pro" or row["used"] <= row["cap"] for row in rows]
    assert later == [datetime.fromisoformat(row["ended"]) > datetime.fromisoformat(row["began"]) for row in rows]
    assert all({True, False} <= {row[place] for row in wanted[0]} for place in range(1, len(SUITE["rules"]) + 1))

    sources = [as_parquet, as_csv, pd.DataFrame, list] if seed == 1 else [lambda rows: as_csv(rows, ";"), as_variants]
    for make in sources:
        assert answers(make(rows), batch_bytes=2**20 if seed == 1 else 40_000) == wanted, make


def test_a_query_reads_a_column_as_its_use_calls_for():
    columns = {
        "client": ["4.10", "4.2"],
        "size": ["10", "9"],
        "code": [4711, 12],
        "status": ["error", "500"],
        "seen": ["2026-03-10T10:00:00+09:00", "2026-03-10T02:00:00Z"],
        "tags": ['["a", "b"]', "[]"],
        "meta": [{"sdk": "4.2", "tries": 10, "tags": ["a"]}, {"sdk": "4.10", "tries": 9, "tags": ["b", "a"]}],
    }
    rows = [{"reply": "{}"} | {name: values[at] for name, values in columns.items()} for at in (0, 1)]
    of_the_first = [
        *("client::varchar = '4.10'", "client <> 4", "size > 9", "size * 2 = 20", "code like '47%'", "status <> 500"),
        *("code in ('4711', 'none')", "seen < timestamp '2026-03-10 02:00:00'", "len(tags) = 2", "meta.tags[1] = 'a'"),
        *("meta['sdk'] = '4.2'", "meta->>'tries' > 9"),
    ]
    suite = one_rule({"check": "json"}, metrics={"most": "max(size)", "mean": "avg(size)"})
    for source in (rows, as_csv(rows), pl.DataFrame(rows)):
        run = evalbatch.run(suite, source)
        first, second = run.sql(f"select {', '.join(of_the_first)} from results order by source_line").rows()
        assert all(first)
        assert [sql for sql, holds in zip(of_the_first, second, strict=True) if holds] == ["client <> 4"]
        assert run.sql("select min(client), max(seen) from results").row(0) == ("4.10", columns["seen"][1])
        assert run.sql("select figure from metrics order by 1").to_series().to_list() == [9.5, 10]


@pytest.mark.parametrize("sql", ["vip <> 'true'", "cost is not null", "ticket = 12345678901234567890123"])
def test_cells_as_python_writes_them(sql):
    rows = [
        {"reply": "a", "vip": False, "cost": 1.5, "ticket": 12345678901234567890123},
        {"reply": "a", "vip": True, "cost": float("nan"), "ticket": 12345678901234567890124},
    ]
    run = evalbatch.run(one_rule({"check": "expr", "sql": sql}), as_csv(rows))
    assert run.results.collect()["passed"].to_list() == [True, False]


def test_a_null_in_a_struct_may_be_expected_or_only_pad_it():
    frame = pl.DataFrame({"want": [{"a": 1, "due": None, "b": None}] * 3})
    replies = pl.Series("reply", ['{"a": 1}', '{"a": 1, "due": null}', '{"a": 1, "b": 2}'])
    scored = evalbatch.score(frame.with_columns(replies), one_rule({"check": "equals", "value": {"column": "want"}}))
    assert scored["rule_r"].to_list() == [True, True, False]
