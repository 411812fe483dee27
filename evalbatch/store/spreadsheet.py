"""CSV that a spreadsheet opens as text, never as formulas."""

import re

import polars as pl

from evalbatch.values.column import Values

# A spreadsheet runs a cell that starts so. Apostrophes before it count too, so that guarding can be undone.
_FORMULA = r"'*[=+\-@\t\r]"


def _guard_formulas(texts: pl.Series) -> pl.Series:
    return texts.str.replace(f"^{_FORMULA}", "'$0")


def unguard_formula(text: str) -> str:
    return text[1:] if re.match(f"'{_FORMULA}", text) else text


def csv_text(frame: pl.DataFrame, header: bool = True, escape: bool = True) -> str:
    guarded = _guard_formulas if escape else pl.Series.clone

    def cells(series: pl.Series) -> pl.Series:
        if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
            return series
        return guarded(Values.of(series).text)

    names = guarded(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame([cells(series).alias(name) for series, name in zip(frame, names, strict=True)]).write_csv(
        include_header=header
    )
