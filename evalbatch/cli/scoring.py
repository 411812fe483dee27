"""The commands that score, and that collect replies to score."""

from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import evalbatch
from evalbatch.cli.app import AsJson, Force, NoMask, SuiteFile, app, group, note, progress_bar
from evalbatch.cli.head_start import head_start
from evalbatch.errors import EvalbatchError
from evalbatch.words import plural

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
    each: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="Keep a run for each folder KEY=VALUE, such as day, and score what is new."),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="The run's folder or URL; with --each, that of all runs. Default: in runs/."),
    ] = None,
    force: Force = False,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="The run that drop gates compare with. Default: `previous`, beside --out."),
    ] = None,
    as_of: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The run's place in time. Default: its day= folder, or its rows' median."),
    ] = None,
    junit: Annotated[str | None, typer.Option(metavar="FILE", help="Write the gates as JUnit XML.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Score on this Dask cluster.")] = None,
    no_mask: NoMask = False,
    as_json: AsJson = False,
) -> None:
    """Score replies, store the run, print its summary and apply the gates.

    Example: evalbatch run suite.yaml exports/2026-03-02/

    Every night: evalbatch run suite.yaml logs/ --each day --out runs
    """
    if each and as_of:
        raise EvalbatchError("With --each, a run's time is its folder's. Leave out --as-of.")
    # A night's job often has nothing to score, and a cluster has workers of its own.
    with nullcontext() if each or scheduler else head_start(suite, inputs), progress_bar() as progress:
        from evalbatch.cli.scored import Output

        output = Output(junit, as_json, mask=not no_mask)
        options: dict[str, Any] = {"out": out, "force": force, "baseline": baseline, "scheduler": scheduler}
        if each:
            days = evalbatch.run_each(suite, inputs, each=each, on_day=output.day, progress=progress, **options)
        else:
            scored = evalbatch.run(suite, inputs, as_of=as_of, progress=progress, **options)
    raise typer.Exit(output.days(days) if each else output.run(scored))


class Level(StrEnum):
    failures = "failures"
    verdicts = "verdicts"
    counts = "counts"


@app.command()
def prune(
    runs: Annotated[list[str], typer.Argument(metavar="RUNS", help="A folder of runs, or runs.", show_default=False)],
    older_than: Annotated[
        str, typer.Option(metavar="AGE", help="Such as 14d, counted back from the newest run. 0d takes every run.")
    ],
    to: Annotated[Level, typer.Option(help="The level of `store` to lower them to.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be freed, and change nothing.")] = False,
) -> None:
    """Delete the text or the rows of old runs, and keep their counts.

    Example: evalbatch prune runs --older-than 14d --to verdicts
    """
    from evalbatch.cli.scored import print_pruned, spelled_bytes

    pruned = evalbatch.prune(runs, older_than=older_than, to=to.value, dry_run=dry_run, on_run=print_pruned)
    freed = f"{spelled_bytes(sum(each.freed for each in pruned))} in {plural(len(pruned), 'run')}"
    print(f"Would free {freed}. Nothing was changed." if dry_run else f"Freed {freed}.")


@app.command()
def generate(
    suite: SuiteFile,
    out: Annotated[str, typer.Option(metavar="FILE", help="The JSONL file to write.")],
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
