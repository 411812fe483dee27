"""The members that a suite's SQL names inside input columns, such as `meta.error`.

A misspelt member would be null on every row, so one that no record has is a mistake, as an unknown column is.
"""

from collections.abc import Collection

import polars as pl

from evalbatch.checks.custom import Expr
from evalbatch.errors import InputError
from evalbatch.scoring.names import ColumnNames
from evalbatch.scoring.rows import BatchRows
from evalbatch.values.column import PACKED, Values
from evalbatch.values.paths import Path, parse_path, path_step, pluck


class Members:
    def __init__(self, names: ColumnNames) -> None:
        suite = names.suite
        checks = [check for rule in suite.rules for check, _ in rule.leaves()]
        every_sql = [suite.input.filter, *suite.derive.values(), *(rule.when for rule in suite.rules)]
        every_sql += [check.sql for check in checks if isinstance(check, Expr)]
        paths = (_in_any_item((name, *path)) for sql in every_sql if sql for name, path in sql.members)
        # What a model wrote may well lack a member in every reply.
        self._paths = {
            _spelled(path): path
            for path in paths
            if len(path) > 1 and names.resolve(str(path[0])).origin in ("input", "expected")
        }
        self._optional = {_in_any_item(parse_path(name)) for name in suite.input.optional}
        self._found: set[str] = set()

    def found_so_far(self, rows: BatchRows) -> list[str]:
        """In these rows, or in any before them."""
        for spelling, (name, *path) in self._paths.items():
            if spelling not in self._found and _has(rows.as_read(str(name)), tuple(path)):
                self._found.add(spelling)
        return sorted(self._found)

    def refuse_unknown(self, found: Collection[str]) -> None:
        """`found` has the columns and the members that were found, if the rows were scored elsewhere."""
        for spelling, path in self._paths.items():
            # An optional column excuses its members only if it is absent itself.
            first = 2 if path[0] in found else 1
            is_optional = any(path[:size] in self._optional for size in range(first, len(path) + 1))
            if spelling not in found and spelling not in self._found and not is_optional:
                raise InputError(
                    f"The suite names the member '{spelling}', and no record has it."
                    " Mend its spelling or, if it may be absent, list it in `input.optional`."
                )


def _in_any_item(path: Path) -> Path:
    """A list may be too short for an index, and that is no mistake."""
    while path and not isinstance(path[-1], str):
        path = path[:-1]
    return tuple(step if isinstance(step, str) else ... for step in path)


def _spelled(path: Path) -> str:
    return "".join(path_step(step) if isinstance(step, str) else "[*]" for step in path).removeprefix(".")


def _has(series: pl.Series, path: Path) -> bool:
    """A member that is null does exist."""
    if not path:
        return True
    if isinstance(series.dtype, pl.Struct) and series.dtype != PACKED:
        return path[0] in series.struct.fields and _has(series.struct.unnest()[str(path[0])], path[1:])
    if isinstance(series.dtype, pl.List):
        return path[0] is ... and _has(series.explode(), path[1:])
    return bool(pluck(Values.of(series).text, [path])[1][path].values.kind.count())
