"""Which segment values the table lists, and how strongly each cell is shaded."""

import math
from collections.abc import Collection
from dataclasses import replace

from evalbatch.analysis.figures.summary import Counts, Segment, Summary
from evalbatch.analysis.report.trends import Place, Subject

FEWEST_ROWS_TO_SHADE = 10
_VALUES_A_SEGMENT = 12
_MOST_CELLS = 1500
_SHADES = 5
# A run whose worst cell fails less than this has no dark cell.
_ALARMING_RATE = 0.25


def with_listed_values(summary: Summary, named: Collection[Place]) -> Summary:
    """Keeps each segment's worst values, and those that the page names elsewhere."""
    cells_a_value = (len(summary.rules) + 1) * max(len(summary.segments), 1)
    most = max(1, min(_VALUES_A_SEGMENT, _MOST_CELLS // cells_a_value))

    def shortened(segment: Segment) -> Segment:
        ranked = enumerate(segment.values)
        kept = [each for rank, each in ranked if rank < most or (segment.name, each.value) in named]
        rows_dropped = sum(each.rows for each in segment.values) - sum(each.rows for each in kept)
        values_dropped = len(segment.values) - len(kept)
        return Segment(
            segment.name, kept, segment.values_left_out + values_dropped, segment.rows_left_out + rows_dropped
        )

    return replace(summary, segments=[shortened(segment) for segment in summary.segments])


def rules_in_order(summary: Summary, blamed: list[Subject]) -> list[str]:
    """The columns that matter most come first, so that they are on a phone's screen."""
    ranks = {subject.rule: rank for rank, subject in reversed(list(enumerate(blamed)))}
    rules = sorted(summary.rules, key=lambda rule: (ranks.get(rule.name.lower(), len(blamed)), -rule.wrong))
    return [rule.name for rule in rules]


class Shading:
    """By the lowest failure rate that a cell's interval allows, so that a few unlucky rows do not look worst."""

    def __init__(self, summary: Summary) -> None:
        cells = [cell for segment in summary.segments for value in segment.values for cell in value.rules.values()]
        self.darkest = max([_ALARMING_RATE, *map(_surely_failing, cells)])

    def __call__(self, cell: Counts) -> int:
        # On a square-root scale, a few percent still shows beside a disaster.
        strength = math.sqrt(_surely_failing(cell) / self.darkest)
        return max(1, round(_SHADES * strength)) if strength else 0


def _surely_failing(cell: Counts) -> float:
    return max(0, 1 - cell.high) if cell.failed and cell.rows >= FEWEST_ROWS_TO_SHADE and cell.high is not None else 0
