"""Everything is documented, and the docs' examples run."""

import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import typer
from ruamel.yaml import YAML

import evalbatch
from evalbatch.analysis.database.connection import named_queries
from evalbatch.analysis.database.views import VIEWS
from evalbatch.checks.base.check import Check, all_checks
from evalbatch.cli import app
from tests.helpers import ROOT, verdicts, write_jsonl, write_suite

PAGES = {path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
CHECK_ROWS = {
    cells[0].strip("`"): cells
    for page in PAGES.values()
    for line in page.splitlines()
    if len(cells := line.strip("| ").split(" | ")) == 6 and "{check: " in cells[3]
}


def blocks(language):
    """Those of the tutorial build on one another, so it has a test of its own."""
    pages = [page for name, page in PAGES.items() if name != "tutorial.md"]
    return [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)]


def commands(group, path="evalbatch"):
    for name, command in group.commands.items():
        yield from (
            commands(command, f"{path} {name}") if hasattr(command, "commands") else [(f"{path} {name}", command)]
        )


@pytest.mark.parametrize("name", all_checks())
def test_each_check_has_its_options_and_a_working_example(name):
    options = set(all_checks()[name].option_names()) - set(Check.option_names())
    if name == "judge":
        assert all(option in PAGES["judge.md"] for option in options)
        return
    _, listed, _, example, passes, fails = CHECK_ROWS[name]
    assert set(re.findall(r"`(\w+)`", listed)) == options
    Path("mine.py").write_text(next(block for block in blocks("python") if "def is_short" in block))
    assert verdicts(YAML(typ="safe", pure=True).load(example.strip("`")), [passes.strip("`"), fails.strip("`")]) == [
        True,
        False,
    ]


def test_each_command_view_and_query_is_documented():
    for name, command in commands(typer.main.get_command(app)):
        [usage] = re.findall(rf"`{name}\b[^`]*`(?= \|)", "\n".join(PAGES.values()))
        assert all(
            option in usage for parameter in command.params for option in parameter.opts if option.startswith("--")
        ), name
        assert "Example: evalbatch" in command.help
    assert all(f"`{name}`" in "\n".join(PAGES.values()) for name in (*VIEWS, *named_queries()))


def test_help_lists_whole_lines_with_init_and_run_first(cli):
    listed = cli("--help").out.partition("Commands:\n")[2]
    assert re.findall(r"(?m)^  (\w+)", listed)[:2] == ["init", "run"]
    assert "..." not in listed


def test_a_check_and_a_format_can_be_added_as_the_docs_say():
    for path, code in re.findall(r"```py\n# (\S+)\n(.*?)```", PAGES["extending.md"], re.DOTALL):
        Path(path).write_text(code)
    ends = [("Hello", "stop"), ("HELLO", "length")]
    events = [{"event": "llm_end", "run": why, "text": text, "why": why, "meta": {"team": "a"}} for text, why in ends]
    write_jsonl("log.jsonl", [{"event": "start"}, *events])
    write_suite("suite.yaml", input={"format": "mine:read"}, rules=[{"name": "calm", "check": "capitals"}])
    subprocess.run(
        [sys.executable, "-c", "import acme, evalbatch; evalbatch.run('suite.yaml', 'log.jsonl')"], check=True
    )
    assert evalbatch.sql("select team, outcome, rule_calm from results").rows() == [
        ("a", "ok", True),
        ("a", "truncated", False),
    ]


def test_the_suites_load():
    suites = [block for block in blocks("yaml") if re.search("(?m)^rules:", block)]
    assert len(suites) >= 5
    for suite in suites:
        Path("suite.yaml").write_text(suite, "utf-8")
        assert evalbatch.load_suite("suite.yaml").rules


def test_the_commands_and_the_python_run(cli):
    shutil.copytree(ROOT / "data", "data")
    for block in blocks("console"):
        for line, shown in re.findall(r"(?m)^\$ evalbatch (.*)\n((?:(?!\$ ).*\n)*)", block):
            result = cli(*shlex.split(line))
            assert result.code == 0, line
            assert shown.strip() in result.out
    for block in blocks("python"):
        exec(block, {})


def test_the_tutorial(cli):
    shutil.copytree(ROOT / "data", "data")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGES["tutorial.md"], re.DOTALL):
        if language == "yaml":
            with Path("suite.yaml").open("a" if "continued" in block else "w") as suite:
                suite.write(block)
            continue
        commands, _, code = block.partition("$ echo $?\n")
        [(line, shown)] = re.findall(r"(?s)^\$ evalbatch (.*?)\n(.*)", commands)
        result = cli(*shlex.split(line))
        assert result.code == int(code or 0), line
        assert shown.strip() in result.out


def test_links_lead_somewhere():
    for name, page in PAGES.items():
        for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]+`", "", page)):
            path = ROOT / ("" if name == "README.md" else "docs") / (target or name)
            assert path.exists(), (name, target)
            if heading:
                titles = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8").lower())
                assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], (name, heading)


def test_ci_runs_the_readmes_test_command():
    [command] = [block.strip() for block in blocks("sh") if "pytest" in block]
    assert command in (ROOT / ".ci/run").read_text()


@pytest.mark.parametrize(
    ("name", "passed"),
    [("answers", [1, 1, 0, 0, 0, 0, 0, 0]), ("returns", [1, 1, 0, 0, 0, 0, 0, 0]), ("ifeval", [1] * 25 + [0] * 3)],
)
def test_the_examples(name, passed):
    assert evalbatch.run(ROOT / "data" / name / "suite.yaml").results.collect()["passed"].to_list() == passed


def test_the_wheel_has_the_queries_and_the_page():
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path("dist").resolve()],
        cwd=ROOT,
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(Path("dist").iterdir())) as wheel:
        queries = {f"evalbatch/queries/{name}.sql" for name in named_queries()}
        page = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("evalbatch/render/report/page/*.*")}
        assert page
        assert queries | page <= set(wheel.namelist())
