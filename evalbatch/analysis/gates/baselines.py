"""What a gate compares with: one earlier run, or the runs of a stretch of time."""

from collections import defaultdict
from dataclasses import dataclass, field

import polars as pl

from evalbatch.analysis.comparison.definitions import other_version, what_changed
from evalbatch.analysis.comparison.pairing import Pairing, ids_are_comparable
from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.figures.scores import Scores, run_scores
from evalbatch.analysis.statistics.rates import RATE_COLUMNS, Rate
from evalbatch.analysis.statistics.significance import nights_test
from evalbatch.store.manifest import StoredRun
from evalbatch.suite.gate import Gate
from evalbatch.words import plural


@dataclass(frozen=True)
class Baseline:
    pairings: list[Pairing]  # of each earlier run with the new one, oldest first
    names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changed: str | None = None  # why its figures measure something else, so that they can pass no gate
    is_stretch: bool = False  # of time, however few runs it holds

    def rates(self, rule: str | None, segment: str | None) -> pl.DataFrame:
        """The runs' counts pooled for each `value`, in columns that start with `base_`."""
        rate, rows = pl.col("pass_rate"), pl.col("rows")
        pooled = self._each_runs_rates(rule, segment).group_by("value", maintain_order=True)
        return pooled.agg(
            pl.sum("passed", "rows", "effective_rows"),
            pl.any("estimated"),
            pass_rate=((rate * rows).sum() / (rows * rate.is_not_null()).sum()).fill_nan(None),
        ).rename({name: f"base_{name}" for name in RATE_COLUMNS})

    def figures(self, metric: str, segment: str | None) -> pl.DataFrame:
        """The runs' median for each `value`, as `base_figure`."""
        figures = pl.concat(pairing.base.figures(metric, segment) for pairing in self.pairings)
        return figures.group_by("value").agg(base_figure=pl.median("figure"))

    def p_values(self, rule: str | None, segment: str | None, rates: pl.DataFrame) -> list[float]:
        """For each of these rows, which have the new rate and the pooled one."""
        if not self.is_stretch:
            return [tested.p_value or 0.0 for tested in self.pairings[0].test(rule, segment, rates)]
        earlier = self._each_runs_rates(rule, segment).drop_nulls("pass_rate")
        nights = defaultdict(list)
        for row in earlier.join(rates, "value", "semi", nulls_equal=True, maintain_order="left").iter_rows(named=True):
            nights[row["value"]].append(Rate.of(row))
        return [nights_test(nights[row["value"]], Rate.of(row)) for row in rates.iter_rows(named=True)]

    def _each_runs_rates(self, rule: str | None, segment: str | None) -> pl.DataFrame:
        return pl.concat(pairing.base.rates(rule, segment) for pairing in self.pairings)


class Baselines:
    """Those of one run's gates, which share the work of pairing it with an earlier run."""

    def __init__(self, database: Database, run: StoredRun) -> None:
        self.database, self.run = database, run
        self.scores: Scores = run_scores(database, run)
        self._pairings: dict[int, Pairing] = {}

    def of(self, gate: Gate, earlier: list[StoredRun]) -> Baseline | None:
        """Of the runs that define the gate's rule or metric as this one does, or else of them all."""
        if not earlier or not (gate.needs_baseline or gate.by):
            return None
        changes = [what_changed(each.manifest, self.run.manifest, gate.rule, gate.metric) for each in earlier]
        alike = [each for each, change in zip(earlier, changes, strict=True) if not change]
        used, notes = alike or earlier, []
        if gate.against:
            notes.append(f"against {plural(len(used), 'run')}: {_listed([each.name for each in used])}")
            if len(used) < len(earlier):
                notes.append(f"left out {plural(len(earlier) - len(used), 'run')} with another definition")
        if gate.limits_change:
            notes += filter(None, dict.fromkeys(other_version(each.manifest, self.run.manifest) for each in used))
        pairings = [self._pairing(each) for each in used]
        changed = None if alike else changes[-1]
        return Baseline(pairings, [each.name for each in used], notes, changed, is_stretch=bool(gate.against))

    def _pairing(self, base: StoredRun) -> Pairing:
        if id(base) not in self._pairings:
            comparable = ids_are_comparable(base.manifest, self.run.manifest)
            self._pairings[id(base)] = Pairing(self.database, run_scores(self.database, base), self.scores, comparable)
        return self._pairings[id(base)]


def _listed(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 7 else f"{names[0]} to {names[-1]}"
