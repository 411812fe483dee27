"""DuckDB's parse trees, as plain data, for metrics and for queries over stored runs."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from evalbatch.values.duck import row_engine

Node = dict[str, Any]


def _call(function: str, text: str) -> str:
    with row_engine().cursor() as cursor:
        [(answer,)] = cursor.execute(f"select {function}(?::varchar)", [text]).fetchall()
    return str(answer)


def parse_query(sql: str) -> Node:
    """It has `statements`, or an `error`."""
    return dict(json.loads(_call("json_serialize_sql", sql)))


def parse_expression(sql: str, *operands: Node) -> Node:
    """The operands take the places of the columns `"$0"`, `"$1"` and so on."""
    by_name = {f"${place}": operand | {"alias": ""} for place, operand in enumerate(operands)}
    [expression] = parse_query(f"select {sql}")["statements"][0]["node"]["select_list"]
    return dict(rewritten(expression, lambda node, _: by_name.get(node.get("column_names", [""])[0], node)))


def sql_of(tree: Node) -> str:
    """Of a query, or of an expression."""
    if "statements" in tree:
        return _call("json_deserialize_sql", json.dumps(tree))
    query = parse_query("select 1")
    query["statements"][0]["node"]["select_list"] = [tree | {"alias": ""}]
    return sql_of(query).removeprefix("SELECT ")


def nodes(tree: Any) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from nodes(child)


def rewritten(tree: Any, change: Callable[[Node, tuple[str, ...]], Node], place: tuple[str, ...] = ()) -> Any:
    """A copy, changed from the leaves up. `place` has the keys that lead to a node. Result columns keep their names."""
    if isinstance(tree, list):
        return [rewritten(child, change, place) for child in tree]
    if not isinstance(tree, dict):
        return tree
    node = change({key: rewritten(child, change, (*place, key)) for key, child in tree.items()}, place)
    if place[-1:] == ("select_list",) and node != tree and tree["class"] != "STAR":
        return node | {"alias": tree["alias"] or tree.get("column_names", [""])[-1] or sql_of(tree)}
    return node
