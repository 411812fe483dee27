"""What a server's response says: an answer, or why there is none."""

from dataclasses import dataclass, field
from typing import Any

from evalbatch.logs.bodies import read_body
from evalbatch.logs.entry import Entry, calls_in, outcome_and_reply
from evalbatch.logs.parsed import dig
from evalbatch.values import exact


@dataclass(frozen=True)
class Answer:
    outcome: str
    text: str | None = None
    error: str | None = None
    finish_reason: str | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    input_tokens: int | None = None
    output_tokens: int | None = None
    latency_ms: int | None = None
    # The server works, and turned the request down. Only other requests can show whether it takes any.
    refused: bool = False


def read_answer(body: str, latency_ms: int) -> Answer:
    """By the reader of logged bodies, so that an answer means the same whether it was asked for or exported."""
    document = exact.parse_or(body, None)
    entry = read_body(document) or Entry(problem="no known body")
    outcome, text = outcome_and_reply(entry)
    if outcome == "unreadable" or dig(document, "choices") == []:
        error = f"the server answered 200 with no message: {error_message(body)}"
        is_json = isinstance(document, dict | list)  # a proxy's page of HTML is an outage, and no refusal
        return Answer("error", error=error, latency_ms=latency_ms, refused=is_json)
    if outcome == "error":
        return Answer("error", error="the server stopped with an error part of the way", latency_ms=latency_ms)
    calls = [{"name": call.function.name, "arguments": call.function.arguments} for call in calls_in(entry.answer)]
    return Answer(outcome, text, None, entry.finish_reason, calls, entry.input_tokens, entry.output_tokens, latency_ms)


def error_object(body: str) -> dict[str, Any]:
    """Servers wrap it in `error`, in a list, in both or in neither."""
    found = exact.parse_or(body, None)
    if isinstance(found, list) and found:
        found = found[0]
    if isinstance(found, dict) and isinstance(found.get("error"), dict):
        found = found["error"]
    return found if isinstance(found, dict) else {}


def error_message(body: str) -> str:
    match error_object(body):
        case (
            {"message": str(message)}
            | {"error": str(message)}
            | {"detail": str(message)}
            | {"choices": [{"finish_reason": str(message)}, *_]}
        ):
            return message[:300]
    return " ".join(body.split())[:100] or "no message"
