"""The failing rows as JSON for the page's script, within the room that the page has for them."""

import json
from collections.abc import Iterable
from typing import Any

from evalbatch.analysis.database.tables import WHOLE_ROWS
from evalbatch.analysis.figures.summary import Summary
from evalbatch.analysis.report.drawing import Example
from evalbatch.render.report.causes import Causes
from evalbatch.render.report.evidence import Evidence, deciding_failure
from evalbatch.render.report.labels import Labels
from evalbatch.render.row_values import not_stored
from evalbatch.scoring.names import ROW_KEY
from evalbatch.store.manifest import Manifest

# Characters of a reply. Texts get shorter, and at last go, before a cause or a cell is left with no example.
_TEXT_SIZES = (1200, 400, 120, 0)
_MOST_OTHER_RULES = 8


def as_json(value: Any) -> str:
    """Safe inside a script element."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


class ScriptData:
    def __init__(self, manifest: Manifest, summary: Summary, causes: Causes, labels: Labels) -> None:
        self.manifest, self.summary, self.causes, self.labels = manifest, summary, causes, labels
        self.masker = causes.masker

    def within(self, room: int, examples: list[Example]) -> str:
        """`room` is in bytes."""
        data = self._counts()
        room -= len(as_json(data).encode())
        evidence = Evidence(self.manifest, self.masker) if self.causes.text else None
        essential = sum(example.is_essential for example in examples)
        for size in _TEXT_SIZES if evidence else (0,):
            entries = _those_that_fit((self._entry(example, evidence, size) for example in examples), room)
            if len(entries) >= essential:
                break
        return as_json(data | {"examples": entries})

    def _counts(self) -> dict[str, Any]:
        summary = self.summary
        rules = [
            {"name": rule.name, "description": rule.description, **self.causes.for_script(position)}
            for position, rule in enumerate(summary.rules)
        ]
        places = [
            {"segment": segment.name, "value": self.labels.value(segment.name, each.value), "failed": each.failed}
            for segment in summary.segments
            for each in segment.values
        ]
        return {
            "rules": rules,
            "unchecked": self.causes.for_script(WHOLE_ROWS),
            "segments": list(self.manifest.segments),
            "places": places,
            "failed": summary.failed,
            "lacks": not_stored(self.manifest),
        }

    def _entry(self, example: Example, evidence: Evidence | None, size: int) -> dict[str, Any]:
        row, deciding = example.row, deciding_failure(example)
        segments = zip(self.manifest.segments, row["$segments"], strict=True)
        others = [failure for at, failure in sorted(example.failures.items()) if at != example.position]
        reason = self.causes.worded(example, "reason") if evidence else None
        is_blocked = deciding is not example.failures.get(example.position)
        if evidence and deciding and is_blocked:
            reason = f"{reason}: {self.causes.quoted(deciding['reason'], example)}"
        entry = {
            "rule": example.position,
            "cause": example.cause,
            "variant": example.variant,
            "places": example.places,
            "blocked": is_blocked,
            "row": row[ROW_KEY],
            "id": self.labels.name(row["id"]),
            "case": row["case_id"] != row["id"] and row["case_id"] and self.labels.name(row["case_id"]),
            "source": row["source_file"] and f"{self.labels.name(row['source_file'])}:{row['source_line']}",
            "segments": [self.labels.value(*place) for place in segments],
            "reason": reason,
            "also": [failure["rule"] for failure in others if not failure["blocked"]][:_MOST_OTHER_RULES],
            "blocks": evidence.blocks(example, size) if evidence and size else [],
        }
        if evidence and not size:
            entry["blocks"] = [{"note": "The page has no room for this row's text"}]
        return {name: value for name, value in entry.items() if value is not None and value is not False}


def _those_that_fit(entries: Iterable[dict[str, Any]], room: int) -> list[dict[str, Any]]:
    kept = []
    for entry in entries:
        if (room := room - len(as_json(entry).encode()) - 1) < 0:
            break
        kept.append(entry)
    return kept
