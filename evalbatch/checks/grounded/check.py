"""`grounded`: the figures, quotations, URLs and ids in a text come from its source."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import model_validator

from evalbatch.checks.base.check import Target
from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import shown
from evalbatch.checks.base.result import Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.checks.grounded import claims
from evalbatch.options import NOT_EMPTY, ONE_OR_MORE, Column, RowValue, problem_at
from evalbatch.text.matches import regex_problem
from evalbatch.text.number_claims import claimed_numbers, source_numbers
from evalbatch.text.phrase_search import find_word, searchable, tidied
from evalbatch.values.column import Kind, Values

ClaimKind = Literal["numbers", "quotes", "urls"]

_NOUNS = {"numbers": "the number", "quotes": "the quotation", "urls": "the URL", "pattern": "the value"}
_LAST = 2**32 - 1


class Grounded(ValueCheck):
    """Everything of these kinds, and every match of the pattern, is found in the source."""

    name = "grounded"
    accepts = (Kind.STRING, Kind.NUMBER, Kind.ARRAY, Kind.OBJECT)

    source: RowValue
    kinds: Annotated[list[ClaimKind], NOT_EMPTY, *ONE_OR_MORE] | None = None
    pattern: Annotated[str, NOT_EMPTY] | None = None

    @model_validator(mode="after")
    def _options_make_sense(self) -> Self:
        texts: Any = [self.source] if isinstance(self.source, str) else self.source
        if not isinstance(texts, Column) and not (isinstance(texts, list) and all(type(each) is str for each in texts)):
            raise problem_at(("source",), "expected `conversation`, {column: NAME}, a text or a list of texts")
        if self.pattern and (problem := regex_problem(self.pattern)):
            raise problem_at(("pattern",), f"bad regex '{self.pattern}': {problem}")
        if self.pattern and pl.Series([""]).str.contains(self.pattern).item():
            raise problem_at(("pattern",), "matches empty text, which every source has")
        return self

    def gives_score(self) -> bool:
        return True

    def columns(self, target: Target) -> list[str]:
        return super().columns(target) + (["messages"] if self.source == "conversation" else [])

    def examine(self, inputs: CheckInput) -> Result:
        # Each value gets its `owner`, whose sources count if they come `before` it.
        inputs = inputs.with_columns(at=pl.int_range(pl.len(), dtype=pl.UInt32))
        asked, sources = self._sources(inputs)
        texts = claims.readable(inputs.frame["text"])
        inputs = inputs.with_columns(as_written=texts == inputs.frame["text"])
        found = pl.concat(self._checked_claims(claims.with_plain_hyphens(texts), asked, sources)).sort("at", "start")

        supported = pl.col("supported")
        shares = found.group_by("at").agg(score=supported.mean())
        scores = inputs.frame.select("at").join(shares, on="at", how="left", maintain_order="left")["score"]
        first = found.filter(~supported).filter(pl.col("at").is_first_distinct())
        failed = replace(inputs, frame=inputs.frame.join(first, on="at", maintain_order="left"))
        written, noun = pl.col("written"), pl.col("noun")
        result = failed.require(
            supported,
            "has {} {}, which is not in the source",
            *(noun, shown(written, pl.lit(Kind.NUMBER))),
            found=written,
            cause=f"{inputs.target.label} has " + noun + " …, which is not in the source",
            start=pl.when("as_written").then("start"),
            length=pl.when("as_written").then(written.str.len_chars()),
        )
        has_source = pl.col("at").is_in(asked["at"].implode())
        no_source = inputs.require(has_source, "has no conversation to be found in", unevaluable=True)
        score = pl.when(has_source).then(scores.fill_null(1.0)).otherwise(0.0)
        return inputs.with_scores(Result.first_of(no_source, result), score)

    def _sources(self, inputs: CheckInput) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Each value's `owner` and what it comes `before`; and the source texts, each with its `owner` and `number`."""
        values = inputs.frame.select("at", "row")
        if self.source == "conversation":
            rows, turns = inputs.rows.earlier_turns(values["row"].unique(maintain_order=True))
            asked = values.join(rows, on="row").with_columns(pl.col("before").fill_null(_LAST))
            return asked, turns.filter(pl.col("role") != "assistant").select("owner", "number", "text")
        if isinstance(self.source, Column):
            # Turns and rows that have the same source share the work of reading it.
            each = Values.of(inputs.frame["source"]).text.to_frame("text")
            distinct = each.unique(maintain_order=True).with_row_index("owner")
            asked = values.with_columns(each.join(distinct, on="text", maintain_order="left")["owner"])
            texts = distinct["text"]
        else:
            asked = values.with_columns(owner=pl.lit(0, pl.UInt32))
            texts = Values.from_python([self.source]).text
        return asked.with_columns(before=_LAST), texts.to_frame("text").with_row_index("owner").with_columns(number=0)

    def _checked_claims(self, texts: pl.Series, asked: pl.DataFrame, sources: pl.DataFrame) -> Iterator[pl.DataFrame]:
        kinds: list[str] = list(self.kinds or ([] if self.pattern else ["numbers"]))
        for kind in kinds + ["pattern"] * bool(self.pattern):
            claimed = self._found_in(texts, kind, is_source=False).rename({"row": "at"})
            claimed = claimed.join(asked.select("at", "owner", "before"), on="at").with_row_index("claim")
            # Most of the work is in the sources, so only those that something is claimed of are read.
            needed = sources.join(claimed, on="owner", how="semi")
            readable = claims.readable(needed["text"], strings_too=True)
            needed = needed.with_columns(text=claims.with_plain_hyphens(readable))
            offered = _quoted_in(needed, claimed) if kind == "quotes" else self._offered(kind, needed)
            keys = claimed.explode("key") if kind == "numbers" else claimed
            support = keys.join(offered.group_by("owner", "key").min(), on=["owner", "key"])
            supported = support.filter(pl.col("number") < pl.col("before"))["claim"]
            yield claimed.select(
                "at",
                "start",
                "written",
                noun=pl.lit(_NOUNS[kind]),
                supported=pl.col("claim").is_in(supported.implode()),
            )

    def _found_in(self, texts: pl.Series, kind: str, is_source: bool) -> pl.DataFrame:
        if kind == "numbers":
            return source_numbers(texts) if is_source else claimed_numbers(texts)
        if kind == "pattern":
            return claims.pattern_matches(texts, self.pattern or "", whole=is_source)
        return claims.urls(texts) if kind == "urls" else claims.quotations(texts)

    def _offered(self, kind: str, sources: pl.DataFrame) -> pl.DataFrame:
        """The `key` of all that the sources have of this kind, with each source's `owner` and `number`."""
        found = self._found_in(sources["text"], kind, is_source=True)
        return sources.select("owner", "number")[found["row"]].with_columns(found["key"])


def _quoted_in(sources: pl.DataFrame, claimed: pl.DataFrame) -> pl.DataFrame:
    """As `_offered`, for the quotations that are claimed. Each is found as a phrase is with `whole_word`."""
    texts = tidied(searchable(Values.of(sources["text"]), case_sensitive=False), case_sensitive=False)
    wanted = claimed.group_by("owner").agg(pl.col("key").unique())
    each_source = sources.with_columns(text=texts).join(wanted, on="owner").select("owner", "number", "text", "key")
    found = [
        (owner, number, words)
        for owner, number, text, quoted in each_source.iter_rows()
        for words in quoted
        if find_word(text, words) >= 0
    ]
    return pl.DataFrame(found, {"owner": pl.UInt32, "number": pl.UInt32, "key": pl.String}, orient="row")
