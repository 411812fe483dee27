"""`citations`: markers such as [2], [1, 3], [2-4], [^1], 【2】 and [Source 2] name real sources."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl
from pydantic import field_validator

from evalbatch.checks.base.check_input import CheckInput
from evalbatch.checks.base.quoting import clipped
from evalbatch.checks.base.result import Problem, Result
from evalbatch.checks.base.value_check import CountCheck
from evalbatch.options import Column, RowValue
from evalbatch.text import spans
from evalbatch.text.matches import matches
from evalbatch.text.scripts import ascii_forms
from evalbatch.values.column import Values

# Beside a marker that cites by number, anything in brackets may name a source.
_BRACKETED = rf"{spans.OPENING_BRACKET}[^\[\]【】［］〔〕\n]{{1,200}}{spans.CLOSING_BRACKET}\(?"
_DEFINITION = r"(?m:^) {0,3}\[[^\[\]\n]+\]:"
_LABELLED = re.compile(rf"^(?:{spans.SOURCE_LABEL}|#)(?=\d)")
_SEPARATOR = re.compile(r",?\s(?:and|&)\s|[,;、]")
# A page, or the title in [Source 2: Returns].
_DETAIL = re.compile(rf"{spans.PAGE}|(?<=\d):\s[^;]*")
# As in 【4:0†source】, where the number after the colon counts the sources from 0.
_DAGGER = re.compile(r"(\d{1,9})(?::(\d{1,9}))?†.*")
_NUMBERS = re.compile(r"([0-9]{1,18})(?:\s*[-‐‑–—]\s*\^?([0-9]{1,18}))?")

Sources = range | frozenset[str]


def _sources(value: Any) -> Sources | None:
    if type(value) in (int, float) and 0 <= value < 2**62 and value == int(value):
        return range(1, int(value) + 1)
    ids = [value] if isinstance(value, str) and not value.startswith("[") else value
    if isinstance(ids, list) and all(type(each) in (str, int, float) for each in ids):
        return frozenset(each if isinstance(each, str) else str(each).removesuffix(".0") for each in ids)
    return None


def _entries(content: str, named: frozenset[str], are_numbered: bool) -> list[str]:
    """What a marker cites, without words such as "Source", unless they are part of a source's own name."""
    if dagger := _DAGGER.fullmatch(content):
        return [str(int(dagger[2]) + 1) if dagger[2] else dagger[1]]
    listed = _DETAIL.sub("", content.replace("，", ",").strip("*"))
    entries = [entry.strip().removeprefix("^") for entry in _SEPARATOR.split(listed)]
    entries = [entry if entry in named else entry.translate(ascii_forms()) for entry in entries]
    # Beside names such as doc-1, "Source 2" has a label, and doc-2 is another name.
    return [
        _LABELLED.sub("", entry) if entry not in named and (are_numbered or " " in entry) else entry
        for entry in entries
    ]


def _cited(marker: str, sources: Sources | None) -> Iterator[tuple[str, int, bool]]:
    """Each entry of a marker: as written, how many sources it cites, and whether they all exist."""
    link = marker.endswith("(")
    content = marker.removesuffix("(")[1:-1].removesuffix("\\")
    named = sources if isinstance(sources, frozenset) else frozenset()
    are_numbered = all(map(str.isdigit, named))
    if not link and are_numbered:
        content = re.sub(r"\bS(?=\d)", "", content)  # [S3] is a source, while [S3](...) may be Amazon's
    entries = [content] if content in named else _entries(content, named, are_numbered)
    # Words in brackets are citations only where sources have names, or as a footnote.
    may_be_named = content.startswith("^") or (not link and not are_numbered)
    if not all(
        entry in named or _NUMBERS.fullmatch(entry) or (may_be_named and re.fullmatch(r"\S+", entry))
        for entry in entries
    ):
        return
    for entry in entries:
        if entry in named or not (numbers := _NUMBERS.fullmatch(entry)):
            yield entry, 1, sources is None or entry in named
            continue
        first, last = int(numbers[1]), int(numbers[2] or numbers[1])
        if isinstance(sources, range):
            exists = first in sources and last in sources
        else:
            exists = sources is None or all(str(number) in named for number in range(first, last + 1))
        yield entry, min(max(last - first, 0) + 1, 10**6), exists and first <= last


class Citations(CountCheck):
    """Citation markers are there, and each names a source."""

    name = "citations"

    sources: RowValue = None

    @field_validator("sources")
    @classmethod
    def _ids_or_a_count(cls, sources: Any) -> Any:
        if not isinstance(sources, Column) and _sources(sources) is None:
            raise ValueError("expected a list of ids, or a count N for the sources 1 to N")
        return sources

    def examine(self, inputs: CheckInput) -> Result:
        frame = inputs.frame
        markers: list[list[tuple[str, int]]] = [[] for _ in range(frame.height)]
        found = matches(frame["text"], f"{spans.CODE}|{_DEFINITION}|{_BRACKETED}|{spans.CITATION}")
        for row, marker, start in found.select("row", "written", "start").iter_rows():
            if marker[0] not in "`~ " and not marker.endswith(":"):  # neither code nor a definition
                markers[row].append((marker, start))
        per_row = isinstance(self.sources, Column)
        sources = (
            list(map(_sources, Values.of(frame["sources"]).cells_typed.to_python()))
            if per_row
            else [_sources(self.sources)] * frame.height
        )
        counts, problems = [], []
        for row_markers, row_sources in zip(markers, sources, strict=True):
            count, problem = 0, None
            for marker, start in row_markers:
                for entry, cited, exists in _cited(marker, row_sources):
                    count += cited
                    if not (exists or problem):
                        span = start, start + len(marker.removesuffix("("))
                        words = _in_words(row_sources)
                        problem = Problem("cites [{}], {}", clipped(entry), words, found=entry, span=span)
            counts.append(count)
            problems.append(problem)
        usable = pl.Series([not per_row or each is not None for each in sources])
        return Result.first_of(
            inputs.require(
                usable, "has no usable expected value: sources are a list of ids or a count", unevaluable=True
            ),
            inputs.with_problems(problems),
            self.require_count(inputs, pl.Series(counts), "citation", "citations"),
        )


def _in_words(sources: Sources | None) -> str:
    if sources is None:
        return "which runs backwards"
    if not sources:
        return "and there are no sources"
    listed = f"1 to {len(sources)}" if isinstance(sources, range) else clipped(", ".join(sorted(sources)))
    return f"and the sources are {listed}"
