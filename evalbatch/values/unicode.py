"""Unicode normal form and case folding, paid for only on the rows that need them."""

import unicodedata
from collections.abc import Callable

import polars as pl

from evalbatch.values.series import patched

# Text made of these alone is in NFC, and a regex's `(?i)` folds it as Unicode's full case folding does.
SETTLED = (
    r"\x00-\xb4\xb6-\xde\xe0-\u012f\u0131-\u0148\u014a-\u017e\u0180-\u01ef\u01f1-\u02ff\u1e00-\u1e95"  # Latin
    r"\u1ea0-\u1eff"  # Vietnamese
    r"\u0400-\u0482\u05d0-\u05f4"  # Cyrillic, Hebrew
    r"\u060c\u061b-\u063f\u0641-\u064a\u0660-\u066f\u0671-\u06d5\u06f0-\u06ff"  # Arabic
    # The scripts of India, without the marks that compose or change places.
    r"\u0900-\u093b\u093d-\u0950\u0960-\u09b9\u09bf-\u09ce\u09e0-\u09fb\u0a01-\u0a32\u0a35\u0a38\u0a39\u0a3e-\u0a51"
    r"\u0a5c\u0a66-\u0ab9\u0abd-\u0b39\u0b82-\u0bb9\u0bbf-\u0bd0\u0be6-\u0c39\u0c3d-\u0c4d\u0c58-\u0cb9\u0cbd-\u0cc1"
    r"\u0cc3-\u0ccd\u0ce0-\u0d3a\u0d3f-\u0d4f"
    r"\u3000-\u3029\u3041-\u3096\u30a0-\u30ff\u4e00-\u9fff\uac00-\ud7a3\uff01-\uff5e"  # Chinese, Japanese, Korean
    r"\u2002-\u20cf\u2122\u2190-\u2328\u2500-\u27bf\ufe0f\U0001f1e6-\U0001f1ff\U0001f300-\U0001faff"  # symbols, emoji
)
# Hindi's nukta is settled too, except after the three letters that it composes with, or after a virama.
_UNSETTLED = rf"[^{SETTLED}\u093c]|[\u0928\u0930\u0933\u094d\u09cd\u0a4d\u0acd\u0bcd\u0c4d\u0ccd\u0d4d]\u093c"
# Beside those: wide spaces, invisible characters, Chinese, Japanese and full-width forms.
_UNUSUAL = rf"{_UNSETTLED}|[\s\p{{Cf}}\u2e80-\u9fff\ufe0f\uff01-\uff5e--\x00-\x7f]"
# Only through these can normalising or folding make a run of ASCII, or break one.
MEETS_ASCII = r"[ßİŉſǰẖ-ẚẞ\u037e\u1fef\u2000\u2001\u212aﬀ-ﬆ]|[\x00-\x7f]\p{M}"
_LAST_LATIN_1_BYTE = 0xC3
# Python takes quadratic time to put a run of combining marks in order, so Polars does that for long texts.
_LONG = 2000


def as_bytes(texts: pl.Series) -> pl.Series:
    """Each text as a list of its UTF-8 bytes."""
    return texts.cast(pl.Binary).cast(pl.List(pl.UInt8))


def non_ascii_rows(texts: pl.Series, having: str) -> pl.Series:
    """The rows that match a pattern which no ASCII text can. Lengths rule those out far faster than a regex."""
    rows = (texts.str.len_bytes() != texts.str.len_chars()).arg_true()
    return rows.filter(texts.gather(rows).str.contains(having)) if len(rows) else rows


def unusual_rows(texts: pl.Series) -> pl.Series:
    """The rows that some check must look at more closely. One pass rules out the others for all checks."""
    # Of Latin-1, only a few literals are unusual. Finding them and the highest byte takes half the regex's time.
    highest = as_bytes(texts).list.max()
    latin = highest.is_between(0x80, _LAST_LATIN_1_BYTE).arg_true()
    wider = (highest > _LAST_LATIN_1_BYTE).arg_true()
    latin = latin.filter(texts.gather(latin).str.contains(r"[\x85\xa0\xadµß]"))
    return pl.concat([latin, wider.filter(texts.gather(wider).str.contains(_UNUSUAL))]).sort()


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", _in_order(text))


def fold(text: str) -> str:
    """Unicode's canonical caseless form, in NFC."""
    return nfc(unicodedata.normalize("NFD", _in_order(text)).casefold())


def _in_order(text: str) -> str:
    if len(text) < _LONG or unicodedata.is_normalized("NFD", text):
        return text
    return str(pl.Series([text]).str.normalize("NFD").item())


def normal(texts: pl.Series) -> pl.Series:
    return _settle(texts, nfc)


def caseless(texts: pl.Series) -> pl.Series:
    """Text in which a `(?i)` regex finds a folded phrase just where the folded text holds it."""
    return _settle(texts, fold)


def folded(texts: pl.Series) -> pl.Series:
    return caseless(texts).str.to_lowercase()


def _settle(texts: pl.Series, convert: Callable[[str], str]) -> pl.Series:
    rows = non_ascii_rows(texts, having=_UNSETTLED)
    return patched(texts, rows, pl.Series(map(convert, texts.gather(rows).to_list()), dtype=pl.String))
