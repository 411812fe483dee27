"""The `input` and `expectations` blocks."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo, WithJsonSchema, model_validator

from evalbatch import extensions
from evalbatch.checks.base.user_code import load_function
from evalbatch.errors import choices_hint
from evalbatch.logs.formats import FORMATS
from evalbatch.logs.formats.transcripts import format_of_function
from evalbatch.logs.log_format import LogFormat
from evalbatch.options import NOT_EMPTY, ONE_OR_MORE, JsonPath, NameList, Options, Sql, problem_at
from evalbatch.sources.files.input_file import checked_file_type
from evalbatch.text.matches import regex_problem
from evalbatch.values.turns import Role

_BUILT_IN = ["table", *FORMATS]


class FormatName(str):
    """The value of `input.format`. A format that is a function carries it, and the file that it came from."""

    function: Callable[..., Any] | None = None
    file: Path | None = None


def _format(given: Any, info: ValidationInfo) -> FormatName:
    added = extensions.by_name(extensions.FORMATS, _BUILT_IN)
    if callable(given) or ":" in str(given):
        function = load_function(given, info)
        name = FormatName(function.name if function.name not in _BUILT_IN else f"{function.name}()")
        name.function, name.file = function.call, function.file
    elif (name := FormatName(given)) in added:
        name.function = extensions.load(added[name])
    elif name not in _BUILT_IN:
        hint = choices_hint(name, [*_BUILT_IN, *added])
        raise ValueError(f"unknown value '{given}'. {hint} A function of your own is written module:name")
    return name


def _regex(pattern: str) -> str:
    if problem := regex_problem(pattern):
        raise ValueError(f"is not a valid regex: {problem}")
    return pattern


_FORMAT_SCHEMA = {"anyOf": [{"enum": _BUILT_IN}, {"type": "string"}]}
Format = Annotated[FormatName, PlainValidator(_format), WithJsonSchema(_FORMAT_SCHEMA)]
# On each row, the first of these paths that has a value gives it.
Alternatives = Annotated[list[JsonPath], NOT_EMPTY, *ONE_OR_MORE]


class Input(Options):
    """Where the replies are, and how to read them."""

    path: NameList = Field(default_factory=list)
    format: Format = Field(default_factory=lambda: FormatName("table"))
    id: JsonPath | None = None
    reply: Alternatives | None = None
    case: JsonPath | None = None
    columns: dict[str, Alternatives] = Field(default_factory=dict)
    optional: NameList = Field(default_factory=list)
    keep: NameList | None = None
    filter: Sql | None = None
    messages: JsonPath | None = None
    records: JsonPath | None = None
    file_type: Annotated[str, AfterValidator(checked_file_type)] | None = None
    unique: NameList | None = None
    group_by: JsonPath | None = None
    roles: dict[str, Role] = Field(default_factory=dict)
    tool_error: Annotated[str, NOT_EMPTY, AfterValidator(_regex)] | None = None

    @model_validator(mode="after")
    def _reads_a_log(self) -> Self:
        for name in ("group_by", "roles", "tool_error"):
            if getattr(self, name) and self.format == "table":
                raise problem_at((name,), "needs a log format. For a table of turns, set `input.format: messages`")
        if self.group_by and self.reply:
            raise problem_at(("reply",), "a group's reply is that of its last model call. Remove `reply` or `group_by`")
        return self

    @property
    def log_format(self) -> LogFormat | None:
        """None for a plain table."""
        function = self.format.function
        return format_of_function(self.format, function) if function else FORMATS.get(self.format)

    @property
    def joins_records(self) -> bool:
        """Whether several records may make one row."""
        return bool(self.group_by or (self.log_format and self.log_format.has_spans))

    @property
    def records_path(self) -> str | None:
        return self.records or (self.log_format.records if self.log_format else None)

    @property
    def unique_columns(self) -> list[str]:
        return list(self.log_format.unique) if self.unique is None and self.log_format else self.unique or []

    @property
    def reply_paths(self) -> list[str]:
        return self.reply or ["reply"]

    @property
    def column_paths(self) -> list[str]:
        return [path for paths in self.columns.values() for path in paths]


class ExpectationsFile(Options):
    """Expected values, a record for each case."""

    path: Annotated[NameList, NOT_EMPTY]
    key: str | None = None
    missing: Literal["fail", "ignore"] = "fail"
