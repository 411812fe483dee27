"""The segment values in which a gate with `by` does not hold."""

from typing import Any, NamedTuple

from evalbatch.analysis.comparison.changes import Comparison
from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.written_rules import written_gates
from evalbatch.store.manifest import GateResult, StoredRun
from evalbatch.values.duck import quote_text

_VALUES_A_GATE = 5


class Place(NamedTuple):
    segment: str
    value: str | None


def values_past_the_limit(run: StoredRun, comparison: Comparison | None) -> list[list[Place]]:
    """For each gate, the worst first. Only a broken gate with `by` has any."""
    by_gate = []
    with Database([run]) as database:
        for gate, limits in zip(run.manifest.gates, written_gates(run.manifest), strict=True):
            places = []
            if gate.status in ("failed", "warned") and limits.get("by"):
                places = _past_the_limit(database, gate, limits) + _dropped(comparison, gate, limits)
            by_gate.append(list(dict.fromkeys(places))[:_VALUES_A_GATE])
    return by_gate


def _is_of_its_rule(gate: GateResult) -> str:
    return f"rule = {quote_text(gate.rule)}" if gate.rule else "rule is null"


def _past_the_limit(database: Database, gate: GateResult, limits: dict[str, Any]) -> list[Place]:
    segment = limits["by"]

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
    if comparison is None or gate.metric or limits.get("max_drop") is None:
        return []
    return [
        Place(change.segment, change.value)
        for change in comparison.segments
        if (change.name, change.segment) == (gate.rule, limits["by"])
        and change.new_rows >= (limits.get("skip_below") or 0)
        and (change.difference or 0) < -limits["max_drop"]
        and (change.verdict == "worse" or not limits.get("significant"))
    ]
