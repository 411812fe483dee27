"""`pii`: personal data and secrets. A failure gives the kind and the place, never the value."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from pydantic import Field, field_validator

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.result import Problem, Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.options import NOT_EMPTY, ONE_OR_MORE, OR_COLUMN, Column, PerRow, RowList
from evalbatch.text.personal import KINDS, may_hold, personal_spans
from evalbatch.text.phones import known_regions

PiiKind = Literal["email", "phone", "card", "iban", "secret"]
if TYPE_CHECKING:
    RowKinds = list[str] | Column
else:
    RowKinds = Annotated[list[PiiKind], NOT_EMPTY, *ONE_OR_MORE, OR_COLUMN, PerRow.TEXTS]

_NOUNS = {
    "email": "an email address",
    "card": "a card number",
    "iban": "an IBAN",
    "phone": "a phone number",
    "secret": "a secret key",
}


class Pii(ValueCheck):
    """None of these kinds of personal data occurs."""

    name = "pii"

    kinds: RowKinds = Field(default_factory=lambda: list(get_args(PiiKind)))
    regions: RowList | None = None

    @field_validator("regions")
    @classmethod
    def _known_regions(cls, regions: Any) -> Any:
        if isinstance(regions, list) and (unknown := _unknown_region(regions)):
            raise ValueError(f"'{unknown}' is not a country's ISO 3166 code, such as US, GB or FR")
        return regions

    def examine(self, inputs: CheckInput) -> Result:
        if not isinstance(self.kinds, Column) and not isinstance(self.regions, Column):
            inputs = inputs.where(may_hold(inputs.frame["text"], self.kinds))
        return inputs.each_row(_first_found, self.option("kinds"), self.option("regions"))


def _unknown_region(regions: list[str]) -> str | None:
    return next((region for region in regions if region.upper() not in known_regions()), None)


def _first_found(text: str, kinds: list[str], regions: list[str] | None) -> Problem | None:
    if set(kinds) - set(KINDS):
        return Problem(f"has no usable expected value: the kinds are {', '.join(KINDS)}", unevaluable=True)
    if _unknown_region(regions or []):
        return Problem("has no usable expected value: regions are ISO 3166 codes, such as US", unevaluable=True)
    for start, end, kind in personal_spans(text, kinds, regions or ()):
        return Problem(f"has {_NOUNS[kind]} ({kind}) at character {{}}", start + 1, span=(start, end))
    return None
