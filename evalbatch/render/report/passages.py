"""Text from the input as the page shows it: masked, readable, and cut around the place that failed."""

import re
from collections.abc import Callable
from typing import Any

from evalbatch.render.escaping import visible
from evalbatch.render.report.marking import Span
from evalbatch.render.row_values import spelled
from evalbatch.text.escapes import read_escapes
from evalbatch.text.masking import Masker, hidden
from evalbatch.text.personal import Span as Personal

# Plain text, marked text as a list of one, or the number of characters that were cut.
Piece = str | list[str] | int
# It has a `label` and its `text` in pieces, or only a `note`. The block that failed is `failing`.
Block = dict[str, Any]
FindPersonal = Callable[[str, int, int], list[Personal]]

_HOLDS_JSON = re.compile(r'[{\[]\s*"|^\s*"')
# The first two keep `\\u00e9`, and the escapes of ASCII such as a quote, as they are.
_LETTER_ESCAPES = re.compile(r"\\\\|\\u00[0-7][0-9a-fA-F]|((?:\\u(?!00[0-7])[0-9a-fA-F]{4})+)")
_NOT_WORTH_CUTTING = 40


def block_of(
    masker: Masker, label: str, value: Any, size: int, mark: Span | None = None, failing: bool = False
) -> Block:
    block = {"label": label, "text": passage(spelled(value), mark, size, masker.spans)}
    return block | {"failing": True} if failing else block


def passage(text: str, mark: Span | None, size: int, personal: FindPersonal) -> list[Piece]:
    """About `size` characters. With nothing to mark, they are the beginning and the end. Only they are searched."""
    if _HOLDS_JSON.search(text):
        mark = mark and (len(readable(text[: mark[0]])), len(readable(text[: mark[1]])))
        text = readable(text)

    def shown(start: int, end: int) -> str:
        return visible(hidden(text, personal(text, start, end), start, end).replace("\r\n", "\n"), keep="\n\t")

    def cut(start: int, end: int, head: int, tail: int) -> list[str | int]:
        left_out = end - start - head - tail
        if left_out <= _NOT_WORTH_CUTTING:
            return [shown(start, end)] if end > start else []
        return [*cut(start, start + head, head, 0), left_out, *cut(end - tail, end, tail, 0)]

    if mark is None:
        return [*cut(0, len(text), size * 2 // 3, size // 3)]
    start, end = mark
    for span in personal(text, start, start + 1) + personal(text, max(start, end - 1), end):
        start, end = min(start, span.start), max(end, span.end)
    marked = [[each] if isinstance(each, str) else each for each in cut(start, end, size // 3, size // 6)]
    room_before = max(size // 4, size - (len(text) - end))
    room_after = size - min(start, room_before)
    return [*cut(0, start, 0, room_before), *marked, *cut(end, len(text), room_after, 0)]


def readable(text: str) -> str:
    r"""With `\u8fd4` as 返."""
    return _LETTER_ESCAPES.sub(lambda match: read_escapes(match[0]) if match[1] else match[0], text)


def one_line(text: str, size: int) -> str:
    """Cut in the middle, since long names tend to differ at their ends."""
    return visible(text if len(text) <= size else f"{text[: size // 2]}…{text[-(size // 2) :]}")
