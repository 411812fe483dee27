"""What a log says of a model call or of other work, and the reply and the outcome that follow from it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct, field

from evalbatch.logs.parsed import as_text
from evalbatch.values.turns import Role

# `Turn` and its parts are spelled as OpenAI's chat message, so that the commonest transcripts decode straight
# into them. A field that is ours alone has a name that no log would use.


class Function(Struct, gc=False):
    name: str
    arguments: str

    def __post_init__(self) -> None:
        if not self.arguments or self.arguments.isspace():
            self.arguments = "{}"


class ToolCall(Struct, gc=False, omit_defaults=True):
    function: Function
    id: str | None = None
    failed: bool | None = None
    result: "Turn | None" = field(default=None, name="$result")  # set by `link_results`


class Turn(Struct, gc=False, omit_defaults=True):
    role: Role
    content: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None  # with `name` and `failed`, of the call whose result this is
    name: str | None = None
    refusal: str | None = None
    finish_reason: str | None = None
    failed: bool = field(default=False, name="$failed")
    goes_on: bool = field(default=False, name="$goes_on")  # it is of one message with the assistant's turn before
    is_commentary: bool = field(default=False, name="$commentary")


class Source(Struct, gc=False, array_like=True):
    """The file that an entry comes from."""

    label: str
    folder_columns: dict[str, str | None]
    has_cells: bool  # its values are text that may spell a number, as in CSV


Kind = Literal[
    "call",  # a model call
    "tool",  # a tool's run: `answer` is its call, and `output` its result
    "turn",  # one turn of a conversation, in `answer`
    "transcript",  # a conversation so far, in `answer`
    "other",  # any other work, such as a chain or a retrieval
    "end",  # the second half of something, whose kind only the first half tells
    "damage",  # no record, but the sign that an unreadable one belongs to this `group`
]


class Entry(Struct, gc=False, array_like=True):
    """One record of a log, or one span of a record that holds many."""

    answer: list[Turn] | None = None  # None where the log does not record it
    kind: Kind = "call"
    finish_reason: str | None = None
    id: Any = None
    trace_id: Any = None
    model: Any = None
    start: int | None = None  # in microseconds since 1970
    end: int | None = None
    latency_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    failed: bool = False
    blocked: bool = False
    problem: str | None = None  # why the record is unreadable
    output: str | None = None
    message_id: str | None = None  # turns that share it are parts of one message
    day: int | None = None  # where the record states one, and no time
    # Entries with one `span` are one piece of work, which lies inside its `parent`.
    span: str | None = None
    parent: str | None = None
    # Left as the log has them, since they are large and most suites have no use for them.
    request: Any = None
    tools: Any = None
    own: Any = None  # the record's own keys, where those are not the whole line's

    # The reader sets the rest.
    source: Source | None = None
    line: int = 0
    raw: str | None = None  # of an unreadable record
    group: str | None = None
    # In a row that stands for a whole group.
    conversation: list[Turn] | None = None
    model_calls: int | None = None
    unknown: tuple[str, ...] = ()  # the columns of the conversation that the log leaves in doubt


TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
STANDARD_COLUMNS = {
    *("id", "reply", "outcome", "tool_calls", "model", "finish_reason"),
    *(*TOKENS, "latency_ms", "timestamp", "day"),
}
CONVERSATION_COLUMNS = ("messages", "tool_calls", "prompt", "last_role")

NORMAL_ENDINGS = (
    *("stop", "end", "end_turn", "stop_sequence", "stop_criteria_met"),
    *("eos", "eos_token", "endoftext", "complete", "completed", "finish"),
)
CALL_ENDINGS = ("tool_call", "tool_calls", "tool_use", "function_call", "requires_action")
# What the ways to end mean, by a pattern for their names. The first that fits counts.
# LangChain joins a stream's chunks by adding them up, which can give `stopstop`.
_ENDINGS = {
    "normal": f"^(?:{'|'.join(NORMAL_ENDINGS)})*$",
    "called": f"^(?:{'|'.join(CALL_ENDINGS)})+$",
    "error": r"error|malformed|failed|unexpected_tool_call",
    "refusal": r"^refusal$",
    "blocked": r"filter|guardrail|safety|recitation|blocklist|prohibited|spii|model_armor|^language$",
}
_NOTHING = Turn("assistant")


@lru_cache(maxsize=1024)
def meaning_of_ending(finish_reason: str | None) -> str:
    """A key of `_ENDINGS`, or else `early`: an ending that is not known may have cut the reply short."""
    name = re.sub(r"^finish_?reason[._]", "", (finish_reason or "")[:100].strip().lower().replace("-", "_"))
    return next((ending for ending, pattern in _ENDINGS.items() if re.search(pattern, name)), "early")


def reply_place(turns: Sequence[Turn]) -> int | None:
    """Of the last assistant turn. A blank one gives way to a text that nothing has followed."""
    blank = None
    for place in range(len(turns) - 1, -1, -1):
        turn = turns[place]
        has_text = bool(turn.content) and not turn.content.isspace()  # type: ignore[union-attr]
        if turn.role != "assistant":
            if blank is not None and (turn.role == "tool" or (turn.role == "user" and has_text)):
                break
        elif has_text:
            return place
        elif turn.tool_calls or turn.refusal or meaning_of_ending(turn.finish_reason) != "normal":
            return place if blank is None else blank
        elif blank is None:
            blank = place
    return blank


def last_message(turns: Sequence[Turn]) -> Turn:
    """The assistant's last message as one turn, whose calls are those that still wait for their results."""
    place = reply_place(turns)
    if place is None:
        return _NOTHING
    last = turns[place]
    parts = [last]
    while parts[0].goes_on and (place := place - 1) >= 0:
        parts[:0] = [turns[place]] if turns[place].role == "assistant" else []
    if len(parts) == 1:
        return last
    said = [part for part in parts if part.content is not None]
    final = [part for part in said if not part.is_commentary] or said
    text = "\n\n".join(part.content for part in final if part.content) if final else None
    refusal = next((part.refusal for part in parts if part.refusal), None)
    return Turn("assistant", text, last.tool_calls, refusal=refusal, finish_reason=last.finish_reason)


def outcome_and_reply(entry: Entry) -> tuple[str, str | None]:
    """Also gives the entry the ending of its message, if it has none of its own."""
    answer = entry.answer
    is_one_turn = answer and len(answer) == 1 and answer[0].role == "assistant"
    message = answer[0] if answer and is_one_turn else last_message(answer or ())
    if not entry.finish_reason:
        entry.finish_reason = message.finish_reason
    ending, text = meaning_of_ending(entry.finish_reason), message.content
    if entry.failed or ending == "error":
        return "error", None
    if entry.problem:
        return "unreadable", None
    if answer is None:
        return "not_recorded", None
    if message.refusal or ending == "refusal":
        return "refusal", None
    if message.tool_calls and not text:
        text = None
    if entry.blocked or ending == "blocked":
        return "blocked", text
    if ending == "early":
        return "truncated", text
    if message.tool_calls or (ending == "called" and entry.kind == "call" and calls_in(answer)):
        return "tool_call", text
    if ending == "called":
        return "not_recorded", None  # it called a tool, and the log does not say which
    return "no_reply" if text is None else "ok", text


_FACTS = ("finish_reason", "model", "start", "end", "latency_ms", "day", *TOKENS, "request", "tools", "output", "group")


def fill_in(entry: Entry, other: Entry) -> None:
    """Gives the entry what it lacks, from another account of the same work."""
    if entry.answer is None:
        entry.answer = other.answer
    for name in _FACTS:
        # A client that streams often logs 0 tokens.
        if not getattr(entry, name) and (value := getattr(other, name)) is not None:
            setattr(entry, name, value)


def tool_run(name: Any, call_id: Any, arguments: Any) -> list[Turn]:
    """The `answer` of a tool's entry."""
    call = ToolCall(Function(as_text(name) or "tool", as_text(arguments) or ""), as_text(call_id))
    return [Turn("assistant", tool_calls=[call])]


def calls_in(turns: Sequence[Turn] | None) -> list[ToolCall]:
    """The assistant's. A user may call tools too."""
    return [call for turn in turns or () if turn.tool_calls and turn.role == "assistant" for call in turn.tool_calls]


def link_results(turns: Sequence[Turn]) -> None:
    """Gives each call the turn that holds its result: by its id, or else by its name, or else in order."""
    latest: list[ToolCall] = []
    by_id: dict[str | None, ToolCall] = {}
    for turn in turns:
        if turn.role == "tool":
            call = by_id.get(turn.tool_call_id) if turn.tool_call_id else None
            # One id may be given to several calls of a turn.
            if call is None or call.result is not None:
                waiting = [each for each in latest if each.result is None and (call is None or each.id == call.id)]
                named = [each for each in waiting if each.function.name == turn.name]
                call = next(iter(named or waiting), None)
            if call is not None:
                call.result = turn
        elif turn.tool_calls:
            latest = turn.tool_calls
            for call in reversed(latest):
                by_id[call.id], call.result = call, None
