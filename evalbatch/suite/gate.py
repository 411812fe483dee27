"""An entry of `gates`."""

import math
import re
from datetime import timedelta
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import PlainValidator, WithJsonSchema, model_validator

from evalbatch.errors import choices_hint
from evalbatch.options import Count, Number, Options, Share, problem_at
from evalbatch.suite.metric import check_metric, sealed_engine

LIMITS = ("min_pass_rate", "max_failures", "min_rows", "max_drop")
_METRIC_LIMITS = ("min", "max", "max_rise", "max_drop")
_HOURS = {"h": 1, "d": 24, "w": 7 * 24}


def parse_duration(text: str) -> timedelta:
    if not (parts := re.fullmatch(r"(\d{1,5}) ?([hdw])", str(text).strip())):
        raise ValueError(f"expected hours, days or weeks, such as 7d, 36h or 2w, found '{text}'")
    return timedelta(hours=int(parts[1]) * _HOURS[parts[2]])


def _duration(text: Any) -> str:
    if not parse_duration(text):
        raise ValueError("is no time at all, so the gate would have no run to compare with")
    return str(text)


def _movement(given: Any) -> float | str:
    is_share = isinstance(given, str) and re.fullmatch(r"\d+(\.\d+)? ?%", given)
    if not (is_share or (type(given) in (int, float) and 0 <= given < math.inf)):
        raise ValueError(f"expected a number from 0 up, or for a metric a share such as 20%, found {given!r}")
    return given  # type: ignore[no-any-return]


# How far a figure may move from the baseline's: in its own unit, or as a share of the baseline, such as "20%".
_Movement = Annotated[float | str, PlainValidator(_movement), WithJsonSchema({"type": ["number", "string"]})]
_Duration = Annotated[str, PlainValidator(_duration), WithJsonSchema({"type": "string"})]


class Gate(Options):
    """A limit that decides the exit code."""

    rule: str | None = None
    metric: str | None = None
    by: str | None = None
    skip_below: Count | None = None
    level: Literal["fail", "warn"] = "fail"
    min_pass_rate: Share | None = None
    max_failures: Count | None = None
    min_rows: Count | None = None
    max_drop: _Movement | None = None
    max_rise: _Movement | None = None
    against: _Duration | None = None
    significant: bool = False
    min: Number | None = None
    max: Number | None = None

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.metric is None:
            self._refuse_keys(
                ("min", "max", "max_rise"), f"goes only with `metric`; the other limits are {', '.join(LIMITS)}"
            )
            if all(getattr(self, limit) is None for limit in LIMITS):
                raise ValueError(f"a gate needs a limit: {', '.join(LIMITS)}")
            if isinstance(self.max_drop, str) or (self.max_drop or 0) > 1:
                raise problem_at(("max_drop",), "of a pass rate must be from 0 to 1: 0.02 is two percentage points")
        else:
            limits = ", ".join(_METRIC_LIMITS)
            of_rates = ("rule", *(limit for limit in LIMITS if limit not in _METRIC_LIMITS))
            self._refuse_keys(of_rates, f"does not go with `metric`, whose limits are {limits}")
            if all(getattr(self, limit) is None for limit in _METRIC_LIMITS):
                raise ValueError(f"a gate on a metric needs a limit: {limits}")
            if self.min is not None and self.max is not None and self.min > self.max:
                raise problem_at(("min",), "is above `max`, so the gate could never hold")
        if self.significant and (self.max_drop is None or self.metric):
            raise problem_at(("significant",), "goes only with `max_drop` of a pass rate")
        if self.against and not self.needs_baseline:
            raise problem_at(("against",), "goes only with `max_drop`, `max_rise`, or `min_rows` with `by`")
        if self.skip_below is not None and self.by is None:
            raise problem_at(("skip_below",), "goes only with `by`")
        return self

    @property
    def limits_change(self) -> bool:
        return self.max_drop is not None or self.max_rise is not None

    @property
    def needs_baseline(self) -> bool:
        """Only a baseline can tell that a value of `by` has no rows at all."""
        return self.limits_change or bool(self.by and self.min_rows)

    def _refuse_keys(self, keys: tuple[str, ...], message: str) -> None:
        for key in keys:
            if getattr(self, key) is not None:
                raise problem_at((key,), message)

    def describe_limits(self) -> str:
        limits = []
        if self.min is not None:
            limits.append(f"at least {self.min:,}")
        if self.max is not None:
            limits.append(f"at most {self.max:,}")
        if self.min_pass_rate is not None:
            limits.append(f"pass rate at least {_in_hundredths(self.min_pass_rate)}%")
        if self.max_failures is not None:
            limits.append(f"at most {self.max_failures:,} failures")
        if self.min_rows is not None:
            limits.append(f"at least {self.min_rows:,} rows")
        if self.metric:
            moves = {"rise": self.max_rise, "drop": self.max_drop}
            limits += [f"{move} at most {_spelled(limit)}" for move, limit in moves.items() if limit is not None]
        elif self.max_drop is not None:
            drop = "significant drop" if self.significant else "drop"
            limits.append(f"{drop} at most {_in_hundredths(self.max_drop)} points")
        against = f" against the last {self.against}" if self.against else ""
        return ", ".join(limits) + against + (f" in every {self.by}" if self.by else "")


def _spelled(movement: float | str) -> str:
    return movement if isinstance(movement, str) else f"{movement:,}"


def _in_hundredths(share: float | str) -> str:
    return f"{Fraction(str(share)) * 100.0:.10g}"


def check_gate_names(gates: list[Gate], rules: list[str], segments: list[str], metrics: dict[str, str]) -> None:
    """Checks the metrics too."""
    if metrics:
        _check_metrics(metrics, rules)
    for place, gate in enumerate(gates):
        for key, name, known in (("rule", gate.rule, rules), ("metric", gate.metric, list(metrics))):
            if name is not None and name.lower() not in map(str.lower, known):
                hint = choices_hint(name, known, f"{key}s")
                raise problem_at(("gates", place, key), f"unknown {key} '{name}'. {hint}")
        if gate.by is not None and gate.by not in segments:
            hint = choices_hint(gate.by, segments, "segments")
            raise problem_at(("gates", place, "by"), f"'{gate.by}' is not in `segments`. {hint}")


def _check_metrics(metrics: dict[str, str], rules: list[str]) -> None:
    names = [name.lower() for name in metrics]
    with sealed_engine(threads=1) as engine:
        for place, (name, sql) in enumerate(metrics.items()):
            if not re.fullmatch(r"\w+", name):
                raise problem_at(("metrics", name), "a metric's name may hold only letters, digits and _")
            if names.index(name.lower()) != place:
                raise problem_at(("metrics", name), f"two metrics are named '{name}' (case is ignored); rename one")
            try:
                check_metric(engine, sql, rules)
            except ValueError as error:
                raise problem_at(("metrics", name), str(error)) from None
