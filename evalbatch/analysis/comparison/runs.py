"""What got better and worse between two runs, whether it is more than noise, and where it comes from."""

import math
from dataclasses import replace
from typing import Any, TypeVar

from evalbatch.analysis.comparison.changes import (
    Change,
    Comparison,
    LostValue,
    MetricChange,
    RuleChange,
    SegmentChange,
)
from evalbatch.analysis.comparison.definitions import Definition, metric_definitions, other_version, rule_definitions
from evalbatch.analysis.comparison.pairing import Pairing, Tested, ids_are_comparable
from evalbatch.analysis.comparison.segment_shifts import SegmentShift, least_move_to_test
from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.views import run_names
from evalbatch.analysis.figures.scores import run_scores, value_scores
from evalbatch.analysis.figures.tallies import column_named
from evalbatch.analysis.statistics.significance import SIGNIFICANT, holm
from evalbatch.store.manifest import Manifest, StoredRun
from evalbatch.text.masking import label_to_mask_later

_MAX_SEGMENTS = 200
_MAX_LOST_VALUES = 100

AnyChange = TypeVar("AnyChange", bound=Change)


def compare_runs(base: StoredRun, new: StoredRun) -> Comparison:
    with Database([]) as database:
        sides = run_scores(database, base), run_scores(database, new)
        pairing = Pairing(database, *sides, ids_are_comparable(base.manifest, new.manifest))
        return _compare(pairing, run_names([base, new]), base.manifest, new.manifest)


def compare_values(run: StoredRun, column: str, base: str, new: str) -> Comparison:
    """The rows that have one value in the column, against those that have another."""
    stored_as = column_named(run.manifest, column)
    with Database([]) as database:
        before, after = (value_scores(database, run, stored_as, value) for value in (base, new))
        pairing = Pairing(database, before, after)
        names = [label_to_mask_later(column, value) for value in (base, new)]
        return _compare(pairing, names, run.manifest, run.manifest)


def _compare(pairing: Pairing, names: list[str], base: Manifest, new: Manifest) -> Comparison:
    definitions = rule_definitions(base, new)
    rules = [_rule_change(pairing, name, definition) for name, definition in definitions.items()]
    overall = _rule_change(pairing, None, "same" if set(definitions.values()) == {"same"} else "redefined")
    rules = _with_verdicts([*rules, overall])
    shifts = {
        (rule.name, segment): SegmentShift(pairing.rates(rule.name, segment), *pairing.overall_rates(rule.name))
        for rule in rules
        if rule.p_value is not None
        for segment in pairing.segments
    }
    values = sum(shift.values.height for shift in shifts.values())
    least = least_move_to_test(shifts.values())
    segments = [change for place, shift in shifts.items() for change in _segment_changes(pairing, *place, shift, least)]
    segments = _with_verdicts(segments, untested=values - len(segments))
    lost = _lost_values(pairing)
    rules = [_with_traffic_mix(rule, shifts, segments, lost) for rule in rules]
    mixed = {(rule.name, "worse" if rule.verdict == "worse" else "better") for rule in rules if rule.traffic_mix}
    segments = [_located(change, only_the_mix_changed=(change.name, change.verdict) in mixed) for change in segments]
    return Comparison(
        base=names[0],
        new=names[1],
        suites=list(dict.fromkeys([base.name, new.name])),
        paired=pairing.paired,
        shared_cases=pairing.overlap[0],
        segments=sorted(segments, key=_rank)[:_MAX_SEGMENTS],
        overall=rules[-1],
        rules=rules[:-1],
        segments_left_out=max(0, values - _MAX_SEGMENTS),
        metrics=[
            MetricChange(name, pairing.base.figure(name), pairing.new.figure(name), definition)
            for name, definition in metric_definitions(base, new).items()
        ],
        lost_values=lost,
        other_version=other_version(base, new),
    )


def _lost_values(pairing: Pairing) -> list[LostValue]:
    """The largest few of each segment."""
    lost = []
    for segment in pairing.segments:
        before, now = pairing.base.rates(None, segment), pairing.new.rates(None, segment)
        gone = before.join(now, "value", "anti", nulls_equal=True).sort("rows", "value", descending=[True, False])
        lost += [LostValue(segment, *each) for each in gone.select("value", "rows").head(_MAX_LOST_VALUES).rows()]
    return lost


def _change(rule: str | None, tested: Tested) -> dict[str, Any]:
    """The fields of a `Change` that has no verdict yet."""
    base, new = tested.base, tested.new
    flips = tested.regressed, tested.fixed
    return vars(Change(rule, base.value, new.value, base.rows, new.rows, *flips, tested.p_value, None, "unknown"))


def _rule_change(pairing: Pairing, rule: str | None, definition: Definition) -> RuleChange:
    found = pairing.test(rule, None, pairing.rates(rule, None))
    tested = found[0] if found else Tested(*pairing.overall_rates(rule), p_value=None)
    regressed, fixed = pairing.flipped_cases(rule) if tested.regressed or tested.fixed else ([], [])
    return RuleChange(
        **_change(rule, tested), definition=definition, regressed_cases=regressed, fixed_cases=fixed, traffic_mix=None
    )


def _segment_changes(
    pairing: Pairing, rule: str | None, segment: str, shift: SegmentShift, least_move: float
) -> list[SegmentChange]:
    values = shift.most_moved(least_move)
    return [
        SegmentChange(
            **_change(rule, tested),
            segment=segment,
            value=row["value"],
            contribution=row["contribution"],
            share_of_drop=row["contribution"] / shift.change if max(row["contribution"], shift.change) < 0 else None,
            stands_out=row["fell_further"],
        )
        for row, tested in zip(values.iter_rows(named=True), pairing.test(rule, segment, values), strict=True)
    ]


def _with_verdicts(changes: list[AnyChange], untested: int = 0) -> list[AnyChange]:
    """Among many tests some come out by chance, so Holm's correction allows for their number."""

    def figures(change: Change) -> tuple[Any, ...]:
        place = (change.segment, change.value) if isinstance(change, SegmentChange) else None
        return place, change.base_rate, change.new_rate, change.base_rows, change.new_rows, change.p_value

    # Whole rows are no further test where they only repeat a rule.
    of_rules = {figures(change) for change in changes if change.name}
    tests = [change for change in changes if change.name or figures(change) not in of_rules]
    p_values = [change.p_value for change in tests if change.p_value is not None]
    adjusted = dict(zip(p_values, holm(p_values, len(p_values) + untested), strict=True))

    def with_verdict(change: AnyChange) -> AnyChange:
        if change.p_value is None:
            return change
        p_value = adjusted[change.p_value]
        if change.difference and p_value < SIGNIFICANT:
            return replace(change, adjusted_p_value=p_value, verdict="worse" if change.difference < 0 else "better")
        return replace(change, adjusted_p_value=p_value, verdict="noise")

    return [with_verdict(change) for change in changes]


def _with_traffic_mix(
    rule: RuleChange,
    shifts: dict[tuple[str | None, str], SegmentShift],
    changes: list[SegmentChange],
    lost: list[LostValue],
) -> RuleChange:
    """Names the segment within whose values a rule held, though it fell over all rows, or rose as a value went."""
    moved = {change.segment for change in changes if change.name == rule.name and change.verdict == rule.verdict}
    for (name, segment), shift in shifts.items():
        rose_by_loss = rule.verdict == "better" and any(each.segment == segment for each in lost)
        may_be_the_mix = name == rule.name and segment not in moved and (rule.verdict == "worse" or rose_by_loss)
        if may_be_the_mix and shift.held_within_values():
            return replace(rule, traffic_mix=segment, verdict="unknown" if rose_by_loss else "worse")
    return rule


def _located(change: SegmentChange, only_the_mix_changed: bool) -> SegmentChange:
    if only_the_mix_changed:
        change = replace(change, verdict="noise")  # other segments only mirror the mix
    return replace(change, stands_out=change.stands_out and change.verdict == "worse")


def _rank(change: SegmentChange) -> tuple[Any, ...]:
    # Among segments that hold the same drop, the one that holds it in fewer rows says more.
    weight = change.contribution * math.sqrt(abs(change.difference or 0))
    order = {"worse": 0, "better": 1}.get(change.verdict, 2)
    return order, not change.stands_out, change.name is None, -abs(weight), change.segment, change.value or ""
