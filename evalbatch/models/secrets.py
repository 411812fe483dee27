"""Keeps keys out of everything that is stored or printed."""

import os
import re

# A shorter value is a placeholder, and replacing it would damage ordinary text.
_SHORTEST_SECRET = 8
REDACTED = "[a key was removed]"
# As in `postgres`, `changeme` or `Password123`. A phrase that is longer than this is no accident.
_PLAIN_WORDS = re.compile(r"(?=.{0,15}$)(?:(?:[A-Z]?[a-z]+|[A-Z]+)(?:[-_. ](?:[A-Z]?[a-z]+|[A-Z]+))*)?\d{0,4}|\d{1,9}")


def looks_like_a_key(value: str) -> bool:
    """Whether a reply that holds the value must have got it from the environment."""
    return not _PLAIN_WORDS.fullmatch(value)


def redacted(text: str, *secrets: str) -> str:
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, REDACTED)
    return text


def without_key_parts(message: str, key: str) -> str:
    """A server's complaint may quote the start or the end of the key."""
    if len(key) < _SHORTEST_SECRET:
        return message
    return re.sub(rf"\S*(?:{re.escape(key[:_SHORTEST_SECRET])}|{re.escape(key[-4:])})\S*", REDACTED, message)


def secrets_in_environment() -> list[str]:
    return [
        value.strip()
        for name, value in os.environ.items()
        if re.search(r"(?:(?:API|ACCESS|SECRET|PRIVATE|AI)_?KEY|TOKEN|SECRET|PASSWORD)$", name.upper())
    ]
