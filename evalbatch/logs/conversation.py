"""Puts the entries of a group together as one conversation, which has each turn and each call once."""

import json
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from functools import lru_cache
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from evalbatch.logs.bodies import HIDDEN
from evalbatch.logs.entry import TOKENS, Entry, ToolCall, Turn, calls_in, link_results, reply_place
from evalbatch.logs.log_format import Wanted
from evalbatch.logs.messages import extend, read_request
from evalbatch.logs.parsed import NotUnderstood, as_list, as_text, unquoted
from evalbatch.values import exact


def request_turns(entry: Entry, wanted: Wanted) -> list[Turn] | None:
    """None where the request is missing, hidden or not understood."""
    try:
        turns = read_request(entry.request, wanted.roles)
    except (NotUnderstood, RecursionError):
        return None
    return None if not turns or any(turn.content and HIDDEN(turn.content) for turn in turns) else turns


def as_one_conversation(members: list[Entry], wanted: Wanted) -> Entry | None:
    """The group's row, or None if it has no model call, no user's turn and no error."""
    if members[0].group is None and members[0].kind in ("other", "tool"):
        return None
    members = _in_order(members, wanted)
    conversation = _Conversation(wanted)
    calls = [entry for entry in members if conversation.add(entry)]
    tools = [entry for entry in members if entry.kind == "tool"]
    if not calls:
        for entry in members:
            # A bare text may be any function's input, so only a list of messages shows a user.
            if entry.kind == "other" and type(unquoted(entry.request)) in (list, dict):
                conversation.add_history(request_turns(entry, wanted) or [])
        if not any(turn.role == "user" for turn in conversation.turns) and not any(each.failed for each in members):
            return None

    first, last = members[0], calls[-1] if calls else Entry([])
    row = Entry(last.answer, last.kind, last.finish_reason, first.id, model=last.model, group=first.group)
    if last.kind != "call":
        row.answer, row.kind = conversation.turns, "transcript"
        row.model = last.model or _first(entry.model for entry in reversed(members))
    row.failed, row.blocked, row.source, row.line = last.failed, last.blocked, first.source, first.line
    row.conversation = conversation.with_runs_of(tools) if tools else conversation.turns
    if conversation.missing_answers or conversation.lacks_a_request:
        row.unknown = ("messages", "tool_calls") if conversation.missing_answers and not tools else ("messages",)
    _add_totals(row, members, calls)
    if wanted.tools:
        offered = (tool for entry in members for tool in as_list(unquoted(entry.tools)))
        row.tools = list({as_text(tool): tool for tool in offered}.values()) or None
    row.own = {}
    for entry in reversed(members):
        if entry.own:
            row.own |= {key: value for key, value in entry.own.items() if value is not None or key not in row.own}
    return row


def _in_order(members: list[Entry], wanted: Wanted) -> list[Entry]:
    """By time, and else by place in the input. One with no time has that of the entry before it."""
    time = next((entry.start for entry in members if entry.start is not None), 0)
    times = [(time := time if entry.start is None else entry.start) for entry in members]
    ranks = [(time, place, 0) for place, time in enumerate(times)]
    calls = [place for place, entry in enumerate(members) if entry.kind in ("call", "transcript")]
    if len(calls) > len({times[place] for place in calls}):
        # Where the times do not tell, a call comes before any whose history goes on from its answer.
        at_that_time = Counter(times[place] for place in calls)
        stages = {place: _stages(members[place], wanted) for place in calls if at_that_time[times[place]] > 1}
        followed_at = {(times[place], stage): place for place in reversed(stages) for stage in stages[place][1:-1]}
        for place, own in stages.items():
            ranks[place] = times[place], min(place, followed_at.get((times[place], own[-1]), place)), len(own)
    return [members[place] for place in sorted(range(len(members)), key=ranks.__getitem__)]


def _stages(entry: Entry, wanted: Wanted) -> list[int]:
    """Hashes of all that the assistant has said and called: at the start, and after each of its turns."""
    turns = [*(request_turns(entry, wanted) or ()), *(entry.answer or [Turn("assistant")])]
    said = ((_text_key(turn), *map(_call_key, turn.tool_calls or ())) for turn in turns if turn.role == "assistant")
    return list(accumulate(said, lambda before, more: hash((before, more)), initial=0))


def _add_totals(row: Entry, members: list[Entry], calls: list[Entry]) -> None:
    messages = _one_for_each_message(calls)
    are_counted = any(entry.kind == "call" or entry.message_id for entry in calls)
    counted = messages if are_counted else _one_for_each_message(members)
    row.model_calls = len(messages)
    for name in TOKENS:
        if counts := [count for entry in counted if (count := getattr(entry, name)) is not None]:
            setattr(row, name, min(sum(counts), 2**62))
    starts = [entry.start for entry in members if entry.start is not None]
    ends = [entry.end for entry in members if entry.end is not None]
    ends += [each.start + round(each.latency_ms * 1000) for each in members if each.start and each.latency_ms]
    row.start = min(starts, default=None)
    if ends or len(starts) > 1:
        row.end = max(ends + starts)
    elif calls and all(entry.latency_ms is not None for entry in calls):
        row.latency_ms = sum(entry.latency_ms or 0 for entry in members)
    row.trace_id = _first(entry.trace_id for entry in members)
    row.day = _first(entry.day for entry in members)


def _one_for_each_message(entries: list[Entry]) -> list[Entry]:
    """The parts of one message each repeat its counts, and the last has the final ones."""
    return list({entry.message_id or place: entry for place, entry in enumerate(entries)}.values())


def _first(values: Iterable[Any]) -> Any:
    return next((value for value in values if value is not None), None)


@lru_cache(maxsize=4096)
def _same_arguments(arguments: str) -> str:
    """A history may spell a call's arguments in another way than the answer did."""
    return json.dumps(exact.parse_or(arguments, arguments), sort_keys=True)


def _call_key(call: ToolCall) -> Hashable:
    return call.function.name, _same_arguments(call.function.arguments)


def _text_key(turn: Turn) -> Hashable:
    return turn.role, (turn.content or "").strip(), turn.tool_call_id


class _Conversation:
    """An answer is always new. Of a request, only the texts and the calls that the conversation lacks are."""

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted
        self.turns: list[Turn] = []
        self.missing_answers = 0  # that no later request has given either
        self.lacks_a_request = False
        self._times: list[int] = []
        self._now = 0
        # For each text and each call, the turns that hold it. A call comes with its id.
        self._places: dict[Hashable, list[tuple[int, str | None]]] = defaultdict(list)
        self._answered: list[ToolCall] = []  # those that came in a model's answer, and not only in a history
        self._by_message: dict[str, Turn] = {}
        self._last_transcript: list[Turn] = []

    def add(self, entry: Entry) -> bool:
        """Says whether the entry is a model call."""
        self._now = entry.start or self._now
        answer = entry.answer or []
        if entry.kind == "call":
            if entry.request is not None:
                history = request_turns(entry, self.wanted)
                self.lacks_a_request |= history is None and type(unquoted(entry.request)) is not dict
                self.add_history(self._with_first_ids(history or []))
            self._answered += calls_in(answer)
            self.missing_answers += entry.answer is None and not entry.failed
            self._add_new(answer)
            return True
        if entry.kind == "turn" or (entry.kind == "transcript" and len(answer) == 1):
            return self._add_turn(entry, answer)
        return entry.kind == "transcript" and self._add_transcript(answer)

    def _add_transcript(self, answer: list[Turn]) -> bool:
        before, self._last_transcript = self._last_transcript, answer
        place = reply_place(answer)
        # A lone exchange may well happen twice, but a longer transcript that is the same is a copy.
        is_another = before == answer and reply_place(answer[:place]) is None
        if place is None or (len(before) > place and before == answer[: len(before)] and not is_another):
            self.add_history(answer)  # it has no reply that is not known
            return False
        # One that opens with a new question, and lacks the last reply, repeats nothing but its instructions.
        asked = next((at for at, turn in enumerate(answer[:place]) if turn.role == "user"), place)
        last_reply = reply_place(before)
        goes_on = last_reply is None or _text_key(before[last_reply]) in map(_text_key, answer[:place])
        new_from = place if goes_on or _text_key(answer[asked]) in self._places else asked
        self.add_history(answer[:new_from])
        self._add_new(answer[new_from:])
        return True

    def _with_first_ids(self, history: list[Turn]) -> list[Turn]:
        """Some clients give the calls new ids in every request."""
        sent = {call.id: call for call in calls_in(history)}
        absent = [call for call in self._answered if sent.pop(call.id, None) is None and call.id]
        if not absent or self.missing_answers:
            return history
        first_ids = {}
        for new_id, call in sent.items():
            if new_id and (first := next((each for each in absent if _call_key(each) == _call_key(call)), None)):
                absent.remove(first)
                first_ids[new_id] = call.id = first.id
        for turn in history:
            turn.tool_call_id = first_ids.get(turn.tool_call_id or "", turn.tool_call_id)
        return history

    def _add_turn(self, entry: Entry, turns: list[Turn]) -> bool:
        said = next((turn for turn in turns if turn.role == "assistant"), None)
        if said and entry.message_id and (start := self._by_message.setdefault(entry.message_id, said)) is not said:
            start.content = "\n\n".join(filter(None, [start.content, said.content])) or None
            start.tool_calls = [*(start.tool_calls or ()), *(said.tool_calls or ())]
            start.finish_reason = said.finish_reason or start.finish_reason
            self._add_new([turn for turn in turns if turn is not said])
            return True
        # A call that is listed apart joins the message before it.
        joined = self.turns[-1:]
        known = len(joined)
        extend(joined, turns)
        self._add_new(joined[known:])
        return said is not None and len(joined) > known

    def _add_new(self, turns: Iterable[Turn]) -> None:
        for turn in turns:
            place = len(self.turns)
            self.turns.append(turn)
            self._times.append(self._now)
            self._places[_text_key(turn)].append((place, None))
            for call in turn.tool_calls or ():
                self._places[_call_key(call)].append((place, call.id))

    def add_history(self, history: list[Turn]) -> None:
        matched: set[tuple[Hashable, int]] = set()

        def place_of(key: Hashable, after: int, call_id: str | None = None) -> int | None:
            """Of a turn that holds it already, and that nothing else in this history has stood for."""
            for number, (place, known_id) in enumerate(self._places.get(key, ())):
                if place > after and (key, number) not in matched and (not call_id or known_id in (None, call_id)):
                    matched.add((key, number))
                    return place
            return None

        last_answer = max((at for at, turn in enumerate(history) if turn.role == "assistant"), default=-1)
        after = -1 if last_answer >= 0 else self._before_its_turns(history)
        for at, turn in enumerate(history):
            key, calls = _text_key(turn), turn.tool_calls or ()
            has_text = bool(turn.content) or turn.role == "tool"
            is_new = has_text and place_of(key, -1 if turn.role == "system" else after) is None
            new_calls = [call for call in calls if place_of(_call_key(call), -1, call.id) is None]
            if is_new or new_calls:
                if self.missing_answers and turn.role == "assistant" and not turn.goes_on:
                    self.missing_answers -= 1
                self._add_new([replace(turn, content=turn.content if is_new else None, tool_calls=new_calls)])
                # What it has just added stands for nothing that follows.
                for each in [key] * is_new + [_call_key(call) for call in new_calls]:
                    place_of(each, len(self.turns) - 2)
            # In a trimmed history, a second "yes" follows a later answer than the first did.
            if at == last_answer and (known := self._places.get(_call_key(calls[-1]) if calls else key)):
                after = known[-1][0]

    def _before_its_turns(self, history: list[Turn]) -> int:
        """A request with no answer in it repeats only the latest turns, as a retry or a second model does."""
        asked = sum(turn.role == "user" for turn in history)
        role = "user" if asked else "assistant"
        latest = [place for place, turn in enumerate(self.turns) if turn.role == role][-(asked or 1) :]
        return latest[0] - 1 if latest else -1

    def with_runs_of(self, tools: list[Entry]) -> list[Turn]:
        """A tool's span gives its call a result. One whose call no answer holds adds that call too."""
        link_results(self.turns)
        waiting = _WaitingCalls(self.turns, {call.id for run in tools for call in calls_in(run.answer)})
        added: dict[int, list[Turn]] = defaultdict(list)  # before the turn at that place
        by_span: dict[str | None, Turn] = {}
        by_id: dict[str | None, Turn] = {}
        for number, run in enumerate(tools):
            [stated] = calls_in(run.answer)
            # A framework's span may wrap the tool's own, whose failure it may not show.
            result = by_span.get(run.parent) if run.parent else None
            if result and _plain(result.name) == _plain(stated.function.name):
                result.failed |= run.failed
            elif (found := waiting.take(stated)) is None and stated.id and (result := by_id.get(stated.id)):
                result.failed = run.failed  # another try at the same call
            else:
                place, call = found or (None, stated)
                call.id = call.id or f"run {number}"
                result = by_id[call.id] = call.result or Turn("tool", run.output)
                result.tool_call_id, result.name = call.id, call.function.name
                result.failed |= run.failed
                if place is None:
                    added[bisect_right(self._times, run.start or self._now)] += [*(run.answer or ()), result]
                elif call.result is None:
                    added[place + 1].append(result)
            by_span[run.span] = result
        turns = [each for place, turn in enumerate(self.turns) for each in (*added.get(place, ()), turn)]
        return turns + added[len(self.turns)]


@lru_cache(maxsize=1024)
def _plain(name: str | None) -> str:
    """A span may be named `GetWeather` where the model called `get_weather`."""
    return re.sub(r"[\W_]", "", name or "").lower()


class _WaitingCalls:
    """The calls that no tool's span has been found for, each with the place of its turn."""

    def __init__(self, turns: list[Turn], ids_of_spans: set[str | None]) -> None:
        self._ids_of_spans = ids_of_spans - {None}
        self._by_name: dict[str, list[tuple[int, ToolCall]]] = defaultdict(list)
        self._name_of_id: dict[str | None, str] = {}
        for place, turn in enumerate(turns):
            for call in calls_in([turn]):
                self._by_name[name := _plain(call.function.name)].append((place, call))
                self._name_of_id[call.id] = name

    def take(self, run: ToolCall) -> tuple[int, ToolCall] | None:
        """By its id, or else by its name, and of those by its arguments."""
        name = _plain(run.function.name)
        named = self._by_name[name if name in self._by_name or not run.id else self._name_of_id.get(run.id, name)]
        arguments = _same_arguments(run.function.arguments)
        for fits in (
            lambda call: run.id and call.id == run.id,
            lambda call: call.id not in self._ids_of_spans and _same_arguments(call.function.arguments) == arguments,
            lambda call: not (run.id and call.id),
        ):
            for at, (_, call) in enumerate(named):
                if fits(call):
                    return named.pop(at)
        return None
