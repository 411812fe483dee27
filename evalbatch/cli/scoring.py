"""The commands that score, and that collect replies to score."""

import re
from pathlib import Path
from typing import Annotated

import typer

import evalbatch
from evalbatch.cli.app import AsJson, Force, NoMask, SuiteFile, app, group, note, print_json, progress_bar

Runs = Annotated[
    int | None,
    typer.Option("--runs", min=1, help="Repeats of each case. Default: the suite's, or 3.", show_default=False),
]
BaselineCard = Annotated[
    Path | None, typer.Option("--baseline", metavar="FILE", help="An earlier scorecard, for max_drop gates.")
]


@app.command()
def run(
    suite: SuiteFile,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[INPUT]...",
            help="Files, folders, globs or s3://, gs:// or abfs:// URLs, in place of the suite's.",
            show_default=False,
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run's folder. Default: a new one under runs/.")
    ] = None,
    force: Force = False,
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="The run that max_drop gates compare with, or `previous`.")
    ] = None,
    as_of: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The run's place in time. Default: the latest timestamp or day in its rows."),
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the gates as JUnit XML.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Score on this Dask cluster.")] = None,
    no_mask: NoMask = False,
    as_json: AsJson = False,
) -> None:
    """Score replies, store the run, print its summary and apply the gates.

    Example: evalbatch run suite.yaml exports/2026-03-02/ --baseline previous
    """
    if junit:
        _remove_earlier_junit(junit)
    with progress_bar() as progress:
        scored = evalbatch.run(
            suite, inputs, out=out, force=force, baseline=baseline, as_of=as_of, scheduler=scheduler, progress=progress
        )
    summary = scored.summary(mask=not no_mask)
    if junit:
        from evalbatch.render.junit import gates_junit
        from evalbatch.store.files import write_atomically
        from evalbatch.store.workspace import refuse_to_damage

        refuse_to_damage(junit, [scored.stored])
        write_atomically(junit, gates_junit(summary.suite, summary.gates))
    if as_json:
        print_json(summary.to_dict())
    else:
        from evalbatch.render.terminal.console import print_summary

        print_summary(summary)
    named = f" {out}" if out else ""
    note(
        f"\nStored in {scored.path}."
        + (
            f" For the reasons: evalbatch failures{named}. For where they are: evalbatch explain{named}"
            if summary.failed
            else ""
        )
    )
    raise typer.Exit(0 if scored.gates_hold else 1)


def _remove_earlier_junit(path: Path) -> None:
    """However this run ends, an earlier one's gates must not pass for its own. Any other file may be its input."""
    if path.is_file():
        with path.open("rb") as file:
            is_junit = re.match(rb"(<\?xml[^>]*>)?\s*<testsuite", file.read(200))
        if is_junit:
            path.unlink()


@app.command()
def generate(
    suite: SuiteFile,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The JSONL file to write.")],
    runs: Runs = None,
    force: Force = False,
) -> None:
    """Collect replies to the suite's cases, from a command or a model.

    Example: evalbatch generate suite.yaml --runs 5 --out replies.jsonl
    """
    with progress_bar() as progress:
        generated = evalbatch.generate(suite, out=out, runs=runs, force=force, progress=progress)
    print(generated)
    note(f"Score them with: evalbatch run {suite} {out}")


scorecard = group("scorecard", "The committed scores, and the check that they are fresh.")


@scorecard.command("update")
def scorecard_update(suite: SuiteFile, runs: Runs = None, baseline: BaselineCard = None) -> None:
    """Generate and score replies, write the scorecard, and print what changed.

    Example: evalbatch scorecard update suite.yaml
    """
    from evalbatch.render.terminal.console import print_summary, say

    with progress_bar() as progress:
        update = evalbatch.scorecard_update(suite, runs=runs, baseline=baseline, progress=progress)
    print_summary(update.summary)
    for line in ("", *update.changes):
        say(line)
    note(
        f"\nWrote {update.path}; commit it with your change."
        f" The replies and their reasons are in {update.summary.path}."
    )
    raise typer.Exit(0 if update.summary.gates_hold else 1)


@scorecard.command("check")
def scorecard_check(suite: SuiteFile, baseline: BaselineCard = None) -> None:
    """Fail if the scorecard is stale, was edited, or has a failing gate. Calls nothing.

    Example: evalbatch scorecard check suite.yaml --baseline main-scores.yaml
    """
    from evalbatch.render.layouts import gate_line
    from evalbatch.render.terminal.console import say
    from evalbatch.render.wording import gates_verdict

    check = evalbatch.scorecard_check(suite, baseline=baseline)
    if check.stale:
        say(f"{check.path} is stale:")
        for cause in check.stale:
            say(f"  {cause}")
        say(f"Run `evalbatch scorecard update {suite}`, and commit the result.")
    else:
        for gate in check.gates:
            say(*gate_line(gate))
        say(gates_verdict(check.gates))
        say(f"{check.path} is fresh" + ("." if check.ok else ", but a gate fails."))
    raise typer.Exit(0 if check.ok else 1)
