"""`spelling`: no spelling or giveaway term of the other variety of English."""

import re
from functools import cache
from typing import Literal

import polars as pl

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.result import Problem, Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.options import RowList
from evalbatch.text import spans
from evalbatch.text.escapes import unescaped
from evalbatch.text.phrase_search import locate
from evalbatch.text.scripts import INVISIBLE
from evalbatch.text.spelling_words import foreign_words
from evalbatch.values import unicode
from evalbatch.values.column import TEXT, Values
from evalbatch.words import first_few

_NOT_PROSE = "|".join(
    [
        *(spans.CODE, spans.URL, spans.LINK_TARGET, spans.EMAIL),
        r"[a-z0-9.-]+\.(?:com|org|net|io|gov|edu|co\.uk)(?-u:\b)[^\s)]*|[a-z]+://[^\s<>)\]]*",  # other addresses
        r"""<[a-z][a-z0-9]*\s[^<>]*=[^<>]*>""",  # HTML attributes
        r"[a-z0-9]+(?:_[a-z0-9]+)+",  # names in code, such as text_color
    ]
)


def _words(text: pl.Expr) -> pl.Expr:
    """Every word with a space on either side, so that a literal search finds whole words."""
    return " " + text.str.replace_all(r"[\W_]{2,}|[\W_--[ ]]", " ").str.strip_chars() + " "


def _visible(values: Values) -> pl.Series:
    return unicode.caseless(unescaped(values.text).str.replace_all(f"[{INVISIBLE}]", ""))


def _place(text: str, word: str, allowed: list[str]) -> tuple[int, int] | None:
    """Where a flagged word first stands, outside code and the allowed phrases."""
    spared = [r"\W+".join(map(re.escape, phrase.split())) for phrase in allowed if word in phrase]
    skipped = re.compile("|".join([spans.CODE, spans.URL, *(rf"\b{each}\b" for each in spared)]), re.I)
    return locate(skipped.sub(lambda match: " " * len(match[0]), text), word.strip(), False, whole_word=True)


@cache
def _padded(variety: str) -> dict[str, str]:
    return {f" {word} ": own for word, own in foreign_words(variety).items()}


class Spelling(ValueCheck):
    """No spelling or plain giveaway term of the other variety, outside code and URLs."""

    name = "spelling"

    variety: Literal["british", "american"]
    allow: RowList | None = None
    also: RowList | None = None

    def value_columns(self, values: Values) -> dict[str, pl.Series]:
        return {"text": values.shared(_visible), "written": values.text}

    def _listed(self, name: str) -> pl.Expr:
        folded = pl.element().map_batches(unicode.folded, pl.String, is_elementwise=True)
        return self.option(name).cast(pl.List(pl.String)).list.eval(_words(folded))

    def examine(self, inputs: CheckInput) -> Result:
        foreign = _padded(self.variety)
        inputs = inputs.with_columns(text=_words(TEXT.str.to_lowercase().str.replace_all(_NOT_PROSE, " x ")))
        inputs = inputs.with_columns(found=TEXT.str.extract_many(list(foreign), overlapping=True))
        if self.also is None:
            inputs = inputs.where(pl.col("found").list.len() > 0)

        def problem(
            words: str, written: str, found: list[str], allowed: list[str] | None, also: list[str] | None
        ) -> Problem | None:
            for phrase in allowed or ():
                while phrase.strip() and phrase in words:
                    words = words.replace(phrase, " · ")
            flagged = [word for word in dict.fromkeys([*found, *(also or ())]) if word.strip() and word in words]
            named = [
                f'"{word.strip()}"' + (f" ({self.variety.capitalize()}: {foreign[word]})" if word in foreign else "")
                for word in flagged
            ]
            if not named:
                return None
            span = _place(written, flagged[0], allowed or [])
            return Problem("has {}", first_few(named, 3), found=flagged[0].strip(), span=span)

        return inputs.each_row(problem, pl.col("written"), pl.col("found"), self._listed("allow"), self._listed("also"))
