"""Draws lines, tables and blocks in the terminal. No line is wrapped or cut, so that a log and `grep` get it whole."""

import os
import shutil
import sys
from collections.abc import Collection, Iterable, Sequence

import typer
from rich.cells import cell_len

from evalbatch.analysis.figures.summary import Summary
from evalbatch.render.blocks import Block, Heading, Line, Lines, Piece, dim
from evalbatch.render.escaping import visible
from evalbatch.render.layouts import summary_blocks

_WIDTH_OF_A_LOG = 120


def say(*parts: Piece) -> None:
    is_wanted = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    in_colour = (is_wanted or bool(os.environ.get("FORCE_COLOR"))) and not os.environ.get("NO_COLOR")
    typer.echo("".join(_drawn(part, in_colour) for part in parts), file=sys.stdout, color=in_colour)


def _drawn(piece: Piece, in_colour: bool) -> str:
    if isinstance(piece, str) or not (in_colour and piece.style):
        return _plain(piece)
    words = piece.style.split()
    colour = next((word for word in words if word not in ("bold", "dim")), None)
    return typer.style(_plain(piece), fg=colour, bold="bold" in words or None, dim="dim" in words or None)


def _plain(piece: Piece) -> str:
    return visible(piece if isinstance(piece, str) else piece.text)


def table(header: Sequence[str], rows: Iterable[Line], left: Collection[int] = (0,)) -> None:
    """Plain aligned columns; those in `left` are aligned left."""
    grid: list[Line] = [[dim(name) for name in header], *rows]
    widths = [max(cell_len(_plain(cell)) for cell in column) for column in zip(*grid, strict=True)]
    for row in grid:
        line: list[Piece] = []
        for place, cell in enumerate(row):
            gap = " " * (widths[place] - cell_len(_plain(cell)))
            line += [cell, gap, "  "] if place in left else [gap, cell, "  "]
        while line and not _plain(line[-1]).strip():
            line.pop()
        say(*line)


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
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDTH_OF_A_LOG
    print_blocks(summary_blocks(summary, width))
