"""The values of a stored row, for the terminal and the report."""

import json
from collections import defaultdict
from typing import Any, NamedTuple

from evalbatch.store.manifest import Manifest
from evalbatch.values import exact

TOLD_BY_TURNS = ("messages", "tool_calls", "prompt", "last_role")


class ShownCall(NamedTuple):
    number: int | None  # as reasons count it; None for one that checks do not see, such as a user's own
    name: str
    arguments: str
    failed: bool  # its result was an error

    @property
    def label(self) -> str:
        return f"call {self.number or ''}".strip() + ", failed" * self.failed

    @property
    def text(self) -> str:
        return f"{self.name} {self.arguments}".strip()


def not_stored(manifest: Manifest) -> str | None:
    """What a reader of failing rows misses at the run's level of `store`."""
    lacking = {"verdicts": "no replies or other text, and only the cause of each failure", "counts": "no rows"}
    level = manifest.store
    return f"This run is stored at the level `{level}`, which keeps {lacking[level]}." if level in lacking else None


def spelled(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict | bool) else str(value)


def turns_of(row: dict[str, Any]) -> list[dict[str, Any]]:
    """There are none if `messages` is a table's own column, which may hold anything."""
    turns, keys = row.get("messages"), {"role", "text", "tool_calls"}
    is_conversation = isinstance(turns, list) and all(isinstance(turn, dict) and turn.keys() >= keys for turn in turns)
    return list(turns or ()) if is_conversation else []


def listed_calls(value: Any) -> list[ShownCall]:
    """Those of a column of calls. An entry of another shape is shown whole."""
    entries = exact.parse_or(value, None) if isinstance(value, str) else value
    calls = []
    for number, entry in enumerate(entries if isinstance(entries, list) else (), 1):
        if isinstance(entry, dict) and entry.keys() >= {"name", "arguments"}:
            arguments = "" if entry["arguments"] is None else spelled(entry["arguments"])
            calls.append(ShownCall(number, spelled(entry["name"] or ""), arguments, entry.get("failed") is True))
        else:
            calls.append(ShownCall(number, "", spelled(entry), False))
    return calls


def calls_by_turn(row: dict[str, Any]) -> list[list[ShownCall]]:
    """They are matched with `tool_calls` from the end, since a row of one model call lists only that call's own."""
    unmatched = defaultdict(list)
    for call in listed_calls(row.get("tool_calls")):
        unmatched[call.text].append(call)
    by_turn = []
    for turn in reversed(turns_of(row)):
        own = []
        for call in reversed(listed_calls(turn["tool_calls"])):
            is_listed = turn["role"] != "user" and unmatched[call.text]
            own.append(unmatched[call.text].pop() if is_listed else call._replace(number=None))
        by_turn.append(own[::-1])
    return by_turn[::-1]
