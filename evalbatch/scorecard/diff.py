"""What changed between two scorecards, in words."""

from collections.abc import Iterator

from evalbatch.analysis.gates.applying import spelled_rate
from evalbatch.analysis.statistics.rates import Rate
from evalbatch.scorecard.file import Card
from evalbatch.scorecard.scores import card_tallies
from evalbatch.words import figure, percent, segment_label

_LISTED_CHANGES = 30
_ABSENT = "absent"


def card_changes(previous: Card | None, card: Card) -> list[str]:
    if previous is None:
        return ["This is the first scorecard."]
    lines = list(_rate_changes(previous, card))
    for spell in (_metrics, _correctors, _cases):
        old, new = spell(previous), spell(card)
        lines += [
            f"{name}: {old.get(name, _ABSENT)} → {new.get(name, _ABSENT)}"
            for name in sorted(old | new)
            if old.get(name) != new.get(name)
        ]
    if not lines:
        return ["No score changed since the last scorecard."]
    if (more := len(lines) - _LISTED_CHANGES) > 0:
        lines[_LISTED_CHANGES:] = [f"and {more} more; see the file's diff"]
    return ["Since the last scorecard:", *(f"  {line}" for line in lines)]


def _rate_changes(previous: Card, card: Card) -> Iterator[str]:
    old, new = (
        {(row["segment"], row["value"], row["rule"]): spelled_rate(Rate.of(row)) for row in card_tallies(each)}
        for each in (previous, card)
    )
    for place in sorted(old | new, key=lambda place: [part or "" for part in place]):
        segment, value, rule = place
        # Where a value or a rule came or went, one line says so.
        is_said_elsewhere = segment and rule and not (place in old and place in new)
        if old.get(place) != new.get(place) and not is_said_elsewhere:
            where = f" in {segment_label(segment, value)}" if segment else ""
            yield f"{rule or 'whole rows'}{where}: {old.get(place, _ABSENT)} → {new.get(place, _ABSENT)}"


def _metrics(card: Card) -> dict[str, str]:
    return {f"metric {name}": figure(value) for name, value in card.get("metrics", {}).items()}


def _correctors(card: Card) -> dict[str, str]:
    return {
        f"corrector {name}, {rate.replace('_', ' ')}": percent(block[rate])
        for name, block in card.get("correctors", {}).items()
        for rate in ("correction_rate", "correction_failure_rate")
    }


def _cases(card: Card) -> dict[str, str]:
    return {f"case {name}": f"{case['passes']} of {case['runs']}" for name, case in card["cases"].items()}
