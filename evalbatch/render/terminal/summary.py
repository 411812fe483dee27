"""A run's summary and its gates."""

from rich.cells import cell_len
from rich.text import Text

from evalbatch.analysis.figures.repeats import Repeats
from evalbatch.analysis.figures.summary import Counts, Summary
from evalbatch.render import wording
from evalbatch.render.terminal.console import console, say, table, text
from evalbatch.render.wording import FLAKY_CASES, SEGMENT_VALUES
from evalbatch.store.manifest import GateResult
from evalbatch.words import percent, segment_label

_GATE_STYLES = {"passed": "bold green", "failed": "bold red", "warned": "bold yellow", "skipped": "dim"}


def _count(number: int) -> Text:
    return text(f"{number:,}", "" if number else "dim")


def print_summary(summary: Summary) -> None:
    say(text(summary.suite, "bold"), ": ", wording.headline(summary))
    say(text(wording.accounting(summary), "dim"))
    say()
    _print_rules(summary)
    if any(segment.values for segment in summary.segments):
        _print_segments(summary)
    if summary.metrics:
        say()
        table(*wording.metric_table(summary, SEGMENT_VALUES))
    if summary.repeats:
        _print_repeats(summary.repeats)
    for name, block in summary.correctors.items():
        say()
        say(text(f"Corrector {name}", "bold"), ": ", wording.corrector_line(block))
        for line in wording.corrector_segments(block, SEGMENT_VALUES):
            say("  ", line)
    say()
    print_gates(summary.gates)
    baseline = f" (baseline: {summary.baseline})" if summary.baseline else ""
    say(text(wording.gates_verdict(summary.gates), "bold"), baseline)


def print_gates(gates: list[GateResult]) -> None:
    for gate in gates:
        say(
            text(wording.GATE_WORDS[gate.status], _GATE_STYLES[gate.status]),
            f"  {gate.name}",
            text(f" · {gate.detail}", "dim"),
        )


def _print_rules(summary: Summary) -> None:
    table(
        ["rule", "passed", "of", "rate", "95% interval", "wrong", "blocked", "no reply"],
        (
            [
                text(rule.name + " (judged)" * bool(rule.judge), "bold"),
                f"{rule.passed:,}",
                f"{rule.rows:,}",
                percent(rule.pass_rate),
                text(wording.interval(rule), "dim"),
                _count(rule.wrong),
                _count(rule.blocked),
                _count(rule.no_reply),
            ]
            for rule in summary.rules
        ),
    )
    for note in wording.rule_notes(summary):
        say(note)


def _print_repeats(repeats: Repeats) -> None:
    say()
    for line in wording.repeats_lines(repeats):
        say(line)
    for case in repeats.flaky_cases[:FLAKY_CASES]:
        say("  flaky: ", wording.flaky_case(case))
    if repeats.flaky > FLAKY_CASES:
        say(text(f"  and {repeats.flaky - FLAKY_CASES:,} more: evalbatch sql flaky_cases", "dim"))


def _print_segments(summary: Summary) -> None:
    shown = [(segment, value) for segment in summary.segments for value in segment.values[:SEGMENT_VALUES]]
    labels = [segment_label(segment.name, value.value) for segment, value in shown]
    worst = {(row["segment"], row["value"], row["rule"]) for row in summary.worst_segments}
    room = console().width - max(16, *map(cell_len, labels)) - len(f"{summary.rows:,}") - 16
    names = _rules_that_fit(summary, room)

    def cell(counts: Counts, stands_out: bool = False) -> Text:
        return text(wording.fail_rate(counts), "bold red" if stands_out else "" if counts.failed else "dim")

    say()
    table(
        ["failure rate in", "rows", "any rule", *names],
        (
            [
                label,
                f"{value.rows:,}",
                cell(value),
                *(cell(value.rules[name], (segment.name, value.value, name) in worst) for name in names),
            ]
            for label, (segment, value) in zip(labels, shown, strict=True)
        ),
    )
    notes = [wording.left_out(segment, SEGMENT_VALUES) for segment in summary.segments]
    if len(names) < len(summary.rules):
        notes.append(f"{len(summary.rules) - len(names)} rules that fail less are left out")
    for note in filter(None, notes):
        say(text(f"{note}: evalbatch sql failures_by_segment", "dim"))
    if summary.worst_segments:
        say()
    for row in summary.worst_segments:
        say(text("Look at", "bold"), ": ", wording.worst_segment(row))


def _rules_that_fit(summary: Summary, room: int) -> list[str]:
    """In the suite's order. Those that stand out in a segment get room first, and then those that fail most."""
    standing_out = {row["rule"] for row in summary.worst_segments}
    fitting = set()
    for rule in sorted(summary.rules, key=lambda rule: (rule.name not in standing_out, -rule.wrong - rule.no_reply)):
        room -= max(cell_len(rule.name), 6) + 2
        if room >= 0:
            fitting.add(rule.name)
    return [rule.name for rule in summary.rules if rule.name in fitting]
