"""The words beside a number that say what it stands for. Polars and Python's `re` read these regexes alike."""

from decimal import Decimal

from evalbatch.text.spans import SOURCE_WORD

# Each unit's spellings, the unit that it is measured in, and how many of that it is.
UNITS: list[tuple[str, str | None, int | str]] = [
    ("[$]|USD|dollars?|bucks", "$", 1), ("cents?", "$", "0.01"), ("€|EUR|euros?", "€", 1), ("£|GBP", "£", 1),
    ("¥|JPY|CNY|yen|yuan", "¥", 1), ("₹|INR|rupees?", "₹", 1),
    ("pounds?", "pounds", 1),  # money or weight
    ("[%％]|per ?cent(?:age points?)?|pct", "%", 1),
    ("sec(?:ond)?s?", "seconds", 1), ("min(?:ute)?s?", "seconds", 60), ("h(?:ou)?rs?", "seconds", 3600),
    ("days?|nights?", "seconds", 86_400), ("weeks?", "seconds", 604_800),
    ("months?|mths?", "months", 1), ("y(?:ea)?rs?", "months", 12), ("decades?", "months", 120),
    ("century|centuries", "months", 1200),
    ("km|kilomet[er]{2}s?", "metres", 1000), ("met[er]{2}s?", "metres", 1), ("miles?", "metres", "1609.344"),
    ("cm|centimet[er]{2}s?", "metres", "0.01"), ("ft|feet|foot", "metres", "0.3048"),
    ("inch(?:es)?", "metres", "0.0254"),
    ("kg|kilo(?:gram)?s?", "grams", 1000), ("grams?|(?-i:g)", "grams", 1), ("mg|milligrams?", "grams", "0.001"),
    ("lbs?", "pounds", 1), ("oz|ounces?", "grams", "28.35"),
    ("lit[er]{2}s?", "litres", 1), ("ml|millilit[er]{2}s?", "litres", "0.001"), ("gallons?", "gallons", 1),
    ("tablespoons?|tbsps?", "teaspoons", 3), ("teaspoons?|tsps?", "teaspoons", 1), ("tons?|tonnes?", "tons", 1),
    ("GB|gigabytes?", "megabytes", 1000), ("MB|megabytes?", "megabytes", 1),
    ("[°º] ?F|degrees? F|(?:degrees? )?Fahrenheit|℉|(?-i:F)", "°F", 1),
    ("[°º] ?C|degrees? C|(?:degrees? )?Celsius|(?:degrees? )?centigrade|℃", "°C", 1),
    ("cups?", "cups", 1), ("degrees?|[°º]", "degrees", 1), ("stars?", "stars", 1), ("points?", None, 1),
]  # fmt: skip
_GRAMS_IN_A_POUND = Decimal("453.592")
# The other units that a figure may be given in, with how many of each it is.
RELATED_UNITS: dict[str, dict[str, Decimal | int]] = {
    "£": {"pounds": 1},
    "pounds": {"£": 1, "grams": _GRAMS_IN_A_POUND},
    "grams": {"pounds": 1 / _GRAMS_IN_A_POUND},
    "degrees": {"°F": 1, "°C": 1},
    "°F": {"degrees": 1},
    "°C": {"degrees": 1},
}
CURRENCIES = frozenset("$€£¥₹")

# In English, and where they differ in German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = """
    Jan january januar janvier enero gennaio janeiro januari
    Feb february februar février febrero febbraio fevereiro februari
    Mar March märz mars marzo março maart
    Apr april avril abril aprile
    May mai mayo maggio maio mei
    Jun june juni juin junio giugno junho
    Jul july juli juillet julio luglio julho
    Aug august août agosto augustus
    Sep sept september septembre septiembre settembre setembro
    Oct october oktober octobre octubre ottobre outubro
    Nov november novembre noviembre novembro
    Dec december dezember décembre diciembre dicembre dezembro
"""
MONTHS = {name.lower(): number for number, line in enumerate(_MONTHS.split("\n")) for name in line.split()}
# Those that are listed with a capital need it, since "may" and "march" are verbs too.
_MONTH = "|".join(dict.fromkeys(form for name in _MONTHS.split() for form in (name, name.title(), name.upper())))

MONTH = rf"\b(?:{_MONTH})\b"
LABEL = rf"\b(?:{SOURCE_WORD}|(?i:steps?|options?|methods?|scale (?:of|from)))[ #]+"
_LEADS = {
    "month": rf"\b(?:{_MONTH})\.?\s(?:the )?",
    "currency": r"\b(?:USD|EUR|GBP|JPY|CNY|INR)\s?|[$€£¥₹]\s",
    "above": r"\b(?i:over|(?:more|greater|higher|longer) than|above|at least|upwards of|exceed[a-z]*) ",
    "below": r"\b(?i:nearly|almost|(?:less|fewer) than|under|close to) ",
    "about": r"\b(?i:about|around|approx[a-z]*\.?|roughly|some|estimated|circa) |[~≈] ?",
    "fall": r"\b(?i:minus|fell|down|(?:drop|declin|decreas|reduc|los[st]|deficit|refund)[a-z]*)(?: by| of)? ",
    "top": r"\bout of (?:a possible )?",
    "label": LABEL,
    "idle": r"\b(?i:here are(?: the)?|follow these|the following|word count:) ",
    "open": r"\b(?i:opens?|operates|operating) ",
    "ending": r"\b(?i:end(?:ing|s) (?:in|with)) [*.x]*",
    "name": r"(?:^|\W)(?:[A-Z][A-Za-z]*|covid)-|[A-Za-z]_",
    "heading": r"\n[ \t#*>-]*[A-Z][a-z]+ ",
    "line": r"\n[ \t#*>]*",
    "space": "^ ",  # after another number
    "cell": r"[^\s,],",
    "hour": r"\b(?i:at|from|to|until|till|between) ",
    "year": r"\b(?i:in|since|of|the|an?|his|her|its|their|early|late) |['’]s ",
}
_ORDINAL = r"(?:st|nd|rd|th)"
_OF_MONTH = rf"(?:{_ORDINAL}|er|\.)?\s(?:of |de )?(?:{_MONTH})\b"
_SPELLINGS = [each for spellings, *_ in UNITS for each in spellings.split("|")]
_UNIT = "|".join(each + r"\b" * each.rstrip("?)")[-1].isalpha() for each in _SPELLINGS)
_TRAILS = {
    "meridiem": r"\s?(?:[aApP]\.?[mM]\b|o['’]clock|noon|midnight)",
    "month": _OF_MONTH,
    "ordinal": rf"{_ORDINAL}\b",
    "decade": r"['’]?s\b",
    "mark": r"[.):][*_]*\s",
    # These tell of the text itself, or of a scale.
    "idle": r"-word summary|[- ](?:point|star) (?:rating )?scale",
    "weekly": r" days (?:a|per|of the) week",
}
# A summary often says how long it is.
OWN_LENGTH = (
    r"(?i)(?:summar[a-z]+|overview)(?:[ :][^.\n]{0,80})? words|words[^.\n]{0,30}summar"
    r"|words(?: or less)?(?:\)?\**:|\)[\s.*]*$)"
)
# How a user asks for a date by its neighbour, and how many days that adds.
DAY_MOVES = {
    1: r"(?i)\b(?:(?:next|following) day|the day after|(?:a|one|1) day later|by (?:a|one|1) day|tomorrow)\b",
    -1: r"(?i)\b(?:previous day|the day before|(?:a|one|1) day earlier|by (?:a|one|1) day|yesterday)\b",
}
PLURAL = r" (?:[a-z]{2,}[a-hj-rtv-z]s|people|men|women|children)\b"
ENDS_IN_UNIT = f" (?:{_UNIT})$"
_AMOUNT_TRAIL = (
    rf"(?P<letter>[KMBTm]\b)?(?P<plus>\+)?(?:[\s-]?(?:business |working |calendar |more )?(?P<unit>(?i:{_UNIT}))"
    rf"|(?P<plural>{PLURAL}))?"
)


def _named(patterns: dict[str, str]) -> str:
    return "|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items())


LEAD = f"(?:{_named(_LEADS)})$"
TRAIL = f"^(?:{_named(_TRAILS)}|{_AMOUNT_TRAIL})"
# What may stand between the two ends of a range, and between a day and its year.
RANGE = r"^\s?(?:[-‐‑–—~]|to|or|and|through|until)\s?$"
YEAR = r"(?:1[5-9]|20)\d\d"
BEFORE_YEAR = rf"^(?:{_OF_MONTH}\.?|{_ORDINAL})?(?:,| de)?\s$"
