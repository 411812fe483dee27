"""The only reader of messages: the turns of a reply, a request or a transcript, whichever tool wrote it."""

import re
from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any

import msgspec

from evalbatch.logs.blocks import (
    CALL_IDS,
    Block,
    as_blocks,
    as_turns,
    classify,
    marks_an_error,
    read_calls,
    result_text,
    wraps_an_error,
)
from evalbatch.logs.entry import ToolCall, Turn
from evalbatch.logs.parsed import NotUnderstood, as_list, as_text, dig, pick, unquoted
from evalbatch.values.turns import Role
from evalbatch.words import shortened

Roles = Mapping[str, Role]  # `input.roles`
NO_ROLES: Roles = MappingProxyType({})

# In ShareGPT, the text of such a turn is the call.
_CALLING_ROLES = ("function_call", "tool_call")
_NAMES: dict[Role, tuple[str, ...]] = {
    "system": ("system", "developer"),
    "user": ("user", "human", "customer", "prompter"),
    "assistant": (
        "assistant",
        "ai",
        "model",
        "agent",
        "gpt",
        "chatgpt",
        "claude",
        "gemini",
        "bot",
        "chatbot",
        *_CALLING_ROLES,
    ),
    "tool": ("tool", "function", "observation", "ipython", "tool_result", "tool_response", "function_response"),
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names}
ROLE_KEYS = ("role", "from", "speaker", "sender", "author")
CONTENT_KEYS = ("content", "parts", "text", "value", "message", "contents", "blocks")
STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "finishReason", "done_reason")
CALL_KEYS = (
    *("tool_calls", "toolCalls", "tool_call", "tool_use", "toolInvocations"),
    *("function_call", "functionCall", "function_calls"),
)
# All that `_add_what_is_beside` reads.
_BESIDE_KEYS = {*CALL_KEYS, *STOP_KEYS, "invalid_tool_calls", "refusal", "audio", "parts", "status", "phase"}
_BESIDE_KEYS |= {"additional_kwargs", "response_metadata", "incomplete_details"}
_OF_A_RESULT = {*CALL_IDS, "tool_name", "is_error", "isError", "error", "success"} - {"id"}
# Google's older clients write an ending as its number.
_NUMBERED_ENDINGS = {"1": "STOP", "2": "MAX_TOKENS", "3": "SAFETY", "4": "RECITATION"}


class CommonMessage(Turn, forbid_unknown_fields=True):
    """OpenAI's, Anthropic's or OpenTelemetry's, with no other keys. A format may decode straight into it."""

    content: str | list[Block] | None = None  # type: ignore[assignment]
    parts: list[Block] | None = None
    annotations: Any = None


# A logger may add any key, but only a null under those that another dialect gives a meaning.
_FOREIGN_KEYS = sorted({*CONTENT_KEYS, *_BESIDE_KEYS, *_OF_A_RESULT} - {*CommonMessage.__struct_fields__})
_WithOwnKeys: Any = msgspec.defstruct(
    "WithOwnKeys", [(key, None, None) for key in _FOREIGN_KEYS], bases=(CommonMessage,), forbid_unknown_fields=False
)
_WITH_OWN_KEYS = list[_WithOwnKeys]
_decode_common = msgspec.json.Decoder(list[CommonMessage]).decode


def common_turns(messages: list[Any]) -> list[Turn]:
    """From a `CommonMessage` each, which is several times faster than from a dict. Raises where it takes more."""
    turns: list[Turn] = []
    for message in messages:
        content = message.content
        if message.parts is None and (type(content) is str or (content is None and message.tool_calls)):
            turns.append(message)
            continue
        blocks = message.parts if content is None else content if message.parts is None else None
        if not blocks or message.tool_calls or message.refusal:
            raise NotUnderstood("the message is not a common one")
        if len(blocks) == 1 and (block := blocks[0]).type == "text":
            message.content, message.parts = block.content if block.text is None else block.text, None
            if type(message.content) is not str:
                raise NotUnderstood("the message is not a common one")
            turns.append(message)
        elif message.role == "tool" and blocks[0].type not in ("tool_result", "tool_call_response"):
            raise NotUnderstood("the message is not a common one")
        else:
            turns += as_turns(message.role, blocks)
            turns[-1].finish_reason = message.finish_reason
    return turns


def read_messages(messages: Any, roles: Roles = NO_ROLES) -> list[Turn]:
    """From a list of messages, or its JSON text."""
    try:
        if not roles and type(messages) is str:
            return common_turns(_decode_common(messages))
    except (msgspec.DecodeError, NotUnderstood, RecursionError):
        pass
    if type(messages := unquoted(messages)) is not list:
        raise NotUnderstood("it is not a list of turns")
    try:
        if not roles:
            return common_turns(msgspec.convert(messages, _WITH_OWN_KEYS))
    except (msgspec.DecodeError, NotUnderstood, RecursionError):
        pass
    turns: list[Turn] = []
    for number, message in enumerate(messages, 1):
        try:
            extend(turns, read_message(message, roles))
        except NotUnderstood as error:
            raise NotUnderstood(f"in turn {number}, {error}") from None
    return turns


def extend(turns: list[Turn], more: list[Turn]) -> None:
    """A call that is listed apart belongs to the message before it, as it does in the other dialects."""
    if more and more[0].goes_on:
        first = more[0]
        first.goes_on = False
        if turns and turns[-1].role == "assistant":
            turns[-1].tool_calls = [*(turns[-1].tool_calls or ()), *(first.tool_calls or ())]
            more = more[1:]
    turns += more


def unwrapped(message: Any) -> tuple[str | None, Any]:
    """The name of the message's role, and the message without the wrapping that a framework or a log gives it."""
    if type(message) is not dict:
        is_pair = type(message) is list and len(message) == 2 and type(message[0]) is str
        return (message[0], {"content": message[1]}) if is_pair else (None, message)
    if (name := message.get("role")) is not None:
        return as_text(name), message
    # The events of Claude Code and of Google's Agent Development Kit, and the bodies of Ollama and Cohere.
    if type(inner := pick(message, "message", "content")) is dict and inner.get("role") is not None:
        return as_text(inner["role"]), {"finish_reason": ending_of(message), **inner}
    if message.get("type") == "response_item" and type(inner := message.get("payload")) is dict:  # Codex CLI
        return unwrapped(inner)
    if message.get("kind") in ("request", "response") and "parts" in message:  # pydantic-ai
        return "user" if message["kind"] == "request" else "assistant", message
    if (name := pick(message, *ROLE_KEYS)) is None:  # LangChain
        inner = pick(message, "kwargs", "data")
        name = dig(message, "id", -1) or message.get("type")
        message = inner if type(inner) is dict else message
        name = message.get("role") or name or ("user" if message.get("parts") else None)
    return as_text(name), message


@lru_cache(maxsize=1024)
def role_named(name: str | None) -> Role | None:
    return _ROLES.get((name or "").strip().lower().removesuffix("chunk").removesuffix("message"))


def is_partial(event: Any) -> bool:
    """Google's Agent Development Kit gives the whole text in a later event."""
    return type(event) is dict and event.get("partial") is True and "role" not in event


def read_message(message: Any, roles: Roles = NO_ROLES) -> list[Turn]:
    """The turns of one message, item or event. One that holds no words and no call may have none."""
    if is_partial(message):
        return []
    name, message = unwrapped(message)
    if name is None:
        raise NotUnderstood("there is no role")
    spelled = name.strip().lower()
    role = roles.get(spelled) or role_named(name)
    if (role is None or spelled in _CALLING_ROLES) and message.get("type") == name and "role" not in message:
        # OpenAI's Responses list calls, results and reasoning beside the messages, with no role.
        meaning = classify(message)[0]
        if meaning in ("call", "result"):
            turns = as_turns("assistant", list(as_blocks(message)))
            turns[0].goes_on = meaning == "call"
            return turns
        if meaning == "other":
            return []
    if "actions" in message and "author" in message and message.get("content") is None:  # an event that sets state
        error = as_text(pick(message, "error_code", "errorCode"))
        return [Turn("assistant", finish_reason=error)] if error else []
    if (role := role or roles.get("*")) is None:
        raise NotUnderstood(f"the role '{shortened(name, 40)}' is not known; `input.roles` can say what it means")
    content = pick(message, *CONTENT_KEYS)
    if spelled in _CALLING_ROLES and role == "assistant":
        if not (calls := read_calls(content or message.get("tool_calls"))):
            raise NotUnderstood("a tool call has no name")
        return [Turn(role, tool_calls=calls)]
    # Langfuse's handler for LangChain lists the tools on offer as messages.
    if role == "tool" and len(message) == 2 and (dig(content, "function", "name") or dig(content, "input_schema")):
        return []
    if role == "tool" and not _holds_results(content):
        call_id, tool = as_text(pick(message, *CALL_IDS)), as_text(pick(message, "name", "tool_name", "function"))
        return [Turn(role, result_text(content), None, call_id, tool, failed=marks_an_error(message))]
    if type(content) is not str:
        turns = as_turns(role, list(as_blocks(content)))
    else:
        turns = [_with_tagged_calls(content) if role == "assistant" and "from" in message else Turn(role, content)]
    if not _BESIDE_KEYS.isdisjoint(message):
        _add_what_is_beside(turns, message, role)
    # The words may be under a key that is not known, and must not be taken for silence.
    is_blank = content is None and not (turns[-1].content or turns[-1].tool_calls or turns[-1].refusal)
    if is_blank and message.keys().isdisjoint((*CONTENT_KEYS, "reasoning_content")):
        raise NotUnderstood("there is no content")
    return turns


def ending_of(owner: Any) -> str | None:
    """Why a message or a response ended, as it says so itself."""
    if type(owner) is not dict:
        return None
    stated = pick(owner, *STOP_KEYS) or dig(owner, "incomplete_details", "reason")
    if stated is None and owner.get("status") == "incomplete":
        return "incomplete"
    text = as_text(stated) or None
    return _NUMBERED_ENDINGS.get(text, text) if text else None


def _with_tagged_calls(text: str) -> Turn:
    """ShareGPT files in the Hermes style have each call between tags, inside the text."""
    said, *tagged = re.split(r"<tool_call>(?=\s*\{)", text)
    calls, texts = [], [said]
    for piece in tagged:
        call, _, after = piece.partition("</tool_call>")
        calls += read_calls(call.strip())
        texts.append(after)
    if not calls:
        return Turn("assistant", text)
    return Turn("assistant", "\n\n".join(filter(None, map(str.strip, texts))) or None, calls)


def _holds_results(content: Any) -> bool:
    """Whether a tool's message wraps its results in blocks, as Gemini's does."""
    kinds = [classify(block) for block in content] if type(content) is list else []
    return bool(kinds) and all(
        meaning == "result" and kind.startswith(("tool", "function")) for meaning, kind, _ in kinds
    )


def _add_what_is_beside(turns: list[Turn], message: dict[str, Any], role: Role) -> None:
    """The calls, the refusal and the ending that a message has beside its content."""
    extra = message.get("additional_kwargs")
    calls = _calls_beside(message) or read_calls(dig(extra, "tool_calls") or dig(extra, "function_call"))
    last = next((turn for turn in reversed(turns) if turn.role == role), None)
    if last is None and not calls:
        return
    if last is None:
        turns.append(last := Turn(role))
    if calls:
        # LangChain lists a call both in the content and beside it.
        listed = {call.function.name for call in calls}
        for turn in turns:
            turn.tool_calls = [call for call in turn.tool_calls or () if call.function.name not in listed]
        last.tool_calls = [*(last.tool_calls or ()), *calls]
    if last.content is None and "audio" in message:
        last.content = as_text(dig(message, "audio", "transcript"))
    if (refusal := message.get("refusal") or dig(extra, "refusal")) and refusal != "false":
        last.refusal = as_text(refusal)
    last.finish_reason = ending_of(message) or ending_of(message.get("response_metadata"))


def _calls_beside(message: dict[str, Any]) -> list[ToolCall]:
    lists = [listed for key in CALL_KEYS if (listed := message.get(key))]
    if message.get("content") is not None and message.get("parts"):
        lists.append([body for meaning, _, body in map(classify, as_list(message["parts"])) if meaning == "call"])
    calls: list[ToolCall] = []
    for listed in lists:
        # One call may be listed under two keys.
        named = {call.function.name for call in calls}
        calls += [call for call in read_calls(listed) if call.function.name not in named]
    return calls + read_calls(message.get("invalid_tool_calls"))


def read_request(request: Any, roles: Roles = NO_ROLES) -> list[Turn]:
    """From a request's body, its list of messages, or the text of its prompt."""
    if type(request) is str and request.startswith('[{"'):
        return read_messages(request, roles)
    if type(request) is str and request:
        parsed = unquoted(request)
        if type(parsed) is str and request.startswith('{"'):
            raise NotUnderstood("the request is cut off")
        return [Turn("user", request)] if type(parsed) is str else read_request(parsed, roles)
    if type(request) is list and request:
        # LangChain sends a batch of one conversation, or of one prompt.
        is_batch = len(request) == 1 and (type(request[0]) is str or type(dig(request, 0, 0)) in (dict, list))
        return read_request(request[0], roles) if is_batch else read_messages(request, roles)
    if dig(request, "role") is not None:
        return read_message(request, roles)
    asked = pick(request, "messages", "contents", "input", "prompt", "prompts", "inputText")
    if not asked:
        raise NotUnderstood("there is no request")
    system = pick(request, "system", "instructions", "systemInstruction", "system_instruction")
    system = system or pick(request.get("config"), "system_instruction", "systemInstruction")
    turns = [Turn("user", asked)] if type(asked) is str and asked[0] != "[" else read_request(asked, roles)
    return (as_turns("system", list(as_blocks(dig(system, "parts") or system))) if system else []) + turns


def read_result(output: Any) -> tuple[str | None, bool]:
    """The text of what a tool's span returned, and whether that is marked as an error. It may be a tool's message."""
    parsed = unquoted(output)
    if type(parsed) is dict and parsed.keys() == {"output"}:  # LangChain's wrapping
        return read_result(parsed["output"])
    name, message = unwrapped(parsed)
    if role_named(name) == "tool" and "content" in message:
        return result_text(message["content"]), marks_an_error(message)
    return as_text(output), wraps_an_error(parsed)
