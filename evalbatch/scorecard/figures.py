"""A run's figures as a scorecard holds them."""

from typing import Any

from evalbatch.analysis.comparison.definitions import definition_hashes
from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.figures.scores import Scores, run_scores
from evalbatch.analysis.figures.summary import Summary
from evalbatch.scorecard.file import Card
from evalbatch.store.manifest import StoredRun
from evalbatch.words import NO_VALUE

Row = dict[str, Any]


def card_figures(run: StoredRun, summary: Summary) -> Card:
    whole: Card = {"passed": 0, "failed": 0, "rules": {rule.name: {"passed": 0, "failed": 0} for rule in summary.rules}}
    segments: Card = {}

    def block_of(row: Row) -> Card:
        if row["segment"] is None:
            return whole
        block: Card = segments.setdefault(row["segment"], {}).setdefault(value_key(row["value"]), {})
        return block

    with Database([]) as database:
        scores = run_scores(database, run)
        cases = _cases(database, scores)
    for row in scores.tallies.collect().iter_rows(named=True):
        if row["rule"] is None:
            block_of(row).update(_counts(row))
        else:
            block_of(row).setdefault("rules", {})[row["rule"]] = _counts(row)
    for row in scores.metrics.collect().iter_rows(named=True):
        block_of(row).setdefault("metrics", {})[row["metric"]] = _steady(row["figure"])
    for rule in summary.rules:
        if rule.judge:
            whole["rules"][rule.name] |= {"judged_by": rule.judge.model, "judge_agreement": rule.judge.agreement}

    rules = whole.pop("rules")
    optional = {"segments": segments, "correctors": summary.correctors, "metrics": whole.pop("metrics", {})}
    card = {"overall": whole | {"outcomes": summary.outcomes}, "rules": rules, "cases": cases}
    card["definitions"] = definition_hashes(run.manifest)
    return card | {name: block for name, block in optional.items() if block}


def value_key(value: str | None) -> str:
    """A key must be text. Text that looks like the key for no value gets a backslash."""
    if value is None:
        return NO_VALUE
    return f"\\{value}" if value.lstrip("\\") == NO_VALUE else value


def key_value(key: str) -> str | None:
    if key == NO_VALUE:
        return None
    return key[1:] if key.lstrip("\\") == NO_VALUE else key


def _steady(figure: float | None) -> float | None:
    """The last digits of a sum depend on the order of its terms, and would show in every diff."""
    return None if figure is None else float(f"{figure:.13g}")


def _counts(tally: Row) -> Card:
    counts = {"passed": tally["passed"], "failed": tally["failed"]}
    if tally["effective_rows"] != tally["rows"]:
        counts["effective_rows"] = round(tally["effective_rows"], 3)
    if tally["estimated"]:
        counts["estimated_pass_rate"] = _steady(tally["pass_rate"])
    return counts


def _cases(database: Database, scores: Scores) -> Card:
    """All that pairing needs: each case's counts, and its value of each segment."""

    def counted(segment: str | None) -> list[Row]:
        return database.fetch(f"from {scores.by_case([None, *scores.rules], segment)}").to_dicts()

    cases = {row["case_id"]: _case(row, scores.rules) for row in counted(None)}
    for segment in scores.segments:
        for row in counted(segment):
            case, key = cases[row["case_id"]], value_key(row["value"])
            values = case.setdefault("segments", {})
            if row["rows_0"] == case["runs"]:
                values[segment] = key
            else:  # the case's rows have several values
                values.setdefault(segment, {})[key] = _case(row, scores.rules)
    return cases


def _case(row: Row, rules: list[str]) -> Card:
    case = {"runs": row["rows_0"], "passes": row["passed_0"]}
    for place, rule in enumerate(rules, 1):
        rows, passed = row[f"rows_{place}"], row[f"passed_{place}"]
        for name, count in (("failures", rows - passed), ("not_applicable", case["runs"] - rows)):
            if count:
                case.setdefault(name, {})[rule] = count
    return case
