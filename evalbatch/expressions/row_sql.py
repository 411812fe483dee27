"""A suite's SQL over one row."""

from functools import lru_cache

from evalbatch.expressions.formulas import Formula
from evalbatch.values.paths import Path


@lru_cache(maxsize=1024)  # `score` may be called for each reply, and loads its suite every time
def _planned(sql: str, is_condition: bool) -> tuple[Formula, list[str], list[tuple[str, Path]]]:
    # Importing sqlglot takes some 60 ms, which a suite with no SQL is spared.
    from evalbatch.expressions.planning import Planner
    from evalbatch.expressions.syntax import parse

    planner = Planner()
    try:
        formula = (planner.truth if is_condition else planner.value)(parse(sql))
    except ValueError as error:
        raise ValueError(f"`{sql}` {error}") from None
    except RecursionError:
        raise ValueError("is nested too deeply; give parts of it names in `derive`") from None
    return formula, list(planner.columns), list(planner.members)


class RowSql:
    is_condition = True  # it must give true or false

    def __init__(self, sql: str) -> None:
        self.sql = sql
        self.formula, self.columns, self.members = _planned(sql, self.is_condition)

    def __str__(self) -> str:
        return self.sql

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.sql,)


class Derivation(RowSql):
    """An entry of `derive`, which may give any type."""

    is_condition = False
