"""`json`: the reply parses, or has a field, of a given type."""

from typing import Literal

import polars as pl

from evalbatch.checks.base.check import ReadAs, Rows, Target
from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import described
from evalbatch.checks.base.result import PASSED, Result
from evalbatch.checks.base.value_check import ValueCheck
from evalbatch.values.column import KIND, KIND_NAMES, TEXT, Kind

_KINDS = {
    "object": Kind.OBJECT,
    "array": Kind.ARRAY,
    "string": Kind.STRING,
    "number": Kind.NUMBER,
    "integer": Kind.NUMBER,
    "boolean": Kind.BOOLEAN,
    "null": Kind.NULL,
}


class Json(ValueCheck):
    """It parses, as that type if given. With `field`: the field is present, with that type."""

    name = "json"
    reading = ReadAs.DOCUMENT
    accepts = None

    type: Literal["object", "array", "string", "number", "integer", "boolean", "null"] | None = None

    def evaluate(self, rows: Rows, target: Target, active: pl.Series) -> Result:
        result = super().evaluate(rows, target, active)
        if target.field or "type" in self.model_fields_set or result.failures.is_empty():
            return result
        # Whether text parses is this check's very question, so only a row with no text is unevaluable.
        no_text = rows.look_up(target, ReadAs.TEXT).missing_reason.is_not_null()
        return result.with_details(unevaluable=no_text.gather(result.failures["row"]))

    def examine(self, inputs: CheckInput) -> Result:
        if self.type is None and "type" not in self.model_fields_set:
            return PASSED
        kind = _KINDS[self.type or "null"]  # YAML reads a bare `null` as no value
        holds, wanted = KIND.eq(kind), KIND_NAMES[kind]
        if self.type == "integer":
            number = TEXT.cast(pl.Float64, strict=False)
            holds, wanted = holds & (number == number.floor()), "a whole number"
        return inputs.require(holds, "is {}, expected {}", described(), wanted, found=TEXT)
