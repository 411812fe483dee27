"""Reads a scorecard back as scores, so that its gates are applied just as a run's are."""

import uuid
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl

from evalbatch.analysis.comparison.definitions import what_hashes_changed
from evalbatch.analysis.comparison.pairing import Pairing
from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.figures.metrics import METRIC_COLUMNS
from evalbatch.analysis.figures.scores import Scores
from evalbatch.analysis.figures.tallies import TALLY_COLUMNS
from evalbatch.analysis.gates.applying import check_gate
from evalbatch.analysis.gates.baselines import Baseline
from evalbatch.analysis.statistics.rates import RATE_COLUMNS, ratio
from evalbatch.scorecard.figures import key_value
from evalbatch.scorecard.file import Card
from evalbatch.store.manifest import GateResult
from evalbatch.suite import Suite
from evalbatch.suite.gate import Gate


def card_gates(suite: Suite, card: Card, before: Card | None) -> list[GateResult]:
    with Database([]) as database:
        scores = _scores(database, card)
        pairings = [Pairing(database, _scores(database, before), scores)] if before else []

        def baseline(gate: Gate) -> Baseline | None:
            if not before or gate.against:  # a scorecard has no runs of earlier days
                return None
            sides = before.get("definitions"), card.get("definitions")  # versions 1 and 2 have none
            changed = sides[0] and sides[1] and what_hashes_changed(sides[0], sides[1], gate.rule, gate.metric)
            return Baseline(pairings, changed=changed or None)

        return [check_gate(gate, scores, baseline(gate)) for gate in suite.gates]


def card_tallies(card: Card) -> Iterator[dict[str, Any]]:
    for segment, value, block in _blocks(card):
        for rule, counts in {None: block, **block["rules"]}.items():
            rows = counts["passed"] + counts["failed"]
            # Version 1 does not say what its repeats are worth, so each case counts once.
            usual_size = max(rows / card["runs"], 1) if card.get("format_version") == 1 else rows
            yield {
                "segment": segment,
                "value": value,
                "rule": rule,
                "passed": counts["passed"],
                "rows": rows,
                "effective_rows": counts.get("effective_rows", usual_size),
                "estimated": "estimated_pass_rate" in counts,
                "pass_rate": counts.get("estimated_pass_rate", ratio(counts["passed"], rows)),
            }


def _blocks(card: Card) -> Iterator[tuple[str | None, str | None, Card]]:
    """The figures for all rows, and for each segment and value."""
    yield None, None, {**card["overall"], "rules": card["rules"], "metrics": card.get("metrics", {})}
    for segment, values in card.get("segments", {}).items():
        for key, block in values.items():
            yield segment, key_value(key), block


def _scores(database: Database, card: Card) -> Scores:
    columns = {name: TALLY_COLUMNS[name] for name in ("segment", "value", "rule", *RATE_COLUMNS)}
    metrics = [
        (metric, segment, value, figure)
        for segment, value, block in _blocks(card)
        for metric, figure in block.get("metrics", {}).items()
    ]
    return Scores(
        rules=list(card["rules"]),
        segments=list(card.get("segments", {})),
        rows=card["overall"]["passed"] + card["overall"]["failed"],
        unreadable=card["overall"]["outcomes"].get("unreadable", 0),
        tallies=pl.LazyFrame(list(card_tallies(card)), columns),
        metrics=pl.LazyFrame(metrics, METRIC_COLUMNS, orient="row"),
        cases_repeat=True,  # so pairing asks for one segment at a time
        case_counts=partial(_case_counts, database, card),
    )


def _case_counts(database: Database, card: Card, rules: Sequence[str | None], segments: Sequence[str]) -> str:
    # Version 1 does not say where a rule did not apply. Such a rule gets no cases, and so goes unpaired.
    unknown = [rule for rule in card["rules"] if not _adds_up(card, rule)]

    def counts(case: Card, rule: str | None) -> tuple[int, int]:
        if rule is None:
            return case["runs"], case["passes"]
        rows = _rows(case, rule)
        return (0, 0) if rule in unknown else (rows, rows - case.get("failures", {}).get(rule, 0))

    rows = [
        (case_id, True, value, *(count for rule in rules for count in counts(own, rule)))
        for case_id, case in card["cases"].items()
        for value, own in (_by_value(case, *segments) if segments else {None: case}).items()
    ]
    columns = {"case_id": pl.String, "readable": pl.Boolean, "value_0": pl.String}
    columns |= {f"{count}_{place}": pl.Int64 for place in range(len(rules)) for count in ("rows", "passed")}
    return database.hold(f"cases_{uuid.uuid4().hex}", pl.DataFrame(rows, columns, orient="row"))


def _rows(case: Card, rule: str) -> int:
    return int(case["runs"] - case.get("not_applicable", {}).get(rule, 0))


def _adds_up(card: Card, rule: str) -> bool:
    counts = card["rules"][rule]
    return bool(sum(_rows(case, rule) for case in card["cases"].values()) == counts["passed"] + counts["failed"])


def _by_value(case: Card, segment: str) -> dict[str | None, Card]:
    values = case.get("segments", {}).get(segment, {})
    return {key_value(key): own for key, own in ({values: case} if isinstance(values, str) else values).items()}
