"""JSON Schemas that say less than was meant. The specification ignores what it does not know, so they pass anything."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

# The keywords that can fail a value. Some hold one schema or a list of them, and some a schema for each name.
_HOLD_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "allOf", "anyOf", "then", "else"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}
_HOLD_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas"}
_ASSERTIONS = {
    *("type", "enum", "const", "not", "oneOf", "contains", "$ref", "$dynamicRef", "$recursiveRef", "pattern"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "maxLength", "maxItems"),
    "maxProperties",
}
_UNLESS_EMPTY = {
    "required",
    "dependentRequired",
    "dependencies",
    "minLength",
    "minItems",
    "minProperties",
    "uniqueItems",
}
_CONSTRAINTS = _HOLD_SCHEMAS | _HOLD_NAMED_SCHEMAS | _ASSERTIONS | _UNLESS_EMPTY
ANNOTATIONS = {"title", "description", "default", "examples", "$comment", "format"}
_KEYWORDS = {
    *(*_CONSTRAINTS, *ANNOTATIONS, "if", "minContains", "maxContains", "definitions", "deprecated"),
    *("readOnly", "writeOnly", "contentEncoding", "contentMediaType", "contentSchema"),
}
_TYPE_NAMES = ("string", "number", "integer", "boolean", "array", "object")

# Where providers' requests hold a schema, and what may stand beside it.
_WRAPPED_AT = (
    *("schema", "json_schema", "response_format", "format", "responseSchema", "response_schema"),
    *("function", "parameters", "input_schema", "inputSchema"),
)
_BESIDE_THE_WRAPPED = {"name", "description", "strict", "title"}


def unwrapped(schema: Any) -> Any:
    """The schema inside a provider's response format or tool, such as `{name, strict, schema}`."""
    if not isinstance(schema, dict):
        return schema
    keys = (
        schema.keys() - _BESIDE_THE_WRAPPED - ({"type"} if schema.get("type") in ("json_schema", "function") else set())
    )
    if len(keys) == 1 and (key := keys.pop()) in _WRAPPED_AT and isinstance(schema[key], dict):
        return unwrapped(schema[key])
    return schema


def no_schema_at_all(schema: Any) -> str | None:
    """Says so of an object that constrains nothing and is not written in keywords, such as `{label: string}`."""
    if not isinstance(schema, dict) or _constrains(schema):
        return None
    for key, value in schema.items():
        if (key not in _KEYWORDS and not key.startswith("$")) or value in _TYPE_NAMES:
            return f"it constrains nothing, since '{key}' is no rule of JSON Schema. {_how_to_ask_for(key)}"
    return None


def likely_mistake(schema: Any) -> str | None:
    """What is allowed by the specification, and is hardly ever meant in a suite."""
    for part in _parts_of(schema):
        for key in (key for key in part if key not in _KEYWORDS and not key.startswith(("$", "x-"))):
            if near := get_close_matches(key, _CONSTRAINTS, 1, 0.83 if len(key) > 4 else 0.75):
                return f"'{key}' is no keyword, and would be ignored. Did you mean '{near[0]}'?"
            if _names_a_type(part[key]) and part.get("type") == "object" and "properties" not in part:
                return f"'{key}' is no keyword, and would be ignored. {_how_to_ask_for(key)}"
    if not _constrains(schema):
        return "it constrains nothing (`format` is not asserted). To ask only for JSON, use the check `json`."
    return None


def _names_a_type(value: Any) -> bool:
    return any(map(_names_a_type, value.values())) if isinstance(value, dict) else value in _TYPE_NAMES


def _how_to_ask_for(key: str) -> str:
    return f"A member is asked for as {{type: object, properties: {{{key}: {{type: string}}}}, required: [{key}]}}."


def _constrains(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return schema is False
    return any(
        key in _ASSERTIONS
        or (key in _UNLESS_EMPTY and value)
        or (all if key == "anyOf" else any)(map(_constrains, _schemas_under(key, value)))
        for key, value in schema.items()
        if key not in ("then", "else") or "if" in schema
    )


def _schemas_under(key: str, value: Any) -> list[Any]:
    if key in _HOLD_NAMED_SCHEMAS:
        return list(value.values())
    if key in _HOLD_SCHEMAS:
        return value if isinstance(value, list) else [value]
    return []


def _parts_of(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        for key, value in schema.items():
            # These hold schemas too, though that alone does not decide whether they constrain.
            like = "properties" if key in ("$defs", "definitions") else "allOf" if key in ("oneOf", "not") else key
            for inner in _schemas_under(like, value) if isinstance(value, dict | list) else ():
                yield from _parts_of(inner)
