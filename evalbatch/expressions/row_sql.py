"""A suite's SQL over one row. Paths and dates become columns of their own, which are found before it is evaluated."""

import re

import polars as pl

from evalbatch.expressions.column_types import Use
from evalbatch.expressions.complaints import plain_complaint
from evalbatch.expressions.dates import mark_dates, read_dates
from evalbatch.expressions.division import null_on_zero_divisors
from evalbatch.expressions.operands import PATH_STEP, QUOTED
from evalbatch.expressions.row_expression import ENGINE_ERRORS, NOT_ROW_BY_ROW, RowExpression
from evalbatch.values.column import Kind, Values
from evalbatch.values.paths import pluck

_CLOCK = re.compile(r"(?i)\b(?:now\s*\(|current_(?:date|time|timestamp)\b|localtime(?:stamp)?\b)")
_PATH = re.compile(rf"{QUOTED}|(?P<root>\b[^\W\d]\w*)(?P<steps>{PATH_STEP}+)")
_LAMBDA = re.compile(r"(?i)\blambda\s+([\w\s,]+):")
_CLAUSE = re.compile(rf"(?is)(?:{QUOTED}|(?!\b(?:and|or|when|then|else)\b).)+")
_TIME = re.compile(
    r"(?i)\b(?:date|timestamp)\s*'|(?:as\s|::)\s*(?:date|timestamp)|\b(?:extract|date_part|strftime)\s*\("
)
_NAME = r"""(?:"[^"]+"|\b[^\W\d]\w*\b(?!\s*[(']))"""
# Two columns that are put in order may be times, whose texts do not sort if their offsets differ.
_ORDERED_NAMES = re.compile(rf"({_NAME})\s*[<>]=?\s*({_NAME})")
_TEXT = re.compile(r"(?i)'|\|\||(?:as\s|::)\s*(?:varchar|text|string)")


class RowSql(RowExpression):
    def __init__(self, sql: str) -> None:
        self.sql = sql
        self._paths: dict[str, tuple[str, ...]] = {}  # Polars can look inside only its own structs
        self._dates: dict[str, Derivation] = {}
        bare = re.sub(QUOTED, "", sql)
        self._variables = {name for names in _LAMBDA.findall(bare) for name in re.findall(r"\w+", names)}
        if _CLOCK.search(bare):
            raise ValueError(f"`{sql}` reads the clock, so its result would change from run to run; write the date out")
        try:
            if re.search(r"(?i)\bselect\b", bare):
                raise ValueError(NOT_ROW_BY_ROW)
            flat = _PATH.sub(self._path_column, mark_dates(sql, self._date_column))
            super().__init__(pl.sql_expr(null_on_zero_divisors(flat)))
        except ENGINE_ERRORS as error:
            raise ValueError(f"`{sql}` is not a Polars SQL expression: {plain_complaint(error)}") from None
        except ValueError as error:
            raise ValueError(f"`{sql}` {error}") from None
        read = [each for name in self._uses for each in (self._dates[name].columns if name in self._dates else [name])]
        self.columns = list(dict.fromkeys(self._paths.get(name, [name])[0] for name in read))
        members = tuple({key: None for root, key in re.findall(r"(\w+)\.(\w+)", bare) if root in self._variables})
        self._uses = {name: _use_of(name, flat, members) for name in self._uses}

    def __str__(self) -> str:
        return self.sql

    def _path_column(self, match: re.Match[str]) -> str:
        if not match["steps"] or match["root"] in self._variables:
            return match[0]
        name = f"$path{len(self._paths)}{'_text' * ('->>' in match['steps'])}"
        steps = re.findall(r"'([^']*)'|(\w+)", match["steps"])
        self._paths[name] = (match["root"], *(quoted or bare for quoted, bare in steps))
        return f'"{name}"'

    def _date_column(self, operand: str) -> str | None:
        in_a_lambda = self._variables.intersection(re.findall(r"\w+", re.sub(QUOTED, "", operand)))
        if in_a_lambda or operand.strip('"') in self._dates:
            return None
        name = f"$date{len(self._dates)}"
        self._dates[name] = Derivation(operand)
        return f'"{name}"'

    def evaluate(self, columns: dict[str, pl.Series], height: int) -> pl.DataFrame:
        columns, errors = dict(columns), []
        for name, (root, *keys) in self._paths.items():
            values = pluck(Values.of(columns[root]).text, [tuple(keys)])[1][tuple(keys)].values.without_nulls()
            columns[name] = (Values.all_of(Kind.CELL, values.text) if name.endswith("_text") else values).pack()
        for name, operand in self._dates.items():
            found = operand.evaluate(columns, height)
            columns[name], no_date = read_dates(found["value"])
            complaint = f"{operand} is used as a date, and is not one in the form 2026-03-10"
            errors += [pl.lit(found["error"]), pl.when(no_date).then(pl.lit(complaint))]
        outcomes = super().evaluate({name: columns[name] for name in self._uses}, height)
        if not errors:
            return outcomes
        outcomes = outcomes.with_columns(error=pl.coalesce(*errors, "error"))
        return outcomes.with_columns(value=pl.when(pl.col("error").is_null()).then("value"))


class Derivation(RowSql):
    """An entry of `derive`, which may give any type."""

    is_condition = False


def _use_of(name: str, sql: str, members: tuple[str, ...]) -> Use:
    mention = re.compile(rf"(?<![\w']){re.escape(name)}(?![\w'])")
    clauses = " ".join(clause for clause in _CLAUSE.findall(sql) if mention.search(clause))
    as_time = bool(_TIME.search(clauses))
    as_text = bool(_TEXT.search(clauses)) and not as_time
    as_time |= any(name == each.strip('"') for pair in _ORDERED_NAMES.findall(sql) for each in pair)
    return Use(as_text, as_time, " " if re.search(r"\d \d\d:", clauses) else "T", members)
