"""Keeps keys out of everything that is stored or printed."""

import os
import re

# A shorter value is a placeholder, and replacing it would damage ordinary text.
_SHORTEST_SECRET = 8
REDACTED = "[a key was removed]"


def redacted(text: str, *secrets: str) -> str:
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, REDACTED)
    return text


def secrets_in_environment() -> list[str]:
    return [
        value.strip()
        for name, value in os.environ.items()
        if re.search(r"(?:(?:API|ACCESS|SECRET|PRIVATE|AI)_?KEY|TOKEN|SECRET|PASSWORD)$", name.upper())
    ]
