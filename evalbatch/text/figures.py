"""What each number in a text stands for: an amount in some unit, a count, a date, a time or a label."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

import polars as pl

from evalbatch.text import figure_words as words
from evalbatch.text.number_values import ORDINALS, SCALES, values_of
from evalbatch.text.numbers import numbers_in
from evalbatch.text.scripts import ascii_forms

# All that `read_figure` needs to know of a number and its surroundings.
PHRASE = ["lead", "written", "trail", "value", "earlier", "later"]
Phrase = tuple[str, str, str, str | None, str | None, str | None]

# An amount has a unit, and a count a plural. A label names or numbers something. A moment is a date or a time,
# and a year is one beside a month. What is unread has no one value, as a version has not.
Kind = Literal["amount", "count", "bare", "ordinal", "label", "year", "moment", "unread"]
Cues = dict[str, str]  # the named groups of `words.LEAD` or `words.TRAIL` that match
Date = tuple[int | None, int, int]  # the year, if it is given, the month and the day
_NO_FIGURES = pl.Schema({"row": pl.UInt32(), "start": pl.Int64()} | dict.fromkeys(PHRASE, pl.String())).to_frame()
_HOUR = 3600
_RATING_TOPS = (5, 10, 100)
_CLOCK = re.compile(r"(\d\d?)(?:[:.](\d\d?))?(?::(\d\d)(?:\.\d+)?(?: ?[+-]\d{4})?)?")
_DATE = re.compile(r"(\d{1,4})[-/.年月](\d\d?|[A-Za-z]{3})(?:[-/.月](\d{1,4})|(?=日))日?(?:[T ](.*))?")
_PAIR = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?/ ?(\d{1,9})")
# Digits, their decimals and their scale. Three digits after a comma are a group.
_DIGITS = re.compile(r"[^\w.]*(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{2,3})*[,' ]\d{3})(?:\.(\d+)|,(\d\d?))?[ -]?([^\W\d]*)")
_SIGN = re.compile("[$€£¥₹]")
_IN_A_NAME = "x_"  # stands for the lead of digits that a letter touches


class Figure(NamedTuple):
    kind: Kind
    value: Decimal | None = None  # with its scale
    step: Decimal | None = None  # what its last digit is worth, if it is in digits
    unit: str | None = None  # of an amount
    size: Decimal = Decimal(1)  # how many of `unit` one of it is, as 60 seconds for minutes
    lead: str | None = None  # what the words before it say, such as "about"
    also: tuple[Decimal, ...] = ()  # other values that it may have
    dates: tuple[Date, ...] = ()  # those that it may be
    times: tuple[int, ...] = ()  # likewise, in seconds since midnight
    either_half: bool = False  # a time such as 2:30, which does not say whether it is AM or PM
    is_decade: bool = False
    is_idle: bool = False  # it tells of the text itself or of a scale, as in "here are 3 tips"


def figures_in(texts: pl.Series) -> pl.DataFrame:
    """A row for each number in digits or in words: the text's `row`, its `start`, and the columns of `PHRASE`.

    `earlier` and `later` are the other end of a range, or the year of a day. A range's ends share their words.
    """
    if texts.is_empty():  # Polars would compile every regex all the same
        return _NO_FIGURES
    written, before = pl.col("written"), pl.col("before")
    lead, trail = pl.col("lead"), pl.col("trail")
    found = numbers_in("\n" + texts, words_too=True)  # so that the first line opens as the others do
    # Short runs are subscripts or parts of a hash, while HAT123 does hold a flight's number.
    is_readable = (written.str.len_bytes() > 2) | before.str.contains("(?:_|[a-z]{3})$")
    found = found.filter(~pl.col("in_name") | is_readable)
    end = pl.col("start") + written.str.len_chars()
    adjoins = (pl.col("start") - before.str.len_chars() == end.shift()) & (pl.col("row") == pl.col("row").shift())
    rate = pl.when(adjoins & (written == "a week")).then(written).shift(-1)  # which is a number in its own right
    found = found.with_columns_seq(
        lead=pl.when("in_name").then(pl.lit(_IN_A_NAME)).otherwise(_first(before, words.LEAD)),
        trail=_first(pl.col("after") + rate.fill_null(""), words.TRAIL),
        ends_range=(adjoins & before.str.contains(words.RANGE)).fill_null(False),
        in_series=(adjoins & before.is_in([", ", ", and ", ", or "])).fill_null(False),
        is_year=adjoins & written.str.contains(f"^{words.YEAR}$") & before.str.contains(words.BEFORE_YEAR),
    )
    counts_words = (found["trail"] == " words").arg_true()
    of_summary = texts.str.contains(words.OWN_LENGTH).gather(found["row"].gather(counts_words))
    found = found.with_columns(found["trail"].clone().scatter(counts_words.filter(of_summary), "-word summary"))
    # Which plural it is makes no difference, and phrases that are alike are read once.
    is_plural = trail.str.contains(f"^{words.PLURAL}$") & ~trail.str.contains(words.ENDS_IN_UNIT)
    found = found.with_columns_seq(trail=pl.when(is_plural).then(pl.lit(" things")).otherwise(trail))
    ends_range, opens_range = pl.col("ends_range"), pl.col("ends_range").shift(-1)
    opening = pl.when(~ends_range & ~pl.col("in_series")).then(lead).forward_fill()
    in_labels = opening.str.contains(words.LABEL)  # as in "passages 1, 2 and 4"
    shared = pl.when(~ends_range).then(lead).forward_fill()
    # The year of "March 14, 2026" and of "14 March, 2026" has its day's month.
    month = _first(pl.when("is_year").then((shared + trail).shift()), words.MONTH)
    return found.select_seq(
        "row",
        "written",
        start=pl.col("start") - 1,
        lead=pl.when(in_labels)
        .then(opening)
        .when(pl.col("is_year") & (month != ""))
        .then(month + " ")
        .otherwise(shared),
        trail=pl.when(opens_range & ~written.str.contains(f"^{words.YEAR}$")).then(trail.shift(-1)).otherwise(trail),
        value=pl.col("values").list.first(),
        earlier=pl.when(ends_range).then(written.shift()),
        later=pl.when(opens_range | pl.col("is_year").shift(-1)).then(written.shift(-1)),
    )


def _first(texts: pl.Expr, pattern: str) -> pl.Expr:
    # Several times quicker than `extract`, which looks for groups.
    return texts.str.extract_all(pattern).list.first().fill_null("")


@lru_cache(maxsize=20_000)
def read_figure(phrase: Phrase) -> Figure:
    lead, written, trail, value, earlier, later = phrase
    written = written if written.isascii() else written.translate(ascii_forms())
    if written[0].isalpha() and (unit := re.search(words.ENDS_IN_UNIT, written)):  # "an hour" holds its unit
        trail = unit[0]
    before, after = _lead_cues(lead), _cues(words.TRAIL, trail)
    if ("meridiem" in after or not written.isdigit()) and (moment := _moment(written, after, earlier, later)):
        return moment
    if (value := value or next(iter(values_of(written)), None)) is None:
        cells = [cell for cell in written.split(",") if re.fullmatch(r"[0-9]{1,30}(?:\.[0-9]{1,30})?", cell)]
        return Figure("unread", also=tuple(map(Decimal, cells)))
    figure = _number(written, _decimal(value), before, after, earlier, later)
    if figure.kind != "amount" and (month := before.get("month") or after.get("month")):
        year = int(later) if later and re.fullmatch(words.YEAR, later) else None
        if re.fullmatch(words.YEAR, written) and figure.kind == "bare":
            return figure._replace(kind="year")
        if dates := _real_dates((year, _month(month), figure.value)):
            # In "In May 24 people came", it is both.
            return figure._replace(dates=dates) if figure.kind == "count" else Figure("moment", dates=dates)
    return figure


def with_its_words(phrase: Phrase) -> str:
    """A figure as a reason quotes it, such as "May 20" or "30 days"."""
    lead, written, trail = phrase[:3]
    before, after = _lead_cues(lead), _cues(words.TRAIL, trail)
    has_word = (
        "currency" in before or ("name" in before and lead.endswith("-")) or ("month" in before and len(written) <= 2)
    )
    return (
        (re.sub(r"^[^\w$€£¥₹]+", "", lead) if has_word else "")
        + written[:40]
        + ("" if after.keys() & {"mark", "plural"} else trail)
    )


@lru_cache(maxsize=10_000)
def _lead_cues(lead: str) -> Cues:
    # Any word that opens a line may head an item, unless it says more, as "About" does.
    return _cues(words.LEAD, lead.removeprefix("\n")) or _cues(words.LEAD, lead)


@lru_cache(maxsize=10_000)
def _cues(pattern: str, text: str) -> Cues:
    found = re.search(pattern, text)
    return {name: said for name, said in found.groupdict().items() if said} if found else {}


def _decimal(value: str) -> Decimal:
    top, _, bottom = value.partition("/")
    return Decimal(top) / Decimal(bottom) if bottom else Decimal(top)


def _number(written: str, value: Decimal, before: Cues, after: Cues, earlier: str | None, later: str | None) -> Figure:
    lead = "above" if "plus" in after else next(iter(before), None)
    value, step = _scaled(written, value, after.get("letter", ""), later)
    has_noun = "unit" in after or "plural" in after
    sign = _SIGN.search(written if has_noun or "month" in after else written + (earlier or ""))
    unit, size = _unit(sign[0] if sign else before.get("currency", "").strip() or after.get("unit", ""))

    also = _as_end_of_range(written, value, earlier) if earlier else []
    if after.get("letter") == "m":  # metres, or millions
        also.append(value * 10**6)
    if lead in ("line", "space") and value < 0 and has_noun:  # a bullet, or the dash of "10 -15 minutes"
        also.append(-value)
    if lead == "cell" and re.fullmatch(r"\d+,\d+", written):
        also += map(Decimal, written.split(","))
    dates: tuple[Date, ...] = ()
    if unit in (None, "stars") and (pair := _PAIR.fullmatch(written)):  # a rating, a season or a day
        top, bottom = map(Decimal, pair.groups())
        also += [top] * (bottom in _RATING_TOPS or written == "24/7")
        also += [top, top + 1] * (top > 1500 and bottom in (top + 1, (top + 1) % 100))
        dates = _real_dates((None, top, bottom), (None, bottom, top))

    kind: Kind = "amount" if unit else "count" if "plural" in after or "weekly" in after else "bare"
    if lead and _is_label(value, lead, after, unit):
        kind, unit = "label", None
    elif "ordinal" in after or (not step and written.lower().rpartition("-")[2] in ORDINALS and value >= 1):
        kind, unit = "ordinal", None
    may_be_hour = kind == "bare" and (lead == "hour" or earlier or later) and value in range(1, 13)  # "from 9 to 5"
    return Figure(
        *(kind, value, step, unit, size, lead, tuple(also), dates),
        times=(int(value) % 12 * _HOUR, (int(value) % 12 + 12) * _HOUR) if may_be_hour else (),
        is_decade="decade" in after and value in range(0, 3000, 10),
        is_idle="idle" in after
        or ("weekly" in after and (value == 7 or lead == "open"))
        or (lead == "idle" and (kind == "bare" or (kind == "count" and value <= 12))),
    )


def _scaled(written: str, value: Decimal, letter: str, later: str | None) -> tuple[Decimal, Decimal | None]:
    """The value with a scale that stands outside it, as in "80K" or "2-3 million", and what its last digit is worth."""
    digits = (
        _DIGITS.fullmatch(written)
        if len(written) < 50 and not written[0].isalpha() and written[-1] not in "¼½¾"
        else None
    )
    own = SCALES.get(digits[3].lower(), 0) if digits else 0
    outside = SCALES[letter.lower()] if letter.isupper() else 0
    if later:
        high, shared_power = values_of(later), SCALES.get(re.split(r"[\W\d]", later)[-1].lower(), 0)
        is_low_end = high and value.scaleb(shared_power) < _decimal(high[0])
        outside = (outside or shared_power) if is_low_end else 0
    step = Decimal(1).scaleb(own + outside - len(digits[1] or digits[2] or "")) if digits else None
    return (value.scaleb(outside) if outside else value), step


def _as_end_of_range(written: str, value: Decimal, earlier: str) -> list[Decimal]:
    """What the second number also means in 2007-08, and in 1-1/2."""
    if re.fullmatch(words.YEAR, earlier) and re.fullmatch(r"\d\d", written):
        return [Decimal(int(earlier) + (int(written) - int(earlier)) % 100)]
    return [int(earlier) + value] if re.fullmatch(r"\d\d?", earlier) and "/" in written and value < 1 else []


@lru_cache(maxsize=1000)
def _unit(spelled: str) -> tuple[str | None, Decimal]:
    known = ((unit, Decimal(size)) for spellings, unit, size in words.UNITS if re.fullmatch(spellings, spelled, re.I))
    return next(known, (None, Decimal(1)))


def _is_label(value: Decimal, lead: str | None, after: Cues, unit: str | None) -> bool:
    stands_alone = not (unit or "plural" in after)
    return (
        (lead == "top" and ((value in _RATING_TOPS and stands_alone) or unit == "stars"))
        or (lead == "name" and not unit)
        or (lead == "label" and stands_alone and value in range(100))
        or (lead == "heading" and after.get("mark", "").startswith(":") and value in range(100))
        or (lead == "line" and "mark" in after and value in range(1, 10))  # a list of one item
    )


def _moment(written: str, after: Cues, earlier: str | None, later: str | None) -> Figure | None:
    """A date in digits, a time of day, or both."""
    written = {"noon": "12:00", "midnight": "0:00"}.get(written.lower(), written)
    if found := _DATE.fullmatch(written):
        first, middle, last, time = found.groups()
        one, two = int(first), int(middle) if middle.isdigit() else words.MONTHS.get(middle.lower(), 0)
        if last is None:
            dates = _real_dates((None, one, two))
        elif len(first) == 4:
            dates = _real_dates((one, two, int(last)))
        else:
            # With slashes or hyphens, Americans put the month first and others the day.
            year = int(last) + (0 if len(last) == 4 else 2000 if int(last) < 70 else 1900)
            swaps = middle.isdigit() and "." not in written
            dates = _real_dates((year, two, one), *[(year, one, two)] * swaps) if len(last) in (2, 4) else ()
        clock = _CLOCK.match(time or "")
        if dates:
            return Figure("moment", dates=dates, times=_times(clock, "") if clock else ())
    meridiem = after.get("meridiem", "").strip().lower()
    if (":" in written or meridiem) and (clock := _CLOCK.fullmatch(written)):
        # "11-2 pm" starts in the morning, and the 2:00 of "9:00-2:00" is in the afternoon.
        is_open = meridiem.startswith("o") or (meridiem and later) or (not meridiem and _wraps(earlier, clock))
        all_day = (Decimal(24),) if written == later else ()
        times = _times(clock, "either" if is_open else meridiem)
        return Figure("moment", times=times, also=all_day, either_half=not meridiem and not written.startswith("0"))
    return None


def _wraps(earlier: str | None, clock: re.Match[str]) -> bool:
    start = _CLOCK.fullmatch(earlier or "")
    return bool(start and 0 < int(clock[1]) < int(start[1]) <= 12)


def _times(clock: re.Match[str], meridiem: str) -> tuple[int, ...]:
    hour, minute, second = (int(part or 0) for part in clock.groups())
    halves = {"a": [0], "m": [0], "p": [12], "n": [12], "e": [0, 12]}.get(meridiem[:1])
    hours = [hour % 12 + half for half in halves] if halves and hour <= 12 else [hour * (hour != 24)]
    return tuple(each * _HOUR + minute * 60 + second for each in hours)


def _month(said: str) -> int:
    return next(words.MONTHS[name] for name in re.findall(r"\w+", said.lower()) if name in words.MONTHS)


def _real_dates(*dates: tuple[int | None, int | Decimal, int | Decimal | None]) -> tuple[Date, ...]:
    return tuple(
        (year, int(month), int(day))
        for year, month, day in dates
        if day and month in range(1, 13) and day in range(1, 32)
    )
