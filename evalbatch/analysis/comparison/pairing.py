"""Sets two sets of scores side by side: their rates, and their cases where they share most of them."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import polars as pl

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.figures.scores import Scores
from evalbatch.analysis.statistics.rates import RATE_COLUMNS, Rate
from evalbatch.analysis.statistics.significance import AlikeCases, change_test, count_flips
from evalbatch.store.manifest import Manifest

_LISTED_CASES = 20


class Tested(NamedTuple):
    base: Rate
    new: Rate
    p_value: float | None
    # Counts of cases; None unless the test was paired.
    regressed: int | None = None
    fixed: int | None = None


class _AlikeTable(NamedTuple):
    """A table of each rule's counts on both sides, with the number of `cases` that have them and some `examples`."""

    name: str
    # SQL for a row's segment value, and for whether it has one.
    value: str
    has_value: str = "true"


def ids_are_comparable(base: Manifest, new: Manifest) -> bool:
    """Line 7 of last night's file is not the case on line 7 of tonight's."""
    have_rows = base.keeps("verdicts") and new.keeps("verdicts")
    return have_rows and ((base.has_ids and new.has_ids) or base.has_inputs_of(new))


class Pairing:
    """The cases are joined on first need, and at once reduced to counts of cases that are alike."""

    def __init__(self, database: Database, base: Scores, new: Scores, comparable_ids: bool = True) -> None:
        self.database, self.base, self.new, self.comparable_ids = database, base, new, comparable_ids
        self.segments = [segment for segment in new.segments if segment in base.segments]
        self._rules: list[str | None] = [None, *(rule for rule in new.rules if base.own_name(rule))]
        self._cases_repeat = base.cases_repeat or new.cases_repeat
        self._tables: dict[str | None, str] = {}

    def rates(self, rule: str | None, segment: str | None) -> pl.DataFrame:
        """The new rates, with the base's in columns that start with `base_`. Those are null where it has none."""
        before = self.base.rates(rule, segment).rename({name: f"base_{name}" for name in RATE_COLUMNS})
        return self.new.rates(rule, segment).join(
            before, on="value", how="left", nulls_equal=True, maintain_order="left"
        )

    def overall_rates(self, rule: str | None) -> tuple[Rate, Rate]:
        return self.base.overall_rate(rule), self.new.overall_rate(rule)

    def test(self, rule: str | None, segment: str | None, rates: pl.DataFrame) -> list[Tested]:
        """Tests each of these rows of `rates`."""
        can_pair = rates.height and rule in self._rules and self.paired
        by_value = self._cases(rule, segment, rates["value"]) if can_pair else {}
        tested = []
        for row in rates.iter_rows(named=True):
            base, new = Rate.of(row, "base_"), Rate.of(row)
            # An estimated rate is not the sum of its cases, most of which no judge saw.
            cases = [] if base.estimated or new.estimated else by_value.get(row["value"], [])
            flips = count_flips(cases) if any(each.is_shared for each in cases) else (None, None)
            tested.append(Tested(base, new, change_test(base, new, cases), *flips))
        return tested

    @cached_property
    def overlap(self) -> tuple[int, int]:
        """The cases that both sides have, and the cases of the larger side."""
        if not self.comparable_ids:
            return 0, max(self.base.rows, self.new.rows)
        shared, in_base, in_new = self.database.fetch(f"""
            select coalesce(sum(cases) filter (base_rows_0 > 0 and new_rows_0 > 0), 0)::bigint as shared,
                coalesce(sum(cases) filter (base_rows_0 > 0), 0)::bigint as in_base,
                coalesce(sum(cases) filter (new_rows_0 > 0), 0)::bigint as in_new
            from {self._alike(None).name}""").row(0)
        return shared, max(in_base, in_new) if self._cases_repeat else max(self.base.rows, self.new.rows)

    @property
    def paired(self) -> bool:
        shared, most = self.overlap
        return shared > 0 and shared * 2 >= most

    def flipped_cases(self, rule: str | None) -> tuple[list[str], list[str]]:
        """The first few cases that regressed, and the first few that were fixed."""
        movement = _movement(self._rules.index(rule))
        regressed, fixed = self.database.fetch(f"""
            select min(case_id, {_LISTED_CASES}) filter (movement < 0) as regressed,
                min(case_id, {_LISTED_CASES}) filter (movement > 0) as fixed
            from (select unnest(examples) as case_id, {movement} as movement from {self._alike(None).name})""").row(0)
        return regressed or [], fixed or []

    def _cases(self, rule: str | None, segment: str | None, values: pl.Series) -> dict[str | None, list[AlikeCases]]:
        place, table = self._rules.index(rule), self._alike(segment)
        counts = f"base_rows_{place}, base_passed_{place}, new_rows_{place}, new_passed_{place}"
        rows = self.database.fetch(f"""
            select {table.value} as value, {counts}, sum(cases)::bigint as cases from {table.name}
            where {table.has_value} and (base_rows_{place} > 0 or new_rows_{place} > 0) group by all""")
        wanted = rows.join(values.to_frame(), on="value", how="semi", nulls_equal=True)
        by_value = defaultdict(list)
        for value, *alike in wanted.sort(wanted.columns).iter_rows():
            by_value[value].append(AlikeCases(*alike))
        return by_value

    def _alike(self, segment: str | None) -> _AlikeTable:
        if self._cases_repeat:
            if segment not in self._tables:
                self._tables[segment] = self._join_repeated_cases(segment)
            return _AlikeTable(self._tables[segment], "value")
        if segment is None:
            return _AlikeTable(self._single_cases, "null::varchar")
        place = self.segments.index(segment)
        return _AlikeTable(self._single_cases, f"value_{place}", f"stayed_{place}")

    @cached_property
    def _single_cases(self) -> str:
        """Where no case repeats, one join serves every segment, and the rates tell all about the cases it drops."""
        values = [
            f"new.value_{place} as value_{place}, base.readable and new.readable"
            f" and base.value_{place} is not distinct from new.value_{place} as stayed_{place}"
            for place in range(len(self.segments))
        ]
        base, new = (side.case_counts(self._rules_of(side), self.segments) for side in (self.base, self.new))
        return self._count_alike("single_cases", values, f"{base} base join {new} new on base.case_id = new.case_id")

    def _join_repeated_cases(self, segment: str | None) -> str:
        base, new = (side.by_case(self._rules_of(side), segment) for side in (self.base, self.new))
        joined = f"""{base} base full join {new} new
            on base.case_id = new.case_id and base.value is not distinct from new.value"""
        name = f"repeated_cases_{len(self._tables)}"
        return self._count_alike(name, ["coalesce(new.value, base.value) as value"], joined, with_examples=not segment)

    def _rules_of(self, side: Scores) -> list[str | None]:
        return [rule and side.own_name(rule) for rule in self._rules]

    def _count_alike(self, name: str, values: list[str], joined: str, with_examples: bool = True) -> str:
        places = range(len(self._rules))
        counts = [
            f"coalesce({side}.{count}_{place}, 0) as {side}_{count}_{place}"
            for place in places
            for side in ("base", "new")
            for count in ("rows", "passed")
        ]
        name = f"{name}_{id(self)}"  # a run's gates may have several baselines
        moved = ", ".join(f"{_movement(place)} <> 0" for place in places)
        examples = f", min(case_id, {_LISTED_CASES}) filter (true in ({moved})) as examples" if with_examples else ""
        self.database.execute(f"""
            create or replace temp table {name} as
            with pairs as (select new.case_id, {", ".join([*values, *counts])} from {joined})
            select * exclude (case_id), count(*) as cases{examples} from pairs group by all""")
        return name


def _movement(place: int) -> str:
    """SQL for `AlikeCases.movement`."""
    return f"(new_passed_{place} * base_rows_{place} - base_passed_{place} * new_rows_{place})"
