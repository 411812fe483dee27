"""The blocks of a summary, an explanation and a comparison, in the order in which they are shown."""

import math
import shlex

from rich.cells import cell_len

from evalbatch.analysis.comparison.changes import Comparison
from evalbatch.analysis.explain.findings import Explanation, Finding
from evalbatch.analysis.figures.repeats import Repeats
from evalbatch.analysis.figures.summary import Counts, Summary
from evalbatch.render import comparison_wording, wording
from evalbatch.render.blocks import Block, Heading, Line, Lines, Piece, Styled, Table, bold, dim
from evalbatch.render.wording import FLAKY_CASES, SEGMENT_VALUES
from evalbatch.store.manifest import GateResult
from evalbatch.words import first_few, percent, plural, segment_label, shortened

_GATE_STYLES = {"passed": "bold green", "failed": "bold red", "warned": "bold yellow", "skipped": "dim"}
_LISTED_CASES = 10


def summary_blocks(summary: Summary, width: float = math.inf) -> list[Block]:
    """The table of segments leaves out rules until it fits in `width` characters."""
    blocks: list[Block] = [
        Heading([bold(summary.suite), ": ", wording.headline(summary)], wording.accounting(summary)),
        _rules(summary),
    ]
    if any(segment.values for segment in summary.segments):
        blocks.append(_segments(summary, width))
    explained = {finding.rule for finding in summary.gate_findings if finding}
    if findings := [finding for finding in summary.findings if finding.rule not in explained]:
        blocks.append(Lines([[bold("Look at"), f": {finding}"] for finding in findings]))
    if summary.metrics:
        blocks.append(Table(*wording.metric_table(summary, SEGMENT_VALUES)))
    if summary.repeats:
        blocks.append(_repeats(summary.repeats))
    for name, figures in summary.correctors.items():
        by_segment = [["  ", line] for line in wording.corrector_segments(figures, SEGMENT_VALUES)]
        blocks.append(Lines([[bold(f"Corrector {name}"), ": ", wording.corrector_line(figures)], *by_segment]))
    return [*blocks, _gates(summary)]


def _gates(summary: Summary) -> Lines:
    baseline = f" (baseline: {summary.baseline})" if summary.baseline else ""
    lines: list[Line] = []
    for place, (gate, finding) in enumerate(zip(summary.gates, summary.gate_findings, strict=True)):
        lines.append(gate_line(gate))
        if finding and finding not in summary.gate_findings[:place]:
            lines += _finding_lines(finding, summary.path, indent="      ")
    return Lines([*lines, [bold(wording.gates_verdict(summary.gates)), baseline]])


def gate_line(gate: GateResult) -> Line:
    status = Styled(wording.GATE_WORDS[gate.status], _GATE_STYLES[gate.status])
    return [status, f"  {gate.name}", dim(f" · {gate.detail}")]


def _rules(summary: Summary) -> Table:
    rows: list[Line] = [
        [
            bold(rule.name + " (judged)" * bool(rule.judge)),
            f"{rule.passed:,}",
            f"{rule.rows:,}",
            percent(rule.pass_rate),
            dim(wording.interval(rule)),
            *(f"{count:,}" if count else dim("0") for count in (rule.wrong, rule.blocked, rule.no_reply)),
        ]
        for rule in summary.rules
    ]
    header = ["rule", "passed", "of", "rate", "95% interval", "wrong", "blocked", "no reply"]
    return Table(header, rows, notes=[[note] for note in wording.rule_notes(summary)])


def _repeats(repeats: Repeats) -> Lines:
    lines: list[Line] = [[line] for line in wording.repeats_lines(repeats)]
    lines += [["  flaky: ", wording.flaky_case(case)] for case in repeats.flaky_cases[:FLAKY_CASES]]
    if repeats.flaky > FLAKY_CASES:
        lines.append([dim(f"  and {repeats.flaky - FLAKY_CASES:,} more: evalbatch sql flaky_cases")])
    return Lines(lines)


def _segments(summary: Summary, width: float) -> Table:
    shown = [(segment, value) for segment in summary.segments for value in segment.values[:SEGMENT_VALUES]]
    labels = [segment_label(segment.name, value.value) for segment, value in shown]
    worst = {(finding.segment, finding.value, finding.rule) for finding in summary.findings}
    names = _rules_that_fit(summary, width - max(16, *map(cell_len, labels)) - len(f"{summary.rows:,}") - 16)

    def cell(counts: Counts, stands_out: bool = False) -> Piece:
        return Styled(wording.fail_rate(counts), "bold red" if stands_out else "" if counts.failed else "dim")

    rows: list[Line] = [
        [
            label,
            f"{value.rows:,}",
            cell(value),
            *(cell(value.rules[name], (segment.name, value.value, name) in worst) for name in names),
        ]
        for label, (segment, value) in zip(labels, shown, strict=True)
    ]
    left_out = [wording.left_out(segment, SEGMENT_VALUES) for segment in summary.segments]
    if len(names) < len(summary.rules):
        left_out.append(f"{len(summary.rules) - len(names)} rules that fail less are left out")
    notes = [[dim(f"{note}: evalbatch sql failures_by_segment")] for note in left_out if note]
    return Table(["failure rate in", "rows", "any rule", *names], rows, notes)


def _rules_that_fit(summary: Summary, room: float) -> list[str]:
    """In the suite's order. Those that stand out in a segment get room first, and then those that fail most."""
    standing_out = {finding.rule for finding in summary.findings}
    fitting = set()
    for rule in sorted(summary.rules, key=lambda rule: (rule.name not in standing_out, -rule.wrong - rule.no_reply)):
        room -= max(cell_len(rule.name), 6) + 2
        if room >= 0:
            fitting.add(rule.name)
    return [rule.name for rule in summary.rules if rule.name in fitting]


def explanation_blocks(explanation: Explanation, run: str | None = None) -> list[Block]:
    """`run` is how the commands that it suggests must name the run."""
    alike: dict[str, list[Finding]] = {}
    for finding in explanation.findings:
        alike.setdefault(finding.where, []).append(finding)
    lines: list[Line] = []
    for first, *others in alike.values():
        lines += _finding_lines(first, run)
        if others:
            rates = [f"{each.rule} ({percent(each.failure_rate)})" for each in others]
            lines.append([f"  Also failing there: {first_few(rates, 5)}"])
    blocks: list[Block] = [Lines(lines or [[_nothing_found(explanation)]])]
    phrases = [
        [f'"{each.phrase}" is in {percent(each.share)} of the replies, and was in {percent(each.base_share)}.']
        for each in explanation.phrases
    ]
    gaps = [[dim(gap)] for gap in explanation.not_searched]
    return blocks + [Lines(each) for each in (phrases, gaps) if each]


def _finding_lines(finding: Finding, run: str | None, indent: str = "") -> list[Line]:
    return [[indent, str(finding)], [indent, "  ", dim(failures_command(finding, run))]]


def failures_command(finding: Finding, run: str | None) -> str:
    words = ["evalbatch", "failures", *([run] if run else []), *(["--rule", finding.rule] if finding.rule else [])]
    # Double quotes leave SQL's own quotes readable, but a shell still acts on these characters inside them.
    where = shlex.quote(finding.where) if set(finding.where) & set('"$`\\!') else f'"{finding.where}"'
    return f"{shlex.join(words)} --where {where}"


def _nothing_found(explanation: Explanation) -> str:
    if not explanation.failed:
        return "No row fails, so there is nothing to explain."
    failures = plural(explanation.failed, "failing row")
    if not explanation.searched:
        return f"Nothing found for {failures}. A search needs some passing rows, three failing ones, and a column."
    what = "get worse" if explanation.baseline else "gather"
    return f"Nothing found. In {first_few(explanation.searched, 8)}, the {failures} {what} nowhere by more than chance."


def comparison_blocks(comparison: Comparison) -> list[Block]:
    findings = comparison_wording.findings(comparison)
    blocks: list[Block] = [
        Lines([[bold(line) if line.startswith("Worse") else line] for line in findings]),
        Heading([f"{comparison.base} → {comparison.new}, {comparison_wording.pairing(comparison)}"]),
        _changes(comparison),
    ]
    if comparison.metrics:
        blocks.append(Table(*comparison_wording.metric_table(comparison), left=(0, 4)))
    flipped = [
        [f"{rule.name} {verb}: {first_few([shortened(case, 40) for case in cases], _LISTED_CASES, count)}"]
        for rule in comparison.rules
        for verb, cases, count in (
            ("regressed", rule.regressed_cases, rule.regressed),
            ("fixed", rule.fixed_cases, rule.fixed),
        )
        if count
    ]
    return [*blocks, Lines(flipped)] if flipped else blocks


def _changes(comparison: Comparison) -> Table:
    flips = ["regressed", "fixed"] if comparison.paired else []
    rows: list[Line] = [
        [
            bold(rule.name or "whole rows"),
            percent(rule.base_rate),
            f"{rule.base_rows:,}",
            percent(rule.new_rate),
            f"{rule.new_rows:,}",
            comparison_wording.points_change(rule),
            *("–" if count is None else f"{count:,}" for count in (rule.regressed, rule.fixed) if flips),
            comparison_wording.p_value(rule),
            Styled(comparison_wording.change_word(rule), "red" if rule.verdict == "worse" else ""),
        ]
        for rule in (*comparison.rules, comparison.overall)
    ]
    return Table(["rule", "base", "of", "new", "of", "points", *flips, "p", ""], rows, left=(0, 7 + len(flips)))
