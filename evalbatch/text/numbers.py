"""The numbers in a text, each taken whole, in any digits and grouping."""

import re
from functools import lru_cache

import polars as pl

from evalbatch.text import spans
from evalbatch.text.matches import matches
from evalbatch.text.number_values import IN_WORDS, SCALES, values_of
from evalbatch.text.scripts import INVISIBLE, TOUCHING
from evalbatch.values.series import repeated

_CURRENCY = r"\\?[$€£¥₹]"
_SIGN = r"(?:[-‐‑‒−–－]|(?i-u:negative) |[负負]|マイナス)"
_SPACE = r"[ \u00a0\u2009\u202f]"
_RUN = rf"\d(?:[{INVISIBLE}]*\d)*"
_POINT = rf"[{INVISIBLE}]*(?:[.,．٫٬]|\{{[.,]\}}|,\\!\s?)[{INVISIBLE}]*"
_GROUP_GAP = rf"(?:{_SPACE}|['’_，]|\\[,; ])"
_DIGITS = rf"\.?{_RUN}(?:{_POINT}{_RUN}|{_GROUP_GAP}\d{{3,}})*"
_BRACED = r"\{(?:[^{}]|\{[^{}]*\})*\}"
_POWER = rf"(?:\^(?:{_BRACED}|\([^()]*\)|[-−+]?[\d.]*\d|[a-z])|[⁻⁰¹²³⁴-⁹]+)"
_TERM = rf"{_DIGITS}(?:[eE][-−+]?\d+|{_SPACE}*(?:\\times|\\cdot|[×x*·]){_SPACE}*10{_POWER}|{_POWER}|\*\*\d+)?"
_FRACTION = rf"(?:\\[dt]?frac\s*(?:{_BRACED}|\d)\s*(?:{_BRACED}|\d)|[¼-¾⅐-⅞])"
_SCALE_SIGNS = "".join(scale for scale in SCALES if len(scale) == 1 and not scale.isascii())
_SCALE_WORDS = "|".join(scale + r"s?(?-u:\b)" * scale[-1].isascii() for scale in SCALES if len(scale) > 2)
_SCALE = rf"(?:(?:{_SPACE}|-)?(?i:{_SCALE_WORDS})|(?:k| ?bn)(?-u:\b))"
# A measure, such as 千克 for kilograms, is no scale.
_MEASURE = "千[克米瓦卡焦]|百分"
# Before a plural, a capital is a scale. Elsewhere 300K may be a temperature, and 2B a seat.
_COUNTED = rf"{_DIGITS}[KMBT] (?:[a-z]{{3,}}s|people)(?-u:\b)"
_EXACT_TIME = r"\d\d:\d\d:\d\d(?:\.\d+)?(?: ?[+-]\d{4})?"
_TIME = rf"(?:{_EXACT_TIME}(?:[+-]\d\d:\d\d)?|\d\d:\d\d)"
_DATE = (
    rf"\d{{4}}-\d\d?-\d\d?(?:[T ]{_TIME})?|\d\d?-(?:\d\d?-\d{{4}}|[A-Za-z]{{3}}-\d\d(?:\d\d)?)(?-u:\b)"
    r"|(?:\d{4}年)?\d\d?月\d\d?日"
)
_SCALED = rf"{_DIGITS}{_SPACE}?[{_SCALE_SIGNS}]+"
_AMOUNT = "".join(
    [
        rf"(?:{_SIGN}?(?:{_CURRENCY}{_SIGN}?)?(?:",
        rf"(?:\d+{_SPACE}?)?{_FRACTION}",
        rf"|{_DATE}|{_EXACT_TIME}|\d+(?::\d+)+",  # a date, a time or a ratio
        rf"|{_COUNTED}",
        rf"|\d+{_SPACE}\d+[/⁄]\d+",
        rf"|{_DIGITS}(?:{_MEASURE})|{_SCALED}(?: ?{_SCALED})*(?:{_DIGITS})?",
        rf"|{_TERM}(?:{_SPACE}?[/⁄／]{_SPACE}?{_TERM})*{_SCALE}*",
        "))",
    ]
)
# In money, a letter is always a scale.
NUMBER = rf"(?:{_SIGN}?{_CURRENCY}{_DIGITS}(?:[KMBTmb]|[mt]n)(?-u:\b)|{_AMOUNT})"
_CONTEXT = 32  # characters

_WRITTEN, _BEFORE, _AFTER = pl.col("written"), pl.col("before"), pl.col("after")
_LETTER = rf"[\p{{L}}\p{{M}}--{TOUCHING}\p{{Arabic}}]"
# Written just as its only value is.
_PLAIN = r"^(?:0|-?[1-9][0-9]{0,30}|-?(?:0|[1-9][0-9]{0,30})\.[0-9]?[1-9])$"
_MOMENT = rf"^(?:{_DATE}|{_EXACT_TIME}|\d+(?::\d+)+)$"


def numbers_in(texts: pl.Series, words_too: bool = False) -> pl.DataFrame:
    """A row for each number in each text, in order.

    `row` is the text's place, `start` the count of characters before the number, and `written` the number
    as it stands. `values` lists what it may be worth (see `values_of`): `1,200` is 1200, or else 1.2.
    The list is empty for what has no one value, such as `12:30`, `1.2.3` or the 2 of `√2`.
    `before` and `after` are the few characters on either side, up to the next number.

    Digits in a URL, a citation or a list's numbering are no numbers. Those of CO2 or m^2 have `in_name` set.
    """
    found = matches(texts, f"{spans.URL}|{spans.ENTITY}|{spans.CITATION}|{NUMBER}" + f"|{IN_WORDS}" * words_too)
    found = found.with_columns_seq(before=_BEFORE.str.tail(_CONTEXT), after=_AFTER.str.head(_CONTEXT))
    found = _without_labels(_without_false_signs(found))
    is_piece = _BEFORE.str.contains(r"(?:(?:sqrt|√|∛|\\log|\\ln)[ \[({]*|[\w)}]/|(?:π|\\pi|[)}]) / )$")
    is_piece |= _AFTER.str.contains(r"^(?: ?(?:π|√|\\pi|\\sqrt|sqrt|/ ?(?:[(π√\\]|sqrt))|\\overline|\)\^|<sup>$)")
    is_piece |= (_BEFORE == "{") & (pl.col("start") > 1)  # under a root, after its [3]
    # Nobody gives euros to three decimals, so 12.500 € is grouped.
    in_euros = _WRITTEN.str.contains(r"^-?\d{1,3}\.\d{3}$") & _AFTER.str.contains(r"^\s?(?:€|EUR|[Ee]uro)")
    found = found.select_seq(
        "row", "start", "written", "before", "after", "in_name", is_piece=is_piece, in_euros=in_euros
    )

    unusual = found["written"].filter(~found["written"].str.contains(f"{_PLAIN}|{_MOMENT}")).unique()
    readings = pl.DataFrame(
        [(key, *reading) for key, written in enumerate(unusual) for reading in _readings(written)],
        {"key": pl.UInt32, "offset": pl.Int64, "part": pl.String, "rest": pl.String, "values": pl.List(pl.String)},
        orient="row",
    )
    values = pl.coalesce("values", pl.concat_list("written"))
    values = pl.when("in_euros").then(values.list.reverse()).otherwise(values)
    # By a key, since one long match may be a list of many numbers, and must not be copied for each.
    found = found.join(unusual.to_frame().with_row_index("key"), on="written", how="left", maintain_order="left")
    found = found.with_columns_seq(written=pl.when(pl.col("key").is_null()).then("written"))
    return found.join(readings, on="key", how="left", maintain_order="left_right").select_seq(
        "row",
        "in_name",
        before=pl.when(pl.col("offset") > 1).then(pl.lit(" ")).otherwise(_BEFORE),
        after=pl.coalesce("rest", _AFTER),
        start=pl.col("start") + pl.col("offset").fill_null(0),
        written=pl.coalesce("part", "written"),
        values=pl.when(pl.col("is_piece") | _WRITTEN.str.contains(_MOMENT))
        .then(pl.lit([], pl.List(pl.String)))
        .otherwise(values),
    )


def _without_false_signs(found: pl.DataFrame) -> pl.DataFrame:
    """A hyphen that joins a word or a number is no minus, and a full stop after a word is no decimal point."""
    follows_number = (_BEFORE == "") & (pl.col("start") > 0)
    is_joined = follows_number | _BEFORE.str.contains(rf"(?:{_LETTER}|[%°])$")
    is_joined |= _BEFORE.is_in(list("\"”″'′")) & (pl.col("start") > 1)  # as in 5'3"-5'4"
    is_joined &= ~_BEFORE.str.contains(r"\\[a-z]+$")  # LaTeX, as in \approx-5
    false_minus = is_joined & _WRITTEN.str.head(1).is_in(list("-‐‑‒–－"))
    false_point = _WRITTEN.str.starts_with(".") & (follows_number | _BEFORE.str.contains(r"[\p{L}.)]$"))
    extra = (false_minus | false_point).cast(pl.Int64)
    return found.with_columns_seq(
        written=_WRITTEN.str.slice(extra),
        start=pl.col("start") + extra,
        before=_BEFORE + _WRITTEN.str.head(extra),
    )


def _without_labels(found: pl.DataFrame) -> pl.DataFrame:
    after_letter = _BEFORE.str.contains(f"{_LETTER}$") & _WRITTEN.str.contains(r"^\d")
    after_operator = _BEFORE.str.contains(r"^x$|\\[a-z]+$|sqrt$|(?-u:\b)(?:USD|EUR|GBP|INR|JPY|CHF|RMB|Rs|Rp|RM)$")
    is_index = _BEFORE.str.contains(r"(?:\^[{(]?|[\p{L}}]_\{?|<su[pb]>)$")
    # Brackets that open the text hold an answer, since a citation follows what it supports.
    is_reference = _WRITTEN.str.contains(f"^{spans.OPENING_BRACKET}") & (pl.col("start") > 0)
    is_reference |= _WRITTEN.str.contains(rf"^(?:{spans.URL}|[&(（]|{spans.OPENING_BRACKET}{spans.SOURCE_WORD})")
    found = found.with_columns_seq(in_name=(after_letter & ~after_operator) | is_index).filter(~is_reference)
    return found.filter(~_numbers_a_list(found))


def _numbers_a_list(found: pl.DataFrame) -> pl.Series:
    """A list has several items. They open their lines, or else count up from 1, as in "Do this: 1) wash, 2) dry"."""
    found = found.with_row_index("place")
    some = found.filter(_AFTER.str.contains(r"^[.)][*_]*[ \t]") & _WRITTEN.str.contains(r"^\d\d?(?:\.\d)?$"))
    if some.height < 2:
        return repeated(False, found.height)
    opens_text = pl.col("start") == _BEFORE.str.len_chars()
    line = pl.when(opens_text).then(_BEFORE).otherwise("." + _BEFORE) + _WRITTEN + ". "
    opening = some.filter(line.str.contains(f"{spans.LIST_NUMBER}$"))
    inside = some.filter(opens_text | _BEFORE.str.contains(r"(?:[.,:;!?]|and|or)\s\(?$"))
    counting = inside.filter(_WRITTEN.cast(pl.Int64, strict=False) == pl.col("row").cum_count().over("row"))
    items = pl.concat(each.filter(pl.col("row").is_duplicated()) for each in (opening, counting))
    return found["place"].is_in(items["place"].implode())


@lru_cache(maxsize=10_000)
def _readings(written: str) -> list[tuple[int, str, str | None, list[str]]]:
    """The numbers in one match, each with its offset, the rest of the match if there is any, and its values.

    Commas and spaces that group no digits separate numbers.
    """
    bare = re.sub(rf"^[\[【]|[\]】]$|(?:{_MEASURE})$|\^\{{\\circ\}}$|(?<=\d[KMBT]) [a-z]+$", "", written)
    offset = written.index(bare)
    if values := values_of(bare):
        return [(offset, bare, written[offset + len(bare) :] or None, values)]
    # Neither a fraction nor a mistyped amount, such as 1,2345.6, is a list.
    for separator in (r"[ ，]", ","):
        parts = list(re.finditer(rf"(?:(?!{separator}).)+", bare))
        if len(parts) > 1 + (separator == ",") and re.fullmatch(r"[-−$€£\d.,， ]+", bare):
            return [
                (offset + part.start(), part[0], " " if part is not parts[-1] else None, values_of(part[0]))
                for part in parts
            ]
    return [(offset, bare, None, [])]
