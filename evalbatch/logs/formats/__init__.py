"""A file for each kind of envelope, and the list of the formats."""

from collections.abc import Collection

from evalbatch.logs.formats import bedrock, harnesses, providers, tracing, transcripts
from evalbatch.logs.log_format import LogFormat

# `init` takes the first whose signs fit, so a format with general signs stands late.
_IN_ORDER = (
    providers.OPENAI,
    providers.ANTHROPIC,
    bedrock.BEDROCK,
    providers.GEMINI,
    tracing.LANGFUSE,
    tracing.LANGSMITH,
    providers.LITELLM,
    harnesses.PROMPTFOO,
    harnesses.INSPECT,
    harnesses.LM_EVAL,
    tracing.PHOENIX,
    tracing.MLFLOW,
    tracing.OTEL,
    providers.BODIES,
    transcripts.MESSAGES,
)

FORMATS: dict[str, LogFormat] = {each.name: each for each in _IN_ORDER}
# Under these values of `input.format`, a record is the user's own row, and not a tool's log of a call.
NOT_LOGS = ("table", "messages")


def fitting_formats(keys: Collection[str]) -> list[str]:
    """Those whose records have such top-level keys, with the likeliest first."""
    return [name for name, each in FORMATS.items() if any(sign.issubset(keys) for sign in each.signs)]


def recognise_format(keys: Collection[str]) -> str | None:
    return next(iter(fitting_formats(keys)), None)
