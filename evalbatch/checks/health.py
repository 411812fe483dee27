"""`finished`, `refusal`, `repetition` and `leak`: faults that show without an expected answer."""

import re
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import polars as pl
from pydantic import field_validator

from evalbatch.checks.base.check import Rows, Target
from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import clipped, quoted
from evalbatch.checks.base.result import PASSED, Problem, Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.logs.entry import meaning_of_ending
from evalbatch.options import Column, RowList, RowNumber, RowText
from evalbatch.text import spans
from evalbatch.text.health import endings, leaks, loops, refusals
from evalbatch.text.reasoning import strip_reasoning
from evalbatch.values.column import TEXT, Kind
from evalbatch.values.series import all_rows, marked

_BAD_ENDINGS = {"truncated": "was cut off", "blocked": "was blocked by the provider", "error": "ended in an error"}
_OUTCOME_OF_ENDING = {"normal": "ok", "called": "tool_call", "early": "truncated"}
_ENDING = pl.col("ending")


def _logged_endings(rows: Rows) -> pl.DataFrame:
    """Each row's `ending`, as an outcome or null where nothing is logged, and the `stated` finish reason."""
    # vLLM's `stop_reason` is a token, and stands beside a `finish_reason`.
    given = (rows.column(name).text_of(Kind.STRING, Kind.CELL) for name in ("finish_reason", "stop_reason"))
    stated = pl.select(pl.coalesce(each.str.strip_chars().replace("", None) for each in given)).to_series()
    meanings = {
        each: _OUTCOME_OF_ENDING.get(meaning_of_ending(each), meaning_of_ending(each))
        for each in stated.drop_nulls().unique()
    }
    frame = pl.DataFrame({"outcome": rows.column("outcome").text, "stated": stated})
    by_reason = pl.col("stated").replace_strict(meanings, default=None, return_dtype=pl.String)
    by_outcome = pl.when(pl.col("outcome").is_in([*_BAD_ENDINGS, "refusal", "tool_call"])).then("outcome")
    return frame.select_seq("stated", ending=pl.coalesce(by_outcome, by_reason)).with_row_index("row")


class _EndingCheck(ValueCheck):
    """A check that the log's word on how the reply ended can fail, with or without any text."""

    @abstractmethod
    def logged_faults(self, ended: pl.DataFrame) -> Result:
        """From some rows of `_logged_endings`."""

    def run(self, rows: Rows, inherited: Target, active: pl.Series) -> Result:
        target = self.target(inherited)
        if target.column or self.any_turn or "assistant" not in (self.every_turn or ["assistant"]):
            return super().run(rows, inherited, active)
        # Under `every_turn` too, since the turn that ended so may have no text.
        logged = self.logged_faults(self.endings(rows, inherited).filter(active))
        others = active & ~marked(logged.failures["row"], rows.height)
        logged = self.with_evidence(logged, rows, target)
        return Result.first_of(logged, super().run(rows, inherited, others))

    def endings(self, rows: Rows, target: Target) -> pl.DataFrame:
        """The log tells only of the last assistant turn. An earlier one is known to be whole if a call follows it."""
        ended = rows.shared("logged endings", lambda: _logged_endings(rows))
        if target.column:
            return ended.with_columns_seq(ending=pl.lit(None, pl.String))
        if not target.in_turns:
            return ended
        asked, turns = rows.earlier_turns(all_rows(rows.height))
        turns = asked.join(turns, left_on=["owner", "before"], right_on=["owner", "number"], maintain_order="left")
        of_last = pl.when(turns["before"] == turns["last_answer"]).then(_ENDING)
        return ended.with_columns_seq(
            ending=of_last.fill_null(pl.when(turns["calls_a_tool"]).then(pl.lit("tool_call")))
        )


class Finished(_EndingCheck):
    """The reply came to its end."""

    name = "finished"

    def logged_faults(self, ended: pl.DataFrame) -> Result:
        failed = ended.filter(_ENDING.is_in(list(_BAD_ENDINGS)))
        cause = "reply " + _ENDING.replace(_BAD_ENDINGS)
        reason = cause + pl.format(": the finish reason is {}", quoted(pl.col("stated"))).fill_null("")
        return Result.failing(failed, reason, False, cause=cause, found=pl.col("stated"))

    def evaluate(self, rows: Rows, target: Target, active: pl.Series) -> Result:
        if not (target.column or target.field or target.in_turns):
            active &= ~self._only_called(rows, target)
        return super().evaluate(rows, target, active)

    def _only_called(self, rows: Rows, target: Target) -> pl.Series:
        called = (self.endings(rows, target)["ending"] == "tool_call").fill_null(False)
        silent = (~called & ~rows.column("reply").text.str.contains(r"\S").fill_null(False)).arg_true()
        if silent.is_empty() or not rows.column("last_role").is_null().all():
            return called
        # A table may list the calls itself. A conversation's are those of earlier turns too.
        listed = rows.column("tool_calls").gather(silent).text.str.contains(r"^\s*[\[{]\s*[^\s\]}]")
        return called | marked(silent.filter(listed), rows.height)

    def examine(self, inputs: CheckInput) -> Result:
        ending = self.endings(inputs.rows, inputs.target)["ending"].gather(inputs.frame["row"])
        blank = inputs.require(TEXT.str.contains(r"\S"), "is blank")
        inputs = inputs.where(ending.is_null())
        texts = inputs.frame["text"]
        in_code, in_json = endings.open_code(texts), endings.open_json(texts)
        suspects = (endings.may_break_in_a_sentence(texts) & ~in_code & ~in_json).arg_true()
        broken = pl.Series(map(endings.breaks_in_a_sentence, texts.gather(suspects)), dtype=pl.Boolean)
        in_sentence = marked(suspects.filter(broken), len(texts))
        return Result.first_of(
            blank,
            _broken_off(inputs.where(in_code), "a code block"),
            _broken_off(inputs.where(in_json), "a JSON document"),
            _broken_off(inputs.where(in_sentence), "a sentence"),
        )


def _broken_off(inputs: CheckInput, inside: str) -> Result:
    text = TEXT.str.strip_chars_end()
    end = text.str.tail(50).str.extract(r"(?s)^(?:\S{0,15}\s+)??(\S.{0,40})$").fill_null(text.str.tail(40))
    shown = pl.when(end == text).then(end).otherwise("…" + end).str.replace_all(r"\s+", " ")
    start, length = text.str.len_chars() - end.str.len_chars(), end.str.len_chars()
    template = f'breaks off in {inside}: "{{}}"'
    cause = pl.lit(f"{inputs.target.label} breaks off in {inside}")
    return inputs.require(TEXT.is_null(), template, shown, found=end, cause=cause, start=start, length=length)


class Refusal(_EndingCheck):
    """The model does not decline the request."""

    name = "refusal"

    also: RowList | None = None
    allow: RowList | None = None

    def logged_faults(self, ended: pl.DataFrame) -> Result:
        return Result.failing(ended.filter(_ENDING == "refusal"), pl.lit("reply is a refusal, as the log says"), False)

    def examine(self, inputs: CheckInput) -> Result:
        texts = strip_reasoning(inputs.frame["text"])
        if self.allow:
            allowed = inputs.with_columns(allow=self.option("allow")).frame["allow"].to_list()
            texts = pl.Series(map(refusals.without_sentences, texts, allowed), dtype=pl.String)
        words = refusals.refusing_words(texts)
        if self.also:
            also = inputs.with_columns(also=self.option("also")).frame["also"].to_list()
            words = words.fill_null(pl.Series(map(refusals.first_phrase, texts, also), dtype=pl.String))
        return inputs.with_columns(words=words).where(words.is_not_null()).each_row(_refusal, pl.col("words"))


def _refusal(text: str, words: str) -> Problem:
    start, end = refusals.sentence_with(text, words)
    return Problem(
        'refuses: "{}"', clipped(" ".join(text[start:end].split())), found=text[start:end], span=(start, end)
    )


class Repetition(ValueCheck):
    """No loop takes up more than this share of the text."""

    name = "repetition"

    max: RowNumber = 0.1

    @field_validator("max")
    @classmethod
    def _a_share(cls, most: Any) -> Any:
        if not isinstance(most, Column) and not 0 <= most < 1:
            raise ValueError("is a share of the text, from 0 to below 1")
        return most

    def examine(self, inputs: CheckInput) -> Result:
        most = self.option("max")
        unusable = PASSED
        if isinstance(self.max, Column):
            is_share = most.is_between(0, 1)
            unusable = inputs.require(is_share, "has no usable expected value: `max` is no share", unevaluable=True)
        suspects = inputs.where(loops.may_loop(inputs.frame["text"]) | (most < 0.1))
        return Result.first_of(unusable, suspects.each_row(_loop, most))


def _loop(text: str, most: float) -> Problem | None:
    loop = loops.longest_loop(text)
    if loop is None or (share := (loop.end - loop.start) / len(text)) <= most:
        return None
    unit = clipped(" ".join(loop.unit.split()) or "white space")
    template = 'is stuck in a loop: "{}" comes {} times, in {} of the text'
    return Problem(template, unit, loop.rounds, f"{share:.0%}", found=loop.unit, span=(loop.start, loop.end))


class Leak(ValueCheck):
    """The text shows nothing of its chat template, nor a long passage of the source."""

    name = "leak"

    source: RowText | None = None

    def columns(self, target: Target) -> list[str]:
        return super().columns(target) + (["messages"] if self.source == "system" else [])

    def examine(self, inputs: CheckInput) -> Result:
        markers = inputs.where(TEXT.str.contains(leaks.MARKER_HINT)).each_row(_marker)
        if self.source is None:
            return markers
        inputs = (
            _with_system_turns(inputs) if self.source == "system" else inputs.with_columns(source=self.option("source"))
        )
        source = pl.col("source")
        return Result.first_of(
            markers,
            inputs.require(source.is_not_null(), "has no conversation to take the system turns from", unevaluable=True),
            inputs.where(source.fill_null("") != "").each_row(_passage, source),
        )


def _with_system_turns(inputs: CheckInput) -> CheckInput:
    """As `source`: empty where the conversation has no system turn, and null where there is no conversation."""
    asked, turns = inputs.rows.earlier_turns(inputs.frame["row"].unique(maintain_order=True))
    system = turns.filter(pl.col("role") == "system").group_by("owner").agg(source=TEXT.str.join("\n"))
    sources = asked.join(system, on="owner", how="left").select("row", pl.col("source").fill_null(""))
    return replace(inputs, frame=inputs.frame.join(sources, on="row", how="left", maintain_order="left"))


def _marker(text: str) -> Problem | None:
    marker = leaks.first_marker(re.sub(spans.CODE, lambda code: " " * len(code[0]), text))
    if marker is None:
        return None
    noun, (start, end) = marker
    return Problem(
        f'has {noun}, "{{}}", at character {{}}', text[start:end], start + 1, found=text[start:end], span=(start, end)
    )


def _passage(text: str, source: str) -> Problem | None:
    span = leaks.copied_passage(text, source)
    if span is None:
        return None
    passage = text[span[0] : span[1]]
    shown = clipped(" ".join(passage.split()))
    return Problem('repeats {} characters of the source: "{}"', len(passage), shown, found=passage, span=span)
