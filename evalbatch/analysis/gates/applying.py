"""Applies gates to scores. Limits are inclusive and compared as fractions, so nothing is lost to rounding."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import polars as pl

from evalbatch.analysis.figures.scores import Scores
from evalbatch.analysis.gates.baselines import Baseline
from evalbatch.analysis.statistics.rates import RATE_COLUMNS, Rate
from evalbatch.analysis.statistics.significance import SIGNIFICANT, holm
from evalbatch.store.manifest import GateResult
from evalbatch.suite.gate import LIMITS, Gate
from evalbatch.text.masking import label_to_mask_later
from evalbatch.words import figure, first_few, percent

_NAMED_VALUES = 5
# A gate with `by` looks at each value. Its rates must also hold over all rows, and its failures among these.
_VALUE, _ALL_ROWS, _UNREADABLE = "value", "all rows", "unreadable rows"
_BASE_COLUMNS = [f"base_{name}" for name in RATE_COLUMNS]

Row = dict[str, Any]


def check_gate(gate: Gate, scores: Scores, baseline: Baseline | None) -> GateResult:
    return (_MetricGate if gate.metric else _RateGate)(gate, scores, baseline).check()


class _GateCheck:
    """What all gates share. A table has a row for each place in which the gate must hold."""

    def __init__(self, gate: Gate, scores: Scores, baseline: Baseline | None) -> None:
        self.gate, self.scores, self.baseline = gate, scores, baseline
        self.rule = gate.rule and scores.own_name(gate.rule)
        self.notes: list[str] = []
        self.drop_unchecked: str | None = None

    def describe(self, row: Row) -> str:
        raise NotImplementedError

    def measured(self, row: Row) -> tuple[float | None, float | None, float | None]:
        """The figure, the limit and the baseline's figure, for the first limit that the place misses, if any."""
        raise NotImplementedError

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

    def lost_values(self) -> str | None:
        """Names those that the baseline had, and in which this run has no row at all."""
        if not (self.baseline and self.gate.by):
            return None
        had = self.baseline.rates(self.rule, self.gate.by)
        lost = had.join(self.scores.rates(None, self.gate.by), "value", "anti", nulls_equal=True).sort("value")
        return f"no rows for {self.named(lost)}, which the baseline had" if lost.height else None

    def note_unchecked_changes(self, table: pl.DataFrame, base_column: str) -> None:
        gate, lacking = self.gate, table.filter(pl.col(base_column).is_null())
        if self.baseline is None:
            self.drop_unchecked = f"no run in the last {gate.against}" if gate.against else "no baseline"
        elif self.baseline.changed:
            self.drop_unchecked = self.baseline.changed
        elif lacking.height == table.height:
            what = f"figure for {gate.metric}" if gate.metric else f"rate for {self.rule or 'whole rows'}"
            where = f" in any of these values of {gate.by}" if gate.by else ""
            self.drop_unchecked = f"the baseline has no {what}{where}"
        elif lacking.height:
            self.notes.append(f"drop not checked: the baseline has no rows for {self.named(lacking)}")

    def decide(self, table: pl.DataFrame, extreme: str) -> GateResult:
        """`table` has the worst places first, and says where the gate `holds`."""

        def placed(row: Row) -> str:
            return f"{self.label(row)}: {self.describe(row)}" if self.gate.by else self.describe(row)

        broken = table.filter(~pl.col("holds"))
        worst = (broken if broken.height else table).row(0, named=True)
        if broken.height:
            named = [placed(row) for row in broken.head(_NAMED_VALUES).iter_rows(named=True)]
            findings = [first_few(named, _NAMED_VALUES, broken.height, separator="; ")]
        else:
            findings = [f"{extreme} is {placed(worst)}" if self.gate.by else placed(worst)]
        holds: bool | None = broken.is_empty()
        measured = self.measured(worst)
        if lost := self.lost_values():
            if self.gate.min_rows and self.gate.skip_below is None:
                findings = [lost] if holds else [lost, *findings]
                holds, measured = False, (0, self.gate.min_rows, None)
            else:
                findings.append(lost)
        if holds and self.gate.limits_change and self.baseline and self.baseline.changed:
            holds = None
        result = self.result(holds, *findings)
        # The last digits of a sum depend on the order of its terms.
        rounded = (None if each is None else float(f"{float(each):.13g}") for each in measured)
        result.figure, result.limit, result.baseline = rounded
        first = broken.head(_NAMED_VALUES).iter_rows(named=True) if self.gate.by else ()
        result.values = [row["value"] for row in first if row.get("place", _VALUE) == _VALUE]
        return result

    def result(self, holds: bool | None, *findings: str) -> GateResult:
        gate, notes = self.gate, list(self.notes)
        if self.drop_unchecked and holds is False and self.baseline and self.baseline.changed:
            notes.append(self.drop_unchecked)
            self.drop_unchecked = None
        elif self.drop_unchecked:
            notes.append(f"{'drop' if gate.max_rise is None else 'change'} not checked: {self.drop_unchecked}")
        notes += self.baseline.notes if self.baseline else []
        name = f"{gate.metric or self.rule or 'whole rows'}: {gate.describe_limits()}"
        result = GateResult(name, "passed", "; ".join([*findings, *notes]), self.rule)
        result.metric, result.drop_unchecked = gate.metric, self.drop_unchecked
        result.baseline_runs = self.baseline.names if self.baseline and gate.against else []
        if not holds:
            result.status = "skipped" if holds is None else "warned" if gate.level == "warn" else "failed"
        return result


class _MetricGate(_GateCheck):
    def check(self) -> GateResult:
        gate, metric = self.gate, str(self.gate.metric)
        table = self.scores.figures(metric, gate.by)
        table = table.join(self.scores.rates(None, gate.by), on="value", nulls_equal=True, maintain_order="left")
        table = self.without_small_values(table)
        if table.is_empty():
            return self.result(False, "no rows to look at")
        table = table.join(self.scores.scarce_columns(metric, gate.by), "value", "left", nulls_equal=True)
        if self.baseline and gate.limits_change:
            table = table.join(self.baseline.figures(metric, gate.by), "value", "left", nulls_equal=True)
        else:
            table = table.with_columns(base_figure=pl.lit(None, pl.Float64))
        if gate.limits_change:
            self.note_unchecked_changes(table, "base_figure")
            has_more_to_check = (gate.min, gate.max) != (None, None) or table["figure"].has_nulls()
            if not (has_more_to_check or table["scarce"].count() or table["base_figure"].count()):
                return self.result(None)

        now, before = pl.col("figure"), pl.col("base_figure")
        rise, drop = _allowed(gate.max_rise), _allowed(gate.max_drop)
        table = table.with_columns(
            meets_min=_at_most(pl.lit(gate.min, pl.Float64), now),
            meets_max=_at_most(now, pl.lit(gate.max, pl.Float64)),
            meets_max_rise=_at_most(now, before + rise),
            meets_max_drop=_at_most(before, now + drop),
            max_rise=rise,
            max_drop=drop,
        ).with_columns(holds=pl.all_horizontal("^meets_.*$") & now.is_not_null() & pl.col("scarce").is_null())
        if gate.min is None and gate.max is None:
            moved = pl.max_horizontal((now - before) / rise, (before - now) / drop).fill_nan(0)
            return self.decide(table.sort(moved, "value", descending=[True, False], nulls_last=True), "nearest")
        has_max = gate.max is not None
        return self.decide(table.sort(now, "value", descending=[has_max, False]), "highest" if has_max else "lowest")

    def describe(self, row: Row) -> str:
        if scarce := row["scarce"]:
            counted = f"only {scarce['values']:,} of {scarce['rows']:,} rows have a value in {scarce['column']}"
            return f"{counted} (if that is as expected, list it in `input.optional`)"
        if row["figure"] is None:
            return "the metric has no figure"
        now, before = row["figure"], row["base_figure"]
        looks_equal = figure(now) in map(figure, (self.gate.min, self.gate.max, before))
        spell = repr if looks_equal and not row["holds"] else figure
        if before is None:
            return spell(now)
        share = f" ({(now - before) / abs(before):+.1%})" if before else ""
        return f"{spell(now)}, was {spell(before)}{share}"

    def measured(self, row: Row) -> tuple[float | None, float | None, float | None]:
        limits = [name for name in ("min", "max", "max_rise", "max_drop") if getattr(self.gate, name) is not None]
        name = next((name for name in limits if not row[f"meets_{name}"]), limits[0])
        return row["figure"], row.get(name, getattr(self.gate, name)), row["base_figure"]


def _allowed(movement: float | str | None) -> pl.Expr:
    """How far a metric may move, in its own unit."""
    if isinstance(movement, str):
        return pl.col("base_figure").abs() * float(movement.removesuffix("%")) / 100
    return pl.lit(movement, pl.Float64)


def _at_most(lower: pl.Expr, upper: pl.Expr) -> pl.Expr:
    """Null counts as true. A sum of floats is off in its last digits, and must not miss a limit that it equals."""
    return ((lower <= upper) | (lower.round_sig_figs(13) <= upper.round_sig_figs(13))).fill_null(True)


class _RateGate(_GateCheck):
    @property
    def only_counts_rows(self) -> bool:
        return (self.gate.min_pass_rate, self.gate.max_failures, self.gate.max_drop) == (None, None, None)

    def check(self) -> GateResult:
        gate = self.gate
        table = self.without_small_values(self.values())
        if table.filter(place=_VALUE).is_empty():
            return self.result(False, "no rows to look at")
        if gate.by and (gate.min_pass_rate is not None or gate.max_drop is not None):
            table = pl.concat([table, self.rates(None, _ALL_ROWS)])

        if gate.max_drop is not None:
            self.note_unchecked_changes(table.filter(place=_VALUE), "base_pass_rate")
            has_other_limits = (gate.min_pass_rate, gate.max_failures, gate.min_rows) != (None, None, None)
            if not (has_other_limits or table["base_pass_rate"].count()):
                return self.result(None)

        table = _with_decisions(table, "meets_limits", lambda row: not self.missed_limit(row))
        table = _with_decisions(table, "dropped", self.has_dropped)
        if gate.significant and self.baseline:
            table = self.without_drops_by_chance(table, self.baseline)
        table = table.with_columns(holds=pl.col("meets_limits") & ~pl.col("dropped"))
        worst_first = "rows" if self.only_counts_rows else "pass_rate"
        return self.decide(table.sort(pl.col("place") == _ALL_ROWS, worst_first, maintain_order=True), "lowest")

    def values(self) -> pl.DataFrame:
        """The rate in each value. For `max_failures`, the unreadable rows are one more."""
        table = self.rates(self.gate.by, _VALUE)
        if self.gate.by and self.gate.max_failures is not None and self.scores.unreadable:
            unreadable = {"passed": 0, "rows": self.scores.unreadable, "pass_rate": 0.0, "place": _UNREADABLE}
            return pl.concat([table, pl.DataFrame([unreadable])], how="diagonal")
        return table

    def rates(self, segment: str | None, place: str) -> pl.DataFrame:
        table = self.scores.rates(self.rule, segment).with_columns(place=pl.lit(place))
        if not (self.baseline and self.gate.limits_change):
            return table.with_columns(**dict.fromkeys(_BASE_COLUMNS))
        before = self.baseline.rates(self.rule, segment)
        return table.join(before, on="value", how="left", nulls_equal=True, maintain_order="left")

    def missed_limit(self, row: Row) -> str | None:
        """The first that the place misses, of the limits that need no baseline."""
        gate, rate, place = self.gate, Rate.of(row), row["place"]
        if place == _VALUE and rate.rows < (gate.min_rows or 0):
            return "min_rows"
        if rate.value is None:  # no judge saw any of its rows, so only their number is known
            return None if self.only_counts_rows else "min_pass_rate"
        if place != _ALL_ROWS and gate.max_failures is not None and rate.failures > gate.max_failures:
            return "max_failures"
        if place != _UNREADABLE and rate.exact < Fraction(str(gate.min_pass_rate or 0)):
            return "min_pass_rate"
        return None

    def measured(self, row: Row) -> tuple[float | None, float | None, float | None]:
        rate, first = Rate.of(row), next(name for name in LIMITS if getattr(self.gate, name) is not None)
        name = self.missed_limit(row) or ("max_drop" if row["dropped"] else first)
        if name == "min_rows" or (name == "max_failures" and rate.value is not None):
            return rate.rows if name == "min_rows" else rate.failures, getattr(self.gate, name), None
        return rate.value, getattr(self.gate, name), Rate.of(row, "base_").value

    def has_dropped(self, row: Row) -> bool:
        before, now = Rate.of(row, "base_"), Rate.of(row)
        if before.value is None or now.value is None:
            return False
        return before.exact - now.exact > Fraction(str(self.gate.max_drop))

    def without_drops_by_chance(self, table: pl.DataFrame, baseline: Baseline) -> pl.DataFrame:
        """With many values some would fall by chance, so each p must allow for their number."""
        in_values, overall = (table.filter("dropped", place=place) for place in (_VALUE, _ALL_ROWS))
        p_values = baseline.p_values(self.rule, self.gate.by, in_values) + baseline.p_values(self.rule, None, overall)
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
