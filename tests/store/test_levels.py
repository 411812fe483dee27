"""`store` and `prune`: less is kept, and the figures stay the same."""

import json
from pathlib import Path

import polars as pl
import pytest

import evalbatch
from tests.helpers import write_jsonl

SECRET = "zebra"
SUITE = {
    "name": "s",
    "input": {"format": "messages", "case": "ticket", "unique": ["id"]},
    "segments": ["team"],
    "show": ["note"],
    "extract": {"word": "word"},
    "derive": {"loud": "upper(note)"},
    "rules": [
        {"name": "parses", "check": "json"},
        {
            "name": "shape",
            "check": "json_schema",
            "schema": {"properties": {"word": {}}, "additionalProperties": False},
        },
        {"name": "same", "check": "fields", "value": {"column": "want"}},
        {"name": "sum", "check": "expr", "sql": "passed_on::int > 0"},
        {"name": "either", "check": "any", "of": [{"check": "json"}, {"check": "equals", "value": {"column": "note"}}]},
    ],
    "metrics": {"wait": "avg(latency_ms)", "size": "max(length(reply))"},
    "correctors": [{"name": "fixer", "column": "fixes"}],
    "gates": [{"min_pass_rate": 0.9}, {"metric": "wait", "max": 100}],
}


def write_log():
    good = json.dumps({"word": f"{SECRET} is a long word"})
    replies = [good, good, f"{SECRET}?", json.dumps({SECRET: 1}), good, good]
    records = [
        {
            "id": at,
            "ticket": at // 2,
            "messages": [{"role": "user", "content": SECRET}, {"role": "assistant", "content": reply}],
            "team": "ab"[at % 2],
            "note": f"{SECRET} note",
            "want": json.loads(good),
            "passed_on": SECRET if at == 4 else "1",
            "latency_ms": 10 * at,
            "fixes": [{"section": "title", "status": "corrected"}],
            f"{SECRET}{at}": 1,
        }
        for at, reply in enumerate(replies)
    ]
    with write_jsonl("log.jsonl", records).open("a") as file:
        file.write(f'{{"{SECRET}": {SECRET}\n')
    return "log.jsonl"


def holds_the_secret(folder):
    def content(path):
        if path.suffix != ".parquet":
            return path.read_text()
        return f"{pl.read_parquet(path).to_dicts()} {path.read_bytes()}"

    return any(SECRET in content(path).lower() for path in Path(folder).rglob("*") if path.is_file())


def figures(run):
    summary = run.summary().to_dict()
    summary["repeats"].pop("flaky_cases")
    return {name: summary[name] for name in summary.keys() - {"run", "path", "started_at", "as_of", "store"}}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("levels"))
        levels = ("all", "failures", "verdicts", "counts")
        return {level: evalbatch.run(SUITE | {"store": level}, write_log(), out=folder / level) for level in levels}


@pytest.mark.parametrize("level", ["failures", "verdicts", "counts"])
def test_the_figures_are_the_same(runs, level):
    assert figures(evalbatch.open_run(runs[level].path)) == figures(runs["all"])
    assert runs[level].sql("trend").height == runs["all"].sql("trend").height
    assert evalbatch.compare(runs[level], runs["all"]).overall.difference == 0


def test_failures_keeps_the_text_of_failing_rows(runs):
    kept = "select distinct passed, reply is null, messages is null, note is null, team is null from results"
    assert runs["failures"].sql(f"{kept} where outcome = 'ok' order by 1").rows() == [
        (False, False, False, False, False),
        (True, True, True, True, False),
    ]
    assert runs["failures"].failures().equals(runs["all"].failures())


def test_verdicts_keeps_no_text(runs):
    assert [holds_the_secret(run.path) for run in runs.values()] == [True, True, False, False]
    query = "select id, rule, verdict, team from verdicts order by all"
    assert runs["verdicts"].sql(query).equals(runs["all"].sql(query))
    assert runs["verdicts"].sql("select reason from failures where rule = 'parses' and id = '2'").item() == (
        "reply is not JSON"
    )


def test_verdicts_keeps_what_keep_lists():
    suite = {"store": "verdicts", "input": {"keep": ["n"]}, "rules": [{"name": "r", "check": "expr", "sql": "m = 1"}]}
    run = evalbatch.run(suite, [{"reply": SECRET, "n": 7, "m": 1}])
    assert run.sql("select columns('^(reply|n|m)$') from results").to_dicts() == [{"reply": None, "n": 7}]


@pytest.mark.parametrize(
    ("level", "command"),
    [
        ("counts", ["failures"]),
        ("counts", ["show", "1"]),
        ("counts", ["sql", "from results"]),
        ("counts", ["summary", "--by", "team"]),
        ("verdicts", ["sql", "confusion"]),
        ("verdicts", ["summary", "--by", "note"]),
        ("failures", ["summary", "--by", "note"]),
    ],
)
def test_a_command_that_needs_what_was_dropped_says_so(runs, level, command, cli):
    result = cli(*command, runs[level].path)
    assert (result.code, f"level `{level}`" in result.err) == (2, True)


def test_a_view_over_many_runs_names_those_without_rows(runs, caplog):
    assert evalbatch.sql("select count(distinct run) from results", list(runs.values())).item() == 3
    assert "stored below `verdicts`: counts" in caplog.text
