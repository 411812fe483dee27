"""Draws blocks as Markdown, for a pull request, a chat message or a notebook."""

import re
from collections.abc import Iterable, Sequence

from evalbatch.render.blocks import Block, Heading, Line, Lines, Piece, Table
from evalbatch.render.escaping import visible

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def as_markdown(blocks: Iterable[Block]) -> str:
    parts = []
    for block in blocks:
        if isinstance(block, Heading):
            parts += [f"### {_line(block.title)}", _literal(block.subtitle)]
        elif isinstance(block, Lines):
            parts.append(_bullets(block.lines))
        else:
            parts += [_table(block), _bullets(block.notes)]
    return "\n\n".join(filter(None, parts))


def _table(table: Table) -> str:
    lines = [" | ".join(map(_piece, row)) for row in (table.header, *table.rows)]
    lines.insert(1, " | ".join(":--" if place in table.left else "--:" for place in range(len(table.header))))
    return "\n".join(f"| {line} |" for line in lines)


def _bullets(lines: Sequence[Line]) -> str:
    return "\n".join(f"{'  ' * text.startswith(' ')}- {text.lstrip()}" for text in map(_line, lines))


def _line(line: Line) -> str:
    return "".join(map(_piece, line))


def _piece(piece: Piece) -> str:
    if isinstance(piece, str):
        return _literal(piece)
    return f"**{_literal(piece.text)}**" if "bold" in piece.style else _literal(piece.text)


def _literal(text: str) -> str:
    """Escapes markup, and breaks what would become a link or a mention."""
    text = re.sub(r"[<>&]", lambda match: _ENTITIES[match[0]], visible(text))
    text = re.sub(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return re.sub(r"(?i)@(?=[^\W\d])|:(?=//)|www(?=\.)", "\\g<0>\u200b", text)
