"""Rule keys, the expectations join, names, and SQL over rows."""

from datetime import UTC, date, datetime

import polars as pl
import pytest

import evalbatch
from tests.helpers import FIXTURES, one_rule, run_records, write_jsonl

TEXT = {"check": "length", "min": 1}


def column(run, name):
    return run.results.collect()[name].to_list()


def test_points_blocking_and_unchecked_rows():
    rules = [
        {"name": "a", "check": "json", "blocking": True, "points": 2, "when": "n > 0"},
        {"name": "b", **TEXT, "points": 0.5, "when": "n > 1"},
    ]
    run = run_records(
        {"rules": rules},
        [{"reply": reply, "n": n} for reply, n in [("1", 2), ("x", 2), ("x", 1), ("x", 0), ("x", None)]],
    )
    assert run.results.select("rule_a", "rule_b", "points", "max_points", "passed").collect().rows() == [
        (True, True, 2.5, 2.5, True),
        (False, False, 0, 2.5, False),
        (False, None, 0, 2, False),
        (None, None, 0, 0, False),
        (None, None, 0, 0, False),
    ]
    assert run.sql("select reason, blocked from failures where rule = 'b'").rows() == [("blocked by a", True)]
    assert run.summary().unchecked == 2


def test_an_unreadable_row_fails_whatever_filter_when_and_optional_say(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"reply": "a", "n": 1, "w": null}\n{"torn\n{"reply": "a", "n": 2}\n')
    suite = one_rule(
        {"check": "equals", "value": {"column": "w"}, "optional": True, "when": "n = 1"}, input={"filter": "n = 1"}
    )
    run = evalbatch.run(suite, "log.jsonl")
    assert run.results.select("outcome", "rule_r").collect().rows() == [("ok", None), ("unreadable", False)]
    assert run.summary().filtered == 1


@pytest.mark.parametrize("batch_bytes", [30, 10**6])
def test_sql_sees_each_row_with_its_own_types(batch_bytes):
    records = [{"reply": "a", "n": n} for n in [5, 1, "x", 2.5, None, "7", [1]]]
    run = run_records(one_rule({**TEXT, "when": "n > 2"}), records, batch_bytes=batch_bytes)
    assert column(run, "rule_r") == [True, None, False, True, None, False, False]
    run = run_records(one_rule(TEXT, input={"filter": "cast(n as int) > 2"}), records[:6], batch_bytes=batch_bytes)
    assert run.results.select("source_line", "passed").collect().rows() == [(1, True), (3, False), (6, True)]


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("n > 9", [True, None]),
        ("n > m", [True, None]),
        ("code < m and coalesce(n, '') = '10'", [True, None]),
        ("code = '007'", [True, None]),
        ("code = 7", [True, None]),
        ("code in ('12', '13')", [None, True]),
        ("flag", [True, None]),
        ("flag = 'TRUE'", [True, None]),
        ("array_contains(tags, 'a')", [True, None]),
        ("id = 2 or id = 3", [None, True]),
    ],
)
def test_sql_reads_a_cell_as_what_it_is_compared_with(when, expected, tmp_path):
    (tmp_path / "log.csv").write_text(
        'id,reply,n,m,code,flag,tags\n1,a,10,9,007,TRUE,"[""a""]"\n2,a,2.5,11,12,false,[]\n'
    )
    assert column(evalbatch.run(one_rule({**TEXT, "when": when}), "log.csv"), "rule_r") == expected


def test_sql_sees_the_reply_the_outcome_and_extracted_fields():
    suite = one_rule(
        {**TEXT, "when": "got = 'x' and text like '{%'"},
        input={"reply": "text", "filter": "outcome = 'ok'"},
        extract={"got": "a", "n": "n"},
    )
    run = run_records(
        suite, [{"text": '{"a": "x", "n": 1}'}, {"text": None}, {"text": '{"a": 5, "n": 2}'}, {"text": '{"a": "5"}'}]
    )
    assert run.results.select("rule_r", "got", "n").collect().rows() == [
        (True, "x", 1),
        (None, "5", 2),
        (None, "5", None),
    ]


def expecting(records, rule=None, **expectations):
    write_jsonl("expected.jsonl", records)
    return one_rule(
        rule or {"check": "equals", "value": {"column": "want"}},
        expectations={"path": "expected.jsonl", **expectations},
    )


def test_keys_are_compared_as_text():
    suite = expecting(
        [{"id": "7", "want": "a"}, {"id": "007", "want": "b"}, {"id": 8.0, "want": "c"}, {"id": 9, "want": "d"}]
    )
    run = run_records(
        suite, [{"id": 7, "reply": "a"}, {"id": "007", "reply": "b"}, {"id": 8, "reply": "c"}, {"id": 10, "reply": "d"}]
    )
    assert run.results.select("id", "outcome", "passed").collect().rows() == [
        ("7", "ok", True),
        ("007", "ok", True),
        ("8", "ok", True),
        ("10", "ok", False),
        ("9", "missing", False),
    ]


def test_missing_rows_and_the_filter():
    suite = expecting([{"ticket": key, "want": "a"} for key in "abc"], {**TEXT, "when": "env = 'prod'"})
    suite["input"] = {"case": "ticket", "filter": "env = 'prod'"}
    records = [{"ticket": "a", "env": "prod", "reply": "a"}, {"ticket": "b", "env": "test", "reply": "a"}]
    assert run_records(suite, records).results.select("case_id", "outcome", "rule_r").collect().rows() == [
        ("a", "ok", True),
        ("c", "missing", False),
    ]
    suite["expectations"]["missing"] = "ignore"
    assert column(run_records(suite, records), "case_id") == ["a"]


@pytest.mark.parametrize(
    ("expected", "record", "message"),
    [
        (
            [{"id": 1, "want": "a"}, {"id": "1", "want": "b"}],
            {"id": 1},
            r"expected.jsonl:2: the key '1' is repeated .*expected.jsonl:1",
        ),
        ([{"id": 1, "want": "a"}], {"id": 2}, "match no reply"),
        ([{"key": 1, "want": "a"}], {"id": 1}, "no column 'id'"),
        ([{"id": 1, "want": "a"}, {"want": "a"}], {"id": 1}, "expected.jsonl:2: .* has no 'id'"),
        ([{"id": 1, "want": "a"}], {"id": 1, "want": "a"}, "write input_want or expected_want"),
        ([{"id": 1, "wanted": "a"}], {"id": 1}, "'want', and no record has it. Did you mean 'wanted'"),
    ],
)
def test_bad_expectations(expected, record, message, tmp_path):
    with pytest.raises(evalbatch.InputError, match=message):
        run_records(expecting(expected), [{**record, "reply": "a"}], out="out")
    assert not (tmp_path / "out").exists()


def test_names_that_are_taken_get_a_prefix():
    suite = expecting(
        [{"id": 1, "want": "a", "reply": "z"}],
        {"check": "equals", "column": "input_want", "value": {"column": "expected_want"}},
    )
    run = run_records(suite, [{"id": 1, "reply": "b", "want": "a", "Points": 9, "rule_r": "x", "run": 3, "*": 4}])
    assert run.sql(
        "select points, input_Points, input_rule_r, input_run, want, expected_want, expected_reply from results"
    ).rows() == [(1, 9, "x", 3, "a", "a", "z")]


def test_an_extracted_field_cannot_stand_in_for_the_expected_column():
    suite = one_rule({"check": "equals", "field": "label", "value": {"column": "label"}}, extract={"label": "label"})
    with pytest.raises(evalbatch.InputError, match="Rename it"):
        run_records(suite, [{"reply": '{"label": "a"}', "label": "b"}])


def test_score_keeps_a_lazy_frame_lazy():
    reads = []
    frame = pl.read_ndjson(FIXTURES / "examples/returns/replies.jsonl")
    lazy = evalbatch.score(
        frame.lazy().map_batches(lambda batch: reads.append(1) or batch), FIXTURES / "examples/returns/suite.yaml"
    )
    assert isinstance(lazy, pl.LazyFrame)
    assert "points" in lazy.collect_schema()
    assert not reads
    stored = evalbatch.run(FIXTURES / "examples/returns/suite.yaml").results
    assert lazy.drop("source_file").collect().equals(stored.drop("source_file").collect())
    assert lazy.filter(pl.col("passed")).select("id").collect().rows() == [("r1",)]


def test_score_of_nested_and_empty_frames():
    frame = pl.DataFrame({"reply": [{"n": 1}, {"n": 5}, None], "meta": [{"team": "a"}] * 3})
    suite = one_rule(
        {"check": "range", "field": "n", "max": 2, "when": "meta.team = 'a'"}, input={"columns": {"team": "meta.team"}}
    )
    assert evalbatch.score(frame, suite).select("reply", "rule_r", "team").rows() == [
        ('{"n":1}', True, "a"),
        ('{"n":5}', False, "a"),
        (None, False, "a"),
    ]
    assert evalbatch.score(frame.clear(), suite).height == 0


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("v > 0.5", [True, False]),
        ("a + a > 300 and k like 'a%'", [True, False]),
        ("meta->>'team' = 'x' and meta.n > 1", [True, False]),
        ("day >= '2026-01-02'", [True, False]),
        ("day >= date '2026-01-02'", [True, False]),
        ("cast(at as date) = date '2026-01-02'", [True, False]),
        ("at >= timestamp '2026-01-02 09:00:00'", [True, False]),
        ("at >= '2026-01-02T09:00:00'", [True, False]),
    ],
)
def test_sql_gives_one_verdict_in_every_format(sql, expected):
    frame = pl.DataFrame(
        {
            "reply": ["r", "r"],
            "v": [0.9, float("nan")],
            "a": pl.Series([200, 1], dtype=pl.UInt8),
            "k": pl.Series(["ab", "ab"], dtype=pl.Categorical),
            "meta": [{"team": "x", "n": 2}, {"team": "y", "n": 2}],
            "day": [date(2026, 1, 2), date(2026, 1, 1)],
            "at": [datetime(2026, 1, 2, 10, tzinfo=UTC), datetime(2026, 1, 1, 10, tzinfo=UTC)],
        }
    )
    frame.write_parquet("log.parquet")
    frame.write_ndjson("log.jsonl")
    for name in ("log.parquet", "log.jsonl"):
        run = evalbatch.run(one_rule({"check": "expr", "sql": sql}), name)
        assert column(run, "rule_r") == expected, run.sql("select reason from failures").rows()


def test_an_input_column_is_not_shadowed_by_the_runs_own():
    for rule, name in [
        ({"check": "equals", "value": {"column": "reply"}}, "reply"),
        ({**TEXT, "when": "outcome = 'won'"}, "outcome"),
    ]:
        with pytest.raises(evalbatch.InputError, match=f"write input_{name}"):
            run_records(one_rule(rule, input={"reply": "text"}), [{"text": "a", "reply": "gold", "outcome": "won"}])


def test_optional_does_not_excuse_a_missing_row():
    suite = expecting([{"id": 1}, {"id": 2}], {"check": "length", "max": {"column": "most"}, "optional": True})
    assert column(run_records(suite, [{"id": 1, "reply": "a", "most": 1}]), "rule_r") == [True, False]
