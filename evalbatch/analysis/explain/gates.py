"""The best finding for each gate that does not hold."""

from collections.abc import Collection
from contextlib import suppress

from evalbatch.analysis.database.timeline import place_in_time
from evalbatch.analysis.database.written_rules import written_gates
from evalbatch.analysis.explain.explaining import explain
from evalbatch.analysis.explain.findings import Finding
from evalbatch.errors import EvalbatchError
from evalbatch.store.manifest import GateResult, StoredRun, read_run
from evalbatch.text.masking import Masker


def gate_findings(
    run: StoredRun, baseline: StoredRun | None, masker: Masker, statuses: Collection[str], only_segments: bool = False
) -> list[Finding | None]:
    """For each gate in turn. What got worse comes first, and what was always bad is no reason for a drop."""

    found: dict[tuple[str | None, str | None], list[Finding]] = {}

    def best(rule: str | None, since: StoredRun | None) -> Finding | None:
        key = rule, str(since.path) if since else None
        if key not in found:
            found[key] = explain(run, rule, since, masker, most=1, phrases=False, only_segments=only_segments).findings
        return next(iter(found[key]), None)

    findings: list[Finding | None] = []
    for gate, limits in zip(run.manifest.gates, written_gates(run.manifest), strict=True):
        has_floor = limits.get("min_pass_rate") is not None or limits.get("max_failures") is not None
        finding = None
        if gate.status in statuses and not gate.metric and (has_floor or limits.get("max_drop") is not None):
            if since := _earliest_of_window(run, gate) or baseline:
                finding = best(gate.rule, since)
            if has_floor:
                finding = finding or best(gate.rule, None)
        findings.append(finding)
    return findings


def _earliest_of_window(run: StoredRun, gate: GateResult) -> StoredRun | None:
    """Of the runs that a gate with `against` pooled, since the later ones may have the fault already."""
    window = []
    for name in gate.baseline_runs:
        with suppress(EvalbatchError):  # it was moved or deleted since
            window.append(read_run(run.path.resolve().parent / name))
    return min(window, key=lambda each: (not each.manifest.keeps("verdicts"), place_in_time(each)), default=None)
