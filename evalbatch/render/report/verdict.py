"""The top of the page: each gate, the failed ones first, with what lies behind it."""

import re
from dataclasses import dataclass

from evalbatch.analysis.comparison.changes import Comparison, SegmentChange
from evalbatch.analysis.database.written_rules import written_gates
from evalbatch.analysis.explain.explaining import in_segments
from evalbatch.analysis.explain.findings import Finding
from evalbatch.analysis.explain.gates import gate_findings
from evalbatch.analysis.report.history import History
from evalbatch.analysis.report.trends import Place, Subject
from evalbatch.render.report.charts import subject_of
from evalbatch.store.manifest import GateResult
from evalbatch.text.masking import Masker
from evalbatch.words import MASKED_NAME

_ORDER = ("failed", "warned", "skipped", "passed")
_FINDINGS, _MARKED_VALUES = 3, 50
# Rows may stand out and still be too few to be why a gate fails.
_SHARE_TO_BLAME = 1 / 3


@dataclass(frozen=True)
class GateStory:
    gate: GateResult
    position: int | None  # of its rule
    places: list[Place]  # the segment values that are to blame, the worst first
    change: SegmentChange | None  # in the first of them, if it got worse there
    finding: Finding | None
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
    look_at: list[Finding]
    marked: set[tuple[str | None, str | None, str | None]]  # each segment, value and rule that stands out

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
            *((subject_of(finding.rule), place) for finding in self.look_at if (place := place_of(finding))),
        ]


def place_of(finding: Finding | None) -> Place | None:
    """Only a finding of one segment value has rows on the page to lead to."""
    return Place(finding.segment, finding.value) if finding and finding.segment else None


def verdict_of(history: History, comparison: Comparison | None, masker: Masker, text: bool) -> Verdict:
    """Without `text`, a finding may name only segments."""
    run, manifest = history.newest, history.newest.manifest
    positions = {rule.name: position for position, rule in enumerate(manifest.rules)}
    changes = comparison.segments if comparison else []
    worse = {(each.name, each.segment, each.value): each for each in changes if each.verdict == "worse"}
    best = gate_findings(run, history.baseline, masker, ("failed", "warned"), only_segments=not text)
    stories, told = [], set()
    for gate, limits, found in zip(manifest.gates, written_gates(manifest), best, strict=True):
        # A scorecard's gates name masked values, which the run's rows do not have.
        past_the_limit = [Place(limits["by"], value) for value in gate.values if not MASKED_NAME.search(value or "")]
        has_limit = any(limits.get(name) is not None for name in ("min_pass_rate", "max_failures", "max_drop"))
        of_failures = has_limit and not gate.metric
        finding = found if found and (found.share >= _SHARE_TO_BLAME or found.is_new) else None
        main_place = None if limits.get("by") else place_of(finding)
        places = [main_place] if main_place else past_the_limit
        change = worse.get((gate.rule, *places[0])) if places and of_failures else None
        stories.append(GateStory(gate, positions.get(gate.rule or ""), places, change, finding, of_failures))
        told |= {(gate.rule, *place) for place in places if of_failures}
    drops = [change for key, change in worse.items() if change.name and change.stands_out and key not in told]
    told |= {(change.name, change.segment, change.value) for change in drops[:_FINDINGS]}
    standing_out = in_segments(run, manifest.segments, masker, _MARKED_VALUES)
    explained = {story.finding.rule for story in stories if story.finding}
    others = list(dict.fromkeys(filter(None, [*best, *standing_out])))
    return Verdict(
        gates=sorted(stories, key=lambda story: _ORDER.index(story.gate.status)),
        drops=drops[:_FINDINGS],
        look_at=[
            each
            for each in others[:_FINDINGS]
            if each.rule not in explained and (each.rule, each.segment, each.value) not in told
        ],
        marked={(each.segment, each.value, each.rule) for each in standing_out},
    )
