"""`fields`: an object against the expected one, leaf by leaf, with partial credit."""

import math
from dataclasses import replace
from functools import cache, lru_cache
from typing import Annotated, Self

import polars as pl
from pydantic import Field, model_validator

from evalbatch.checks.base.check import ReadAs, Rows
from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import differing
from evalbatch.checks.base.result import Problem, Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.options import ONE_OR_MORE, Column, JsonPath, RowNumber, RowValue, problem_at
from evalbatch.values import exact
from evalbatch.values.column import Kind
from evalbatch.values.decode import Decoded
from evalbatch.values.difference import ABSENT, Comparer, Difference, Place
from evalbatch.values.leaves import Leaf, LeafComparer
from evalbatch.values.paths import parse_path, spell_place
from evalbatch.values.series import all_rows, marked, nulls, patched, repeated
from evalbatch.words import first_few

Paths = Annotated[list[JsonPath], *ONE_OR_MORE]
LEAVES = pl.List(pl.Struct({"field": pl.String, "right": pl.Boolean}))
_spelled = lru_cache(maxsize=1000)(spell_place)
_NO_FIELDS = pl.DataFrame(schema={"row": pl.UInt32, "leaves": LEAVES})


class Fields(ValueCheck):
    """The share of the object's leaves that are right reaches `min`."""

    name = "fields"
    reading = ReadAs.DOCUMENT
    accepts = (Kind.OBJECT,)

    value: RowValue
    unordered: Paths = Field(default_factory=list)
    ignore: Paths = Field(default_factory=list)
    items: bool = False
    tolerance: RowNumber = 0
    min: RowNumber = 1
    ignore_case: bool = False
    trim: bool = False

    @model_validator(mode="after")
    def _options_make_sense(self) -> Self:
        if not isinstance(self.value, Column | dict):
            raise problem_at(("value",), "expected an object, or {column: NAME}")
        if not isinstance(self.min, Column) and not 0 <= self.min <= 1:
            raise problem_at(("min",), "is a share from 0 to 1")
        if not isinstance(self.tolerance, Column) and self.tolerance < 0:
            raise problem_at(("tolerance",), "cannot be negative")
        return self

    def gives_score(self) -> bool:
        return True

    def _comparer(self, tolerance: float = 0) -> LeafComparer:
        unordered, ignored = (list(map(parse_path, paths)) for paths in (self.unordered, self.ignore))
        comparer = Comparer(self.ignore_case, self.trim, tolerance, unordered, ignored, null_is_absent=True)
        return LeafComparer(comparer, self.items)

    def _expected(self, rows: Rows, places: pl.Series) -> pl.Series:
        """As JSON text, and null where it is no object."""
        if not isinstance(self.value, Column):
            return repeated(exact.dump(self.value), len(places))
        given = rows.column(self.value.name).gather(places)
        objects = given.text_of(Kind.OBJECT)
        others = (objects.is_null() & ~given.is_null()).arg_true()
        return patched(objects, others, Decoded(given.text.gather(others)).root.text_of(Kind.OBJECT))

    def examine(self, inputs: CheckInput) -> Result:
        expected, tolerance, least = pl.col("expected"), pl.col("tolerance"), pl.col("least")
        inputs = inputs.with_columns(
            expected=self._expected(inputs.rows, inputs.frame["row"]),
            tolerance=self.option("tolerance"),
            least=self.option("min"),
        )
        why_not = (
            pl.when(expected.is_null()).then(pl.lit("it is not an object"))
            .when(~least.is_between(0, 1)).then(pl.lit("`min` is not a share from 0 to 1"))
            .when((tolerance < 0) | (tolerance == math.inf)).then(pl.lit("`tolerance` is negative or infinite"))
        )  # fmt: skip
        cause = f"{inputs.target.label} has no usable expected value: " + why_not
        unusable = inputs.require(
            why_not.is_null(), "has no usable expected value: {}", why_not, unevaluable=True, cause=cause
        )
        result = self._compare(inputs.where(why_not.is_null()))
        return Result.first_of(unusable, result)

    def _compare(self, inputs: CheckInput) -> Result:
        frame, comparers, outcomes = inputs.frame, cache(self._comparer), _Outcomes()
        numbers = nulls(frame.height, pl.UInt32)
        for rows, leaves in comparers().equal_rows(frame["text"], frame["expected"]):
            numbers = numbers.scatter(rows, outcomes.number(leaves))

        others = inputs.where(numbers.is_null())
        problems: list[Problem | None] = []
        each_number = []
        for text, expected, tolerance, least in others.frame["text", "expected", "tolerance", "least"].iter_rows():
            leaves = comparers(tolerance).leaves(exact.parse(text), exact.parse(expected))
            each_number.append(number := outcomes.number(leaves))
            problems.append(None if outcomes.scores[number] >= least else _problem(leaves))
        numbers = patched(numbers, numbers.is_null().arg_true(), pl.Series(each_number, dtype=pl.UInt32))

        scores = pl.Series(outcomes.scores, dtype=pl.Float64).gather(numbers)
        result = inputs.with_scores(others.with_problems(problems), scores)
        return replace(result, fields=pl.DataFrame({"row": frame["row"], "leaves": outcomes.lists(numbers)}))

    def compared_fields(self, rows: Rows, result: Result, applies: pl.Series) -> pl.Series:
        """By row. Those that were not examined, such as blocked ones, have every expected leaf wrong."""
        examined = _NO_FIELDS if result.fields is None else result.fields
        if not examined["row"].is_first_distinct().all():  # a row has several objects under `[*]`
            examined = (
                examined.explode("leaves").group_by("row", maintain_order=True).agg(pl.col("leaves").drop_nulls())
            )
        if examined.height == rows.height:
            return examined["leaves"]
        others = (applies & ~marked(examined["row"], rows.height)).arg_true()
        comparer, outcomes = self._comparer(), _Outcomes()

        @cache
        def all_wrong(expected: str | None) -> int:
            leaves = comparer.leaves({}, exact.parse(expected or "{}"))
            return outcomes.number([(place, Difference(place, ABSENT, None)) for place, _ in leaves])

        numbers = pl.Series(map(all_wrong, self._expected(rows, others)), dtype=pl.UInt32)
        lists = pl.concat([examined, pl.DataFrame({"row": others, "leaves": outcomes.lists(numbers)})])
        return all_rows(rows.height).to_frame("row").join(lists, on="row", how="left", maintain_order="left")["leaves"]


class _Outcomes:
    """The distinct lists of right and wrong leaves. Rows have few, so each is made into a column once."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[tuple[Place, bool], ...], int] = {}
        self.scores: list[float] = []

    def number(self, leaves: list[Leaf]) -> int:
        outcome = tuple([(place, difference is None) for place, difference in leaves])
        number = self._numbers.setdefault(outcome, len(self.scores))
        if number == len(self.scores):
            self.scores.append(sum(right for _, right in outcome) / len(outcome) if outcome else 1.0)
        return number

    def lists(self, numbers: pl.Series) -> pl.Series:
        name = cache(_field_name)
        entries = [
            (number, name(place), right) for outcome, number in self._numbers.items() for place, right in outcome
        ]
        frame = pl.DataFrame(entries, {"number": pl.UInt32, "field": pl.String, "right": pl.Boolean}, orient="row")
        lists = frame.group_by("number").agg(leaves=pl.struct("field", "right"))
        every = (
            all_rows(len(self.scores)).to_frame("number").join(lists, on="number", how="left", maintain_order="left")
        )
        return every["leaves"].gather(numbers)


def _field_name(place: Place) -> str:
    """The items of a list count as one field, such as `lines[*].sku`."""
    return "".join("[*]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")


def _problem(leaves: list[Leaf]) -> Problem:
    wrong = [difference for _, difference in leaves if difference]
    each = ["{} is {}, expected {}".format(_spelled(one.place), *differing(one)) for one in wrong[:3]]
    first = _spelled(wrong[0].place)
    listed = first_few(each, 3, len(wrong), separator="; ")
    return Problem("has {} of {} fields wrong: {}", len(wrong), len(leaves), listed, found=first, field=f".{first}")
