"""Reads a column in a user's query as the type that its use calls for.

The same digits are a number from a CSV file and text from JSON, and DuckDB would take only one of them in each place.
"""

import re
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple

from evalbatch.values import guard
from evalbatch.values.sql_trees import Node, parse_expression


class ColumnKind(NamedTuple):
    stored_as: Literal["text", "number", "time"]
    # The type that all of a text column's values spell. It is a function, since finding out takes a query.
    spelled: Callable[[], str | None] = lambda: None


KindOf = Callable[[Node], ColumnKind | None]

SPELLINGS = {
    "bigint": r"-?(0|[1-9][0-9]{0,17})",
    "double": r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][+-]?[0-9]+)?",
    "timestamptz": r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-][0-9:]+)?",
    "varchar[]": rf"\[\s*({guard.STRING}\s*,?\s*)*\]",
    "double[]": rf"\[\s*(({guard.NUMBER})\s*,?\s*)*\]",
}
NUMBERS = ("bigint", "double")
_ORDERED = (*NUMBERS, "timestamptz")
_LISTS = ("varchar[]", "double[]")

_COMPUTING = re.compile(
    r"[-+*/%]|//|abs|round|floor|ceil|sqrt|ln|log\w*|sum|avg|mean|median|quantile\w*|approx_quantile|stddev\w*|corr"
)
_ON_LISTS = re.compile(r"len|unnest|(list|array)_(?!agg$|value$)\w+")
_ON_TEXT = re.compile(r"!?~~\*?|length|lower|upper|left|right|substr(ing)?|(starts|ends)_with|regexp_\w+")
_EQUALITIES = ("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN")
_OPERAND_KEYS = ("left", "right", "input", "lower", "upper")


def operands(node: Node) -> list[Node]:
    if "arguments" in node:
        return [argument["expression"] for argument in node["arguments"]]
    return list(node.get("children") or [node[key] for key in _OPERAND_KEYS if key in node])


def _with_operands(node: Node, new: list[Node]) -> Node:
    if "arguments" in node:
        return node | {"arguments": [old | {"expression": new[at]} for at, old in enumerate(node["arguments"])]}
    if "children" in node:
        return node | {"children": new}
    return node | dict(zip((key for key in _OPERAND_KEYS if key in node), new, strict=True))


def with_operands_as_used(node: Node, kind_of: KindOf) -> Node:
    given = operands(node) if "class" in node else []
    if not given:
        return node
    name, first, rest = node.get("function_name", ""), given[0], given[1:]
    if name in ("min", "max") and not rest and (key := as_spelled(first, kind_of, _ORDERED)) != first:
        # It is chosen as a number and given as it was written, so that `4.10` stays so.
        picking = parse_expression(f'arg_{name}("$0", "$1")', first, key)
        return node | {part: picking[part] for part in ("function_name", "qualified_name", "arguments")}
    if _ON_LISTS.fullmatch(name) or node["type"] == "ARRAY_EXTRACT":
        return _with_operands(node, [as_spelled(first, kind_of, _LISTS), *rest])
    if _ON_TEXT.fullmatch(name):
        return _with_operands(node, [_as_text(first, kind_of), *rest])
    if node["type"] in _EQUALITIES and any(is_written_text(each) and not _is_number(each) for each in given):
        return _with_operands(node, [_as_text(each, kind_of) for each in given])
    if node["type"] in _EQUALITIES and all(_is_number(each) and not is_written_text(each) for each in rest):
        return _with_operands(node, [_as_number_or_unequal(first, kind_of), *rest])
    compares = node["type"].startswith("COMPARE_") or node["type"] == "OPERATOR_COALESCE"
    compares |= name in ("greatest", "least")
    if _COMPUTING.fullmatch(name) or (compares and any(_is_no_text(each, kind_of) for each in given)):
        return _with_operands(node, [as_spelled(each, kind_of, _ORDERED) for each in given])
    return node


def as_spelled(node: Node, kind_of: KindOf, wanted: Collection[str]) -> Node:
    """Text is cast only if all of its column spells one of the wanted types."""
    kind = kind_of(operands(node)[0] if node.get("function_name") in ("arg_min", "arg_max") else node)
    if kind is None or (spelled := kind.spelled()) not in wanted:
        return node
    return parse_expression(f'"$0"::json::{spelled}' if spelled in _LISTS else f'"$0"::{spelled}', node)


def _as_text(node: Node, kind_of: KindOf) -> Node:
    is_number = (kind := kind_of(node)) and kind.stored_as == "number"
    return parse_expression(r"""regexp_replace("$0"::varchar, '\.0$', '')""", node) if is_number else node


def _as_number_or_unequal(node: Node, kind_of: KindOf) -> Node:
    """DuckDB would round `0.4` to compare it with 0, and stop at `error` beside 500."""
    is_text = (kind := kind_of(node)) and kind.stored_as == "text"
    sql = """coalesce(try_cast("$0" as double), if("$0" is null, null, 'nan'::double))"""
    return parse_expression(sql, node) if is_text else node


def is_written_text(node: Node) -> bool:
    return bool(node.get("literal", {}).get("kind") == "STRING")


def _is_number(node: Node) -> bool:
    """Written out, in quotes or not, and short enough for a double."""
    return bool(re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?", node.get("literal", {}).get("text", "")))


def _is_no_text(node: Node, kind_of: KindOf) -> bool:
    if node["class"] == "CONSTANT":
        return "text" in node["literal"] and not is_written_text(node)
    kind = kind_of(node)
    return kind.stored_as != "text" if kind else bool(_COMPUTING.fullmatch(node.get("function_name", "")))
