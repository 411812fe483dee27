"""Finds the spans in every container of them, and reduces each to its attributes and its place in its trace."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from evalbatch.logs.entry import Entry
from evalbatch.logs.parsed import as_dict, as_list, as_text, as_time, dig, pick, unquoted
from evalbatch.values import exact

# Its own keys, its attributes and its resource's, and its events under `EVENTS`. None of them is null.
Attributes = dict[str, Any]
EVENTS = "$events"

# OTLP, Tempo, Jaeger, MLflow and Phoenix nest their spans under these keys.
_CONTAINERS = (
    *("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans"),
    *("instrumentationLibrarySpans", "instrumentation_library_spans", "spans", "data", "traces", "trace", "result"),
)
_IDS = ("spanId", "span_id", "spanID", "SpanId", "context.span_id")
_PARENTS = ("parentSpanId", "parent_span_id", "parent_id", "parentId", "parentSpanID", "ParentSpanId")
_ATTRIBUTES = ("attributes", "tags", "span_attributes", "SpanAttributes", "Attributes", "fields")
_STARTS = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "start_time_ns", "timestamp")
_ENDS = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime", "end_time_ns")


def placed(entry: Entry, span_id: Any, trace_id: Any, parent_id: Any) -> Entry:
    """An id need be unique only within its trace."""
    entry.id, entry.trace_id = span_id, trace_id
    if span_id is not None and span_id != "":
        entry.span = f"{trace_id} {span_id}"
    if parent_id:
        entry.parent = f"{trace_id} {parent_id}"
    return entry


class _Value(Struct, gc=False, forbid_unknown_fields=True, omit_defaults=True, rename="camel"):
    string_value: str | None = None
    int_value: Any = None
    double_value: Any = None
    bool_value: Any = None
    array_value: Any = None
    kvlist_value: Any = None


class _Pair(Struct, gc=False):
    key: str
    value: _Value


class _Span(Struct, gc=False, rename="camel"):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str | None = None
    start_time_unix_nano: Any = None
    end_time_unix_nano: Any = None
    attributes: list[_Pair] = msgspec.field(default_factory=list)
    events: Any = None
    status: dict[str, Any] | None = None


class _Scope(Struct, gc=False):
    spans: list[_Span]


class _Resource(Struct, gc=False):
    attributes: list[_Pair] = msgspec.field(default_factory=list)


class Otlp(Struct, gc=False, rename="camel"):
    """The commonest container, an item of `resourceSpans`, for the format to decode straight into."""

    scope_spans: list[_Scope]
    resource: _Resource = msgspec.field(default_factory=_Resource)


# A suite that names one of these needs the spans as they were written.
NOT_IN_OTLP = frozenset({
    "traceId", "spanId", "parentSpanId", "kind", "startTimeUnixNano", "endTimeUnixNano",
    "attributes", "events", "status", "links", "flags", "traceState",
})  # fmt: skip


def spans_in_otlp(resources: list[Otlp]) -> Iterator[tuple[Entry, Attributes]]:
    for resource in resources:
        shared = _with_pairs({}, resource.resource.attributes)
        for scope in resource.scope_spans:
            for span in scope.spans:
                attributes = _with_events(shared, span.events) if span.events else shared.copy()
                _with_pairs(attributes, span.attributes)
                if span.name is not None:
                    attributes["name"] = span.name
                entry = Entry(start=as_time(span.start_time_unix_nano), end=as_time(span.end_time_unix_nano))
                if span.status or "error" in attributes or "otel.status_code" in attributes:
                    _add_status(entry, span.status, attributes)
                yield placed(entry, span.span_id, span.trace_id, span.parent_span_id), attributes


def _with_pairs(attributes: Attributes, pairs: list[_Pair]) -> Attributes:
    for pair in pairs:
        value = pair.value
        if (text := value.string_value) is not None and "mlflow" not in pair.key:
            attributes[pair.key] = text
        elif type(number := value.int_value) is str and number.isdecimal() and len(number) < 20:
            attributes[pair.key] = int(number)
        else:
            _flatten(pair.key, _plain(msgspec.to_builtins(value)), attributes)
    return attributes


def spans_in(document: Any, shared: Attributes, processes: Any = None) -> Iterator[tuple[Entry, Attributes]]:
    """Whatever is neither a span nor a container is given as an unreadable entry."""
    inside = unquoted(pick(document, *_CONTAINERS))
    if type(document) is dict:
        if not document.keys().isdisjoint(("resource", "process", "processID", "info")):
            shared = shared | _resource(document, processes)
        if _is_span(document) and not (inside and pick(document, *_IDS) is None):
            yield _reduced(document, shared)
            return
        # Protobuf's JSON leaves out an empty list.
        if inside is None and document and document.keys() <= {"resource", "scope", "schemaUrl"}:
            return
    if inside is None:
        yield Entry(problem="the record is neither a span nor a known container of spans"), as_dict(document)
    for each in as_list(inside):
        yield from spans_in(each, shared, document.get("processes"))


def _resource(document: dict[str, Any], processes: Any) -> Attributes:
    """The attributes that a container gives to all its spans. Jaeger calls a resource a process."""
    process = document.get("process") or dig(processes, as_text(document.get("processID")) or "")
    attributes = _attributes(process) | _attributes(document.get("resource"))
    if service := dig(process, "serviceName"):
        attributes["service.name"] = service
    if trace_id := pick(document.get("info"), "trace_id", "request_id"):
        attributes["mlflow.traceRequestId"] = trace_id
    return attributes


def _is_span(document: dict[str, Any]) -> bool:
    if pick(document, *_IDS, "span_kind") is not None or dig(unquoted(document.get("context")), "span_id"):
        # Other tools' records have such ids too, and must not be filtered out as spans that call no model.
        keys = document.keys()
        is_bare = not keys & {"input", "output", "inputs", "outputs", "body", "reply", "response", "span_data"}
        return is_bare or bool(keys & {*_ATTRIBUTES[:1], "span_kind"})
    has_trace = pick(document, "traceId", "trace_id", "spanContext", "_spanContext") is not None
    return has_trace and type(pick(document, *_ATTRIBUTES)) is dict


def _reduced(span: dict[str, Any], shared: Attributes) -> tuple[Entry, Attributes]:
    attributes = _with_events(shared, unquoted(pick(span, "events", "logs")))
    for key, value in span.items():
        # Phoenix's tables have a column for each attribute, which is empty where a span lacks it.
        # It groups those that it does not know under their first word.
        if key.startswith("attributes.") and value not in (None, ""):
            _flatten(key.removeprefix("attributes."), unquoted(value) if key.count(".") == 1 else value, attributes)
    attributes |= _attributes(span)

    start, end = pick(span, *_STARTS), pick(span, *_ENDS)
    if end is None and type(start) is int and type(span.get("duration")) is int:
        end = start + span["duration"]
    entry = Entry(start=as_time(start), end=as_time(end))
    status = unquoted(span.get("status"))
    stated = {"code": pick(span, "status_code", "StatusCode") or status, "message": span.get("status_message")}
    _add_status(entry, status if pick(status, "code", "status_code") else stated, attributes)

    context = unquoted(pick(span, "context", "spanContext", "_spanContext"))
    trace_id = pick(span, "traceId", "trace_id", "traceID", "TraceId", "context.trace_id")
    trace_id = attributes.get("mlflow.traceRequestId") or trace_id or pick(context, "trace_id", "traceId")
    span_id = pick(span, *_IDS) or pick(context, *_IDS) or span.get("id")
    parent_id = pick(span, *_PARENTS) or pick(span.get("parentSpanContext") or dig(span, "references", 0), *_IDS)
    placed(entry, *(each.removeprefix("0x") if type(each) is str else each for each in (span_id, trace_id, parent_id)))
    return entry, attributes | {key: value for key, value in span.items() if value is not None}


def _add_status(entry: Entry, status: Any, attributes: Attributes) -> None:
    code = attributes.get("otel.status_code", pick(status, "code", "status_code"))
    entry.failed = str(code).upper().endswith(("2", "ERROR")) or attributes.get("error") in (True, "true")
    entry.output = as_text(pick(status, "message", "description")) or None


def _with_events(shared: Attributes, listed: Any) -> Attributes:
    attributes = dict(shared)
    if listed:
        attributes[EVENTS] = [{"name": dig(event, "name"), **_attributes(event)} for event in as_list(listed)]
        for event in attributes[EVENTS]:
            attributes |= {key: value for key, value in event.items() if "." in key}
    return attributes


def _attributes(owner: Any) -> Attributes:
    """With dotted keys and plain values, from a list of pairs, an object, or objects inside one another."""
    found = unquoted(pick(owner, *_ATTRIBUTES))
    attributes: Attributes = {}
    for key, value in (_from_pairs(found) if type(found) is list else as_dict(found)).items():
        _flatten(key, value, attributes)
    return attributes


def _flatten(key: str, value: Any, attributes: Attributes) -> None:
    if key.startswith("mlflow."):  # it writes every value as JSON
        value = exact.parse_or(value, value) if type(value) is str else value
    elif type(value) is dict:
        for inner, member in value.items():
            _flatten(f"{key}.{inner}", member, attributes)
    if value is not None:
        attributes[key] = value


def _from_pairs(pairs: list[Any]) -> dict[str, Any]:
    return {str(pair.get("key")): _plain(pair.get("value")) for pair in pairs if type(pair) is dict}


def _plain(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if type(value) is not dict:
        return value
    for kind, inner in value.items():
        if inner is None:
            continue
        if kind.startswith("array"):
            return [_plain(item) for item in as_list(dig(inner, "values"))]
        if kind.startswith("kvlist"):
            return _from_pairs(as_list(dig(inner, "values")))
        return exact.parse_or(inner, inner) if kind.startswith("int") and type(inner) is str else inner
    return None
