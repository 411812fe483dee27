"""Checks of one value: they get the rows that have it, beside their per-row options, and name the faults."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self

import polars as pl
from pydantic import model_validator

from evalbatch.checks.base import FAULTS, Check, Faults, Reading, Rows, Sight, Target, first_faults
from evalbatch.checks.options import Column, PerRow, RowCount
from evalbatch.values import exact
from evalbatch.values.column import KIND, KIND_NAMES, TEXT, Kind, Values, filtered, masked
from evalbatch.values.decode import elements

_SHOWN_CHARACTERS = 60


def shown(text: pl.Expr = TEXT, kind: pl.Expr = KIND) -> pl.Expr:
    """A value as a reason quotes it."""
    short = (
        pl.when(text.str.len_chars() > _SHOWN_CHARACTERS).then(text.str.head(_SHOWN_CHARACTERS) + "…").otherwise(text)
    )
    return pl.when((kind == Kind.STRING) | (kind == Kind.CELL)).then(pl.format('"{}"', short)).otherwise(short)


def quoted(text: pl.Expr) -> pl.Expr:
    return shown(text, pl.lit(Kind.STRING))


def clipped(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"


@dataclass(frozen=True)
class Subject:
    """The values to check. `frame` has `row`, `kind`, `text`, and a column for each per-row option."""

    frame: pl.DataFrame
    label: pl.Expr  # what reasons call the value
    is_reply: bool  # the whole reply, and not a field or a column

    def where(self, keep: pl.Expr | pl.Series) -> Self:
        mask = keep if isinstance(keep, pl.Series) else self.frame.select(keep).to_series()
        return replace(self, frame=filtered(self.frame, mask))

    def with_columns(self, **columns: pl.Expr | pl.Series) -> Self:
        return replace(self, frame=self.frame.with_columns(**columns))

    def faults(self, holds: pl.Expr | pl.Series, reason: str, *details: pl.Expr | str, blind: bool = False) -> Faults:
        """The rows where `holds` is not true. Each `{}` of `reason` takes a detail; the label goes first."""
        failed = self.where(~holds.fill_null(False)).frame
        if failed.is_empty():
            return FAULTS.to_frame()
        filled = [
            pl.lit(detail) if isinstance(detail, str) else detail.cast(pl.String).fill_null("?") for detail in details
        ]
        return failed.select("row", reason=pl.format("{} " + reason, self.label, *filled), blind=pl.lit(blind))

    def faults_row_by_row(self, find: Callable[..., str | None], *arguments: pl.Expr) -> Faults:
        """For what no expression can decide: `find(text, *arguments)` gives the reason, or None to pass."""
        columns = self.frame.select(TEXT, *(value.alias(f"${place}") for place, value in enumerate(arguments)))
        reasons = [find(*row) for row in columns.iter_rows()] if self.frame.height else []
        blind = pl.Series([isinstance(reason, Blind) for reason in reasons], dtype=pl.Boolean)
        found = self.with_columns(found=pl.Series([reason and str(reason) for reason in reasons], dtype=pl.String))
        return first_faults(
            *(
                found.where(blind == flag).faults(pl.col("found").is_null(), "{}", pl.col("found"), blind=flag)
                for flag in (True, False)
            )
        )


class Blind(str):
    """A reason that says the check could not be made."""


class ValueCheck(Check):
    reading: ClassVar[Reading] = Reading.TEXT
    accepts: ClassVar[tuple[int, ...] | None] = (Kind.STRING,)

    @abstractmethod
    def examine(self, subject: Subject) -> Faults:
        """The faults among values that are there, and are of a kind that the check accepts."""

    def lanes(self, values: Values) -> dict[str, pl.Series]:
        """The columns of the subject that come from the values. These are shared between rules."""
        return {"text": values.text}

    def sight(self, rows: Rows, target: Target) -> Sight:
        return rows.look(target, self.reading)

    def accepted_kinds(self) -> tuple[int, ...] | None:
        return self.accepts

    def option(self, name: str) -> pl.Expr:
        """An option's value, whether it is fixed or per row."""
        value = getattr(self, name)
        return pl.col(name) if isinstance(value, Column) else pl.lit(value)

    def spelled(self, name: str) -> pl.Expr:
        """A numeric option as it was written."""
        value = getattr(self, name)
        return pl.col(f"{name}_text") if isinstance(value, Column) else pl.lit(exact.dump(value))

    def limits(self) -> pl.Expr:
        """The options `min` and `max`, in words."""
        low, high = getattr(self, "min", None), getattr(self, "max", None)
        if low is None or high is None:
            return (
                pl.format("at least {}", self.spelled("min"))
                if high is None
                else pl.format("at most {}", self.spelled("max"))
            )
        if low == high:
            return pl.format("exactly {}", self.spelled("min"))
        return pl.format("from {} to {}", self.spelled("min"), self.spelled("max"))

    def faults(self, rows: Rows, inherited: Target, active: pl.Series) -> Faults:
        target = self.target(inherited)
        sight = self.sight(rows, target)
        found, values = sight.found, sight.found.values.cells_as_text
        owners = pl.int_range(rows.height, dtype=pl.UInt32, eager=True) if found.rows is None else found.rows

        def spread(by_row: pl.Series) -> pl.Series:
            return by_row if found.rows is None else by_row.gather(found.rows)

        kinds = self.accepted_kinds()
        usable = values.is_kind(*kinds) if kinds else values.kind.is_not_null()
        indexes = {f"$index{depth}": index for depth, index in enumerate(found.indexes)}
        frame = pl.DataFrame({"row": owners, "kind": values.kind, **indexes})
        subject = Subject(frame, _label(target, list(indexes)), is_reply=not (target.field or target.column))
        active, blind = spread(active), []

        if (unusable := active & ~usable).any():
            unseen = subject.with_columns(text=values.text, obstacle=spread(sight.obstacle)).where(unusable)
            blind.append(_why_unseen(unseen, kinds, sight))
        active &= usable
        subject = subject.with_columns(**self.lanes(found.values))
        for name, (column, holds) in self.per_row().items():
            given = rows.column(column.name)
            lanes = _option_lanes(name, given, holds)
            subject = subject.with_columns(**{lane: spread(series) for lane, series in lanes.items()})
            unusable = active & spread(given.is_null() | lanes[name].is_null())
            if unusable.any():
                blind.append(_why_no_option(given, owners.filter(unusable), column, holds))
                active &= ~unusable
        subject = subject.where(active)
        return first_faults(*blind, *([self.examine(subject)] if subject.frame.height else []))


class CountCheck(ValueCheck):
    """Passes when a count is within inclusive limits."""

    min: RowCount | None = 1
    max: RowCount | None = None
    below: RowCount | None = None

    @model_validator(mode="before")
    @classmethod
    def _none_may_be_asked_for(cls, data: Any) -> Any:
        """`max: 0` and `below` lift the default `min` of 1."""
        return {"min": None, **data} if isinstance(data, dict) and (data.get("max") == 0 or "below" in data) else data

    @model_validator(mode="after")
    def _limits_can_be_met(self) -> Self:
        if self.max is not None and self.below is not None:
            raise ValueError("takes `max` or `below`, not both")
        refuse_impossible_limits(self.min, self.below - 1 if isinstance(self.below, int) else self.below or self.max)
        return self

    def limits(self) -> pl.Expr:
        if self.below is None:
            return super().limits()
        return pl.format(
            "{}fewer than {}", pl.lit("") if self.min is None else super().limits() + " and ", self.spelled("below")
        )

    def within(self, count: pl.Expr) -> pl.Expr:
        holds = count.is_not_null()
        if self.min is not None:
            holds &= count >= self.option("min")
        if self.max is not None:
            holds &= count <= self.option("max")
        if self.below is not None:
            holds &= count < self.option("below")
        return holds

    def count_faults(
        self, subject: Subject, count: pl.Expr | pl.Series, one: str, many: str, suffix: pl.Expr | str = ""
    ) -> Faults:
        counted = pl.col("count")
        noun = pl.when(counted == 1).then(pl.lit(one)).otherwise(pl.lit(many))
        return subject.with_columns(count=count).faults(
            self.within(counted), "has {} {}{}, expected {}", counted, noun, suffix, self.limits()
        )


def refuse_impossible_limits(low: Any, high: Any) -> None:
    if low is None and high is None:
        raise ValueError("needs `min`, `max` or both")
    if isinstance(low, int | float) and isinstance(high, int | float) and low > high:
        raise ValueError(f"`min` ({low}) is above `max` ({high}), so nothing could pass")


def _label(target: Target, indexes: list[str]) -> pl.Expr:
    first, *rest = target.label.split("[*]", len(indexes))
    label = pl.lit(first)
    for index, text in zip(indexes, rest, strict=True):
        label += "[" + pl.col(index).cast(pl.String).fill_null("*") + f"]{text}"
    return label


def _why_unseen(unseen: Subject, kinds: tuple[int, ...] | None, sight: Sight) -> Faults:
    expected = " or ".join(KIND_NAMES[kind] for kind in kinds or ())
    depth = len(sight.found.indexes)
    no_elements = pl.col(f"$index{depth - 1}").is_null() if depth else pl.lit(False)
    absent = pl.when(no_elements).then(pl.lit(" has no elements")).otherwise(pl.lit(" is missing"))
    own = (
        pl.when(KIND.is_null())
        .then(unseen.label + absent)
        .otherwise(unseen.label + " is " + described() + f", expected {expected}")
    )
    return unseen.frame.select("row", reason=pl.coalesce("obstacle", own), blind=pl.lit(True))


@cache
def described() -> pl.Expr:
    """A value of the wrong type, with its type where that does not show."""
    return (
        pl.when(KIND == Kind.STRING).then("the text " + shown())
        .when(KIND == Kind.NUMBER).then("the number " + shown())
        .when(KIND == Kind.ARRAY).then(pl.lit("an array"))
        .when(KIND == Kind.OBJECT).then(pl.lit("an object"))
        .otherwise(TEXT)
    )  # fmt: skip


def _why_no_option(given: Values, rows: pl.Series, column: Column, holds: PerRow) -> Faults:
    reason = (
        pl.when(KIND.fill_null(Kind.NULL) == Kind.NULL)
        .then(pl.lit(f"no expected value: {column.name} is null"))
        .otherwise(f"no usable expected value: {column.name} is " + shown() + f", and should be {holds.value}")
    )
    return given.gather(rows).to_frame().select(row=rows, reason=reason, blind=pl.lit(True))


def _option_lanes(name: str, given: Values, holds: PerRow) -> dict[str, pl.Series]:
    """The option's column in the subject, which is null where a row's value is of no use."""
    if holds is PerRow.NUMBER:
        return {name: given.cells_typed.number, f"{name}_text": given.cells_typed.as_key()}
    if holds in (PerRow.TEXT, PerRow.PATTERN):
        text = given.text_of(Kind.STRING, Kind.CELL, Kind.NUMBER)
        return {name: masked(text, text.str.contains(r"\S" if holds is PerRow.TEXT else "(?s).").fill_null(False))}
    return {name: text_lists(given) if holds is PerRow.TEXTS else given.pack()}


def text_lists(given: Values) -> pl.Series:
    """Each value as a list of texts; null if it holds anything else, or a blank that would match everything."""
    typed = given.cells_typed
    # A cell such as ['a', 'b'] was meant as a list, and must not pass for one long phrase.
    broken_list = given.is_kind(Kind.CELL) & given.text.str.contains(r"^\s*\[").fill_null(False)
    single = given.is_kind(Kind.STRING, Kind.CELL, Kind.NUMBER) & ~typed.is_kind(Kind.ARRAY) & ~broken_list
    owners, items = elements(typed)
    texts = pl.concat(
        [
            pl.DataFrame({"row": owners, "text": items.text_of(Kind.STRING, Kind.NUMBER)}),
            given.text.to_frame("text").with_row_index("row").filter(single),
        ]
    )
    lists = texts.group_by("row").agg("text", usable=TEXT.str.contains(r"\S").fill_null(False).all())
    everyone = pl.DataFrame({"listed": single | typed.is_kind(Kind.ARRAY)}).with_row_index("row")
    joined = everyone.join(lists, on="row", how="left", maintain_order="left")
    usable = pl.col("listed") & pl.col("usable").fill_null(True)
    return joined.select(pl.when(usable).then(TEXT.fill_null(pl.lit([], pl.List(pl.String))))).to_series()
