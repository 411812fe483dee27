"""A comparison in words, for the terminal and the report."""

from evalbatch.analysis.comparison.changes import Change, Comparison, RuleChange, SegmentChange
from evalbatch.analysis.statistics.significance import SIGNIFICANT
from evalbatch.render.wording import Labeller
from evalbatch.words import figure, first_few, percent, plural, segment_label


def points_change(change: Change) -> str:
    return "–" if change.difference is None else f"{change.difference * 100:+.1f}"


def p_value(change: Change) -> str:
    return "–" if change.p_value is None else "<0.0001" if change.p_value < 0.0001 else f"{change.p_value:.2g}"


def change_word(change: RuleChange) -> str:
    word = {"noise": "within noise", "unknown": ""}.get(change.verdict, change.verdict)
    if change.verdict == "noise" and change.p_value is not None and change.p_value < SIGNIFICANT:
        word += " for so many rules"
    return ", ".join(
        filter(None, [word, "" if change.definition == "same" or change.name is None else change.definition])
    )


def _moved(change: Change) -> str:
    verb = "fell" if (change.difference or 0) < 0 else "rose"
    rates = f"{percent(change.base_rate)} of {change.base_rows:,} to {percent(change.new_rate)} of {change.new_rows:,}"
    p = p_value(change)
    return f"{change.name or 'whole rows'} {verb} from {rates} (p {p if p.startswith('<') else f'= {p}'})"


def in_segment(change: SegmentChange, label: Labeller) -> str:
    share = (
        f", {min(change.share_of_drop, 1):.0%} of its drop"
        if change.share_of_drop and change.verdict == "worse"
        else ""
    )
    return f"{change.verdict.capitalize()} in {label(change.segment, change.value)}: {_moved(change)}{share}"


def findings(comparison: Comparison, label: Labeller = segment_label) -> list[str]:
    """What a reader should know, most pressing first."""
    rules = [*comparison.rules, comparison.overall]
    worse = [change for change in comparison.segments if change.verdict == "worse"]
    # Whole rows only repeat what a rule says, if one does.
    worse = [change for change in worse if change.name] or worse
    located = [change for change in worse if change.stands_out]
    worse_rules = [rule for rule in rules if rule.verdict == "worse"]
    lines = [in_segment(change, label) for change in (located or ([] if worse_rules else worse))[:5]]
    for rule in (rule for rule in rules if rule.verdict == "worse" or rule.traffic_mix):
        if rule.traffic_mix:
            lines.append(
                f"Only the traffic mix changed: {_moved(rule)}, but within each {rule.traffic_mix} the rate held"
            )
        else:
            lines.append(f"Worse: {_moved(rule)}")
    lines += [f"Better: {_moved(rule)}" for rule in rules if rule.verdict == "better"]
    lines = lines or [in_segment(change, label) for change in comparison.segments if change.verdict == "better"][:3]
    lines = lines or [f"No change{' in a pass rate' if comparison.metrics else ''} is more than noise"]
    if lost := [f"{label(each.segment, each.value)} ({each.base_rows:,})" for each in comparison.lost_values]:
        lines.insert(0, f"Missing: only the base has rows for {first_few(lost, 5)}")
    return lines + _differences_of_suite(comparison)


def _differences_of_suite(comparison: Comparison) -> list[str]:
    consequences = {"added": "", "removed": "", "redefined": ", so its rates measure different things"}
    lines = [
        f"The rule {rule.name} was {definition}{consequence}"
        for definition, consequence in consequences.items()
        for rule in comparison.rules
        if rule.definition == definition
    ]
    if comparison.other_version:
        lines.append(comparison.other_version.capitalize())
    if len(comparison.suites) > 1:
        lines.append(f"The runs are of different suites: {' and '.join(comparison.suites)}")
    return lines


def metric_table(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    """A header, and a row for each metric. Any aggregate may be one, so no test says whether it moved by chance."""
    rows = [
        [
            metric.name,
            figure(metric.base_figure),
            figure(metric.new_figure),
            ("+" if (metric.difference or 0) > 0 else "") + figure(metric.difference),
            "" if metric.definition == "same" else metric.definition,
        ]
        for metric in comparison.metrics
    ]
    return ["metric", "base", "new", "change", ""], rows


def pairing(comparison: Comparison) -> str:
    return (
        f"paired on {plural(comparison.shared_cases, 'shared case')}"
        if comparison.paired
        else "compared as independent samples"
    )
