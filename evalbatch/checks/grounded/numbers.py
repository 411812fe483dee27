"""The figures that texts claim, each held to its source."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import polars as pl

from evalbatch.checks.grounded import claims
from evalbatch.checks.grounded.support import Source, is_claim, with_arithmetic
from evalbatch.text.figure_words import DAY_MOVES
from evalbatch.text.figures import PHRASE, Phrase, figures_in, read_figure, with_its_words
from evalbatch.values.column import TEXT
from evalbatch.values.series import marked, patched

_SUPPORTED, _WRITTEN = pl.col("supported"), pl.col("written")
_AROUND = 60  # characters on either side of a figure, enough to read it by
_FEW = 20
# Escapes, the cells of a table and the numbers of a list can be read only in the whole source.
_IN_DOUBT = r"""\\|\d,\S|\S,\d|(?:["\n(*#]|[.,:;!?] |and |or )\s*\d\d?[.)]"""
_VERDICT = {"supported": pl.Boolean, "shown": pl.String, "near": pl.String}
Verdict = tuple[bool | None, str | None, str | None]


def checked_numbers(asked: pl.DataFrame, sources: pl.DataFrame) -> pl.DataFrame:
    """Each claim's `piece`, `start` and `written`, whether it is `supported`, and if not the figures `near` it."""
    stated = figures_in(asked["text"])
    stated = stated.hstack(asked.select("piece", "owner", "before")[stated["row"]])
    phrases = stated.select(PHRASE).unique()
    claiming = pl.Series([is_claim(phrase) for phrase in phrases.rows()], dtype=pl.Boolean)
    stated = stated.join(phrases.with_columns(is_claim=claiming), on=PHRASE, nulls_equal=True, maintain_order="left")

    # Most claims stand in their source just as they are, and then the rest of it need not be read.
    stated = stated.with_columns(supported=False, shown=_WRITTEN, near=pl.lit(None, pl.String))
    stated = _with_copies_supported(stated, _in_excerpts(stated.filter("is_claim"), sources))
    is_open = pl.col("is_claim") & ~_SUPPORTED
    sources = sources.join(stated.filter(is_open), on="owner", how="semi")
    offered = _offered(sources)
    stated = _with_copies_supported(stated, offered)

    rows = stated.select(is_open.any().over("piece")).to_series().arg_true()
    judged = pl.DataFrame(_judged(stated[rows], offered, _day_moves(sources)), _VERDICT, orient="row")
    stated = stated.with_columns(**{name: patched(stated[name], rows, judged[name]) for name in judged.columns})
    claimed = stated.filter("is_claim").drop_nulls("supported")
    return claimed.select("piece", "start", "written", "supported", "shown", "near")


def _in_excerpts(claimed: pl.DataFrame, sources: pl.DataFrame) -> pl.DataFrame:
    """As `_offered`, for only the first place where a source has a claim's characters."""
    # Each search goes through a whole source, so many would not take linear time.
    claimed = claimed.select("owner", "written").unique().filter(pl.len().over("owner") <= _FEW)
    pairs = claimed.join(sources.filter(pl.col("owner").is_unique() & (pl.col("number") == 0)), on="owner")
    at = pl.col("at")
    pairs = pairs.with_columns_seq(at=TEXT.str.find(_WRITTEN, literal=True).cast(pl.Int64)).drop_nulls("at")
    start = (at - _AROUND).clip(0)
    excerpt = TEXT.str.slice(start, at - start + _WRITTEN.str.len_chars() + _AROUND)
    found = pairs.with_columns_seq(excerpt=excerpt, place=at - start).select_seq(
        "owner",
        "number",
        "place",
        text="excerpt",
        # It may be the model's own turn in a transcript, or the end of a long URL.
        is_plain=~TEXT.str.contains(claims.SPEAKER)
        & pl.col("excerpt").str.head("place").str.contains(" ", literal=True),
    )
    found = found.filter(pl.col("is_plain") & ~TEXT.str.contains(_IN_DOUBT))
    figures = figures_in(found["text"])
    figures = figures.hstack(found.select("owner", "number", "place")[figures["row"]])
    return figures.filter(pl.col("start") == pl.col("place")).select("owner", "number", *PHRASE)


def _offered(sources: pl.DataFrame) -> pl.DataFrame:
    """The phrase of each figure of the sources, with their `owner` and `number`."""
    # Conversations share their system prompt, and it is read once.
    sources = sources.with_row_index("place").with_columns_seq(first=pl.col("place").first().over("text"))
    distinct = claims.readable_sources(sources.filter(pl.col("place") == pl.col("first")))
    figures = figures_in(distinct["text"])
    figures = figures.select(PHRASE).with_columns(distinct["first"].gather(figures["row"])).unique()
    return sources.drop("text").join(figures, on="first").select("owner", "number", *PHRASE)


def _day_moves(sources: pl.DataFrame) -> dict[int, dict[int, int]]:
    """For each owner, the days by which its user moved a date, each with the first turn that did."""
    moves: dict[int, dict[int, int]] = defaultdict(dict)
    for days, pattern in DAY_MOVES.items():
        asking = sources.filter(pl.col("role") == "user").filter(TEXT.str.contains(pattern))
        for owner, number in asking.group_by("owner").agg(pl.col("number").min()).rows():
            moves[owner][days] = number
    return moves


def _with_copies_supported(stated: pl.DataFrame, offered: pl.DataFrame) -> pl.DataFrame:
    """Supports the figures that the source writes with the same characters, and in the same sense."""
    first = offered.group_by("owner", *PHRASE).min()
    first = first.join(stated, on=["owner", "written"], how="semi").group_by("owner", "written").head(_FEW)
    pairs = stated.with_row_index("place").filter(~_SUPPORTED).join(first, on=["owner", "written"], coalesce=False)
    pairs = pairs.filter(pl.col("number") < pl.col("before"))
    both = [*PHRASE, *(f"{name}_right" for name in PHRASE)]
    distinct = pairs.group_by(both).agg("place")
    agree = [_agree(row[: len(PHRASE)], row[len(PHRASE) :]) for row in distinct.select(both).rows()]
    places = distinct.filter(pl.Series(agree, dtype=pl.Boolean))["place"].explode().drop_nulls().unique().sort()
    return stated.with_columns(supported=stated["supported"] | marked(places, stated.height))


@lru_cache(maxsize=50_000)
def _agree(claimed: Phrase, offered: Phrase) -> bool:
    return claimed == offered or Source([(offered, 0)], {}).supports(claimed, before=1)


def _judged(stated: pl.DataFrame, offered: pl.DataFrame, day_moves: dict[int, dict[int, int]]) -> list[Verdict]:
    """Whether each figure is supported and, for the first claim of a text that is not, the figures near it.

    A figure that turns out to be no claim is neither supported nor unsupported.
    """
    offered = offered.join(stated, on="owner", how="semi").group_by("owner", *PHRASE).min().sort("owner")
    offers = groupby(offered.select("owner", "number", *PHRASE).iter_rows(), itemgetter(0))
    with_offers = set(offered["owner"])
    rows = stated.with_row_index("place").sort("owner", maintain_order=True)
    columns = rows.select("owner", "piece", "place", "before", "supported", "is_claim", *PHRASE)
    judged: list[Verdict] = [(False, None, None)] * stated.height
    for owner, owned in groupby(columns.iter_rows(), itemgetter(0)):
        own = next(offers)[1] if owner in with_offers else ()
        source = Source(((row[2:], row[1]) for row in own), day_moves[owner])
        for _, text in groupby(owned, itemgetter(1)):
            for place, verdict in _judged_text([row[2:] for row in text], source):
                judged[place] = verdict
    return judged


def _judged_text(rows: list[tuple[Any, ...]], source: Source) -> Iterator[tuple[int, Verdict]]:
    places, (before, *_), copied, claiming, *_ = zip(*rows, strict=True)
    phrases = [row[4:] for row in rows]
    figures, supported, is_name = [], [], []
    for phrase, is_copy in zip(phrases, copied, strict=True):
        is_name.append(source.takes_for_a_name(phrase, before))
        figures.append(read_figure(phrase))
        supported.append(is_copy or source.supports(phrase, before))
    supported = with_arithmetic(figures, supported)
    first = next((at for at, holds in enumerate(supported) if claiming[at] and not (holds or is_name[at])), None)
    for at, holds in enumerate(supported):
        if is_name[at]:
            yield places[at], (None, None, None)
        elif at == first:
            near = " and ".join(source.nearest(phrases[at], before))
            yield places[at], (holds, with_its_words(phrases[at]), near or None)
        else:
            yield places[at], (holds, None, None)
