"""A suite's SQL as a parse tree, and one operation of that tree as SQL again.

DuckDB's parser is loaded already, but it refuses what Polars takes, such as a column named `at`. sqlglot's parser
cannot be subclassed where its compiled build is installed, so what is particular to Polars is seen to in the tokens.
"""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from sqlglot import Dialect, ParseError, Parser, Token, TokenError, TokenType, exp, tokens

from evalbatch.expressions.row_expression import NOT_ROW_BY_ROW
from evalbatch.values.paths import Path, parse_path

WRONG_SYNTAX = "is not a Polars SQL expression: its syntax is wrong; check the brackets, quotes and commas"
_CLOCK = ("now", "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")
# Before a bracket, these are syntax that sqlglot must read, and no plain function.
_SYNTAX = {"cast", "try_cast", "extract", "normalize", "position", "substring", "trim"}
_SYNTAX |= {"all", "any", "exists", "like", "ilike", "regexp", "rlike", "interval", "filter", "over"}
_PLAIN_NAMES = ("DIV", "DESC", "LEFT", "RIGHT")
_ARROWS = (TokenType.ARROW, TokenType.DARROW, TokenType.HASH_ARROW, TokenType.DHASH_ARROW)
_BEFORE_AN_OPERAND = (TokenType.L_PAREN, TokenType.COMMA, TokenType.AND, TokenType.OR, TokenType.NOT)
# Operators that sqlglot lacks are parsed as one that binds alike, with the function's name as a comment.
_OPERATORS = {"xor": (TokenType.OR, "xor"), "^@": (TokenType.LIKE, "starts_with")}


class _Polars(Dialect):
    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS: ClassVar[Any] = ['"', "`"]
        BYTE_STRINGS: ClassVar[Any] = [("E'", "'"), ("e'", "'")]
        BYTE_STRING_ESCAPES: ClassVar[Any] = ["'", "\\"]
        KEYWORDS: ClassVar[Any] = {
            **{word: kind for word, kind in tokens.Tokenizer.KEYWORDS.items() if word not in _PLAIN_NAMES},
            **{"//": TokenType.DIV, "~": TokenType.RLIKE, "^@": TokenType.CARET_AT},
            **{"INT8": TokenType.BIGINT, "HUGEINT": TokenType.INT128, "UBIGINT": TokenType.UBIGINT},
        }
        COMMANDS: ClassVar[Any] = set()


def _tokens(sql: str) -> Iterator[Token]:
    written = _Polars().tokenize(sql)
    kinds = [*(token.token_type for token in written), None, None]  # the last also stands before the first
    for at, token in enumerate(written):
        word = "" if kinds[at] in (TokenType.STRING, TokenType.IDENTIFIER) else token.text.lower()
        is_call = kinds[at + 1] == TokenType.L_PAREN and kinds[at] in Parser.FUNC_TOKENS and word not in _SYNTAX
        token.comments = []
        if word in _CLOCK and kinds[at - 1] != TokenType.DOT and (is_call or word != "now"):
            raise ValueError("reads the clock, so its result would change from run to run; write the date out")
        if word == "lambda" and kinds[at + 2] == TokenType.COLON:
            written[at + 2].token_type = TokenType.ARROW
        elif kinds[at] in _ARROWS:
            # `x -> 'a'` is parsed as x['->', 'a'], which binds tightly and is not taken for a lambda.
            yield from _Polars().tokenize(f"['{word}',")
        elif kinds[at - 1] in _ARROWS:
            yield from [token, Token(TokenType.R_BRACKET, "]")]
        elif word == "<=>":
            yield from _Polars().tokenize("is not distinct from")
        elif word in _OPERATORS and at and kinds[at - 1] not in _BEFORE_AN_OPERAND:
            yield Token(_OPERATORS[word][0], word, comments=[_OPERATORS[word][1]])
        elif is_call and kinds[at - 1] not in (TokenType.DCOLON, TokenType.ALIAS):
            yield Token(TokenType.VAR, f"{word} ")  # sqlglot would translate a function whose name it knew
        else:
            yield token


def call(name: str, *arguments: exp.Expr) -> exp.Anonymous:
    return exp.Anonymous(this=name, expressions=list(arguments))


def parse(sql: str) -> exp.Expr:
    """Raises a ValueError unless it is one expression whose value depends on its row alone."""
    try:
        trees = Parser().parse_into(exp.Condition, list(_tokens(sql)), sql)
    except (ParseError, TokenError):
        raise ValueError(WRONG_SYNTAX) from None
    if len(trees) != 1 or trees[0] is None:
        raise ValueError(WRONG_SYNTAX)
    tree = trees[0]
    # Polars opens the files of a subquery as soon as it parses it.
    if tree.find(exp.Query, exp.Table, exp.Values, exp.Window, exp.Filter, exp.Star):
        raise ValueError(f"{NOT_ROW_BY_ROW}, and can read no table or file")
    if any(isinstance(node.parent, exp.EQ | exp.NEQ) for node in tree.find_all(exp.Null)):
        raise ValueError("compares with null, which is never true; write `is null` or `is not null`")
    if any(not isinstance(node.parent, exp.EQ | exp.NEQ) for node in tree.find_all(exp.Any)):
        raise ValueError("may use `any` only as in `x = any(list)`")
    return _from_the_leaves(tree, _as_meant)


def _as_meant(node: exp.Expr) -> exp.Expr:
    match node:
        case exp.Bracket(expressions=[exp.Literal(name="->" | "->>" | "#>" | "#>>" as arrow), key]):
            return (exp.JSONBExtractScalar if arrow.endswith(">>") else exp.JSONBExtract)(
                this=node.this, expression=key
            )
        case exp.Anonymous():
            node.set("this", node.name.strip())
        case exp.Or() | exp.Like() if node.comments:
            return call(node.comments[0], node.this, node.expression)
        case exp.RegexpILike():
            return call("regexp_like", node.this, node.expression, exp.Literal.string("i"))
        case exp.StrPosition():
            return call("strpos", node.this, node.args["substr"])
        case exp.ByteString():
            return exp.Literal.string(node.name)
    return node


def spelled(node: exp.Expr) -> str:
    return _from_the_leaves(node, _as_polars_writes).sql(normalize_functions="lower")


def _as_polars_writes(node: exp.Expr) -> exp.Expr:
    match node:
        case exp.Array():
            return exp.var(f"[{', '.join(item.sql() for item in node.expressions)}]")
        case exp.Interval():
            return exp.var("interval " + exp.Literal.string(f"{node.name} {node.text('unit')}".strip().lower()).sql())
        case exp.Trim() if node.expression:
            return exp.var(
                f"trim({node.args.get('position') or 'both'} {node.expression.sql()} from {node.this.sql()})"
            )
        case exp.JSONBExtract() | exp.JSONBExtractScalar():
            return exp.var(f"{node.this.sql()}->>{node.expression.sql()}")
    return node


def _from_the_leaves(tree: exp.Expr, change: Callable[[exp.Expr], exp.Expr]) -> exp.Expr:
    """A changed copy."""
    holder = exp.Paren(this=tree.copy())
    for node in reversed(list(holder.this.bfs())):
        if (changed := change(node)) is not node:
            node.replace(changed)
    return holder.this.pop()  # type: ignore[no-any-return]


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
    if isinstance(node, exp.Identifier):  # a lambda's variable
        return node.name, ()
    if isinstance(node, exp.Paren):
        return split_path(node.this)
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        steps = (node.expression.name,)
    elif isinstance(node, exp.JSONBExtract | exp.JSONBExtractScalar):
        steps = _steps(node.expression, first=0)
    elif isinstance(node, exp.Bracket) and len(node.expressions) == 1:
        steps = _steps(node.expressions[0], first=1)
    if steps is None:
        return node, ()
    root, before = split_path(node.this)
    return root, (*before, *steps)


def _steps(key: exp.Expr, first: int) -> Path | None:
    """SQL counts the items of a list from 1, and JSON from 0."""
    if key.is_string and key.name.startswith("{"):
        return tuple(name.strip() for name in key.name.strip("{}").split(","))
    if key.is_string:
        return parse_path(key.name) if key.name.startswith(("$.", "$[")) else (key.name,)
    index = int(key.to_py()) if key.is_int else None
    return None if index is None or 0 <= index < first else (index if index < 0 else index - first,)
