"""Where a text has personal data or secrets."""

import html
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import polars as pl

from evalbatch.text.escapes import ESCAPE, read_escapes
from evalbatch.text.markup import INLINE_MARK, with_inline_marks_invisible
from evalbatch.text.matches import with_matches_read
from evalbatch.text.phones import GAP, phone_spans
from evalbatch.text.scripts import INVISIBLE, TOUCHING, ascii_forms
from evalbatch.text.secret_keys import SECRET_FORMS, secret_spans
from evalbatch.text.spans import ENTITY
from evalbatch.values.series import patched

Spans = Iterator[tuple[int, int]]
KINDS = ("email", "card", "iban", "phone", "secret")

# For each kind, a quick pattern for Polars that a text with such data matches, once its disguises are read.
_HINTS = {
    "email": r"@",
    "card": r"\d(?:[^\d\n]?\d){12}",
    "iban": r"[A-Za-z]{2}\d\d(?:[^\n]?[A-Za-z0-9]){11}",
    "phone": r"\d(?:[^\d\n]{0,3}\d){6}",
    "secret": SECRET_FORMS,
}
_DISGUISE = rf"\\?(?:{ESCAPE})|\\[_.+-]|{ENTITY}|[{INVISIBLE}＠-ｚ]"

# JSON inside a JSON string has its backslashes doubled.
_DOUBLED_BACKSLASH = r"\\(?=\\[nrt]|\\u[0-9a-fA-F]{4})"
_MARKDOWN_BACKSLASH = r"\\(?=[_.+-])"
_HIDING = re.compile(f"{_DOUBLED_BACKSLASH}|{_MARKDOWN_BACKSLASH}|{ESCAPE}|{ENTITY}|[{INVISIBLE}]+")
_IDS_AND_TIMES = re.compile(
    r"(?<![0-9a-fA-F])[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|(?<![\d.-])\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[+-]\d\d:?\d\d(?!\d))?"
)


class Span(NamedTuple):
    start: int
    end: int
    kind: str


def personal_spans(text: str, kinds: Collection[str] = KINDS, regions: Collection[str] = ()) -> list[Span]:
    """Every piece of these kinds, in order, by its place in the text as it is written, escapes and all.

    Pieces that overlap are joined, so each span can be masked on its own.
    `regions` adds the national forms of those countries' phone numbers.
    """
    # Marks may split a piece, and a tag may hold one, so the text is read both ways.
    readings = dict.fromkeys([text, with_inline_marks_invisible(text)])
    found = [span for reading in readings for span in _spans_in(reading, kinds, regions)]
    spans: list[Span] = []
    for span in sorted(found, key=lambda each: each.start):
        if spans and span.start < spans[-1].end:
            spans[-1] = spans[-1]._replace(end=max(span.end, spans[-1].end))
        else:
            spans.append(span)
    return spans


def may_hold(texts: pl.Series, kinds: Collection[str]) -> pl.Series:
    """True for every text in which `personal_spans` finds these kinds, and for few others. It is far quicker."""

    def hinted(some: pl.Series) -> pl.Series:
        rows = some.str.contains(_DISGUISE).arg_true()
        read = with_matches_read(some.gather(rows), _DISGUISE, lambda disguise: _plain(disguise)[0])
        return patched(some, rows, read).str.contains("|".join(_HINTS[kind] for kind in kinds))

    found = hinted(texts)
    rows = (~found & texts.str.contains(INLINE_MARK)).arg_true()
    return patched(found, rows, hinted(texts.gather(rows).str.replace_all(INLINE_MARK, "")))


def _spans_in(text: str, kinds: Collection[str], regions: Collection[str]) -> list[Span]:
    plain, place_of = _plain(text)
    digits = _IDS_AND_TIMES.sub(lambda match: "\0" * len(match[0]), plain)
    finders: dict[str, Callable[[], Spans]] = {
        "email": lambda: _emails(plain),
        "card": lambda: _cards(digits),
        "iban": lambda: _ibans(digits),
        "phone": lambda: phone_spans(digits, regions),
        "secret": lambda: secret_spans(plain),
    }
    return [Span(*place_of(*span), kind) for kind in KINDS if kind in kinds for span in finders[kind]()]


def _plain(text: str) -> tuple[str, Callable[[int, int], tuple[int, int]]]:
    """The text without escapes, entities and invisible characters, and the way back from a span of it."""
    ends, lost = [], [0]  # where each replacement ends in the plain text, and the characters lost up to there

    def replacement(match: re.Match[str]) -> str:
        read = "" if match[0] == "\\" else re.sub(f"[{INVISIBLE}]", "", html.unescape(read_escapes(match[0])))
        lost.append(lost[-1] + len(match[0]) - len(read))
        # Half a step later if nothing is left, so that it falls outside a span on either side.
        ends.append(match.end() - lost[-1] + (0 if read else 0.5))
        return read

    def place_of(start: int, end: int) -> tuple[int, int]:
        return start + lost[bisect_left(ends, start + 1)], end + lost[bisect_right(ends, end)]

    plain = _HIDING.sub(replacement, text)
    return plain if plain.isascii() else plain.translate(ascii_forms()), place_of


_LETTER = rf"[^\W{TOUCHING}]"
_IN_NAME = rf"(?:{_LETTER}|[.%+-])"
# A name in Chinese counts only if no Latin name ends it, since the sentence runs straight into an address.
_MAILBOX = rf"(?<!{_IN_NAME}){_IN_NAME}++(?:'{_IN_NAME}++)?|(?<!\w)[{TOUCHING}]++"
_TOP_LEVEL = rf"(?!(?:png|jpe?g|gif|svg|webp)\b)(?:[A-Za-z]{{2,}}+(?![^\W\d_{TOUCHING}])|[^\W\d_]{{2,}})"
# Compiled on first use, since its wide classes would add 6 ms to every start.
_EMAIL = rf"(?:{_MAILBOX})\\?@(?:[^\W_][\w-]*+\.)+{_TOP_LEVEL}"
# An account on a machine, as in git@host:team/app.git or ssh root@host, is no mailbox.
_BEFORE_LOGIN = re.compile(r"(?:://|\b(?:ssh|scp|sftp)(?: -\w(?: \S+)?)* )$")
_AFTER_LOGIN = re.compile(r":(?:~|[\w.-]{0,99}/(?!/))")


def _emails(text: str) -> Spans:
    for match in re.finditer(_EMAIL, text) if "@" in text else ():
        start, end = match.span()
        is_login = _BEFORE_LOGIN.search(text[max(0, start - 60) : start]) or _AFTER_LOGIN.match(text, end)
        if not (is_login or match[0].startswith("git@")):
            yield start, end


_DIGIT_GROUPS = re.compile(
    rf"(?<![A-Za-z0-9])(?<!\d\.)(?:\d{{4}}(?:\.\d{{4}}){{3}}|\d++(?:{GAP}\d++)*+)(?![A-Za-z]+\d)"
)
# The issuers' first digits, with the lengths that each gives out.
_ISSUED = re.compile(
    r"4(?:\d{12}|\d{15}|\d{18})|5[1-5]\d{14}|2[2-7]\d{14}|3[47]\d{13}|3[0689]\d{12,17}|35\d{14,17}"
    r"|(?:5[0678]|6\d)\d{11,17}"
)


def _cards(text: str) -> Spans:
    """Any run of digit groups may be the card, since an expiry date or an amount often stands beside it."""
    for run in _DIGIT_GROUPS.finditer(text):
        groups = list(re.finditer(r"\d+", run[0])) if len(run[0]) >= 13 else []
        for first, start in enumerate(groups):
            digits = ""
            for group in groups[first : first + 5] if len(start[0]) >= 4 else ():
                digits += group[0][:20]
                if _ISSUED.fullmatch(digits) and _has_card_checksum(digits):
                    yield run.start() + start.start(), run.start() + group.end()


def _has_card_checksum(digits: str) -> bool:
    from stdnum import luhn

    return luhn.is_valid(digits)


_IBAN = re.compile(rf"(?<![A-Za-z0-9])(?=(([A-Za-z]{{2}})\d\d(?:{GAP}?[A-Za-z0-9]){{11,30}}))")


def _ibans(text: str) -> Spans:
    for match in _IBAN.finditer(text):
        from stdnum import iban, numdb

        # The registry writes a country's form as lengths and types, such as 4!a6!n8!n.
        form = numdb.get("iban").info(match[2].upper())[0][1].get("bban", "99")
        length = 4 + sum(map(int, re.findall(r"\d+", form)))
        marks = list(re.finditer("[A-Za-z0-9]", match[1]))[:length]
        if len(marks) == length and iban.is_valid("".join(mark[0] for mark in marks), check_country=False):
            yield match.start(), match.start() + marks[-1].end()
