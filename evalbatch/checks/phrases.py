"""`contains`, `forbids`, `starts_with` and `ends_with`: literal phrases in text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from typing import ClassVar, Literal

import polars as pl

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import quoted
from evalbatch.checks.base.result import PASSED, Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.options import Column, RowText, RowTexts
from evalbatch.text.phrase_search import find_word, hints, locate, searchable, tidied, tidied_phrases, with_word_edges
from evalbatch.values import unicode
from evalbatch.values.column import TEXT, Values
from evalbatch.values.series import patched, repeated

# Up to so many phrases are tried one by one. More are all found in one pass over the text.
_FEW = 20
_PLAIN_EDGE = r"(?:^|$|[ \n.,:;!?])"
_PHRASE = pl.col("phrase")
_QUOTED_PHRASE = quoted(_PHRASE)


@dataclass(frozen=True)
class _Fixed:
    """What is worked out once for a rule's own phrases."""

    written: tuple[str, ...]
    tidy: list[str]
    hints: list[str]
    any_hint: str  # without the edges of words, so that the engine can leap from one likely place to the next
    places: dict[str, int]  # of each tidy phrase, its first in the list
    is_ascii: bool


@lru_cache(maxsize=1000)
def _fixed(phrases: tuple[str, ...], case_sensitive: bool, whole_word: bool) -> _Fixed:
    if all(re.fullmatch("[A-Za-z0-9]+(?: [A-Za-z0-9]+)*", phrase) for phrase in phrases):  # as most are
        tidy = [phrase if case_sensitive else phrase.lower() for phrase in phrases]
    else:
        tidy = tidied_phrases(pl.Series(phrases), case_sensitive).to_list()
    anywhere = hints(tidy)
    places = {phrase: place for place, phrase in reversed(list(enumerate(tidy)))}
    return _Fixed(
        phrases,
        tidy,
        with_word_edges(anywhere) if whole_word else anywhere,
        "|".join(anywhere),
        places,
        "".join(places).isascii(),
    )


class _Phrases(ValueCheck):
    phrases: RowTexts
    case_sensitive: bool = False
    whole_word: bool = False

    def value_columns(self, values: Values) -> dict[str, pl.Series]:
        for_ascii = (fixed := self._fixed()) is not None and fixed.is_ascii
        return {"text": values.shared(searchable, self.case_sensitive, for_ascii), "written": values.text}

    def _fixed(self) -> _Fixed | None:
        if isinstance(self.phrases, Column):
            return None
        return _fixed(tuple(self.phrases), self.case_sensitive, self.whole_word)

    def _few(self) -> _Fixed | None:
        fixed = self._fixed()
        return fixed if fixed and len(fixed.tidy) <= _FEW else None

    def _matching(self, texts: pl.Series, pattern: str) -> pl.Series:
        return texts.str.contains(pattern if self.case_sensitive else f"(?i){pattern}")

    def _first(self, inputs: CheckInput, occurring: bool) -> pl.Series:
        """For each row, the first of its phrases that occurs (or that does not), or null."""
        if not (few := self._few()):
            return self._first_when_tidied(inputs, occurring)
        # Most rows either lack a phrase's words, or have it just as it is written.
        texts, edge = inputs.frame["text"], _PLAIN_EDGE if self.whole_word else ""
        in_doubt, named = repeated(False, len(texts)), []
        for phrase, tidy, hint in zip(few.written, few.tidy, few.hints, strict=True):
            may_have = self._matching(texts, hint)
            plainly = self._matching(texts.filter(may_have), edge + pl.escape_regex(tidy) + edge)
            has = patched(may_have, may_have.arg_true(), plainly)
            in_doubt |= may_have & ~has
            named.append(pl.when(has == occurring).then(pl.lit(phrase)))
        firsts = pl.select(pl.coalesce(named)).to_series()
        if not in_doubt.any():
            return firsts
        return patched(firsts, in_doubt.arg_true(), self._first_when_tidied(inputs.where(in_doubt), occurring))

    def _first_when_tidied(self, inputs: CheckInput, occurring: bool) -> pl.Series:
        fixed, texts = self._fixed(), inputs.frame["text"]
        # A single word is its own hint, and `searchable` text holds it as it is.
        if self.whole_word or not fixed or fixed.hints != fixed.tidy:
            texts = tidied(texts, self.case_sensitive)
        elif not self.case_sensitive:
            texts = texts.str.to_lowercase()
        find = find_word if self.whole_word else str.find
        firsts = [
            next((phrase for phrase, tidy in phrases if (find(text, tidy) >= 0) == occurring), None)
            for text, phrases in zip(texts.to_list(), self._to_try(inputs, texts, occurring), strict=True)
        ]
        return pl.Series(firsts, dtype=pl.String)

    def _to_try(self, inputs: CheckInput, texts: pl.Series, occurring: bool) -> Iterator[list[tuple[str, str]]]:
        """Each row's phrases, as written and tidied, without any that are known to be absent."""
        if not (fixed := self._fixed()):
            lists = inputs.frame["phrases"]
            distinct = lists.explode().drop_nulls().unique()
            tidy = dict(zip(distinct, tidied_phrases(distinct, self.case_sensitive), strict=True))
            return ([(phrase, tidy[phrase]) for phrase in phrases] for phrases in lists.to_list())
        pairs = list(zip(fixed.written, fixed.tidy, strict=True))
        if len(pairs) <= _FEW or not occurring:
            return repeat(pairs, len(texts))
        present = texts.str.extract_many(fixed.tidy, overlapping=True).list.unique().to_list()
        return ([pairs[place] for place in sorted(map(fixed.places.__getitem__, some))] for some in present)


class Contains(_Phrases):
    """The phrases occur, literally: all of them, or any."""

    name = "contains"

    mode: Literal["all", "any"] = "all"

    def examine(self, inputs: CheckInput) -> Result:
        inputs = inputs.with_columns(phrase=self._first(inputs, occurring=self.mode == "any"))
        if self.mode == "all":
            return inputs.require(_PHRASE.is_null(), "lacks {}", _QUOTED_PHRASE)
        phrases = pl.col("phrases") if isinstance(self.phrases, Column) else pl.lit(self.phrases[:8])
        listed = phrases.list.head(8).list.eval(quoted(pl.element())).list.join(", ")
        return inputs.require(_PHRASE.is_not_null(), "has none of [{}]", listed)


class Forbids(_Phrases):
    """None of the phrases occurs."""

    name = "forbids"

    def examine(self, inputs: CheckInput) -> Result:
        if few := self._few():
            inputs = inputs.where(self._matching(inputs.frame["text"], few.any_hint))
        if inputs.frame.is_empty():
            return PASSED
        phrases = self._first(inputs, occurring=True)
        spans = [
            locate(text, phrase, self.case_sensitive, self.whole_word) if phrase else None
            for text, phrase in zip(inputs.frame["written"].to_list(), phrases.to_list(), strict=True)
        ]
        starts = pl.Series([span and span[0] for span in spans], dtype=pl.UInt32)
        lengths = pl.Series([span and span[1] - span[0] for span in spans], dtype=pl.UInt32)
        inputs = inputs.with_columns(phrase=phrases, start=starts, length=lengths)
        return inputs.require(
            phrases.is_null(),
            "has the forbidden phrase {}",
            _QUOTED_PHRASE,
            found=_PHRASE,
            start=pl.col("start"),
            length=pl.col("length"),
        )


class _Edge(ValueCheck):
    at_start: ClassVar[bool]

    value: RowText
    ignore_case: bool = False
    trim: bool = False

    def examine(self, inputs: CheckInput) -> Result:
        if self.trim:
            inputs = inputs.with_columns(text=TEXT.str.strip_chars(), value=self.option("value").str.strip_chars())
        else:
            inputs = inputs.with_columns(value=self.option("value"))
        comparable = unicode.folded if self.ignore_case else unicode.normal
        text, value = comparable(inputs.frame["text"]), comparable(inputs.frame["value"])
        wanted = pl.col("value")
        size = wanted.str.len_chars().clip(20, 60)
        holds = (text.str.starts_with if self.at_start else text.str.ends_with)(pl.lit(value))
        found = TEXT.str.head(size) if self.at_start else TEXT.str.tail(size)
        verb = "starts" if self.at_start else "ends"
        return inputs.require(holds, f"{verb} with {{}}, expected {{}}", quoted(found), quoted(wanted), found=found)


class StartsWith(_Edge):
    """The text starts with the value."""

    name = "starts_with"
    at_start = True


class EndsWith(_Edge):
    """The text ends with the value."""

    name = "ends_with"
    at_start = False
