"""The checks that need no expected answer."""

import pytest

from tests.helpers import FIXTURES, one_rule, read_jsonl, run_records

CASES = read_jsonl(FIXTURES / "health-cases.jsonl")


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_case(case):
    run = run_records(one_rule(case["rule"]), [case["record"]])
    assert run.results.collect()["rule_r"].to_list() == [case["verdict"]]
