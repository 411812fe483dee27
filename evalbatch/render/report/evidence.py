"""What a reader needs beside a failure: the `show` columns, the text that failed, and what was expected."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl

from evalbatch.analysis.database.written_rules import WrittenCheck, column_of_option, written_checks
from evalbatch.analysis.report.drawing import Example
from evalbatch.render.report.conversation import Conversation
from evalbatch.render.report.marking import Span, failing_span, field_span
from evalbatch.render.report.passages import Block, block_of
from evalbatch.render.row_values import is_conversation, spelled
from evalbatch.store.manifest import Manifest
from evalbatch.text.masking import Masker
from evalbatch.text.prepare import Step, apply_step

_EXPECTING = ("value", "values", "calls", "names")
# What these checks found is a piece of the text, though they cannot always say where it stands.
_QUOTING = ("grounded", "xml")


def columns_needed(manifest: Manifest) -> list[str]:
    checks = [check for rule in written_checks(manifest) for check in rule]
    columns = [check.column for check in checks]
    columns += [column_of_option(manifest, option) for check in checks for option in check.options.values()]
    columns += [each.stored_as for each in manifest.columns if each.stored_as in ("messages", "tool_calls")]
    return ["reply", *manifest.show.values(), *filter(None, columns)]


def deciding_failure(example: Example) -> dict[str, Any] | None:
    """The example's own failure or, if it was blocked, that of the rule that blocked it."""
    own = example.failures.get(example.position)
    if own is None or not own["blocked"]:
        return own
    return example.failures[max(at for at, failure in example.failures.items() if not failure["blocked"])]


class Evidence:
    def __init__(self, manifest: Manifest, masker: Masker, examples: list[Example]) -> None:
        self.manifest, self.masker = manifest, masker
        self.checks = written_checks(manifest)
        self.prepared = self._prepare(examples)

    def blocks(self, example: Example, size: int) -> list[Block]:
        block = partial(block_of, self.masker)
        row, failure = example.row, deciding_failure(example)
        checks = self.checks[failure["position"]] if failure else []
        column, mark = self._locate(row, failure, checks) if failure else (None, None)
        has_turns = is_conversation(row.get("messages")) and bool(row["messages"])
        reads_calls = any(check.name == "tool_calls" for check in checks)

        if has_turns and failure and column is None:
            failing = Conversation(row, block, size).around(failure, mark, reads_calls)
        else:
            name = column or ("tool_calls" if reads_calls and row.get("tool_calls") else "reply")
            failing = [] if row[name] is None else [block(name, row[name], size, mark, failing=True)]
            if name != "reply" and row["reply"] is not None:
                failing.append(block("reply", row["reply"], size // 2))
        expected = dict(self._expected(row, checks))
        told = {column, "reply", *(source for source, _ in expected.values())}
        shown = [
            block(name, row[stored], size // 2)
            for name, stored in self.manifest.show.items()
            if stored not in told and row[stored] is not None
        ]
        # Where two objects were compared, the field that differs is marked in both.
        field = failure["field"] if failure and all(check.options.get("field") is None for check in checks) else None
        wanted = [
            block(label, value, size, field and field_span(spelled(value), 0, field))
            for label, (_, value) in expected.items()
        ]
        return [*shown, *failing, *wanted]

    def _expected(self, row: dict[str, Any], checks: list[WrittenCheck]) -> Iterator[tuple[str, tuple[Any, Any]]]:
        """By label, the column and the value of each option that says what the row should have been."""
        for check in checks:
            for option, value in check.options.items():
                word = "expected" if option in _EXPECTING else option
                if column := column_of_option(self.manifest, value):
                    label = word if word == column else f"{word} ({column})"
                    yield label, (column, "null" if row[column] is None else row[column])
                elif option in _EXPECTING and len(checks) == 1:
                    yield word, (None, "null" if value is None else value)

    def _prepare(self, examples: list[Example]) -> dict[tuple[Step, ...], dict[str, str]]:
        """The texts as the checks saw them. Steps are fast only on many texts at once."""
        texts = defaultdict(set)
        for example in examples:
            if failure := deciding_failure(example):
                for check in _that_may_have_a_place(self.checks[failure["position"]], failure):
                    texts[check.steps].add(_text_of(example.row, failure, check))
        prepared = {}
        for steps, own in texts.items():
            series = logged = pl.Series(list(own), dtype=pl.String)
            for step in steps:
                series = apply_step(step, series)
            prepared[steps] = dict(zip(logged, series.fill_null(logged), strict=True))
        return prepared

    def _locate(
        self, row: dict[str, Any], failure: dict[str, Any], checks: list[WrittenCheck]
    ) -> tuple[str | None, Span | None]:
        """The column that failed, or None for the reply or a turn, and the place in it."""
        for check in _that_may_have_a_place(checks, failure):
            text = _text_of(row, failure, check)
            personal = [(span.start, span.end) for span in self.masker.spans(text, 0, len(text))]
            if span := failing_span(text, self.prepared[check.steps][text], failure, personal, check.name in _QUOTING):
                return check.column, span
        return None if failure["turn"] else checks[0].column, None


def _that_may_have_a_place(checks: list[WrittenCheck], failure: dict[str, Any]) -> list[WrittenCheck]:
    """A failure does not say which part of an `all` it comes from."""
    has_place = failure["start"] is not None or failure["field"] is not None
    return checks if has_place or all(check.name in _QUOTING for check in checks) else []


def _text_of(row: dict[str, Any], failure: dict[str, Any], check: WrittenCheck) -> str:
    is_turn = failure["turn"] and check.column is None and is_conversation(row.get("messages"))
    value = row["messages"][failure["turn"] - 1]["text"] if is_turn else row[check.column or "reply"]
    return "" if value is None else spelled(value)
