"""Pass rates and metrics over a suite's runs, and the run with which a drop began."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

from evalbatch.analysis.database.connection import Database
from evalbatch.analysis.database.views import run_names
from evalbatch.store.manifest import StoredRun
from evalbatch.values.duck import quote_text

# Any run might be the first of a new level, so the bar is higher than for a single test.
_STANDARD_ERRORS = 3.5
_MEDIAN_OF_Z_SQUARED = 0.455
_RUNS_TO_TELL_THE_NOISE = 6
_NO_LIMITS = {"min": -math.inf, "max": math.inf}


class Place(NamedTuple):
    segment: str
    value: str | None


class Point(NamedTuple):
    run: int  # its place among the runs
    figure: float
    low: float
    high: float
    rows: float  # how many independent rows it is worth; 0 for a metric


class Subject(NamedTuple):
    """Names are in lower case, since they match across runs whatever their case."""

    rule: str | None = None  # None with no metric is whole rows
    metric: str | None = None
    place: Place | None = None


@dataclass(frozen=True)
class Drop:
    before: Sequence[Point]  # the runs at the old level
    since: Sequence[Point]


def trend_points(runs: list[StoredRun], places: Collection[Place]) -> dict[Subject, list[Point]]:
    """For all rows and for each of the places, oldest first."""
    wanted = ["segment is null"]
    for segment, value in places:
        is_value = "value is null" if value is None else f"value = {quote_text(value)}"
        wanted.append(f"(segment = {quote_text(segment)} and {is_value})")
    with Database(runs) as database:
        rows = database.rows(f"""
            from (
                select run, segment, value, lower(rule) as rule, pass_rate as figure, low, high, effective_rows as size
                from tallies
                union all by name
                select run, segment, value, lower(metric) as metric, figure, figure as low, figure as high, 0 as size
                from metrics)
            where figure is not null and ({" or ".join(wanted)})""")
    order = {name: number for number, name in enumerate(run_names(runs))}
    points = defaultdict(list)
    for row in sorted(rows, key=lambda row: order[row["run"]]):
        place = Place(row["segment"], row["value"]) if row["segment"] else None
        point = Point(order[row["run"]], row["figure"], row["low"], row["high"], row["size"])
        points[Subject(row["rule"], row["metric"], place)].append(point)
    return dict(points)


def lasting_drop(points: Sequence[Point]) -> Drop | None:
    """If the last change of level was down, the falls that led there without a rise between them."""
    if len(points) < 2 or not all(point.rows for point in points):
        return None
    levels = _levels(points, _excess_noise(points))
    first = len(levels) - 1
    while first and mean_rate(levels[first - 1]) > mean_rate(levels[first]):
        first -= 1
    since = [point for level in levels[first + 1 :] for point in level]
    return Drop(levels[first], since) if since else None


def past_the_limit(points: Sequence[Point], limits: dict[str, Any], baseline: float | None) -> Drop | None:
    """The latest runs in a row whose metric is past a gate's limit, and those before them.

    For a limit on its change, they are the runs that are nearer to the newest than to the gate's `baseline`.
    """
    low, high = (default if limits.get(name) is None else limits[name] for name, default in _NO_LIMITS.items())
    newest = points[-1].figure
    if low <= newest <= high and baseline is not None:
        halfway = (newest + baseline) / 2
        low, high = (-math.inf, halfway) if newest > baseline else (halfway, math.inf)
    first = len(points)
    while first and not low <= points[first - 1].figure <= high:
        first -= 1
    return Drop(points[:first], points[first:]) if points[first:] else None


def mean_rate(points: Sequence[Point]) -> float:
    return sum(point.figure * point.rows for point in points) / sum(point.rows for point in points)


def _levels(points: Sequence[Point], noise: float) -> list[Sequence[Point]]:
    """Splits the runs where the two sides differ most, for as long as that is more than chance."""
    splits = [(abs(_z(points[:at], points[at:])), at) for at in range(1, len(points))]
    z, at = max(splits, default=(0, 0))
    if z < _STANDARD_ERRORS * noise:
        return [points]
    return _levels(points[:at], noise) + _levels(points[at:], noise)


def _excess_noise(points: Sequence[Point]) -> float:
    """Real traffic varies from night to night by more than sampling does. This is by what factor."""
    if len(points) < _RUNS_TO_TELL_THE_NOISE:
        return 1
    usual_step = median(_z([one], [other]) ** 2 for one, other in pairwise(points))
    return math.sqrt(max(1, usual_step / _MEDIAN_OF_Z_SQUARED))


def _z(before: Sequence[Point], after: Sequence[Point]) -> float:
    pooled = mean_rate([*before, *after])
    variance = pooled * (1 - pooled) * sum(1 / sum(point.rows for point in side) for side in (before, after))
    return (mean_rate(after) - mean_rate(before)) / math.sqrt(variance) if variance > 0 else 0
