"""Reads a span by each convention for its attributes: GenAI, its indexed form, OpenInference, MLflow and others."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from evalbatch.logs.bodies import HIDDEN, not_understood, read_body, read_output, read_reply
from evalbatch.logs.entry import Entry, Turn, calls_in, fill_in, last_message, tool_run
from evalbatch.logs.log_format import Wanted
from evalbatch.logs.messages import STOP_KEYS, ending_of, read_messages, read_result, role_named, unwrapped
from evalbatch.logs.parsed import NotUnderstood, as_dict, as_list, as_text, dig, pick, unquoted
from evalbatch.logs.spans import EVENTS, Attributes
from evalbatch.logs.usage import add_usage

# Each convention says in one attribute what a span does.
_KIND_KEYS = (
    *("openinference.span.kind", "mlflow.spanType", "gen_ai.operation.name", "llm.request.type"),
    *("langfuse.observation.type", "traceloop.span.kind", "span_kind", "span_type", "ai.operationId"),
)
_CALLS = {"llm", "chat", "chat_model", "completion", "text_completion", "generate_content", "generation"}
_TOOLS = {"tool", "execute_tool", "ai.toolcall"}
_OTHER_WORK = {
    *("chain", "agent", "retriever", "embedding", "embeddings", "reranker", "rerank", "guardrail"),
    *("evaluator", "prompt", "parser", "memory", "workflow", "task", "retrieval"),
    *("invoke_agent", "create_agent", "invoke_workflow", "execute_event_loop_cycle"),
    # Vercel's AI SDK repeats each reply in a span around the call.
    *("ai.generatetext", "ai.streamtext", "ai.generateobject", "ai.streamobject"),
}
_MODELS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "mlflow.llm.model")
FINISH_ATTRIBUTES = (
    *("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason", "gen_ai.response.stop_reason"),
    *("llm.finish_reason", "llm.response.finish_reason", "ai.response.finishReason"),
)
_USAGE = ("gen_ai.usage.", "llm.token_count.", "llm.usage.", "ai.usage.")
_GEN_AI_TEXT = ("gen_ai.completion", "gen_ai.response.text")
_OUTPUTS = ("output.value", "mlflow.spanOutputs", "langfuse.observation.output")
_INPUTS = ("input.value", "mlflow.spanInputs", "langfuse.observation.input")
_LOGGED = (*_OUTPUTS, *_GEN_AI_TEXT, "response_data", "outputs")
_ASKED = (*_INPUTS, "gen_ai.prompt", "ai.prompt.messages", "gcp.vertex.agent.llm_request", "inputs")
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_TOOL_IDS = ("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id")
_TOOL_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "ai.toolCall.args", "gcp.vertex.agent.tool_call_args", "tool_arguments"),
    *(*_INPUTS, "traceloop.entity.input", "inputs"),
)
_TOOL_RESULTS = (
    *("gen_ai.tool.call.result", "ai.toolCall.result", "gcp.vertex.agent.tool_response", "tool_response"),
    *(*_OUTPUTS, "traceloop.entity.output", "outputs"),
)
_ENDING_IN_BODY = re.compile(
    rf'"(?:{"|".join(STOP_KEYS)}|incomplete_details"\s*:\s*\{{\s*"reason)"\s*:\s*(?:"([^"]+)|(\d))'
)
_REFUSAL_IN_BODY = re.compile(r'"refusal"\s*:\s*"[^"]')
# OpenInference puts each field under a word that says what it belongs to.
_WRAPPERS = ("message", "message_content", "tool_call", "tool")


class _Keys(NamedTuple):
    """Which of a span's attributes say what. Most spans of a log have the same ones."""

    kind: str
    model: str
    finish: str
    usage: list[tuple[str, str]]  # each with its name after the prefix
    has_signs_of_a_call: bool


@lru_cache(maxsize=1024)
def _keys(names: tuple[str, ...]) -> _Keys:
    def first(*choices: str) -> str:
        return next((name for name in choices if name in names), "")

    usage = [(name, name.removeprefix(prefix)) for name in names for prefix in _USAGE if name.startswith(prefix)]
    wrote = any(short.startswith(("output", "completion")) for _, short in usage)
    signs = bool(wrote or first(*_MODELS, *FINISH_ATTRIBUTES, *_GEN_AI_TEXT))
    model = first(*_MODELS, "ai.response.model", "ai.model.id")
    return _Keys(first(*_KIND_KEYS), model, first(*FINISH_ATTRIBUTES), usage, signs)


def read_span(entry: Entry, span: Attributes, wanted: Wanted) -> Entry:
    """Adds to the entry what the attributes say."""
    entry.own = span
    if entry.problem:
        return entry
    keys = _keys(tuple(span))
    kind = str(span.get(keys.kind)).lower()
    if span.get("error.type"):
        entry.failed = True
    if span.get("logfire.span_type") == "pending_span":  # it only announces the span that it lies in
        kind = "task"
    if kind in _TOOLS or (not keys.kind and "gen_ai.tool.name" in span):
        return _tool(entry, span, wanted)
    if kind in _OTHER_WORK:
        entry.kind = "other"
        entry.request = pick(span, "gen_ai.input.messages", *_INPUTS) if wanted.group_by else None
        return entry
    entry.model = span.get(keys.model)
    if keys.finish:
        entry.finish_reason = as_text(dig(as_list(unquoted(span[keys.finish])), 0)) or None
    if keys.usage:
        add_usage(entry, {short: span[name] for name, short in keys.usage})
    else:
        add_usage(entry, span.get("mlflow.chat.tokenUsage"))
    try:
        entry.answer = _listed_answer(span)
    except NotUnderstood as error:
        entry.problem = not_understood(error).problem
    if entry.answer is None and not (entry.problem or kind in _CALLS or keys.has_signs_of_a_call):
        entry.kind = "other"
        return entry
    if entry.answer is None and not entry.problem:
        # MLflow logs what the client returned, so an object is a provider's body and not the model's words.
        is_plain = type(span.get("mlflow.spanOutputs")) not in (dict, list)
        logged = read_output(pick(span, *_LOGGED), is_plain)
        entry.problem, entry.blocked = logged.problem, logged.blocked
        fill_in(entry, logged)
    elif "output.value" in span:
        _prefer_the_body(entry, as_text(span["output.value"]) or "")
    if entry.answer and HIDDEN(entry.answer[-1].content or ""):
        entry.answer = None
    if wanted.requests or wanted.tools:
        entry.request = _request(span)
    if wanted.tools:
        entry.tools = _tools(span)
    return entry


def _tool(entry: Entry, span: Attributes, wanted: Wanted) -> Entry:
    name = pick(span, *_TOOL_NAMES) or str(span.get("name", "")).removeprefix("execute_tool ")
    # Google's Agent Development Kit sums up parallel calls in a span of their own.
    entry.kind = "other" if name == "(merged tools)" else "tool"
    if wanted.group_by:
        entry.answer = tool_run(name, pick(span, *_TOOL_IDS), pick(span, *_TOOL_ARGUMENTS))
        result, failed = read_result(pick(span, *_TOOL_RESULTS))
        entry.output, entry.failed = result or entry.output, entry.failed or failed
    return entry


def _prefer_the_body(entry: Entry, text: str) -> None:
    """OpenInference lists the messages, and only the whole body has their phases, all calls and the ending."""
    if not text.startswith("{") or (entry.answer and text == entry.answer[-1].content):
        return
    body = read_body(unquoted(text))
    if body and body.answer and (last_message(body.answer).content or calls_in(body.answer)):
        entry.answer, entry.problem = body.answer, None
        entry.finish_reason = body.finish_reason or entry.finish_reason
        fill_in(entry, body)
    elif _REFUSAL_IN_BODY.search(text) and '"object"' in text:
        entry.finish_reason = "refusal"
    elif not entry.finish_reason and (found := _ENDING_IN_BODY.search(text)):
        entry.finish_reason = ending_of({"finish_reason": found[1] or found[2]})


def _listed_answer(span: Attributes) -> list[Turn] | None:
    if (listed := span.get("gen_ai.output.messages")) is not None:
        try:
            if len(turns := read_messages(listed)) == 1 and turns[0].role == "assistant":
                return turns
        except NotUnderstood:
            pass  # a reply need not state its role
        messages = as_list(unquoted(listed))
        # Several replies are choices, of which the first counts. Among other roles, they are an agent's turns.
        if 0 < sum(role_named(unwrapped(each)[0]) == "assistant" for each in messages) < len(messages):
            return read_messages(messages)
        return _as_answer(messages[0]) if messages else []
    if messages := _indexed(span, "llm.output_messages"):
        # OpenInference gives each item of a Responses body as a message with `contents`, and its answer comes last.
        said = [turn for each in messages for turn in _as_answer(each) or ()]
        texts = [turn for turn in said if turn.content and turn.role == "assistant"] or said
        if not texts:
            return None
        reply = texts[-1 if dig(messages, -1, "contents") else 0]
        reply.tool_calls, reply.goes_on = calls_in(said), False
        return [reply]
    if messages := _indexed(span, "gen_ai.completion") or _indexed(span, "llm.completions"):
        return _as_answer(messages[0])
    if content := dig(body := unquoted(span.get("gcp.vertex.agent.llm_response")), "content"):
        return _as_answer({"finish_reason": body.get("finish_reason"), **as_dict(content)})
    if choice := next((event for event in _events(span) if _event_name(event) == "gen_ai.choice"), None):
        message = unquoted(choice.get("message"))
        message = message if type(message) is dict else {"content": message}
        return _as_answer({"finish_reason": choice.get("finish_reason"), **message})
    text = pick(span, "ai.response.text", "ai.response.object")
    return _as_answer({"content": text, "tool_calls": span.get("ai.response.toolCalls")})


def _as_answer(message: Any) -> list[Turn] | None:
    """None where the span tells of a message, and not what it says."""
    if type(message) is not dict:
        raise NotUnderstood("it is not a list of messages")
    said = {key for key, value in message.items() if value is not None} - {"role", "finish_reason", "index"}
    return read_reply(message) if said else None


def _request(span: Attributes) -> Any:
    if (messages := span.get("gen_ai.input.messages")) is not None:
        system = span.get("gen_ai.system_instructions")
        return messages if system is None else {"system": unquoted(system), "messages": unquoted(messages)}
    # Events have names such as `gen_ai.user.message`.
    named = ((re.fullmatch(r"gen_ai\.(\w+)\.message", _event_name(event)), event) for event in _events(span))
    listed = _indexed(span, "llm.input_messages") or _indexed(span, "gen_ai.prompt")
    return listed or [{**event, "role": name[1]} for name, event in named if name] or pick(span, *_ASKED)


def _tools(span: Attributes) -> Any:
    listed = unquoted(pick(span, "gen_ai.tool.definitions", "mlflow.chat.tools", "ai.prompt.tools"))
    listed = listed or _indexed(span, "llm.tools") or _indexed(span, "llm.request.functions")
    listed = listed or pick(unquoted(span.get("llm.invocation_parameters")), "tools")
    listed = listed or pick(unquoted(pick(span, *_ASKED)), "tools")
    return listed and [unquoted(pick(tool, "json_schema") or tool) for tool in as_list(listed)]


def _events(span: Attributes) -> list[dict[str, Any]]:
    """Logfire keeps them in an attribute."""
    in_attribute = dig(span, "attributes", "events") or (span.get("events") if EVENTS not in span else None)
    return [*span.get(EVENTS, ()), *map(as_dict, as_list(unquoted(in_attribute)))]


def _event_name(event: dict[str, Any]) -> str:
    return as_text(pick(event, "name", "event.name", "event")) or ""


def _indexed(span: Attributes, key: str) -> list[Any]:
    """The list that attributes such as `KEY.0.content` spell out. Phoenix's tables have it whole."""
    if key.startswith("llm.") and (whole := unquoted(span.get(key))) and whole != "__REDACTED__":
        return as_list(_without_wrappers(whole))
    prefix = f"{key}."
    members = {name.removeprefix(prefix): value for name, value in span.items() if name.startswith(prefix)}
    found = _without_wrappers(members) if members else None
    return found if type(found) is list else []


def _without_wrappers(value: Any) -> Any:
    """Dotted keys become objects, or lists where they are numbers, in the spelling of a chat message."""
    if type(value) is list:
        return [_without_wrappers(item) for item in value]
    if type(value) is not dict:
        return value
    members: dict[str, Any] = {}
    groups: dict[str, dict[str, Any]] = {}
    for key, member in value.items():
        first, dot, rest = key.partition(".")
        if member is not None and dot:
            groups.setdefault(first, {})[rest] = member
        elif member is not None:
            members[key] = member
    is_data = ("arguments", "json_schema", "parameters")
    members = {key: each if key in is_data else _without_wrappers(each) for key, each in (members | groups).items()}
    if members and all(key.isdecimal() and len(key) < 10 for key in members):
        return [members[key] for key in sorted(members, key=int)]
    for wrapper in _WRAPPERS:
        if type(members.get(wrapper)) is dict:
            members |= members.pop(wrapper)
    if "function_call_name" in members:
        name, arguments = members["function_call_name"], members.get("function_call_arguments_json")
        members["function_call"] = {"name": name, "arguments": arguments}
    return members
