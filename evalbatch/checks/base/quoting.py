"""How reasons quote values."""

from functools import cache
from os.path import commonprefix

import polars as pl

from evalbatch.values import exact
from evalbatch.values.column import KIND, TEXT, Kind
from evalbatch.values.difference import ABSENT, Difference

_SHOWN_CHARACTERS = 60
_BEFORE_A_DIFFERENCE = 20


def shown(text: pl.Expr = TEXT, kind: pl.Expr = KIND) -> pl.Expr:
    """A value as a reason quotes it."""
    short = (
        pl.when(text.str.len_chars() > _SHOWN_CHARACTERS).then(text.str.head(_SHOWN_CHARACTERS) + "…").otherwise(text)
    )
    return pl.when((kind == Kind.STRING) | (kind >= Kind.CELL)).then(pl.format('"{}"', short)).otherwise(short)


def quoted(text: pl.Expr) -> pl.Expr:
    return shown(text, pl.lit(Kind.STRING))


def clipped(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"


@cache
def described() -> pl.Expr:
    """A value of the wrong type, with its type where that does not show."""
    return (
        pl.when(KIND == Kind.STRING).then("the text " + shown())
        .when(KIND == Kind.NUMBER).then("the number " + shown())
        .when(KIND == Kind.ARRAY).then(pl.lit("an array"))
        .when(KIND == Kind.OBJECT).then(pl.lit("an object"))
        .otherwise(TEXT)
    )  # fmt: skip


def differing(difference: Difference) -> tuple[str, str]:
    """What was found and what was expected. Long values that begin alike are shown from just before they part."""
    found = "missing" if difference.found is ABSENT else exact.dump(difference.found)
    expected = "nothing" if difference.expected is ABSENT else exact.dump(difference.expected)
    shared = len(commonprefix([found, expected]))  # noqa: RUF071 (they are no paths)
    if shared < _SHOWN_CHARACTERS - _BEFORE_A_DIFFERENCE or max(len(found), len(expected)) <= _SHOWN_CHARACTERS:
        return clipped(found), clipped(expected)
    start = shared - _BEFORE_A_DIFFERENCE
    return "…" + clipped(found[start:]), "…" + clipped(expected[start:])
