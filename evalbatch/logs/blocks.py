"""A message's content, which is text or a list of blocks in any provider's spelling."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

from evalbatch.logs.entry import Function, ToolCall, Turn
from evalbatch.logs.parsed import NotUnderstood, as_list, as_text, dig, pick, unquoted
from evalbatch.values import exact
from evalbatch.values.turns import Role
from evalbatch.words import shortened

BlockType = Literal[
    "text", "input_text", "output_text", "commentary", "refusal", "mid_conv_system",
    "tool_use", "tool_call", "server_tool_use", "tool_result", "tool_call_response",
    "thinking", "reasoning", "message",
]  # fmt: skip


class Block(Struct, gc=False, forbid_unknown_fields=True):
    """Anthropic's, OpenAI's and OpenTelemetry's common blocks decode straight into this. `as_blocks` makes the rest."""

    type: BlockType | None = None
    text: str | None = None
    content: Any = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    arguments: Any = None
    tool_use_id: str | None = None
    is_error: bool | None = None
    response: Any = None
    # Of no account.
    cache_control: Any = None
    citations: Any = None
    annotations: Any = None
    logprobs: Any = None
    thinking: Any = None
    signature: Any = None


def as_turns(role: Role, blocks: list[Block]) -> list[Turn]:
    """One turn, or several: a tool's result is a turn of its own, and so is what follows a tool that a provider ran."""
    turns: list[Turn] = []
    turn: Turn | None = None  # the speaker's, while blocks may still join it
    text: Any
    has_spoken = is_apart = waits = False
    for block in blocks:
        kind = block.type
        if kind in ("tool_result", "tool_call_response"):
            result = block.response if block.content is None else block.content
            text = result if type(result) is str else result_text(result)
            failed = block.is_error is True or (type(result) is dict and wraps_an_error(result))
            turns.append(Turn("tool", text, None, block.tool_use_id or block.id, block.name, failed=failed))
            turn = None
            continue
        if kind in ("thinking", "reasoning"):
            continue
        is_call = kind in ("tool_use", "tool_call", "server_tool_use")
        text = block.content if block.text is None and kind else block.text
        if not is_call and type(text) is not str and kind != "refusal":
            raise NotUnderstood("a block of text has no text")
        if kind == "mid_conv_system":
            turns.append(Turn("system", text))
            turn = None
            continue
        starts_anew = turn and not is_call and not waits and (turn.tool_calls or kind in ("message", "commentary"))
        if turn is None or starts_anew:
            turns.append(turn := Turn(role))
            turn.goes_on, turn.is_commentary = has_spoken, kind == "commentary"
            has_spoken, is_apart, waits = True, False, False
        if is_call:
            if block.name is None:
                raise NotUnderstood("a tool call has no name")
            arguments = as_text(block.arguments if block.input is None else block.input) or ""
            call = ToolCall(Function(block.name, arguments), block.id, block.is_error)
            turn.tool_calls = [*turn.tool_calls, call] if turn.tool_calls else [call]
            is_apart, waits = True, waits or kind != "server_tool_use"
        elif kind == "refusal":
            turn.refusal = "refusal"
        elif turn.content:
            # The pieces of one text join without a gap, as the providers' SDKs join them.
            turn.content += f"\n\n{text}" if text and (is_apart or kind == "message") else text
            is_apart = False
        else:
            turn.content, is_apart = text, False
    return turns or [Turn(role)]


Meaning = Literal["text", "refusal", "system", "other", "result", "call"]

# Kinds go by the form of their names, so that one which a provider adds later is still found.
_MEANINGS: dict[Meaning, str] = {
    "text": r"^(?:(?:input|output)_?)?text$|^(?:message|model_output|user_prompt)$|^(?:citations|guard)_?content$",
    "refusal": r"^refusal$",
    "system": r"^(?:mid_conv_system|system_prompt|instruction_delta)$",
    "result": r"^(?!search_?result).+(?:result|response|call_?output|search_output|_return)$"
    r"|^(?:program_output|retry_prompt)$",
    "call": r"(?:call|call_chunk|tool_?use|_use|invocation|approval_request)$|^(?:function|custom|executable_?code)$",
    "other": r"thinking|reasoning|thought|image|audio|video|media|file|blob|uri|document|inline_?data|^data(?:_|$)"
    r"|cache_?point|^(?:mcp_list_tools|compaction|container_upload|step_start|search_?result|item_reference)$"
    r"|^(?:mcp_tool_listing|ghost_snapshot|instruction_baseline|tool_availability_delta|capability_load_delta)$",
}
# The tools that a provider runs itself, so that the answer can follow them in the same message.
_SERVED = re.compile(r"(?i)^(?:server|builtin|mcp_(?:call|tool))|search|interpreter|generation|executable|context")
_KIND_KEYS = ("type", "part_kind", "block_type")
_BESIDE_A_KIND = {"id", "index", "signature", "cache_control", "partMetadata", "part_metadata"}
_ARGUMENTS = ("arguments", "args", "input", "parameters", "kwargs", "tool_kwargs", "action", "operation")
_NOT_ARGUMENTS = {"type", "id", "call_id", "status", "name", "index", "result", "results", "output", "outputs"}
# How the state of a call ends if the tool failed, or was never run.
_NOT_DONE = ("error", "failed", "failure", "denied", "interrupted", "retried", "skipped", "deadline_exceeded")
_TEXT_KEYS = ("text", "content", "value")
CALL_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")


@lru_cache(maxsize=1024)
def _meaning(kind: str) -> Meaning | None:
    name = kind.lower().replace("-", "_")
    return next((meaning for meaning, form in _MEANINGS.items() if re.search(form, name)), None)


def classify(block: Any) -> tuple[Meaning | None, str, Any]:
    """What a block is, the name of its kind, and the part of it that holds the rest."""
    if type(block) is not dict:
        return "text" if type(block) is str else None, "", block
    if block.get("thought") is True and pick(block, "functionCall", "function_call") is None:
        return "other", "thought", block
    if type(kind := pick(block, *_KIND_KEYS)) is str:
        # Vercel's AI SDK puts the tool's own name in the type, as in `tool-readFile`.
        if kind.startswith("tool-") and "toolCallId" in block and "toolName" not in block:
            return "call", kind, {**block, "name": kind.removeprefix("tool-")}
        if kind.startswith("retry-") and block.get("tool_name") is None:  # pydantic-ai asks the model to try again
            return "text", kind, as_text(block.get("content"))
        meaning = _meaning(kind)
        if meaning is None and (pick(block, "call_id", "toolCallId") or _looks_like_a_call(block)):
            return "result" if pick(block, "output", "result") is not None else "call", kind, block
        return meaning or (None if holds_text(block) else "other"), kind, block
    # Gemini and Bedrock name the kind in a key.
    found = {_meaning(key): key for key, value in block.items() if value is not None}
    if not found or ("kind" in block and pick(block, "url", "media_type")):  # an empty part, or pydantic-ai's media
        return "other", "", block
    # An object with other keys is data, such as a structured reply, and must not be passed over.
    is_data = any(_meaning(key) is None for key in block.keys() - _BESIDE_A_KIND if block[key] is not None)
    for meaning in ("call", "text") if is_data else ("call", "result", "text", "refusal", "other"):
        if key := found.get(meaning):
            return meaning, key, block if key == "function" else block[key]
    return "call" if _looks_like_a_call(block) else None, "", block


def _looks_like_a_call(block: dict[str, Any]) -> bool:
    return pick(block, "name", "toolName", "tool_name") is not None and pick(block, *_ARGUMENTS) is not None


def holds_text(value: Any, key: str = "") -> bool:
    """Whether anything in it could be someone's words, and not only an id, a time or a setting."""
    if type(value) is dict:
        return any(holds_text(member, name) for name, member in value.items())
    if type(value) is list:
        return any(holds_text(item, key) for item in value)
    if type(value) is not str or not value:
        return False
    is_named_so = re.search(r"(?i)text|content|value|message$|answer|output|transcript", key)
    return bool(is_named_so or re.search(r"[^\W\d]\W*\s+\W*[^\W\d]|[^\x00-\x7f]", value))


def as_blocks(content: Any) -> Iterator[Block]:
    """From content in any spelling."""
    for block in as_list(content):
        meaning, kind, body = classify(block)
        if meaning is None:
            named = f"the unknown type '{shortened(kind, 40)}'" if kind else "an unknown shape"
            raise NotUnderstood(f"its content has {named}")
        if meaning == "call":
            yield from _call_blocks(body, kind)
        elif meaning == "result":
            yield _result_block(body, failed=kind == "retry-prompt")
        elif meaning == "refusal" or (meaning == "text" and dig(body, "refusal") is True):
            yield Block("refusal")
        elif meaning == "system":
            yield Block("mid_conv_system", result_text(pick(body, *_TEXT_KEYS)) or "")
        elif meaning == "text":
            yield from _text_blocks(body, kind)


def _text_blocks(body: Any, kind: str) -> list[Block]:
    if type(text := body.get("text") if type(body) is dict else body) is str:
        return [Block("text", text)]
    if type(body) is not dict or body.keys().isdisjoint(_TEXT_KEYS):
        raise NotUnderstood("a block of text has no text")
    inner = pick(body, *_TEXT_KEYS)
    # OpenAI's Assistants and Bedrock's guard blocks wrap the text once more.
    blocks = list(as_blocks(pick(inner, "value", "text") or inner))
    if kind == "message" and blocks and blocks[0].type == "text":  # an item of OpenAI's Responses
        blocks[0].type = "commentary" if body.get("phase") == "commentary" else "message"
    return blocks


def _call_blocks(body: Any, kind: str) -> Iterator[Block]:
    call = read_call(body, kind)
    is_served = _SERVED.search(kind) or pick(body, "toolType", "tool_type", "providerExecuted")
    failed = call.failed or marks_an_error(body) or None
    name, arguments = call.function.name, call.function.arguments
    yield Block("server_tool_use" if is_served else "tool_use", id=call.id, name=name, input=arguments, is_error=failed)
    # An MCP call, and a tool's part in Vercel's AI SDK, hold their own results.
    if (result := pick(body, "output", "errorText")) is not None:
        yield Block("tool_result", content=result, id=call.id, is_error=failed)


def _result_block(body: Any, failed: bool) -> Block:
    result = pick(body, "content", "output", "response", "result")
    call_id, name = as_text(pick(body, *CALL_IDS)), as_text(pick(body, "name", "toolName", "tool_name"))
    return Block("tool_result", content=result, id=call_id, name=name, is_error=failed or marks_an_error(body))


def marks_an_error(envelope: Any) -> bool:
    """Whether the message or the block around a tool's result says that the tool failed."""
    state = str(pick(envelope, "status", "state", "outcome")).lower()
    return wraps_an_error(envelope) or dig(envelope, "success") is False or state.endswith(_NOT_DONE)


def wraps_an_error(result: Any) -> bool:
    """As Gemini, MCP, Anthropic's own tools and Vercel's AI SDK wrap one. A result's `status` may be an order's."""
    is_flagged = pick(result, "is_error", "isError", "error") not in (None, False, "", "False", "false", {})
    return is_flagged or re.search(r"_error$|^error-|^execution-denied$", str(dig(result, "type"))) is not None


def read_call(call: Any, kind: str = "") -> ToolCall:
    """A call of a built-in tool has no name, so `shell_call` is named `shell`."""
    wrapped = pick(call, "function", "custom", "toolUse", "functionCall", "toolInvocation")
    inner = wrapped if type(wrapped) is dict else call
    name = pick(inner, "name", "toolName", "tool_name", "function", "toolType", "tool_type")
    arguments = pick(inner, *_ARGUMENTS)
    built_in = re.sub(r"(?i)[_-]?(?:call|use)$", "", kind) if name is None else ""
    if built_in not in ("", "function", "tool", "custom") and type(inner) is dict:
        name = built_in
        if arguments is None:
            arguments = {key: value for key, value in inner.items() if key not in _NOT_ARGUMENTS}
    if type(name) is not str:
        raise NotUnderstood("a tool call has no name")
    call_id = as_text(pick(call, *CALL_IDS) or pick(inner, *CALL_IDS))
    failed = call.get("failed")  # as a run stores it
    return ToolCall(Function(name, as_text(arguments) or ""), call_id, failed if type(failed) is bool else None)


def read_calls(calls: Any) -> list[ToolCall]:
    """From a message's list of calls, in which every item is a call whatever its type."""
    if not calls:
        return []
    listed = map(unquoted, as_list(unquoted(calls)))
    return [read_call(call, as_text(dig(call, "type")) or "") for call in listed]


def result_text(result: Any) -> str | None:
    """The text of a result's blocks. A tool may return any data, which is then given as JSON."""
    if not result or type(result) is not list:
        return as_text(result)
    texts = []
    for block in result:
        given = {key for key, value in block.items() if value is not None} if type(block) is dict else set()
        if given in ({"text"}, {"json"}) or dig(block, "type") in ("text", "input_text", "output_text"):
            texts.append(as_text(pick(block, "text", "json", "content")) or "")
        elif given != {"image"} and dig(block, "type") not in ("image", "image_url", "input_image"):
            return exact.dump(result)
    return "\n".join(texts) if texts else None
