"""Finds the conditions, alone or in pairs, under which one rule's failures gather.

The best is taken, its rows are set aside, and the search goes on in the rest. So a column that says the same as an
earlier finding, or a part of one, finds nothing more. DuckDB counts, and Polars weighs the counts.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.explain.conditions import FEWEST_FAILURES, Coding, Condition
from evalbatch.analysis.explain.evidence import Weighing

_MOST_FEATURES_IN_PAIRS = 30
_SHARE_TO_PAIR = 0.01


class Lead(NamedTuple):
    numbers: tuple[int, ...]  # of its conditions
    evidence: float
    margin: float  # by how much the evidence passes its bar
    is_needed: bool = True  # a pair is, if it says more than either half


class CodedRows:
    """Rows as codes, and the numbered conditions on them. All features' codes are laid end to end."""

    def __init__(self, codings: list[Coding], values: list[pl.Series]) -> None:
        self.codings = codings
        *self.starts, self.codes = 0, *itertools.accumulate(coding.last + 1 for coding in codings)
        self.conditions = pl.concat(
            coding.stretches().with_columns(pl.col("first", "last") + self.starts[place], feature=place)
            for place, coding in enumerate(codings)
        ).with_row_index("number")
        in_pairs = self.conditions.filter("in_pairs").select("number", code=pl.int_ranges("first", pl.col("last") + 1))
        in_pairs = in_pairs.explode("code")
        numbers = pl.repeat(None, self.codes, dtype=pl.Int64, eager=True).scatter(in_pairs["code"], in_pairs["number"])
        columns: dict[str, pl.Series] = {}
        for place, coding in enumerate(codings):
            codes = coding.codes(values[place]) + self.starts[place]
            columns |= {f"code_{place}": codes, f"number_{place}": numbers.gather(codes)}
        self.table = pl.DataFrame(columns)

    def stretch(self, number: int) -> tuple[int, int, int]:
        """A condition's feature, and its first and last code."""
        return self.conditions.select("feature", "first", "last").row(number)

    def condition(self, number: int) -> Condition:
        place, first, last = self.stretch(number)
        return self.codings[place].condition(first - self.starts[place], last - self.starts[place])

    def meets(self, number: int, or_nearly: bool = False) -> str:
        """SQL. The true edge of a range of numbers lies somewhere in the next bin, which `or_nearly` takes in."""
        place, first, last = self.stretch(number)
        if or_nearly and self.codings[place].feature.kind == "number" and first > self.starts[place]:
            first, last = max(first - 1, self.starts[place] + 1), last + 1
        return f"code_{place} between {first} and {last}"

    def widens(self, lead: Lead, earlier: Lead) -> bool:
        """Whether each is one range, and the first holds the second. No two features share a code."""
        (_, first, last), (_, low, high) = self.stretch(lead.numbers[0]), self.stretch(earlier.numbers[0])
        return len(lead.numbers) == len(earlier.numbers) == 1 and first <= low and high <= last

    def near(self, lead: Lead) -> str:
        return " and ".join(self.meets(number, or_nearly=True) for number in lead.numbers)


class Search:
    def __init__(
        self, database: Database, rows: CodedRows, counts: pl.DataFrame, features: list[int], weighing: Weighing
    ) -> None:
        """`counts` has the counts of each of the rows, and `features` are the places of those to try."""
        self.database, self.rows, self.features, self.weighing = database, rows, features, weighing
        self.counts = weighing.counts
        self._sums = ", ".join(f"sum({name}) as {name}" for name in self.counts)
        table = rows.table.hstack(counts).filter(pl.sum_horizontal(self.counts) > 0)
        database.execute(f"create or replace temp table unexplained as from {database.hold('coded', table)}")
        self.taken: list[Lead] = []
        self._pair_counts: pl.DataFrame | None = None

    def leads(self) -> Iterator[Lead]:
        while self.features and (lead := self._best()):
            # Where failures rise with a number, each wider range would be a finding again.
            if not any(self.rows.widens(lead, earlier) for earlier in self.taken):
                yield lead
            self.set_aside(lead)

    def set_aside(self, lead: Lead) -> None:
        self.taken.append(lead)
        if self._pair_counts is not None:  # to count the few rows that go is quicker than to count the rest again
            gone = self._count_pairs(self.rows.near(lead), 0).rename(lambda name: f"gone_{name}")
            joined = self._pair_counts.join(gone, left_on="key", right_on="gone_key", how="left", maintain_order="left")
            left = ((pl.col(name) - pl.col(f"gone_{name}").fill_null(0)).round(6) for name in self.counts)
            self._pair_counts = joined.select("key", *left)
        self.database.execute(f"delete from unexplained where {self.rows.near(lead)}")

    def _best(self) -> Lead | None:
        whole = self.database.fetch(f"select {self._sums} from unexplained").fill_null(0).row(0, named=True)
        if whole["failed"] < FEWEST_FAILURES or not whole["passed"]:
            return None
        self._whole = {f"whole_{name}": pl.lit(count) for name, count in whole.items()}
        # Values share out one chance by their rows, so a column may have any number of them.
        share = (pl.col("failed") + pl.col("passed")) / (whole["failed"] + whole["passed"])
        self._singles = self._count(self.features).with_columns(cost=pl.coalesce("choices", 1 / share).log())
        singles = self._weighed(self._singles, len(self.features))
        leads = [Lead((row[0],), *row[1:]) for row in singles.head(1).select("number", "evidence", "margin").rows()]

        if self._pair_counts is None:
            # A column of thousands of small values is slow to pair, and each half must be large enough to split.
            large = singles.filter(pl.col("failed") >= _SHARE_TO_PAIR * whole["failed"])
            self._paired = sorted(large["feature"].unique(maintain_order=True).head(_MOST_FEATURES_IN_PAIRS))
            self._pair_counts = self._count_pairs("true", FEWEST_FAILURES)
        key, size = pl.col("key"), self.rows.conditions.height
        # Ranges are paired coarsely, and only the best pair's are then made exact.
        if pair := self._best_pair(self._pair_counts.with_columns(one=key // size, other=key % size)):
            leads.append(self._sharpened(self._sharpened(pair)))
        sure = (lead for lead in leads if lead.margin > 0 and lead.is_needed)
        return max(sure, key=lambda lead: lead.margin, default=None)

    def _count(self, features: list[int], where: str = "true") -> pl.DataFrame:
        """All the conditions, with the counts of those on these features."""
        codes = ", ".join(f"code_{place}" for place in features)
        by_code = self.database.fetch(f"""
            with counts as (
                select code, {self._sums} from (select *, unnest([{codes}]) as code from unexplained where {where})
                group by code)
            select {", ".join(self.counts)} from range(-1, {self.rows.codes}) codes(code) left join counts using (code)
            order by code""")
        before = by_code.fill_null(0).select(pl.all().cum_sum())
        conditions = self.rows.conditions
        counts = before[conditions["last"] + 1] - before[conditions["first"]]
        return conditions.hstack(counts.select(pl.all().round(6)))

    def _count_pairs(self, where: str, fewest_failures: int) -> pl.DataFrame:
        """By a `key` that holds both conditions' numbers, which takes half the time of GROUPING SETS."""
        # A column's values and its ranges are two features, and no pair.
        names = [(coding.feature.dotted, coding.feature.item) for coding in self.rows.codings]
        keys = ", ".join(
            f"number_{one} * {self.rows.conditions.height} + number_{other}"
            for one, other in itertools.combinations(self._paired, 2)
            if names[one] != names[other]
        )
        return self.database.fetch(f"""
            select key::bigint as key, {self._sums}
            from (select unnest([{keys}]) as key, {", ".join(self.counts)} from unexplained where {where})
            where key is not null group by key having sum(failed) >= {fewest_failures} order by key""")

    def _weighed(self, candidates: pl.DataFrame, tries: float) -> pl.DataFrame:
        """The best first. Of equals, the one on the earlier feature stays ahead."""
        return (
            candidates.lazy()
            .filter(pl.col("failed") >= FEWEST_FAILURES)
            .with_columns(**self._whole)
            .with_columns(evidence=self.weighing.evidence("whole_"), bar=self.weighing.bar(tries) + pl.col("cost"))
            .with_columns(margin=(pl.col("evidence") - pl.col("bar")).round(6))
            .sort("margin", descending=True, maintain_order=True)
            .collect()
        )

    def _sharpened(self, pair: Lead) -> Lead:
        """With the best range in the place of its first half, and its halves swapped."""
        loose, held = pair.numbers
        place = self.rows.stretch(loose)[0]
        if self.rows.codings[place].feature.is_ordered:
            within = self._count([place], self.rows.meets(held)).filter(feature=place)
            if best := self._best_pair(within.select(*self.counts, one=held, other="number")):
                return best
        return pair._replace(numbers=(held, loose))

    def _best_pair(self, counts: pl.DataFrame) -> Lead | None:
        """One that comes halfway to its bar may yet pass it, once its ranges are exact."""
        for half in ("one", "other"):
            own = self._singles.select(*self.counts, "cost")[counts[half]]
            counts = counts.hstack(own.select(pl.all().name.prefix(f"{half}_")))
        tries = max(1, math.comb(len(self.features), 2))
        pairs = self._weighed(counts.with_columns(cost=pl.col("one_cost") + pl.col("other_cost")), tries)
        over_halves = pl.min_horizontal(self.weighing.evidence(f"{half}_") for half in ("one", "other"))
        pairs = pairs.filter(pl.col("evidence") > pl.col("bar") / 2).with_columns(over_halves=over_halves)
        for row in pairs.filter(pl.col("over_halves") > pl.col("bar") / 2).head(1).iter_rows(named=True):
            return Lead((row["one"], row["other"]), row["evidence"], row["margin"], row["over_halves"] > row["bar"])
        return None
