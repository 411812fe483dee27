"""`equals`, `one_of` and `range`: a value against expected ones."""

from typing import TYPE_CHECKING, Annotated, Any, Self

import polars as pl
from pydantic import model_validator

from evalbatch.checks.base.check import ReadAs
from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import clipped, described, differing, shown
from evalbatch.checks.base.result import Problem, Result
from evalbatch.checks.base.value_check import ValueCheck, refuse_impossible_limits
from evalbatch.options import NOT_EMPTY, OR_COLUMN, Column, PerRow, RowNumber, RowValue
from evalbatch.values import exact, unicode
from evalbatch.values.column import KIND, TEXT, Kind, Values, is_padded
from evalbatch.values.decode import Decoded, elements
from evalbatch.values.difference import Comparer
from evalbatch.values.native import EXACT_IN_A_DOUBLE
from evalbatch.values.paths import spell_place
from evalbatch.values.series import all_rows, masked, patched


class _Comparison(ValueCheck):
    """A whole reply is text with no type of its own, like a CSV cell: it is read as what it is compared with."""

    accepts = None

    ignore_case: bool = False
    trim: bool = False

    def value_columns(self, values: Values) -> dict[str, pl.Series]:
        return {"text": values.text, "cell_kind": masked(values.kind, values.is_kind(Kind.CELL))}

    def _comparable_text(self, texts: pl.Series) -> pl.Series:
        texts = texts.str.strip_chars() if self.trim else texts
        return unicode.folded(texts) if self.ignore_case else unicode.normal(texts)

    def compare(self, found: pl.DataFrame, expected: Values, is_reply: bool, padded: bool = False) -> pl.DataFrame:
        """For each pair, whether they are `equal`, and whether they are `comparable` at all."""
        values = _typed_to_match(found, expected, is_reply)
        if expected.has_cells:  # which are read as text only beside text
            rows = (~values.is_kind(Kind.STRING)).arg_true()
            expected = expected.patched(rows, expected.gather(rows).cells_typed).cells_as_text
        same_kind = values.kind == expected.kind
        equal = same_kind & (values.text == expected.text)
        # Different spellings may still be one value.
        rows = (same_kind & ~equal).arg_true()
        equal = patched(equal, rows, self._equal_spelled_apart(values.gather(rows), expected.gather(rows), padded))
        return pl.DataFrame({"equal": equal, "comparable": same_kind | expected.is_kind(Kind.NULL)})

    def _equal_spelled_apart(self, left: Values, right: Values, padded: bool) -> pl.Series:
        texts = [self._comparable_text(side.text_of(Kind.STRING)) for side in (left, right)]
        equal = ((texts[0] == texts[1]) | (left.number == right.number)).fill_null(False)
        large = equal & (left.number.abs() >= EXACT_IN_A_DOUBLE).fill_null(False)
        rows = (large | left.is_kind(Kind.ARRAY, Kind.OBJECT)).arg_true()
        pairs = zip(left.gather(rows).to_python(), right.gather(rows).to_python(), strict=True)
        comparer = Comparer(self.ignore_case, self.trim, null_is_absent=padded)
        return patched(
            equal, rows, pl.Series([not comparer.first_difference(*pair) for pair in pairs], dtype=pl.Boolean)
        )

    def mismatches(self, inputs: CheckInput, result: pl.DataFrame, wanted: pl.Expr | str) -> Result:
        equal, comparable = result["equal"], result["comparable"]
        return Result.first_of(
            inputs.require(equal | comparable, "is {}, expected {}", described(), wanted, unevaluable=True, found=TEXT),
            inputs.require(equal | ~comparable, "is {}, expected {}", shown(), wanted, found=TEXT),
        )


def _typed_to_match(found: pl.DataFrame, expected: Values, is_reply: bool) -> Values:
    """The values found. A reply or a cell becomes the value that it spells, unless text is expected."""
    values = Values(found["kind"], found["text"])
    untyped = found["cell_kind"].is_not_null() | is_reply
    retype = untyped & ~expected.is_kind(Kind.STRING)
    if expected.has_cells:
        # Between two texts, `1.10` is not `1.1`; but TRUE is how a spreadsheet writes true.
        spelled_freely = expected.cells_typed.is_kind(Kind.BOOLEAN, Kind.ARRAY, Kind.OBJECT)
        retype &= ~expected.is_kind(Kind.CELL) | (spelled_freely & (values.text != expected.text))
    if not retype.any():
        return values
    rows = retype.arg_true()
    texts = values.text.gather(rows)
    typed = Decoded(texts).root if is_reply else Values(found["cell_kind"].gather(rows), texts).cells_typed
    parsed = typed.kind.is_not_null().arg_true()
    return values.patched(rows.gather(parsed), typed.gather(parsed))


def _shown_option(name: str) -> pl.Expr:
    return shown(pl.col(name).struct.field("$text"), pl.col(name).struct.field("$kind"))


class Equals(_Comparison):
    """Equal; objects and arrays deeply, whatever the key order."""

    name = "equals"

    value: RowValue

    def examine(self, inputs: CheckInput) -> Result:
        padded = False
        if isinstance(self.value, Column):
            expected, wanted = Values.of(inputs.frame["value"]), _shown_option("value")
            padded = is_padded(inputs.rows.as_read(self.value.name))
        else:
            expected, wanted = Values.repeated(self.value, inputs.frame.height), pl.lit(clipped(exact.dump(self.value)))
        outcome = self.compare(inputs.frame, expected, inputs.is_reply, padded)
        # Two long objects would look alike in a reason, so it names the place where they part.
        nested = ~outcome["equal"] & outcome["comparable"] & expected.cells_typed.is_kind(Kind.ARRAY, Kind.OBJECT)
        if not nested.any():
            return self.mismatches(inputs, outcome, wanted)
        inside = inputs.where(nested)
        pairs = zip(inside.frame["text"], expected.cells_typed.gather(nested.arg_true()).to_python(), strict=True)
        named = inside.with_problems([self._place_that_differs(*pair, padded) for pair in pairs])
        return Result.first_of(named, self.mismatches(inputs, outcome, wanted))

    def _place_that_differs(self, text: str, expected: Any, padded: bool) -> Problem | None:
        comparer = Comparer(self.ignore_case, self.trim, null_is_absent=padded)
        difference = comparer.first_difference(exact.parse_or(text, text), expected)
        if difference is None or not difference.place:
            return None
        place = spell_place(difference.place)
        field = place if place.startswith("[") else f".{place}"
        return Problem("differs at {}: it is {}, expected {}", place, *differing(difference), found=text, field=field)


if TYPE_CHECKING:
    RowValues = list[Any] | Column
else:
    RowValues = Annotated[list[Any], NOT_EMPTY, OR_COLUMN, PerRow.ANY]


class OneOf(_Comparison):
    """Equal to one of the values."""

    name = "one_of"

    values: RowValues

    def examine(self, inputs: CheckInput) -> Result:
        frame = inputs.frame
        if isinstance(self.values, Column):
            return self.mismatches(inputs, self._among_row_values(inputs), "one of " + _shown_option("values"))
        # One lookup settles the choices that are text, however many they are.
        texts = [value for value in self.values if isinstance(value, str)]
        is_text = frame["kind"] == Kind.STRING
        listed = is_text & self._comparable_text(frame["text"]).is_in(
            self._comparable_text(pl.Series(texts, dtype=pl.String)).implode()
        )
        rest = inputs.where(~listed)
        result = pl.DataFrame({"equal": listed, "comparable": is_text & bool(texts)}).filter(~listed)
        for value in self.values:
            if not isinstance(value, str) and rest.frame.height:
                more = self.compare(rest.frame, Values.repeated(value, rest.frame.height), inputs.is_reply)
                result = pl.DataFrame([result[name] | more[name] for name in result.columns])
        return self.mismatches(rest, result, "one of " + clipped(", ".join(map(exact.dump, self.values))))

    def _among_row_values(self, inputs: CheckInput) -> pl.DataFrame:
        given = Values.of(inputs.frame["values"])
        places, choices = elements(given.cells_typed)
        single = (~given.cells_typed.is_kind(Kind.ARRAY)).arg_true()
        places, choices = pl.concat([places, single]), Values.concat([choices, given.gather(single)])
        pairs = self.compare(inputs.frame[places], choices, inputs.is_reply)
        everyone = all_rows(len(given))
        return pl.DataFrame({name: everyone.is_in(places.filter(pairs[name]).implode()) for name in pairs.columns})


class Range(ValueCheck):
    """A number within the limits, inclusive. A whole reply is read as a JSON number."""

    name = "range"
    reading = ReadAs.VALUE
    accepts = (Kind.NUMBER,)

    min: RowNumber | None = None
    max: RowNumber | None = None
    integer: bool = False

    @model_validator(mode="after")
    def _limits_can_be_met(self) -> Self:
        if self._limited() or not self.integer:
            refuse_impossible_limits(self.min, self.max)
        return self

    def _limited(self) -> list[str]:
        return [name for name in ("min", "max") if getattr(self, name) is not None]

    def value_columns(self, values: Values) -> dict[str, pl.Series]:
        return {"text": values.text, "number": values.number}

    def examine(self, inputs: CheckInput) -> Result:
        number = pl.col("number")
        holds = number == number.floor() if self.integer else number.is_not_null()
        for name in self._limited():
            limit = self.option(name) if isinstance(getattr(self, name), Column) else pl.lit(float(getattr(self, name)))
            holds &= number >= limit if name == "min" else number <= limit
        passed = inputs.frame.select(holds).to_series()
        # A double cannot tell large whole numbers from their neighbours.
        rows = (passed & (inputs.frame["number"].abs() >= EXACT_IN_A_DOUBLE)).arg_true()
        if len(rows):
            limits = inputs.frame[rows].with_columns(**{name: self.spelled(name) for name in self._limited()})
            passed = patched(passed, rows, pl.Series(map(self._exactly_within, limits.iter_rows(named=True))))
        wanted = pl.lit("a whole number" if self.integer else "a number")
        if self._limited():
            wanted += " " + self.limits().str.replace("^(at|exactly) ", "of $1 ")
        return inputs.require(passed, "is {}, expected {}", shown(TEXT, KIND), wanted, found=TEXT)

    def _exactly_within(self, row: dict[str, Any]) -> bool:
        number = exact.parse(row["text"])
        low, high = (exact.parse(row[name]) if name in self._limited() else number for name in ("min", "max"))
        return bool(low <= number <= high)
