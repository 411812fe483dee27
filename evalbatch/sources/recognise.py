"""Tells a log format from the top-level keys of its records, and its replies from the other files of an export."""

from collections.abc import Collection

_SIGNS = {
    "otel": [{"resourceSpans"}],
    "openai": [{"custom_id", "response", "error"}, {"object", "choices"}, {"object", "output", "created_at"}],
    "anthropic": [{"custom_id", "result"}, {"stop_reason", "content", "role"}],
    "bedrock": [{"schemaType", "requestId"}, {"recordId", "modelInput"}],
    "gemini": [{"processed_time", "response"}, {"key", "response"}, {"status", "request", "response"}, {"candidates"}],
    "langfuse": [{"type", "traceId", "startTime"}, {"type", "trace_id", "start_time", "level"}],
    "langsmith": [{"run_type", "outputs"}],
    "litellm": [{"call_type", "response", "status"}],
    "phoenix": [{"span_kind", "context.span_id"}],
    "messages": [{"messages"}],
}

# Files in a provider's export folder that hold no replies.
NOT_REPLIES = {
    "bedrock": r"/manifest\.json\.out$|/\d\d/data/|^/*data/.*_(?:input|output)\.json",
    "langfuse": r"/(?:manifests|scores|traces)/",
    "langsmith": r"/tmp/",
}


def recognise_format(keys: Collection[str]) -> str | None:
    return next((name for name, signs in _SIGNS.items() if any(sign.issubset(keys) for sign in signs)), None)
