"""What every check is, and how a suite's `check:` names one."""

import re
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Protocol, Self, TypeVar, get_args

import polars as pl
from pydantic import PlainValidator, ValidationInfo, WithJsonSchema, model_validator

from evalbatch import extensions
from evalbatch.checks.base.result import PASSED, Result
from evalbatch.checks.base.turns import Turns
from evalbatch.errors import SuiteError, choices_hint, nearest_choice
from evalbatch.expressions.formulas import Formula
from evalbatch.options import NOT_EMPTY, ONE_OR_MORE, Column, JsonPath, Options, PerRow, Steps, problem_at
from evalbatch.text.prepare import Step
from evalbatch.values import exact
from evalbatch.values.column import Values
from evalbatch.values.paths import Found
from evalbatch.values.series import nulls, patched
from evalbatch.values.turns import Role
from evalbatch.words import shortened

# Every failure stores what it was compared with, so a long value of the suite's is cut.
_LONGEST_COMPARED = 500


class ReadAs(Enum):
    """How a check reads a whole reply or column. A `field` is always found by parsing."""

    TEXT = auto()  # as it stands
    VALUE = auto()  # a reply or a CSV cell is parsed; any other column has its own type
    DOCUMENT = auto()  # text is parsed, wherever it comes from


@dataclass(frozen=True)
class Target:
    """What a check looks at."""

    field: str | None = None
    column: str | None = None
    prepare: tuple[Step, ...] | None = None
    in_turns: bool = False  # each turn's text stands for the reply

    @property
    def label(self) -> str:
        return self.field or self.column or ("the text" if self.in_turns else "reply")


@dataclass(frozen=True)
class Lookup:
    found: Found
    missing_reason: pl.Series  # by row: why there is nothing to look in (no reply, not JSON), or null


Shared = TypeVar("Shared")


class Rows(Protocol):
    """A batch of rows, as checks see it."""

    height: int

    def column(self, name: str) -> Values: ...
    def as_read(self, name: str) -> pl.Series: ...
    def turns(self, roles: tuple[str, ...]) -> "tuple[Turns, Rows]": ...
    def earlier_turns(self, places: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]: ...
    def shared(self, key: Hashable, make: Callable[[], Shared]) -> Shared: ...
    def as_python(self, places: pl.Series) -> Iterator[dict[str, Any]]: ...
    def look_up(self, target: Target, reading: ReadAs) -> Lookup: ...
    def evaluate(self, formula: Formula, places: pl.Series | None, reply: Values | None) -> pl.DataFrame: ...


Roles = Annotated[list[Role], NOT_EMPTY, *ONE_OR_MORE]
_CHECKS: dict[str, type["Check"]] = {}


class Check(Options):
    """A subclass that has a `name` can be used in a suite. Its fields are its options."""

    name: ClassVar[str]
    is_code: ClassVar[bool] = True
    takes_turns: ClassVar[bool] = True
    goes_row_by_row: ClassVar[bool] = False  # in Python, so that a large input is worth worker processes

    check: str
    field: JsonPath | None = None
    column: str | None = None
    prepare: Steps | None = None
    every_turn: Roles | None = None
    any_turn: Roles | None = None

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        if "name" in vars(cls):
            # A notebook's cell may be run again.
            if (other := _CHECKS.get(cls.name, cls)).__module__ != cls.__module__:
                raise SuiteError(f"The name '{cls.name}' is taken by a check of {other.__module__}. Choose another.")
            _CHECKS[cls.name] = cls

    @abstractmethod
    def evaluate(self, rows: Rows, target: Target, active: pl.Series) -> Result:
        """Check the rows that are `active`."""

    def run(self, rows: Rows, inherited: Target, active: pl.Series) -> Result:
        """What the scorer, or a check that holds this one, calls."""
        target = self.target(inherited)
        if not self.roles:
            return self.with_evidence(self.evaluate(rows, target, active), rows, target)
        turns, turn_rows = rows.turns(self.roles)
        active_turns = active.gather(turns.frame["owner"])
        result = self.evaluate(turn_rows, target, active_turns) if active_turns.any() else PASSED
        return turns.gather(self.with_evidence(result, turn_rows, target), active, every=self.any_turn is None)

    def compared_with(self) -> dict[str, Any]:
        """What a reader needs beside a failure, by a label that says its part: a `Column`, or a fixed value."""
        expected = {"value": "expected", "values": "expected one of"}
        fixed = {label: getattr(self, name) for name, label in expected.items() if name in self.model_fields_set}
        return fixed | {expected.get(name, name): column for name, (column, _) in self.per_row().items()}

    def with_evidence(self, result: Result, rows: Rows, target: Target) -> Result:
        """Adds what was looked at and what it was compared with, so that no reader has to know this check's options."""
        if result.failures.is_empty():
            return result
        return result.with_details(
            column=pl.lit(target.column, pl.String),
            offset=_offsets(result.failures, rows, target),
            compared_with=as_stored(self.compared_with()),
        )

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(self.every_turn or self.any_turn or ())

    @model_validator(mode="after")
    def _turns_are_of_text(self) -> Self:
        if self.every_turn and self.any_turn:
            raise ValueError("takes `every_turn` or `any_turn`, not both. Combine two checks with `all`")
        for check, target in self.leaves(Target()):
            if (self.roles or target.in_turns) and not (check.is_code and check.takes_turns):
                raise ValueError(f"`{check.name}` cannot look at single turns. It can read the whole conversation")
            if target.in_turns and target.column:
                raise ValueError("`every_turn` and `any_turn` look at the conversation, so they cannot have a `column`")
        if self.roles and any(target.in_turns for inner in self.inner_checks() for _, target in inner.leaves(Target())):
            raise ValueError("has `every_turn` or `any_turn` both outside and inside. Keep one")
        return self

    def gives_score(self) -> bool:
        return False

    def applies(self, rows: Rows) -> pl.Series | None:
        """The rows that this check is for, if it is not for all."""
        return None

    def target(self, inherited: Target) -> Target:
        prepare = inherited.prepare if self.prepare is None else tuple(self.prepare)
        in_turns = inherited.in_turns or bool(self.roles)
        return Target(self.field or inherited.field, self.column or inherited.column, prepare, in_turns)

    def inner_checks(self) -> list["Check"]:
        return []

    def leaves(self, inherited: Target) -> Iterator[tuple["Check", Target]]:
        """The checks that look at something, each with what it looks at."""
        if not self.inner_checks():
            yield self, self.target(inherited)
        for inner in self.inner_checks():
            yield from inner.leaves(self.target(inherited))

    def per_row(self) -> dict[str, tuple[Column, PerRow]]:
        """The options that this check takes from the row."""
        return {
            name: (value, _per_row_marker(type(self), name))
            for name in type(self).model_fields
            if isinstance(value := getattr(self, name), Column)
        }

    def columns(self, target: Target) -> list[str]:
        """The columns that this check reads, beside its per-row options."""
        return ["messages"] if target.in_turns else [target.column] if target.column else []

    def fields(self, target: Target) -> list[str]:
        """The paths that this check reads in the JSON, so that one parse can find them all."""
        return [target.field] if target.field else []

    def reads_reply(self, target: Target) -> bool:
        return target.column is None

    def reads_whole_row(self) -> bool:
        """Whether the check may read columns that the suite does not name."""
        return False

    def files(self) -> list[Path]:
        """The files whose content can change a verdict."""
        return []


def as_stored(compared_with: dict[str, Any]) -> pl.Expr:
    """A JSON object in which each label has a `column`, or a `text`."""

    def entry(value: Any) -> dict[str, str]:
        if isinstance(value, Column):
            return {"column": value.name}
        return {"text": shortened(value if isinstance(value, str) else exact.dump(value), _LONGEST_COMPARED)}

    entries = {label: entry(value) for label, value in compared_with.items()}
    return pl.lit(exact.dump(entries) if entries else None, pl.String)


def _offsets(failures: pl.DataFrame, rows: Rows, target: Target) -> pl.Series:
    """Where the prepared text begins in the text as it was logged; null if it is no piece of that."""
    has_place = failures["length"].is_not_null() | failures["field"].is_not_null()
    placed = (has_place & failures["calls"].is_null()).arg_true()
    offsets = nulls(failures.height, pl.UInt32)
    if placed.is_empty():
        return offsets
    whole = replace(target, field=None)
    logged, prepared = (rows.look_up(each, ReadAs.TEXT).found.values for each in (replace(whole, prepare=()), whole))
    if logged is prepared:
        return offsets.scatter(placed, 0)
    texts = (values.text.gather(failures["row"].gather(placed)).to_list() for values in (logged, prepared))
    # From the end, since reasoning comes first and may hold a draft of the answer.
    starts = pl.Series([text.rfind(piece) if piece else -1 for text, piece in zip(*texts, strict=True)])
    return patched(offsets, placed, starts.cast(pl.UInt32, strict=False))


def _per_row_marker(check: type[Check], option: str) -> PerRow:
    field = check.model_fields[option]
    inside_optional = [extra for branch in get_args(field.annotation) for extra in get_args(branch)]
    return next(extra for extra in [*field.metadata, *inside_optional] if isinstance(extra, PerRow))


@cache
def _installed_checks() -> set[type[Check]]:
    """Ours, and those that other packages add. Importing a check makes it known."""
    ours = {name: check for name, check in _CHECKS.items() if check.__module__.startswith("evalbatch.")}
    loaded = [extensions.load(point) for point in extensions.by_name(extensions.CHECKS, ours).values()]
    packages = {getattr(each, "__module__", each.__name__).partition(".")[0] for each in loaded} | {"evalbatch"}
    return {check for check in _CHECKS.values() if check.__module__.partition(".")[0] in packages}


def is_installed(check: Check) -> bool:
    """Whether another process knows it too."""
    return type(check) in _installed_checks()


def all_checks() -> dict[str, type[Check]]:
    _installed_checks()
    return dict(sorted(_CHECKS.items()))


def check_class(data: Any) -> type[Check]:
    if not isinstance(data, dict):
        raise ValueError(f"expected a check such as {{check: json}}, found {data!r}")
    if "check" not in data:
        typo = next((key for key in data if nearest_choice(str(key), ["check"])), None)
        if typo:
            raise problem_at((typo,), f"unknown key '{typo}'. Did you mean 'check'?")
        raise ValueError(f"needs the key 'check'. {choices_hint('', all_checks(), 'checks')}")
    name = str(data["check"])
    if found := all_checks().get(name):
        return found
    hint = choices_hint(name, all_checks(), "checks")
    if re.match(r"(?i)no|never|does|without", name):  # the nearest name would be its very opposite
        hint = "To ban phrases, use `forbids`, with `case_sensitive: true` to mind case. `not` turns any check round."
    raise problem_at(("check",), f"unknown check '{name}'. {hint}")


def _build_check(data: Any, info: ValidationInfo) -> Check:
    return check_class(data).model_validate(data, context=info.context)


AnyCheck = Annotated[Check, PlainValidator(_build_check), WithJsonSchema({"x-check": True})]
