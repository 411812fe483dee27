"""The causes of each rule's failures in words, and the one that accounts for most."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from evalbatch.analysis.database.tables import WHOLE_ROWS
from evalbatch.analysis.report.drawing import ALL_ROWS, OTHER, Count, Example
from evalbatch.analysis.report.trends import Place
from evalbatch.render.report.passages import one_line, readable
from evalbatch.store.manifest import Manifest
from evalbatch.text.masking import Masker

UNCHECKED = "no code check applies to the row"
_LONGEST_REASON = 400
_LONGEST_FOUND = 80


class MainCause(NamedTuple):
    position: int
    cause: int
    variant: int  # OTHER if no one variant makes up most of the cause
    failures: int
    of_all: int
    words: str  # true of each of these failures
    example: str | None  # the reason of one of them, unless all read the same


class Causes:
    def __init__(
        self,
        manifest: Manifest,
        counts: list[Count],
        examples: list[Example],
        places: list[Place],
        masker: Masker,
        text: bool,
    ) -> None:
        samples = manifest.samples()
        self.samples = {position: samples.get(rule.name, 1) for position, rule in enumerate(manifest.rules)}
        self.places, self.masker, self.text = places, masker, text
        self.counts: dict[int, list[Count]] = defaultdict(list)
        for count in counts:
            self.counts[count.position].append(count)
        self.examples: dict[tuple[int, int, int], list[Example]] = defaultdict(list)
        for example in examples:
            self.examples[example.position, example.cause, example.variant].append(example)

    def worded(self, example: Example, part: str, size: int = _LONGEST_REASON) -> str:
        """The failure's `reason`, `cause` or `found`, which may all quote the row."""
        failure = example.failures.get(example.position)
        if failure is None:
            return UNCHECKED
        if not (self.text or failure["blocked"]):
            return f"cause {example.cause}" if example.cause else "a rarer cause"
        return self.quoted(failure[part] or "", example, size)

    def quoted(self, sentence: str, example: Example, size: int = _LONGEST_REASON) -> str:
        return one_line(readable(self.masker.reason(sentence, example.row.values())), size)

    def labels(self, position: int) -> dict[str, str]:
        """For each cause by its number, and for each variant as in `2.1`."""
        labels = {}
        for (at, cause, variant), (example, *_) in self.examples.items():
            if at != position or cause == OTHER:
                continue
            labels[str(cause)] = self.worded(example, "cause")
            if variant and self.text:
                labels[f"{cause}.{variant}"] = self._of_variant(example)
        return labels

    def main(self, position: int | None, place: Place | None = None) -> MainCause | None:
        """Among one rule's failures, or for None among those of the rule that fails most by itself."""
        number = self.places.index(place) if place else ALL_ROWS
        if position is None:
            position = max(list(self.counts), key=lambda at: self._own_failures(at, number), default=WHOLE_ROWS)
        counts = [count for count in self.counts[position] if count.place == number]
        by_cause: Counter[int] = Counter()
        for count in counts:
            by_cause[count.cause] += count.failures
        listed = [(cause, failures) for cause, failures in by_cause.most_common() if cause != OTHER]
        if not listed:
            return None
        cause, failures = listed[0]
        largest = max((count for count in counts if count.cause == cause), key=lambda count: count.failures)
        examples = self.examples.get((position, cause, largest.variant))
        if not examples:
            return None
        example = next((each for each in examples if number in each.places), examples[0])
        variant = largest.variant if self.text and largest.failures * 2 > failures else OTHER
        failures = largest.failures if variant else failures
        words = one_line(self._of_variant(example) if variant else self.worded(example, "cause"), 200)
        reason = one_line(self.worded(example, "reason"), 200)
        total = by_cause.total()
        return MainCause(position, cause, variant, failures, total, words, None if reason == words else reason)

    def _of_variant(self, example: Example) -> str:
        """What its failures have in common: their reason, or else their cause with the value that they found."""
        cause, reason = self.worded(example, "cause"), self.worded(example, "reason")
        if example.has_one_reason:
            return reason
        found = self.worded(example, "found", _LONGEST_FOUND)
        before, _, after = cause.partition("…")
        filled = (before + each for each in (f'"{found}"', found) if reason.startswith(before + each))
        return next((start + after for start in filled), f"{cause}, with “{found}”")

    def _own_failures(self, position: int, place: int) -> float:
        """Those that were not blocked. For a judge that saw a sample, it is an estimate for all rows."""

        def is_blocked(count: Count) -> bool:
            examples = self.examples.get((position, count.cause, count.variant), [])
            return any(each.failures.get(position, {}).get("blocked") for each in examples[:1])

        own = (count for count in self.counts[position] if count.place == place and not is_blocked(count))
        return sum(count.failures for count in own) / self.samples.get(position, 1)

    def for_script(self, position: int) -> dict[str, Any]:
        return {"labels": self.labels(position), "counts": [count[1:] for count in self.counts[position]]}
