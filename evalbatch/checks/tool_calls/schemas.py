"""The option `arguments` of `tool_calls`: a JSON Schema for each tool, or a provider's list of tools."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import polars as pl

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.result import PASSED, Problem, Result
from evalbatch.checks.schema import Schema, validator_for, violation
from evalbatch.checks.tool_calls.call_table import in_lists_of
from evalbatch.checks.tool_calls.conditions import NOT_JSON, fits_any, with_call_problems
from evalbatch.checks.tool_calls.matching import CallProblem, NumberedCall, name_fits
from evalbatch.options import Column
from evalbatch.values import exact

_FORM = "`arguments` must map tool names to schemas, or be a list of tools that each have a name"
# Providers put a tool, or several, under one of these keys.
_HOLDERS = ("tools", "toolConfig", "function", "custom", "toolSpec", "functionDeclarations", "function_declarations")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


class _Tools(NamedTuple):
    schemas: dict[str, str | None]  # as JSON; None for a tool that takes anything, even text that is not JSON
    is_complete: bool  # whether these are all the tools that were offered. Otherwise the names may be globs

    def schemas_of(self, name: str) -> list[str]:
        if self.is_complete:
            return [schema] if (schema := self.schemas[name]) else []
        return [schema for pattern, schema in self.schemas.items() if schema and name_fits(name, pattern)]


@lru_cache(maxsize=256)
def _read_tools(text: str) -> _Tools | None:
    given = exact.parse_or(text, None)
    is_list = isinstance(given, list)
    if isinstance(given, dict):
        is_list = "toolConfig" in given or any(isinstance(given.get(key), list) for key in _HOLDERS)
        if not is_list:
            return _Tools(
                {name: each if isinstance(each, str) else exact.dump(each) for name, each in given.items()}, False
            )
    offered = dict(_offered(given))
    return _Tools(offered, is_complete=True) if is_list and "" not in offered else None


def _offered(tool: Any) -> Iterator[tuple[str, str | None]]:
    """The name and the schema of each tool, in any provider's spelling. What is no tool has an empty name."""
    tool = exact.parse_or(tool, tool) if isinstance(tool, str) else tool
    if isinstance(tool, list):
        yield from (each for inner in tool for each in _offered(inner))
        return
    if not isinstance(tool, dict):
        yield tool if isinstance(tool, str) else "", None
        return
    tool = {key: value for key, value in tool.items() if value is not None}
    if held := [tool[key] for key in (*_HOLDERS, "allowed_tools") if key in tool]:
        yield from _offered(held)
    elif isinstance(name := tool.get("name"), str):
        schema = next((tool[key] for key in _SCHEMA_KEYS if key in tool), None)
        schema = exact.parse_or(schema, schema) if isinstance(schema, str) else schema
        if isinstance(schema, dict) and len(schema) == 1:
            schema = schema.get("json", schema)  # Bedrock's
        yield name, None if schema is None else exact.dump(_as_json_schema(schema))
    elif isinstance(kind := tool.get("type"), str):
        # A provider's own tool has no name, and its calls go by its type, less the version.
        yield "" if kind == "function" else re.sub(r"(_use)?(_preview)?(_[\d_]+)?$", "", kind), None
    else:
        yield from ((re.sub("[A-Z]", r"_\g<0>", key).lower(), None) for key in tool)  # as Gemini's `codeExecution`


def _as_json_schema(schema: Any) -> Any:
    """Gemini writes OpenAPI's dialect, with types in capitals, and its SDK saves snake case and many nulls."""
    if isinstance(schema, list):
        return list(map(_as_json_schema, schema))
    if not isinstance(schema, dict):
        return schema
    standard: dict[str, Any] = {}
    for written, value in schema.items():
        key = re.sub(r"_([a-z]?)", lambda match: match[1].upper(), written)
        if key in ("properties", "$defs") and isinstance(value, dict):
            value = {name: _as_json_schema(each) for name, each in value.items() if each is not None}
        elif key in ("items", "anyOf"):
            value = _as_json_schema(value)
        elif key == "type" and isinstance(value, str):
            value = value.lower()
        elif key.startswith(("min", "max")) and isinstance(value, str) and value.isdecimal():
            value = int(value)
        if value is not None or key == "const":
            standard[key] = value
    return {"anyOf": [standard, {"type": "null"}]} if standard.get("nullable") is True else standard


def or_list_of_tools(value: Any, validate: Callable[[Any], Any]) -> Any:
    """The validator of the option, where the suite itself gives it."""
    if not isinstance(value, list):
        return validate(value)
    if (tools := _read_tools(exact.dump(value))) is None:
        raise ValueError(_FORM)
    for name, schema in tools.schemas.items():
        if schema and isinstance(problem := validator_for(schema), str):
            raise ValueError(f"the tool {name} has no usable JSON Schema: {problem}")
    return value


def fit_schemas(inputs: CheckInput, made: pl.DataFrame, tools: dict[str, Schema] | list[Any] | Column | None) -> Result:
    if tools is None:
        return PASSED
    if isinstance(tools, dict):
        made = made.filter(fits_any(made["name"], list(tools)))
        text = pl.lit(exact.dump({name: schema.json for name, schema in tools.items()}))
    else:
        text = pl.col("arguments").struct.field("$text") if isinstance(tools, Column) else pl.lit(exact.dump(tools))
    inputs = inputs.where(in_lists_of(made))
    calls = made.group_by("at").agg(made=pl.struct("name", "arguments", "number", "turn"))
    listed = inputs.frame.select("at").join(calls, on="at", how="left", maintain_order="left")["made"]
    lists = inputs.frame.with_columns(made=listed, tools=text).select("made", "tools")
    return with_call_problems(inputs, [_schema_problem(own, _read_tools(given)) for own, given in lists.iter_rows()])


def _schema_problem(calls: list[dict[str, Any]], tools: _Tools | None) -> Problem | None:
    if tools is None:
        return Problem(f"has no usable expected value: {_FORM}", unevaluable=True)
    for call in calls:
        made = NumberedCall(call["number"], call["name"], None, call["turn"])
        if tools.is_complete and made.name not in tools.schemas:
            return CallProblem(made, "has call {} of {}, which is not among the tools", made.number, made.name)
        for schema in tools.schemas_of(made.name):
            try:
                arguments = exact.parse("{}" if call["arguments"] is None else call["arguments"])
            except exact.NotJson as error:
                return CallProblem(made, NOT_JSON, made.name, error, unevaluable=True)
            if problem := violation(schema, arguments):
                template = f"has a call of {{}} that {problem.template}"
                details = made.name, *problem.details
                return CallProblem(made, template, *details, field=problem.field, unevaluable=problem.unevaluable)
    return None
