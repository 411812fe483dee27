"""The suite's blocks beside its rules."""

import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from evalbatch.checks.endpoint import Model
from evalbatch.checks.options import NOT_EMPTY, Count, FilePath, JsonPath, Names, Options, Share, Sql, problem_at

Format = Literal[
    "table",
    "openai",
    "anthropic",
    "messages",
    "gemini",
    "bedrock",
    "langfuse",
    "langsmith",
    "litellm",
    "otel",
    "phoenix",
]


class Input(Options):
    """Where the replies are, and how to read them."""

    path: Names = Field(default_factory=list)
    format: Format = "table"
    id: JsonPath | None = None
    reply: JsonPath | None = None
    case: JsonPath | None = None
    columns: dict[str, JsonPath] = Field(default_factory=dict)
    keep: Names | None = None
    filter: Sql | None = None

    @property
    def reply_path(self) -> str:
        return self.reply or "reply"


class ExpectationsFile(Options):
    """Expected values, a record for each case."""

    path: Annotated[Names, NOT_EMPTY]
    key: str | None = None
    missing: Literal["fail", "ignore"] = "fail"


LIMITS = ("min_pass_rate", "max_failures", "min_rows", "max_drop")


class Gate(Options):
    """A limit that decides the exit code."""

    rule: str | None = None
    by: str | None = None
    skip_below: Count | None = None
    level: Literal["fail", "warn"] = "fail"
    min_pass_rate: Share | None = None
    max_failures: Count | None = None
    min_rows: Count | None = None
    max_drop: Share | None = None
    significant: bool = False

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if all(getattr(self, limit) is None for limit in LIMITS):
            raise ValueError(f"a gate needs a limit: {', '.join(LIMITS)}")
        if self.significant and self.max_drop is None:
            raise problem_at(("significant",), "goes only with `max_drop`")
        if self.skip_below is not None and self.by is None:
            raise problem_at(("skip_below",), "goes only with `by`")
        return self


class Generate(Options):
    """How to collect replies: from a command, or from a model."""

    cases: Annotated[Names, NOT_EMPTY]
    runs: Annotated[int, Field(gt=0)] = 3
    command: Annotated[list[str], NOT_EMPTY] | None = None
    send: Names = Field(default_factory=list)
    model: Model | None = None
    system: str | None = None
    prompt: str | None = None
    timeout: Annotated[float, Field(gt=0)] = 120
    concurrency: Annotated[int, Field(gt=0)] = 4

    @field_validator("command", mode="before")
    @classmethod
    def _as_words(cls, command: Any) -> Any:
        if isinstance(command, str):
            raise ValueError(f"is run without a shell, so write it as a list: [{', '.join(shlex.split(command))}]")
        return (
            [str(word) if type(word) in (int, float) else word for word in command]
            if isinstance(command, list)
            else command
        )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.command is None) == (self.model is None):
            raise ValueError("needs either `command` or `model`")
        if self.model and not self.prompt:
            raise ValueError('needs a `prompt` for the model, such as "Sort this message: {message}"')
        if self.command and (self.prompt or self.system):
            raise ValueError("`prompt` and `system` go with `model`, not with `command`")
        return self


class ScorecardFile(Options):
    """Where the scorecard is committed, and the files whose change makes it stale."""

    path: FilePath = Field(default="scores.yaml", validate_default=True)
    watch: Names = Field(default_factory=list)


class Corrector(Options):
    """A pipeline step that repairs output. Its column holds a list of {section, status}."""

    name: str
    column: str
