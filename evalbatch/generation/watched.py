"""The files that could change a suite's scores, and their hashes."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from evalbatch.errors import InputError
from evalbatch.hashes import text_hash
from evalbatch.sources.files.finding import find_files
from evalbatch.store.files import CACHE
from evalbatch.store.manifest import UNFINISHED, is_run
from evalbatch.suite import Suite

# What tools leave beside the sources, and a fresh checkout lacks.
_LITTER = re.compile(
    r"__pycache__|\.(?:git|venv|\w+_cache|DS_Store)|Thumbs\.db|.*(?:\.pyc|\.swp|~|\.unfinished)|" + re.escape(CACHE)
)


def watch_matches(suite: Suite, pattern: str) -> list[Path]:
    def below(path: Path) -> Iterator[Path]:
        if _LITTER.fullmatch(path.name) or (path / UNFINISHED).exists() or is_run(path):
            return
        if path.is_file():
            yield path
        elif path.is_dir():
            for entry in path.iterdir():
                yield from below(entry)

    # `below` does the descending, so that it can step around litter.
    stem = re.sub(r"(?:^|/)\*\*(?:/\*)?$", "", pattern) or "."
    is_literal = (suite.folder / stem).exists()
    matches = [stem] if is_literal else glob.glob(stem, root_dir=suite.folder, recursive=True, include_hidden=True)
    clean = (match for match in matches if not _is_in_litter_or_run(Path(match), suite.folder))
    own = suite.scorecard.path.resolve() if suite.scorecard else None
    return [path for match in clean for path in below(suite.folder / match) if path.resolve() != own]


def _is_in_litter_or_run(path: Path, folder: Path) -> bool:
    return any(map(_LITTER.fullmatch, path.parts)) or any(is_run(folder / parent) for parent in path.parents)


def _scripts(command: Sequence[str], folder: Path) -> list[Path]:
    """The files that a command names, but not an interpreter, which differs from machine to machine."""
    relative = (word for word in command if not Path(word).is_absolute())
    words = [word for word in relative if not any(map(_LITTER.fullmatch, Path(word).parts))]
    words += [f"{module.replace('.', '/')}.py" for flag, module in pairwise(words) if flag == "-m"]
    return [folder / word for word in words if os.path.isfile(folder / word)]


def watched_hashes(suite: Suite, for_calls: bool = False) -> dict[str, str]:
    """By path from the suite's folder. With `for_calls`, only the files that could change a generated reply."""
    patterns = suite.scorecard.watch if suite.scorecard else ()
    paths = [path for pattern in patterns for path in watch_matches(suite, pattern)]
    if suite.generate:
        paths += [*suite.generate.prompt_files(), *_scripts(suite.generate.command or (), suite.folder)]
    if not for_calls:
        paths += suite.files()
        data = [
            *(suite.generate.cases if suite.generate else suite.input.path),
            *(suite.expectations.path if suite.expectations else ()),
        ]
        for pattern in data:
            with suppress(InputError):  # a file that is gone shows as a change
                paths += [suite.folder / file.label for file in find_files([pattern], suite.folder)]
    hashes = {Path(os.path.relpath(path, suite.folder)).as_posix(): text_hash(path) for path in paths}
    return {name: content for name, content in sorted(hashes.items()) if content}
