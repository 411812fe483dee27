"""A suite's SQL over one row."""


class RowSql:
    is_condition = True  # it must give true or false

    def __init__(self, sql: str) -> None:
        # Importing sqlglot takes some 60 ms, which a suite with no SQL is spared.
        from evalbatch.expressions.planning import Planner
        from evalbatch.expressions.syntax import parse

        self.sql, planner = sql, Planner()
        try:
            self.formula = (planner.truth if self.is_condition else planner.value)(parse(sql))
        except ValueError as error:
            raise ValueError(f"`{sql}` {error}") from None
        except RecursionError:
            raise ValueError("is nested too deeply; give parts of it names in `derive`") from None
        self.columns, self.members = list(planner.columns), list(planner.members)

    def __str__(self) -> str:
        return self.sql

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.sql,)


class Derivation(RowSql):
    """An entry of `derive`, which may give any type."""

    is_condition = False
