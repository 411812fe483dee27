"""The summary's figures, the views and the named queries."""

import json

import pytest

import evalbatch
from evalbatch.analysis.database.connection import Database, named_queries
from tests.helpers import FIXTURES, ROOT, one_rule, run_records

RULE = {"check": "equals", "value": "y"}
SHOP = FIXTURES / "examples/shop/suite.yaml"


def test_failures_split_into_wrong_blocked_and_no_reply():
    rules = [
        {"name": "fast", "check": "range", "column": "ms", "max": 5},
        {"name": "parses", "check": "json", "blocking": True},
        {"name": "one", "check": "equals", "value": 1},
    ]
    summary = run_records({"rules": rules}, [{"reply": reply, "ms": 9} for reply in ("1", "2", "x", None)]).summary()
    assert [(rule.passed, rule.wrong, rule.blocked, rule.no_reply) for rule in summary.rules] == [
        (0, 4, 0, 0),
        (2, 1, 0, 1),
        (1, 1, 1, 1),
    ]


def test_the_example_shows_its_bad_segment():
    run = evalbatch.run(ROOT / "data/shop/suite.yaml")
    assert [(each.rule, each.segment, each.value) for each in run.summary().findings] == [("label", "locale", "de")]
    by_hand = run.sql("select want, got, count(*) from results where rule_parses group by all order by all")
    assert (
        run.sql("confusion").drop_nulls("got").select("expected", "got", "rows").sort("expected", "got").rows()
        == by_hand.rows()
    )
    assert sum(value.rows for value in run.summary(by="want").segments[0].values) == 360


@pytest.mark.parametrize("name", named_queries())
def test_named_queries_run_on_any_runs(name):
    runs = [evalbatch.run(SHOP), evalbatch.run(FIXTURES / "examples/returns/suite.yaml")]
    assert "run" in evalbatch.sql(name, runs).columns
    assert "run" in runs[1].sql(name).columns


def test_named_queries():
    rules = [{"name": "a", **RULE}, {"name": "b", "check": "length", "max": 1}]
    run = run_records(
        {"rules": rules, "segments": ["rule"]},
        [{"id": n % 3, "reply": reply, "rule": "x"} for n, reply in enumerate(["y", "n", "no", "no"])],
    )
    assert run.sql("failures_by_rule").select("rule", "failed").rows() == [("a", 3), ("b", 2)]
    assert run.sql("failures_by_segment").select("segment", "value", "rule", "failed").rows() == [
        ("rule", "x", "a", 3),
        ("rule", "x", "b", 2),
    ]
    assert run.sql("rules_failing_together").select("rule", "other_rule", "both_failed").rows() == [("a", "b", 2)]
    assert run.sql("top_reasons").select("reason", "failures").row(0) == ('reply is "no", expected "y"', 2)
    assert run.sql("points_distribution").select("points", "rows").rows() == [(2, 1), (1, 1), (0, 2)]
    assert run.sql("duplicate_ids").select("id", "rows", "different_replies").rows() == [("0", 2, 2)]
    assert run.sql("select input_rule, rule, count_if(verdict) from verdicts group by all order by 2").rows() == [
        ("x", "a", 1),
        ("x", "b", 2),
    ]


def test_sql_over_many_runs():
    run_records({"rules": [{"name": "a", **RULE}]}, [{"reply": "y", "x": [1], "rule_version": "v1"}], out="all/mon")
    run_records(
        {"rules": [{"name": "a", **RULE}, {"name": "version", **RULE}]}, [{"reply": "n", "x": True}], out="all/tue"
    )
    found = evalbatch.sql("select run, rule_a, rule_version, input_rule_version, x from results order by run", "all")
    assert found.rows() == [("mon", True, None, "v1", "[1]"), ("tue", False, False, None, "true")]
    assert evalbatch.sql("trend", "all").filter(rule="a").select("run", "pass_rate", "change").rows() == [
        ("mon", 1, None),
        ("tue", 0, -1),
    ]


def test_a_segment_with_100_000_values_gives_a_short_summary(cli):
    run = run_records(
        one_rule(RULE, segments=["user"]), [{"reply": "ny"[n % 9 > 0], "user": f"u{n}"} for n in range(100_000)]
    )
    for form in ([], ["--markdown"]):
        printed = cli("summary", run.path, *form).out
        assert len(printed.splitlines()) < 30
        assert "99,992 more" in printed
    assert json.loads(cli("summary", run.path, "--json").out)["segments"][0]["values_left_out"] == 99_900


def test_repeats():
    run = run_records(
        one_rule(RULE, input={"case": "c"}),
        [
            {"c": case, "reply": reply}
            for case, replies in {"a": "yyy", "b": "ynn", "c": "nnn", "d": "yyn"}.items()
            for reply in replies
        ],
    )
    repeats = run.summary().repeats
    assert (repeats.always_pass, repeats.flaky, repeats.never_pass) == (1, 2, 1)
    assert repeats.pass_at_k == pytest.approx({1: 0.5, 2: (1 + 2 / 3 + 1) / 4, 3: 0.75})
    assert repeats.pass_all_k == pytest.approx({1: 0.5, 2: (1 + 1 / 3) / 4, 3: 0.25})
    assert run.sql("flaky_cases").select("case_id", "passes", "rules").rows() == [("b", 1, ["r"]), ("d", 2, ["r"])]


def test_one_correction_among_33_sections(cli):
    def lesson(number):
        sections = [
            {"section": f"s{n}", "status": "corrected" if (number, n) == (0, 4) else "not_needed"} for n in range(11)
        ]
        return {"reply": "y", "scenario": "ab"[number > 0], "corrections": sections}

    suite = one_rule(RULE, segments=["scenario"], correctors=[{"name": "spelling", "column": "corrections"}])
    run = run_records(suite, [*map(lesson, range(3)), {"reply": None}])
    assert "correction rate 3.0% (1 of 33); failure rate 0.0% (0 of 1); in s4 1" in cli("summary", run.path).out
    block = json.loads(cli("summary", run.path, "--json").out)["correctors"]["spelling"]
    assert (block["correction_rate"], block["correction_failure_rate"], block["corrections_by_section"]) == (
        1 / 33,
        0,
        {"s4": 1},
    )
    assert block["by_segment"]["scenario"]["b"]["correction_failure_rate"] is None


def test_the_bound_on_memory_gives_way():
    with Database([]) as database:
        database.execute("set memory_limit = '2MB'")
        assert database.rows("select len(list(range)) as items from range(2000000)") == [{"items": 2_000_000}]
