"""Applies gates to scores. Limits are inclusive and compared as fractions, so nothing is lost to rounding."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import polars as pl

from evalbatch.analysis.comparison.pairing import Pairing
from evalbatch.analysis.figures.scores import Scores
from evalbatch.analysis.statistics.rates import RATE_COLUMNS, Rate
from evalbatch.analysis.statistics.significance import SIGNIFICANT, holm
from evalbatch.store.manifest import GateResult
from evalbatch.suite.gate import Gate
from evalbatch.text.masking import label_to_mask_later
from evalbatch.words import figure, first_few, percent

_NAMED_VALUES = 5
# A gate with `by` looks at each value. Its rates must also hold over all rows, and its failures among these.
_VALUE, _ALL_ROWS, _UNREADABLE = "value", "all rows", "unreadable rows"
_BASE_COLUMNS = [f"base_{name}" for name in RATE_COLUMNS]

Row = dict[str, Any]


def check_gates(gates: list[Gate], scores: Scores, baseline: Pairing | None) -> list[GateResult]:
    return [
        _MetricGate(gate, scores).check() if gate.metric else _RateGate(gate, scores, baseline).check()
        for gate in gates
    ]


class _GateCheck:
    """What all gates share. A table has a row for each place in which the gate must hold."""

    def __init__(self, gate: Gate, scores: Scores) -> None:
        self.gate, self.scores = gate, scores
        self.rule = gate.rule and scores.own_name(gate.rule)
        self.notes: list[str] = []
        self.drop_unchecked: str | None = None

    def without_small_values(self, table: pl.DataFrame) -> pl.DataFrame:
        is_small = pl.col("rows") < (self.gate.skip_below or 0)
        if (small := table.filter(is_small)).height:
            self.notes.append(f"skipped {self.named(small)}: under {self.gate.skip_below} rows")
        return table.filter(~is_small)

    def label(self, row: Row) -> str:
        place: str = row.get("place", _VALUE)
        return label_to_mask_later(self.gate.by, row["value"]) if place == _VALUE else place

    def named(self, table: pl.DataFrame) -> str:
        labels = [self.label(row) for row in table.head(_NAMED_VALUES).iter_rows(named=True)]
        return first_few(labels, _NAMED_VALUES, table.height)

    def decide(self, table: pl.DataFrame, describe: Callable[[Row], str], extreme: str) -> GateResult:
        """`table` has the worst places first, and says where the gate `holds`."""

        def placed(row: Row) -> str:
            return f"{self.label(row)}: {describe(row)}" if self.gate.by else describe(row)

        broken = table.filter(~pl.col("holds"))
        if broken.is_empty():
            worst = placed(table.row(0, named=True))
            return self.result(True, f"{extreme} is {worst}" if self.gate.by else worst)
        findings = [placed(row) for row in broken.head(_NAMED_VALUES).iter_rows(named=True)]
        return self.result(False, first_few(findings, _NAMED_VALUES, broken.height, separator="; "))

    def result(self, holds: bool | None, *findings: str) -> GateResult:
        gate = self.gate
        name = f"{gate.metric or self.rule or 'whole rows'}: {gate.describe_limits()}"
        result = GateResult(name, "passed", "; ".join([*findings, *self.notes]), self.rule)
        result.metric, result.drop_unchecked = gate.metric, self.drop_unchecked
        if not holds:
            result.status = "skipped" if holds is None else "warned" if gate.level == "warn" else "failed"
        return result


class _MetricGate(_GateCheck):
    def check(self) -> GateResult:
        gate = self.gate
        table = self.scores.figures(str(gate.metric), gate.by)
        table = table.join(self.scores.rates(None, gate.by), on="value", nulls_equal=True, maintain_order="left")
        table = self.without_small_values(table)
        if table.is_empty():
            return self.result(False, "no rows to look at")
        # A sum of floats is off in its last digits, and must not miss a limit that it equals.
        rounded = pl.col("figure").round_sig_figs(13)
        lowest = float("-inf") if gate.min is None else gate.min
        highest = float("inf") if gate.max is None else gate.max
        holds = pl.col("figure").is_between(lowest, highest) | rounded.is_between(lowest, highest)
        has_max = gate.max is not None
        table = table.with_columns(holds=holds.fill_null(False)).sort("figure", "value", descending=[has_max, False])
        return self.decide(table, self.describe, "highest" if has_max else "lowest")

    def describe(self, row: Row) -> str:
        if row["figure"] is None:
            return "the metric has no figure"
        short = figure(row["figure"])
        looks_equal = short in (figure(self.gate.min), figure(self.gate.max))
        return repr(row["figure"]) if looks_equal and not row["holds"] else short


class _RateGate(_GateCheck):
    def __init__(self, gate: Gate, scores: Scores, baseline: Pairing | None) -> None:
        super().__init__(gate, scores)
        self.baseline = baseline if gate.max_drop is not None else None
        self.only_counts_rows = (gate.min_pass_rate, gate.max_failures, gate.max_drop) == (None, None, None)

    def check(self) -> GateResult:
        gate = self.gate
        table = self.without_small_values(self.values())
        if table.filter(place=_VALUE).is_empty():
            return self.result(False, "no rows to look at")
        if gate.by and (gate.min_pass_rate is not None or gate.max_drop is not None):
            table = pl.concat([table, self.rates(None, _ALL_ROWS)])

        if gate.max_drop is not None:
            self.note_unchecked_drops(table.filter(place=_VALUE))
            has_other_limits = (gate.min_pass_rate, gate.max_failures, gate.min_rows) != (None, None, None)
            if not (has_other_limits or table["base_pass_rate"].count()):
                return self.result(None)

        table = _with_decisions(table, "meets_limits", self.meets_limits)
        table = _with_decisions(table, "dropped", self.has_dropped)
        if gate.significant and self.baseline:
            table = self.without_drops_by_chance(table, self.baseline)
        table = table.with_columns(holds=pl.col("meets_limits") & ~pl.col("dropped"))
        table = table.sort(pl.col("place") == _ALL_ROWS, "pass_rate", maintain_order=True)
        return self.decide(table, self.describe, "lowest")

    def values(self) -> pl.DataFrame:
        """The rate in each value. For `max_failures`, the unreadable rows are one more."""
        table = self.rates(self.gate.by, _VALUE)
        if self.gate.by and self.gate.max_failures is not None and self.scores.unreadable:
            unreadable = {"passed": 0, "rows": self.scores.unreadable, "pass_rate": 0.0, "place": _UNREADABLE}
            return pl.concat([table, pl.DataFrame([unreadable])], how="diagonal")
        return table

    def rates(self, segment: str | None, place: str) -> pl.DataFrame:
        if self.baseline:
            table = self.baseline.rates(self.rule, segment)
        else:
            table = self.scores.rates(self.rule, segment).with_columns(**dict.fromkeys(_BASE_COLUMNS))
        return table.with_columns(place=pl.lit(place))

    def note_unchecked_drops(self, table: pl.DataFrame) -> None:
        lacking = table.filter(pl.col("base_pass_rate").is_null())
        if lacking.is_empty():
            return
        if lacking.height < table.height:
            self.notes.append(f"drop not checked: the baseline has no rows for {self.named(lacking)}")
            return
        if self.baseline is None:
            self.drop_unchecked = "no baseline"
        elif self.rule and not self.baseline.base.own_name(self.rule):
            self.drop_unchecked = f"the rule {self.rule} is new since the baseline"
        else:
            where = f" in any of these values of {self.gate.by}" if self.gate.by else ""
            self.drop_unchecked = f"the baseline has no rate for {self.rule or 'whole rows'}{where}"
        self.notes.append(f"drop not checked: {self.drop_unchecked}")

    def meets_limits(self, row: Row) -> bool:
        gate, rate, place = self.gate, Rate.of(row), row["place"]
        if place == _VALUE and rate.rows < (gate.min_rows or 0):
            return False
        if rate.value is None:  # no judge saw any of its rows, so only their number is known
            return self.only_counts_rows
        if place != _ALL_ROWS and gate.max_failures is not None and rate.failures > gate.max_failures:
            return False
        return place == _UNREADABLE or rate.exact >= Fraction(str(gate.min_pass_rate or 0))

    def has_dropped(self, row: Row) -> bool:
        before, now = Rate.of(row, "base_"), Rate.of(row)
        if before.value is None or now.value is None:
            return False
        return before.exact - now.exact > Fraction(str(self.gate.max_drop))

    def without_drops_by_chance(self, table: pl.DataFrame, baseline: Pairing) -> pl.DataFrame:
        """With many values some would fall by chance, so each p must allow for their number."""
        in_values, overall = (table.filter("dropped", place=place) for place in (_VALUE, _ALL_ROWS))
        tested = baseline.test(self.rule, self.gate.by, in_values) + baseline.test(self.rule, None, overall)
        p_values = [each.p_value or 0.0 for each in tested]
        adjusted = holm(p_values, tests=table["base_pass_rate"].count())
        drops = pl.concat([in_values, overall]).with_columns(
            p_value=pl.Series(p_values, dtype=pl.Float64), adjusted=pl.Series(adjusted, dtype=pl.Float64)
        )
        drops = drops.with_columns(dropped=pl.col("adjusted") < SIGNIFICANT)
        return pl.concat([drops, table.filter(~pl.col("dropped"))], how="diagonal")

    def describe(self, row: Row) -> str:
        gate, rate, before = self.gate, Rate.of(row), Rate.of(row, "base_")
        if self.only_counts_rows:
            return f"{rate.rows:,} rows"
        if rate.value is None:
            return f"the judge's sample has none of its {rate.rows:,} rows; raise `sample`"
        text = spelled_rate(rate)
        if gate.max_failures is not None and row["place"] != _ALL_ROWS:
            text = f"{'about ' * rate.estimated}{rate.failures:,} of {rate.rows:,} failed"
        if before.value is not None:
            text += f", was {spelled_rate(before)}"
        if row.get("p_value") is not None:
            text += f", p = {row['p_value']:.2g}"
            if row["adjusted"] != row["p_value"]:
                text += f" ({row['adjusted']:.2g} allowing for the number of values)"
        return text


def spelled_rate(rate: Rate) -> str:
    counts = f"estimated for {rate.rows:,} rows" if rate.estimated else f"{rate.passed:,} of {rate.rows:,}"
    return f"{percent(rate.value)} ({counts})"


def _with_decisions(table: pl.DataFrame, name: str, decide: Callable[[Row], bool]) -> pl.DataFrame:
    """Adds a column of decisions. Exact fractions are slow, but a million values have few distinct counts."""
    counts = ["place", *RATE_COLUMNS, *(name for name in _BASE_COLUMNS if table[name].count())]
    distinct = table.unique(counts)
    decisions = pl.Series(name, [decide(row) for row in distinct.iter_rows(named=True)], pl.Boolean)
    return table.join(distinct.select(*counts, decisions), on=counts, nulls_equal=True, maintain_order="left")
