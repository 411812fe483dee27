"""Words and sentences, as a reader would count them."""

import re

import polars as pl

from evalbatch.text import spans
from evalbatch.text.scripts import UNSPACED
from evalbatch.values.series import patched
from evalbatch.values.unicode import as_bytes

_BLOCK = 64
_PADDINGS = pl.Series([" " * (_BLOCK - used) for used in range(_BLOCK)])
_WIDE_SPACE = r"[\s--[[:ascii:]]]"
_UNSPACED = re.compile(f"[{UNSPACED}]")


def count_words(texts: pl.Series, unusual: pl.Series) -> pl.Series:
    """Runs of non-space. In a script without spaces, the words that ICU's dictionaries find.

    Only the texts that are `unusual` (see `Values.unusual`) can have such a script, or a wide space.
    """
    rows = unusual.arg_true()
    if rows.is_empty():
        return _count_runs(texts)
    spaced = texts.gather(rows).str.replace_all(_WIDE_SPACE, " ")
    unspaced = spaced.str.contains(_UNSPACED.pattern)
    by_dictionary = pl.Series(map(_count_by_dictionary, spaced.filter(unspaced)), dtype=pl.UInt32)
    return patched(_count_runs(patched(texts, rows, spaced)), rows.filter(unspaced), by_dictionary)


def _count_runs(texts: pl.Series) -> pl.Series:
    """Counted on a bitmap of the bytes, which is several times faster than matching each word."""
    # Padded with spaces to whole blocks, so that a text's count is the sum of its blocks'.
    blocks = texts.str.len_bytes() // _BLOCK + 1
    codes = as_bytes(texts + _PADDINGS.gather(texts.str.len_bytes() % _BLOCK)).explode()
    is_space = (codes == 32) | ((codes >= 9) & (codes <= 13))
    word_ends = (~is_space[:-1] & is_space[1:]).extend_constant(False, 1)
    so_far = word_ends.reshape((-1, _BLOCK)).arr.sum().cum_sum().gather(blocks.cum_sum() - 1)
    return so_far - so_far.shift(1, fill_value=0)


def _count_by_dictionary(text: str) -> int:
    from icu4py.breakers import WordBreaker

    runs = text.split()
    unspaced = [run for run in runs if _UNSPACED.search(run)]
    # A hyphen would split a word such as Wi-Fi, which counts once in any other text.
    pieces = WordBreaker(" ".join(unspaced).replace("-", ""), "und")
    return len(runs) - len(unspaced) + sum(piece[0].isalnum() for piece in pieces)


_MONTHS = "Jan|Feb|Mär|Apr|Mai|Jun|Jul|Aug|Sep|Okt|Nov|Dez"
_TITLES = "Sra|Srta|Dra|Dña|Mme|Mlle|Hr|Fr|Nr|Sig|Dott|bzw|ca|vgl|ggf|inkl|evtl|[Aa]pprox|им|ул|проф|[zdu]\\. ?[Bha]"
_BEFORE_NUMBERS = "vol|ch|sec|art|eq|est|pp|rs|tel|ext|ver|ref|abs|bd"
# Applied in order, these leave plain prose, in which only a blank line or a mark such as `.` ends a sentence.
_TO_PROSE = [
    (spans.CODE, "Code"),
    (spans.TAG, " "),
    (f"([.!?]){spans.CITATION}+", "$1"),
    (r"[。！？][」』](と|って)", "$1"),  # a Japanese quotation inside a sentence
    (r"[*_)\]]\.(\s)", " closed.$1"),  # after a closing mark, a full stop shortens no word
    (spans.LIST_MARK, "\x00"),
    (r"(\x00.*)\n\s*\n", "$1\x00"),  # the end of a list
    (r"""[!?.]["”»’')]+,?( \p{Ll})""", "$1"),  # "Go!" he said.
    (r"""[*_"'“”„‘’«»‹›「」『』()（）\[\]<>《》]""", ""),
    (r"(?:\.\.\.|…)( \p{Ll})", "$1"),
    (r"…(\s)", ".$1"),
    (rf"(\d)\.( (?:{_MONTHS})|\s?Jahrh)", "$1$2"),  # German ordinals
    (rf"((?:^|\s)(?:{_TITLES}))\. ", "$1 "),
    (r"(?:([:：] )1|([.!?] |(?:^|\s)Step )\d{1,2})\. (\p{Lu})", "$1$2$3"),  # a list inside a line
    (rf"(\s(?i:{_BEFORE_NUMBERS}))\.( \d)", "$1$2"),
    (r" \.(\p{L})", " $1"),  # .NET
    (r"\s{2,}|[^\S ]", " "),
    (r"[:：] ?\x00", ": "),  # the first item finishes the sentence that brings in the list
    (r"\x00", "\n\n"),
]
# Where sentences start with capitals, a short word and a full stop before a small letter is an abbreviation.
_ABBREVIATION = r"([\s.]\p{L}{1,4})\.( \p{Ll}[\p{Ll}\s.,])"
_LONGEST_RUN = 2000


def count_sentences(texts: pl.Series) -> pl.Series:
    """A list item is a sentence even without a full stop. A heading or a greeting is not."""
    from sentencex import segment  # type: ignore[import-untyped]

    for pattern, replacement in _TO_PROSE:
        texts = texts.str.replace_all(pattern, replacement)
    cased = texts.str.contains(r"^\P{L}*\p{Lu}").arg_true()
    # Twice, since one abbreviation may follow another.
    joined = texts.gather(cased).str.replace_all(_ABBREVIATION, "$1$2").str.replace_all(_ABBREVIATION, "$1$2")
    counts = [
        sum(any(map(str.isalnum, sentence)) for sentence in segment("en", _in_short_runs(text)))
        for text in patched(texts, cased, joined)
    ]
    return pl.Series(counts, dtype=pl.UInt32)


def _in_short_runs(text: str) -> str:
    """The time that sentencex takes grows with the square of a run that has no space."""
    if len(text) <= _LONGEST_RUN:
        return text
    runs = text.split(" ")
    return " ".join(run[at : at + _LONGEST_RUN] for run in runs for at in range(0, len(run), _LONGEST_RUN))
