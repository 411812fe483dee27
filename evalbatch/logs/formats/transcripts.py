"""Records that hold a conversation or one turn of it, and those that a user's own function reads."""

from collections.abc import Callable, Mapping
from typing import Any

from evalbatch.errors import user_error
from evalbatch.logs.blocks import classify, holds_text, read_calls
from evalbatch.logs.bodies import read_body
from evalbatch.logs.entry import TOKENS, Entry, Turn, last_message, meaning_of_ending
from evalbatch.logs.log_format import LogFormat, Record, Wanted
from evalbatch.logs.messages import (
    CALL_KEYS,
    CONTENT_KEYS,
    ROLE_KEYS,
    STOP_KEYS,
    CommonMessage,
    common_turns,
    is_partial,
    read_message,
    read_messages,
    role_named,
    unwrapped,
)
from evalbatch.logs.parsed import NotUnderstood, as_dict, as_text, as_time, dig, pick, unquoted, value_at
from evalbatch.logs.usage import add_usage
from evalbatch.values.paths import parse_path
from evalbatch.values.plain import as_json_data

_TIME_KEYS = ("timestamp", "created_at", "createdAt", "create_time", "created", "datetime", "time", "ts", "date")
# These are in the conversation, and their first values would be no use as columns.
_OF_A_TURN = (*ROLE_KEYS, *CONTENT_KEYS, *CALL_KEYS, "tool_call_id", "payload", "toolUseResult")
_CLAUDE_CODE = (
    {"parentUuid"},
    {"leafUuid"},
    {"messageId", "snapshot"},
    {"session_id", "subtype"},
    {"session_id", "uuid"},
    {"sessionId", "tag"},
)
_CODEX_CLI = ("session_meta", "turn_context", "event_msg", "compacted", "world_state")
_FIRST_OF_OLDER_CODEX_CLI = {"id", "timestamp", "instructions"}


def _read_transcript(record: Record, wanted: Wanted) -> list[Entry]:
    path = wanted.messages or "messages"
    transcript = record[path] if path in record else value_at(record, path)
    if type(transcript) is list and transcript and type(transcript[0]) is CommonMessage:
        turns, problem = common_turns(transcript), None
    elif wanted.group_by and type(unquoted(transcript)) is not list:
        return [_read_turn(record, unquoted(transcript), wanted)]
    else:
        turns, problem = _turns_or_problem(record, transcript, path, wanted)
    own = record if path in wanted.keys else _without(record, (path,) if path in record else parse_path(path))
    entry = Entry(turns, "transcript", as_text(pick(record, *STOP_KEYS)) or None, own=own, problem=problem)
    if wanted.group_by:
        entry.start = as_time(pick(record, *_TIME_KEYS))
    return [entry]


def _turns_or_problem(record: Record, transcript: Any, path: str, wanted: Wanted) -> tuple[Any, str | None]:
    if transcript is None and role_named(unwrapped(record)[0]):
        return None, f"the record has no `{path}`, and is one turn; `input.group_by` joins turns into conversations"
    if transcript is None:
        return None, f"the record has no `{path}`; `input.messages` says where the transcript is"
    try:
        return read_messages(transcript, wanted.roles), None
    except NotUnderstood as error:
        return None, f"`{path}` is not understood: {error}"


def _without(record: Any, path: tuple[Any, ...]) -> Any:
    """The transcript is stored as `messages`, so the record's own columns need no copy of it."""
    key, *rest = path
    if type(holder := unquoted(record)) is not dict or key not in holder:
        return record
    if not rest:
        return {name: value for name, value in holder.items() if name != key}
    inner = holder[key]
    return holder | {key: _without(inner, tuple(rest)) if rest[1:] else as_dict(unquoted(inner)) | {rest[0]: None}}


def _read_turn(record: Record, inside: Any, wanted: Wanted) -> Entry:
    """A record that is one turn, or holds one at `input.messages`."""
    message = inside if type(inside) is dict else record
    if _is_no_turn(record, message):
        # Codex CLI has the model and the tokens in events of their own. It repeats counts, with the same total.
        entry = Entry(kind="other", model=dig(record, "payload", "model"))
        entry.message_id = as_text(dig(record, "payload", "info", "total_token_usage"))
        add_usage(entry, dig(record, "payload", "info", "last_token_usage"))
    else:
        entry = Entry(read_message(message, wanted.roles), "turn")
        inner = as_dict(unwrapped(message)[1])
        # Claude Code logs each block of a message as an event, and each event again when a session is resumed.
        entry.message_id = as_text(inner.get("id")) if "usage" in inner and inner is not record else None
        entry.span = as_text(record.get("uuid")) if "parentUuid" in record else None
        entry.model = pick(inner, "model", "model_name")
        entry.failed = record.get("isApiErrorMessage") is True
        add_usage(entry, pick(inner, "usage", "usage_metadata") or pick(record, "usage_metadata", "usageMetadata"))
    entry.start = as_time(pick(record, *_TIME_KEYS) or pick(message, *_TIME_KEYS))
    of_the_turn = {*_OF_A_TURN, wanted.messages} - wanted.keys
    entry.own = {key: value for key, value in record.items() if key not in of_the_turn}
    return entry


def _is_no_turn(record: Record, message: Record) -> bool:
    """An agent's log has other events between its turns. Words of an unknown kind are never taken for one."""
    kind = as_text(record.get("type")) or ""
    if kind and "payload" in record:  # Codex CLI repeats its turns in events for the screen
        return kind != "response_item" and (kind in _CODEX_CLI or not holds_text(record))
    if dig(record, "message", "model") == "<synthetic>":  # Claude Code's own words
        return not record.get("isApiErrorMessage")
    name = unwrapped(message)[0]
    if is_partial(record) or record.keys() - {"git"} == _FIRST_OF_OLDER_CODEX_CLI:
        return True
    if name != (kind or None) or role_named(name) not in (None, "system") or classify(message)[0] in ("call", "result"):
        return False
    is_claude_codes = ("-" in kind and "sessionId" in record) or any(keys <= record.keys() for keys in _CLAUDE_CODE)
    return bool(kind or "record_type" in record) and (is_claude_codes or not holds_text(record))


MESSAGES = LogFormat(
    "messages", _read_transcript, signs=[{"messages"}], keeps_every_key=True, typed={"messages": list[CommonMessage]}
)

_STATED_OUTCOMES = {"error": "error", "refusal": "refusal", "blocked": "content_filter", "truncated": "length"}
_READ_BY_US = {"reply", "body", "messages", "tool_calls", "outcome", "prompt"}


def format_of_function(name: str, function: Callable[[Record], Any]) -> LogFormat:
    """`function` yields a dict for each model call in a record."""

    def read(record: Record, wanted: Wanted) -> list[Entry]:
        try:
            given = function(record) or ()
            calls = [as_json_data(call) for call in ([given] if isinstance(given, Mapping) else given)]
        except (Exception, SystemExit) as error:
            raise NotUnderstood(f"{name} raised {user_error(error)}") from None
        if not all(type(call) is dict for call in calls):
            raise NotUnderstood(f"{name} must yield a dict for each model call")
        return [_call_or_problem(call, wanted) for call in calls]

    return LogFormat(name, read, keeps_every_key=True)


def _call_or_problem(call: Record, wanted: Wanted) -> Entry:
    """One that is not understood keeps its own keys, which may show its group."""
    try:
        entry = _read_call(call, wanted)
    except NotUnderstood as error:
        entry = Entry(problem=str(error))
    entry.id, entry.own = call.get("id"), {key: value for key, value in call.items() if key not in _READ_BY_US}
    return entry


def _read_call(call: Record, wanted: Wanted) -> Entry:
    entry = Entry([]) if call.get("body") is None else read_body(unquoted(call["body"]))
    if entry is None:
        raise NotUnderstood("`body` is not a provider's response of a known shape")
    reply, calls = as_text(call.get("reply")), read_calls(call.get("tool_calls"))
    if reply is not None or calls:
        said = last_message(entry.answer or ())
        entry.answer = [Turn("assistant", said.content if reply is None else reply, calls or said.tool_calls)]
    entry.request = call.get("prompt")
    if (messages := call.get("messages")) is not None:
        turns = read_messages([messages] if type(messages) is dict else messages, wanted.roles)
        # They may be the request, or the whole conversation with its reply.
        ends_with_the_reply = turns and turns[-1].role == "assistant" and turns[-1].content == reply and not calls
        if entry.answer == [] or ends_with_the_reply:
            entry.answer, entry.kind, entry.request = turns, "transcript", None
        else:
            entry.request = messages
    if (outcome := call.get("outcome")) == "not_recorded":
        entry.answer, entry.kind = None, "call"
    elif outcome not in (None, "ok", "tool_call", "no_reply", *_STATED_OUTCOMES):
        raise NotUnderstood("`outcome` is not one of evalbatch's outcomes; give that key another name")
    entry.failed |= outcome == "error"
    entry.finish_reason = as_text(call.get("finish_reason")) or entry.finish_reason
    if outcome in _STATED_OUTCOMES and meaning_of_ending(entry.finish_reason) in ("normal", "called"):
        entry.finish_reason = _STATED_OUTCOMES[outcome]
    # What the function states comes before what the body does.
    for name in ("model", *TOKENS, "latency_ms", "timestamp"):
        if call.get(name) is not None:
            setattr(entry, "start" if name == "timestamp" else name, None)
    return entry
