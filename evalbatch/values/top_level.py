"""The top-level members of JSON records. Keys that few records have share one column, so they cost only their size."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, groupby, islice
from types import NoneType
from typing import Any

import msgspec
import polars as pl

from evalbatch.values import exact
from evalbatch.values.column import Kind, Values
from evalbatch.values.series import all_rows, in_lists, list_bounds, nulls

# The column that holds each record's rare members. It is spread into columns when a run finishes.
RARE = "$rare"

# Up to this many keys each get a column. Past it, a column is for a key that this share of the records has.
_FEW_KEYS = 64
_COMMON = 0.2

_as_lines = msgspec.json.Encoder(enc_hook=lambda value: msgspec.Raw(exact.dump(value))).encode_lines


@dataclass(frozen=True)
class Selection:
    """The keys that a suite needs as columns, and whether it has any use for the others."""

    named: frozenset[str]
    others: bool


class TopLevel:
    """Takes parsed records a few at a time. With no selection, each key is a column."""

    def __init__(self, selection: Selection | None) -> None:
        self._selection, self.height = selection, 0
        # For each key that has a column, its runs of rows: as text where all are text, and else as lines of JSON.
        self._runs: dict[str, list[pl.Series | bytes]] = {}
        self._passed_over: dict[str, None] = {}
        # The members of the other keys.
        self._counts: list[int] = []
        self._keys: list[pl.Series] = []
        self._values: list[bytes] = []
        self.too_deep: set[int] = set()  # the rows with a value that is nested past the limit

    def add(self, records: list[dict[str, Any]]) -> None:
        """It may empty them."""
        others = set().union(*records) - self._runs.keys()
        if others:
            others -= self._give_columns(records, others)
        keeps_others = bool(others and self._selection and self._selection.others)
        for key, runs in self._runs.items():
            values = [each.pop(key, None) for each in records] if keeps_others else [each.get(key) for each in records]
            runs.append(pl.Series(values, dtype=pl.String) if is_all_text(values) else _as_lines(values))
        if keeps_others:
            self._counts += [0] * (self.height - len(self._counts)) + list(map(len, records))
            self._keys.append(pl.Series(list(chain.from_iterable(records)), dtype=pl.String))
            self._values.append(_as_lines(chain.from_iterable(map(dict.values, records))))
        elif others and len(self._passed_over) < _FEW_KEYS:
            self._passed_over |= dict.fromkeys(key for each in records for key in each if key in others)
        self.height += len(records)

    def add_if_usual(self, lines: list[bytes]) -> bool:
        """Only if each line is a record with no new key, and with text where the last ones had. It saves a third."""
        if not 0 < len(self._runs) <= _FEW_KEYS:
            return False
        is_text = {key: not isinstance(runs[-1], bytes) for key, runs in self._runs.items()}
        try:
            rows = list(map(msgspec.structs.astuple, map(_decoder(*is_text.items()), lines)))
        except (ValueError, RecursionError):
            return False
        for key, values in zip(self._runs, zip(*rows, strict=True), strict=True):
            self._runs[key].append(pl.Series(values, dtype=pl.String) if is_text[key] else _as_lines(values))
        self.height += len(lines)
        return True

    def _give_columns(self, records: list[dict[str, Any]], new: set[str]) -> set[str]:
        """To those of the new keys that deserve one. A key that was rare stays so, since its earlier rows are."""
        selection = self._selection
        if selection is None or (selection.others and not self._keys and len(self._runs) + len(new) <= _FEW_KEYS):
            chosen = new
        elif selection.others and not self._keys:
            counts = Counter(chain.from_iterable(records))
            chosen = {key for key in new if key in selection.named or counts[key] >= max(2, len(records) * _COMMON)}
        else:
            chosen = new & selection.named
        # In the order that a reader of the file expects.
        for key in dict.fromkeys(chain.from_iterable(records)) if chosen else ():
            if key in chosen:
                self._runs[key] = [nulls(self.height, pl.String)] if self.height else []
        return chosen

    def columns(self) -> dict[str, pl.Series]:
        """A few of the keys that were passed over are empty columns, so that a message can suggest them."""
        columns = {key: self._column(runs).pack() for key, runs in self._runs.items()}
        columns |= {key: nulls(self.height, pl.Null) for key in islice(self._passed_over, _FEW_KEYS)}
        if not self._keys:
            return columns
        counts = pl.Series(self._counts + [0] * (self.height - len(self._counts)), dtype=pl.UInt32)
        values = self._within_depth(
            _from_lines(self._values), all_rows(self.height).repeat_by(counts).explode().drop_nulls()
        )
        items = pl.DataFrame({"key": pl.concat(self._keys, rechunk=True), **values.to_frame().to_dict()}).to_struct()
        return columns | {RARE: in_lists(items, list_bounds(counts.cast(pl.Int64)))}

    def _column(self, runs: list[Any]) -> Values:
        parts = [
            _from_lines(list(alike)) if is_json else Values.all_of(Kind.STRING, pl.concat(alike, rechunk=True))
            for is_json, alike in groupby(runs, lambda run: isinstance(run, bytes))
        ]
        values = Values.concat(parts)
        return self._within_depth(Values(values.kind.rechunk(), values.text.rechunk()).without_nulls(), None)

    def _within_depth(self, values: Values, rows: pl.Series | None) -> Values:
        """The parser takes deeper values than the engines do."""
        places = (
            values.is_kind(Kind.ARRAY, Kind.OBJECT) & (values.text.str.len_bytes() >= 2 * exact.MAX_DEPTH)
        ).arg_true()
        texts = values.text.gather(places).str
        places = places.filter(
            texts.count_matches("[", literal=True) + texts.count_matches("{", literal=True) >= exact.MAX_DEPTH
        )
        deep = [place for place in places if exact.is_too_deep(f"[{values.text[place]}]")]
        self.too_deep |= {place if rows is None else rows[place] for place in deep}
        if not deep:
            return values
        return values.patched(pl.Series(deep, dtype=pl.UInt32), Values.repeated(None, len(deep)))


@lru_cache(64)
def _decoder(*keys: tuple[str, bool]) -> Callable[[bytes], Any]:
    """Of records with at most those keys, each of which may be held to text."""
    fields = [
        (f"key{place}", str | None if is_text else Any, msgspec.field(name=key, default=None))
        for place, (key, is_text) in enumerate(keys)
    ]
    return msgspec.json.Decoder(msgspec.defstruct("Record", fields, forbid_unknown_fields=True, gc=False)).decode


def is_all_text(values: list[Any]) -> bool:
    return {str, NoneType}.issuperset(map(type, values))


def _from_lines(blocks: list[bytes]) -> Values:
    # Polars takes text that starts like an archive for one.
    return Values.from_json(pl.read_lines(b"".join([b"\n", *blocks])).to_series()[1:].rechunk())


def as_rows(lists: pl.Series) -> pl.DataFrame:
    """A row for each member in the column `RARE`: `row`, `key`, `kind` and `text`."""
    members = lists.to_frame("member").with_row_index("row").explode("member").unnest("member")
    return members.drop_nulls("key")
