"""Wordings that became common in the replies since the baseline, whether or not they break a rule."""

import re
from collections import Counter

import polars as pl

from evalbatch.analysis.database.tables import CASE, KEY, keyed_results, results_table
from evalbatch.analysis.explain.evidence import Weighing
from evalbatch.analysis.explain.findings import Phrase, Side
from evalbatch.text.masking import Masker
from evalbatch.values.duck import quote_text

_SAMPLED_REPLIES = 8000
_CHARACTERS_AT_EACH_END = 1000
_MOST_PHRASES, _MOST_SEEDS, _LONGEST_PHRASE = 5, 20, 200
_LEAST_SHARE, _LEAST_RISE = 0.005, 2.0
_EXAMPLES, _AGREEMENT = 200, 0.9
_NEXT_WORD = re.compile(r"\s*\S+")
# A phrase stays within a sentence, and within one string of a JSON reply.
_CLAUSE = r'[^"\n\x00.!?。！？]+(?:[.!?][^"\s\x00][^"\n\x00.!?。！？]*)*[.!?。！？]?'


def new_phrases(new: Side, base: Side, masker: Masker) -> list[Phrase]:
    """Seeds are words and runs of three. Each that rose in a sample is grown to the wording that its replies share."""
    replies, before = _sample(new), _sample(base)
    if replies.is_empty() or before.is_empty():
        return []
    clauses = _clauses(replies)
    rising = _rising(_seeds(clauses), _seeds(_clauses(before)), len(replies), len(before))
    wordings: list[str] = []
    for _ in range(_MOST_SEEDS):
        if rising.is_empty():
            break
        seed, holders = rising.select("seed", "holders").row(0)
        own = clauses.filter(pl.col("row").is_in(holders), pl.col("clause").str.contains(seed, literal=True))
        wordings.append(
            _grown(seed, own.unique("row", keep="first", maintain_order=True)["clause"][:_EXAMPLES].to_list())
        )
        # Seeds that rose in the same replies are the rest of the same text.
        elsewhere = pl.col("holders").list.set_difference(pl.lit(holders, pl.List(pl.UInt32))).list.len()
        is_in_it = pl.lit(wordings[-1]).str.contains(pl.col("seed"), literal=True)
        rising = rising.filter(elsewhere > pl.col("failed") / 2, ~is_in_it)
    shares = zip(wordings, _shares(new, wordings), _shares(base, wordings), strict=True)
    phrases = [
        Phrase(_masked(wording, replies, masker), share, base_share)
        for wording, share, base_share in shares
        if share >= max(_LEAST_SHARE, _LEAST_RISE * base_share)
    ]
    return sorted(phrases, key=lambda each: each.base_share - each.share)[:_MOST_PHRASES]


def _sample(side: Side) -> pl.Series:
    """One reply of each case, since its repeats tend to say the same."""
    share = _SAMPLED_REPLIES / max(side.manifest.rows, 1)
    size = _CHARACTERS_AT_EACH_END
    return side.database.fetch(f"""
        select distinct on ({CASE if side.manifest.cases_repeat else KEY})
            if(length(reply) > {2 * size}, left(reply, {size}) || chr(10) || right(reply, {size}), reply)::varchar
        from {keyed_results(side.run)} where hash({KEY}) / {2.0**64} < {share} and reply is not null
        order by {KEY}""").to_series()


def _clauses(replies: pl.Series) -> pl.DataFrame:
    return replies.str.extract_all(_CLAUSE).to_frame("clause").with_row_index("row").explode("clause").drop_nulls()


def _seeds(clauses: pl.DataFrame) -> pl.DataFrame:
    """Each seed once for a reply. One with a digit is left out, since dates and numbers are new every night."""
    words = clauses.with_row_index("place").select("row", "place", seed=pl.col("clause").str.split(" ")).explode("seed")
    seed, place = pl.col("seed"), pl.col("place")
    three = pl.when(place == place.shift(-2)).then(seed + " " + seed.shift(-1) + " " + seed.shift(-2))
    seeds = pl.concat([words.select("row", "seed"), words.select("row", seed=three)]).unique()
    return seeds.filter(seed.str.contains(r"\p{L}"), ~seed.str.contains(r"\d"))


def _rising(seeds: pl.DataFrame, before: pl.DataFrame, replies: int, base_replies: int) -> pl.DataFrame:
    """The seeds that rose by more than chance, the surest first. To hold a seed is weighed as a failure is."""
    counts = seeds.group_by("seed").agg(failed=pl.len().cast(pl.Float64), holders="row")
    counts = counts.filter(pl.col("failed") >= _LEAST_SHARE * replies)
    counts = counts.join(before.group_by("seed").len("before"), on="seed", how="left").fill_null(0)
    now, then = pl.col("failed"), pl.col("before")
    weighing = Weighing(rules=1, has_baseline=False)
    return (
        counts.with_columns(passed=replies - now, whole_failed=now + then)
        .with_columns(whole_passed=replies + base_replies - pl.col("whole_failed"))
        .with_columns(evidence=weighing.evidence("whole_"))
        .filter(
            pl.col("evidence") > weighing.bar(counts.height + 1), now / replies >= _LEAST_RISE * then / base_replies
        )
        .sort("evidence", pl.col("seed").str.len_chars(), "seed", descending=True)
    )


def _grown(seed: str, clauses: list[str]) -> str:
    parts = [clause.partition(seed) for clause in clauses]
    left = _shared_start([before[::-1] for before, _, _ in parts])[::-1]
    return (left + seed + _shared_start([after for _, _, after in parts])).strip(" ,:;*#-")


def _shared_start(texts: list[str]) -> str:
    """The whole words with which nearly all the texts start."""
    shared, enough = "", _AGREEMENT * len(texts)
    while len(shared) < _LONGEST_PHRASE / 2:
        following = (_NEXT_WORD.match(text, len(shared)) for text in texts if text.startswith(shared))
        commonest = Counter(word[0] for word in following if word).most_common(1)
        if not commonest or commonest[0][1] < enough:
            break
        shared += commonest[0][0]
    return shared


def _shares(side: Side, wordings: list[str]) -> list[float]:
    """Of all the run's replies."""
    if not wordings:
        return []
    shares = ", ".join(f"avg(contains(reply, {quote_text(wording)})::int)" for wording in wordings)
    found: list[float] = side.database.fetch(f"select [{shares}] from {results_table(side.run)}").item().to_list()
    return found


def _masked(wording: str, replies: pl.Series, masker: Masker) -> str:
    """As it stands in a reply, since it may be a part of a secret."""
    reply = replies.filter(replies.str.contains(wording, literal=True))[0]
    start = reply.index(wording)
    return masker.text(reply, start, start + len(wording))
