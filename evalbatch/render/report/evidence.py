"""What a reader needs beside a failure: the `show` columns, the text that failed, and what it was compared with.

All of it is what the check stored with the failure. Nothing here knows a check or its options.
"""

import json
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from evalbatch.analysis.database.written_rules import stored_column
from evalbatch.analysis.report.drawing import Example
from evalbatch.render.report.conversation import Conversation, call_blocks
from evalbatch.render.report.marking import failing_span, field_span
from evalbatch.render.report.passages import Block, block_of
from evalbatch.render.row_values import TOLD_BY_TURNS, listed_calls, spelled, turns_of
from evalbatch.store.manifest import Manifest
from evalbatch.text.masking import Masker


def deciding_failure(example: Example) -> dict[str, Any] | None:
    """The example's own failure or, if it was blocked, that of the rule that blocked it."""
    own = example.failures.get(example.position)
    if own is None or not own["blocked"]:
        return own
    return example.failures[max(at for at, failure in example.failures.items() if not failure["blocked"])]


class Evidence:
    def __init__(self, manifest: Manifest, masker: Masker) -> None:
        self.manifest = manifest
        self.block = partial(block_of, masker)
        self.stored_as = cache(partial(stored_column, manifest))

    def blocks(self, example: Example, size: int) -> list[Block]:
        row, failure = example.row, deciding_failure(example)
        column = self.stored_as(failure["column"] or "reply") if failure else "reply"
        compared = list(self._compared_with(row, failure)) if failure else []
        # The turns show these in their places. Above them, the last user's turn would pass for the first.
        told = {column, "reply", *(source for _, source, _ in compared), *(TOLD_BY_TURNS if turns_of(row) else ())}
        blocks = [
            self.block(name, row[stored], size // 2)
            for name, stored in self.manifest.show.items()
            if stored not in told and row[stored] is not None
        ]
        blocks += self._looked_at(row, failure, column, size)
        for label, _, value in compared:
            # Where two objects were compared, the field that differs is marked in both.
            text = spelled(value)
            mark = failure and failure["field"] and field_span(text, max(0, text.find("{")), failure["field"])
            blocks.append(self.block(label, text, size, mark or None))
        return blocks

    def _looked_at(
        self, row: dict[str, Any], failure: dict[str, Any] | None, column: str | None, size: int
    ) -> list[Block]:
        """The column that failed, in or above the row's conversation or its reply."""
        turns, value = turns_of(row), row.get(column or "")
        conversation = Conversation(row, self.block, size, shows_prompt="prompt" in self.manifest.show.values())
        if failure and turns and column == "tool_calls":
            return conversation.around_calls(failure)
        if failure and turns and column == "reply":
            failing = [failure["turn"] - 1] if failure["turn"] else conversation.replying
            if failing or value is None:
                text = turns[failing[0]]["text"] if failing else None
                return conversation.around_text(failing, failing_span(text or "", failure))

        if failure and (failure["calls"] or column == "tool_calls") and (calls := listed_calls(value)):
            own = list(call_blocks(calls, failure, self.block, size))
        elif value is None or (turns and column == "messages"):
            own = []
        else:
            mark = failure and failing_span(spelled(value), failure)
            own = [self.block(str(column), value, size, mark or None, failing=True)]
        around = conversation.around_text([], None) if turns else []
        if column == "reply":
            return around + own
        is_told = row["reply"] is None or conversation.replying
        return own + around + ([] if is_told else [self.block("reply", row["reply"], size // 2)])

    def _compared_with(self, row: dict[str, Any], failure: dict[str, Any]) -> Iterator[tuple[str, str | None, Any]]:
        """Each label, with its column if it has one, and its value."""
        if failure["expected"] is not None:
            yield "expected here" if failure["calls"] else "missing", None, failure["expected"]
        for label, entry in json.loads(failure["compared_with"] or "{}").items():
            if "text" in entry:
                yield label, None, entry["text"]
            elif (column := self.stored_as(entry["column"])) in row:
                name = entry["column"]
                yield (
                    label if label == name else f"{label} ({name})",
                    column,
                    "null" if row[column] is None else row[column],
                )
