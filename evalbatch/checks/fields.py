"""`fields`: an object against the expected one, leaf by leaf, with partial credit."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import polars as pl
from pydantic import Field, model_validator

from evalbatch.checks.base.check import ReadAs, Rows, Target
from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import differing
from evalbatch.checks.base.result import Problem, Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.options import ONE_OR_MORE, Column, JsonPath, RowNumber, RowValue, problem_at
from evalbatch.values import exact
from evalbatch.values.column import Kind
from evalbatch.values.difference import ABSENT, Comparer, Difference, Place, with_normal_keys
from evalbatch.values.paths import parse_path, spell_place
from evalbatch.values.series import marked
from evalbatch.words import first_few

Paths = Annotated[list[JsonPath], *ONE_OR_MORE]
LEAVES = pl.List(pl.Struct({"field": pl.String, "right": pl.Boolean}))


class Leaf(NamedTuple):
    place: Place
    difference: Difference | None


class Fields(ValueCheck):
    """The share of the object's leaves that are right reaches `min`."""

    name = "fields"
    reading = ReadAs.DOCUMENT
    accepts = (Kind.OBJECT,)

    value: RowValue
    unordered: Paths = Field(default_factory=list)
    ignore: Paths = Field(default_factory=list)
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

    @cached_property
    def _paths(self) -> dict[str, Any]:
        return {"unordered": list(map(parse_path, self.unordered)), "ignored": list(map(parse_path, self.ignore))}

    def _expected(self, rows: Rows, places: pl.Series) -> list[Any]:
        if not isinstance(self.value, Column):
            return [self.value] * len(places)
        return rows.look_up(Target(column=self.value.name), ReadAs.DOCUMENT).found.values.gather(places).to_python()

    def examine(self, inputs: CheckInput) -> Result:
        options = inputs.frame.select("text", tolerance=self.option("tolerance"), least=self.option("min"))
        problems: list[Problem | None] = []
        scores: list[float] = []
        compared: list[list[tuple[Place, bool]]] = []
        for (text, tolerance, least), expected in zip(
            options.iter_rows(), self._expected(inputs.rows, inputs.frame["row"]), strict=True
        ):
            if why := _unusable(expected, tolerance, least):
                problems.append(Problem(f"has no usable expected value: {why}", unevaluable=True))
                scores.append(0.0)
                compared.append([])
                continue
            comparer = Comparer(self.ignore_case, self.trim, tolerance, **self._paths)
            leaves = list(_leaves(comparer, exact.parse(text), expected))
            wrong = [leaf.difference for leaf in leaves if leaf.difference]
            score = (len(leaves) - len(wrong)) / len(leaves) if leaves else 1.0
            problems.append(None if score >= least else _problem(wrong, len(leaves)))
            scores.append(score)
            compared.append([(leaf.place, leaf.difference is None) for leaf in leaves])
        result = inputs.with_scores(inputs.with_problems(problems), pl.Series(scores, dtype=pl.Float64))
        return Result(result.failures, result.scores, _as_frame(inputs.frame["row"], compared))

    def compared_fields(self, rows: Rows, result: Result, applies: pl.Series) -> pl.Series:
        """Rows that were not examined, such as blocked ones, have every expected leaf wrong."""
        examined = _as_frame(applies.arg_true().clear(), []) if result.fields is None else result.fields
        others = (applies & ~marked(examined["row"].unique().sort(), rows.height)).arg_true()
        comparer = Comparer(**self._paths)
        wrong = [
            [(leaf.place, False) for leaf in _leaves(comparer, {}, expected)] if isinstance(expected, dict) else []
            for expected in self._expected(rows, others)
        ]
        lists = pl.concat([examined, _as_frame(others, wrong)]).group_by("row").agg(leaves=pl.struct("field", "right"))
        everyone = applies.to_frame("applies").with_row_index("row")
        return everyone.join(lists, on="row", how="left", maintain_order="left")["leaves"].cast(LEAVES)


def _unusable(expected: Any, tolerance: float, least: float) -> str | None:
    """What is wrong with the options that a row gave."""
    if not isinstance(expected, dict):
        return "it is not an object"
    if not 0 <= least <= 1:
        return "`min` is not a share from 0 to 1"
    return None if 0 <= tolerance < math.inf else "`tolerance` is negative or infinite"


def _leaves(comparer: Comparer, found: Any, expected: Any, place: Place = ()) -> Iterator[Leaf]:
    """Each expected leaf, and each that was not expected and is not null. A list is one leaf."""
    if comparer.ignores(place):
        return
    own, wanted = _members(found), _members(expected)
    if place and not wanted and expected is not ABSENT:
        # An absent field meets an expected null.
        meets_null = expected is None and found is ABSENT
        yield Leaf(place, None if meets_null else comparer.first_difference(found, expected, place))
    elif not isinstance(found, dict) and found is not ABSENT and found is not None:
        yield Leaf(place, Difference(place, found, expected))
    for key in wanted | own:
        yield from _leaves(comparer, own.get(key, ABSENT), wanted.get(key, ABSENT), (*place, key))


def _members(value: Any) -> dict[str, Any]:
    return with_normal_keys(value) if isinstance(value, dict) else {}


def _problem(wrong: list[Difference], leaves: int) -> Problem:
    each = ["{} is {}, expected {}".format(spell_place(one.place), *differing(one)) for one in wrong[:3]]
    first = spell_place(wrong[0].place)
    listed = first_few(each, 3, len(wrong), separator="; ")
    return Problem("has {} of {} fields wrong: {}", len(wrong), leaves, listed, found=first, field=f".{first}")


def _as_frame(rows: pl.Series, compared: list[list[tuple[Place, bool]]]) -> pl.DataFrame:
    entries = [
        (row, spell_place(place), right) for row, leaves in zip(rows, compared, strict=True) for place, right in leaves
    ]
    return pl.DataFrame(entries, {"row": pl.UInt32, "field": pl.String, "right": pl.Boolean}, orient="row")
