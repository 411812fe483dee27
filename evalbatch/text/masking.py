"""Hides personal data and secrets in what is shown. Only the pieces of a text that are asked for are searched."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import is_dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from evalbatch.errors import password_places
from evalbatch.text.personal import KINDS, Span, personal_spans
from evalbatch.values.duck import quote_text
from evalbatch.words import MASKED_NAME, segment_label

Figures = TypeVar("Figures")

_HASH_DIGITS = 10
_NO_TEXT = (int, float, type(None))
# Programs open these, which say where things are on this machine, or run them: `where` is SQL, and is masked already.
_LEFT_AS_THEY_ARE = ("path", "run", "baseline", "where")

# A text is searched a block at a time, with enough on both sides to know what crosses the block's edges.
_BLOCK, _MARGIN, _LONGEST_SECRET = 1024, 128, 8192
_UNBROKEN = re.compile(r"[\w.+/=@%\\-]*", re.ASCII)

_PART = "part"  # the kind of a span that is too short to be known for what it is
_SHORTEST_PART = 4
# A word, an address or a number with its groups of digits.
_TOKEN = re.compile(r"[\w+(](?:[\w.%+@\\-]|(?<=[\d)]) (?=[\d(])|(?<=\d)\)|(?<=\d )\()*+", re.ASCII)
_NO_PLAIN_WORD = re.compile(r"[\d@]|\w\.\w")
_ADDRESS_OR_NUMBER = re.compile(r"@|\d(?:\D{0,2}\d){5}")
_EDGES = {"", *"…\"'“”"}


def value_hash(value: str) -> str:
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()[:_HASH_DIGITS]


def value_hash_sql(text: str) -> str:
    """`value_hash` of an SQL expression."""
    return f"left(sha256({text}), {_HASH_DIGITS})"


def has_name_sql(text: str, name: str) -> str:
    """SQL for whether an expression is this name, which may be masked."""
    pieces = MASKED_NAME.split(name)
    pattern = quote_text("(?s)^" + "(.+)".join(map(re.escape, pieces[::2])) + "$")
    hashes = (
        f"{value_hash_sql(f'regexp_extract({text}, {pattern}, {group})')} = '{tag[-1 - _HASH_DIGITS : -1]}'"
        for group, tag in enumerate(pieces[1::2], 1)
    )
    return f"({text} = {quote_text(name)} or ({' and '.join(hashes) or 'false'}))"


def label_to_mask_later(segment: str | None, value: str | None) -> str:
    """A value with personal data is not shortened, since a part of an address cannot be known for one."""
    return f"{segment} = {value}" if value and personal_spans(value) else segment_label(segment, value)


class Masker:
    """`regions` adds those countries' own ways to write a phone number. If it is not `on`, it hides nothing."""

    def __init__(self, regions: Collection[str] = (), on: bool = True) -> None:
        self.regions, self.on = regions, on
        self._in_window = lru_cache(maxsize=2**14)(self._search)

    def text(self, text: str, start: int = 0, end: int | None = None) -> str:
        """A reply, or this piece of one. An address becomes `[email hidden]`."""
        end = len(text) if end is None else end
        return hidden(text, self.spans(text, start, end), start, end)

    def name(self, name: str) -> str:
        """An id, a segment's value or a sentence that names some. What is hidden keeps a hash, so two stay apart."""
        masked = [tag.span() for tag in MASKED_NAME.finditer(name)]
        for start, end, kind in reversed(self.spans(name, 0, len(name))):
            if not any(start < last and end > first for first, last in masked):
                name = f"{name[:start]}[{kind} hidden #{value_hash(name[start:end])}]{name[end:]}"
        return name

    def names_in(self, figures: Figures) -> Figures:
        """A copy of a summary, a comparison, a scorecard or any such data, in which each text is masked as a name."""
        return self._copy(figures) if self.on else figures

    def _copy(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.name(value)
        if isinstance(value, list):
            return list(map(self._copy, value))
        if isinstance(value, dict):
            return {self._copy(key): self._copy(each) for key, each in value.items()}
        if isinstance(value, msgspec.Struct):
            return msgspec.structs.replace(value, **self._fields(msgspec.structs.asdict(value)))
        if is_dataclass(value) and not isinstance(value, type):
            fields = self._fields(vars(value))
            return replace(value, **fields) if fields else value
        return value

    def _fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Those that may hold text. A summary has thousands of counts, which hold none."""
        copies = {
            name: self._copy(value)
            for name, value in fields.items()
            if not isinstance(value, _NO_TEXT) and name not in _LEFT_AS_THEY_ARE
        }
        if "…" in copies.get("detail", ""):  # an older run's gate may have cut a value in the middle of an address
            copies["detail"] = self.reason(copies["detail"])
        return copies

    def reason(self, sentence: str, sources: Collection[Any] = ()) -> str:
        """A sentence that may quote a part of something in the `sources`, which are the values of its row."""
        if not self.on:
            return sentence
        parts = []
        for token in _TOKEN.finditer(sentence):
            start, end = token.span()
            beside = {sentence[start - 1 : start], sentence[end : end + 1]}
            is_cut = "…" in beside
            is_quotation = is_cut or beside <= _EDGES or _NO_PLAIN_WORD.search(token[0])
            if len(token[0]) < _SHORTEST_PART or not is_quotation:
                continue
            if (is_cut and _ADDRESS_OR_NUMBER.search(token[0])) or self._is_only_in_secrets(token[0], sources):
                parts.append(Span(start, end, _PART))
        return hidden(sentence, _joined([*self.spans(sentence, 0, len(sentence)), *parts]), 0, len(sentence))

    def _is_only_in_secrets(self, token: str, sources: Collection[Any]) -> bool:
        """Each source's first occurrence decides. What stands in the open once is no secret."""
        found = False
        for text in _texts_in(sources):
            if place := _place_of(token.rstrip("."), text):
                if not self.spans(text, *place):
                    return False
                found = True
        return found

    def spans(self, text: str, start: int, end: int) -> list[Span]:
        """The personal data that touches this piece of the text."""
        if not self.on:
            return []
        found = []
        for block in range(start - start % _BLOCK, min(end, len(text)), _BLOCK):
            first, last = _window(text, block)
            spans = (
                Span(first + each.start, first + each.end, each.kind) for each in self._in_window(text[first:last])
            )
            found += [span for span in spans if span.start < min(end, block + _BLOCK) and span.end > max(start, block)]
        return _joined(found)

    def spans_of_broken_line(self, text: str, start: int, end: int) -> list[Span]:
        """It may end in the middle of something. If it is CSV, the next cell's digits may disguise a number."""
        spans = self.spans(text, start, end) + self.spans(text.replace(",", ";"), start, end)
        length = len(text.rstrip())
        for last in list(_TOKEN.finditer(text, max(0, length - _MARGIN)))[-1:] if self.on and end >= length else ():
            if last.end() == length and len(last[0]) >= _SHORTEST_PART and _NO_PLAIN_WORD.search(last[0]):
                spans.append(Span(*last.span(), _PART))
        return _joined(spans)

    def _search(self, window: str) -> list[Span]:
        in_urls = password_places(window) if ":/" in window else []
        return personal_spans(window, KINDS, self.regions) + [Span(*place, "secret") for place in in_urls]


def hidden(text: str, spans: list[Span], start: int, end: int) -> str:
    """This piece of the text, with each span in words."""
    pieces = []
    for span in spans:
        pieces += [text[start : span.start], "[hidden]" if span.kind == _PART else f"[{span.kind} hidden]"]
        start = span.end
    return "".join([*pieces, text[start:end]])


def _window(text: str, block: int) -> tuple[int, int]:
    """It cuts no token in two, and takes in the first line of a private key."""
    first, last = max(0, block - _MARGIN), min(len(text), block + _BLOCK + _MARGIN)
    earliest = max(0, first - _LONGEST_SECRET)
    if (key := text.rfind("-----BEGIN", earliest, first + _MARGIN)) >= 0:
        first = min(first, key)
    return first - _unbroken(text[earliest:first][::-1]), last + _unbroken(text[last : last + _LONGEST_SECRET])


def _unbroken(text: str) -> int:
    match = _UNBROKEN.match(text)
    return match.end() if match else 0


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end, span.kind == _PART)):
        if joined and span.start < joined[-1].end:
            kind = span.kind if joined[-1].kind == _PART else joined[-1].kind
            joined[-1] = Span(joined[-1].start, max(span.end, joined[-1].end), kind)
        else:
            joined.append(span)
    return joined


def _place_of(token: str, text: str) -> tuple[int, int] | None:
    if (start := text.find(token)) >= 0:
        return start, start + len(token)
    # A check may quote a long number without its gaps.
    match = re.search(r"\W{0,2}".join(token), text) if token.isdigit() and len(token) > 6 else None
    return match.span() if match else None


def _texts_in(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | dict):
            yield from _texts_in(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, str | int):
            yield str(value)
