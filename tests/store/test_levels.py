"""`store` and `prune`: less is kept, and the figures stay the same."""

import itertools
import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import evalbatch
from tests.helpers import FIXTURES, write_jsonl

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
        ("verdicts", ["sql", "select note from results"]),
        ("verdicts", ["summary", "--by", "note"]),
        ("failures", ["summary", "--by", "note"]),
    ],
)
def test_a_command_that_needs_what_was_dropped_says_so(runs, level, command, cli):
    result = cli(*command, runs[level].path)
    assert (result.code, f"level `{level}`" in result.err) == (2, True)


@pytest.mark.parametrize(("levels", "column"), [(["failures"], "reply"), (["all", "verdicts"], "latency_ms")])
def test_a_query_of_an_emptied_column_is_warned(runs, levels, column, caplog):
    chosen = [runs[level] for level in levels]
    evalbatch.sql("select count(team) from results", chosen)
    assert not caplog.text
    evalbatch.sql(f"select count({column}) from results", chosen)
    assert f"level `{levels[-1]}`, which keeps no `{column}`" in caplog.text


def test_a_view_over_many_runs_names_those_without_rows(runs, caplog):
    assert evalbatch.sql("select count(distinct run) from results", list(runs.values())).item() == 3
    assert "stored below `verdicts`: counts" in caplog.text


def test_prune_gives_what_store_gives(runs):
    shutil.copytree(runs["all"].path, "runs/1")
    for level in ("failures", "verdicts", "counts"):
        before = sum(path.stat().st_size for path in Path("runs").rglob("*.parquet"))
        [foreseen] = evalbatch.prune("runs", older_than="0d", to=level, dry_run=True)
        assert evalbatch.prune("runs", older_than="0d", to=level) == [foreseen]
        assert foreseen.freed == max(0, before - sum(path.stat().st_size for path in Path("runs").rglob("*.parquet")))
        pruned = evalbatch.open_run("runs/1")
        assert (figures(pruned), holds_the_secret("runs")) == (figures(runs["all"]), level == "failures")
        for view in ("results", "failure_details") if level != "counts" else ():
            query = f"select * exclude (run) from {view} order by id, columns('^rule')"
            assert pruned.sql(query).to_dicts() == runs[level].sql(query).to_dicts()
    assert evalbatch.prune("runs", older_than="0d", to="verdicts") == []
    assert evalbatch.run(SUITE, write_log(), out="runs/1", force=True).stored.manifest.store == "all"


def test_prune_goes_by_the_newest_run_and_touches_only_finished_runs():
    suite = {"rules": [{"name": "r", "check": "json"}]}
    for day in ("2026-03-01", "2026-03-02", "2026-03-04", "2999-01-01"):
        evalbatch.run(suite, [{"reply": SECRET}], out=f"runs/{day}", as_of=day)
    others = [write_jsonl(f"runs/{name}", [SECRET]) for name in ("going/.unfinished/x", "2026-03-01/results/notes")]
    assert [each.path.name for each in evalbatch.prune("runs", older_than="2d", to="counts")] == ["2026-03-01"]
    assert all(path.exists() for path in others)


def test_a_killed_prune_leaves_a_whole_run(runs, monkeypatch):
    class Killed(BaseException):
        pass

    def dying(step):
        def call(path, *arguments, **options):
            if ".unfinished" not in (arguments[0] if arguments else path).parts and next(steps_left) <= 0:
                raise Killed
            return step(path, *arguments, **options)

        return call

    levels = []
    for steps in range(9):
        shutil.copytree(runs["all"].path, folder := f"runs/{steps}")
        with monkeypatch.context() as patch, pytest.raises(Killed):
            steps_left = itertools.count(steps, -1)
            patch.setattr(Path, "replace", dying(Path.replace))
            patch.setattr(Path, "unlink", dying(Path.unlink))
            evalbatch.prune(folder, older_than="0d", to="verdicts")
            raise Killed
        run = evalbatch.open_run(folder)
        levels.append(run.stored.manifest.store)
        assert run.sql("select count(*), count(reply) from results").row(0) == (7, 6 * (levels[-1] == "all"))
        assert run.sql("from failures").height == runs["all"].sql("from failures").height
        evalbatch.prune(folder, older_than="0d", to="verdicts")
        assert not holds_the_secret(folder)
    assert set(levels) == {"all", "verdicts"}


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_old_format_is_pruned_and_still_serves(version):
    shutil.copytree(FIXTURES / "stored/v1", ".", dirs_exist_ok=True)
    old = evalbatch.open_run(FIXTURES / "stored" / version / "run")
    shutil.copytree(old.path, "runs/old")
    suite = evalbatch.load_suite("suite.yaml").definition | {"gates": [{"max_drop": 0, "against": "9999d"}]}
    for level, query in [
        ("failures", "select id, rule, reason, blocked from failures order by all"),
        ("verdicts", "select id, rule, verdict, team from verdicts order by all"),
        ("counts", "select rule, rows, passed, as_of from tallies, (select as_of from runs) where segment is null"),
    ]:
        evalbatch.prune("runs/old", older_than="0d", to=level)
        assert evalbatch.sql(query, "runs/old").equals(old.sql(query))
        assert "1 of 5 rows passed" in evalbatch.report("runs/old", out="report.html").read_text("utf-8")
    write_jsonl("replies.jsonl", [{"id": 1, "team": "x", "reply": '{"label": "a"}'}])
    [gate] = evalbatch.run(suite, as_of="2040-01-01").gates
    assert (gate.status, gate.baseline) == ("passed", 0.2)


@pytest.mark.parametrize("level", ["failures", "verdicts"])
def test_a_conversation_of_many_records(level):
    turns = [("user", f"Hello {SECRET}"), ("assistant", f"{SECRET}!")]
    records = [{"chat": chat, "role": role, "content": text} for chat in "ab" for role, text in turns]
    suite = {"store": level, "input": {"format": "messages", "group_by": "chat"}}
    run = evalbatch.run(
        suite | {"rules": [{"name": "r", "check": "length", "min": 1}]}, write_jsonl("log.jsonl", records)
    )
    assert (run.summary().passed, holds_the_secret(run.path)) == (2, False)
