"""Where paid-for answers wait between commands."""

import os
from pathlib import Path

CACHE = ".evalbatch-cache"


def cache_folder(suite_folder: Path) -> Path:
    if elsewhere := os.environ.get("EVALBATCH_CACHE"):
        Path(elsewhere).mkdir(parents=True, exist_ok=True)
        return Path(elsewhere)
    folder = suite_folder / CACHE
    folder.mkdir(exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    return folder
