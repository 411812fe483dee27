"""What one written number is worth. Values are exact text, such as `-0.5` or `1/3`, so equal values have equal text."""

import re
import unicodedata
from decimal import Context, Decimal, Inexact
from fractions import Fraction

from evalbatch.text.scripts import INVISIBLE, ascii_forms

SCALES = {
    "hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12,
    "millionen": 6, "millones": 6, "millón": 6, "milhões": 6, "milioni": 6, "milliard": 9, "milliarden": 9,
    "mio": 6, "mrd": 9,
    "тыс": 3, "млн": 6, "млрд": 9, "हज़ार": 3, "हजार": 3, "लाख": 5, "करोड़": 7, "ألف": 3, "مليون": 6,
    "百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8, "兆": 12, "백": 2, "천": 3, "만": 4, "억": 8,
    "k": 3, "m": 6, "mn": 6, "b": 9, "bn": 9, "t": 12, "tn": 12,
}  # fmt: skip
_LONGEST = 400

_UP_TO_19 = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_COUNTS = dict(zip(f"{_UP_TO_19} {_TENS}".split(), [*range(20), *range(20, 100, 10)], strict=True))
_IRREGULAR = {1: "first", 2: "second", 3: "third", 5: "fifth", 8: "eighth", 9: "ninth", 12: "twelfth"}
ORDINALS = {_IRREGULAR.get(count, re.sub("y$", "ie", word) + "th"): count for word, count in _COUNTS.items()}
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "tenth": 10}
_MULTIPLES = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_ANY_TENS, _ANY_MULTIPLE = _TENS.replace(" ", "|"), "|".join(_MULTIPLES)
_BELOW_100 = f"(?:(?:{_ANY_TENS})[- ](?:{'|'.join(_UP_TO_19.split()[1:10])})|{'|'.join(_COUNTS)})"
_SHARE = f"(?:a|one|two|three|four)[- ](?:{'|'.join(_PARTS)})s?"
# A number in English words, such as "twenty-five", "two and a half million", "a third", "first" or "an hour".
IN_WORDS = (
    rf"(?i-u:\b(?:(?:half )?an? (?:minute|hour|week|month|year|decade|century)|noon|midnight|{_SHARE}"
    rf"|(?:(?:{_ANY_TENS})-)?(?:{'|'.join(ORDINALS)})|twice"
    rf"|(?:{_BELOW_100}(?:[- ]and[- ]a[- ]half)?|half)(?:(?:[- ]| a )(?:{_ANY_MULTIPLE})(?:(?: and)? {_BELOW_100})?)*"
    rf"|a(?: (?:{_ANY_MULTIPLE})(?:(?: and)? {_BELOW_100})?)+)\b)"
)

# Applied in order, these leave digits, `,` `.` `/` `^`, a space between groups, `+` in a mixed number, and scales.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (rf"[{INVISIBLE}]|\\!|\\?[$€£¥₹]\s?", ""),
        (r"^(?:negative\s|负|負|マイナス)|[‐‑‒−–]", "-"),
        (r"\{,\}|٬", ","),
        (r"\{\.\}|٫", "."),
        (r"\\[,; ]|[\s'’_]", " "),
        (r"\\[dt]?frac *(?:\{([^{}]*)\}|(\d)) *(?:\{([^{}]*)\}|(\d))", r" \1\2/\3\4"),
        (r" *[/⁄] *", "/"),
        (r"^(-?\d+) +(\d+/\d+)$", r"\1+\2"),
        (r"\*\*", "^"),
        (r"[{}()]", ""),
        (r" *(?:\\times|\\cdot|[×x*·]) *10\^", "e"),
        (r"^ *(-?) *", r"\1"),
    ]
]
_SUPERSCRIPTS = re.compile("[⁻⁰¹²³⁴-⁹]+")
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_SCALE = re.compile(f" *({'|'.join(sorted(SCALES, key=len, reverse=True))})s? *")
# Groups of three, or India's twos before a last three.
_GROUPED = r"[1-9]\d{0,2}(?:(?:_\d{3})+|(?:_\d\d)+_\d{3})"
_STYLES = [
    (re.compile(rf"(?:{_GROUPED.replace('_', re.escape(group))}|\d*)(?:{re.escape(point)}\d+)?"), group, point)
    for group, point in (",.", " .", ".,", " ,")
]


def values_of(written: str) -> list[str]:
    """Every value that it may have, the likeliest first; none if it cannot be read whole."""
    if len(written) > _LONGEST:
        return []
    if written.isdecimal():
        return [str(int(written))]
    if re.fullmatch(r"\$?[0-9]{1,15}(?:\.[0-9]{1,2})?", written):  # most prices, and far quicker
        return [format(Decimal(written.removeprefix("$")).normalize(), "f")]
    if re.fullmatch("[A-Za-z][A-Za-z -]*", written):
        return [_spelled(_value_of_words(re.split("[- ]", written.lower())))]
    text = _SUPERSCRIPTS.sub(lambda power: "^" + unicodedata.normalize("NFKC", power[0]), written)
    text = _VULGAR_FRACTION.sub(lambda part: " " + unicodedata.normalize("NFKC", part[0]), text)
    text = text.translate(ascii_forms()).lower()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    sign = -1 if text.startswith("-") else 1
    values = []
    for style in _STYLES:
        try:
            values.append(_spelled(sign * _value(text.removeprefix("-"), style)))
        except (ValueError, ArithmeticError):
            continue
    return list(dict.fromkeys(values))


def _value(text: str, style: tuple[re.Pattern[str], str, str]) -> Fraction:
    if scales := list(_SCALE.finditer(text)):
        largest = max(reversed(scales), key=lambda scale: SCALES[scale[1]])
        count, rest = text[: largest.start()], text[largest.end() :]
        return _value(count, style) * Fraction(10) ** SCALES[largest[1]] + _value(rest or "0", style)
    if power := re.fullmatch(r"([^e^/]+)([e^])([+-]?\d{1,3})", text):
        base, exponent = _value(power[1], style), int(power[3])
        return base * Fraction(10) ** exponent if power[2] == "e" else base**exponent
    if fraction := re.fullmatch(r"(?:(\d+)\+)?([^/]+)/([^/]+)", text):
        return int(fraction[1] or 0) + _value(fraction[2], style) / _value(fraction[3], style)
    digits, group, point = style
    if not digits.fullmatch(text):
        raise ValueError(text)
    return Fraction(text.replace(group, "").replace(point, "."))


def _value_of_words(words: list[str]) -> Fraction:
    if len(words) == 2 and (parts := _PARTS.get(words[1].removesuffix("s"))) and _COUNTS.get(words[0], 1) < 20:
        return Fraction(_COUNTS.get(words[0], 1), parts)
    counts: dict[str, int | Fraction] = {**_COUNTS, **ORDINALS, "half": Fraction(1, 2), "twice": 2}
    total = group = Fraction(0)
    for word in words:
        group = (group or Fraction(1)) * _MULTIPLES[word] if word in _MULTIPLES else group + counts.get(word, 0)
        if _MULTIPLES.get(word, 0) >= 1000:
            total, group = total + group, Fraction(0)
    return total + group or Fraction("zero" not in words)


def _spelled(value: Fraction) -> str:
    exactly = Context(prec=_LONGEST, traps=[Inexact])
    try:
        return format(exactly.divide(Decimal(value.numerator), value.denominator), "f")
    except Inexact:
        return str(value)
