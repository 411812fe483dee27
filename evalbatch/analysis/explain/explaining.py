"""Chooses what to search, from what is asked and what the runs still hold."""

from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.explain.conditions import FEWEST_FAILURES
from evalbatch.analysis.explain.findings import Explanation, Finding, Place, Side, finding_of
from evalbatch.analysis.explain.in_rows import RowSearch
from evalbatch.analysis.explain.in_tallies import places_in_tallies
from evalbatch.analysis.explain.phrases import new_phrases
from evalbatch.store.manifest import StoredRun
from evalbatch.text.masking import Masker
from evalbatch.words import first_few, plural

_MOST_FINDINGS = 10
_MOST_RULES = 20


def explain(
    run: StoredRun,
    rule: str | None,
    baseline: StoredRun | None,
    masker: Masker,
    *,
    most: int = _MOST_FINDINGS,
    phrases: bool = True,
    only_segments: bool = False,
) -> Explanation:
    """A `rule` that is asked for also answers for the rows in which it was blocked."""
    with Database([]) as database:
        new, base = Side(database, run), Side(database, baseline) if baseline else None
        sides = [side for side in (new, base) if side]
        rules, gaps = _rules_to_search(new, base, rule)
        segments, searched = run.manifest.segments, list(run.manifest.segments)
        if without_rows := [side.run for side in sides if not side.manifest.keeps("verdicts")]:
            gaps.append(f"{without_rows[0].lacks('rows')} Only single values of the segments were searched.")
            places = _distinct(places_in_tallies(new, base, rules, segments, with_blocked=bool(rule)))[:most]
        else:
            search = RowSearch(new, base, rules, bool(rule), masker)
            columns = [each for each in _columns_to_search(new, base) if each in segments.values() or not only_segments]
            places = search.places(columns, list(segments.values()), most, only_segments)
            searched = search.searched
            gaps += _not_stored(run, baseline)
        wordings = []
        if base and phrases:
            lacking = [side.run for side in sides if not side.manifest.keeps("all")]
            gaps += [f"{each.lacks('replies of passing rows')} Phrases were not searched." for each in lacking[:1]]
            wordings = [] if lacking else new_phrases(new, base, masker)
        return Explanation(
            run=run.name,
            baseline=str(baseline.path) if baseline else None,
            failed=new.tally(rule)["failed"] if new.has(rule) else 0,
            findings=_findings(places, new, base, segments, masker),
            phrases=wordings,
            searched=searched,
            not_searched=gaps,
        )


def in_segments(
    run: StoredRun, segments: dict[str, str], masker: Masker, most: int, tallies: pl.DataFrame | None = None
) -> list[Finding]:
    """The search on these segments alone. `tallies` are theirs, if they are not the stored ones."""
    with Database([]) as database:
        new = Side(database, run)
        if tallies is not None:
            new.tallies = database.hold("counted_again", tallies)
        rules: list[str | None] = [rule.name for rule in run.manifest.rules if _can_be_searched(new, rule.name, False)]
        places = places_in_tallies(new, None, rules, segments, with_blocked=False)
        # Where a rule stands out in two segments, only the rows tell whether those are one finding, two or a pair.
        columns_of = defaultdict(set)
        for place in places:
            columns_of[place.rule].add(place.conditions[0].feature.column)
        leading = list(columns_of)[:most]
        if run.manifest.keeps("verdicts") and any(len(columns_of[rule]) > 1 for rule in leading):
            columns = [column for column in segments.values() if any(column in columns_of[rule] for rule in leading)]
            places = RowSearch(new, None, leading, False, masker).places(columns, columns, most, as_values=True)
        return _findings(_distinct(places)[:most], new, None, segments, masker)


def _rules_to_search(new: Side, base: Side | None, asked: str | None) -> tuple[list[str | None], list[str]]:
    """The rules, and a sentence for each thing that the search leaves out."""
    names = [asked] if asked else [rule.name for rule in new.manifest.rules]
    names = [name for name in names if _can_be_searched(new, name, with_blocked=bool(asked))]

    def added_failures(name: str) -> float:
        now, before = new.tally(name), base.tally(name) if base and base.has(name) else None
        usual = before["wrong"] / before["rows"] if before and before["rows"] else 0
        return float(now["wrong"] - usual * now["rows"])

    chosen = set(sorted(names, key=added_failures, reverse=True)[:_MOST_RULES])
    gaps = []
    if left_out := [name for name in names if name not in chosen]:
        gaps.append(f"Only {_MOST_RULES} rules were searched. Ask with --rule for {first_few(left_out, 5)}.")
    if unknown := [name for name in names if base and not base.has(name)]:
        gaps.append(f"The baseline lacks {first_few(unknown, 5)}, so what was always bad there is not passed over.")
    rules: list[str | None] = [name for name in names if name in chosen]
    # Rules that each fail too seldom to show a place may show one together.
    has_many = not asked and len(new.manifest.rules) > 1 and not new.manifest.samples()
    return [*rules, None] if has_many and _can_be_searched(new, None, True) else rules, gaps


def _can_be_searched(side: Side, rule: str | None, with_blocked: bool) -> bool:
    if not side.has(rule):  # a run with no rows has no tallies
        return False
    tally = side.tally(rule)
    return bool(tally["passed"] and tally["failed"] - (0 if with_blocked else tally["blocked"]) >= FEWEST_FAILURES)


def _columns_to_search(new: Side, base: Side | None) -> list[str]:
    # Where `store` emptied a column in the passing rows, having a value follows from the verdict.
    left_out = {column for side in (new, base) if side for column in side.manifest.only_in_failing_rows}
    left_out |= {"source_file"} if base else set()  # every night's files are new
    if base and not base.manifest.keeps("failures"):  # in a column that it dropped, every value would look new
        left_out |= new.features.types.keys() - base.features.types.keys()
    return [
        column
        for column in new.suspects.columns()
        if column not in left_out and "BLOB" not in new.features.types.get(column, "BLOB")
    ]


def _not_stored(run: StoredRun, baseline: StoredRun | None) -> Iterator[str]:
    manifest, source = run.manifest, run.manifest.suite.get("input") or {}
    if lowered := [each for each in (run, baseline) if each and not each.manifest.keeps("failures")]:
        yield f"{lowered[0].lacks('input columns but the segments and `input.keep`')} Others were not searched."
    elif source.get("keep") is not None or source.get("format", "table") not in ("table", "messages"):
        yield "Of the records' own keys, the run stores only those that the suite names. `input.keep` adds others."
    if emptied := [column for column in manifest.only_in_failing_rows if column in manifest.show.values()]:
        yield f"{run.lacks(f'{first_few(emptied, 5)} for passing rows')} Those were not searched."
    for outcome in ("unreadable", "missing"):
        if rows := manifest.outcomes.get(outcome):
            yield f"The search leaves out {plural(rows, f'{outcome} row')}."


def _distinct(places: list[Place]) -> list[Place]:
    """Values of two segments that have the very same counts are taken to be the same rows."""
    first: dict[tuple[str | None, int, int], Place] = {}
    kept = []
    for place in places:
        twin = first.setdefault((place.rule, place.rows, place.failed), place)
        if twin.conditions[0].feature == place.conditions[0].feature:
            kept.append(place)
    return kept


def _findings(
    places: list[Place], side: Side, base: Side | None, segments: dict[str, str], masker: Masker
) -> list[Finding]:
    return [finding for place in places if (finding := finding_of(place, side, base, segments, masker))]
