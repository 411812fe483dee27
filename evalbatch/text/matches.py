"""Whether a regex compiles, and its matches with their places and surroundings, which stand in for look-around."""

from collections.abc import Callable
from functools import lru_cache

import polars as pl

_MARK = "\ufdd0"  # a noncharacter, which Unicode keeps for such use


@lru_cache(maxsize=10_000)
def regex_problem(pattern: str) -> str | None:
    try:
        pl.Series([""]).str.count_matches(pattern)
    except pl.exceptions.PolarsError as error:
        lines = str(error).strip().splitlines()
        return next((line.removeprefix("error: ") for line in lines if line.startswith("error: ")), lines[0])
    return None


def with_matches_read(texts: pl.Series, pattern: str, read: Callable[[str], str]) -> pl.Series:
    """Each match becomes what `read` makes of it, which is asked only once for each distinct one."""
    # The longest first, since one match may begin with another, as a surrogate pair does with its first half.
    found = sorted(texts.str.extract_all(pattern).explode().drop_nulls().unique(), key=len, reverse=True)
    return texts.str.replace_many(found, list(map(read, found)), leftmost=True) if found else texts


def matches(texts: pl.Series, pattern: str) -> pl.DataFrame:
    """A row for each match, in order. The pattern must not match empty text.

    `row` is the text's place, `start` the count of characters before the match, and `written` the match.
    `before` and `after` reach to the next match on that side, or to the text's end.
    """
    # Marking the matches takes one pass of the regex, where finding them and then the gaps would take two.
    if texts.str.contains(_MARK, literal=True).any():
        texts = texts.str.replace_all(_MARK, "\ufffd", literal=True)
    pieces = texts.str.replace_all(pattern, f"{_MARK}${{0}}{_MARK}").str.split(_MARK)
    piece = pl.col("piece")
    each = (
        pieces.to_frame("piece")
        .with_row_index("row")
        .with_columns_seq(place=pl.int_ranges(piece.list.len()))
        .explode("piece", "place")
        .select_seq("row", "place", written=piece, before=piece.shift(), after=piece.shift(-1))
        .filter(pl.col("place") % 2 == 1)
        .drop("place")
    )
    length = pl.col("written").str.len_chars().cast(pl.Int64)
    step = pl.col("before").str.len_chars() + length
    is_first = pl.col("row").ne_missing(pl.col("row").shift())
    earlier_rows = pl.when(is_first).then(step.cum_sum() - step).forward_fill()
    return each.with_columns_seq(start=step.cum_sum() - earlier_rows - length)
