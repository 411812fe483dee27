"""The `run` column does not change with what else is queried."""

import evalbatch
from tests.helpers import one_rule, run_records


def test_runs_that_share_a_name_keep_it_and_stay_apart(caplog):
    suite = one_rule({"check": "length", "min": 1})
    runs = [
        run_records(suite | {"name": out}, [{"reply": reply}], out=out)
        for out, reply in [("a/monday", "Tea"), ("b/monday", ""), ("b/tuesday", "Tea")]
    ]
    assert evalbatch.sql("select run from results", runs[:1]).item() == "monday"
    assert evalbatch.sql("select run from results order by 1", runs)["run"].to_list() == ["monday", "monday", "tuesday"]
    assert "`run_path` tells them apart" in caplog.text
    expected = [("monday", "a/monday", 1), ("monday", "b/monday", 0), ("tuesday", "b/tuesday", 1)]
    assert evalbatch.sql("select run, run_path, passed::int from results order by 2", runs).rows() == expected
    trend = evalbatch.sql("trend", runs).filter(rule="r")
    assert trend.select("run", "run_path", "passed").rows() == expected
