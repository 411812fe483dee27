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
from evalbatch.checks.grounded.numbers import checked_numbers
from evalbatch.checks.tool_calls.call_table import CallTable, turns_of
from evalbatch.options import NOT_EMPTY, ONE_OR_MORE, Column, RowValue, problem_at
from evalbatch.text.matches import regex_problem
from evalbatch.values.column import TEXT, Kind, Values
from evalbatch.values.paths import parse_path
from evalbatch.values.series import filtered
from evalbatch.values.turns import MESSAGES

ClaimKind = Literal["numbers", "quotes", "urls"]

_NOUNS = {"numbers": "the number", "quotes": "the quotation", "urls": "the URL", "pattern": "the value"}
_LAST = 2**32 - 1
# A number takes far more memory to read than its digits, so only texts of this weight are read at once.
_BYTES_AT_ONCE, _BYTES_OF_A_NUMBER = 48 * 2**20, 100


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
        inputs = inputs.with_columns(at=pl.int_range(pl.len(), dtype=pl.UInt32))
        asked, sources = self._sources(inputs)
        texts = claims.readable(asked["text"])
        asked = asked.with_row_index("piece").with_columns(
            text=claims.with_plain_hyphens(texts), as_written=texts == inputs.frame["text"].gather(asked["at"])
        )
        found = pl.concat(each for some in _in_portions(asked, sources) for each in self._checked_claims(*some))
        found = found.hstack(asked.select("at", "as_written")[found["piece"]]).sort("at", "piece", "start")

        supported = pl.col("supported")
        shares = found.group_by("at").agg(score=supported.mean())
        scores = inputs.frame.select("at").join(shares, on="at", how="left", maintain_order="left")["score"]
        first = found.filter(~supported).filter(pl.col("at").is_first_distinct())
        failed = replace(inputs, frame=inputs.frame[first["at"]].hstack(first.drop("at")))
        written, noun = pl.col("written"), pl.col("noun")
        result = failed.require(
            supported,
            "has {} {}, which is not in the source{}",
            *(
                noun,
                shown(pl.col("shown"), pl.lit(Kind.NUMBER)),
                ("; near it the source has " + pl.col("near")).fill_null(""),
            ),
            found=written,
            cause=f"{inputs.target.label} has " + noun + " …, which is not in the source",
            start=pl.when("as_written").then("start"),
            length=written.str.len_chars(),
        )
        has_source = pl.col("at").is_in(asked["at"].implode())
        no_source = inputs.require(has_source, "has no conversation to be found in", unevaluable=True)
        score = pl.when(has_source).then(scores.fill_null(1.0)).otherwise(0.0)
        return inputs.with_scores(Result.first_of(no_source, result), score)

    def _sources(self, inputs: CheckInput) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The texts to check, and the source texts. Both have an `owner`.

        A source counts for a text of its owner if its `number` is less than the text's `before`.
        """
        values = inputs.frame.select("at", "row", "text", *inputs.indexes)
        if self.source == "conversation" or self._is_the_conversation(inputs):
            rows, turns = inputs.rows.earlier_turns(values["row"].unique(maintain_order=True))
            asked = values.join(rows, on="row", maintain_order="left").with_columns(pl.col("before").fill_null(_LAST))
            if inputs.target.column == "tool_calls":
                asked = _by_call(asked, inputs)
            elif inputs.target.column == "prompt":
                said = turns.join(asked, on=["owner", "text"], how="semi").group_by("owner").agg(pl.col("number").max())
                asked = asked.join(said, on="owner", how="left").with_columns(before=pl.coalesce("number", "before"))
            return asked, turns.filter(pl.col("role") != "assistant").select("owner", "number", "role", "text")
        if isinstance(self.source, Column):
            # Turns and rows that have the same source share the work of reading it.
            each = values.with_columns(text=Values.of(inputs.frame["source"]).text)
            each = each.with_columns_seq(owner=pl.col("at").first().over("text"))
            sources = filtered(each, each["owner"] == each["at"]).select("owner", "text")
            asked = values.with_columns(each["owner"])
        else:
            sources = Values.from_python([self.source]).text.to_frame("text").with_row_index("owner")
            asked = values.with_columns(owner=pl.lit(0, pl.UInt32))
        return asked.with_columns(before=_LAST), sources.with_columns(number=pl.lit(0, pl.UInt32), role=pl.lit(""))

    def _is_the_conversation(self, inputs: CheckInput) -> bool:
        is_named = isinstance(self.source, Column) and self.source.name == "messages"
        return is_named and inputs.rows.as_read("messages").dtype == MESSAGES

    def _checked_claims(self, asked: pl.DataFrame, sources: pl.DataFrame) -> Iterator[pl.DataFrame]:
        kinds: list[str] = list(self.kinds or ([] if self.pattern else ["numbers"]))
        for kind in kinds + ["pattern"] * bool(self.pattern):
            checked = checked_numbers(asked, sources) if kind == "numbers" else self._copied(kind, asked, sources)
            yield checked.with_columns(noun=pl.lit(_NOUNS[kind]))

    def _copied(self, kind: str, asked: pl.DataFrame, sources: pl.DataFrame) -> pl.DataFrame:
        """As `checked_numbers`, for the claims that a source must have as they are."""
        claimed = self._found_in(asked["text"], kind, is_source=False)
        claimed = claimed.hstack(asked.select("piece", "owner", "before")[claimed["row"]])
        # Most of the work is in the sources, so only those that something is claimed of are read.
        sources = claims.readable_sources(sources.join(claimed, on="owner", how="semi"))
        if kind == "quotes":
            offered = claims.quoted_in(sources, claimed)
        else:
            found = self._found_in(sources["text"], kind, is_source=True)
            offered = sources.select("owner", "number")[found["row"]].with_columns(found["key"])
        return claimed.join(offered.group_by("owner", "key").min(), on=["owner", "key"], how="left").select(
            "piece",
            "start",
            "written",
            supported=(pl.col("number") < pl.col("before")).fill_null(False),
            shown="written",
            near=pl.lit(None, pl.String),
        )

    def _found_in(self, texts: pl.Series, kind: str, is_source: bool) -> pl.DataFrame:
        if kind == "pattern":
            return claims.pattern_matches(texts, self.pattern or "", whole=is_source)
        return claims.urls(texts, is_source) if kind == "urls" else claims.quotations(texts)


def _by_call(asked: pl.DataFrame, inputs: CheckInput) -> pl.DataFrame:
    """A call's arguments are held to the turns before that call, since its own result often repeats them."""
    calls = CallTable.of_json(inputs.rows.column("tool_calls")).frame
    calls = calls.with_columns(turn=turns_of(calls, inputs.rows.as_read("messages"))).rename({"at": "row"})
    if not inputs.target.field:
        joined = asked.join(calls, on="row", how="left", maintain_order="left_right")
        joined = joined.with_columns(text=pl.col("arguments").fill_null(""))
    else:
        # The call that the field's first step picks, or else the earliest.
        step = parse_path(inputs.target.field)[0]
        index = pl.col(inputs.indexes[0]) if inputs.target.field.startswith("[*]") else step if type(step) is int else 0
        turns = calls.group_by("row", maintain_order=True).agg("turn")
        joined = asked.join(turns, on="row", how="left", maintain_order="left")
        joined = joined.with_columns(pl.col("turn").list.get(index, null_on_oob=True))
    return joined.with_columns(before=pl.coalesce("turn", "before")).select(asked.columns)


def _in_portions(asked: pl.DataFrame, sources: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Some owners at a time, with their texts and their sources."""
    weight = TEXT.str.len_bytes() + TEXT.str.count_matches("[0-9]+").cast(pl.Int64) * _BYTES_OF_A_NUMBER
    sizes = pl.concat(each.select("owner", size=weight) for each in (asked, sources))
    sizes = sizes.group_by("owner").sum().sort("owner").with_columns(portion=pl.col("size").cum_sum() // _BYTES_AT_ONCE)
    limits = sizes.group_by("portion", maintain_order=True).agg(low=pl.col("owner").min(), high=pl.col("owner").max())
    for low, high in limits.select("low", "high").rows() or [(0, 0)]:
        yield (
            filtered(asked, asked["owner"].is_between(low, high)),
            filtered(sources, sources["owner"].is_between(low, high)),
        )
