import csv
import io
import json
import os
import pty
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from markdown_it import MarkdownIt

from tests.helpers import FIXTURES, cli_process, command, one_rule, write_jsonl, write_suite

SHOP = FIXTURES / "examples/shop/suite.yaml"
HOSTILE = ["</script><img src=x>", "[/bold]", "\x1b[31m\x9b", "=1+1", "a|b\n# c", "[x](http://y.test) @all"]


def test_the_program_itself():
    run = cli_process("run", SHOP)
    assert (run.returncode, run.stdout.splitlines()[0]) == (
        0,
        "shop: 1 of 5 rows passed (20.0%, 95% interval 3.6–62.4%)",
    )
    assert (
        "urgency: urgency is 7, expected a whole number from 1 to 3"
        in cli_process("failures", "--rule", "urgency").stdout
    )
    assert (
        cli_process(
            "sql", "from results", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        ).returncode
        == 0
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nowhere.yaml"], "Cannot read nowhere.yaml"),
        (["run", SHOP, "nowhere.jsonl"], "No input file at nowhere.jsonl"),
        (["run", SHOP, "--bogus"], "No such option"),
        (["summary", "nowhere"], "is not a run"),
        (["summary", "--by", "modl"], "Did you mean 'model'"),
        (["failures", "--rule", "lable"], "Did you mean 'label'"),
        (["sql", "selec 1"], "syntax error"),
        (["sql", "from result"], "The views are"),
        (["sql", "select reply::int from results"], "Could not convert"),
        (["sql", "top_reason"], "Did you mean 'top_reasons'"),
        (["sql", "select 1", "--out", "a.xlsx"], "Cannot tell what to write"),
        (["generate", SHOP, "--out", "a.jsonl"], "no `generate` block"),
        (["scorecard", "check", SHOP], "no `scorecard` block"),
        (["judge", "calibrate", SHOP, "label"], "no judge rule"),
    ],
    ids=range(14),
)
def test_mistakes_exit_with_2(cli, arguments, message):
    cli("run", SHOP)
    result = cli(*arguments)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_sql_formats(cli):
    cli("run", SHOP)
    query = (
        'select id, sum(points) as total, [model] as models, \'{"a":'
        " 1}'::json as doc, null as nothing from results where id < '3' group by all order by 1;"
    )
    expected = [
        {"id": "1", "total": 4, "models": ["large"], "doc": {"a": 1}, "nothing": None},
        {"id": "2", "total": 3, "models": ["small"], "doc": {"a": 1}, "nothing": None},
    ]
    Path("mine.sql").write_text("\ufeff-- mine\n" + query, "utf-8")
    assert json.loads(cli("sql", "mine.sql", "--format", "json").out) == expected
    assert list(map(json.loads, cli("sql", query, "--format", "jsonl").out.splitlines())) == expected
    assert json.loads(cli("sql", "from results where false", "--format", "json").out) == []
    for name, read in {"a.parquet": pl.read_parquet, "a.csv": pl.read_csv, "a.jsonl": pl.read_ndjson}.items():
        assert cli("sql", query, "--out", name).code == 0
        assert read(name)["total"].to_list() == [4, 3]
    assert cli("sql", "select reply::int from results", "--out", "a.csv").code == 2
    assert pl.read_csv("a.csv").height == 2


def test_strangers_text_stays_text(cli):
    write_jsonl("log.jsonl", [{"id": text, "reply": f"SECRET {text}", "team": text} for text in HOSTILE])
    suite = write_suite(
        "suite.yaml",
        **one_rule({"check": "equals", "value": "y"}, segments=["team"], gates=[{"min_pass_rate": 1, "by": "team"}]),
    )
    summary = cli("run", suite, "log.jsonl", "--junit", "junit.xml").out
    for printed in (summary, cli("failures").out, cli("sql", "from results").out):
        assert "[/bold]" in printed
        assert "\\x1b[31m\\x9b" in printed
        assert not set("\x1b\x9b") & set(printed)
    markdown = cli("summary", "--markdown").out
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    assert not any(tag in html for tag in ("<img", "<a ", "<h1", "@all"))
    assert "a|b\\n# c" in html
    assert "</script>" in ElementTree.parse("junit.xml").find(".//failure").text
    assert "SECRET" not in summary + markdown + cli("summary", "--json").out + Path("junit.xml").read_text()
    rows = list(
        csv.reader(io.StringIO(cli("sql", "select id, -1 from results where id = '=1+1'", "--format", "csv").out))
    )
    assert rows == [["id", "'-1"], ["'=1+1", "-1"]]
    assert cli("sql", "select '-a' as \"=\"", "--format", "csv", "--no-escape").out == "=\n-a\n"


def test_a_progress_bar_only_on_a_terminal():
    eager = "import evalbatch.cli, sys; sys.modules['evalbatch.cli.app']._QUIET_SECONDS = 0; evalbatch.cli.start()"
    arguments = [sys.executable, "-c", eager, "run", SHOP]
    assert b"Scoring" not in subprocess.run(arguments, capture_output=True, check=True).stderr
    ours, theirs = pty.openpty()
    subprocess.run(arguments, stdout=subprocess.DEVNULL, stderr=theirs, check=True, env={**os.environ, "TERM": "xterm"})
    assert b"Scoring" in os.read(ours, 2**16)
    os.close(ours)
    os.close(theirs)


def test_a_reader_that_leaves_early_is_no_failed_gate():
    for arguments in (["run", SHOP, "--junit", "gates.xml"], ["sql", "from range(100000)", "--format", "csv"]):
        reading, writing = os.pipe()
        os.close(reading)
        ended = subprocess.run(command(*arguments), stdout=writing, stderr=subprocess.PIPE, timeout=120, check=False)
        os.close(writing)
        assert (ended.returncode, ended.stderr) == (2, b"")
    assert Path("gates.xml").exists()


def test_a_run_that_was_cut_short_is_named(cli):
    for name in ("older", "newer"):
        cli("run", SHOP, "--out", f"runs/{name}")
    [part] = Path("runs/newer/results").iterdir()
    part.write_bytes(part.read_bytes()[:500])
    named = cli("failures", "runs/newer")
    assert (named.code, "runs/newer is damaged" in named.err) == (2, True)
    newest = cli("summary", "--json")
    assert (json.loads(newest.out)["run"], "runs/newer is damaged" in newest.err) == ("older", True)
