"""Token counts. Providers differ on whether cached and reasoning tokens are part of a total, or stand beside it."""

import re
from functools import lru_cache
from typing import Any

from evalbatch.logs.entry import Entry
from evalbatch.logs.parsed import as_dict, as_number

# What a count means, by a pattern for its name in lower case, without `_` and the word "token".
# The first that fits counts. One whose meaning starts with `+` is not part of its total.
_MEANINGS = {
    "input": r"^(?:total)?(?:input|prompt|request)(?:count|evalcount)?$",
    "output": r"^(?:total)?(?:output|completion|candidates|response|eval)(?:count)?$",
    "total": r"^total(?:count)?$",
    "+cached": r"^(?:cachereadinput(?:count)?|inputcached?(?:read)?)$",
    "+written": r"^(?:cache(?:creation|write)input(?:count)?|inputcache(?:creation|write))$",
    "+reasoning": r"^(?:thoughtscount|totalthought|outputreasoning)$",
    "+input": r"^(?:input(?:audio|image|video)|(?:total)?tooluse(?:promptcount)?)$",
    "+output": r"^output(?:audio|image|video|(?:accepted|rejected)prediction)$",
    "cached": r"(?:^|details\.?|^total)(?:cached(?:contentcount|input)?|cacheread(?:\.input)?)$|cachehit",
    "reasoning": r"(?:reasoning|thinking)(?:\.?output)?$",
}


_TOTALS = frozenset(("input", "output", "total"))


@lru_cache(maxsize=1024)
def _meanings(keys: tuple[str, ...], prefix: str) -> list[tuple[str, str | None]]:
    """The keys that are counts, each with its meaning, and those that may hold some."""
    found = []
    for key in keys:
        name = re.sub(r"_|tokens?", "", (prefix + key).lower())
        meaning = next((meaning for meaning, form in _MEANINGS.items() if re.search(form, name)), None)
        found += [(key, meaning)] if meaning or name.endswith("details") else []
    return found


def _counts(usage: dict[str, Any], counts: dict[str, int], prefix: str = "") -> dict[str, int]:
    for key, meaning in _meanings(tuple(usage), prefix):
        value = usage[key]
        if meaning is None:
            _counts(as_dict(value), counts, key)
        elif (type(value) is int and 0 <= value < 10**15) or (value := as_count(value)) is not None:
            # A count may be given under two names, but extra kinds of token add up.
            if meaning not in counts:
                counts[meaning] = value
            elif not counts[meaning] or meaning in ("+input", "+output"):
                counts[meaning] += value
    return counts


def as_count(value: Any) -> int | None:
    return None if (number := as_number(value)) is None or not 0 <= number < 10**15 else int(number)


def add_usage(entry: Entry, usage: Any) -> None:
    """Gives the entry the whole totals, and their parts, in place of any that it has."""
    if type(usage) is not dict:
        return
    counts = _counts(usage, {})
    count = counts.get
    if _TOTALS.issuperset(counts):
        entry.input_tokens, entry.output_tokens = (
            count("input", entry.input_tokens),
            count("output", entry.output_tokens),
        )
        return
    given, wrote, total = count("input"), count("output"), count("total")
    cached, reasoning = count("cached", count("+cached")), count("reasoning", count("+reasoning"))
    more_in = count("+cached", 0) + count("+written", 0) + count("+input", 0)
    more_out = count("+reasoning", 0) + count("+output", 0)
    if given is not None:
        # Gateways repeat Anthropic's names, and pydantic-ai Langfuse's, beside a count that holds them already.
        # A stated total shows that too.
        is_whole = "prompt_tokens" in usage or "cache_audio_read_tokens" in usage or total == given + (wrote or 0)
        if is_whole and more_in <= given:
            more_in = 0
        if is_whole and more_out <= (wrote or 0):
            more_out = 0
        # No part is larger than its whole.
        entry.input_tokens = given = given + (more_in or (cached if cached and cached > given else 0))
        if reasoning and total == given + (wrote or 0) + reasoning:
            more_out = reasoning
    if wrote is not None or more_out:
        entry.output_tokens = (wrote or 0) + more_out
    if cached is not None:
        entry.cached_tokens = cached
    if reasoning is not None:
        entry.reasoning_tokens = reasoning
