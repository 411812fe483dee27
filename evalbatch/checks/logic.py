"""`all`, `any` and `not`: checks combined into one rule."""

from typing import Annotated, Any

import polars as pl
from pydantic import AfterValidator, BeforeValidator

from evalbatch.checks.base.check import AnyCheck, Check, Rows, Target, as_stored
from evalbatch.checks.base.quoting import clipped
from evalbatch.checks.base.result import Result
from evalbatch.options import NOT_EMPTY, Column
from evalbatch.values.series import marked

_NOTHING = pl.lit(None, pl.String)
_OPPOSITES = {"expected": "forbidden", "expected one of": "forbidden", "forbidden": "expected one of"}


def _code_only(check: Check) -> Check:
    if not check.is_code:
        raise ValueError(f"a `{check.name}` check must be a rule of its own, not part of `all`, `any` or `not`")
    return check


InnerCheck = Annotated[AnyCheck, AfterValidator(_code_only)]


class _Combined(Check):
    def compared_with(self) -> dict[str, Any]:
        """Several checks have no one expected value, so the columns that they take options from go by their names."""
        leaves = self.leaves(Target())
        return {column.name: column for check, _ in leaves for column, _ in check.per_row().values()}

    def with_evidence(self, result: Result, rows: Rows, target: Target) -> Result:
        return result  # the part that failed has added its own


class _Several(_Combined):
    of: Annotated[list[InnerCheck], NOT_EMPTY]

    def inner_checks(self) -> list[Check]:
        return self.of


class All(_Several):
    """Every part passes."""

    name = "all"

    def evaluate(self, rows: Rows, target: Target, active: pl.Series) -> Result:
        return Result.first_of(*(inner.run(rows, target, active) for inner in self.of))


class AnyOf(_Several):
    """At least one part passes."""

    name = "any"

    def evaluate(self, rows: Rows, target: Target, active: pl.Series) -> Result:
        failures = []
        for inner in self.of:
            failures.append(inner.run(rows, target, active).failures)
            active = marked(failures[-1]["row"], rows.height)
        every = pl.concat(failures)
        failed_all = every.filter(active.gather(every["row"])).group_by("row")
        sentences = pl.col("reason", "cause").unique(maintain_order=True).str.join("; and ")
        places = pl.exclude("row", "reason", "cause", "unevaluable").first()
        result = Result(failed_all.agg(sentences, pl.col("unevaluable").any(), places).sort("row"))
        return result.with_details(expected=_NOTHING, compared_with=as_stored(self.compared_with()))


def _only_item(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


class Not(_Combined):
    """The part could look at its value, and did not pass."""

    name = "not"

    of: Annotated[InnerCheck, BeforeValidator(_only_item)]

    def inner_checks(self) -> list[Check]:
        return [self.of]

    def applies(self, rows: Rows) -> pl.Series | None:
        return self.of.applies(rows)

    def compared_with(self) -> dict[str, Any]:
        return {_OPPOSITES.get(label, label): value for label, value in self.of.compared_with().items()}

    def evaluate(self, rows: Rows, target: Target, active: pl.Series) -> Result:
        inner = self.of.run(rows, target, active).failures
        held = (active & ~marked(inner["row"], rows.height)).arg_true().to_frame("row")
        reason = f"{self.of.target(target).label} passes `{_in_words(self.of)}`, and should not"
        [(first, looked_at), *others] = self.leaves(target)
        is_one_value = not (others or "[*]" in looked_at.label or looked_at.in_turns != target.in_turns)
        field = looked_at.field if is_one_value else None
        passing = Result.failing(held, pl.lit(reason), False, field=pl.lit(field))
        result = Result.first_of(Result(inner.filter("unevaluable")), first.with_evidence(passing, rows, looked_at))
        return result.with_details(expected=_NOTHING, compared_with=as_stored(self.compared_with()))


def _in_words(check: Check) -> str:
    if check.inner_checks():
        return f"{check.name}({'; '.join(map(_in_words, check.inner_checks()))})"
    options = [name for name in type(check).model_fields if name in check.model_fields_set - set(Check.model_fields)]
    values = {name: getattr(check, name) for name in options}
    spelled = (
        f"{name}: {f'column {value.name}' if isinstance(value, Column) else clipped(str(value))}"
        for name, value in values.items()
    )
    return f"{check.name} {', '.join(spelled)}".strip()
