"""Token counts. Providers differ on whether cached and reasoning tokens are part of a total, or stand beside it."""

import re
from functools import lru_cache
from typing import Any

from evalbatch.logs.entry import Entry
from evalbatch.logs.parsed import as_number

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


@lru_cache(maxsize=4096)
def _meaning(key: str) -> str | None:
    name = re.sub(r"_|tokens?", "", key.lower())
    return next((meaning for meaning, form in _MEANINGS.items() if re.search(form, name)), None)


def _counts(usage: dict[str, Any], counts: dict[str, int], prefix: str = "") -> dict[str, int]:
    for key, value in usage.items():
        if type(value) is dict:
            _counts(value, counts, prefix + key)
        elif value is not None and (meaning := _meaning(prefix + key)):
            if (type(value) is not int or not 0 <= value < 10**15) and (value := as_number(value)) is None:
                continue
            before = counts.get(meaning, 0)
            # A count may be given under two names, but extra kinds of token add up.
            counts[meaning] = before + int(value) if meaning in ("+input", "+output") else before or int(value)
    return counts


def add_usage(entry: Entry, usage: Any) -> None:
    """Gives the entry the whole totals, and their parts, in place of any that it has."""
    if type(usage) is not dict:
        return
    count = _counts(usage, {}).get
    given, wrote, total = count("input"), count("output"), count("total")
    cached, reasoning = count("cached", count("+cached")), count("reasoning", count("+reasoning"))
    more_in = count("+cached", 0) + count("+written", 0) + count("+input", 0)
    more_out = count("+reasoning", 0) + count("+output", 0)
    if given is not None:
        # Gateways repeat Anthropic's names beside a count that holds them already. A stated total shows that too.
        is_whole = "prompt_tokens" in usage or total == given + (wrote or 0)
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
