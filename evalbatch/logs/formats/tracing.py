"""Traces: OpenTelemetry's spans in any container, Langfuse's observations and LangSmith's runs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from evalbatch.logs.bodies import read_output
from evalbatch.logs.conventions import FINISH_ATTRIBUTES, read_span
from evalbatch.logs.entry import Entry, calls_in, tool_run
from evalbatch.logs.log_format import LogFormat, Record, Wanted
from evalbatch.logs.messages import ending_of, read_result
from evalbatch.logs.parsed import NotUnderstood, as_dict, as_list, as_number, as_text, as_time, dig, pick, unquoted
from evalbatch.logs.spans import NOT_IN_OTLP, Otlp, placed, spans_in, spans_in_otlp
from evalbatch.logs.usage import add_usage


def _read_spans(record: Record, wanted: Wanted) -> list[Entry]:
    if type(dig(resources := record.get("resourceSpans"), 0)) is not Otlp:
        spans = spans_in(record, {})
    elif wanted.every_key or not wanted.keys.isdisjoint(NOT_IN_OTLP):
        raise NotUnderstood("the suite names a key that the typed span lacks")
    else:
        spans = spans_in_otlp(resources)  # type: ignore[arg-type]
    return [read_span(entry, attributes, wanted) for entry, attributes in spans]


OTEL = LogFormat(
    "otel",
    _read_spans,
    signs=[
        {"resourceSpans"},
        {"resource_spans"},
        {"batches"},
        {"data", "total", "errors"},
        {"traceID", "spans"},
        {"spanID", "tags"},
        {"context", "attributes", "start_time"},
        {"spanContext", "attributes"},
        {"span_id", "attributes"},
        {"spanId", "attributes"},
        {"traceId", "attributes"},
        {"traceId", "id", "tags", "duration"},
    ],
    has_spans=True,
    typed={"resourceSpans": list[Otlp]},
)
PHOENIX = replace(
    OTEL,
    name="phoenix",
    signs=[{"span_kind", "context.span_id"}, {"span_kind", "attributes.openinference.span.kind"}],
)
MLFLOW = replace(
    OTEL,
    name="mlflow",
    signs=[{"info", "data"}, {"spans", "request", "response"}, {"spans", "trace_id", "request_time"}],
)

_OTHER_OBSERVATIONS = {"SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"}
_OF_ITS_TRACE = ("sessionId", "userId", "tags", "release")


def _read_langfuse(record: Any, wanted: Wanted) -> list[Entry]:
    """A trace, or a page of the API. A download lists observations twice, and a list of traces only their ids."""
    if type(record) is dict and "type" in record:
        return [_read_observation(record, wanted)]
    if type(page := dig(record, "data")) is list:
        return [entry for each in page for entry in _read_langfuse(each, wanted)]
    listed = as_list(dig(record, "observations") or dig(record, "trace", "observations"))
    if not any(type(each) is dict for each in listed):
        return [_read_observation(as_dict(record), wanted)]
    trace = as_dict(record.get("trace")) or record
    shared = {key: trace[key] for key in _OF_ITS_TRACE if key in trace}
    return [_read_observation(shared | as_dict(each), wanted) for each in listed]


def _read_observation(observation: Record, wanted: Wanted) -> Entry:
    get = observation.get
    kind, output = str(get("type") or "").upper(), get("output")
    start = get("start_time") or get("startTime") or get("timestamp")
    if get("id") is None or (start is None and output is None):
        kind = "?"
    if kind == "GENERATION" or (not kind and "timestamp" in observation and "output" in observation):
        entry = _read_generation(observation)
    elif kind == "TOOL":
        entry = Entry(tool_run(get("name"), None, get("input")), "tool")
        entry.output, entry.failed = read_result(output or pick(observation, "statusMessage", "status_message"))
    elif kind in _OTHER_OBSERVATIONS:
        entry = Entry(kind="other")
    else:
        entry = Entry(problem="the record has no shape that `langfuse` is known to have")
    entry.own, entry.request = observation, get("input")
    entry.start, entry.end = as_time(start) or entry.start, as_time(get("end_time") or get("endTime"))
    if entry.end is None:  # the unit of `latency` differs between exports, so the two times come first
        seconds = as_number(get("latency"))
        entry.latency_ms = as_number(get("latencyMs")) or (seconds and seconds * 1000)
    if get("level") == "ERROR":
        entry.failed = True
    parent = get("parent_observation_id") or get("parentObservationId")
    return placed(entry, get("id"), get("trace_id") or get("traceId"), parent)


def _read_generation(observation: Record) -> Entry:
    get = observation.get
    if (output := get("output")) is not None and output != "":
        entry = read_output(output)
    else:
        # A download may give every observation a null input and output.
        is_left_out = "output" not in observation or (output is None and get("input", "") is None)
        entry = Entry(None if is_left_out else [])
    names = get("tool_call_names") or get("toolCallNames")
    if names and unquoted(names) and not calls_in(entry.answer):
        entry.answer = None
    if metadata := get("metadata"):
        metadata = unquoted(metadata)
        # A call that came in as a span keeps its attributes in the metadata.
        of_its_span = dig(as_list(unquoted(pick(dig(metadata, "attributes"), *FINISH_ATTRIBUTES))), 0)
        entry.finish_reason = ending_of(metadata) or entry.finish_reason or as_text(of_its_span)
    entry.model = get("provided_model_name") or get("model") or get("providedModelName") or entry.model
    if usage := unquoted(get("usage_details") or get("usageDetails") or get("usage")):
        add_usage(entry, usage)
    elif "inputUsage" in observation:
        add_usage(entry, {"input": get("inputUsage"), "output": get("outputUsage")})
    return entry


LANGFUSE = LogFormat(
    "langfuse",
    _read_langfuse,
    signs=[
        {"type", "traceId", "startTime"},
        {"type", "trace_id", "start_time", "level"},
        {"trace", "observations"},
        {"id", "timestamp", "observations"},
    ],
    has_spans=True,
    not_replies=r"/(?:manifests|scores|traces)/",
)

_OTHER_RUNS = {"chain", "retriever", "embedding", "prompt", "parser"}


def _runs_in(document: Any) -> Iterator[Record]:
    """Of a run with its children, a page of the API, or a batch that the SDK sent."""
    record = as_dict(document)
    lists = {key: as_list(record.get(key)) for key in ("post", "patch", "runs")}
    if "id" in record or not any(lists.values()):
        children = as_list(record.pop("child_runs", None))
        yield record
        for child in children:
            yield from _runs_in({"parent_run_id": record.get("id"), **as_dict(child)})
        return
    for key, runs in lists.items():
        for run in runs:
            yield from _runs_in(run if key == "runs" else {**as_dict(run), "operation": key})


def _read_run(run: Record, wanted: Wanted) -> Entry:
    kind, outputs = str(run.get("run_type") or "").lower(), unquoted(run.get("outputs"))
    extra = unquoted(run.get("extra"))
    if kind in _OTHER_RUNS:
        entry = Entry(kind="other")
    elif kind == "tool":
        entry = Entry(tool_run(run.get("name"), dig(extra, "tool_call_id"), run.get("inputs")), "tool")
    elif kind == "llm" or (not kind and (outputs is not None or run.get("operation") == "patch")):
        entry = _read_outputs(outputs)
        # A patch does not say what ran, unless its outputs are a model's.
        if not kind and run.get("operation") and pick(outputs, "generations", "choices") is None:
            entry.kind = "end"
    else:
        entry = Entry(problem="the record has no shape that `langsmith` is known to have")
    if entry.kind in ("tool", "end") and wanted.group_by:
        entry.output, entry.failed = read_result(outputs or run.get("error"))
    entry.own, entry.request, entry.tools = run, run.get("inputs") or None, dig(extra, "invocation_params", "tools")
    entry.model = dig(extra, "metadata", "ls_model_name") or entry.model
    entry.start, entry.end = as_time(run.get("start_time")), as_time(run.get("end_time"))
    entry.failed |= run.get("status") == "error" or bool(run.get("error"))
    add_usage(entry, dig(outputs, "usage_metadata"))
    add_usage(entry, {key: as_number(run.get(key)) or None for key in ("prompt_tokens", "completion_tokens")})
    # A run's id is unique everywhere, and a patch need not name its trace.
    placed(entry, run.get("id"), None, run.get("parent_run_id")).trace_id = run.get("trace_id")
    return entry


def _read_outputs(outputs: Any) -> Entry:
    if outputs in (None, "", "null", {}):
        return Entry()
    entry = read_output(outputs, may_be_plain_json=False)
    # Custom code wraps what it returns.
    if entry.problem and (inner := pick(outputs, "message", "output")) is not None:
        entry = read_output(inner, may_be_plain_json=False)
        return read_output(inner) if entry.problem else entry
    return entry


LANGSMITH = LogFormat(
    "langsmith",
    lambda record, wanted: [_read_run(run, wanted) for run in _runs_in(record)],
    signs=[{"run_type", "outputs"}, {"run_type", "inputs"}, {"dotted_order", "trace_id"}, {"post", "patch"}],
    has_spans=True,
    not_replies=r"/tmp/",
)
