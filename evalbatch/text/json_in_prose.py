"""The JSON document in a reply that also has other text."""

import re
from collections.abc import Iterator

import polars as pl

from evalbatch.text.fences import fenced_blocks, only_block, unwrap_fence
from evalbatch.text.spans import FENCE
from evalbatch.values import exact
from evalbatch.values.decode import Decoded
from evalbatch.values.series import all_rows, patched

# One block that opens an object, in a text with no other backticks.
_ONE_FENCED_OBJECT = r'^(?:[^`]*\n)?```\w*\r?\n\s*(?:\[\s*)?\{\s*"[^`]*\n```(?:\r?\n[^`]*)?$'
_OPENER = re.compile(r"[\[{]")
# Stands before a value inside an object whose brackets no longer balance.
_MEMBER_NAME = re.compile(r'[,{]\s*"[^"\n]*"\s*:\s*$')
_STARTS_LIKE_JSON = re.compile(
    r"""\{\s*+(?:["'“/{]|\w++\s*+:)
      | \[\s*+(?:["'{\[]|(?:-?\d[\d.]*+|true|false|null)\s*+,(?![^\[\]{}"]*\)))""",
    re.VERBOSE,
)
_HAS_MEMBERS = re.compile(r"""[\[\s]*+\{\s*+(?:["'“/]|\w++\s*+:)""")
_OPENS_A_MEMBER = re.compile(r'\{\s*+"[^"\n]*+"\s*+:')
_MARKED_AS_JSON = re.compile(r"[ \t`~]*+json", re.IGNORECASE)
# A citation, a checkbox or an index, unless it has a line to itself or a colon announces it.
_MARKER = re.compile(r"\[ ?\d{0,3}\]")
_ANNOUNCED = re.compile(r"(?:\n|:|\bis)[ \t`*]*$")
_INDEXED = re.compile(r"[A-Za-z0-9_\])]")


def extract_json(texts: pl.Series) -> pl.Series:
    """Each text's document; a broken one if it has no valid one; the text itself if it has neither."""
    found, rows = texts, all_rows(len(texts))
    for guess in (_fenced, _between_braces):
        if rows.is_empty():
            return found
        guessed = guess(texts.gather(rows))
        parses = Decoded(guessed).problem.is_null()
        found, rows = patched(found, rows.filter(parses), guessed.filter(parses)), rows.filter(~parses)
    rows = rows.filter(texts.gather(rows).str.contains(r"[\[{]|" + FENCE))
    return patched(found, rows, pl.Series(map(_extract_one, texts.gather(rows)), dtype=pl.String))


def _fenced(texts: pl.Series) -> pl.Series:
    is_plain = texts.str.contains(_ONE_FENCED_OBJECT).fill_null(False)
    found = patched(texts, is_plain.arg_true(), only_block(texts.filter(is_plain)))
    return patched(found, (~is_plain).arg_true(), unwrap_fence(texts.filter(~is_plain)))


def _between_braces(texts: pl.Series) -> pl.Series:
    """From the first brace to the last, where the text around them has no brackets and no fence."""
    rows = texts.str.contains(r'(?s)^[^`~\[{"]*\{\s*".*\}[^`~\[{}]*$').arg_true()
    return patched(texts, rows, texts.gather(rows).str.replace(r"^[^{]+", "").str.replace(r"[^}]+$", ""))


def _extract_one(text: str) -> str:
    fenced = sorted(fenced_blocks(text), key=lambda block: bool(_MARKED_AS_JSON.match(text, block[0])))
    blocks = [content for _, _, content in fenced]
    spans = list(_outermost_spans(text))
    # What comes before an object that was cut off is a draft or an example.
    if spans and _is_cut_off(text, *spans[-1]):
        spans = spans[-1:]
    # So is an object in the prose before a block that is marked as JSON, even if that block is broken.
    marked = [start for start, _, block in fenced if _MARKED_AS_JSON.match(text, start) and _HAS_MEMBERS.match(block)]
    spans = [(start, end) for start, end in spans if not marked or end > marked[0]]
    # Each with its start, or None if it is fenced. The fenced come last, and so are tried first.
    candidates = [(text[start:end], start) for start, end in spans] + [(block, None) for block in blocks]
    objects = [each for each in candidates if _HAS_MEMBERS.match(each[0])]
    for candidate, _ in reversed(objects):
        if exact.parses(candidate):
            return candidate
    if found := next((block for block in reversed(blocks) if exact.parses(block)), None):
        return found
    others = [each for each in candidates if _STARTS_LIKE_JSON.match(each[0]) or exact.parses(each[0])]
    if not (objects or others):
        return text
    # Among equals the longest is the document, and the rest are asides such as [0, 1].
    candidate, start = max(reversed(objects or others), key=lambda each: _size(*each))
    # A broken one may end later than its brackets say, so it keeps the text after it.
    return candidate if start is None or exact.parses(candidate) else text[start:]


def _is_cut_off(text: str, start: int, end: int) -> bool:
    return (
        end == len(text) and bool(_OPENS_A_MEMBER.match(text, start)) and not text.rstrip("`\n ").endswith(("}", "]"))
    )


def _size(candidate: str, start: int | None) -> tuple[bool, int]:
    is_fenced_json = start is None and bool(_OPENER.match(candidate.lstrip()))
    return is_fenced_json, len(candidate)


def _outermost_spans(text: str) -> Iterator[tuple[int, int]]:
    """Each run of brackets that is inside no other. JSON that was cut off runs to the end of the text."""
    at = 0
    never_closed: set[int] = set()
    # Quotes in prose can make a later bracket read the rest of the text anew. Some such tries are allowed.
    tries_left = 20
    while tries_left and (opener := _OPENER.search(text, at)):
        start, open_at = opener.start(), [opener.start()]
        for token in () if start in never_closed else exact.STRINGS_AND_BRACKETS.finditer(text, start + 1):
            if token[0] in "[{":
                open_at.append(token.start())
            elif token[0] in "]}":
                open_at.pop()
                if not open_at:
                    at = token.end()
                    break
        if not open_at:
            if _stands_alone(text, start, at):
                yield start, at
        elif _STARTS_LIKE_JSON.match(text, start):
            yield start, len(text)
            return
        else:
            tries_left -= start not in never_closed
            never_closed.update(open_at)
            at = start + 1


def _stands_alone(text: str, start: int, end: int) -> bool:
    before = text[max(0, start - 200) : start]
    if _MARKER.fullmatch(text, start, end):
        return bool(_ANNOUNCED.search(before[-20:] if start else "\n"))
    is_index = text[start] == "[" and _INDEXED.match(before[-1:]) and not before.lower().endswith("```json")
    return not is_index and not (before.rstrip().endswith(":") and _MEMBER_NAME.search(before))
