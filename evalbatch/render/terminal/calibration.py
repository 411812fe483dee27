"""What `judge calibrate` prints."""

from evalbatch.judge.calibration import Calibration
from evalbatch.render.blocks import Styled
from evalbatch.render.terminal.console import say, table
from evalbatch.words import percent, shortened

_LISTED_DIFFERENCES = 20


def _kappa(kappa: float | None) -> str:
    return "undefined" if kappa is None else f"{kappa:.2f}"


def print_calibration(calibration: Calibration) -> None:
    low, high = map(percent, calibration.interval)
    say(
        Styled("Accepted" if calibration.accepted else "Refused", "bold green" if calibration.accepted else "bold red"),
        f": {calibration.model}",
    )
    for shortfall in calibration.shortfalls:
        say(f"  {shortfall}")
    say()
    say(
        f"Judge with the people: {percent(calibration.agreement)} of {calibration.items} items (95% interval"
        f" {low[:-1]}–{high}), kappa {_kappa(calibration.kappa)}"
    )
    if calibration.human_agreement is None:
        say(f"There is only {calibration.people[0]}, so nothing shows how well people agree on this rubric.")
    else:
        human_kappa = _kappa(calibration.human_kappa)
        say(f"The people with each other: {percent(calibration.human_agreement)}, kappa {human_kappa}")
    if calibration.unclear:
        say(f"Unclear answers, which count as no: {calibration.unclear}")
    say()
    table(
        [f"labels ({len(calibration.people)} an item)", "judge: yes", "judge: no"],
        ([f"people: {label}", str(row["yes"]), str(row["no"])] for label, row in calibration.confusion.items()),
    )
    if calibration.differences:
        say()
        _print_differences(calibration)


def _print_differences(calibration: Calibration) -> None:
    listed, answering = calibration.differences[:_LISTED_DIFFERENCES], [*calibration.people, "judge"]
    rows = (
        [shortened(each["id"], 30), *(each[name] for name in answering), shortened(" ".join(each["words"].split()), 70)]
        for each in listed
    )
    header = ["differs on", *answering, "its words"]
    table(header, rows, left=range(len(header)))
    if more := len(calibration.differences) - len(listed):
        say(Styled(f"and {more} more, in the calibration file", "dim"))
