"""A model's SQL, as sqlglot reads it. sqlglot is lenient, and takes many a phrase for an expression."""

import logging
import re
from collections.abc import Collection

from sqlglot import Dialect, Token, TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from evalbatch.text import spans

# It warns of each statement that it cannot read, with the reply's text.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())

_READS = (exp.Query, exp.Values, exp.Describe, exp.Show, exp.Pivot, exp.Summarize)
_WRITES = (
    *(exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Copy, exp.LoadData, exp.TruncateTable),
    *(exp.Create, exp.Alter, exp.Drop, exp.Comment, exp.Grant, exp.Revoke, exp.Analyze),
    *(exp.Set, exp.Use, exp.Pragma, exp.Attach, exp.Detach, exp.Execute, exp.Transaction, exp.Commit, exp.Rollback),
)
_WRITING_CLAUSES: dict[type, str] = {
    exp.Into: "SELECT INTO",
    exp.Lock: "a lock on rows",
    exp.NextValueFor: "NEXT VALUE FOR",
}
_WRITING_FUNCTION = re.compile(
    r"(?i)nextval|setval|set_config|load_extension|writefile|openquery|openrowset|dblink\w*|query_to_xml\w*"
    r"|lo_(?!get)\w+|pg_(?:terminate|cancel|reload|rotate|create|drop|switch|promote|notify|advisory|file|stat_reset)\w*"
)
_EXPLAIN = re.compile(
    r"(?is)(?>\s|--[^\n]*\n|/\*.*?\*/)*+explain\b\s*(?:\((?!\s*(?:select|with)\b)[^()]*\))?"
    r"(?:\s*(?:analy[sz]e|verbose|extended|query\s+plan|plan\s+for|format\s*=\s*\w+)\b)*"
)
# T-SQL needs no semicolon, so what looks like an alias may start a second statement.
_NO_ALIAS = {"delete", "update", "insert", "drop", "truncate", "exec", "execute", "shutdown", "commit", "rollback"}
# "Use caution" and "end" parse, and are prose.
_FEW_WORDS = re.compile(r"\s*(?:[A-Z][a-z]+(?: [a-z]+)?|[a-z]+)\s*")
_DEFAULT_SCHEMAS = ("public.", "dbo.", "main.")
_NEED_NO_RECURSIVE = ("tsql", "sqlite", "oracle", "snowflake")
_ALLOW_A_LAST_COMMA = ("bigquery", "duckdb", "snowflake", "clickhouse")
_ENDS_A_CLAUSE = {
    *(TokenType.SEMICOLON, TokenType.R_PAREN, TokenType.FROM, TokenType.WHERE),
    *(TokenType.GROUP_BY, TokenType.HAVING, TokenType.ORDER_BY),
}

Span = tuple[int, int]


class NotAStatement(Exception):
    def __init__(self, template: str, *details: object, span: Span | None = None) -> None:
        self.template, self.details, self.span = template, details, span


def parse_one(text: str, dialect: str | None) -> exp.Expr:
    """The statement. Of EXPLAIN, which may run it, the one that is explained."""
    if re.match(rf"\s*{spans.FENCE}", text):
        raise NotAStatement("is not SQL: it is in a code fence, which `prepare: [unwrap_fence]` removes")
    if explain := _EXPLAIN.match(text):
        text = " " * explain.end() + text[explain.end() :]
    statements = [each for each in _parse(text, dialect) if each and not isinstance(each, exp.Semicolon)]
    if not statements:
        raise NotAStatement("is not SQL: it has no statement")
    if len(statements) > 1:
        raise NotAStatement("has {} SQL statements, expected one", len(statements))
    [statement] = statements
    if not isinstance(statement, (*_READS, *_WRITES, exp.Command)) or _FEW_WORDS.fullmatch(text):
        raise NotAStatement("is not SQL: it is no statement")
    for node in statement.walk():
        if fault := _fault(node):
            raise NotAStatement(f"is not SQL: {fault}")
    return statement


def _parse(text: str, name: str | None) -> list[exp.Expr | None]:
    # The common dialect has no grammar for SHOW.
    dialect = Dialect.get_or_raise(name or ("mysql" if re.match(r"(?i)\s*show\s", text) else None))
    try:
        tokens = dialect.tokenize(text)
        if tokens and tokens[0].token_type == TokenType.FROM and name != "duckdb":
            raise NotAStatement("is not SQL: it has no SELECT")
        if re.search(r"/\*M?!", text) and any(re.match("M?!", note) for token in tokens for note in token.comments):
            raise NotAStatement("is not SQL that can be checked: it has a comment that MySQL would run")
        statements = dialect.parser().parse(tokens, text)
        _refuse_loose_ends(tokens, name)
        return statements
    except ParseError as error:
        stop = error.errors[0] if error.errors else {}
        near = str(stop.get("highlight"))[:40]
        raise NotAStatement('is not SQL: it does not parse at "{}", on line {}', near, stop.get("line")) from None
    except RecursionError:
        raise NotAStatement("is not SQL that can be checked: it is nested too deeply") from None
    except SqlglotError:
        raise NotAStatement("is not SQL: a quote or a comment is never closed") from None
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, AssertionError):  # as on some wrong arguments
        raise NotAStatement("is not SQL: it does not parse") from None


def _refuse_loose_ends(tokens: list[Token], dialect: str | None) -> None:
    """sqlglot skips a comma, a GROUP BY or an ON that nothing follows, as in a query that was cut off."""
    for token, after in zip(tokens, [*(each.token_type for each in tokens[1:]), TokenType.SEMICOLON], strict=False):
        if token.token_type == TokenType.COMMA:
            is_loose = after in _ENDS_A_CLAUSE and dialect not in _ALLOW_A_LAST_COMMA
        else:
            # A statement may also switch something ON.
            leads_on = token.token_type == TokenType.GROUP_BY or (
                token.token_type == TokenType.ON and tokens[0].token_type in (TokenType.SELECT, TokenType.WITH)
            )
            is_loose = leads_on and after in _ENDS_A_CLAUSE
        if is_loose:
            raise NotAStatement('is not SQL: nothing follows "{}", on line {}', token.text, token.line)


def _fault(node: exp.Expr) -> str | None:
    """What sqlglot lets through, and no database would."""
    match node:
        case exp.Command():
            return "it is no statement that the parser knows in this dialect"
        case exp.Select() if not node.expressions:
            return "it selects nothing"
        case exp.Select() if node.parent is None and not node.args.get("from_"):
            of_no_table = any(isinstance(each.unalias(), exp.Column | exp.Star) for each in node.expressions)
            return "it selects a column from no table" if of_no_table else None
        case exp.Update() if not node.expressions and not isinstance(node.parent, exp.When):
            return "it sets nothing"
        case exp.Delete() | exp.Set() if not (node.this or node.expressions):
            return "it names nothing to change"
        case exp.Insert() if node.parent is None and not any(map(node.args.get, ("expression", "source", "default"))):
            return "it inserts nothing"
        case exp.Identifier() if node.arg_key == "alias" or isinstance(node.parent, exp.TableAlias):
            return (
                "a second statement follows the first" if node.name.lower() in _NO_ALIAS and not node.quoted else None
            )
    return None


def first_write(statement: exp.Expr) -> str | None:
    """The first thing, at any depth, that changes the database or the session."""
    for node in statement.walk():
        if isinstance(node, _WRITES):
            return "TRUNCATE" if isinstance(node, exp.TruncateTable) else node.key.upper()
        if clause := _WRITING_CLAUSES.get(type(node)):
            return clause
        if isinstance(node, exp.Anonymous) and _WRITING_FUNCTION.fullmatch(node.name):
            return f"a call of {node.name}"
    return None


def first_other_table(
    statement: exp.Expr, allowed: Collection[str], dialect: str | None
) -> tuple[str, Span | None] | None:
    """The first table that is not allowed, with its place."""
    listed = {_without_default_schema(name) for name in allowed}
    listed |= {name.rpartition(".")[2] for name in listed}
    for node in statement.walk(bfs=False):
        parts = _table_name(node, dialect)
        name = ".".join(part.name or part.key for part in parts)
        if parts and _without_default_schema(name) not in listed:
            start, end = parts[0].meta.get("start"), parts[-1].meta.get("end")
            return name, None if start is None or end is None else (start, end + 1)
    return None


def _without_default_schema(name: str) -> str:
    name = name.lower()
    return name.partition(".")[2] if name.startswith(_DEFAULT_SCHEMAS) else name


def _table_name(node: exp.Expr, dialect: str | None) -> list[exp.Expr]:
    """Its parts, if the node names a table. A function that gives rows, such as `read_csv`, counts as one."""
    match node:
        case exp.Table() if not isinstance(node.this, exp.GenerateSeries) and not _is_cte(node, dialect):
            return list(node.parts)
        case exp.Column() if node.arg_key == "field" and isinstance(node.parent, exp.In):  # SQLite's `id IN salaries`
            return list(node.parts)
        case exp.Identifier() if node.arg_key == "target" and isinstance(node.parent, exp.Show):
            return [node]
    return []


def _is_cte(table: exp.Table, dialect: str | None) -> bool:
    """Whether the name means a query of a WITH that is in scope there."""
    if table.db or (table.arg_key == "this" and isinstance(table.parent, (*_WRITES, exp.Schema, exp.Into))):
        return False
    inner: exp.Expr = table
    while outer := inner.parent:
        if isinstance(outer, exp.With):
            sees_itself = bool(outer.args.get("recursive")) or dialect in _NEED_NO_RECURSIVE
            visible = outer.expressions[: (inner.index or 0) + sees_itself]
        else:
            clause = outer.args.get("with_")
            visible = clause.expressions if clause and clause is not inner else []
        if any(cte.alias.lower() == table.name.lower() for cte in visible):
            return True
        inner = outer
    return False
