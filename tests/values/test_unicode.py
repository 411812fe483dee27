import unicodedata

import polars as pl

from evalbatch.text.phrase_search import OTHER_FORMS
from evalbatch.text.scripts import INVISIBLE, UNSPACED
from evalbatch.values import unicode

EVERY_CHARACTER = pl.Series([chr(code) for code in range(0x20000) if not 0xD800 <= code <= 0xDFFF])


def test_the_shortcuts_agree_with_full_normalisation_and_folding():
    # After a letter, so that whatever would combine with it does.
    for before in ("", "e", "\u1100", "Ω"):
        texts = before + EVERY_CHARACTER
        assert unicode.normal(texts).to_list() == [unicode.nfc(text) for text in texts]
    settled = EVERY_CHARACTER.filter(EVERY_CHARACTER.str.contains(f"[{unicode.SETTLED}]"))
    assert [
        text for text, folded in zip(settled, unicode.folded(settled), strict=True) if folded != unicode.fold(text)
    ] == []


def test_only_the_listed_characters_bear_on_ascii():
    others = EVERY_CHARACTER.filter(~("e" + EVERY_CHARACTER).str.contains(unicode.MEETS_ASCII))[128:]
    assert [each for each in others if unicode.fold("e" + each).encode("ascii", "ignore") != b"e"] == []


def test_a_nukta_after_any_character_and_a_long_run_of_marks():
    for texts in (EVERY_CHARACTER + "\u093c", pl.Series(["é" + "\u0301\u0316" * 1500])):
        assert unicode.normal(texts).to_list() == [unicodedata.normalize("NFC", text) for text in texts]


def test_every_character_that_a_check_treats_apart_is_unusual():
    apart = EVERY_CHARACTER.filter(EVERY_CHARACTER.str.contains(rf"[{INVISIBLE}{UNSPACED}{OTHER_FORMS}\s--\x00-\x7f]"))
    assert len(unicode.unusual_rows(apart)) == len(apart)
    assert unicode.unusual_rows(pl.Series(["café – “so”", "थोड़ा इंतज़ार", "Привет"])).is_empty()


def test_no_run_of_settled_characters_needs_normalising():
    settled = set(EVERY_CHARACTER.filter(EVERY_CHARACTER.str.contains(f"[{unicode.SETTLED}]")))
    # Marks of one class never change places.
    assert {unicodedata.combining(character) for character in settled} == {0, 9}
    composed = (character for character in EVERY_CHARACTER if unicode.nfc(character) == character)
    composing = {mark for character in composed for mark in unicodedata.normalize("NFD", character)[1:]}
    assert not composing & settled
