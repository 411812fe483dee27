"""Logs whose fields are renamed, or come and go."""

import polars as pl
import pytest

import evalbatch
from tests.helpers import one_rule, run_records, write_jsonl

OLD = {"id": "a", "response": "yes", "latency_ms": 5}
NEW = {"id": "b", "output": {"text": "no"}, "response": None, "duration_ms": 7}
RENAMED = {"reply": ["output.text", "response"], "columns": {"latency_ms": ["duration_ms", "latency_ms"]}}
QUICK = {"check": "range", "column": "latency_ms", "max": 6}
WANTED = {"a": ("yes", 5, True), "b": ("no", 7, False)}


@pytest.mark.parametrize("records", [[OLD, NEW], [OLD], [NEW]])
def test_each_row_takes_the_first_alternative_that_has_a_value(records):
    suite, wanted = one_rule(QUICK, input=RENAMED), [WANTED[record["id"]] for record in records]
    assert run_records(suite, records).sql("select reply, latency_ms, passed from results").rows() == wanted
    lazy = evalbatch.score(pl.LazyFrame(records), suite).collect()
    assert lazy.select("reply", pl.col("latency_ms").cast(int), "passed").rows() == wanted


def test_some_record_must_have_one_of_the_alternatives():
    with pytest.raises(evalbatch.EvalbatchError, match=r"'duration_ms' or 'latency_ms', and no record.*input.optional"):
        run_records(one_rule(QUICK, input=RENAMED), [{"response": "yes"}])
    with pytest.raises(evalbatch.EvalbatchError, match=r"'output.text' or 'response', and no record.*input.reply"):
        run_records(one_rule(QUICK, input={**RENAMED, "optional": "response"}), [{"latency_ms": 5}])


def test_an_optional_column_is_null_where_no_record_has_it():
    suite = one_rule(
        {"check": "expr", "sql": "error is null and team is null"},
        input={"columns": {"team": "meta.team"}, "optional": ["version", "error", "team", "cost"], "keep": []},
        segments=["version"],
        metrics={"priced": "count(cost)"},
    )
    run = run_records(suite, [{"reply": "a"}])
    assert run.sql("select version, team, cost, passed from results").rows() == [(None, None, None, True)]
    assert evalbatch.score([{"reply": "a"}], suite).select("version", "passed").rows() == [(None, True)]
    later = write_jsonl("later.jsonl", [{"reply": "a", "version": "v2", "error": "x", "cost": 2}])
    assert evalbatch.run(suite, later).sql("select version, cost, passed from results").rows() == [("v2", 2, False)]


def test_a_rule_fails_where_its_optional_column_is_absent():
    run = run_records(one_rule(QUICK, input={"optional": "latency_ms"}), [{"reply": "a"}])
    assert run.sql("select passed from results").rows() == [(False,)]
