"""The top of the page: each gate, the failed ones first, with what lies behind it."""

import re
from dataclasses import dataclass
from typing import Any

from evalbatch.analysis.comparison.changes import Comparison, SegmentChange
from evalbatch.analysis.database.written_rules import written_gates
from evalbatch.analysis.report.blame import Blame, Place
from evalbatch.analysis.report.trends import Subject
from evalbatch.render.report.charts import subject_of
from evalbatch.store.manifest import GateResult, Manifest

_ORDER = ("failed", "warned", "skipped", "passed")
_FINDINGS = 3


@dataclass(frozen=True)
class GateStory:
    gate: GateResult
    position: int | None  # of its rule
    places: list[Place]  # the segment values that are to blame, the worst first
    change: SegmentChange | None  # in the first of them, if it got worse there
    standing: dict[str, Any] | None  # its row of `worst_segments`, if it stands out
    is_about_failures: bool  # and not about a metric or the number of rows

    @property
    def is_broken(self) -> bool:
        return self.gate.status in ("failed", "warned")

    @property
    def place(self) -> Place | None:
        return self.places[0] if self.places else None

    @property
    def subject(self) -> Subject:
        return subject_of(self.gate.rule, self.gate.metric)

    @property
    def name(self) -> str:
        """On the page, "points" alone are those that rules earn."""
        return re.sub(r"(drop at most \S+) points", r"\1 percentage points", self.gate.name)


@dataclass(frozen=True)
class Verdict:
    gates: list[GateStory]
    # What else a reader should see, where no broken gate has said it.
    drops: list[SegmentChange]
    standing_out: list[dict[str, Any]]

    @property
    def status(self) -> str:
        statuses = {story.gate.status for story in self.gates}
        return next((status for status in ("failed", "warned", "passed") if status in statuses), "skipped")

    def subjects(self) -> list[Subject]:
        """What the top of the page is about, the most pressing first."""
        return [story.subject for story in self.gates if story.is_broken] + [subject for subject, _ in self.blamed()]

    def blamed(self) -> list[tuple[Subject, Place]]:
        """Every segment value that the top of the page names, the most pressing first."""
        return [
            *((story.subject, place) for story in self.gates for place in story.places),
            *((subject_of(change.name), Place(change.segment, change.value)) for change in self.drops),
            *((subject_of(row["rule"]), Place(row["segment"], row["value"])) for row in self.standing_out),
        ]


def verdict_of(manifest: Manifest, blame: Blame, comparison: Comparison | None) -> Verdict:
    positions = {rule.name: position for position, rule in enumerate(manifest.rules)}
    changes = comparison.segments if comparison else []
    worse = {(each.name, each.segment, each.value): each for each in changes if each.verdict == "worse"}
    standing = {(row["rule"], row["segment"], row["value"]): row for row in blame.standing_out}
    stories, told = [], set()
    for gate, limits, places in zip(manifest.gates, written_gates(manifest), blame.by_gate, strict=True):
        of_failures = any(limits.get(name) is not None for name in ("min_pass_rate", "max_failures", "max_drop"))
        first = (gate.rule, *places[0]) if places and of_failures else None
        position = positions.get(gate.rule or "")
        change, standing_there = (worse.get(first), standing.get(first)) if first else (None, None)
        stories.append(GateStory(gate, position, places, change, standing_there, of_failures))
        told |= {(gate.rule, *place) for place in places if of_failures}
    drops = [change for key, change in worse.items() if change.name and change.stands_out and key not in told]
    told |= {(change.name, change.segment, change.value) for change in drops[:_FINDINGS]}
    return Verdict(
        gates=sorted(stories, key=lambda story: _ORDER.index(story.gate.status)),
        drops=drops[:_FINDINGS],
        standing_out=[row for key, row in list(standing.items())[:_FINDINGS] if key not in told],
    )
