"""What a command prints, as a list of blocks. The terminal and Markdown each know how to draw them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Styled(NamedTuple):
    text: str
    style: str  # `bold`, `dim` or a colour, or several, as in `bold red`. Markdown shows only `bold`


Piece = str | Styled
Line = Sequence[Piece]


@dataclass(frozen=True)
class Heading:
    title: Line
    subtitle: str = ""


@dataclass(frozen=True)
class Lines:
    lines: Sequence[Line]  # one that starts with spaces belongs to the line before it


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Piece]]
    notes: Sequence[Line] = ()
    left: Collection[int] = (0,)  # the columns that are aligned left


Block = Heading | Lines | Table


def bold(text: str) -> Styled:
    return Styled(text, "bold")


def dim(text: str) -> Styled:
    return Styled(text, "dim")
