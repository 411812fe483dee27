"""The command tree, and what all commands share."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from evalbatch.arguments import Progress
from evalbatch.errors import without_passwords
from evalbatch.version import __version__

_FIRST_COMMANDS = ("init", "run", "explain", "failures", "show", "summary", "report", "sql", "compare")


class _Commands(TyperGroup):
    """Lists the commands in the order in which a newcomer needs them, each with its whole first line."""

    def list_commands(self, ctx: Any) -> list[str]:
        for command in self.commands.values():
            command.short_help = (command.help or "").partition("\n")[0]
        return [name for name in dict.fromkeys([*_FIRST_COMMANDS, *self.commands]) if name in self.commands]

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            # A complaint about the arguments quotes them.
            if isinstance(message := getattr(error, "message", None), str):
                vars(error)["message"] = without_passwords(message)
            raise


_PLAIN: dict[str, Any] = {
    "cls": _Commands,
    "no_args_is_help": True,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
}
_QUIET_SECONDS = 1.0

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}, **_PLAIN)

SuiteFile = Annotated[Path, typer.Argument(metavar="SUITE", help="The suite's YAML file.", show_default=False)]
RunFolder = Annotated[
    str | None,
    typer.Argument(metavar="[RUN]", help="A run's folder or URL. Default: the latest in runs/.", show_default=False),
]
RunFolders = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[RUN]...", help="Runs, or a folder of runs. Default: the latest in runs/.", show_default=False
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
NoMask = Annotated[bool, typer.Option("--no-mask", help="Show personal data and secrets, which are masked otherwise.")]
Force = Annotated[bool, typer.Option("--force", help="Replace what is at --out.")]


def group(name: str, help: str) -> typer.Typer:
    commands = typer.Typer(help=help, **_PLAIN)
    app.add_typer(commands, name=name)
    return commands


def _print_version(asked: bool) -> None:
    if asked:
        print(f"evalbatch {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Score language-model replies and conversations with exact code checks.

    Start with: evalbatch init EXPORT && evalbatch run suite.yaml

    Exit codes: 0 done, and no gate failed; 1 a gate failed, a scorecard is stale or a judge fell short;
    2 the suite, the input or the call is wrong, or the work could not be finished.
    """


def note(message: str) -> None:
    """To stderr, which has everything but results."""
    from evalbatch.render.escaping import visible

    print(visible(without_passwords(message), keep="\n"), file=sys.stderr)


def print_json(data: Any) -> None:
    import json

    print(json.dumps(data, indent=2))


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """A bar on stderr, if that is a terminal and the work takes a while."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, started = bar.add_task(""), time.monotonic()

    def update(doing: str, done: float, total: float) -> None:
        bar.update(task, description=doing, completed=done, total=total)
        if time.monotonic() - started > _QUIET_SECONDS:
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
