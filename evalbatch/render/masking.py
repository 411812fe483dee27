"""Hides the personal data that a run's `pii` rules look for. Without such a rule, text passes unchanged."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from evalbatch.analysis.database.personal_data import kinds_and_regions
from evalbatch.render.row_values import spelled
from evalbatch.store.manifest import StoredRun
from evalbatch.text.escapes import read_escapes
from evalbatch.text.personal import Span, personal_spans

_HIDDEN = "[hidden]"
_SHORTEST_PIECE = 4
_WORD = re.compile(r"[A-Za-z0-9]+|[^\W_A-Za-z0-9]+")
# A word with the groups of digits after it. Where text was cut, that may be the start of an address or a number.
_LAST_WORD = r"(?<![\w.%+@()\\-])[\w.%+@()\\-]++(?: \(?\d[\w().-]*+){0,8}+(?:(?<=\d) )?"
_BEFORE_ELLIPSIS = re.compile(f"{_LAST_WORD}(?=…)", re.ASCII)
_AT_THE_END = re.compile(rf"{_LAST_WORD}(?=\s*\Z)", re.ASCII)


class Masker:
    def __init__(self, run: StoredRun) -> None:
        self.kinds, self.regions = kinds_and_regions(run)
        self.spans = lru_cache(maxsize=4096)(self._spans)

    def _spans(self, text: str) -> list[Span]:
        return personal_spans(text, self.kinds, self.regions) if self.kinds else []

    def whole(self, text: str) -> str:
        """For text that nothing was cut from. Mask first, and cut afterwards."""
        return self.part(text, 0, len(text))

    def part(self, text: str, start: int, end: int) -> str:
        pieces = []
        for span in self.spans(text):
            if span.end > start and span.start < end:
                pieces += [text[start : span.start], f"[{span.kind} hidden]"]
                start = span.end
        return "".join([*pieces, text[start:end]])

    def broken_line(self, text: str) -> str:
        """It may end in the middle of something. If it is CSV, the next cell's digits may disguise a number."""
        if not self.kinds:
            return text
        by_cell = ",".join(map(self.whole, self.quoting(text).split(",")))
        return _AT_THE_END.sub(_HIDDEN, by_cell)

    def quoting(self, text: str, sources: Iterable[Any] = ()) -> str:
        """For a sentence that may quote pieces of the `sources`, too short to be known for what they are."""
        if not self.kinds:
            return text
        hidden = {(span.start, span.end): f"[{span.kind} hidden]" for span in self.spans(text)}
        pieces = [match.span() for match in _BEFORE_ELLIPSIS.finditer(text)]
        pieces += [piece for secret in self._secrets_in(sources) for piece in _pieces_of(secret, text)]
        parts, done = [], 0
        for start, end in sorted([*hidden, *pieces], key=lambda span: (span[0], -span[1])):
            if start >= done:
                parts += [text[done:start], hidden.get((start, end), _HIDDEN)]
            done = max(done, end)
        return "".join([*parts, text[done:]])

    def _secrets_in(self, sources: Iterable[Any]) -> set[str]:
        """As they are written, as they read, and as bare digits and letters."""
        texts = [spelled(source) for source in sources if source is not None]
        written = {text[span.start : span.end] for text in texts for span in self.spans(text)}
        read = {read_escapes(secret) for secret in written}
        bare = {re.sub(r"\W", "", secret) for secret in read if "@" not in secret}
        return {secret.lower() for secret in written | read | bare}


def _pieces_of(secret: str, text: str) -> Iterator[tuple[int, int]]:
    """The runs of whole words of the text that stand in the secret."""
    words = [word.span() for word in _WORD.finditer(text)]
    for first, (start, _) in enumerate(words):
        after = first
        while after < len(words) and text[start : words[after][1]].lower() in secret:
            after += 1
        if after > first and words[after - 1][1] - start >= _SHORTEST_PIECE:
            yield start, words[after - 1][1]
