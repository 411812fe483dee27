"""What commands print. Everything goes through `Text`, which Rich never reads as markup."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from evalbatch.analysis.gates import percent
from evalbatch.analysis.summary import Counts, Summary
from evalbatch.render import wording
from evalbatch.render.escaping import visible
from evalbatch.store.manifest import GateResult

if TYPE_CHECKING:
    from evalbatch.analysis.comparison import Comparison

_SEGMENT_VALUES = 8
_FLAKY_CASES = 5
_GATE_STYLES = {"passed": "bold green", "failed": "bold red", "warned": "bold yellow", "skipped": "dim"}

Cell = str | Text


def text(content: str, style: str = "") -> Text:
    return Text(visible(content), style)


def _console() -> Console:
    # Lines are never wrapped or cut, so that a log file and `grep` get them whole.
    return Console(soft_wrap=True, width=None if sys.stdout.isatty() else 120)


def say(*parts: Cell) -> None:
    _console().print(Text.assemble(*(text(part) if isinstance(part, str) else part for part in parts)))


def table(header: Sequence[str], rows: Iterable[Sequence[Cell]], left: Iterable[int] = (0,)) -> None:
    """Plain aligned columns; those in `left` are aligned left."""
    lines = [
        [text(name, "dim") for name in header],
        *([text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows),
    ]
    widths = [max(line[place].cell_len for line in lines) for place in range(len(header))]
    left, printed = set(left), []
    for line in lines:
        gaps = (" " * (width - cell.cell_len) for cell, width in zip(line, widths, strict=True))
        joined = Text("  ").join(
            cell + gap if place in left else Text(gap) + cell
            for place, (cell, gap) in enumerate(zip(line, gaps, strict=True))
        )
        joined.rstrip()
        printed.append(joined)
    _console().print(Text("\n").join(printed))


def _count(number: int) -> Text:
    return text(f"{number:,}", "" if number else "dim")


def print_summary(summary: Summary) -> None:
    say(text(summary.suite, "bold"), ": ", wording.headline(summary))
    say(text(wording.accounting(summary), "dim"))
    say()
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
    for rule in summary.rules:
        if rule.judge:
            say(text(wording.judge_note(rule.name, rule.judge), "dim"))
    if any(segment.values for segment in summary.segments):
        _print_segments(summary)
    if summary.repeats:
        say()
        for line in wording.repeats_lines(summary.repeats):
            say(line)
        for case in summary.repeats.flaky_cases[:_FLAKY_CASES]:
            say("  flaky: ", wording.flaky_case(case))
        if summary.repeats.flaky > _FLAKY_CASES:
            say(text(f"  and {summary.repeats.flaky - _FLAKY_CASES:,} more: evalbatch sql flaky_cases", "dim"))
    for name, block in summary.correctors.items():
        say()
        say(text(f"Corrector {name}", "bold"), ": ", wording.corrector_line(block))
        for line in wording.corrector_segments(block, _SEGMENT_VALUES):
            say("  ", line)
    if summary.gates:
        say()
        print_gates(summary.gates)
        say(text(wording.verdict(summary), "bold"), f" (baseline: {summary.baseline})" if summary.baseline else "")


def print_gates(gates: list[GateResult]) -> None:
    for gate in gates:
        say(
            text(wording.GATE_WORDS[gate.status], _GATE_STYLES[gate.status]),
            f"  {gate.name}",
            text(f" · {gate.detail}", "dim"),
        )


def _print_segments(summary: Summary) -> None:
    shown = [(segment, value) for segment in summary.segments for value in segment.values[:_SEGMENT_VALUES]]
    labels = [f"{segment.name} = {wording.value_label(value.value)}" for segment, value in shown]
    room = _console().width - max(16, *map(cell_len, labels)) - len(f"{summary.rows:,}") - 16
    worst = {(row["segment"], row["value"], row["rule"]) for row in summary.worst_segments}
    fitting = set()
    for rule in sorted(
        summary.rules, key=lambda rule: (rule.name not in {each[2] for each in worst}, -rule.wrong - rule.no_reply)
    ):
        if (room := room - max(cell_len(rule.name), 6) - 2) >= 0:
            fitting.add(rule.name)
    names = [rule.name for rule in summary.rules if rule.name in fitting]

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
    notes = [wording.left_out(segment, _SEGMENT_VALUES) for segment in summary.segments]
    if len(names) < len(summary.rules):
        notes.append(f"{len(summary.rules) - len(names)} rules that fail less are left out")
    for note in filter(None, notes):
        say(text(f"{note}: evalbatch sql failures_by_segment", "dim"))
    if summary.worst_segments:
        say()
    for row in summary.worst_segments:
        say(text("Look at", "bold"), ": ", wording.worst_segment(row))


def print_failures(rows: pl.DataFrame, segments: dict[str, str], total: int) -> None:
    for row in rows.iter_rows(named=True):
        place = [f"{row['source_file']}:{row['source_line']}"] if row["source_file"] else []
        place += [
            f"{name} = {wording.value_label(str(row[column]))}"
            for name, column in segments.items()
            if row[column] is not None
        ]
        say(text(row["id"], "bold"), text("  " + " · ".join(each for each in place if each != row["id"]), "dim"))
        for failure in row["failures"]:
            say(
                text(f"  {failure['rule']}", "dim" if failure["blocked"] else "red"),
                text(f": {failure['reason']}", "dim" * failure["blocked"]),
            )
        if not row["failures"]:
            say("  unchecked: no code check applies to this row")
        if row["reply"] is not None:
            say(text(f"  reply: {wording.shortened(row['reply'], 300)}", "dim"))
        say()
    more = " Show more with --limit." if rows.height < total else ""
    say(f"{rows.height:,} of {wording.plural(total, 'failing row')}.{more}" if total else "No failing rows.")


def print_rows(frame: pl.DataFrame, width: int = 80) -> None:
    def cell(value: Any) -> Text:
        if value is None:
            return text("null", "dim")
        if isinstance(value, bool):
            return text(str(value).lower())
        return text(
            f"{round(value, 4) if abs(value) >= 0.01 else float(f'{value:.3g}')}"
            if isinstance(value, float)
            else wording.shortened(str(value), width)
        )

    left = [place for place, dtype in enumerate(frame.dtypes) if not dtype.is_numeric()]
    table(frame.columns, (list(map(cell, row)) for row in frame.iter_rows()), left)


def print_comparison(comparison: "Comparison") -> None:
    for line in wording.findings(comparison):
        say(text(line, "bold" if line.startswith("Worse") else ""))
    say()
    say(text(f"{comparison.base} → {comparison.new}, {wording.pairing(comparison)}", "dim"))
    flips = ["regressed", "fixed"] if comparison.paired else []
    rules = [*comparison.rules, comparison.overall]
    table(
        ["rule", "base", "of", "new", "of", "points", *flips, "p", ""],
        (
            [
                text(rule.name or "whole rows", "bold"),
                percent(rule.base_rate),
                f"{rule.base_rows:,}",
                percent(rule.new_rate),
                f"{rule.new_rows:,}",
                wording.points_change(rule),
                *("–" if count is None else f"{count:,}" for count in (rule.regressed, rule.fixed) if flips),
                wording.p_value(rule),
                text(wording.change_word(rule), "red" if rule.verdict == "worse" else ""),
            ]
            for rule in rules
        ),
        left=(0, 7 + len(flips)),
    )
    flipped = [
        f"{rule.name} {verb}:"
        f" {', '.join(wording.shortened(case, 40) for case in cases[:10])}"
        + (f" and {count - 10:,} more" if count > 10 else "")
        for rule in comparison.rules
        for verb, cases, count in (
            ("regressed", rule.regressed_cases, rule.regressed),
            ("fixed", rule.fixed_cases, rule.fixed),
        )
        if count
    ]
    for line in ["", *flipped] if flipped else ():
        say(line)
