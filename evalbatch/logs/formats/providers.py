"""Envelopes around a provider's response body: its batch output, LiteLLM's log, and an application's own records."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from evalbatch.logs.bodies import ChatBody, read_body, read_chat_body, read_output
from evalbatch.logs.entry import Entry, last_message
from evalbatch.logs.log_format import LogFormat, Record, Wanted
from evalbatch.logs.messages import STOP_KEYS
from evalbatch.logs.parsed import NotUnderstood, as_dict, as_number, as_time, dig, pick, unquoted
from evalbatch.logs.usage import add_usage

_NO_ERROR: tuple[Any, ...] = (None, "", False, "{}", {})


def _body_or_bare(body: Any, record: Record, name: str) -> Entry:
    """Applications often log the body with no envelope, or under `response` in a record of their own."""
    entry = read_body(body) if body is not None else read_body(record) or read_body(unquoted(record.get("response")))
    return entry or Entry(problem=f"the record has no shape that `{name}` is known to have")


class _ChatResponse(Struct, gc=False):
    status_code: Literal[200]
    body: ChatBody


def _read_openai(record: Record, wanted: Wanted) -> list[Entry]:
    response = record.get("response")
    if type(response) is _ChatResponse:
        entry = read_chat_body(response.body)
    else:
        body = dig(response, "body")
        entry = Entry(kind="other") if dig(body, "object") == "list" else _body_or_bare(body, record, "openai")
        entry.failed |= dig(response, "status_code") not in (None, 200) or dig(body, "error") is not None
        entry.request = pick(record, "request", "body")
    if (error := record.get("error")) is not None and error not in _NO_ERROR:
        entry.failed = True
    entry.id = record.get("custom_id") or record.get("id")
    return [entry]


OPENAI = LogFormat(
    "openai",
    _read_openai,
    signs=[
        {"custom_id", "response", "error"},
        {"object", "choices"},
        {"object", "output", "created_at"},
        {"choices", "usage", "model"},
    ],
    nested=["response", "error", "choices", "output", "usage", "incomplete_details"],
    typed={"response": _ChatResponse},
    beside_typed=["custom_id", "id", "error"],
)


def _read_anthropic(record: Record, wanted: Wanted) -> list[Entry]:
    entry = _body_or_bare(dig(record, "result", "message"), record, "anthropic")
    entry.id, entry.request = pick(record, "custom_id", "id"), pick(record, "request", "params")
    entry.failed |= dig(record, "result", "type") in ("errored", "expired", "canceled") or record.get("type") == "error"
    return [entry]


ANTHROPIC = LogFormat(
    "anthropic",
    _read_anthropic,
    signs=[{"custom_id", "result"}, {"stop_reason", "content", "role"}],
    nested=["result", "usage", "content"],
)


def _read_gemini(record: Record, wanted: Wanted) -> list[Entry]:
    entry = _body_or_bare(record.get("response"), record, "gemini")
    entry.id, entry.request = pick(record, "key", "custom_id", "id"), record.get("request")
    entry.start = as_time(record.get("processed_time")) or entry.start
    if pick(record, "response", "key", "processed_time") is not None:
        entry.failed |= record.get("error") not in _NO_ERROR or record.get("status") not in _NO_ERROR
    return [entry]


GEMINI = LogFormat(
    "gemini",
    _read_gemini,
    signs=[{"processed_time", "response"}, {"key", "response"}, {"status", "request", "response"}, {"candidates"}],
    nested=["request", "response", "candidates", "usageMetadata", "usage_metadata", "promptFeedback"],
)

_NOT_A_CHAT = re.compile("embedding|image|transcription|speech|moderation|rerank|file|mcp|search")
_HIDDEN_BY_LITELLM = re.compile(r"(?i)^redacted-by-litellm$|truncated by litellm|litellm_truncated")


def _read_litellm(record: Record, wanted: Wanted) -> list[Entry]:
    call_type, response = record.get("call_type"), unquoted(record.get("response"))
    if call_type is None and (record.get("status") is None or response is None):
        raise NotUnderstood("the record has no shape that `litellm` is known to have")
    if _NOT_A_CHAT.search(str(call_type)):
        entry = Entry(kind="other")
    else:
        is_absent = response in ({}, {"text": "redacted-by-litellm"})
        entry = read_output(None if is_absent else response, may_be_plain_json=False)
        if entry.answer and _HIDDEN_BY_LITELLM.search(last_message(entry.answer).content or ""):
            entry.answer = None
    entry.id, entry.trace_id = record.get("id"), record.get("trace_id")
    entry.model = record.get("model") or entry.model
    entry.start, entry.end = as_time(record.get("startTime")) or entry.start, as_time(record.get("endTime"))
    entry.failed |= record.get("status") == "failure"
    # 0 stands for unknown.
    add_usage(entry, {key: as_number(record.get(key)) or None for key in ("prompt_tokens", "completion_tokens")})
    entry.request, entry.tools = record.get("messages"), dig(record, "model_parameters", "tools")
    return [entry]


LITELLM = LogFormat(
    "litellm", _read_litellm, signs=[{"call_type", "response", "status"}], nested=["messages", "model_parameters"]
)

_DEPTH = 3
_ENDING_KEYS = {*STOP_KEYS, "response_metadata"}  # the last is LangChain's


def is_body(value: Any) -> bool:
    """Whether it has a model's words beside the reason why they ended. It may be saved as text."""
    body = as_dict(unquoted(value))
    has_ending = not body.keys().isdisjoint(_ENDING_KEYS)
    # A message with no ending may well be the request's, and a record's own `finish_reason` makes no body of it.
    is_bare_message = not has_ending and pick(body, "choices", "candidates", "object", "done", "generations") is None
    return not is_bare_message and read_body(body) is not None


def _bodies_in(owner: Any, depth: int = _DEPTH) -> Iterator[Any]:
    for member in map(unquoted, as_dict(owner).values()):
        if is_body(member):
            yield member
        elif depth > 1:
            yield from _bodies_in(member, depth - 1)


def _read_own_record(record: Record, wanted: Wanted) -> list[Entry]:
    bodies = [record] if is_body(record) else list(_bodies_in(record))
    if len(bodies) > 1:
        raise NotUnderstood("the record holds several response bodies, so it is not clear which has the reply")
    if not bodies and not record.get("error"):
        raise NotUnderstood("the record holds no response body")
    entry = read_body(dig(bodies, 0)) or Entry(failed=True)
    entry.id, entry.request = pick(record, "custom_id", "id"), record.get("request")
    entry.failed |= bool(dig(bodies, 0, "error"))
    return [entry]


BODIES = LogFormat("bodies", _read_own_record, signs=[{"model", "done", "response"}, {"model", "done", "message"}])
