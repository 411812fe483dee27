"""A suite's SQL is evaluated one operation at a time, so that each reads its operands as the types that it needs.

A row on which an operation cannot be evaluated has an error in place of a value. The error passes on to every
operation that needs that value, and not past one that does without it, such as the other branch of an `if`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import polars as pl

from evalbatch.values.column import PACKED, Kind, Values
from evalbatch.values.decode import elements
from evalbatch.values.series import all_rows, masked, nulls, repeated

_PAIRS_AT_A_TIME = 500_000


class Outcome(NamedTuple):
    value: pl.Series  # null where there is an error
    error: pl.Series | None = None  # None where no row has one

    def gather(self, rows: pl.Series) -> "Outcome":
        return Outcome(self.value.gather(rows), None if self.error is None else self.error.gather(rows))

    def with_errors(self, errors: Iterable[pl.Series | None]) -> "Outcome":
        """These come before its own."""
        some = [each for each in (*errors, self.error) if each is not None and each.count()]
        if not some:
            return Outcome(self.value)
        error = reduce(pl.Series.fill_null, some)
        return Outcome(masked(self.value, error.is_null()), error)


def failing(value: pl.Series, where: pl.Series, why: str) -> Outcome:
    return Outcome(value).with_errors([masked(repeated(why, len(value)), where)]) if where.any() else Outcome(value)


@dataclass(frozen=True, eq=False)
class Formula:
    names: frozenset[str]  # the columns that it depends on
    run: Callable[["Scope"], Outcome]


@dataclass
class Scope:
    """The rows that are evaluated. Turns, or the items of a list, each belong to a row of an `outer` scope."""

    columns: dict[str, Outcome]
    height: int
    outer: "Scope | None" = None
    owners: pl.Series | None = None
    _done: dict[Formula, Outcome] = field(default_factory=dict)

    def outcome(self, formula: Formula) -> Outcome:
        if formula not in self._done:
            home, rows = self.home_of(formula)
            self._done[formula] = formula.run(self) if rows is None else home.outcome(formula).gather(rows)
        return self._done[formula]

    def home_of(self, formula: Formula) -> tuple["Scope", pl.Series | None]:
        """The outermost scope that has all that the formula needs and, if that is another, each row's place in it."""
        if self.outer is None or self.owners is None or not formula.names.isdisjoint(self.columns):
            return self, None
        home, rows = self.outer.home_of(formula)
        return home, self.owners if rows is None else rows.gather(self.owners)


def column(name: str) -> Formula:
    return Formula(frozenset([name]), lambda scope: scope.columns[name])


def constant(value: pl.Series) -> Formula:
    return Formula(frozenset(), lambda scope: Outcome(value.new_from_index(0, scope.height)))


def combining(work: Callable[..., Outcome], *operands: Formula) -> Formula:
    """`work` takes the operands' outcomes. If none depends on the row, it is done now, and its error is raised."""
    names = frozenset[str]().union(*(each.names for each in operands))
    formula = Formula(names, lambda scope: work(*map(scope.outcome, operands)))
    if names:
        return formula
    value, error = formula.run(Scope({}, 1))
    if error is not None:
        raise ValueError(f"cannot be evaluated: {error[0]}")
    return constant(value)


def applying(work: Callable[..., Outcome], *operands: Formula) -> Formula:
    """`work` takes the operands' values, and needs them all."""

    def on_values(*outcomes: Outcome) -> Outcome:
        return work(*(each.value for each in outcomes)).with_errors(each.error for each in outcomes)

    return combining(on_values, *operands)


def all_true(*conditions: Outcome) -> Outcome:
    value = reduce(pl.Series.__and__, (each.value for each in conditions))
    return _unless_decided(value, conditions)


def any_true(*conditions: Outcome) -> Outcome:
    value = reduce(pl.Series.__or__, (each.value for each in conditions))
    return _unless_decided(value, conditions)


def _unless_decided(value: pl.Series, conditions: Sequence[Outcome]) -> Outcome:
    errors = (masked(each.error, value.is_null()) for each in conditions if each.error is not None)
    return Outcome(value).with_errors(errors)


def either(condition: Outcome, then: Outcome, otherwise: Outcome) -> Outcome:
    """Where the two have different types, each value keeps its own."""
    holds = condition.value.fill_null(False)
    first, second = alike([then.value, otherwise.value])
    errors = [masked(each.error, on) for each, on in ((then, holds), (otherwise, ~holds)) if each.error is not None]
    return Outcome(first.zip_with(holds, second)).with_errors([condition.error, *errors])


def alike(columns: list[pl.Series]) -> list[pl.Series]:
    dtypes = {each.dtype for each in columns if each.null_count() < len(each)} or {columns[0].dtype}
    if len(dtypes) > 1:
        return [Values.of(each).pack() for each in columns]
    [dtype] = dtypes
    return [each if each.dtype == dtype else nulls(len(each), dtype) for each in columns]


def over_items(lists: Formula, variable: str, body: Formula, keeps_items: bool) -> Formula:
    """`list_filter` if it `keeps_items`, and else `list_transform`."""

    def run(scope: Scope) -> Outcome:
        # A conversation is taken apart once, however many of its turns ask.
        home, rows = scope.home_of(lists)
        given = home.outcome(lists)
        counts, items = _items(given.value)
        starts = counts.fill_null(0).cum_sum() - counts
        list_error = given.error
        if rows is not None:
            (counts, list_error), starts = Outcome(counts, list_error).gather(rows), starts.gather(rows)
        asking = pl.DataFrame({"start": starts, "count": counts}).with_row_index("row")
        # Each turn meets every item, so there may be far more pairs than items.
        parts = asking.with_columns(part=pl.col("count").fill_null(0).cast(pl.Int64).cum_sum() // _PAIRS_AT_A_TIME)
        error, owners, results = nulls(scope.height, pl.String), [], []
        for some in parts.partition_by("part") or [asking]:
            places = pl.int_ranges("start", pl.col("start") + pl.col("count"), dtype=pl.UInt32)
            pairs = some.select("row", place=places).explode("place").drop_nulls()
            item = Outcome(items.gather(pairs["place"]))
            found, errors = Scope({variable: item}, pairs.height, scope, pairs["row"]).outcome(body)
            if errors is not None:
                failed = pairs.with_columns(error=errors).drop_nulls().unique("row", keep="first")
                error = error.scatter(failed["row"], failed["error"])
            owners.append(pairs["row"].filter(found) if keeps_items else pairs["row"])
            results.append(item.value.filter(found) if keeps_items else found)
        value = _as_lists(pl.concat(alike(results)), pl.concat(owners), counts.is_not_null())
        return Outcome(value).with_errors([list_error, error])

    return Formula(lists.names | body.names - {variable}, run)


def _items(lists: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The length of each list, and the items of all."""
    if isinstance(lists.dtype, pl.List):
        counts = lists.list.len()
        return counts, lists.filter(counts > 0).explode()
    values = Values.of(lists)
    rows, items = elements(values)
    runs = rows.rle().struct.unnest()
    counts = pl.zeros(len(lists), pl.UInt32, eager=True).scatter(runs["value"], runs["len"])
    return masked(counts, values.is_kind(Kind.ARRAY)), items.pack()


def _as_lists(items: pl.Series, owners: pl.Series, has_list: pl.Series) -> pl.Series:
    is_packed = items.dtype == PACKED
    frame = pl.DataFrame({"row": owners, "item": Values.of(items).to_json().fill_null("null") if is_packed else items})
    everyone = all_rows(len(has_list)).to_frame("row")
    lists = everyone.join(frame.group_by("row").agg("item"), on="row", how="left", maintain_order="left")["item"]
    lists = masked(lists.fill_null(pl.lit([], lists.dtype)), has_list)
    return Values.all_of(Kind.ARRAY, "[" + lists.list.join(",") + "]").pack() if is_packed else lists
