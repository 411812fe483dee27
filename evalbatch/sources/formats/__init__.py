"""A file for each log format, and the list of them."""

from collections.abc import Collection

from evalbatch.sources.calls.log_format import LogFormat
from evalbatch.sources.formats import (
    anthropic,
    bedrock,
    bodies,
    gemini,
    inspect,
    langfuse,
    langsmith,
    litellm,
    lm_eval,
    messages,
    openai,
    otel,
    promptfoo,
)

# `init` takes the first whose signs fit, so a format with general signs stands late.
_IN_ORDER = (
    openai.FORMAT,
    anthropic.FORMAT,
    bedrock.FORMAT,
    gemini.FORMAT,
    langfuse.FORMAT,
    langsmith.FORMAT,
    litellm.FORMAT,
    promptfoo.FORMAT,
    inspect.FORMAT,
    lm_eval.FORMAT,
    otel.PHOENIX,
    otel.MLFLOW,
    otel.FORMAT,
    bodies.FORMAT,
    messages.FORMAT,
)

FORMATS: dict[str, LogFormat] = {each.name: each for each in _IN_ORDER}
# Under these values of `input.format`, a record is the user's own row, and not a tool's log of a call.
NOT_LOGS = ("table", "messages")


def fitting_formats(keys: Collection[str]) -> list[str]:
    """Those whose records have such top-level keys, with the likeliest first."""
    return [name for name, each in FORMATS.items() if any(sign.issubset(keys) for sign in each.signs)]


def recognise_format(keys: Collection[str]) -> str | None:
    return next(iter(fitting_formats(keys)), None)
