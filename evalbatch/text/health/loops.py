"""Where a text is stuck in a loop: a stretch that comes again and again, with nothing new in between.

Sizes are in bytes of UTF-8, by which a phrase is about as long in one script as in another.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

# The text is sampled at this many places, so that a loop of a tenth of it holds a sample.
_SAMPLES = 24
_SAMPLE_SIZE = 24
# A list that is stuck still counts up, as in "12. Rest" and "Step 12: Rest".
_COUNTER = r"(?m)((?:^[ \t#*(\[-]*|[.!?] )(?:[A-Za-z]{2,12} )?)[0-9]{1,4}((?:[.):\]]\**(?: |$))|[、．）])"
_SENTENCE = re.compile(r"[^\s].*?(?:[.!?।؟](?= )|[。！？]|$)", re.MULTILINE)
# The lines of a table or of JSON recur by their nature.
_DATA = re.compile(r'[|\t{}=]|": |^\W*$')
_LEAST_ROUNDS = 4
_LEAST_SIZE = 120


class Loop(NamedTuple):
    start: int
    end: int
    unit: str  # what comes again
    rounds: int


def may_loop(texts: pl.Series) -> pl.Series:
    """Whether some sample of the text has been said before."""
    raw = pl.col("raw")
    frame = pl.DataFrame({"raw": texts.str.replace_all(_COUNTER, "${1}${2}").cast(pl.Binary)})
    frame = frame.with_columns_seq(last=raw.bin.size().cast(pl.Int64) - _SAMPLE_SIZE)
    starts = [pl.col("last") * place // _SAMPLES for place in range(2, _SAMPLES + 1)]
    said = [raw.bin.head(start + _SAMPLE_SIZE - 1).bin.contains(raw.bin.slice(start, _SAMPLE_SIZE)) for start in starts]
    return frame.select_seq((pl.col("last") > _SAMPLE_SIZE) & (pl.sum_horizontal(said) >= 2)).to_series()


def longest_loop(text: str) -> Loop | None:
    plain = re.sub(_COUNTER, r"\1\2", text)
    loops = [loop for loop in (*_periods(plain), *_cycles(plain)) if _is_stuck(plain, loop)]
    if not loops:
        return None
    loop = max(loops, key=lambda loop: loop.end - loop.start)
    return loop._replace(start=_with_counters(text, loop.start), end=_with_counters(text, loop.end))


def _is_stuck(text: str, loop: Loop) -> bool:
    size = len(text[loop.start : loop.end].encode())
    never_ends = len(text) - loop.end <= len(loop.unit) + 3
    least = _LEAST_SIZE // 2 if never_ends else _LEAST_SIZE
    # Rules, padding and rows of equal cells are long by design.
    if not re.search(r"[^\W\d_]", loop.unit) or ("|" in loop.unit and "\n" not in loop.unit):
        least *= 3
    is_most = (loop.end - loop.start) * 2 > len(text) and size >= 100
    return size >= least and loop.rounds >= (3 if is_most else _LEAST_ROUNDS)


def _periods(text: str) -> Iterator[Loop]:
    """Stretches that are one piece of text, written again and again."""
    covered = 0
    size = _SAMPLE_SIZE if text.isascii() else _SAMPLE_SIZE // 2
    for place in range(1, _SAMPLES + 1):
        at = max(len(text) - size, 0) * place // _SAMPLES
        earlier = text.rfind(text[at : at + size], 0, at + size - 1)
        if at < covered or earlier < 0:
            continue
        period = at - earlier
        start = earlier - _common_length(text[:at][::-1], text[:earlier][::-1])
        end = at + _common_length(text[at:], text[earlier:])
        # The last round may lack the space or the comma that would have come after it.
        loop = Loop(start, end, text[start : start + period], (end - start + min(2, period // 2)) // period)
        covered = end if loop.rounds >= _LEAST_ROUNDS else covered
        yield loop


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
        yield from _as_loop(run)
        run = []
    yield from _as_loop(run)


def _as_loop(run: list[re.Match[str]]) -> Iterator[Loop]:
    counts = Counter(sentence[0] for sentence in run)
    # Short lines, such as the answers of a quiz, have few values to take.
    if len(counts) > 1 and len("".join(counts).encode()) >= _SAMPLE_SIZE * len(counts):
        yield Loop(run[0].start(), run[-1].end(), counts.most_common(1)[0][0], 1 + len(run) // len(counts))


def _with_counters(text: str, place: int) -> int:
    """From a place in the text without its counters, to that in the text."""
    for counter in re.finditer(_COUNTER, text):
        if counter.end(1) > place:
            break
        place += counter.start(2) - counter.end(1)
    return place
