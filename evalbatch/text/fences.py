"""Markdown's fenced blocks."""

import re
from collections.abc import Iterator

import polars as pl

from evalbatch.text.spans import FENCE
from evalbatch.values.series import patched

_FENCE_LINE = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)([^`\n]*+)$", re.MULTILINE)
_LOOSE_OPENING = re.compile(r"```(?:[^`\n{\[]*+\n|(?i:json))?")


def unwrap_fence(texts: pl.Series) -> pl.Series:
    rows = texts.str.contains(rf"^\s*{FENCE}").arg_true()
    fenced = texts.gather(rows).str.strip_chars()
    # Most are three backticks around text that has no others, and need no closer look.
    plain = fenced.str.contains(r"^```[^`\n]*\n[^`]*\n```$")
    others = (~plain).arg_true()
    one_by_one = pl.Series(map(_unwrap_one, texts.gather(rows.gather(others))), dtype=pl.String)
    return patched(texts, rows, patched(only_block(fenced), others, one_by_one))


def only_block(texts: pl.Series) -> pl.Series:
    """The content of the block, in texts whose only backticks are one plain pair of fences."""
    inside = texts.str.splitn("`", 5).struct[3]
    return inside.str.splitn("\n", 2).struct[1].str.strip_suffix("\n").str.strip_suffix("\r")


def _unwrap_one(text: str) -> str:
    bare = text.strip()
    blocks = list(fenced_blocks(bare))
    if len(blocks) == 1 and blocks[0][:2] == (0, len(bare)):
        return blocks[0][2]
    # Models also close a fence on the last line of its content, or write it all on one line.
    opening = None if blocks else _LOOSE_OPENING.match(bare)
    content, fence, rest = bare[opening.end() :].partition("```") if opening else ("", "", "")
    return content.strip() if fence and not rest else text


def fenced_blocks(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and content of each closed block."""
    opening = None
    for line in _FENCE_LINE.finditer(text):
        if opening is None:
            opening = line
        elif line[1].startswith(opening[1]) and not line[2].strip():
            content = text[opening.end() + 1 : line.start()]
            yield opening.start(), line.end(), content.removesuffix("\n").removesuffix("\r")
            opening = None
