"""Options that take their value from the row, as columns of the type that the option needs."""

import polars as pl

from evalbatch.checks.base.quoting import shown
from evalbatch.checks.base.result import Result
from evalbatch.options import Column, PerRow
from evalbatch.values.column import KIND, TEXT, Kind, Values
from evalbatch.values.decode import elements
from evalbatch.values.series import masked

_MEANT_AS_A_LIST = r"""(?s)^\s*\[(?:\s*['"‘“]|.*,)"""


def no_usable_option(given: Values, rows: pl.Series, column: Column, holds: PerRow) -> Result:
    def reason(value: pl.Expr) -> pl.Expr:
        unusable = f"no usable expected value: {column.name} is " + value + f", and should be {holds.value}"
        is_null = KIND.fill_null(Kind.NULL) == Kind.NULL
        return pl.when(is_null).then(pl.lit(f"no expected value: {column.name} is null")).otherwise(unusable)

    failed = given.gather(rows).to_frame().with_columns(row=rows)
    return Result.failing(failed, reason(shown()), unevaluable=True, cause=reason(pl.lit("…")))


def option_columns(name: str, given: Values, holds: PerRow) -> dict[str, pl.Series]:
    """The option's column for `examine`, which is null where a row's value is of no use."""
    if holds is PerRow.NUMBER:
        return {name: given.cells_typed.number, f"{name}_text": given.cells_typed.as_key()}
    if holds in (PerRow.TEXT, PerRow.PATTERN):
        text = masked(given.as_key(), given.is_kind(Kind.STRING, Kind.CELL, Kind.NUMBER))
        # A pattern holds a backspace where JSON's "\b" was meant as a word's edge.
        usable = r"\S" if holds is PerRow.TEXT else r"^[^\x08]+$"
        return {name: masked(text, text.str.contains(usable).fill_null(False))}
    return {name: _text_lists(given) if holds is PerRow.TEXTS else given.pack()}


def _text_lists(given: Values) -> pl.Series:
    """Each value as a list of texts; null if it holds anything else, or a blank that would match everything."""
    typed = given.cells_typed
    # A cell such as ['a', 'b'] was meant as a list, and must not pass for one long phrase.
    broken_list = given.is_kind(Kind.CELL) & given.text.str.contains(_MEANT_AS_A_LIST).fill_null(False)
    single = given.is_kind(Kind.STRING, Kind.CELL, Kind.NUMBER) & ~typed.is_kind(Kind.ARRAY) & ~broken_list
    owners, items = elements(typed)
    texts = pl.concat(
        [
            pl.DataFrame({"row": owners, "text": masked(items.as_key(), items.is_kind(Kind.STRING, Kind.NUMBER))}),
            given.as_key().to_frame("text").with_row_index("row").filter(single),
        ]
    )
    lists = texts.group_by("row").agg("text", usable=TEXT.str.contains(r"\S").fill_null(False).all())
    everyone = pl.DataFrame({"listed": single | typed.is_kind(Kind.ARRAY)}).with_row_index("row")
    joined = everyone.join(lists, on="row", how="left", maintain_order="left")
    usable = pl.col("listed") & pl.col("usable").fill_null(True)
    return joined.select(pl.when(usable).then(TEXT.fill_null(pl.lit([], pl.List(pl.String))))).to_series()
