"""The segment values to which a gate that does not hold points."""

from typing import Any, NamedTuple

from evalbatch.analysis.comparison.changes import Comparison
from evalbatch.analysis.database.connection import Database, named
from evalbatch.analysis.database.written_rules import written_gates
from evalbatch.store.manifest import GateResult, StoredRun
from evalbatch.values.duck import quote_text

_VALUES_A_GATE = 5
_SHARE_TO_BLAME = 1 / 3
_MOST_STANDING_OUT = 2000


class Place(NamedTuple):
    segment: str
    value: str | None


class Blame(NamedTuple):
    by_gate: list[list[Place]]  # for each gate, the worst first
    standing_out: list[dict[str, Any]]  # the rows of `worst_segments` that are more than chance


def find_blame(run: StoredRun, comparison: Comparison | None) -> Blame:
    manifest = run.manifest
    if not manifest.segments:
        return Blame([[] for _ in manifest.gates], [])
    with Database([run]) as database:
        standing_out = database.rows(f"from {named('worst_segments')} where stands_out limit {_MOST_STANDING_OUT}")
        by_gate = []
        for gate, limits in zip(manifest.gates, written_gates(manifest), strict=True):
            places = []
            if gate.status in ("failed", "warned"):
                places = _past_the_limit(database, gate, limits) + _dropped(comparison, gate, limits)
                if not (places or gate.metric or limits.get("by")):
                    places = _holding_many_failures(database, gate, standing_out)[:1]
            by_gate.append(list(dict.fromkeys(places))[:_VALUES_A_GATE])
    return Blame(by_gate, standing_out)


def _holding_many_failures(database: Database, gate: GateResult, standing_out: list[dict[str, Any]]) -> list[Place]:
    """A value may stand out and still be too small to be why the gate fails."""
    [whole] = database.rows(f"""
        select coalesce(sum(rows * (1 - pass_rate)), 0) as failed from tallies
        where segment is null and {_is_of_its_rule(gate)}""")
    own = (row for row in standing_out if gate.rule in (None, row["rule"]))
    return [Place(row["segment"], row["value"]) for row in own if row["failed"] >= _SHARE_TO_BLAME * whole["failed"]]


def _is_of_its_rule(gate: GateResult) -> str:
    return f"rule = {quote_text(gate.rule)}" if gate.rule else "rule is null"


def _past_the_limit(database: Database, gate: GateResult, limits: dict[str, Any]) -> list[Place]:
    if not (segment := limits.get("by")):
        return []

    def limit(name: str) -> str:
        return "null" if limits.get(name) is None else repr(float(limits[name]))

    values = f"""
        from tallies
        where segment = {quote_text(segment)} and rows > 0 and rows >= coalesce({limit("skip_below")}, 0)
            and {_is_of_its_rule(gate)}"""
    if gate.metric:
        query = f"""
            select own.value from ({values}) own join metrics
                on own.segment = metrics.segment and own.value is not distinct from metrics.value
            where lower(metric) = lower({quote_text(gate.metric)})
                and (figure is null or figure < {limit("min")} or figure > {limit("max")})
            order by figure {"asc" if limits.get("max") is None else "desc"} nulls first, own.value"""
    else:
        query = f"""
            select value from ({values})
            where pass_rate < {limit("min_pass_rate")} or failed > {limit("max_failures")} or rows < {limit("min_rows")}
            order by pass_rate, value"""
    return [Place(segment, row["value"]) for row in database.rows(f"{query} limit {_VALUES_A_GATE}")]


def _dropped(comparison: Comparison | None, gate: GateResult, limits: dict[str, Any]) -> list[Place]:
    if comparison is None or limits.get("max_drop") is None:
        return []
    changes = [change for change in comparison.segments if change.name == gate.rule]
    if segment := limits.get("by"):
        smallest = limits.get("skip_below") or 0
        changes = [each for each in changes if each.segment == segment and each.new_rows >= smallest]
        changes = [each for each in changes if (each.difference or 0) < -limits["max_drop"]]
        changes = [each for each in changes if each.verdict == "worse" or not limits.get("significant")]
    else:
        changes = [each for each in changes if each.stands_out][:1]
    return [Place(change.segment, change.value) for change in changes]
