"""The option `arguments` of `tool_calls`: a JSON Schema for each tool."""

from itertools import product
from typing import Any

import polars as pl

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.result import PASSED, Problem, Result
from evalbatch.checks.schema import Schema, violation
from evalbatch.checks.tool_calls.call_table import in_lists_of
from evalbatch.checks.tool_calls.conditions import NOT_JSON, fits_any, with_call_problems
from evalbatch.checks.tool_calls.matching import CallProblem, NumberedCall, name_fits
from evalbatch.options import Column
from evalbatch.values import exact


def fit_schemas(inputs: CheckInput, made: pl.DataFrame, by_tool: dict[str, Schema] | Column | None) -> Result:
    if by_tool is None:
        return PASSED
    if isinstance(by_tool, Column):
        schemas = pl.col("arguments").struct.field("$text")
    else:
        schemas = pl.lit(exact.dump({name: schema.json for name, schema in by_tool.items()}))
        made = made.filter(fits_any(made["name"], list(by_tool)))
        inputs = inputs.where(in_lists_of(made))
    calls = made.group_by("at").agg(made=pl.struct("name", "arguments", "number", "turn"))
    listed = inputs.frame.select("at").join(calls, on="at", how="left", maintain_order="left")["made"]
    lists = inputs.frame.with_columns(made=listed, schemas=schemas).select("made", "schemas")
    return with_call_problems(inputs, [_schema_problem(*each) for each in lists.iter_rows()])


def _schema_problem(calls: list[dict[str, Any]] | None, schemas: str) -> Problem | None:
    if not isinstance(by_tool := exact.parse_or(schemas, None), dict):
        return Problem("has no usable expected value: `arguments` must map tool names to schemas", unevaluable=True)
    for call, (tool, schema) in product(calls or (), by_tool.items()):
        if not name_fits(call["name"], tool):
            continue
        made = NumberedCall(call["number"], call["name"], None, call["turn"])
        try:
            arguments = exact.parse("{}" if call["arguments"] is None else call["arguments"])
        except exact.NotJson as error:
            return CallProblem(made, NOT_JSON, made.name, error, unevaluable=True)
        if problem := violation(schema if isinstance(schema, str) else exact.dump(schema), arguments):
            template = f"has a call of {{}} that {problem.template}"
            return CallProblem(
                made, template, made.name, *problem.details, field=problem.field, unevaluable=problem.unevaluable
            )
    return None
