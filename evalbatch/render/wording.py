"""A summary in words, for the terminal, Markdown and the report."""

from collections.abc import Callable
from typing import Any

from evalbatch.analysis.figures.repeats import Repeats
from evalbatch.analysis.figures.summary import Counts, Segment, Summary
from evalbatch.store.manifest import GateResult, JudgeInfo, StoredRun
from evalbatch.words import figure, first_few, percent, plural, segment_label, shortened, value_label

# Names a segment and its value.
Labeller = Callable[[str, str | None], str]

# How many a summary lists, in the terminal and in Markdown alike.
SEGMENT_VALUES, FLAKY_CASES = 8, 5
_NAMED_FILES = 6
GATE_WORDS = {"passed": "PASS", "failed": "FAIL", "warned": "WARN", "skipped": "SKIP"}


def interval(counts: Counts) -> str:
    return "–" if counts.low is None or counts.high is None else f"{percent(counts.low)[:-1]}–{percent(counts.high)}"


def fail_rate(counts: Counts) -> str:
    return percent(counts.failure_rate)


def headline(summary: Summary) -> str:
    if not summary.rows:
        return "no rows were scored"
    rows = plural(summary.rows, "row")
    if summary.pass_rate is None:
        return f"the pass rate of {rows} is unknown, since a judge's `sample` has none that passed the other rules"
    if summary.estimated:
        estimate = f"an estimated {percent(summary.pass_rate)} of {rows} pass"
        return f"{estimate} (95% interval {interval(summary)}, from a judge's sample)"
    rate = f"{percent(summary.pass_rate)}, 95% interval {interval(summary)}"
    return f"{summary.passed:,} of {rows} passed ({rate})"


def accounting(summary: Summary) -> str:
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in list(summary.outcomes.items())[:12])
    skipped = [f"{label} ({why})" for label, why in summary.skipped_files.items()]
    parts = [
        f"{summary.points:,} of {summary.max_points:,} points",
        outcomes,
        f"{summary.filtered:,} filtered out" if summary.filtered else "",
        f"{plural(summary.duplicates, 'duplicate')} left out" if summary.duplicates else "",
        f"{summary.unchecked:,} unchecked (no code check applies)" if summary.unchecked else "",
        "intervals clustered by case" if summary.clustered else "",
        f"{first_few(summary.grown_files, 3)} grew during the run, and the new rows are not in it"
        if summary.grown_files
        else "",
        f"no record in {first_few(summary.empty_files, _NAMED_FILES)}" if summary.empty_files else "",
        f"skipped {first_few(skipped, _NAMED_FILES)}" if skipped else "",
    ]
    return " · ".join(filter(None, parts))


def gates_verdict(gates: list[GateResult]) -> str:
    """It never says that the gates hold unless one was checked, and it names what was not."""
    statuses = [gate.status for gate in gates]
    if not statuses:
        return "No gates are set"
    causes = first_few(list(dict.fromkeys(gate.drop_unchecked for gate in gates if gate.drop_unchecked)), 3)
    if set(statuses) == {"skipped"}:
        return f"No gate was checked: {causes or 'no baseline'}"
    notes = [f"{statuses.count(status)} {status}" for status in ("warned", "skipped") if status in statuses]
    notes += [f"drop not checked: {causes}"] if causes else []
    failed = f"{statuses.count('failed')} of {plural(len(statuses), 'gate')} failed"
    return (failed if "failed" in statuses else "The gates hold") + (f" ({'; '.join(notes)})" if notes else "")


def rule_notes(summary: Summary) -> list[str]:
    """What the table of rules does not show."""
    notes = [judge_note(rule.name, rule.judge) for rule in summary.rules if rule.judge]
    return notes + [f"{rule.name} applies to no row, so it checked nothing" for rule in summary.rules if not rule.rows]


def metric_table(
    summary: Summary, most_values: int, label: Labeller = segment_label
) -> tuple[list[str], list[list[str]]]:
    """A header, and a row of figures for all rows and for the first values of each segment, and their evidence."""
    places = [("all rows", summary.metrics)]
    for segment in summary.segments:
        places += [(label(segment.name, each.value), each.metrics) for each in segment.values[:most_values]]
    rows = [[place, *(figure(figures.get(name)) for name in summary.metrics)] for place, figures in places]
    counts = [summary.metric_values.get(name, {}) for name in summary.metrics]
    for column in dict.fromkeys(column for each in counts for column in each):
        of_all = (f"{each[column]:,} of {summary.rows:,}" if column in each else "" for each in counts)
        rows.append([f"rows with {column}", *of_all])
    return ["metrics in", *summary.metrics], rows


def left_out(segment: Segment, shown: int) -> str | None:
    values = segment.values_left_out + len(segment.values[shown:])
    rows = segment.rows_left_out + sum(value.rows for value in segment.values[shown:])
    return (
        f"{segment.name}: the {shown} worst values are shown; {values:,} more, with {plural(rows, 'row')}, are left out"
        if values
        else None
    )


def other_suites(runs: list[StoredRun]) -> str:
    names = [f"{run.name} ({run.manifest.name})" for run in reversed(runs)]
    return f"Left out {plural(len(runs), 'run')} of another suite: {first_few(names, 20)}."


def judge_note(name: str, judge: JudgeInfo) -> str:
    agreement = f"agrees with the labels on {percent(judge.agreement)} of {judge.items:,} items"
    tokens = f"{judge.input_tokens:,} tokens in, {judge.output_tokens:,} out"
    usage = f"{plural(judge.calls, 'call')}, {judge.cached:,} cached, {tokens}"
    return f"{name} is judged by {judge.model}, which {agreement}. {usage}"


def repeats_lines(repeats: Repeats) -> list[str]:
    ks = [k for k in repeats.pass_at_k if k in (1, 2, 3, 5, 10, max(repeats.pass_at_k))]
    rates = [f"pass@{k} {percent(repeats.pass_at_k[k])}" for k in ks] + [
        f"pass^{k} {percent(repeats.pass_all_k[k])}" for k in ks[1:]
    ]
    scope = " in the judge's sample" if repeats.sampled else ""
    counts = (
        f"{plural(repeats.cases, 'case')}{scope}: {repeats.always_pass:,} always pass, {repeats.flaky:,} flaky,"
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
    named = first_few([f"{value_label(section)} {count:,}" for section, count in sections], 6)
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


def corrector_segments(block: dict[str, Any], most: int, label: Labeller = segment_label) -> list[str]:
    """The segment values in which it fired most."""
    found = [(segment, value, own) for segment, values in block["by_segment"].items() for value, own in values.items()]
    found.sort(key=lambda each: -each[2]["corrections_attempted"])
    lines = [f"{label(segment, value)}: {corrector_line(own)}" for segment, value, own in found[:most]]
    return lines + ([f"and {len(found) - most:,} more segment values"] if len(found) > most else [])
