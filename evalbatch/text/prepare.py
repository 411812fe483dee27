"""The `prepare` steps. One that finds nothing to do leaves the text as it is, except for `capture`."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from evalbatch.text.fences import unwrap_fence
from evalbatch.text.json_in_prose import extract_json
from evalbatch.text.matches import regex_problem
from evalbatch.text.reasoning import strip_reasoning

__all__ = ["STEPS", "Capture", "FirstCapture", "Step", "apply_step", "extract_json", "strip_reasoning", "unwrap_fence"]

_MARK = "\ufdd0"  # a noncharacter, which Unicode keeps for such use


def trim(texts: pl.Series) -> pl.Series:
    return texts.str.strip_chars()


STEPS: dict[str, Callable[[pl.Series], pl.Series]] = {
    step.__name__: step for step in (trim, strip_reasoning, unwrap_fence, extract_json)
}


@dataclass(frozen=True)
class Capture:
    """Takes the first group of the pattern's last match, and gives null where there is none or it is empty."""

    pattern: str

    def __post_init__(self) -> None:
        if problem := regex_problem(self.pattern):
            raise ValueError(f"bad regex '{self.pattern}': {problem}")
        if not pl.Series([""]).str.extract_groups(self.pattern).struct.fields:
            raise ValueError(f"the pattern '{self.pattern}' needs a group in brackets, which is what it takes")

    def __call__(self, texts: pl.Series) -> pl.Series:
        # Marking every match's group in place keeps its context, which ^, $ and \b depend on.
        marked = texts.str.replace_all(_MARK, "\ufffd").str.replace_all(self.pattern, f"{_MARK}${{1}}{_MARK}")
        captured = marked.str.split(_MARK).list.get(-2, null_on_oob=True)
        # A group that took no part, or took nothing, must not pass for an empty reply.
        return captured.replace("", None)


class FirstCapture(Capture):
    """Takes the first match, for a model that goes on to invent more questions."""

    def __call__(self, texts: pl.Series) -> pl.Series:
        return texts.str.extract(self.pattern, 1).replace("", None)


Step = str | Capture


def apply_step(step: Step, texts: pl.Series) -> pl.Series:
    return STEPS[step](texts) if isinstance(step, str) else step(texts)
