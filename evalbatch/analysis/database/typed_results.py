"""Gives the values in a user's query the meaning that they have in a check.

Left alone, DuckDB compares `meta.sdk` as JSON, puts the texts `10` and `9` in the wrong order, reads the text `NaN` as
the largest number, and has no average for a column of nulls. Its own parse tree shows where that would happen.
"""

import logging
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import duckdb

from evalbatch.analysis.database import sql_uses
from evalbatch.analysis.statistics.sampling import IN_SAMPLE
from evalbatch.expressions.operands import DAY_FIRST, NO_VALUE, UNORDERED, WORDS
from evalbatch.suite.model import RESULT_COLUMNS
from evalbatch.values import exact
from evalbatch.values.duck import quote_name, quote_text
from evalbatch.values.sql_trees import Node, nodes, parse_expression, parse_query, rewritten, sql_of

log = logging.getLogger("evalbatch")

Member = tuple[str, ...]  # a column of the results, and the keys inside it

_ORDERINGS = {
    **{"COMPARE_LESSTHAN": "<", "COMPARE_LESSTHANOREQUALTO": "<="},
    **{"COMPARE_GREATERTHAN": ">", "COMPARE_GREATERTHANOREQUALTO": ">="},
}
_TIME_FUNCTIONS = {
    "year",
    "quarter",
    "month",
    "week",
    "day",
    "dayofweek",
    "hour",
    "minute",
    "second",
    "epoch",
    "epoch_ms",
}
_TIME_FUNCTIONS |= {"date_part", "date_trunc", "date_diff", "datediff", "strftime"}
# These pick one of their values, by order.
_PICKING_FUNCTIONS = {"min", "max", "median", "quantile_disc", "greatest", "least"}
_JSON_LOOKUPS = ("->", "->>", "json_extract", "json_extract_string")
_NUMBER_TYPES = re.compile(r"DOUBLE|FLOAT|REAL|DECIMAL|NUMERIC|INT(?!ERVAL)")
# The type in SQL for the types that a member has in JSON.
_MEMBER_TYPES = {"bigint": {"BIGINT", "UBIGINT"}, "double": {"BIGINT", "UBIGINT", "DOUBLE"}, "boolean": {"BOOLEAN"}}


class TypedResults:
    """For queries over a connection's view `results`. A member that the rows `may_lack` is null if none has it."""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, may_lack: Callable[[Member], bool] = lambda _: False
    ) -> None:
        self._connection, self._may_lack = connection, may_lack
        results = connection.sql("from results")
        self._types = {name.lower(): kind for name, kind in zip(results.columns, results.types, strict=True)}
        self._json_types = cache(self._find_json_types)
        self._spelled_type = cache(self._find_spelled_type)

    def query(self, sql: str) -> str:
        """A query that needs no change, or is no SELECT, stays as it was written."""
        tree = parse_query(sql)
        if tree["error"] or len(tree["statements"]) != 1:
            return sql
        return self._typed_sql(sql, tree)

    def expression(self, sql: str) -> str:
        return self._typed_sql(sql, parse_expression(f"(\n{sql}\n)"))

    def _typed_sql(self, sql: str, tree: Node) -> str:
        # A name that the query gives to something else is not the column's.
        own = {name.lower() for node in nodes(tree) for name in _names_given(node)}
        typed = rewritten(tree, lambda node, place: self._typed(node, place, own))
        if "statements" not in tree:  # a metric must give a number
            typed = sql_uses.as_spelled(typed, lambda node: self._kind_of(node, own), sql_uses.NUMBERS)
        if IN_SAMPLE in self._types:
            typed = _with_averages_over_the_sample(typed)
        return sql if typed == tree else sql_of(typed)

    def member_of(self, node: Node) -> Member | None:
        """What `latency`, `results.meta.sdk`, `meta['sdk']` or `meta->>'sdk'` names."""
        if node.get("class") == "CAST" and _cast_type(node) == "JSON":
            return self.member_of(node["child"])
        is_lookup = node.get("function_name") in _JSON_LOOKUPS or node.get("type") == "ARRAY_EXTRACT"
        if is_lookup and len(sql_uses.operands(node)) == 2:
            inside, key = sql_uses.operands(node)
            outer, text = self.member_of(inside), key.get("literal", {}).get("text", "")
            if not outer or not sql_uses.is_written_text(key) or re.search(r"^/|^\$$|[\[*\\]", text):
                return None
            keys = map("".join, re.findall(r'\.(?:"([^"]*)"|([^.]+))', text)) if text.startswith("$.") else [text]
            return (*outer, *keys)
        names: list[str] = node.get("column_names", []) if node.get("class") == "COLUMN_REF" else []
        start = next((at for at, name in enumerate(names[:2]) if name.lower() in self._types), None)
        return None if start is None else (names[start].lower(), *names[start + 1 :])

    def has(self, member: Member) -> bool:
        """Whether some row has it, if only as a null."""
        kind, keys = self._type_of(member)
        return kind is not None and (not keys or bool(self._json_types(member)))

    def _type_of(self, member: Member) -> tuple[Any, list[str]]:
        """As far as structs lead, with the keys that are left. None if a struct lacks its key."""
        kind: Any = self._types[member[0]]
        keys = list(member[1:])
        while keys and kind is not None and kind.id == "struct":
            kind = {name.lower(): each for name, each in kind.children}.get(keys.pop(0).lower())
        return kind, keys

    def value_sql(self, member: Member) -> str:
        """Null where the row has no value."""
        return _text_at(quote_name(member[0]), member) if member[1:] else quote_name(member[0])

    def _typed(self, node: Node, place: tuple[str, ...], own: set[str]) -> Node:
        def is_text(each: Node) -> bool:
            return bool((found := self._kind_of(each, own)) and found.stored_as == "text")

        kind = node.get("class")
        is_name = kind == "COLUMN_REF" or node.get("type") == "ARRAY_EXTRACT"
        if is_name and (member := self.member_of(node)) and member[0] not in own:
            return self._typed_name(node, member, is_operand=not {"arguments", "left", "right"}.isdisjoint(place[-2:]))
        node = sql_uses.with_operands_as_used(node, lambda each: self._kind_of(each, own))
        if node.get("function_name") in _TIME_FUNCTIONS:
            return _with_arguments(node, is_text, lambda text: parse_expression('"$0"::timestamptz', text))
        if kind == "CAST" and any(map(is_text, nodes(node))) and _NUMBER_TYPES.search(_cast_type(node)):
            if node["child"].get("function_name") in _PICKING_FUNCTIONS:  # `max(cost)::double` would pick 9 over 10
                return _with_arguments(node["child"], is_text, lambda text: _without_nan(node | {"child": text}))
            return _without_nan(node)
        # The condition of an ASOF join must stay a plain comparison.
        if "condition" in place or not (kind == "BETWEEN" or node.get("type") in _ORDERINGS):
            return node
        if not any(map(is_text, nodes(node))):
            return node
        if kind == "BETWEEN":
            limits = _in_order(node["input"], ">=", node["lower"]), _in_order(node["input"], "<=", node["upper"])
            return parse_expression('"$0" and "$1"', *limits)
        return _in_order(node["left"], _ORDERINGS[node["type"]], node["right"])

    def _kind_of(self, node: Node, own: set[str]) -> sql_uses.ColumnKind | None:
        if node.get("function_name") in ("->", "json_extract"):  # the query asks for JSON, whose lists count from 0
            return None
        kind = _cast_type(node)
        if (member := self.member_of(node)) and member[0] not in {*own, *RESULT_COLUMNS}:
            kind = "VARCHAR" if node.get("function_name") == "->>" else str(self._type_of(member)[0])
            if kind in ("VARCHAR", "JSON"):
                return sql_uses.ColumnKind("text", lambda: self._spelled_type(member))
        if kind.startswith("TIMESTAMP"):
            return sql_uses.ColumnKind("time")
        return sql_uses.ColumnKind("number") if kind in ("BIGINT", "INTEGER", "DOUBLE") else None

    def _find_spelled_type(self, member: Member) -> str | None:
        value = self.value_sql(member)
        for kind, pattern in sql_uses.SPELLINGS.items():
            other = f"select 1 from results where not regexp_full_match({value}, {quote_text(pattern)}) limit 1"
            if not self._connection.sql(other).fetchall():
                return kind
        return None

    def _holds_text(self, column: str) -> bool:
        return str(self._types[column]) in ("VARCHAR", "JSON")

    def _typed_name(self, node: Node, member: Member, is_operand: bool) -> Node:
        if self._may_lack(member) and not self.has(member):
            return parse_expression("null")
        if not self._holds_text(member[0]):
            is_inner_double = member[1:] and str(self._type_of(member)[0]) in ("DOUBLE", "FLOAT")
            return parse_expression("""nullif("$0", 'nan')""", node) if is_inner_double else node
        if len(member) == 1:
            some_value = f"select 1 from results where {quote_name(member[0])} is not null limit 1"
            is_null = is_operand and member[0] not in RESULT_COLUMNS and not self._connection.sql(some_value).fetchall()
            return parse_expression("null") if is_null else node
        found = self._json_types(member) - {"NULL"}
        if not found:
            return parse_expression("null" if is_operand else "null::varchar")
        names = next(each for each in nodes(node) if "column_names" in each)
        size = [name.lower() for name in names["column_names"]].index(member[0]) + 1
        column = names | {"column_names": names["column_names"][:size]}
        kind = "json" if found <= {"ARRAY", "OBJECT"} else "varchar"
        kind = next((name for name, types in _MEMBER_TYPES.items() if found <= types), kind)
        text = _text_at('"$0"', member)
        return parse_expression(text if kind == "varchar" else f"{text}::{kind}", column)

    def _find_json_types(self, member: Member) -> set[str]:
        kind = f"json_type(try_cast({quote_name(member[0])} as json), {_json_path(member)})"
        return {found for (found,) in self._connection.sql(f"select distinct {kind} from results").fetchall() if found}


def _with_averages_over_the_sample(tree: Node) -> Node:
    """Outside a judge's sample only the failures are known, so they would pull an average of `passed` down."""
    reads_results = all(
        node["from_table"].get("table_name") == "results" for node in nodes(tree) if "from_table" in node
    )

    def is_passed(node: Node) -> bool:
        return bool(node.get("column_names", [""])[-1].lower() == "passed")

    def over_the_sample(node: Node, _: object) -> Node:
        if node.get("function_name") not in ("avg", "mean") or not any(map(is_passed, nodes(node["arguments"]))):
            return node
        if not reads_results:
            log.warning(f"A judge saw only a sample, so an average of `passed` needs `where {IN_SAMPLE}`.")
            return node
        [argument] = node["arguments"]
        sampled = parse_expression(f'if({IN_SAMPLE} is not false, "$0", null)', argument["expression"])
        return node | {"arguments": [argument | {"expression": sampled}]}

    return dict(rewritten(tree, over_the_sample))


def _json_path(member: Member) -> str:
    return quote_text("$" + "".join(f".{exact.dump(key)}" for key in member[1:]))


def _text_at(column: str, member: Member) -> str:
    return f"json_extract_string(try_cast({column} as json), {_json_path(member)})"


def _names_given(node: Node) -> list[str]:
    names = [node.get("alias", ""), *node.get("column_name_alias", ()), *node.get("aliases", ())]
    variables = nodes(node["lhs"]) if node.get("class") == "LAMBDA" else ()
    return names + [name for each in variables for name in each.get("column_names", ())]


def _cast_type(node: Node) -> str:
    return sql_of(node).rpartition(" AS ")[2].upper().strip('")') if node.get("class") == "CAST" else ""


def _without_nan(cast: Node) -> Node:
    return (
        parse_expression("""nullif("$0", 'nan')""", cast) if _cast_type(cast) in ("DOUBLE", "FLOAT", "REAL") else cast
    )


def _with_arguments(call: Node, which: Callable[[Node], bool], change: Callable[[Node], Node]) -> Node:
    def changed(argument: Node) -> Node:
        return argument | {"expression": change(argument["expression"])} if which(argument["expression"]) else argument

    return call | {"arguments": list(map(changed, call.get("arguments", ())))}


def _in_order(left: Node, sign: str, right: Node) -> Node:
    """Two texts are compared as numbers if both are, or as times. DuckDB drops the branch that the types rule out."""
    plainly = f'"$0" {sign} "$1"'
    if any(
        _cast_type(side) or (side["class"] == "CONSTANT" and not sql_uses.is_written_text(side))
        for side in (left, right)
    ):
        return parse_expression(plainly, left, right)

    def both(sql: str, joined_by: str) -> str:
        """`TEXT` stands for each side in turn."""
        return f" {joined_by} ".join(f"""({sql.replace("TEXT", f'"${side}"::varchar')})""" for side in (0, 1))

    def matches(pattern: str) -> str:
        return f"regexp_matches(TEXT, {quote_text(pattern)})"

    as_numbers = both("nullif(try_cast(TEXT as double), 'nan')", sign)
    as_times = both(f"if({matches('^[0-9]{4}-[0-9]{2}-')}, try_cast(TEXT as timestamptz), null)", sign)
    as_text = plainly
    if not (sql_uses.is_written_text(left) or sql_uses.is_written_text(right)):
        are_words = both(f"{matches(WORDS)} and not {matches(NO_VALUE)}", "and")
        same_form = both("regexp_replace(TEXT, '[0-9]', '0', 'g')", "=")
        sortable = both(f"{matches('[0-9]')} and not {matches(DAY_FIRST)}", "and")
        can = f"{are_words} or {same_form} and {sortable} or {both('TEXT is null', 'or')}"
        as_text = f"if({can}, {plainly}, error({quote_text(UNORDERED)}))"
    are_text = """typeof("$0") = 'VARCHAR' and typeof("$1") = 'VARCHAR'"""
    typed = f"coalesce({as_numbers}, {as_times}, {as_text})"
    return parse_expression(f"case when {are_text} then {typed} else {plainly} end", left, right)
