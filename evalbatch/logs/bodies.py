"""The table of providers' response bodies, and what else an application may have logged as a model's output."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Struct

from evalbatch.logs.blocks import as_blocks, as_turns, classify
from evalbatch.logs.entry import Entry, Turn
from evalbatch.logs.messages import (
    STOP_KEYS,
    CommonMessage,
    common_turns,
    ending_of,
    read_message,
    read_messages,
    role_named,
    unwrapped,
)
from evalbatch.logs.parsed import NotUnderstood, as_dict, as_list, as_number, as_text, as_time, dig, pick, unquoted
from evalbatch.logs.usage import add_usage

Body = dict[str, Any]
Count = Annotated[int, Meta(ge=0, lt=10**15)]


class _Choice(Struct, gc=False):
    message: CommonMessage
    finish_reason: str


class _Details(Struct, gc=False):
    cached_tokens: Count | None = None
    reasoning_tokens: Count | None = None


class _Usage(Struct, gc=False, forbid_unknown_fields=True):
    prompt_tokens: Count
    completion_tokens: Count
    total_tokens: Count | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class ChatBody(Struct, gc=False):
    """The commonest body, for a format to decode straight into."""

    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: _Usage
    model: str | None = None
    created: Annotated[int, Meta(ge=0, lt=10**11)] | None = None
    error: None = None


def read_chat_body(body: ChatBody) -> Entry:
    choice, usage, start = body.choices[0], body.usage, body.created and body.created * 1_000_000
    given, wrote = usage.prompt_tokens, usage.completion_tokens
    if usage.total_tokens is not None and usage.total_tokens != given + wrote:
        raise NotUnderstood("the usage is not a common one")
    entry = Entry(common_turns([choice.message]), "call", choice.finish_reason, None, None, body.model, start)
    entry.input_tokens, entry.output_tokens = given, wrote
    if usage.prompt_tokens_details:
        entry.cached_tokens = usage.prompt_tokens_details.cached_tokens
    if usage.completion_tokens_details:
        entry.reasoning_tokens = usage.completion_tokens_details.reasoning_tokens
    return entry


def read_reply(message: Any) -> list[Turn]:
    """From a message that is the model's, whatever role it states."""
    if type(message) is not dict:
        raise NotUnderstood("it is not a message")
    return read_message({"content": None, **message, "role": "assistant"})


def _read_items(items: Any) -> list[Turn]:
    return as_turns("assistant", list(as_blocks(items)))


def _is_chat(body: Body) -> bool:
    choice = as_dict(dig(body, "choices", 0))
    if pick(choice.get("message"), "role", "content", "tool_calls", "refusal") is not None:
        return True
    is_completion = body.get("object") in ("chat.completion", "text_completion")
    has_text = choice.get("text") is not None and (is_completion or not choice.keys().isdisjoint(STOP_KEYS))
    return has_text or (is_completion and body.get("choices") == [])


def _chat(body: Body) -> Entry:
    choice = as_dict(dig(body, "choices", 0))
    message = choice.get("message") or {"content": choice.get("text")}
    return Entry(read_reply(message), finish_reason=ending_of(choice))


def _responses(body: Body) -> Entry:
    """OpenAI's Responses, and Gemini's Interactions."""
    items = as_list(pick(body, "output", "steps", "outputs"))
    said = [item for item in items if dig(item, "type") != "user_input"]
    status = as_text(body.get("status"))
    ending = ending_of(body) or ending_of(dig(said, -1)) or status
    entry = Entry(_read_items(said), finish_reason=ending, end=as_time(body.get("completed_at")))
    entry.failed = status in ("failed", "cancelled")
    return entry


def _is_gemini(body: Body) -> bool:
    candidate = dig(body, "candidates", 0)
    is_answered = pick(candidate, "finishReason", "finish_reason") or dig(candidate, "content", "parts")
    return bool(is_answered or body.get("usageMetadata") or _block_reason(body))


def _block_reason(body: Body) -> str | None:
    return as_text(pick(pick(body, "promptFeedback", "prompt_feedback"), "blockReason", "block_reason") or None)


def _gemini(body: Body) -> Entry:
    candidate, blocked = dig(body, "candidates", 0), _block_reason(body)
    # The SDK may run the tools itself, and then lists the calls and their results after the request.
    history = read_messages(pick(body, "automatic_function_calling_history", "automaticFunctionCallingHistory") or [])
    asked = max((place + 1 for place, turn in enumerate(history) if turn.role == "user"), default=0)
    answer = history[asked:] + _read_items(dig(candidate, "content", "parts"))
    return Entry(answer, finish_reason=ending_of(candidate) or blocked, blocked=bool(blocked))


def _generation(body: Body) -> Body:
    """LangChain's, which has a message if it comes from a chat model."""
    first = dig(body, "generations", 0)
    return as_dict(dig(first, 0) or first)


def _langchain(body: Body) -> Entry:
    generation = _generation(body)
    message, text = as_dict(unwrapped(generation.get("message"))[1]), as_text(generation.get("text"))
    entry = Entry(read_reply(message), finish_reason=ending_of(generation.get("generation_info") or generation))
    assert entry.answer
    if all(turn.content is None for turn in entry.answer):
        entry.answer[-1].content = text or (None if message else text)
    add_usage(entry, dig(body, "llm_output", "token_usage"))
    return _with_details(entry, message)


def _ollama(body: Body) -> Entry:
    if not body["done"]:
        raise NotUnderstood("it is one chunk of a stream, and the chunks must be joined first")
    entry = Entry(read_reply(body.get("message") or {"content": body.get("response")}), finish_reason=ending_of(body))
    add_usage(entry, {key: body.get(key) for key in ("prompt_eval_count", "eval_count")})
    return entry


def _is_reply(message: Any) -> bool:
    name, inner = unwrapped(message)
    has_words = not as_dict(inner).keys().isdisjoint(("content", "parts", "blocks", "tool_calls", "function_call"))
    return has_words and role_named(name) == "assistant"


def _message(body: Body) -> Entry:
    """Anthropic's body, Cohere's, LangChain's message, and any other that has the assistant's role."""
    return _with_details(Entry(read_message(body)), unwrapped(body)[1])


def _is_finished_text(body: Body) -> bool:
    """With no role, a message is known by its calls, or by a text beside its ending or its usage."""
    has_text = type(pick(body, "text", "content")) is str
    is_finished = has_text and pick(body, *STOP_KEYS, "usage_metadata")
    return body.get("role") is None and bool(is_finished or pick(body, "tool_calls", "toolCalls"))


# Each body has one of some keys, which is quick to test, and signs that a reply in JSON would not have.
_BODIES: list[tuple[tuple[str, ...], Callable[[Body], Any], Callable[[Body], Entry]]] = [
    (("choices",), _is_chat, _chat),
    (
        ("object",),
        lambda body: (
            body["object"] in ("response", "interaction")
            and pick(body, "output", "steps", "outputs", "error") is not None
        ),
        _responses,
    ),
    (
        ("stopReason",),
        lambda body: dig(body, "output", "message"),
        lambda body: Entry(read_reply(body["output"]["message"]), finish_reason=ending_of(body)),
    ),
    (("candidates", "usageMetadata", "promptFeedback", "prompt_feedback"), _is_gemini, _gemini),
    (("generations",), lambda body: pick(_generation(body), "message", "text") is not None, _langchain),
    (
        ("done",),
        lambda body: type(body["done"]) is bool and body.get("model") and pick(body, "response", "message") is not None,
        _ollama,
    ),
    # LlamaIndex keeps the provider's body beside its own reading of it.
    (
        ("raw",),
        lambda body: pick(body, "text", "message") is not None and read_body(body["raw"]),
        lambda body: read_body(body["raw"]) or Entry(),
    ),
    (("role", "type", "message", "content", "kind", "lc"), _is_reply, _message),
    (("text", "content", "tool_calls", "toolCalls"), _is_finished_text, lambda body: Entry(read_reply(body))),
]


def read_body(body: Any) -> Entry | None:
    """None for anything that is not a known body. One that is known, but not understood, has a `problem`."""
    if type(body) is not dict:
        return None
    keys = body.keys()
    if len(body) == 2 and body.get("role") == "assistant" and type(body.get("content")) is str:
        return Entry([Turn("assistant", body["content"])])  # most that are logged, in a fifth of the time
    for needed, fits, read in _BODIES:
        if not keys.isdisjoint(needed) and fits(body):
            try:
                return _with_details(read(body), body)
            except NotUnderstood as error:
                return _with_details(not_understood(error), body)
    return None


def not_understood(error: NotUnderstood) -> Entry:
    return Entry(problem=f"the reply is not understood: {error}")


def _with_details(entry: Entry, body: Body) -> Entry:
    """What most bodies have beside the reply."""
    metadata = body.get("response_metadata")
    model = pick(body, "model", "modelVersion", "model_version", "model_name") or pick(metadata, "model_name", "model")
    entry.model = entry.model or model
    entry.start = entry.start or as_time(pick(body, "created", "created_at", "createTime", "create_time"))
    if "metrics" in body:
        entry.latency_ms = as_number(dig(body, "metrics", "latencyMs"))
    usage = pick(body, "usage", "usageMetadata", "usage_metadata") or pick(metadata, "token_usage", "usage")
    add_usage(entry, pick(usage, "tokens", "billed_units") or usage)  # these two are Cohere's
    return entry


# Without one of these keys, a list of blocks may well be a reply that happens to be JSON.
_ITEM_KEYS = ("call_id", "toolCallId", "signature", "summary", "input", "arguments", "args", "function", "action")
# JSON with this in it is a provider's, even if no reader knows it.
_PART_OF_A_BODY = re.compile(
    r'"object"\s*:\s*"(?:chat\.completion|response)|"type"\s*:\s*"(?:message_start|LLMResult)"'
)
# What tools log in place of a text that they hide or cut.
HIDDEN = re.compile(
    r"\A(?:(?:__REDACTED__|redacted-by-litellm)\s*)+\Z|\A<fully masked due to|\A<truncated due to size"
).match


def read_output(logged: Any, may_be_plain_json: bool = True) -> Entry:
    """From a body, a message, a list of items or messages, or the reply itself. Any of them may be JSON text."""
    parsed = unquoted(logged)
    if type(parsed) not in (dict, list):
        text = as_text(logged)
        return Entry(None if text is None or HIDDEN(text) else [Turn("assistant", text)])
    try:
        entry = read_body(parsed) or _read_listed(parsed, may_be_plain_json)
    except NotUnderstood as error:
        return not_understood(error)
    if entry:
        return entry
    text = as_text(logged) or ""
    if may_be_plain_json and not _PART_OF_A_BODY.search(text):
        return Entry([Turn("assistant", text)])
    return not_understood(NotUnderstood("it is JSON of no known shape"))


def _read_listed(logged: Any, may_be_plain_json: bool) -> Entry | None:
    if not may_be_plain_json and type(dig(logged, "messages")) is list:
        logged = logged["messages"]
    items = as_list(logged)
    if any(map(_is_item, items)):
        return Entry(_read_items(items), finish_reason=next(filter(None, map(ending_of, items)), None))
    if not may_be_plain_json and type(logged) is list and _is_reply(logged):  # a pair of role and content
        return Entry(read_message(logged))
    # Several replies are choices, of which the first counts. A transcript ends with its reply.
    is_choices = all(type(item) is dict and _is_reply(item) for item in items)
    last = dig(items, -1)
    return read_body(last if not is_choices and type(last) is dict and _is_reply(last) else dig(items, 0))


def _is_item(item: Any) -> bool:
    if dig(item, "type") == "message":
        return bool(item.get("role") == "assistant" and item.get("stop_reason") is None)
    meaning, kind, _ = classify(item)
    has_call_id = pick(item, "call_id", "toolCallId") or (dig(item, "id") and pick(item, "status", "function"))
    if meaning == "call" and (has_call_id or kind in ("functionCall", "toolUse")):
        return True
    known = kind in ("reasoning", "thinking", "tool_use", "tool_call", "tool-call")
    return known and dig(item, "type") == kind and pick(item, *_ITEM_KEYS) is not None
