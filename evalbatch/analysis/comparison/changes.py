"""The figures of a comparison."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from evalbatch.analysis.comparison.definitions import Definition


@dataclass(frozen=True)
class Change:
    name: str | None  # the rule; None for whole rows
    base_rate: float | None
    new_rate: float | None
    base_rows: int
    new_rows: int
    regressed: int | None
    fixed: int | None
    p_value: float | None
    adjusted_p_value: float | None  # allows for the number of rules, or of rules and values; it gives the verdict
    verdict: Literal["worse", "better", "noise", "unknown"]

    @property
    def difference(self) -> float | None:
        return None if self.base_rate is None or self.new_rate is None else self.new_rate - self.base_rate


@dataclass(frozen=True)
class RuleChange(Change):
    definition: Definition
    regressed_cases: list[str]
    fixed_cases: list[str]
    traffic_mix: str | None  # the segment whose change of mix explains the change


@dataclass(frozen=True)
class SegmentChange(Change):
    segment: str
    value: str | None
    contribution: float  # to the change in the rule's overall rate
    share_of_drop: float | None
    stands_out: bool  # it fell further than the rows outside it did


@dataclass(frozen=True)
class MetricChange:
    name: str
    base_figure: float | None
    new_figure: float | None
    definition: Definition

    @property
    def difference(self) -> float | None:
        return None if self.base_figure is None or self.new_figure is None else self.new_figure - self.base_figure


@dataclass(frozen=True)
class LostValue:
    """A segment value that only the base has."""

    segment: str
    value: str | None
    base_rows: int


@dataclass(frozen=True)
class Comparison:
    base: str
    new: str
    suites: list[str]
    paired: bool
    shared_cases: int
    segments: list[SegmentChange]  # those that account for most of a drop come first
    overall: RuleChange
    rules: list[RuleChange]
    segments_left_out: int
    metrics: list[MetricChange]
    lost_values: list[LostValue]
    other_version: str | None  # a caution, if another version of evalbatch scored the base

    def to_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)  # type: ignore[no-any-return]
