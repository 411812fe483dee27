"""Phrases that the terminal, Markdown and the report share."""

from typing import TYPE_CHECKING, Any

from evalbatch.analysis.gates import percent, segment_label
from evalbatch.analysis.summary import Counts, Repeats, Segment, Summary
from evalbatch.store.manifest import JudgeInfo

if TYPE_CHECKING:
    from evalbatch.analysis.comparison import Change, Comparison, RuleChange, SegmentChange

GATE_WORDS = {"passed": "PASS", "failed": "FAIL", "warned": "WARN", "skipped": "SKIP"}


def shortened(text: str, size: int) -> str:
    return text if len(text) <= size else text[: size - 1] + "…"


def value_label(value: str | None) -> str:
    return "(none)" if value is None else shortened(value, 40) or '""'


def plural(count: float, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def interval(counts: Counts) -> str:
    return "–" if counts.low is None or counts.high is None else f"{percent(counts.low)[:-1]}–{percent(counts.high)}"


def fail_rate(counts: Counts) -> str:
    return percent(counts.failed / counts.rows if counts.rows else None)


def headline(summary: Summary) -> str:
    if not summary.rows:
        return "no rows were scored"
    return (
        f"{summary.passed:,} of {plural(summary.rows, 'row')} passed ({percent(summary.pass_rate)}, 95%"
        f" interval {interval(summary)})"
    )


def accounting(summary: Summary) -> str:
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in list(summary.outcomes.items())[:12])
    parts = [
        f"{summary.points:,} of {summary.max_points:,} points",
        outcomes,
        f"{summary.filtered:,} filtered out" if summary.filtered else "",
        f"{summary.unchecked:,} unchecked (no code check applies)" if summary.unchecked else "",
        "intervals clustered by case" if summary.clustered else "",
    ]
    return " · ".join(filter(None, parts))


def verdict(summary: Summary) -> str:
    statuses = [gate.status for gate in summary.gates]
    if not statuses:
        return "No gates are set"
    if "failed" in statuses:
        return f"{statuses.count('failed')} of {plural(len(statuses), 'gate')} failed"
    notes = [f"{statuses.count(status)} {status}" for status in ("warned", "skipped") if status in statuses]
    return "The gates hold" + (f" ({', '.join(notes)})" if notes else "")


def worst_segment(row: dict[str, Any]) -> str:
    where = segment_label(row["segment"], row["value"])
    return (
        f"{row['rule']} fails {percent(row['failure_rate'])} in {where} ({row['failed']:,} of"
        f" {row['rows']:,}), {percent(row['rate_elsewhere'])} elsewhere"
    )


def left_out(segment: Segment, shown: int) -> str | None:
    values = segment.values_left_out + len(segment.values[shown:])
    rows = segment.rows_left_out + sum(value.rows for value in segment.values[shown:])
    return (
        f"{segment.name}: the {shown} worst values are shown; {values:,} more, with {plural(rows, 'row')}, are left out"
        if values
        else None
    )


def judge_note(name: str, judge: JudgeInfo) -> str:
    return (
        f"{name} is judged by {judge.model}, which agrees with the labels on {percent(judge.agreement)} of"
        f" {judge.items:,} items."
        f" {plural(judge.calls, 'call')}, {judge.cached:,} cached, {judge.input_tokens:,} tokens in,"
        f" {judge.output_tokens:,} out"
    )


def repeats_lines(repeats: Repeats) -> list[str]:
    ks = [k for k in repeats.pass_at_k if k in (1, 2, 3, 5, 10, max(repeats.pass_at_k))]
    rates = [f"pass@{k} {percent(repeats.pass_at_k[k])}" for k in ks] + [
        f"pass^{k} {percent(repeats.pass_all_k[k])}" for k in ks[1:]
    ]
    counts = (
        f"{plural(repeats.cases, 'case')}: {repeats.always_pass:,} always pass, {repeats.flaky:,} flaky,"
        f" {repeats.never_pass:,} never pass"
    )
    return [f"{counts}; mean pass rate per case {percent(repeats.mean_case_pass_rate)}", " · ".join(rates)]


def flaky_case(case: dict[str, Any]) -> str:
    return (
        f"{shortened(case['case_id'], 60)} passed {case['passes']} of {case['runs']};"
        f" flips on {', '.join(case['rules']) or 'which rules apply'}"
    )


def corrector_line(block: dict[str, Any]) -> str:
    attempted = block["corrections_attempted"]
    sections = sorted(block["corrections_by_section"].items(), key=lambda item: -item[1])
    named = ", ".join(f"{value_label(section)} {count:,}" for section, count in sections[:6]) + (
        f" and {len(sections) - 6:,} more" if len(sections) > 6 else ""
    )
    parts = [
        f"correction rate {percent(block['correction_rate'])} ({attempted:,} of"
        f" {attempted + block['corrections_not_needed']:,})",
        f"failure rate {percent(block['correction_failure_rate'])} ({block['corrections_failed']:,} of {attempted:,})",
        f"in {named}" if named else "",
        f"{block['corrections_unreadable']:,} entries with no known status"
        if "corrections_unreadable" in block
        else "",
    ]
    return "; ".join(filter(None, parts))


def corrector_segments(block: dict[str, Any], most: int) -> list[str]:
    """The segment values in which it fired most."""
    found = [(segment, value, own) for segment, values in block["by_segment"].items() for value, own in values.items()]
    found.sort(key=lambda each: -each[2]["corrections_attempted"])
    lines = [f"{segment_label(segment, value)}: {corrector_line(own)}" for segment, value, own in found[:most]]
    return lines + ([f"and {len(found) - most:,} more segment values"] if len(found) > most else [])


def points_change(change: "Change") -> str:
    return "–" if change.difference is None else f"{change.difference * 100:+.1f}"


def p_value(change: "Change") -> str:
    return "–" if change.p_value is None else "<0.0001" if change.p_value < 0.0001 else f"{change.p_value:.2g}"


def change_word(change: "RuleChange") -> str:
    word = {"noise": "within noise", "unknown": ""}.get(change.verdict, change.verdict)
    return ", ".join(
        filter(None, [word, "" if change.definition == "same" or change.name is None else change.definition])
    )


def _moved(change: "Change") -> str:
    verb = "fell" if change.verdict == "worse" else "rose"
    rates = f"{percent(change.base_rate)} of {change.base_rows:,} to {percent(change.new_rate)} of {change.new_rows:,}"
    return (
        f"{change.name or 'whole rows'} {verb} from {rates} (p"
        f" {'' if p_value(change)[0] == '<' else '= '}{p_value(change)})"
    )


def _in_segment(change: "SegmentChange") -> str:
    share = (
        f", {min(change.share_of_drop, 1):.0%} of its drop"
        if change.share_of_drop and change.verdict == "worse"
        else ""
    )
    return f"{change.verdict.capitalize()} in {segment_label(change.segment, change.value)}: {_moved(change)}{share}"


def findings(comparison: "Comparison") -> list[str]:
    """What a reader should know, most pressing first."""
    rules = [*comparison.rules, comparison.overall]
    worse = [change for change in comparison.segments if change.verdict == "worse"]
    # Whole rows only repeat what a rule says, if one does.
    worse = [change for change in worse if change.name] or worse
    located = [change for change in worse if change.stands_out]
    worse_rules = [rule for rule in rules if rule.verdict == "worse"]
    lines = [_in_segment(change) for change in (located or ([] if worse_rules else worse))[:5]]
    for rule in worse_rules:
        if rule.traffic_mix:
            lines.append(
                f"Only the traffic mix changed: {_moved(rule)}, but within each {rule.traffic_mix} the rate held"
            )
        else:
            lines.append(f"Worse: {_moved(rule)}")
    lines += [f"Better: {_moved(rule)}" for rule in rules if rule.verdict == "better"]
    lines = (
        lines
        or [_in_segment(change) for change in comparison.segments if change.verdict == "better"][:3]
        or ["No change is more than noise"]
    )
    for definition, consequence in (
        ("added", ""),
        ("removed", ""),
        ("redefined", ", so its rates measure different things"),
    ):
        lines += [
            f"The rule {rule.name} was {definition}{consequence}"
            for rule in comparison.rules
            if rule.definition == definition
        ]
    return lines + (
        [f"The runs are of different suites: {' and '.join(comparison.suites)}"] if len(comparison.suites) > 1 else []
    )


def pairing(comparison: "Comparison") -> str:
    return (
        f"paired on {plural(comparison.shared_cases, 'shared case')}"
        if comparison.paired
        else "compared as independent samples"
    )
