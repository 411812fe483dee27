"""The checks and the log formats that other installed packages add."""

from collections.abc import Collection
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from evalbatch.errors import SuiteError, user_error

CHECKS, FORMATS = "evalbatch.checks", "evalbatch.formats"


@cache
def installed(group: str) -> list[EntryPoint]:
    return list(entry_points(group=group))


def by_name(group: str, taken: Collection[str]) -> dict[str, EntryPoint]:
    points: dict[str, EntryPoint] = {}
    for point in installed(group):
        if point.name in taken or point.name in points:
            owner = _package(points[point.name]) if point.name in points else "evalbatch"
            raise SuiteError(
                f"The name '{point.name}', which {_package(point)} adds to {group}, is taken by {owner}."
                " Rename it, or uninstall that package."
            )
        points[point.name] = point
    return points


def load(point: EntryPoint) -> Any:
    try:
        return point.load()
    except Exception as error:
        raise SuiteError(f"'{point.name}' of {_package(point)} could not be loaded: {user_error(error)}") from None


def _package(point: EntryPoint) -> str:
    return f"the package {point.dist.name if point.dist else point.module}"
