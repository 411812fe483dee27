"""The top-level members of JSON records. Keys that few records have share one column, so they cost only their size."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import msgspec
import polars as pl
import pyarrow

from evalbatch.values import exact, guard
from evalbatch.values.column import Values
from evalbatch.values.decode import Decoded
from evalbatch.values.fast import Keys
from evalbatch.values.series import all_rows, filtered, nulls, patched

# The column that holds each record's rare members. It is spread into columns when a run finishes.
RARE = "$rare"
MEMBERS = pl.List(pl.Struct({"key": pl.String, "kind": pl.UInt8, "text": pl.String}))

# Up to this many keys each get a column. Past it, a column is for a key that this share of the records has.
_FEW_KEYS = 64
_COMMON = 0.2

# An object of plain values, whose keys have no escapes, and whose numbers are spelled as a parser spells them.
_NUMBER = r"-?(?:0|[1-9][0-9]*)(?:\.(?:0|[0-9]*[1-9]))?"
_FLAT_MEMBER = rf'"[^"\\\x00-\x1f]*": ?(?:{guard.STRING}|{_NUMBER}|true|false|null)'
_FLAT_OBJECT = rf"^\{{{_FLAT_MEMBER}(?:, ?{_FLAT_MEMBER})*\}}{guard.SPACE}$"
_MEMBER = r""""[^"]*": ?(?:"(?:[^"\\]|\\.)*"|[^,}]+)"""
_WORTH_CUTTING = 200  # rows

_as_lines = msgspec.json.Encoder(enc_hook=lambda value: msgspec.Raw(exact.dump(value))).encode_lines


@dataclass(frozen=True)
class Selection:
    """The keys that a suite needs as columns, and whether it has any use for the others."""

    named: frozenset[str]
    others: bool


class TopLevel(Decoded):
    """Of `root`, only the kinds can be relied on."""

    def __init__(self, texts: pl.Series, selection: Selection) -> None:
        self._named, self._others = selection.named, selection.others
        self._passed_over: dict[str, None] = {}
        self._loose: list[pl.DataFrame] = []  # the members of the records that no guard proved
        super().__init__(texts, None)

    def columns(self) -> dict[str, pl.Series]:
        """A few of the keys that were passed over are empty columns, so that a message can suggest them."""
        rare = self._give_columns(pl.concat(self._loose)) if self._loose else None
        columns = {key: values.pack() for (key,), values in self.members.items()}
        columns |= {key: nulls(len(self._texts), pl.Null) for key in islice(self._passed_over, _FEW_KEYS)}
        return columns if rare is None else columns | {RARE: rare}

    def _paths_in(self, documents: list[Any]) -> Collection[Keys]:
        keys = dict.fromkeys(chain.from_iterable(each for each in documents if type(each) is dict))
        return [(key,) for key in self._wanted_of(keys)]

    def _wanted_of(self, keys: Collection[str]) -> list[str]:
        if not self._others:
            self._passed_over |= {key: None for key in keys if key not in self._named}
        return [key for key in keys if self._others or key in self._named]

    def _learnable(self, sample: list[Any]) -> list[Any]:
        """A guard that lists rare keys proves no more rows, and makes a column of each."""
        counts = Counter(chain.from_iterable(each for each in sample if type(each) is dict))
        least = 2 if sum(count > 1 for count in counts.values()) <= _FEW_KEYS else len(sample) * _COMMON
        common = {key for key, count in counts.items() if count >= least} | self._named
        return [each for each in sample if type(each) is not dict or common.issuperset(each)]

    def _settle_exactly(self) -> None:
        """A flat object is cut into its members by a regex, whatever its keys, in half the time of parsing it."""
        if len(self._rest) > _WORTH_CUTTING:
            is_flat = self._rest.str.contains(_FLAT_OBJECT)
            rows = self._rows.filter(is_flat)
            self._loose.append(_cut_apart(self._rest.filter(is_flat), rows))
            self._own_objects = patched(self._own_objects, self._rows, is_flat)
            self._leave(~is_flat)
        super()._settle_exactly()

    def _store_parsed(self, documents: list[Any]) -> None:
        objects = [each if type(each) is dict else {} for each in documents]
        if not self._others:
            return super()._store_parsed(documents)
        lines = _as_lines(chain.from_iterable(map(dict.values, objects))).decode()
        if not lines:
            return None
        members = {
            "row": self._rows.repeat_by(pl.Series(map(len, objects), dtype=pl.UInt32)).explode().drop_nulls(),
            "key": pl.Series(list(chain.from_iterable(objects)), dtype=pl.String),
            "json": pl.Series([lines[:-1]]).str.split("\n").explode(),
        }
        return self._loose.append(pl.DataFrame(members))

    def _give_columns(self, members: pl.DataFrame) -> pl.Series | None:
        """Puts the members of common keys into their columns, and returns the `MEMBERS` that each row has left."""
        height = len(self._texts)
        members = members if members["row"].is_sorted() else members.sort("row", maintain_order=True)
        counts = members.group_by("key", maintain_order=True).len()
        has_column = pl.col("key").is_in([*self._named, *(key for (key,) in self.members)])
        if not self._others:
            keys = counts.filter(has_column)["key"].to_list()
            self._wanted_of(counts["key"].head(_FEW_KEYS).to_list())
        elif counts.filter(~has_column).height + len(self.members) <= _FEW_KEYS:
            keys = counts["key"].to_list()
        else:
            keys = counts.filter(has_column | (pl.col("len") >= height * _COMMON))["key"].to_list()
        is_common = members["key"].is_in(keys)
        for (key,), some in filtered(members, is_common).partition_by("key", as_dict=True).items():
            some = filtered(some, some["row"].ne_missing(some["row"].shift(-1)))  # the last of a repeated key wins
            before = self.members.get((str(key),)) or Values.missing(height)
            self.members[str(key),] = before.patched(some["row"], Values.from_json(some["json"]))
        return None if not self._others or is_common.all() else _as_lists(filtered(members, ~is_common), height)


def _cut_apart(objects: pl.Series, rows: pl.Series) -> pl.DataFrame:
    """The `row`, `key` and `json` of each member of these flat objects."""
    members = pl.DataFrame({"row": rows, "member": objects.str.extract_all(_MEMBER)}).explode("member")
    _, keys, rest = members["member"].str.splitn('"', 3).struct.unnest()
    return pl.DataFrame({"row": members["row"], "key": keys, "json": rest.str.strip_chars_start(": ")})


def _as_lists(members: pl.DataFrame, height: int) -> pl.Series:
    """From a row for each member, in the order of `row`, to a list for each `row`."""
    values = Values.from_json(members["json"])
    items = pl.DataFrame({"key": members["key"], "kind": values.kind, "text": values.text}).to_struct()
    starts = members["row"].search_sorted(all_rows(height + 1))
    # Polars would group the members again, and these are in order already.
    lists = pyarrow.LargeListArray.from_arrays(
        starts.cast(pl.Int64).to_arrow(), pyarrow.chunked_array(items).combine_chunks()
    )
    return pl.Series(lists)


def as_rows(lists: pl.Series) -> pl.DataFrame:
    """The other way round: `row`, `key`, `kind` and `text`."""
    members = lists.to_frame("member").with_row_index("row").explode("member").unnest("member")
    return members.drop_nulls("key")
