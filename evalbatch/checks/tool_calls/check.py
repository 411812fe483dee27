"""`tool_calls`: which tools the model called, and with what."""

import pathlib
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import polars as pl
from pydantic import Field, WrapValidator, model_validator

from evalbatch.checks.base.check import Lookup, ReadAs, Rows, Target
from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.result import PASSED, Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.checks.schema import FixedSchema, Schema
from evalbatch.checks.tool_calls import conditions
from evalbatch.checks.tool_calls.call_table import (
    AT,
    FAILED,
    NAME,
    NO_TURN,
    NUMBER,
    CallTable,
    has_padded_arguments,
    in_any_order,
    in_lists_of,
    read_expected,
    turns_of,
)
from evalbatch.checks.tool_calls.conditions import fail_on
from evalbatch.checks.tool_calls.matching import ONLY_FAILED, Matching
from evalbatch.checks.tool_calls.schemas import fit_schemas, or_list_of_tools
from evalbatch.options import (
    NOT_EMPTY,
    ONE_OR_MORE,
    OR_COLUMN,
    Column,
    JsonPath,
    PerRow,
    Phrase,
    RowCount,
    RowList,
    RowValue,
    problem_at,
)
from evalbatch.values.column import Kind, Values
from evalbatch.values.paths import Found, Path, parse_path
from evalbatch.values.series import all_rows, masked, nulls, repeated
from evalbatch.values.turns import MESSAGES, TOOL_CALLS

if TYPE_CHECKING:
    RowSchemas = dict[str, Schema] | list[Any] | Column
else:
    _OR_LIST = WrapValidator(or_list_of_tools, json_schema_input_type=dict[str, Any] | list[Any])
    RowSchemas = Annotated[dict[str, FixedSchema], _OR_LIST, OR_COLUMN, PerRow.ANY]

Tools = Annotated[list[Phrase], NOT_EMPTY, *ONE_OR_MORE]

# With these outcomes nobody knows what the model would have called.
_UNANSWERED = ["error", "not_recorded", "blocked"]
_CALLS_FORM = "`calls` is a list of objects, each with a `name` and JSON `arguments`"


def _standard_calls(rows: Rows, target: Target) -> pl.Series | None:
    column = None if target.field or not target.column else rows.as_read(target.column)
    return column if column is not None and column.dtype == TOOL_CALLS else None


def _results_without_calls(rows: Rows, lacks_calls: pl.Series) -> pl.Series:
    """A reason for each row whose conversation shows that a tool was called, and not which."""
    reasons = nulls(rows.height, pl.String)
    if not lacks_calls.any() or (messages := rows.as_read("messages")).dtype != MESSAGES:
        return reasons
    has_results = messages.list.eval(pl.element().struct["role"] == "tool").list.any()
    reason = "the conversation has a tool's result, and no call that can be read"
    return masked(repeated(reason, rows.height), lacks_calls & has_results)


class ToolCalls(ValueCheck):
    """The row's `tool_calls` column fits."""

    name = "tool_calls"
    accepts = (Kind.ARRAY,)
    takes_turns = False

    names: RowList | None = None
    calls: RowValue = None
    mode: Literal["all", "any", "exact", "none"] = "all"
    ordered: bool = False
    extra_arguments: bool = False
    unordered: Annotated[list[JsonPath], *ONE_OR_MORE] = Field(default_factory=list)
    ignore_failed: bool = False
    only: Tools | None = None
    requires: dict[str, Tools] = Field(default_factory=dict)
    max_calls: RowCount | None = None
    max_repeats: RowCount | None = None
    max_failed: RowCount | None = None
    arguments: RowSchemas | None = None

    @model_validator(mode="after")
    def _options_go_together(self) -> Self:
        has_expected = self.names is not None or self.calls is not None
        if self.names is not None and self.calls is not None:
            raise ValueError("takes `names` or `calls`, not both")
        if self.mode == "exact" and not has_expected:
            raise ValueError("`mode: exact` needs `names` or `calls`")
        if self.ordered and not (has_expected and self.mode in ("all", "exact")):
            raise problem_at(("ordered",), "needs `names` or `calls`, and the mode `all` or `exact`")
        if self.extra_arguments and self.calls is None:
            raise problem_at(("extra_arguments",), "goes only with `calls`")
        if self.unordered and self.calls is None and self.max_repeats is None:
            raise problem_at(("unordered",), "goes only with `calls` or `max_repeats`")
        is_fixed = "calls" in self.model_fields_set and not isinstance(self.calls, Column)
        if is_fixed and len(read_expected(Values.from_python([self.calls]))[1]):
            raise problem_at(("calls",), _CALLS_FORM)
        return self

    def gives_score(self) -> bool:
        return self.calls is not None

    def compared_with(self) -> dict[str, Any]:
        listed = self.names if self.calls is None else self.calls
        label = {"none": "forbidden", "any": "expected one of"}.get(self.mode, "expected")
        return {} if listed is None else {label: listed}

    def target(self, inherited: Target) -> Target:
        target = super().target(inherited)
        return target if target.column or self.field else Target(column="tool_calls")

    def files(self) -> list[pathlib.Path]:
        schemas = self.arguments.values() if isinstance(self.arguments, dict) else ()
        return [schema.file for schema in schemas if schema.file]

    def lookup(self, rows: Rows, target: Target) -> Lookup:
        if target.field or not target.column:
            return rows.look_up(target, ReadAs.DOCUMENT)
        why_unknown = rows.look_up(Target(prepare=()), ReadAs.TEXT).missing_reason
        unanswered = (rows.column("outcome").text.is_in(_UNANSWERED) & why_unknown.is_not_null()).arg_true()
        if _standard_calls(rows, target) is None:
            lookup, is_null = rows.look_up(target, ReadAs.DOCUMENT), rows.column(target.column).is_null()
        else:
            is_null = rows.as_read(target.column).is_null()
            if target.column == "tool_calls":
                why_unknown = _results_without_calls(rows, is_null).fill_null(why_unknown)
            # They are read as columns, so all that is needed here is which rows have a list.
            lists = Values.all_of(Kind.ARRAY, masked(repeated("[]", rows.height), ~is_null))
            lookup = Lookup(Found(lists), nulls(rows.height, pl.String))
        # Providers write null, as well as [], beside a reply that called nothing.
        called_nothing = (is_null & why_unknown.is_null()).arg_true()
        values = lookup.found.values.patched(called_nothing, Values.from_python([[]] * len(called_nothing)))
        values = values.patched(unanswered, Values.missing(len(unanswered)))
        return replace(
            lookup,
            found=Found(values),
            missing_reason=masked(why_unknown.fill_null(lookup.missing_reason), values.kind.is_null()),
        )

    def value_columns(self, values: Values) -> dict[str, pl.Series]:
        return {"text": values.text, "at": all_rows(len(values))}

    def evaluate(self, rows: Rows, target: Target, active: pl.Series) -> Result:
        if isinstance(self.arguments, Column) and self._passes_without_calls() and not target.field:
            # A request that offered no tools has no list of them, and needs none if nothing was called.
            lists = self.lookup(rows, target).found.values
            standard = _standard_calls(rows, target)
            is_empty = (
                lists.text.str.contains(r"^\[\s*\]$") if standard is None else standard.list.len().fill_null(0) == 0
            )
            is_silent = lists.is_kind(Kind.ARRAY) & is_empty
            active &= ~(is_silent & rows.column(self.arguments.name).is_null()).fill_null(False)
        return super().evaluate(rows, target, active)

    def examine(self, inputs: CheckInput) -> Result:
        padded = self._is_padded(inputs)
        calls = inputs.rows.shared(("calls", inputs.target, padded), lambda: self._read(inputs, padded))
        every = in_any_order(calls.with_arguments_read, self._unordered) if self._reads_arguments() else calls.frame
        every = every.with_columns(turn=self._turns(inputs, calls)).filter(in_lists_of(inputs.frame))
        nameless = fail_on(inputs, every.filter(NAME.is_null()), "has an entry with no `name`", unevaluable=True)
        inputs, every = conditions.not_yet_failed(inputs, every, nameless)
        made = every if self.only is None else every.filter(conditions.fits_any(every["name"], self.only))
        few_failed = (
            PASSED if self.max_failed is None else conditions.few_failed(inputs, made, self.option("max_failed"))
        )
        if self.ignore_failed:
            every, made = every.filter(~FAILED), made.filter(~FAILED)
        # The comparison with expected calls comes first, since only it gives a score.
        return Result.first_of(
            nameless,
            self._as_expected(inputs, made),
            conditions.preceded(inputs, made, every, self.requires),
            PASSED if self.max_calls is None else conditions.few_calls(inputs, made, self.option("max_calls")),
            PASSED if self.max_repeats is None else conditions.few_repeats(inputs, made, self.option("max_repeats")),
            few_failed,
            fit_schemas(inputs, made, self.arguments),
        )

    def _read(self, inputs: CheckInput, padded: bool) -> CallTable:
        standard = _standard_calls(inputs.rows, inputs.target)
        if standard is None:
            return CallTable.of_json(self.lookup(inputs.rows, inputs.target).found.values, padded)
        return CallTable.of_json(Values.of(standard), padded) if padded else CallTable.of_standard(standard)

    def _turns(self, inputs: CheckInput, calls: CallTable) -> pl.Series | pl.Expr:
        if inputs.target.field or inputs.target.column != "tool_calls":
            return NO_TURN
        return inputs.rows.shared("turns of calls", lambda: turns_of(calls.frame, inputs.rows.as_read("messages")))

    def _is_padded(self, inputs: CheckInput) -> bool:
        """Whether either side has its arguments in a struct, which cannot tell a null one from an absent one."""
        expected = self.calls.name if isinstance(self.calls, Column) else None
        return any(
            has_padded_arguments(inputs.rows.as_read(name).dtype) for name in (inputs.target.column, expected) if name
        )

    @property
    def _unordered(self) -> list[Path]:
        return list(map(parse_path, self.unordered))

    def _reads_arguments(self) -> bool:
        return self.calls is not None or self.max_repeats is not None

    def _passes_without_calls(self) -> bool:
        """Whether the rule only limits the calls, and expects none."""
        limits = (self.requires or None, self.max_calls, self.max_repeats, self.max_failed, self.arguments)
        expects = self.names is not None or self.calls is not None or "mode" in self.model_fields_set
        return not expects and any(limit is not None for limit in limits)

    def _as_expected(self, inputs: CheckInput, made: pl.DataFrame) -> Result:
        if self.calls is not None:
            return self._as_expected_calls(inputs, made)
        if self.names is not None:
            return self._as_expected_names(inputs, made)
        if self.mode == "none":
            return fail_on(inputs, made, "has the forbidden call {}: {}", NUMBER, NAME)
        if self._passes_without_calls():
            return PASSED
        return Result.first_of(
            inputs.require(in_lists_of(made), "has no call, expected one"),
            fail_on(inputs, made.filter(FAILED.all().over("at")), ONLY_FAILED, NUMBER, NAME),
        )

    def _as_expected_names(self, inputs: CheckInput, made: pl.DataFrame) -> Result:
        names = self.option("names").cast(pl.List(pl.String))
        listed = inputs.frame.select("at", name=names)
        wanted = listed.explode("name").drop_nulls().with_columns(number=pl.int_range(1, pl.len() + 1).over("at"))
        wanted = conditions.within_only(wanted, self.only).with_columns(turn=NO_TURN, failed=False)
        if self.mode == "exact" or self.ordered:
            any_arguments = pl.lit(None, pl.String)
            return self._matched(inputs, made.with_columns(key=any_arguments), wanted.with_columns(key=any_arguments))
        hits = conditions.named_by(made, wanted)
        if self.mode == "none":
            return fail_on(inputs, hits, "has the forbidden call {}: {}", NUMBER, NAME)
        if self.mode == "any":
            only_failed, met = FAILED.all().over("at"), in_lists_of(hits)
            lacking = inputs.require(met, "has no call of any of [{}]", names.list.join(", "))
        else:
            only_failed = FAILED.all().over("at", "pattern")
            unmet = wanted.join(
                hits, left_on=["at", "name"], right_on=["at", "pattern"], how="anti", maintain_order="left"
            )
            lacking = fail_on(inputs, unmet, "has no call of {}", NAME, were_made=False)
        return Result.first_of(lacking, fail_on(inputs, hits.filter(only_failed), ONLY_FAILED, NUMBER, NAME))

    def _as_expected_calls(self, inputs: CheckInput, made: pl.DataFrame) -> Result:
        wanted, usable = self._expected_calls(inputs)
        unusable = inputs.require(usable, f"has no usable expected value: {_CALLS_FORM}", unevaluable=True)
        compared = conditions.named_by(made.drop_nulls("problem"), wanted.drop_nulls("key"))
        unreadable = Result.first_of(unusable, conditions.arguments_not_json(inputs, compared))
        inputs, made = conditions.not_yet_failed(inputs, made, unreadable)
        return Result.first_of(unreadable, self._matched(inputs, made, wanted))

    def _expected_calls(self, inputs: CheckInput) -> tuple[pl.DataFrame, pl.Expr]:
        """A row for each expected call of each list, and whether a list's expected calls can all be read."""
        lists, padded = inputs.frame.select("row", "at"), self._is_padded(inputs)
        if isinstance(self.calls, Column):
            given = inputs.rows.look_up(Target(column=self.calls.name), ReadAs.DOCUMENT).found.values
            key = ("expected calls", self.calls, padded)
            expected, broken = inputs.rows.shared(key, lambda: read_expected(given, padded))
            wanted = lists.join(expected.rename({"at": "row"}), on="row", maintain_order="left_right")
            usable = ~pl.col("row").is_in(broken.implode())
        else:
            expected, _ = read_expected(Values.from_python([self.calls]), padded)
            wanted = lists.join(expected.drop("at"), how="cross", maintain_order="left_right")
            usable = AT.is_not_null()
        wanted = in_any_order(wanted.drop_nulls("name"), self._unordered).with_columns(failed=False)
        return conditions.within_only(wanted, self.only), usable

    def _matched(self, inputs: CheckInput, made: pl.DataFrame, wanted: pl.DataFrame) -> Result:
        """Columns prove the lists that plainly have the expected calls, and the rest are matched one by one."""
        doubtful = conditions.in_doubt(inputs.frame["at"], made, wanted, self.mode, self.ordered)
        rest = inputs.where(AT.is_in(doubtful.implode()))
        own, expected = (conditions.by_list(frame, rest.frame["at"]) for frame in (made, wanted))
        unordered = self._unordered
        judged = [
            Matching(own[at], expected[at], self.extra_arguments, unordered).judge(self.mode, self.ordered)
            for at in rest.frame["at"].to_list()
        ]
        result = conditions.with_call_problems(rest, [problem for problem, _ in judged])
        return rest.with_scores(result, pl.Series([score for _, score in judged], dtype=pl.Float64))
