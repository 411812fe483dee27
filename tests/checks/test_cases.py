"""Small cases of each check, and the public test suites."""

import json

import polars as pl
import pytest

import evalbatch
from tests.helpers import FIXTURES, ROOT, one_rule, public, read_jsonl, run_records, verdicts

CASES = read_jsonl(FIXTURES / "cases.jsonl") + read_jsonl(FIXTURES / "text-cases.jsonl")


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_case(case):
    run = run_records(one_rule(case["rule"]), [{"reply": case["reply"], **case.get("row", {})}])
    assert run.results.collect()["rule_r"].to_list() == [case["verdict"]]
    assert run.sql("select count(*) from failures where length(reason) > 7").item() == (case["verdict"] is False)
    assert verdicts(
        case["rule"], [case["reply"]], **{name: [value] for name, value in case.get("row", {}).items()}
    ) == [case["verdict"]]


@pytest.mark.parametrize(
    ("name", "points"), [("shop", [4, 3, 0, 3, 3]), ("returns", [3, 2, 2, 1, 0]), ("answers", [4, 3, 2, 2])]
)
def test_example(name, points):
    run = evalbatch.run(FIXTURES / "examples" / name / "suite.yaml")
    assert run.results.collect()["points"].to_list() == points


def test_json_test_suite():
    cases = read_jsonl(public("json_parsing/cases.jsonl"))
    assert len(cases) == 269
    assert verdicts({"check": "json"}, [case["text"] for case in cases]) == [case["valid"] for case in cases]


def test_json_schema_test_suite():
    groups = read_jsonl(public("json_schema/draft2020-12.jsonl"))
    records = [
        {"reply": json.dumps(test["data"]), "schema": group["schema"], "valid": test["valid"]}
        for group in groups
        for test in group["tests"]
    ]
    run = run_records(one_rule({"check": "json_schema", "schema": {"column": "schema"}}), records)
    assert run.sql("select count(*), count_if(rule_r = valid) from results").row(0) == (1242, 1242)


def test_json_schema_test_suite_with_fixed_schemas():
    for group in read_jsonl(public("json_schema/draft2020-12.jsonl")):
        found = verdicts(
            {"check": "json_schema", "schema": {"literal": group["schema"]}},
            [json.dumps(test["data"]) for test in group["tests"]],
        )
        assert found == [test["valid"] for test in group["tests"]], group["description"]


def test_commonmark_link_counts():
    examples = pl.DataFrame(read_jsonl(public("commonmark/links.jsonl")))
    rule = {"check": "links", "min": {"column": "links"}, "max": {"column": "links"}}
    assert verdicts(rule, examples["markdown"], links=examples["links"]) == [True] * 627


def test_gsm():
    suite = {
        "input": {"reply": "response"},
        "prepare": ["extract_json"],
        "rules": [
            {"name": "bare_json", "check": "json", "type": "object", "prepare": []},
            {"name": "has_json", "check": "json", "type": "object"},
            {"name": "correct", "check": "number", "field": "answer", "value": {"column": "expected"}},
        ],
    }
    run = evalbatch.run(suite, public("gsm") / "*.jsonl")
    counts = run.sql(
        "select count_if(rule_bare_json), count_if(rule_has_json), count_if(rule_correct) from results group by"
        " model order by lower(model)"
    )
    assert counts.rows() == [(0, 1319, 1242), (835, 1260, 907)]


def test_ifeval():
    run = evalbatch.run(ROOT / "data/ifeval/suite.yaml", public("ifeval/gpt4.jsonl"))
    agreement, most_rules = run.sql(
        "select avg((passed = reference)::int), max(max_points) from results where not unstable"
    ).row(0)
    assert agreement >= 829 / 832
    assert most_rules == 1
    assert run.summary().unchecked == 0
