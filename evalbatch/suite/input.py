"""The `input` and `expectations` blocks."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field

from evalbatch.options import NOT_EMPTY, ONE_OR_MORE, JsonPath, NameList, Options, Sql
from evalbatch.sources.calls.log_format import LogFormat
from evalbatch.sources.files.input_file import checked_file_type
from evalbatch.sources.formats import FORMATS

if TYPE_CHECKING:
    Format = str
else:
    Format = Literal[("table", *FORMATS)]

# On each row, the first of these paths that has a value gives it.
Alternatives = Annotated[list[JsonPath], NOT_EMPTY, *ONE_OR_MORE]


class Input(Options):
    """Where the replies are, and how to read them."""

    path: NameList = Field(default_factory=list)
    format: Format = "table"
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

    @property
    def log_format(self) -> LogFormat | None:
        """None for a plain table."""
        return FORMATS.get(self.format)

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
