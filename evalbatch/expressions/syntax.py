"""A suite's SQL as a parse tree, and one operation of that tree as SQL again.

DuckDB's parser is loaded already, but it refuses what Polars takes, such as a column named `at`.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from sqlglot import ParseError, TokenError, TokenType, exp, generator, parser, tokens
from sqlglot.dialects.dialect import Dialect

from evalbatch.expressions.row_expression import NOT_ROW_BY_ROW
from evalbatch.values.paths import Path, parse_path

WRONG_SYNTAX = "is not a Polars SQL expression: its syntax is wrong; check the brackets, quotes and commas"
_WITH_KEYWORDS = ("CAST", "TRY_CAST", "EXTRACT", "NORMALIZE", "POSITION", "SUBSTRING", "TRIM")  # as in cast(x AS int)
_CLOCK = ("now", "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")


def call(name: str, *arguments: exp.Expr) -> exp.Anonymous:
    return exp.Anonymous(this=name, expressions=list(arguments))


def _span(interval: exp.Interval) -> exp.Expr:
    return exp.Literal.string(f"{interval.name} {interval.text('unit').lower()}".strip())


def _trim_sql(writer: generator.Generator, node: exp.Trim) -> str:
    if not node.expression:
        return writer.trim_sql(node)
    return f"trim({node.args.get('position') or 'both'} {writer.sql(node.expression)} from {writer.sql(node.this)})"


class _PolarsSql(Dialect):
    """Functions keep their names and arguments, where sqlglot would translate them."""

    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS: ClassVar[Any] = ['"', "`"]
        BYTE_STRINGS: ClassVar[Any] = [("E'", "'"), ("e'", "'")]
        BYTE_STRING_ESCAPES: ClassVar[Any] = ["'", "\\"]
        KEYWORDS: ClassVar[Any] = {
            **{word: kind for word, kind in tokens.Tokenizer.KEYWORDS.items() if word not in ("DIV", "DESC")},
            **{"//": TokenType.DIV, "~": TokenType.RLIKE, "^@": TokenType.CARET_AT},
            **{"INT8": TokenType.BIGINT, "HUGEINT": TokenType.INT128, "UBIGINT": TokenType.UBIGINT},
        }
        COMMANDS: ClassVar[Any] = set()

    class Parser(parser.Parser):
        FUNCTIONS: ClassVar[Any] = {}
        FUNCTION_PARSERS: ClassVar[Any] = {name: parser.Parser.FUNCTION_PARSERS[name] for name in _WITH_KEYWORDS}
        NO_PAREN_FUNCTIONS: ClassVar[Any] = {}
        NO_PAREN_FUNCTION_PARSERS: ClassVar[Any] = {
            name: parser.Parser.NO_PAREN_FUNCTION_PARSERS[name] for name in ("ANY", "CASE")
        }
        ID_VAR_TOKENS: ClassVar[Any] = parser.Parser.ID_VAR_TOKENS | parser.Parser.FUNC_TOKENS - {TokenType.XOR}
        DISJUNCTION: ClassVar[Any] = {**parser.Parser.DISJUNCTION, TokenType.XOR: exp.NEQ}
        EQUALITY: ClassVar[Any] = {**parser.Parser.EQUALITY, TokenType.LT_EQ_GT: exp.NullSafeEQ}
        LAMBDAS: ClassVar[Any] = {}  # `x -> 'a'` looks inside x
        RANGE_PARSERS: ClassVar[Any] = {
            **parser.Parser.RANGE_PARSERS,
            TokenType.CARET_AT: lambda self, text: call("starts_with", text, self._parse_bitwise()),
        }
        COLUMN_OPERATORS: ClassVar[Any] = {
            **parser.Parser.COLUMN_OPERATORS,
            TokenType.ARROW: lambda _, value, key: exp.JSONExtract(this=value, expression=key),
            TokenType.DARROW: lambda _, value, key: exp.JSONExtractScalar(this=value, expression=key),
        }

        def _parse_lambda(self, alias: bool = False) -> exp.Expr | None:
            before = self._index
            if self._match_text_seq("LAMBDA") and (name := self._parse_id_var()) and self._match(TokenType.COLON):
                return exp.Lambda(this=self._parse_assignment(), expressions=[name])
            self._retreat(before)
            return super()._parse_lambda(alias)

    class Generator(generator.Generator):
        TRANSFORMS: ClassVar[Any] = {
            **generator.Generator.TRANSFORMS,
            exp.Array: lambda self, node: f"[{self.expressions(node, flat=True)}]",
            exp.Interval: lambda self, node: f"interval {self.sql(_span(node))}",
            exp.IntDiv: lambda self, node: self.binary(node, "//"),
            exp.RegexpILike: lambda self, node: self.binary(node, "~*"),
            exp.StrPosition: lambda self, node: self.func("strpos", node.this, node.args["substr"]),
            exp.Trim: _trim_sql,
        }


def parse(sql: str) -> exp.Expr:
    """Raises a ValueError unless it is one expression whose value depends on its row alone."""
    try:
        trees = _PolarsSql().parse_into(exp.Condition, sql)
    except (ParseError, TokenError):
        raise ValueError(WRONG_SYNTAX) from None
    if len(trees) != 1 or trees[0] is None:
        raise ValueError(WRONG_SYNTAX)
    tree = trees[0]
    # Polars opens the files of a subquery as soon as it parses it.
    if tree.find(exp.Query, exp.Table, exp.Values, exp.Window, exp.Filter, exp.Star):
        raise ValueError(f"{NOT_ROW_BY_ROW}, and can read no table or file")
    if any(node.name.lower() in _CLOCK for node in tree.find_all(exp.Anonymous, exp.Column)):
        raise ValueError("reads the clock, so its result would change from run to run; write the date out")
    if any(isinstance(node.parent, exp.EQ | exp.NEQ) for node in tree.find_all(exp.Null)):
        raise ValueError("compares with null, which is never true; write `is null` or `is not null`")
    if any(not isinstance(node.parent, exp.EQ | exp.NEQ) for node in tree.find_all(exp.Any)):
        raise ValueError("may use `any` only as in `x = any(list)`")
    for text in list(tree.find_all(exp.ByteString)):
        text.replace(exp.Literal.string(text.name))
    return tree


def spelled(node: exp.Expr) -> str:
    return node.sql(_PolarsSql, comments=False, normalize_functions="lower")


def operation(node: exp.Expr, stand_in: Callable[[exp.Expr], str | None]) -> str:
    """The SQL of the node, with each operand replaced by the column that `stand_in` names for it, if any."""
    copy = node.copy()
    for operand, copied in zip(node.iter_expressions(), list(copy.iter_expressions()), strict=True):
        if name := stand_in(operand):
            copied.replace(exp.column(name, quoted=True))
    return spelled(copy)


def split_path(node: exp.Expr) -> tuple[exp.Expr | str, Path]:
    """The column, or the other value, that `meta.tags[1]` or `meta->>'team'` looks inside, and the path there."""
    steps: Path | None = None
    if isinstance(node, exp.Column):
        name, *keys = (part.name for part in node.parts)
        return name, tuple(keys)
    if isinstance(node, exp.Paren):
        return split_path(node.this)
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        steps = (node.expression.name,)
    elif isinstance(node, exp.JSONExtract | exp.JSONExtractScalar):
        steps = _steps(node.expression, first=0)
    elif isinstance(node, exp.JSONBExtract | exp.JSONBExtractScalar) and node.expression.is_string:
        steps = tuple(key.strip() for key in node.expression.name.strip("{}").split(","))
    elif isinstance(node, exp.Bracket) and len(node.expressions) == 1:
        steps = _steps(node.expressions[0], first=1)
    if steps is None:
        return node, ()
    root, before = split_path(node.this)
    return root, (*before, *steps)


def _steps(key: exp.Expr, first: int) -> Path | None:
    """SQL counts the items of a list from 1, and JSON from 0."""
    if key.is_string:
        return parse_path(key.name) if key.name.startswith(("$.", "$[")) else (key.name,)
    index = int(key.to_py()) if key.is_int else None
    return None if index is None or 0 <= index < first else (index if index < 0 else index - first,)
