"""How figures, names and long lists are put into words."""

import re
from collections.abc import Sequence
from fractions import Fraction

NO_VALUE = "(none)"
# What stands for personal data in an id or a value.
MASKED_NAME = re.compile(r"(\[\w+ hidden #[0-9a-f]+\])")


def shortened(text: str, size: int) -> str:
    """What is masked stays whole, since its hash may be all that tells two values apart."""
    pieces = MASKED_NAME.split(text)
    pieces[::2] = (piece if len(piece) <= size else piece[: size - 1] + "…" for piece in pieces[::2])
    return "".join(pieces)


def plural(count: float, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(rate: float | Fraction | None) -> str:
    """One decimal, or as many more as it takes not to show a near miss as 0% or 100%."""
    if rate is None:
        return "–"
    digits = next((digits for digits in range(1, 8) if 0 < round(abs(float(rate)) * 100, digits) < 100), 1)
    return f"{float(rate):.{digits}%}"


def figure(number: float | None) -> str:
    """A metric's figure: four significant digits, and every digit before the point."""
    if number is None:
        return "–"
    return f"{number:,.0f}" if 1000 <= abs(round(number)) < 10**15 else f"{number:.4g}"


def value_label(value: str | None) -> str:
    return NO_VALUE if value is None else shortened(value, 40) or '""'


def segment_label(segment: str | None, value: str | None) -> str:
    return f"{segment} = {value_label(value)}"


def first_few(items: Sequence[str], most: int, total: int | None = None, separator: str = ", ") -> str:
    """`a, b and 3 more`. `total` is for items that are only the first of their kind."""
    more = (len(items) if total is None else total) - most
    return separator.join(items[:most]) + (f" and {more:,} more" if more > 0 else "")
