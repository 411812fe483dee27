"""When a phrase occurs in a text.

A text has two readings: as it is written, and as it looks, without invisible characters, markup
or unusual forms of letters and hyphens. A phrase occurs if it is in either, so `**` can still be banned.
The second reading is appended to the first, and only where it differs.

The work has two stages. `searchable` is cheap, is done once for all rules, and settles the letters of each word.
`tidied` settles what is between words, and is for the rows that a phrase's `hint` leaves in doubt.
"""

import html
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

import polars as pl

from evalbatch.text.escapes import ESCAPE, read_escapes, unescaped
from evalbatch.text.markup import without_html, without_markdown, without_tags
from evalbatch.text.scripts import INVISIBLE, TOUCHING
from evalbatch.text.spans import ENTITY, LINK_TARGET, TAG
from evalbatch.values import unicode
from evalbatch.values.column import Values
from evalbatch.values.series import all_rows, patched

NEXT_READING = "\ufdd0"  # a noncharacter, which Unicode keeps for such use
# Full-width, half-width and mathematical letters and digits, and the full-width signs that go with them.
OTHER_FORMS = r"＃-＆＋．／０-９＠Ａ-Ｚａ-ｚ\uff66-\uff9f\U0001d400-\U0001d7ff"
_FILLERS = INVISIBLE + r"\u0640"  # Arabic's tatweel only stretches a word
_STRAIGHT = dict.fromkeys("‘’‚‛", "'") | dict.fromkeys("“”„‟", '"')
_USUAL_SIGNS = dict.fromkeys("‐‑‒–−﹣－", "-") | {"ʼ": "'", "…": "..."}
_TOUCHING = re.compile(f"[{TOUCHING}]")

_LETTER = r"[\p{L}\p{M}]"
_MARKUP_IN_WORDS = rf"{ENTITY}|{_LETTER}(?:[*~`\[]|{LINK_TARGET}|{TAG})+{_LETTER}|\d{TAG}+\d"
_BETWEEN_WORDS = rf"(?:[^a-zA-Z0-9]|{LINK_TARGET}|{TAG})*"
_HIDES_LETTERS = f"[{_FILLERS}{OTHER_FORMS}]"


def searchable(values: Values, case_sensitive: bool, for_ascii: bool = False) -> pl.Series:
    """Unless `case_sensitive`, it is ready for a `(?i)` regex. With `for_ascii`, only for ASCII phrases."""
    texts = values.text
    # Most texts are searchable as they stand. The engine leaps to the rare characters of these two
    # patterns, and would crawl through one that joined them.
    has_marks = texts.str.contains(r"[*~`\\<&]|[)\]]\w") | texts.str.contains(r"\w\[")
    rows = (values.unusual | has_marks).arg_true()
    # One pass rules out the rows that nothing below would change.
    unsettled = unicode.MEETS_ASCII if for_ascii else r"[^\x00-\x7f]"
    rows = _having(texts, rows, rf"\\|{_MARKUP_IN_WORDS}|{_HIDES_LETTERS}|{unsettled}")
    if rows.is_empty():
        return texts
    some = _with_reading(unescaped(texts.gather(rows)), f"{_HIDES_LETTERS}|{_MARKUP_IN_WORDS}", _as_it_looks)
    places = _having(some, all_rows(len(some)), unsettled) if for_ascii else all_rows(len(some))
    settle = unicode.normal if case_sensitive else unicode.caseless
    return patched(texts, rows, patched(some, places, settle(some.gather(places))))


def _having(texts: pl.Series, rows: pl.Series, pattern: str) -> pl.Series:
    return rows.filter(texts.gather(rows).str.contains(pattern)) if len(rows) else rows


def tidied(texts: pl.Series, case_sensitive: bool) -> pl.Series:
    """`searchable` texts, in which to look for `tidied_phrases` literally."""
    texts = _with_reading(texts, rf"[*_~`\\\]>{''.join(_USUAL_SIGNS)}]", _with_usual_signs)
    return _evenly_spaced(texts if case_sensitive else texts.str.to_lowercase())


def tidied_phrases(phrases: pl.Series, case_sensitive: bool) -> pl.Series:
    # A phrase without letters, such as a dash or a zero-width space, asks for that very character.
    rows = phrases.str.contains(r"[\p{L}\p{N}]").arg_true()
    phrases = patched(phrases, rows, _usual_letters(phrases.gather(rows)).str.replace_many(_USUAL_SIGNS))
    return _evenly_spaced(unicode.normal(phrases) if case_sensitive else unicode.folded(phrases))


def hints(tidy_phrases: list[str]) -> list[str]:
    """For each phrase, a quick regex that matches every `searchable` text in which it occurs."""
    runs = pl.Series(tidy_phrases).str.extract_all(r"[\p{L}\p{M}--ʼ]+|\d+").to_list()
    return [_BETWEEN_WORDS.join(words) for words in runs]


def with_word_edges(found: list[str]) -> list[str]:
    """`hints` for whole words."""
    # Only ASCII's word boundary is quick. Emphasis may put an underscore between it and the phrase.
    found = [re.sub("^(?=[A-Za-z0-9])", r"(?-u:\\b)_*", hint) for hint in found]
    return [re.sub("(?<=[A-Za-z0-9])$", r"_*(?-u:\\b)", hint) for hint in found]


def _with_reading(texts: pl.Series, needed: str, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
    rows = texts.str.contains(needed).arg_true()
    if rows.is_empty():
        return texts
    some = texts.gather(rows)
    return patched(texts, rows, some + NEXT_READING + read(some))


def _as_it_looks(texts: pl.Series) -> pl.Series:
    return without_markdown(_usual_letters(without_html(texts)))


def _with_usual_signs(texts: pl.Series) -> pl.Series:
    # A second reading has lost its tags already, and what looks like one there was written as &lt;b&gt;.
    texts = texts.zip_with(texts.str.contains(NEXT_READING, literal=True), without_tags(texts))
    return without_markdown(texts).str.replace_many(_USUAL_SIGNS)


def _usual_letters(texts: pl.Series) -> pl.Series:
    texts = texts.str.replace_all(f"[{_FILLERS}]+", "")
    rows = texts.str.contains(f"[{OTHER_FORMS}]").arg_true()
    usual = [
        re.sub(f"[{OTHER_FORMS}]{{1,99}}", lambda run: unicodedata.normalize("NFKC", run[0]), text)
        for text in texts.gather(rows)
    ]
    return patched(texts, rows, pl.Series(usual, dtype=pl.String))


def _evenly_spaced(texts: pl.Series) -> pl.Series:
    return texts.str.replace_many(_STRAIGHT).str.replace_all(r"\s{2,}|[^\S ]", " ")


def find_word(text: str, phrase: str, start: int = 0) -> int:
    """Where the phrase first stands as a whole word, or -1."""
    at = text.find(phrase, start)
    while at >= 0:
        end = at + len(phrase)
        if not (_joins(text[at - 1 : at], phrase[:1]) or _joins(text[end : end + 1], phrase[-1:])):
            return at
        at = text.find(phrase, at + 1)
    return -1


@lru_cache(maxsize=10_000)
def _joins(neighbour: str, edge: str) -> bool:
    """Whether a neighbouring character makes one word with the phrase's edge. Without spaces, none can tell."""
    if not neighbour or _TOUCHING.match(neighbour) or _TOUCHING.match(edge):
        return False
    is_mark = unicodedata.category(neighbour)[0] == "M" and neighbour != "\ufe0f"
    return neighbour.isalpha() or neighbour.isdecimal() or is_mark or neighbour in "_\u00ad\u2060"


def locate(text: str, phrase: str, case_sensitive: bool, whole_word: bool) -> tuple[int, int] | None:
    """The start and end, in the text as it is written, of a phrase that is known to occur."""
    find = find_word if whole_word else str.find
    plain, wanted = (text, phrase) if case_sensitive else (text.lower(), phrase.lower())
    if len(plain) == len(text) and (at := find(plain, wanted)) >= 0:
        return at, at + len(wanted)
    # Compare letters and digits alone, and remember where each came from.
    pieces = list(re.finditer(f"{ESCAPE}|{ENTITY}|(?P<hidden>{TAG}|{LINK_TARGET})|(?s:.)", text))
    letters = ["" if piece["hidden"] else _letters(piece[0], case_sensitive) for piece in pieces]
    spans = [piece.span() for piece, some in zip(pieces, letters, strict=True) for _ in some]
    wanted = _letters(phrase, case_sensitive)
    for match in re.finditer(re.escape(wanted), "".join(letters)) if wanted else ():
        start, end = spans[match.start()][0], spans[match.end() - 1][1]
        is_inside_word = _joins(text[end : end + 1].strip("_"), wanted[-1])
        if not (whole_word and is_inside_word):
            return start, end
    return None


@lru_cache(maxsize=10_000)
def _letters(text: str, case_sensitive: bool) -> str:
    text = unicodedata.normalize("NFKD", html.unescape(read_escapes(text)))
    return "".join(filter(str.isalnum, text if case_sensitive else text.casefold()))
