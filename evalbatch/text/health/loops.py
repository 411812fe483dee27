"""Where a text is stuck in a loop: a stretch that comes again and again, with nothing new in between.

Sizes are in bytes of UTF-8, by which a phrase is about as long in one script as in another.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import polars as pl

from evalbatch.text.health.endings import WORD, breaks_in_a_sentence

# The text is sampled at this many places, so that the repeats in a loop of a tenth of it hold two samples.
_SAMPLES = 32
_SAMPLE_SIZE = 24
# A list that is stuck still counts up, as in "12. Rest" and "Step 12: Rest".
_COUNTER = r"((?:^[ \t#*(\[-]*|[.!?] )(?:[A-Za-z]{2,12} )?)[0-9]{1,4}((?:[.):\]]\**(?: |$))|[、．）])"
# It may also find a new head for each item, and say the same of all. Short bodies, such as "in stock", recur by right.
_HEAD = r"(^[ \t]*)[0-9]{1,4}[.)] [^:.\n]{1,60}(:[^\n]{60})"
# What changes from round to round lies between the two groups of a match.
_LABEL = f"(?m){_HEAD}|{_COUNTER}"
_SENTENCE = re.compile(r"\S(?:[^.!?।؟。！？\n]++|[.!?।؟](?! ))*+[.!?।؟。！？]?")
# The lines of a table, of code or of JSON recur by their nature.
_DATA = re.compile(r'[|\t{}=]|": |^\W*$')
_MANY_ROUNDS = 5
# A loop that changes a word in each round has this many words at least, and this share of distinct phrases at most.
_DRIFT_WORDS, _DRIFT_SHARE = 100, 0.35
_LONG_PARAGRAPH = 600  # characters


class Loop(NamedTuple):
    start: int
    end: int
    unit: str  # what comes again
    rounds: int


def may_loop(texts: pl.Series) -> pl.Series:
    """Whether two neighbouring samples of the text, or many, have been said before."""
    raw = pl.col("raw")
    frame = pl.DataFrame({"raw": texts.str.replace_all(_LABEL, "${1}${2}${3}${4}").cast(pl.Binary)})
    frame = frame.with_columns_seq(last=raw.bin.size().cast(pl.Int64) - _SAMPLE_SIZE)
    starts = [pl.col("last") * place // _SAMPLES for place in range(2, _SAMPLES + 1)]
    said = [raw.bin.head(start + _SAMPLE_SIZE - 1).bin.contains(raw.bin.slice(start, _SAMPLE_SIZE)) for start in starts]
    samples = frame.select_seq(each.alias(str(place)) for place, each in enumerate(said))
    twice_running = pl.any_horizontal(pl.col(one) & pl.col(other) for one, other in pairwise(samples.columns))
    often = pl.sum_horizontal(pl.all()) >= _SAMPLES // 4
    return samples.select_seq(twice_running | often).to_series() & (frame["last"] > _SAMPLE_SIZE)


def longest_loop(text: str) -> Loop | None:
    plain = re.sub(_LABEL, lambda label: "".join(label.groups("")), text)
    loops = [loop for loop in (*_periods(plain), *_cycles(plain)) if _is_stuck(plain, loop)]
    if not loops:
        return _drift(text)
    loop = max(loops, key=lambda loop: loop.end - loop.start)
    return loop._replace(start=_with_labels(text, loop.start), end=_with_labels(text, loop.end))


def _is_stuck(text: str, loop: Loop) -> bool:
    """The fewer its rounds, the longer it must be, since a song repeats itself a little too."""
    size = len(text[loop.start : loop.end].encode())
    # Rules, padding and rows of equal cells are long by design.
    if not re.search(r"[^\W\d_]", loop.unit) or ("|" in loop.unit and "\n" not in loop.unit):
        size //= 3
    never_ends = len(text) - loop.end <= len(loop.unit) + 3
    is_last = loop.end >= len(text.rstrip())
    if not is_last and "\n" in loop.unit and re.fullmatch(r"\W*\d[\W\d]*", loop.unit):  # the rows of a matrix
        return False
    is_most = (loop.end - loop.start) * 2 > len(text)
    if loop.rounds >= _MANY_ROUNDS:
        return size >= (60 if never_ends or is_most else 120)
    if loop.rounds == 2:  # only if it was cut off well into the third
        return is_last and size >= max(250, 2 * len(loop.unit.encode()) + _SAMPLE_SIZE) and _is_cut(text)
    return loop.rounds >= 3 and size >= (100 if is_most else 400)


def _is_cut(text: str) -> bool:
    return bool(re.search(r"(?:[^\W_]|[,:，、]|\n\d+\.)\s*\Z", text[-20:])) and breaks_in_a_sentence(text)


def _periods(text: str) -> Iterator[Loop]:
    """Stretches that are one piece of text, written again and again."""
    covered = 0
    size = _SAMPLE_SIZE if text.isascii() else _SAMPLE_SIZE // 2
    for place in range(1, _SAMPLES + 1):
        at = max(len(text) - size, 0) * place // _SAMPLES
        earlier = text.rfind(text[at : at + size], 0, at + size - 1)
        if at < covered or not 0 <= earlier < at:
            continue
        period, unit = at - earlier, text[earlier:at]
        if not (text.startswith(unit, at) or text.endswith(unit, 0, earlier)):
            continue
        start = earlier - _common_length(text[:at][::-1], text[:earlier][::-1])
        end = at + _common_length(text[at:], text[earlier:])
        # The last round may lack the space or the comma that would have come after it.
        rounds = (end - start + min(2, period // 2)) // period
        covered = end if rounds >= _MANY_ROUNDS else covered
        start += start and _to_next_start(text[start : start + period])
        yield Loop(start, end, text[start : start + period], rounds)


def _to_next_start(unit: str) -> int:
    """The text before a loop may end as each round does. A reader wants it quoted from a sentence or a word."""
    boundary = re.search(r"[.!?]\s+|[。！？\n]\s*", unit) or re.search(r"\s+", unit)
    return boundary.end() % len(unit) if boundary else 0


def _common_length(one: str, other: str) -> int:
    """Of the start that they share. Halving leaves the comparing of characters to C."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


def _cycles(text: str) -> Iterator[Loop]:
    """Runs of sentences that have all been said before, in whatever order."""
    said: set[str] = set()
    run: list[re.Match[str]] = []
    for sentence in _SENTENCE.finditer(text):
        if sentence[0] in said and not _DATA.search(sentence[0]):
            run.append(sentence)
            continue
        said.add(sentence[0])
        if run:
            yield from _as_loop(run)
            run = []
    yield from _as_loop(run)


def _as_loop(run: list[re.Match[str]]) -> Iterator[Loop]:
    counts = Counter(sentence[0] for sentence in run)
    # Short lines, such as the answers of a quiz, have few values to take.
    if len(counts) > 4 or (len(counts) > 1 and len("".join(counts).encode()) >= _SAMPLE_SIZE * len(counts)):
        yield Loop(run[0].start(), run[-1].end(), counts.most_common(1)[0][0], 1 + len(run) // len(counts))


def _drift(text: str) -> Loop | None:
    """A last stretch with little that is new. A form or a litany is such too, but has lines, and comes to an end."""
    bare = text.rstrip()
    if _DATA.search(bare[-300:].strip()) or ("\n" in bare[-_LONG_PARAGRAPH:] and not _is_cut(bare)):
        return None
    words = re.findall(WORD, re.sub(r"\d", "0", bare))
    phrases = list(zip(words, words[1:], words[2:], words[3:], strict=False))
    distinct, length = set(), 0
    for count, phrase in enumerate(reversed(phrases), 1):
        distinct.add(phrase)
        if count >= _DRIFT_WORDS and len(distinct) <= count * _DRIFT_SHARE:
            length = count
    if not length:
        return None
    commonest, rounds = Counter(phrases[-length:]).most_common(1)[0]
    first = phrases.index(commonest, len(phrases) - length)
    places = [word.span() for word in islice(re.finditer(WORD, bare), first, first + 8)]
    return Loop(places[0][0], len(bare), bare[places[0][0] : places[-1][1]], rounds)


def _with_labels(text: str, place: int) -> int:
    """From a place in the text without its labels, to that in the text."""
    for label in re.finditer(_LABEL, text):
        before, after = (1, 2) if label[2] else (3, 4)
        if label.end(before) > place:
            break
        place += label.start(after) - label.end(before)
    return place
