"""The trend as charts: where each point and date goes, and a drop in words."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from evalbatch.analysis.database.timeline import as_of
from evalbatch.analysis.database.views import run_names
from evalbatch.analysis.database.written_rules import written_gates
from evalbatch.analysis.report.trends import (
    Drop,
    Place,
    Point,
    Subject,
    lasting_drop,
    mean_rate,
    past_the_limit,
    trend_points,
)
from evalbatch.render.report.labels import Labels
from evalbatch.store.manifest import StoredRun
from evalbatch.words import figure, percent, plural

_DATES_ON_AN_AXIS = 4
_MOST_CHARTS = 30
_ALL_ROWS = "all rows"


@dataclass(frozen=True)
class Line:
    label: str
    points: list[Point]
    drop: str | None = None  # in words
    drop_began: int | None = None  # the run

    def figure_of(self, run: int) -> float | None:
        return next((point.figure for point in self.points if point.run == run), None)


@dataclass(frozen=True)
class Chart:
    """Positions are in percent of the plot, from its top left corner."""

    name: str
    lines: list[Line]  # all rows, and then the segment value that is to blame, if one is
    is_metric: bool
    bottom: float
    top: float

    @property
    def spell(self) -> Callable[[float | None], str]:
        return figure if self.is_metric else percent

    def y(self, value: float) -> float:
        return round(100 * (self.top - value) / (self.top - self.bottom), 1)

    def axis(self) -> list[str]:
        values = self.top, (self.top + self.bottom) / 2, self.bottom
        return [figure(value) if self.is_metric else f"{value:.0%}" for value in values]


class Trend:
    def __init__(self, runs: list[StoredRun], blamed: dict[Subject, Place], labels: Labels) -> None:
        """`blamed` has, for some rules and metrics, a segment value to follow too."""
        self.names, self.dates = run_names(runs), _dates(runs)
        self.blamed, self.labels = blamed, labels
        self.points = trend_points(runs, set(blamed.values()))
        manifest = runs[-1].manifest
        # By metric, and by whether the gate looks at each value.
        self.broken_gates = {
            (subject_of(metric=gate.metric), bool(limits.get("by"))): (limits, gate.baseline)
            for gate, limits in zip(manifest.gates, written_gates(manifest), strict=True)
            if gate.metric and gate.status in ("failed", "warned")
        }
        subjects = {Subject(): "Whole rows"} | {subject_of(rule.name): rule.name for rule in manifest.rules}
        subjects |= {subject_of(metric=name): name for name in manifest.metrics}
        charts = {subject: self._chart(subject, name) for subject, name in subjects.items() if subject in self.points}
        # What a gate or a finding names comes first, and then whatever has dropped.
        named = {*blamed, *(subject for subject, _ in self.broken_gates)}
        order = sorted(charts, key=lambda each: (each not in named, not charts[each].lines[0].drop))
        self.charts = {subject: charts[subject] for subject in order[:_MOST_CHARTS]}
        self.charts_left_out = len(order[_MOST_CHARTS:])

    def x(self, run: int) -> float:
        return round(100 * run / (len(self.names) - 1), 1)

    def anchor(self, subject: Subject) -> str:
        return f"chart-{list(self.charts).index(subject) + 1}"

    def path(self, chart: Chart, points: Sequence[Point], height: str = "figure") -> str:
        return " ".join(f"{self.x(point.run)},{chart.y(getattr(point, height))}" for point in points)

    def ticks(self) -> list[int]:
        """The runs whose dates stand under each chart."""
        last = len(self.names) - 1
        steps = next((steps for steps in (3, 2) if last % steps == 0), min(last, _DATES_ON_AN_AXIS - 1))
        return sorted({round(last * step / steps) for step in range(steps + 1)})

    def drop_in_words(self, subject: Subject, place: Place | None) -> str | None:
        """In the place if its chart follows it and it dropped there, and else over all rows."""
        lines = self.charts[subject].lines if subject in self.charts else []
        lines = lines if self.blamed.get(subject) == place else lines[:1]
        return next((line.drop for line in reversed(lines) if line.drop), None)

    def _chart(self, subject: Subject, name: str) -> Chart:
        lines = [self._line(subject, _ALL_ROWS, self.points[subject])]
        place = self.blamed.get(subject)
        if place and (points := self.points.get(subject._replace(place=place))):
            lines.append(self._line(subject, self.labels.place(*place), points))
        low = min(point.low for line in lines for point in line.points)
        high = max(point.high for line in lines for point in line.points)
        if subject.metric:
            margin = (high - low) / 10 or abs(high) / 10 or 1
            return Chart(name, lines, True, low - margin, high + margin)
        bottom = min(math.floor(low * 50) / 50, 0.98)
        return Chart(name, lines, False, bottom, max(math.ceil(high * 50) / 50, bottom + 0.02))

    def _line(self, subject: Subject, label: str, points: list[Point]) -> Line:
        gate = self.broken_gates.get((subject, label != _ALL_ROWS))
        if gate and points[-1].run == len(self.names) - 1:
            drop, word = past_the_limit(points, *gate), self._metric_in_words
        else:
            drop, word = lasting_drop(points), self._drop_in_words
        return Line(label, points, word(label, drop), drop.since[0].run) if drop else Line(label, points)

    def _drop_in_words(self, label: str, drop: Drop) -> str:
        when, before, since = self._periods(drop)
        return (
            f"The drop in {label} began {when}: {percent(mean_rate(drop.before))} passed in {before} before,"
            f" and {percent(mean_rate(drop.since))} in {since}."
        )

    def _metric_in_words(self, label: str, drop: Drop) -> str:
        when, before, since = self._periods(drop)
        if not drop.before:
            return f"In {label} it is past the limit in every run here, the first of them {when}."
        was, now = (median(point.figure for point in side) for side in (drop.before, drop.since))
        return (
            f"The {'rise' if now > was else 'drop'} in {label} began {when}: the median is {figure(was)} in {before}"
            f" before, and {figure(now)} in {since}."
        )

    def _periods(self, drop: Drop) -> tuple[str, str, str]:
        first = drop.since[0].run
        date, name = self.dates[first], self.names[first]
        return (
            f"with the run {name}" if date == name else f"on {date}",
            "the run" if len(drop.before) == 1 else f"the {plural(len(drop.before), 'run')}",
            "this run" if len(drop.since) == 1 else f"the {plural(len(drop.since), 'run')} since",
        )


def subject_of(rule: str | None = None, metric: str | None = None) -> Subject:
    return Subject(rule and rule.lower(), metric and metric.lower())


def _dates(runs: list[StoredRun]) -> list[str]:
    """As short as tells most of the runs apart. Runs of the same minute go by their names."""
    times = [as_of(run) for run in runs]
    year = " %Y" if (times[-1] - times[0]).days > 300 else ""
    for form in (f"%b{year}", f"%b{year} %H:%M"):
        dates = [f"{time.day} {time.strftime(form)}" for time in times]
        if len(set(dates)) > 0.8 * len(dates):
            return dates
    return run_names(runs)
