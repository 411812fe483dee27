"""A summary or a comparison as Markdown, for a pull request or a chat message."""

import re
from collections.abc import Iterable, Sequence

from evalbatch.analysis.comparison.changes import Comparison
from evalbatch.analysis.figures.summary import Summary
from evalbatch.render import comparison_wording, wording
from evalbatch.render.escaping import visible
from evalbatch.render.wording import FLAKY_CASES, SEGMENT_VALUES
from evalbatch.words import percent, value_label

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def _literal(text: str) -> str:
    """Escapes markup, and breaks what would become a link or a mention."""
    text = re.sub(r"[<>&]", lambda match: _ENTITIES[match[0]], visible(text))
    text = re.sub(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return re.sub(r"(?i)@(?=[^\W\d])|:(?=//)|www(?=\.)", "\\g<0>\u200b", text)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(map(_literal, line)) for line in (header, *rows)]
    lines.insert(1, " | ".join([":--", *["--:"] * (len(header) - 1)]))
    return "\n".join(f"| {line} |" for line in lines)


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_literal(line)}" for line in lines)


def summary_markdown(summary: Summary) -> str:
    blocks = [f"### {_literal(summary.suite)}: {wording.headline(summary)}", _literal(wording.accounting(summary))]
    gates = (
        f"- **{wording.GATE_WORDS[gate.status]}** {_literal(f'{gate.name} · {gate.detail}')}" for gate in summary.gates
    )
    blocks += [f"**{_literal(wording.gates_verdict(summary.gates))}**", "\n".join(gates)]
    blocks.append(
        _table(
            ["Rule", "Passed", "Rate", "95% interval", "Wrong", "Blocked", "No reply"],
            (
                [
                    rule.name + " (judged)" * bool(rule.judge),
                    f"{rule.passed:,} of {rule.rows:,}",
                    percent(rule.pass_rate),
                    wording.interval(rule),
                    *(f"{count:,}" for count in (rule.wrong, rule.blocked, rule.no_reply)),
                ]
                for rule in summary.rules
            ),
        )
    )
    notes = wording.rule_notes(summary)
    blocks.append(_bullets([*notes, *(f"Look at: {wording.worst_segment(row)}" for row in summary.worst_segments)]))
    for segment in summary.segments:
        rows = (
            [
                value_label(value.value),
                f"{value.rows:,}",
                wording.fail_rate(value),
                *(wording.fail_rate(value.rules[rule.name]) for rule in summary.rules),
            ]
            for value in segment.values[:SEGMENT_VALUES]
        )
        header = [f"Failure rate by {segment.name}", "Rows", "Any rule", *(rule.name for rule in summary.rules)]
        blocks.append(_table(header, rows))
        blocks.append(_literal(wording.left_out(segment, SEGMENT_VALUES) or ""))
    if summary.metrics:
        blocks.append(_table(*wording.metric_table(summary, SEGMENT_VALUES)))
    if summary.repeats:
        flaky = [f"Flaky: {wording.flaky_case(case)}" for case in summary.repeats.flaky_cases[:FLAKY_CASES]]
        blocks.append(_bullets([*wording.repeats_lines(summary.repeats), *flaky]))
    for name, block in summary.correctors.items():
        overall = f"Corrector {name}: {wording.corrector_line(block)}"
        blocks.append(_bullets([overall, *wording.corrector_segments(block, SEGMENT_VALUES)]))
    return "\n\n".join(filter(None, blocks))


def comparison_markdown(comparison: Comparison) -> str:
    rows = (
        [
            rule.name or "whole rows",
            percent(rule.base_rate),
            percent(rule.new_rate),
            comparison_wording.points_change(rule),
            comparison_wording.p_value(rule),
            comparison_wording.change_word(rule),
        ]
        for rule in (*comparison.rules, comparison.overall)
    )
    title = _literal(f"{comparison.base} → {comparison.new}, {comparison_wording.pairing(comparison)}")
    table = _table(["Rule", "Base", "New", "Change, percentage points", "p", "Verdict"], rows)
    metrics = [_table(*comparison_wording.metric_table(comparison))] if comparison.metrics else []
    return "\n\n".join([f"### {title}", _bullets(comparison_wording.findings(comparison)), table, *metrics])
