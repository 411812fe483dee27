"""What `run` and `prune` print and write."""

import re
from typing import Any

import msgspec

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.figures.scores import run_scores
from evalbatch.cli.app import note, print_json
from evalbatch.errors import without_passwords
from evalbatch.reading.runs import Run
from evalbatch.render.junit import gates_junit
from evalbatch.render.terminal.console import print_summary, say
from evalbatch.render.wording import GATE_WORDS, gates_verdict
from evalbatch.runner.each import Day, Days
from evalbatch.runner.prune import Pruned
from evalbatch.store.addresses import Address, Url, address_of
from evalbatch.store.files import write_atomically
from evalbatch.store.manifest import GateResult
from evalbatch.store.workspace import refuse_to_damage
from evalbatch.words import first_few, percent, plural


class Output:
    """Its methods `run` and `days` give the exit code."""

    def __init__(self, junit: str | None, as_json: bool, mask: bool) -> None:
        self.junit, self.as_json, self.mask = junit and address_of(junit), as_json, mask
        if self.junit:
            _remove_earlier_junit(self.junit)

    def run(self, run: Run) -> int:
        self._show(run, more_gates=[], more_json={})
        return 0 if run.gates_hold else 1

    def day(self, day: Day) -> None:
        """A line as soon as the day is done. A gate that fails is named, since only the latest day gets a summary."""
        if day.error:
            note(f"{'Warning' if day.failed_before else 'Error'}: {day.name} could not be scored. {day.error}")
        elif day.run and day.scored_now and not self.as_json:
            rows = plural(day.run.stored.manifest.rows, "row")
            say(f"{day.name}  {percent(_pass_rate(day.run))} of {rows}  {gates_verdict(day.run.gates)}")
            for gate in _failed_gates(day):
                say(f"  {GATE_WORDS[gate.status]}  {gate.name} · {gate.detail}")

    def days(self, days: Days) -> int:
        report: dict[str, Any] = {"days": [_as_json(day) for day in days.days if day.scored_now or day.error]}
        if failed := [day for day in days.judged if day.error]:
            causes = [f"{day.name} could not be scored. {day.error}" for day in failed]
            report |= {"error": without_passwords("\n".join(causes)), "kind": "input"}
        if not any(day.scored_now or day.error for day in days.days):
            note("There is nothing new to score.")
        if again := [day for day in days.days if day.gated_again]:
            failing = first_few([day.name for day in again if _failed_gates(day)], 5)
            note(f"Applied the gates again to {plural(len(again), 'day')}. They fail on {failing or 'none'}.")
        if days.latest:
            older = [
                msgspec.structs.replace(gate, name=f"{day.name}: {gate.name}")
                for day in days.judged[:-1]
                for gate in _failed_gates(day)
            ]
            if any(day.scored_now for day in days.days) and not self.as_json:
                say()
            self._show(days.latest, older, report)
        elif self.as_json:
            print_json(report)
        return days.exit_code

    def _show(self, run: Run, more_gates: list[GateResult], more_json: dict[str, Any]) -> None:
        summary = run.summary(mask=self.mask)
        if self.junit:
            refuse_to_damage(self.junit, [run.stored])
            write_atomically(self.junit, gates_junit(summary.suite, [*summary.gates, *more_gates]))
        if self.as_json:
            print_json(summary.to_dict() | more_json)
        else:
            print_summary(summary)
        path = run.path
        next_steps = f" For the reasons: evalbatch failures {path}. For where they are: evalbatch explain {path}"
        has_failing_rows = summary.failed and run.stored.manifest.keeps("verdicts")
        note(f"\nStored in {run.path}.{next_steps if has_failing_rows else ''}")


def _pass_rate(run: Run) -> float | None:
    with Database([]) as database:
        return run_scores(database, run.stored).overall_rate(None).value


def _failed_gates(day: Day) -> list[GateResult]:
    return [gate for gate in day.run.gates if gate.status == "failed"] if day.run else []


def _as_json(day: Day) -> dict[str, Any]:
    if day.run is None:
        return {"day": day.name, "error": without_passwords(day.error or "")}
    figures = {"rows": day.run.stored.manifest.rows, "pass_rate": _pass_rate(day.run)}
    return {"day": day.name, "path": str(day.run.path), **figures, "gates_hold": day.run.gates_hold}


def _remove_earlier_junit(path: Address) -> None:
    """However this run ends, an earlier one's gates must not pass for its own. Any other file may be its input."""
    if path.is_file() and re.match(rb"(<\?xml[^>]*>)?\s*<testsuite", _start_of(path)):
        path.unlink()


def _start_of(path: Address) -> bytes:
    if isinstance(path, Url):
        return path.read_bytes()
    with path.open("rb") as file:
        return file.read(200)


def print_pruned(pruned: Pruned) -> None:
    change = "files left by an earlier job" if pruned.was == pruned.now else f"{pruned.was} to {pruned.now}"
    say(f"{pruned.path}: {change}, {spelled_bytes(pruned.freed)}")


def spelled_bytes(count: int) -> str:
    power = min(max(len(str(count)) - 1, 3) // 3, 4)
    return f"{count / 1000**power:.1f} {'kMGT'[power - 1]}B"
