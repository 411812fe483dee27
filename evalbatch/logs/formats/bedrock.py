"""Amazon Bedrock: its envelopes, and the bodies and event streams that only it has."""

from typing import Any

from evalbatch.logs.bodies import read_body
from evalbatch.logs.entry import TOKENS, Entry, Function, ToolCall, Turn
from evalbatch.logs.log_format import LogFormat, Record, Wanted
from evalbatch.logs.messages import ending_of
from evalbatch.logs.parsed import as_dict, as_list, as_number, as_text, as_time, dig, pick, unquoted
from evalbatch.logs.usage import add_usage

_UNKNOWN = "the record has no shape that `bedrock` is known to have"
# Llama's and Titan's.
_OWN_COUNTS = {
    **dict.fromkeys(("prompt_token_count", "inputTextTokenCount"), "input_tokens"),
    **dict.fromkeys(("generation_token_count", "tokenCount"), "output_tokens"),
}


def _logs_in(document: Any) -> list[Any]:
    """CloudWatch has each log as the text of an event. Its queries give a list of fields for each."""
    if type(document) is list:
        document = {str(dig(field, "field")): dig(field, "value") for field in document}
    if (events := pick(document, "events", "logEvents", "results")) and not dig(events, 0, "outputText"):
        return [log for event in as_list(events) for log in _logs_in(event)]
    log = unquoted(pick(document, "message", "@message"))
    return [log if type(log) is dict else document]


def _read_log(log: Record) -> Entry:
    is_invocation, is_batch = log.get("schemaType") == "ModelInvocationLog", log.get("recordId") is not None
    body = unquoted(log.get("modelOutput") or dig(log, "output", "outputBodyJson"))
    if body is None and not is_batch and log.get("schemaType") is None:
        body = log
    model = as_text(log.get("modelId")) or ""
    if "embed" in model or "rerank" in model or pick(body, "embedding", "embeddings", "images") is not None:
        entry = Entry(kind="other")
    else:
        problem = None if is_invocation and body is None else _UNKNOWN  # a large body is stored elsewhere
        entry = read_body(body) or _read_chunks(as_list(body)) or Entry(problem=problem)
    entry.id, entry.model, entry.own = pick(log, "requestId", "recordId"), model or entry.model, log
    entry.start = as_time(log.get("timestamp")) or entry.start
    entry.failed |= (is_invocation or is_batch) and pick(log, "errorCode", "error") is not None
    actions = (dig(chunk, "amazon-bedrock-guardrailAction") for chunk in as_list(body))
    entry.blocked |= any(str(action).endswith("INTERVENED") for action in actions)
    entry.request = log.get("modelInput") or dig(log, "input", "inputBodyJson")
    counts = as_dict(log.get("input")) | as_dict(log.get("output"))
    counts = {key: count for key, count in counts.items() if key.endswith("TokenCount")}
    # Either the envelope or the body may leave out the cache's tokens, so the larger total is the whole one.
    add_usage(stated := Entry(), counts)
    for name in TOKENS:
        setattr(entry, name, max(getattr(entry, name), getattr(stated, name), key=lambda count: count or 0))
    return entry


def _read_chunks(chunks: list[Any]) -> Entry | None:
    """A stream of Claude's, Nova's or Converse's events, or another maker's body, which is like a stream of one."""
    entry, is_open = Entry(), None
    texts: list[list[str]] = [[]]  # the pieces before the first call, and after each
    calls: dict[str, list[str]] = {}  # by the block's index: the tool's name, the call's id, and its arguments' pieces
    usage: dict[str, Any] = {}
    is_coheres = any(dig(chunk, "finish_reason") for chunk in chunks)
    for chunk in map(as_dict, chunks):
        kind = chunk.get("type")
        event = as_dict(pick(chunk, "contentBlockStart", "contentBlockDelta", "messageStop")) or chunk
        # Titan and Mistral list their one result.
        own = as_dict(dig(pick(chunk, "results", "outputs"), 0)) or chunk
        delta, index = event.get("delta"), str(pick(event, "index", "contentBlockIndex"))
        text = pick(delta, "text") or pick(own, "generation", "outputText", "completion")
        if (text := own.get("text") if text is None and (is_coheres or own is not chunk) else text) is not None:
            texts[-1].append(as_text(text) or "")
        if type(name := pick(start := event.get("content_block") or dig(event, "start", "toolUse"), "name")) is str:
            calls[index] = [name, as_text(pick(start, "id", "toolUseId")) or ""]
            texts.append([])
        if index in calls:
            calls[index].append(as_text(pick(delta, "partial_json") or dig(delta, "toolUse", "input")) or "")
        ending = ending_of(delta) or ending_of(event) or ending_of(own) or as_text(own.get("completionReason"))
        entry.finish_reason = ending or entry.finish_reason
        metrics = chunk.get("amazon-bedrock-invocationMetrics")  # on a stream's last event
        entry.latency_ms = as_number(dig(metrics, "invocationLatency")) or entry.latency_ms
        usage |= as_dict(pick(chunk.get("message") or chunk.get("metadata") or chunk, "usage"))
        usage |= {side: count for key, side in _OWN_COUNTS.items() if (count := own.get(key) or chunk.get(key))}
        entry.failed |= kind == "error"
        if kind == "message_start" or "messageStart" in chunk:
            is_open = True
        if is_open and (kind == "message_stop" or "messageStop" in chunk or metrics):
            is_open = False
    if is_open is None and not any(texts):
        return None
    made = [ToolCall(Function(name, "".join(pieces)), call_id or None) for name, call_id, *pieces in calls.values()]
    text = "\n\n".join(filter(None, map("".join, texts))) if any(texts) else None
    entry.answer = [Turn("assistant", text, made)]
    entry.finish_reason = entry.finish_reason or ("no_stop_event" if is_open else None)
    add_usage(entry, usage)
    return entry


def _read_bedrock(record: Record, wanted: Wanted) -> list[Entry]:
    return [_read_log(as_dict(log)) for log in _logs_in(record)]


BEDROCK = LogFormat(
    "bedrock",
    _read_bedrock,
    signs=[
        {"schemaType", "requestId"},
        {"recordId", "modelInput"},
        {"modelInput", "modelOutput"},
        {"output", "stopReason", "usage", "metrics"},
        {"events", "searchedLogStreams"},
        {"events", "nextForwardToken"},
        {"logGroup", "logEvents"},
        {"message", "ingestionTime"},
    ],
    records="events",
    nested=["modelInput", "modelOutput", "input", "output"],
    not_replies=r"/manifest\.json\.out$|/\d\d/data/|^/*data/.*_(?:input|output)\.json",
)
