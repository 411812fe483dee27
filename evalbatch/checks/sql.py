"""`sql`: the text is one SQL statement, of a kind and on tables that are allowed. Nothing is run."""

from functools import cache
from typing import Any

from pydantic import field_validator

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import clipped
from evalbatch.checks.base.result import Problem, Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.errors import choices_hint
from evalbatch.options import RowList

_OTHER_NAMES = {"postgresql": "postgres", "mssql": "tsql", "sqlserver": "tsql", "mariadb": "mysql"}


class SqlStatement(ValueCheck):
    """The text is one statement that parses."""

    name = "sql"
    goes_row_by_row = True

    dialect: str | None = None
    read_only: bool = False
    tables: RowList | None = None

    @field_validator("dialect")
    @classmethod
    def _known(cls, dialect: Any) -> Any:
        from sqlglot.dialects import DIALECT_MODULE_NAMES

        name = dialect and _OTHER_NAMES.get(dialect.lower(), dialect.lower())
        if dialect is not None and name not in DIALECT_MODULE_NAMES:
            raise ValueError(f"unknown dialect '{dialect}'. {choices_hint(name, sorted(DIALECT_MODULE_NAMES))}")
        return name

    def examine(self, inputs: CheckInput) -> Result:
        once = cache(self._problem)  # a product asks for the same few queries again and again
        return inputs.each_row(
            lambda text, tables: once(text, None if tables is None else tuple(tables)), self.option("tables")
        )

    def _problem(self, text: str, tables: tuple[str, ...] | None) -> Problem | None:
        from evalbatch.text import sql_statements  # sqlglot takes half a second to import

        try:
            statement = sql_statements.parse_one(text, self.dialect)
        except sql_statements.NotAStatement as error:
            # What cannot be read is not known to write, so `not` must not take it for a write.
            unevaluable = self.read_only or tables is not None
            return Problem(error.template, *error.details, span=error.span, unevaluable=unevaluable)
        if self.read_only and (write := sql_statements.first_write(statement)):
            return Problem("is not read-only: it has {}", write)
        if tables is not None and (table := sql_statements.first_other_table(statement, tables, self.dialect)):
            name, span = table
            return Problem("names the table {}, which is not in `tables`", clipped(name), span=span)
        return None
