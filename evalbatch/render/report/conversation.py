"""The turns and calls that a failure is about, among their neighbours."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from evalbatch.render.report.marking import Span, field_span
from evalbatch.render.report.passages import Block
from evalbatch.render.row_values import ShownCall, calls_by_turn, listed_calls, turns_of
from evalbatch.words import plural

_MOST_TURNS = 12
_MOST_TURNS_WITH_NEIGHBOURS = 2
_MOST_FAILED_CALLS = 3
_CALLS_A_TURN = 8


class Conversation:
    """Turns are counted from 0 here, and from 1 for the reader."""

    def __init__(self, row: dict[str, Any], block: Callable[..., Block], size: int, shows_prompt: bool) -> None:
        self.turns, self.calls = turns_of(row), calls_by_turn(row)
        self.listed = listed_calls(row.get("tool_calls"))
        self.block, self.size = block, size
        said = [(at, turn["role"], turn["text"]) for at, turn in enumerate(self.turns) if turn["text"]]
        self.replying = [at for at, *turn in said if turn == ["assistant", row["reply"]]][-1:]
        asking = [at for at, role, _ in said if role == "user"]
        self.asking = asking[:1] + (asking[-1:] if shows_prompt else [])

    def around_text(self, turns: list[int], mark: Span | None) -> list[Block]:
        return self._excerpt(turns, lambda at: self._turn(at, failing=at in turns, mark=mark))

    def around_calls(self, failure: dict[str, Any]) -> list[Block]:
        """Where no call is at fault, as when one is missing, the other calls of its tool are shown and not marked."""
        at_fault, tool = set(failure["calls"] or ()), failure["found"]
        centres = self._turns_with(lambda call: call.number in at_fault if at_fault else call.name == tool)
        centres = centres or ([failure["turn"] - 1] if failure["turn"] else [])
        blocks = self._excerpt(centres[:_MOST_TURNS], lambda at: self._turn(at, failure=failure))
        in_no_turn = at_fault - {call.number for calls in self.calls for call in calls}
        blocks += call_blocks(
            [call for call in self.listed if call.number in in_no_turn], failure, self.block, self.size
        )
        names = [call.name + " (failed)" * call.failed for call in self.listed]
        return [*blocks, self.block("all calls", ", ".join(names) or "none", self.size // 2)]

    def _turns_with(self, is_wanted: Callable[[ShownCall], bool]) -> list[int]:
        return [at for at, calls in enumerate(self.calls) if any(map(is_wanted, calls))]

    def _excerpt(self, centres: list[int], blocks_of: Callable[[int], Iterable[Block]]) -> list[Block]:
        """A short conversation is whole. A long one keeps its opening, its failed calls, and the centres or its end."""
        count = len(self.turns)
        reach = count if count <= _MOST_TURNS else int(len(centres) <= _MOST_TURNS_WITH_NEIGHBOURS)
        near = {at for centre in centres or [count - 1] for at in range(centre - reach, centre + reach + 1)}
        failed = self._turns_with(lambda call: call.failed)[:_MOST_FAILED_CALLS]
        wanted = {*near, *self.asking, *failed}
        # A lone turn between two others takes no more room than a note that it is left out.
        shown = [at for at in range(count) if at in wanted or {at - 1, at + 1} <= wanted]
        blocks: list[Block] = []
        for previous, at in zip([-1, *shown], [*shown, count], strict=True):
            if at - previous > 1:
                blocks.append({"note": f"{plural(at - previous - 1, 'turn')} left out"})
            blocks += blocks_of(at) if at < count else ()
        return blocks

    def _turn(
        self, at: int, failing: bool = False, mark: Span | None = None, failure: dict[str, Any] | None = None
    ) -> Iterator[Block]:
        turn = self.turns[at]
        label, text = f"turn {at + 1}, {turn['role']}", turn["text"] or ""
        if text or not self.calls[at]:
            yield self.block(label, text, self.size, mark, True) if failing else self.block(label, text, self.size // 4)
        yield from call_blocks(self.calls[at], failure, self.block, self.size, f"turn {at + 1}, ")


def call_blocks(
    calls: list[ShownCall], failure: dict[str, Any] | None, block: Callable[..., Block], size: int, place: str = ""
) -> Iterator[Block]:
    """Of many calls, those that are at fault go first."""
    at_fault = set(failure["calls"] or ()) if failure else set()
    listed = sorted(sorted(range(len(calls)), key=lambda at: calls[at].number not in at_fault)[:_CALLS_A_TURN])
    for call in (calls[at] for at in listed):
        if failure and call.number in at_fault:
            argument = failure["field"] and field_span(call.text, len(call.name), failure["field"])
            drawn = block(place + call.label, call.text, size // 2, argument or (0, len(call.name or call.text)), True)
        else:
            drawn = block(place + call.label, call.text, size // 4)
        yield drawn | {"errored": True} if call.failed else drawn
    if len(calls) > len(listed):
        yield {"note": f"{plural(len(calls) - len(listed), 'call')} left out"}
