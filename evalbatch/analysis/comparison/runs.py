"""What got better and worse between two runs, whether it is more than noise, and where it comes from."""

import math
from dataclasses import replace
from typing import Any, TypeVar

from evalbatch.analysis.comparison.changes import (
    Change,
    Comparison,
    Definition,
    MetricChange,
    RuleChange,
    SegmentChange,
)
from evalbatch.analysis.comparison.pairing import Pairing, Tested, ids_are_comparable
from evalbatch.analysis.comparison.segment_shifts import SegmentShift
from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.views import run_names
from evalbatch.analysis.database.written_rules import rule_options
from evalbatch.analysis.figures.scores import run_scores, value_scores
from evalbatch.analysis.figures.tallies import column_named
from evalbatch.analysis.statistics.significance import SIGNIFICANT, holm
from evalbatch.store.manifest import Manifest, StoredRun
from evalbatch.text.masking import label_to_mask_later

_MAX_SEGMENTS = 200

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
    definitions = _definitions(_rule_identities(base, new), _rule_identities(new, base))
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
    segments = [change for place, shift in shifts.items() for change in _segment_changes(pairing, *place, shift)]
    segments = _with_verdicts(segments, untested=values - len(segments))
    rules = [replace(rule, traffic_mix=_traffic_mix(rule, shifts, segments)) for rule in rules]
    mixed = {rule.name for rule in rules if rule.traffic_mix}
    segments = [_located(change, only_the_mix_changed=change.name in mixed) for change in segments]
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
            for name, definition in _definitions(base.metrics, new.metrics).items()
        ],
    )


def _rule_identities(manifest: Manifest, other: Manifest) -> dict[str, Any]:
    """Each rule's hash. That covers the name, so a rule whose name differs goes by what was written."""
    shared_names = {rule.name for rule in other.rules}
    identities = {}
    for rule, options in zip(manifest.rules, rule_options(manifest), strict=True):
        as_written = options, manifest.suite.get("prepare"), manifest.suite.get("derive")
        identities[rule.name] = rule.hash if rule.name in shared_names else as_written
    return identities


def _definitions(base: dict[str, Any], new: dict[str, Any]) -> dict[str, Definition]:
    """From what defines each name on the two sides. Names match whatever their case."""
    unmatched = {name.lower(): name for name in base}
    definitions: dict[str, Definition] = {}
    for name, definition in new.items():
        before = unmatched.pop(name.lower(), None)
        definitions[name] = "added" if before is None else "same" if base[before] == definition else "redefined"
    return definitions | dict.fromkeys(unmatched.values(), "removed")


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


def _segment_changes(pairing: Pairing, rule: str | None, segment: str, shift: SegmentShift) -> list[SegmentChange]:
    values = shift.most_moved()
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


def _traffic_mix(
    rule: RuleChange, shifts: dict[tuple[str | None, str], SegmentShift], changes: list[SegmentChange]
) -> str | None:
    """The segment within whose values a rule held, though it fell over all rows."""
    if rule.verdict != "worse":
        return None
    worse = {change.segment for change in changes if change.name == rule.name and change.verdict == "worse"}
    for (name, segment), shift in shifts.items():
        if name == rule.name and segment not in worse and shift.held_within_values():
            return segment
    return None


def _located(change: SegmentChange, only_the_mix_changed: bool) -> SegmentChange:
    if only_the_mix_changed and change.verdict == "worse":
        change = replace(change, verdict="noise")  # other segments only mirror the mix
    return replace(change, stands_out=change.stands_out and change.verdict == "worse")


def _rank(change: SegmentChange) -> tuple[Any, ...]:
    # Among segments that hold the same drop, the one that holds it in fewer rows says more.
    weight = change.contribution * math.sqrt(abs(change.difference or 0))
    order = {"worse": 0, "better": 1}.get(change.verdict, 2)
    return order, not change.stands_out, change.name is None, -abs(weight), change.segment, change.value or ""
