"""Parses a column of JSON texts once, exactly.

A guard (see `guard`) proves which rows the vectorized decoder gets right. Rows that plainly are not
JSON are settled by their first and last characters. Only the rest go to the exact parser, one by one.
"""

from collections.abc import Collection
from functools import cached_property
from itertools import compress
from typing import Any

import polars as pl

from evalbatch.values import duck, exact
from evalbatch.values.column import Kind, Values
from evalbatch.values.fast import FastDecoder, Keys
from evalbatch.values.not_json import JSON_SPACE, plain_problems
from evalbatch.values.series import all_rows, marked, masked, nulls, patched, repeated

_SAMPLE_ROWS = 300
_SAMPLE_CHARACTERS = 500_000
# Below these counts of rows, parsing each is cheaper than learning a guard, or another one.
_WORTH_A_GUARD = 200
_WORTH_A_GUARD_IF_SHORT = 2_000
_SHORT_BYTES = 500
_WORTH_ANOTHER_GUARD = 5_000
_MAX_GUARDS = 3


class Decoded:
    """The values at `wanted`, of which none is inside another, and why the texts that are not JSON are not."""

    def __init__(self, texts: pl.Series, wanted: Collection[Keys] = ()) -> None:
        height = len(texts)
        self.problem = nulls(height, pl.String)  # null for JSON, and where there is no text
        self.members = {keys: Values.missing(height) for keys in wanted}
        self._texts, self._wanted = texts, wanted
        self._own_objects = repeated(False, height)  # objects that keep their own text
        self._parsed: tuple[pl.Series, list[Any]] = (all_rows(0), [])  # the other rows that the exact parser read
        # The rows that are not settled yet. The first guard sees them all, so what it decodes is in place already.
        self._rows, self._rest = all_rows(height), texts

        proven = self._settle_by_guard() if _is_worth_a_guard(texts) else 0
        self._settle_plainly_broken()
        for _ in range(_MAX_GUARDS - 1):
            if min(proven, len(self._rows)) >= _WORTH_ANOTHER_GUARD:
                proven = self._settle_by_guard()
        self._settle_exactly()

    @cached_property
    def root(self) -> Values:
        """Each whole document. An object's text may have white space around it."""
        rows, documents = self._parsed
        others = (self.problem.is_null() & ~self._own_objects & ~marked(rows, len(self._texts))).arg_true()
        values = Values.all_of(Kind.OBJECT, masked(self._texts, self._own_objects))
        if len(others):
            values = values.patched(others, Values.from_json(self._texts.gather(others).str.strip_chars(JSON_SPACE)))
        return values.patched(rows, Values.from_python(documents))

    def _store(self, found: dict[Keys, Values]) -> None:
        for keys, values in found.items():
            self.members[keys] = self.members[keys].patched(self._rows, values)

    def _leave(self, unsettled: pl.Series) -> None:
        self._rows, self._rest = self._rows.filter(unsettled), self._rest.filter(unsettled)

    def _settle_by_guard(self) -> int:
        """Returns how many rows the guard proved."""
        sample = _sample(self._rest.drop_nulls())
        decoder = FastDecoder(sample, self._wanted)
        proven = decoder.proves(self._rest)
        if proven.any():
            self._store(decoder.decode(masked(self._rest, proven)))
            if all(type(document) is dict for document in sample):
                self._own_objects = patched(self._own_objects, self._rows, proven)
            self._leave(~proven)
        return int(proven.sum())

    def _settle_plainly_broken(self) -> None:
        self._leave(self._rest.is_not_null())
        if len(self._rest):
            plain = plain_problems(self._rest)
            self.problem = patched(self.problem, self._rows, plain)
            self._leave(plain.is_null())

    def _settle_exactly(self) -> None:
        documents, problems = _parse_each(self._rest)
        self.problem = patched(self.problem, self._rows, problems)
        self._leave(problems.is_null())
        if not documents:
            return
        self._store({keys: Values.from_python(_at(documents, keys)) for keys in self._wanted})
        # An object keeps its own text, unless that has an escape which DuckDB would refuse.
        as_written = pl.Series([type(each) is dict for each in documents]) & ~self._rest.str.contains(r"\\u[dD]")
        self._own_objects = patched(self._own_objects, self._rows, as_written)
        self._parsed = self._rows.filter(~as_written), list(compress(documents, ~as_written))


def elements(arrays: Values) -> tuple[pl.Series, Values]:
    """The elements of every array, in order, each with the row that it came from."""
    frame = pl.DataFrame({"text": arrays.text}).with_row_index("row").filter(arrays.is_kind(Kind.ARRAY))
    frame = duck.select(frame, """"row", json_transform(text, '["JSON"]') as text""").explode("text")
    return frame["row"], Values.from_json(frame["text"].fill_null("null"))


def _is_worth_a_guard(texts: pl.Series) -> bool:
    rows = texts.count()
    if rows > _WORTH_A_GUARD_IF_SHORT:
        return True
    return rows > _WORTH_A_GUARD and texts.str.len_bytes().sum() > rows * _SHORT_BYTES


def _parse_each(texts: pl.Series) -> tuple[list[Any], pl.Series]:
    """The documents of the texts that parse, and each text's problem."""
    documents: list[Any] = []
    problems: list[str | None] = [None] * len(texts)
    for place, text in enumerate(texts.to_list()):
        try:
            documents.append(exact.parse(text))
        except exact.NotJson as error:
            problems[place] = str(error)
    return documents, pl.Series(problems, dtype=pl.String)


def _sample(texts: pl.Series) -> list[Any]:
    spread = texts.sample(min(len(texts), _SAMPLE_ROWS), seed=0)
    characters_before = spread.str.len_bytes().cum_sum().shift(2).fill_null(0)
    return _parse_each(spread.filter(characters_before < _SAMPLE_CHARACTERS))[0]


def _at(documents: list[Any], keys: Keys) -> list[Any]:
    for key in keys:
        documents = [document.get(key, ...) if type(document) is dict else ... for document in documents]
    return documents
