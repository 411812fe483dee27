"""What `compare` prints."""

from evalbatch.analysis.comparison.changes import Comparison
from evalbatch.render import comparison_wording
from evalbatch.render.terminal.console import say, table, text
from evalbatch.words import first_few, percent, shortened

_LISTED_CASES = 10


def print_comparison(comparison: Comparison) -> None:
    for line in comparison_wording.findings(comparison):
        say(text(line, "bold" if line.startswith("Worse") else ""))
    say()
    say(text(f"{comparison.base} → {comparison.new}, {comparison_wording.pairing(comparison)}", "dim"))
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
                comparison_wording.points_change(rule),
                *("–" if count is None else f"{count:,}" for count in (rule.regressed, rule.fixed) if flips),
                comparison_wording.p_value(rule),
                text(comparison_wording.change_word(rule), "red" if rule.verdict == "worse" else ""),
            ]
            for rule in rules
        ),
        left=(0, 7 + len(flips)),
    )
    if comparison.metrics:
        say()
        table(*comparison_wording.metric_table(comparison), left=(0, 4))
    flipped = [
        f"{rule.name} {verb}: {first_few([shortened(case, 40) for case in cases], _LISTED_CASES, count)}"
        for rule in comparison.rules
        for verb, cases, count in (
            ("regressed", rule.regressed_cases, rule.regressed),
            ("fixed", rule.fixed_cases, rule.fixed),
        )
        if count
    ]
    for line in ["", *flipped] if flipped else ():
        say(line)
