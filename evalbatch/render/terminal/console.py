"""Draws lines, tables and blocks in the terminal. Everything goes through `Text`, which Rich never reads as markup."""

import sys
from collections.abc import Collection, Iterable, Sequence

from rich.console import Console
from rich.text import Text

from evalbatch.analysis.figures.summary import Summary
from evalbatch.render.blocks import Block, Heading, Lines, Piece, dim
from evalbatch.render.escaping import visible
from evalbatch.render.layouts import summary_blocks

Content = Piece | Text


def text(content: str, style: str = "") -> Text:
    return Text(visible(content), style)


def _as_text(content: Content) -> Text:
    if isinstance(content, Text):
        return content
    return text(content) if isinstance(content, str) else text(*content)


def console() -> Console:
    # Lines are never wrapped or cut, so that a log file and `grep` get them whole.
    return Console(soft_wrap=True, width=None if sys.stdout.isatty() else 120)


def say(*parts: Content) -> None:
    console().print(Text.assemble(*map(_as_text, parts)))


def table(header: Sequence[str], rows: Iterable[Sequence[Content]], left: Collection[int] = (0,)) -> None:
    """Plain aligned columns; those in `left` are aligned left. Rich's own tables take a millisecond a cell."""
    cells = [[_as_text(cell) for cell in row] for row in ([dim(name) for name in header], *rows)]
    for place, column in enumerate(zip(*cells, strict=True)):
        width = max(cell.cell_len for cell in column)
        for cell in column:
            cell.align("left" if place in left else "right", width)
    screen = console()
    for row in cells:
        line = Text("  ").join(row)
        line.rstrip()
        screen.print(line if screen.is_terminal else Text(line.plain))


def print_blocks(blocks: Iterable[Block]) -> None:
    for place, block in enumerate(blocks):
        if place:
            say()
        if isinstance(block, Heading):
            lines = [block.title, *([[dim(block.subtitle)]] if block.subtitle else [])]
        elif isinstance(block, Lines):
            lines = list(block.lines)
        else:
            table(block.header, block.rows, block.left)
            lines = list(block.notes)
        for line in lines:
            say(*line)


def print_summary(summary: Summary) -> None:
    print_blocks(summary_blocks(summary, console().width))
