"""`json_schema`: validity by the JSON Schema specification. Nothing is ever fetched."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import polars as pl
from pydantic import Field, PlainValidator, ValidationInfo, WithJsonSchema, WrapValidator

from evalbatch.checks.base.check import ReadAs, Rows, Target
from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import clipped
from evalbatch.checks.base.result import Problem, Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.checks.schema_mistakes import ANNOTATIONS, likely_mistake, no_schema_at_all, unwrapped
from evalbatch.errors import first_line
from evalbatch.options import OR_COLUMN, Column, PerRow, suite_folder
from evalbatch.values import duck, exact
from evalbatch.values.column import KIND, TEXT, Kind, Values, python_value
from evalbatch.values.native import EXACT_IN_A_DOUBLE
from evalbatch.values.paths import spell_place
from evalbatch.values.series import patched

_NUMBER = pl.col("number")
_TYPES = {
    "null": KIND == Kind.NULL,
    "boolean": KIND == Kind.BOOLEAN,
    "string": KIND == Kind.STRING,
    "array": KIND == Kind.ARRAY,
    "object": KIND == Kind.OBJECT,
    "number": _NUMBER.is_not_null(),
    "integer": _NUMBER.floor() == _NUMBER,
}
_BOUNDS = {"minimum": _NUMBER.ge, "maximum": _NUMBER.le, "exclusiveMinimum": _NUMBER.gt, "exclusiveMaximum": _NUMBER.lt}
_LENGTH_BOUNDS = {"minLength": TEXT.str.len_chars().ge, "maxLength": TEXT.str.len_chars().le}


def _refuse_to_fetch(uri: str) -> Any:
    raise ValueError("nothing is fetched; put it in the schema's own $defs")


@lru_cache(maxsize=2000)
def validator_for(schema_json: str) -> Any:
    """A validator, or the text that says why the schema is not one."""
    import jsonschema_rs

    try:
        if not isinstance(schema := unwrapped(exact.parse(schema_json)), dict | bool):
            return "a schema is an object, true or false"
        validator = jsonschema_rs.validator_for(schema, validate_formats=False, retriever=_refuse_to_fetch)
        return no_schema_at_all(schema) or validator
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return first_line(error)


def violation(schema_json: str, instance: Any) -> Problem | None:
    """Where and how the instance breaks the schema, or None."""
    validator = validator_for(schema_json)
    if isinstance(validator, str):
        return Problem("has a bad schema: {}", validator[:200], unevaluable=True)
    try:
        if validator.is_valid(instance):
            return None
        error = next(validator.iter_errors(instance))
    except ValueError as refusal:
        return Problem("cannot be validated: {}", first_line(refusal), unevaluable=True)
    place = spell_place(error.instance_path)
    message = error.message if len(error.message) <= 160 else f"{error.message[:60]}…{error.message[-90:]}"
    keyword = "/".join(map(str, error.schema_path))
    if not place:
        return Problem("breaks the schema: {} (#/{})", message, keyword)
    field = place if place.startswith("[") else f".{place}"
    return Problem("breaks the schema at {}: {} (#/{})", clipped(place), message, keyword, field=field)


@dataclass(frozen=True)
class Schema:
    json: str
    file: Path | None = None

    def __str__(self) -> str:
        return self.file.name if self.file else self.json


def _load_schema(source: Any, info: ValidationInfo) -> Schema:
    file = suite_folder(info) / source if isinstance(source, str) and not source.lstrip().startswith("{") else None
    try:
        text = file.read_text("utf-8-sig") if file else source if isinstance(source, str) else exact.dump(source)
    except (OSError, UnicodeDecodeError) as error:
        raise ValueError(
            f"cannot read the schema file {file}: {getattr(error, 'strerror', 'it is not UTF-8')}"
        ) from None
    if file and file.suffix in (".yaml", ".yml"):
        from ruamel.yaml import YAML
        from ruamel.yaml.error import YAMLError

        try:
            text = exact.dump(YAML(typ="safe", pure=True).load(text))
        except YAMLError as error:
            raise ValueError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    if isinstance(problem := validator_for(text), str):
        raise ValueError(f"{file or 'this'} is not a usable JSON Schema: {problem}")
    return Schema(exact.dump(unwrapped(exact.parse(text))), file)


def _as_meant(source: Any, validate: Callable[[Any], Any]) -> Any:
    schema = validate(source)
    is_literal = isinstance(source, dict) and list(source) == ["literal"]
    if isinstance(schema, Schema) and not is_literal and (mistake := likely_mistake(exact.parse(schema.json))):
        remedy = "If you mean that very schema, wrap it in {literal: ...}"
        raise ValueError(f"{f'in {schema.file}, ' if schema.file else ''}{mistake} {remedy}")
    return schema


FixedSchema = Annotated[Schema, PlainValidator(_load_schema), WithJsonSchema({"type": ["object", "boolean", "string"]})]
if TYPE_CHECKING:
    RowSchema = Schema | Column
else:
    RowSchema = Annotated[FixedSchema, OR_COLUMN, WrapValidator(_as_meant), PerRow.ANY]


class JsonSchema(ValueCheck):
    """Valid by the schema; draft 2020-12 unless it says otherwise."""

    name = "json_schema"
    reading = ReadAs.DOCUMENT
    accepts = None

    definition: RowSchema = Field(alias="schema")

    def files(self) -> list[Path]:
        return [self.definition.file] if isinstance(self.definition, Schema) and self.definition.file else []

    def _flat(self, target: Target) -> "_FlatSchema | None":
        if isinstance(self.definition, Column) or "[*]" in (target.field or ""):
            return None
        return _flat_schema(self.definition.json)

    def fields(self, target: Target) -> list[str]:
        flat = self._flat(target)
        return [*super().fields(target), *(_member_path(target, key) for key in (flat.members if flat else ()))]

    def evaluate(self, rows: Rows, target: Target, active: pl.Series) -> Result:
        if flat := self._flat(target):
            active = active & ~flat.proves_valid(rows, target)
        return super().evaluate(rows, target, active)

    def examine(self, inputs: CheckInput) -> Result:
        schema = (
            pl.col("definition").struct.field("$text")
            if isinstance(self.definition, Column)
            else pl.lit(self.definition.json)
        )
        return inputs.each_row(lambda text, kind, schema: violation(schema, python_value(kind, text)), KIND, schema)


def _member_path(target: Target, key: str) -> str:
    return f"{target.field or ''}[{exact.dump(key)}]"


@dataclass(frozen=True)
class _FlatSchema:
    """An object with plain members. Column expressions prove most rows valid, and the validator gets the rest."""

    members: dict[str, pl.Expr]
    closed: bool

    def proves_valid(self, rows: Rows, target: Target) -> pl.Series:
        whole = rows.look_up(target, ReadAs.DOCUMENT).found.values
        valid, present = whole.is_kind(Kind.OBJECT), pl.zeros(rows.height, pl.UInt64, eager=True)
        for key, holds in self.members.items():
            values: Values = rows.look_up(
                replace(target, field=_member_path(target, key)), ReadAs.DOCUMENT
            ).found.values
            number = pl.when(values.number.abs() < EXACT_IN_A_DOUBLE).then(values.number)
            valid &= values.to_frame().with_columns(number=number).select(holds.fill_null(False)).to_series()
            present += values.kind.is_not_null().cast(pl.UInt64)
        if self.closed:
            places = valid.arg_true()
            keys = duck.select(whole.text.gather(places).to_frame("text"), "len(json_keys(text))::ubigint").to_series()
            valid = patched(valid, places, keys == present.gather(places))
        return valid


@lru_cache(maxsize=100)
def _flat_schema(schema_json: str) -> _FlatSchema | None:
    schema = exact.parse(schema_json)
    known = {"type", "properties", "required", "additionalProperties", "$schema", *ANNOTATIONS}
    if not isinstance(schema, dict) or schema.keys() - known or schema.get("type", "object") != "object":
        return None
    properties, required = schema.get("properties", {}), schema.get("required", [])
    others = schema.get("additionalProperties", True)
    if not isinstance(others, bool) or set(required) - properties.keys() or "draft-04" in schema.get("$schema", ""):
        return None
    members = {}
    for key, member in properties.items():
        if (holds := _member_holds(member)) is None:
            return None
        members[key] = KIND.is_not_null() & holds if key in required else KIND.is_null() | holds
    return _FlatSchema(members, closed=not others)


def _member_holds(member: Any) -> pl.Expr | None:
    if not isinstance(member, dict):
        return None
    holds = KIND.is_not_null()
    for keyword, value in member.items():
        if keyword == "type":
            holds &= pl.any_horizontal(_TYPES[name] for name in ([value] if isinstance(value, str) else value))
        elif keyword in ("enum", "const"):
            choices = value if keyword == "enum" else [value]
            texts = [choice for choice in choices if isinstance(choice, str)]
            others = [exact.dump(choice) for choice in choices if not isinstance(choice, str)]
            in_texts, in_others = (TEXT.is_in(pl.Series(each, dtype=pl.String).implode()) for each in (texts, others))
            holds &= pl.when(KIND == Kind.STRING).then(in_texts).otherwise(in_others)
        elif keyword in _BOUNDS and abs(value) < EXACT_IN_A_DOUBLE:
            holds &= (KIND != Kind.NUMBER) | _BOUNDS[keyword](float(value))
        elif keyword in _LENGTH_BOUNDS:
            holds &= (KIND != Kind.STRING) | _LENGTH_BOUNDS[keyword](value)
        elif keyword not in ANNOTATIONS:
            return None
    return holds
