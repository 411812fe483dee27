"""The commands that calibrate a judge."""

from typing import Annotated

import typer

import evalbatch
from evalbatch.cli.app import AsJson, Force, SuiteFile, group, note, print_json, progress_bar

RuleName = Annotated[str, typer.Argument(metavar="RULE", help="The name of a judge rule.", show_default=False)]


judge = group("judge", "Label replies, and test a model judge against the labels.")


@judge.command("sample")
def judge_sample(
    suite: SuiteFile,
    rule: RuleName,
    out: Annotated[str, typer.Option(metavar="FILE", help="The CSV sheet to write.")],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INPUT]...", help="Replies, in place of the suite's.", show_default=False),
    ] = None,
    size: Annotated[int, typer.Option(min=100, help="How many replies to draw.")] = 100,
    force: Force = False,
) -> None:
    """Draw replies from across the segments, for people to label.

    Example: evalbatch judge sample suite.yaml polite --out polite-labels.csv
    """
    drawn = evalbatch.judge_sample(suite, rule, inputs, out=out, size=size, force=force)
    note(
        f"Wrote {drawn} replies to {out}. Have people answer the rubric with yes or no, each on their own and"
        " in a column of their own: label_a, label_b, and any more that you add."
        f" Then: evalbatch judge calibrate {suite} {rule}"
    )


@judge.command("calibrate")
def judge_calibrate(suite: SuiteFile, rule: RuleName, as_json: AsJson = False) -> None:
    """Ask the judge about the labelled replies, and write the calibration file.

    Example: evalbatch judge calibrate suite.yaml polite
    """
    from evalbatch.render.terminal.calibration import print_calibration

    with progress_bar() as progress:
        calibration = evalbatch.judge_calibrate(suite, rule, progress=progress)
    if as_json:
        print_json(calibration.to_dict())
    else:
        print_calibration(calibration)
    raise typer.Exit(0 if calibration.accepted else 1)
