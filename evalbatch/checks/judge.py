"""`judge`: a calibrated model answers a yes-or-no question. Scoring only marks the rows to ask about."""

import re
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

import polars as pl
from pydantic import Field, field_validator, model_validator

from evalbatch.checks.base import Faults, Rows, Target, first_faults
from evalbatch.checks.options import NOT_EMPTY, Count, FilePath, Names, Options, Phrase
from evalbatch.checks.subject import Subject, ValueCheck
from evalbatch.values import duck
from evalbatch.values.column import TEXT, json_objects

# The reason of a row that waits for the judge is this, followed by what to show it: JSON of the context and `reply`.
AWAITS_JUDGE = "\x00awaits the judge:"


class Model(Options):
    """A model behind an OpenAI-compatible endpoint."""

    name: Annotated[str, NOT_EMPTY]
    base_url: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    max_tokens: Annotated[int, Field(gt=0)] | None = None
    max_completion_tokens: Annotated[int, Field(gt=0)] | None = None
    temperature: Annotated[float, Field(ge=0)] | None = None

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "http://default")
        if parts.username or parts.password or parts.query:
            raise ValueError(
                "must hold no credentials or query, since the suite is stored with each run; use `api_key_env`"
            )
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("expected a URL such as http://localhost:8080/v1")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name) or re.search(r"(?=[^_]*[a-z])(?=[^_]*\d)[^_]{24}", name):
            raise ValueError("takes the name of an environment variable, not the key itself")
        return name

    @model_validator(mode="after")
    def _one_token_limit(self) -> Self:
        if self.max_tokens and self.max_completion_tokens:
            raise ValueError("set `max_tokens` or `max_completion_tokens`, whichever the server takes, and not both")
        return self


class Judge(ValueCheck):
    """A calibrated model answers yes."""

    name = "judge"
    is_code = False

    rubric: Phrase
    model: Model
    labels: FilePath
    calibration: FilePath
    context: Names = Field(default_factory=list)
    sample: Annotated[float, Field(gt=0, le=1)] = 1.0
    max_calls: Count = 1000
    timeout: Annotated[float, Field(gt=0)] = 120
    concurrency: Annotated[int, Field(gt=0)] = 4

    @field_validator("field")
    @classmethod
    def _one_text(cls, field: str | None) -> str | None:
        if field and "[*]" in field:
            raise ValueError("a judge reads one text a row, so its field cannot have [*]")
        return field

    @field_validator("context")
    @classmethod
    def _fits_the_sheet(cls, context: list[str]) -> list[str]:
        if taken := {"id", "reply", "label_a", "label_b"}.intersection(context):
            raise ValueError(f"cannot list '{taken.pop()}', which the labelling sheet has already")
        return context

    def columns(self, target: Target) -> list[str]:
        return [*super().columns(target), *self.context]

    def files(self) -> list[Path]:
        return [self.labels, self.calibration]

    def applies(self, rows: Rows) -> pl.Series | None:
        if self.sample == 1:
            return None
        # MD5, unlike the engines' own hashes, picks the same rows in every version.
        ids = rows.column("id").text.to_frame("id")
        return duck.select(ids, f"md5_number_lower(id) < {int(self.sample * 2**64)}::hugeint").to_series()

    def faults(self, rows: Rows, inherited: Target, active: pl.Series) -> Faults:
        faults = super().faults(rows, inherited, active)
        waiting = faults.filter(~pl.col("blind"))
        context = {name: rows.column(name).without_nulls().text.gather(waiting["row"]) for name in self.context}
        item = json_objects(pl.DataFrame({**context, "reply": waiting["reason"]}))
        return first_faults(faults.filter("blind"), waiting.with_columns(reason=AWAITS_JUDGE + item))

    def examine(self, subject: Subject) -> Faults:
        has_text = TEXT.str.contains(r"\S")
        waiting = subject.frame.filter(has_text).select("row", reason=TEXT, blind=False)
        return first_faults(subject.faults(has_text, "is empty", blind=True), waiting)
