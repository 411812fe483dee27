"""Short hashes that are the same on every machine."""

import hashlib
import json
from pathlib import Path
from typing import Any


def data_hash(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()[:16]


def text_hash(path: Path) -> str | None:
    """Of a file's content, whatever its line ends; None if there is no such file."""
    if not path.is_file():
        return None
    content = path.read_bytes()
    return hashlib.sha256(content if b"\0" in content else content.replace(b"\r\n", b"\n")).hexdigest()[:16]
