"""When a source supports a figure.

A source's figure offers values on several scales, such as `$`, `seconds` or `date`.
A claim wants a value between two limits on any of several scales.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import accumulate

from evalbatch.text.figure_words import CURRENCIES, RELATED_UNITS, YEAR
from evalbatch.text.figures import Date, Figure, Phrase, read_figure, with_its_words

Number = Decimal | int
Want = tuple[str, Number, Number]

_DAY = 24 * 3600
_LEAP_YEAR = 2000
_MOST_SUMS = 1000  # in one text
_NEIGHBOURS = 20  # how many figures on either side of an amount it may be worked out from


def is_claim(phrase: Phrase) -> bool:
    figure, written = read_figure(phrase), phrase[1]
    if figure.kind == "label" or figure.is_idle:
        return _series(phrase) is not None
    if not written[0].isalpha():
        return True
    # Small numbers in words are mostly the writer's own counts, or turns of phrase such as "a week" and "one day".
    if not figure.value or figure.value < 1 or (figure.value == 1 and (written[0] in "aA" or figure.size == _DAY)):
        return False
    return figure.kind == "amount" or (figure.kind == "count" and figure.value > 12)


def _series(phrase: Phrase) -> str | None:
    """The `B-` of B-472."""
    lead, written = phrase[:2]
    is_numbered = lead.endswith("-") and written.isdigit() and read_figure(phrase).kind == "label"
    return re.sub(r"^\W", "", lead).upper() if is_numbered else None


@lru_cache(maxsize=20_000)
def _offers(phrase: Phrase) -> list[tuple[str, Number]]:
    figure = read_figure(phrase)
    offers: list[tuple[str, Number]] = [("time", time) for time in figure.times]
    if figure.kind == "unread":
        offers.append((phrase[1], 0))
    if series := _series(phrase):
        offers.append((series, 0))
    for year, month, day in figure.dates:
        in_year = month * 100 + day
        offers += [("day of year", in_year), ("day", day)]
        offers += [("date", year * 10_000 + in_year), ("year", year)] if year else [("day of any year", in_year)]
    for value in _values(figure):
        if figure.kind == "moment":  # from midnight to midnight
            offers += [("seconds", _DAY), ("label", value)]
        elif figure.kind == "year":
            offers.append(("year", value))
        elif figure.kind in ("label", "ordinal"):
            offers += [(scale, value) for scale in {"label", figure.kind}]
        elif figure.unit:
            offers += [("number", value), (figure.unit, value * figure.size)]
        else:
            # A bare number may be in any unit, but "two sons" are no two weeks.
            offers += [("number", value)] + [("bare", value)] * (figure.kind != "count")
        if figure.unit == "°F":
            offers.append(("°C", (value - 32) * 5 / 9))
        elif figure.unit == "°C":
            offers.append(("°F", value * 9 / 5 + 32))
        if figure.unit == "%":
            offers.append(("number", value / 100))
        elif not figure.unit and (0 < abs(value) < 1 or (value == 1 and (figure.step or 1) < 1)):
            offers.append(("%", value * 100))
        elif not figure.unit and 10_000 <= value < 10**20:
            offers.append(("ending", value % 10_000))
        if figure.lead == "fall":
            offers += [("number", -value), (figure.unit or "bare", -value * figure.size)]
        if figure.is_decade:
            offers.append(("decade", value % 100))
    return offers


def _values(figure: Figure) -> list[Decimal]:
    return [*figure.also] if figure.value is None else [figure.value, *figure.also]


@lru_cache(maxsize=20_000)
def _wants(phrase: Phrase) -> list[Want]:
    """The likeliest scale comes first."""
    figure = read_figure(phrase)
    if figure.kind == "unread":
        return [(phrase[1], 0, 0)]
    wants: list[Want] = []
    for value in _values(figure) if figure.kind != "moment" else ():
        low, high = _limits(figure, value) if value is figure.value else (value, value)
        for least, most in [(low, high), (-high, -low)] if figure.lead == "fall" else [(low, high)]:
            wants += [(scale, _times(least, size), _times(most, size)) for scale, size in _scales(figure, phrase[1])]
    for each in figure.dates:
        wants += _date_wants(*each) + [("ordinal", each[2], each[2])] * (figure.kind == "moment")
    for time in figure.times:
        # A time with neither AM nor PM may be in either half of the day, and one without seconds may have any.
        is_open = figure.either_half and time < _DAY // 2 + 3600
        for start in (time, (time + _DAY // 2) % _DAY) if is_open else (time,):
            wants.append(("time", start, start + 59 * (start % 60 == 0)))
    return wants


def _date_wants(year: int | None, month: int, day: int) -> list[Want]:
    in_year = month * 100 + day
    days = [("date", year * 10_000 + in_year), ("day of any year", in_year)] if year else [("day of year", in_year)]
    return [(scale, value, value) for scale, value in days]


def _before_move(dates: Iterable[Date], days: int) -> Iterator[Want]:
    """The dates that give these when `days` are added."""
    for year, month, day in dates:
        with suppress(ValueError, OverflowError):  # no such day
            origin = date(year or _LEAP_YEAR, month, day) - timedelta(days)
            yield from _date_wants(year and origin.year, origin.month, origin.day)


def _times(value: Decimal, size: Number) -> Decimal:
    return value if size == 1 else value * size  # which would round a long id


def _scales(figure: Figure, written: str) -> list[tuple[str, Number]]:
    """Where a figure may be found, each with what one of it is worth there."""
    if figure.unit:
        others = [(unit, figure.size * size) for unit, size in RELATED_UNITS.get(figure.unit, {}).items()]
        return [(figure.unit, figure.size), ("bare", 1), *others]
    is_year = re.fullmatch(YEAR, written) and (figure.kind != "count" or figure.lead in ("year", "hour", "month"))
    scales = {
        "year": is_year,
        "number": True,
        "label": is_year or figure.kind != "count",
        "day": figure.kind == "ordinal",
        "ending": figure.lead == "ending",  # of a card or an account
        "decade": figure.is_decade,
    }
    return [(scale, 1) for scale, applies in scales.items() if applies]


def _limits(figure: Figure, value: Decimal) -> tuple[Decimal, Decimal]:
    """The values that may be written so."""
    if figure.is_decade:
        return value, value + 9
    if figure.kind == "ordinal" or not 0 < abs(value) < 10**15:
        return value, value
    is_rounded = figure.step is not None and abs(value) >= 10 * figure.step
    # Without rounding, there is still room for a float's error, as in 0.30000000000000004.
    margin = figure.step / 2 if figure.step and is_rounded else abs(value).scaleb(-14) * (value % 1 != 0)
    low, high = value - margin, value + margin
    is_year = figure.kind in ("bare", "year") and 1900 <= value <= 2100
    if figure.lead in ("about", "above", "below") and value > 0 and not is_year:
        # After "about", the zeros of 1,200 only hold places.
        step = min(Decimal(1).scaleb(int(value.normalize().as_tuple().exponent)), value / 4)
        step = step if (figure.step or 1) >= 1 else min(step, figure.step or step)
        if figure.lead == "above":
            high = max(high, value + step * Decimal("0.999"))
        elif figure.lead == "below":
            low = min(low, value - step / 2)
        elif value >= 10 * step:
            low, high = min(low, value - step / 2), max(high, value + step / 2)
    return low, high


class Source:
    """The figures of one source, each with the number of the first turn that has it."""

    def __init__(self, phrases: Iterable[tuple[Phrase, int]], day_moves: dict[int, int]) -> None:
        self._day_moves = day_moves
        self._offered: dict[str, list[tuple[Number, int, int]]] = defaultdict(list)
        self._phrases = list(phrases)
        for place, (phrase, turn) in enumerate(self._phrases):
            for scale, value in _offers(phrase):
                self._offered[scale].append((value, turn, place))
        for offered in self._offered.values():
            offered.sort()

    def supports(self, phrase: Phrase, before: int) -> bool:
        figure, wants = read_figure(phrase), _wants(phrase)
        for days, turn in self._day_moves.items():
            if turn < before:
                wants = [*wants, *_before_move(figure.dates, days)]
        if figure.kind == "moment" and figure.dates and figure.times:  # a timestamp
            return all(
                self._has([want for want in wants if (want[0] == "time") == is_time], before)
                for is_time in (True, False)
            )
        return self._has(wants, before)

    def takes_for_a_name(self, phrase: Phrase, before: int) -> bool:
        """COVID-19 is a name and no claim. So is B-472, unless the source has an id such as B-471."""
        series = _series(phrase)
        return series is not None and not self._has([(series, 0, 0)], before)

    def _has(self, wants: Iterable[Want], before: int) -> bool:
        for scale, low, high in wants:
            offered = self._offered[scale]
            for place in range(bisect_left(offered, (low,)), len(offered)):
                if offered[place][0] > high:
                    break
                if offered[place][1] < before:
                    return True
        return False

    def nearest(self, phrase: Phrase, before: int) -> list[str]:
        """The two closest figures that could have supported this one, or that have its digits in another unit."""
        found = []
        figure = read_figure(phrase)
        wanted: list[tuple[str, Number]] = [want[:2] for want in _wants(phrase)[:2]]
        wanted += [("number", value) for value in _values(figure)[:1] if self._has([("number", value, value)], before)]
        for scale, low in wanted:
            if scale in ("label", "ordinal"):
                continue
            offered = self._offered[scale]
            middle = bisect_left(offered, (low,))
            for side in (range(middle - 1, -1, -1), range(middle, len(offered))):
                if near := next((offered[at] for at in side if offered[at][1] < before), None):
                    one, other = Decimal(near[0]), Decimal(low)
                    found.append((abs(one - other) / (abs(one) + abs(other) or 1), near[2]))
        return list(dict.fromkeys(with_its_words(self._phrases[place][0]) for _, place in sorted(found)))[:2]


def with_arithmetic(figures: list[Figure], supported: list[bool]) -> list[bool]:
    """Adds the amounts of money that follow from a text's supported figures, and from amounts that do."""
    supported = list(supported)
    places = [at for at, figure in enumerate(figures) if figure.unit in CURRENCIES and not supported[at]][:_MOST_SUMS]
    # A total may be given before its parts, which are worked out in their turn.
    for at in places + places[::-1] if any(supported) else ():
        if not supported[at]:
            near = range(max(0, at - _NEIGHBOURS), min(len(figures), at + _NEIGHBOURS + 1))
            supported[at] = _follows(figures[at], [figures[other] for other in near if supported[other]])
    return supported


def _follows(amount: Figure, stated: list[Figure]) -> bool:
    def cents(figure: Figure) -> float:
        return round(abs(float((figure.value or 0) * figure.size)) * 100, 4)

    wanted, sums = cents(amount), [cents(each) for each in stated if each.unit == amount.unit]
    # Any run of amounts may be a list that is added up.
    so_far = [round(total, 4) for total in accumulate(sums, initial=0.0)]
    if not set(so_far).isdisjoint(round(total + wanted, 4) for total in so_far if wanted):
        return True
    seen: set[float] = set()
    for one in sums:
        if not seen.isdisjoint(round(other, 4) for other in (wanted - one, one - wanted, one + wanted)):
            return True
        seen.add(one)
    factors = {
        float(each.value) / (100 if each.unit == "%" else 1)
        for each in stated
        if each.value and each.unit not in CURRENCIES and each.kind in ("amount", "count", "bare")
    }
    return any(abs(one * factor - wanted) <= 0.5001 for one in seen for factor in factors)
