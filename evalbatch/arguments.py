"""The kinds of argument that the library's calls share."""

import os
from collections.abc import Callable, Sequence

StrPath = str | os.PathLike[str]
# Files, folders, globs or URLs.
Inputs = StrPath | Sequence[StrPath]
# Called with what is being done, how much of it is done, and how much there is.
Progress = Callable[[str, float, float], None]


def as_patterns(inputs: Inputs | None) -> list[str]:
    return [os.fspath(each) for each in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs or ())]
