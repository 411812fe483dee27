"""The logs of evaluation tools: promptfoo, Inspect and lm-evaluation-harness."""

import re
from collections.abc import Callable
from typing import Any

from evalbatch.logs.blocks import read_call
from evalbatch.logs.bodies import read_output, read_reply
from evalbatch.logs.entry import Entry, Turn
from evalbatch.logs.log_format import LogFormat, Record, Wanted
from evalbatch.logs.parsed import NotUnderstood, as_dict, as_list, as_number, as_text, as_time, dig, pick, unquoted
from evalbatch.logs.usage import add_usage


def _each(read: Callable[[Record], Entry], records: list[Any]) -> list[Entry]:
    """One that is not understood leaves the others readable."""
    entries = []
    for record in map(as_dict, records):
        try:
            entries.append(read(record))
        except NotUnderstood as error:
            entries.append(Entry(problem=str(error)))
        entries[-1].own = record
    return entries


_ASSERTION_FAILED = 1
# promptfoo writes Claude's blocks as one text: its thinking first, and each call as a paragraph of JSON.
_THINKING = re.compile(r"\A(?:Thinking: .*?\nSignature: \S*(?:\n\n|\Z)|Redacted Thinking: \S*(?:\n\n|\Z))+", re.DOTALL)
_CALL = re.compile(r'(?:\A|\n\n)(\{"type": ?"tool_use".*\})(?=\n\n|\Z)')


def _read_promptfoo(record: Record, wanted: Wanted) -> list[Entry]:
    results = pick(record.get("results"), "results", "outputs") or record.get("results")
    return _each(_read_result, results if results and type(results) is list else [record])


def _read_result(result: Record) -> Entry:
    if "success" not in result or result.keys().isdisjoint(("response", "error", "provider", "prompt")):
        raise NotUnderstood("the record is not one of promptfoo's results")
    response, provider = as_dict(result.get("response")), result.get("provider")
    output = response.get("output")
    entry = read_output(output)
    if type(output) is str and (_THINKING.match(output) or _CALL.search(output)):
        said = _THINKING.sub("", output)
        calls = [read_call(unquoted(call)) for call in _CALL.findall(said)]
        entry = Entry([Turn("assistant", _CALL.sub("", said).removeprefix("\n\n") or None, calls)])
    # For OpenAI's Responses, only the raw body tells of an early end.
    ending = as_text(response.get("finishReason") or dig(response, "raw", "incomplete_details", "reason"))
    entry.finish_reason = ending or entry.finish_reason
    if response.get("isRefusal") is True and ending == "content_filter":
        entry.answer = []  # the output is promptfoo's own notice
    elif response.get("isRefusal") is True:
        entry.finish_reason = "refusal"
    entry.id, entry.model = result.get("id"), dig(provider, "label") or dig(provider, "id") or provider
    entry.latency_ms = as_number(result.get("latencyMs"))
    usage = as_dict(response.get("tokenUsage"))
    add_usage(entry, {key: usage.get(key) for key in ("prompt", "completion", "total", "completionDetails")})
    # `error` also holds the reason why one of promptfoo's own assertions failed.
    has_error = bool(result.get("error")) and result.get("failureReason") != _ASSERTION_FAILED
    entry.failed |= bool(response.get("error")) or (has_error and output is None)
    entry.blocked |= dig(response, "guardrails", "flagged") is True
    entry.request = response.get("prompt") or dig(result, "prompt", "raw")
    return entry


PROMPTFOO = LogFormat(
    "promptfoo",
    _read_promptfoo,
    signs=[
        {"evalId", "results"},
        {"results", "config", "shareableUrl"},
        {"version", "results", "stats", "timestamp"},
        {"version", "results", "stats", "table"},
        {"success", "score", "prompt", "vars"},
        {"success", "promptIdx", "testIdx"},
    ],
    records="results.results",
)

_ATTACHMENT = "attachment://"


def _attached(value: Any, attachments: dict[str, Any]) -> Any:
    """Inspect stores a long text once, and points to it."""
    if type(value) is dict:
        return {key: _attached(member, attachments) for key, member in value.items()}
    if type(value) is list:
        return [_attached(item, attachments) for item in value]
    if type(value) is str and value.startswith(_ATTACHMENT):
        if (text := attachments.get(value.removeprefix(_ATTACHMENT))) is None:
            raise NotUnderstood("the sample points to an attachment that it does not have")
        return text
    return value


def _read_inspect(record: Record, wanted: Wanted) -> list[Entry]:
    samples = as_list(record.get("samples")) if "eval" in record else []
    return _each(lambda sample: _read_sample(sample, wanted), samples or [record])


def _read_sample(sample: Record, wanted: Wanted) -> Entry:
    if "epoch" not in sample or sample.keys().isdisjoint(("output", "error")):
        raise NotUnderstood("the record is not a sample of an Inspect log, or a log with samples")
    attachments = as_dict(sample.get("attachments"))
    output = as_dict(_attached(sample.get("output"), attachments))
    choice = dig(output, "choices", 0)
    answer = read_reply(as_dict(dig(choice, "message")))
    # An agent hands in its answer through a tool, and Inspect puts that here.
    if (choice is None or answer[-1].tool_calls) and output.get("completion"):
        answer[-1].content = as_text(output["completion"])
    entry = Entry(answer, id=sample.get("id"), model=output.get("model") or None)
    stop = as_text(dig(choice, "stop_reason"))
    # A limit on messages, tokens or time ends the sample early, however its last call ended.
    entry.finish_reason = "sample_limit" if sample.get("limit") else None if stop == "unknown" else stop
    seconds = as_number(sample.get("total_time") or output.get("time"))
    entry.start, entry.latency_ms = as_time(sample.get("started_at")), seconds and seconds * 1000
    entry.failed = bool(sample.get("error") or output.get("error"))
    add_usage(entry, output.get("usage"))
    if wanted.requests:
        messages = as_list(_attached(sample.get("messages"), attachments))
        replies = [place for place, message in enumerate(messages) if dig(message, "role") == "assistant"]
        entry.request = messages[: replies[-1]] if replies else messages or sample.get("input")
    return entry


INSPECT = LogFormat(
    "inspect",
    _read_inspect,
    signs=[{"eval", "plan"}, {"eval", "samples"}, {"epoch", "target", "messages", "output"}],
    not_replies=r"/(?:logs|listing|eval-set)\.json$",
    records="samples",
)


def _read_lm_eval(sample: Record, wanted: Wanted) -> list[Entry]:
    """`filtered_resps` holds what a task's filter cut out of the reply, so `resps` is read."""
    if "resps" not in sample:
        raise NotUnderstood("the record is not a sample of lm-evaluation-harness")
    reply = dig(as_list(dig(sample, "resps", 0)), 0)
    arguments = dig(sample, "arguments", "gen_args_0") or dict(enumerate(as_list(dig(sample, "arguments", 0))))
    prompt, second, *_ = [*as_dict(arguments).values(), None, None]
    # A request for a likelihood has a second text where a request for a reply has its settings.
    if type(reply) is not str or isinstance(second, str):
        raise NotUnderstood("the sample holds likelihoods, and no text that the model wrote")
    return [Entry([Turn("assistant", reply)], id=sample.get("doc_id"), request=prompt)]


LM_EVAL = LogFormat(
    "lm_eval",
    _read_lm_eval,
    signs=[{"doc_id", "resps"}],
    unique=["source_file", "id", "reply"],  # a sample is logged once for each of its task's filters
    not_replies=r"/results_[^/]*\.json$",
)
