"""Makes one entry of those that tell of one call, and one of those that `input.group_by` puts together."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from evalbatch.logs.conversation import as_one_conversation
from evalbatch.logs.entry import Entry, calls_in, fill_in, last_message
from evalbatch.logs.log_format import Wanted

# Deeper than any real trace, and a bound where parents form a ring.
MAX_NESTING = 200
NOT_ROWS = ("other", "tool")
_NO_START = "the record is the end of a run whose start is not in the input, so what ran is not known"


@dataclass
class Rows:
    """Every entry is a row, or is counted here."""

    entries: list[Entry]
    joined: int  # into another's row
    not_calls: int


def as_rows(entries: list[Entry], wanted: Wanted) -> Rows:
    """The entries must be in the input's order, and hold all that belong with any of them."""
    damage = [entry for entry in entries if entry.kind == "damage"] if wanted.group_by else []
    records = len(entries) - len(damage)
    if any(map(attrgetter("span"), entries)):
        entries = _without_wrappers(_without_repeats(entries))
    if wanted.group_by:
        return _grouped(entries, wanted, records)
    rows = [entry for entry in entries if entry.kind not in NOT_ROWS]
    return Rows(rows, records - len(entries), len(entries) - len(rows))


def _without_repeats(entries: list[Entry]) -> list[Entry]:
    """A span may be exported twice, or in two halves."""
    firsts: dict[str, Entry] = {}
    kept = []
    for entry in entries:
        if entry.span is None or (first := firsts.setdefault(entry.span, entry)) is entry:
            kept.append(entry)
        else:
            _add_repeat(first, entry)
    for entry in kept:
        if entry.kind == "end":
            entry.kind, entry.problem, entry.failed = "call", _NO_START, False
    return kept


def _add_repeat(first: Entry, later: Entry) -> None:
    # A half that says what ran knows best, and the one that saw it end has the whole answer.
    if first.kind == "end" or (first.kind == "call" and later.kind != "end"):
        first.kind = later.kind
    if first.kind != "call":
        first.problem = None
        first.answer = later.answer if later.kind == "tool" else first.answer
    elif (later.answer or later.problem) and later.end and not first.end:
        first.answer, first.problem, first.raw = later.answer, later.problem, later.raw
    elif first.answer is None and not first.problem:
        first.problem, first.raw = later.problem, later.raw
    first.failed |= later.failed
    first.parent, first.trace_id = first.parent or later.parent, first.trace_id or later.trace_id
    _fill(first, later)


def _without_wrappers(entries: list[Entry]) -> list[Entry]:
    """A framework's span and its provider's client's, one inside the other, tell of one call."""
    if not any(entry.parent for entry in entries):
        return entries
    by_span = {entry.span: entry for entry in entries if entry.span}
    nested = [(entry, outer) for entry in entries if entry.kind == "call" and (outer := _calls_around(entry, by_span))]
    wrappers = {each.span for _, outer in nested for each in outer}
    innermost = [(entry, outer) for entry, outer in nested if entry.span not in wrappers]
    calls_inside = Counter(each.span for _, outer in innermost for each in outer)
    for entry, outer in innermost:
        for wrapper in outer:
            if calls_inside[wrapper.span] == 1:
                _fill(entry, wrapper)
            else:
                wrapper.kind, wrapper.problem = "other", None
    return [entry for entry in entries if calls_inside.get(entry.span) != 1] if nested else entries


def _calls_around(entry: Entry, by_span: dict[str, Entry]) -> list[Entry]:
    """From the inside out. A call inside a tool is the tool's own, whatever the tool's span lies in."""
    around: list[Entry] = []
    for _ in range(MAX_NESTING):
        if (entry := by_span.get(entry.parent)) is None or entry.kind == "tool":  # type: ignore[assignment, arg-type]
            return around
        if entry.kind == "call":
            around.append(entry)
    return []


def _fill(entry: Entry, other: Entry) -> None:
    if entry.kind == "call" and other.answer and not entry.failed:
        mine = last_message(entry.answer or ())
        # An instrumented client may log Python's `None` for a reply that only calls a tool.
        is_blank = (mine.content or "").strip() in ("", "None", "null") and not (mine.tool_calls or mine.refusal)
        if is_blank:
            entry.answer, entry.problem = other.answer, None
        elif entry.answer and not calls_in(entry.answer):
            entry.answer[-1].tool_calls = last_message(other.answer).tool_calls
        entry.finish_reason = entry.finish_reason or mine.finish_reason or last_message(other.answer).finish_reason
    entry.blocked |= other.blocked
    fill_in(entry, other)
    if other.own:
        entry.own = other.own | {key: value for key, value in (entry.own or {}).items() if value not in (None, {})}


def _grouped(entries: list[Entry], wanted: Wanted, records: int) -> Rows:
    rows, not_calls = [], 0
    for members, unreadable in _groups(entries):
        if not members:
            rows += [unreadable] if unreadable and unreadable.kind != "damage" else []
        elif (row := as_one_conversation(members, wanted)) is None and not unreadable:
            not_calls += len(members)
        elif unreadable and unreadable.source:
            place = f"{unreadable.source.label}:{unreadable.line}"
            rows.append(failed_group(members[0], f"a record of this conversation is unreadable, at {place}"))
        elif row:
            rows.append(row)
    return Rows(rows, records - len(rows) - not_calls, not_calls)


def _groups(entries: list[Entry]) -> Iterator[tuple[list[Entry], Entry | None]]:
    """In order, each group's readable entries and its first unreadable one. That is also given alone."""
    groups: dict[object, list[Entry]] = {}
    damage: dict[object, Entry] = {}
    for place, entry in enumerate(entries):
        if entry.problem or entry.kind == "damage":
            groups[place], damage[place] = [], entry
            damage.setdefault(entry.group, entry)
        else:
            groups.setdefault(place if entry.group is None else entry.group, []).append(entry)
    for key, members in groups.items():
        unreadable = damage.get(key)
        if unreadable and not members:
            unreadable.group = None
        yield members, unreadable


def failed_group(first: Entry, problem: str) -> Entry:
    return Entry(problem=problem, source=first.source, line=first.line, group=first.group, own=first.own)
