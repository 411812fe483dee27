"""The types that suite options are declared with."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from evalbatch.errors import choices_hint
from evalbatch.expressions.row_sql import Derivation, RowSql
from evalbatch.text.prepare import STEPS, Capture, FirstCapture, Step
from evalbatch.values.paths import parse_path


def problem_at(location: tuple[str | int, ...], message: str) -> PydanticCustomError:
    """An error to report at a key below the one being validated."""
    return PydanticCustomError("located", "{message}", {"message": message, "location": location})


def refuse_unknown_keys(data: Any, known: list[str]) -> None:
    for key in data if isinstance(data, dict) else ():
        if key not in known:
            raise problem_at((key,), f"unknown key '{key}'. {choices_hint(str(key), known, 'keys here')}")


class Options(BaseModel):
    """A frozen block of the suite. Types are strict: YAML has already told `2` from `"2"`."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @classmethod
    def option_names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        refuse_unknown_keys(data, cls.option_names())
        return data


@dataclass(frozen=True)
class Column:
    """`{column: NAME}`: an option whose value is taken from each row."""

    name: str


class PerRow(Enum):
    """Marks an option that may be a `Column`, and says what the column must hold."""

    NUMBER = "a number"
    TEXT = "text that is not blank"
    PATTERN = "text that is not empty, and holds no backspace"
    TEXTS = "a JSON list of texts that are not blank"
    ANY = "a value"

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        def only(key: str, schema: dict[str, Any]) -> dict[str, Any]:
            return {"type": "object", "properties": {key: schema}, "required": [key], "additionalProperties": False}

        return {"anyOf": [handler(core_schema), only("column", {"type": "string"}), only("literal", {})]}


def _column_or_literal(value: Any, validate: Callable[[Any], Any]) -> Any:
    match value:
        case {"column": str(name)} if len(value) == 1:
            return Column(name)
        case {"literal": literal} if len(value) == 1:
            return validate(literal)
    _refuse_near_miss(value)
    return validate(value)


def _refuse_near_miss(value: Any) -> None:
    """An object that was meant as `{column: NAME}` would be compared as it stands, and fail or pass every row."""
    literal = "If you mean that very value, wrap it in {literal: ...}"
    for key, item in value.items() if isinstance(value, dict) else ():
        resembles = str(key).lower() in ("col", "column_name") or get_close_matches(
            str(key).lower(), ["column"], 1, 0.8
        )
        if key == "column" and isinstance(item, str):
            raise ValueError(f"{{column: ...}} takes no other key; options go beside it. {literal}")
        if resembles and (len(value) == 1 or (isinstance(item, str) and key != "col")):
            raise ValueError(f"did you mean {{column: NAME}}? {literal}")
    if _holds_a_column(value):
        raise ValueError(f"{{column: ...}} stands for a whole option, not for a part of one. {literal}")


def _holds_a_column(value: Any) -> bool:
    if isinstance(value, dict):
        is_column = list(value) == ["column"] and isinstance(value["column"], str)
        return is_column or any(map(_holds_a_column, value.values()))
    return isinstance(value, list) and any(map(_holds_a_column, value))


OR_COLUMN = WrapValidator(_column_or_literal)


def _number(value: Any) -> int | float:
    if type(value) not in (int, float) or value != value or abs(value) > 1.7e308:
        raise ValueError(f"expected a number, found {value!r}")
    return value  # type: ignore[no-any-return]


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is blank, and would match everything")
    return text


def _path(spelling: str) -> str:
    if not parse_path(spelling):
        raise ValueError("is empty")
    return spelling


def _sql(sql: Any, kind: type[RowSql] = RowSql) -> RowSql:
    if not isinstance(sql, str):
        raise ValueError(f"expected a SQL expression as text, found {sql!r}; put it in quotes")
    return kind(sql)


def _step(step: Any) -> Step:
    match step:
        case str() if step in STEPS:
            return step
        case {"capture": str(pattern)}:
            refuse_unknown_keys(step, ["capture", "which"])
            if (which := step.get("which", "last")) not in ("first", "last"):
                raise problem_at(("which",), f"expected first or last, found {which!r}")
            return FirstCapture(pattern) if which == "first" else Capture(pattern)
    raise ValueError(f"unknown value '{step}'. {choices_hint(str(step), [*STEPS, '{capture: PATTERN}'])}")


def suite_folder(info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "."))


def _beside_suite(path: Any, info: ValidationInfo) -> Path:
    if not isinstance(path, str | Path) or not str(path):
        raise ValueError(f"expected the path of a file, found {path!r}")
    return suite_folder(info) / Path(path).expanduser()


@dataclass(frozen=True)
class _OrOne:
    """Editors accept one item where a list is expected, as the loader does."""

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [handler(core_schema), handler(core_schema)["items"]]}


ONE_OR_MORE = (BeforeValidator(lambda value: [value] if isinstance(value, str) else value), _OrOne())
NOT_EMPTY = Field(min_length=1)

Number = Annotated[int | float, PlainValidator(_number), WithJsonSchema({"type": "number"})]
Count = Annotated[int, Field(ge=0, le=2**62)]
Share = Annotated[float, Field(ge=0, le=1)]
Phrase = Annotated[str, AfterValidator(_not_blank)]
NameList = Annotated[list[str], *ONE_OR_MORE]
JsonPath = Annotated[str, AfterValidator(_path)]
Sql = Annotated[RowSql, PlainValidator(lambda sql: _sql(sql)), WithJsonSchema({"type": "string"})]
DerivedSql = Annotated[RowSql, PlainValidator(lambda sql: _sql(sql, Derivation)), WithJsonSchema({"type": "string"})]
FilePath = Annotated[Path, PlainValidator(_beside_suite), WithJsonSchema({"type": "string"})]
_CAPTURE = {
    "type": "object",
    "properties": {"capture": {"type": "string"}, "which": {"enum": ["first", "last"]}},
    "required": ["capture"],
}
_Step = Annotated[Step, PlainValidator(_step), WithJsonSchema({"anyOf": [{"enum": list(STEPS)}, _CAPTURE]})]
Steps = Annotated[list[_Step], BeforeValidator(lambda steps: steps if isinstance(steps, list) else [steps]), _OrOne()]

if TYPE_CHECKING:
    RowNumber: TypeAlias = int | float | Column
    RowCount: TypeAlias = int | Column
    RowText: TypeAlias = str | Column
    RowTexts: TypeAlias = list[str] | Column
    RowList: TypeAlias = list[str] | Column
    RowValue: TypeAlias = Any
else:
    RowNumber = Annotated[Number, OR_COLUMN, PerRow.NUMBER]
    RowCount = Annotated[Count, OR_COLUMN, PerRow.NUMBER]
    RowText = Annotated[Phrase, OR_COLUMN, PerRow.TEXT]
    RowTexts = Annotated[list[Phrase], NOT_EMPTY, *ONE_OR_MORE, OR_COLUMN, PerRow.TEXTS]
    RowList = Annotated[list[Phrase], *ONE_OR_MORE, OR_COLUMN, PerRow.TEXTS]  # may be empty
    RowValue = Annotated[Any, OR_COLUMN, PerRow.ANY]
