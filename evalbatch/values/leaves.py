"""An object against the expected one, leaf by leaf. A leaf is a value that has no members."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import polars as pl

from evalbatch.values import duck, exact
from evalbatch.values.difference import (
    ABSENT,
    ANY_INDEX,
    Comparer,
    Difference,
    Place,
    canonical_json,
    with_normal_keys,
)
from evalbatch.values.series import marked

# Its place, and how it is wrong if it is.
Leaf = tuple[Place, Difference | None]

# Past this many pairs, the unequal items of a list that has no order are paired as they come.
_MOST_PAIRS = 2_500
# A regex for a shape pays off on this many rows, and grows slow on a long text or after many shapes.
_WORTH_A_SHAPE, _LONGEST_SHAPED, _MOST_SHAPES = 100, 4_000, 16
_STRING = r'"(?:[^"\\]|\\.)*"'
_SCALAR = f"{_STRING}|[-+.0-9a-zE]+"
_LIST = rf"""\[(?:{_STRING}|[^"\[\]]|\[(?:{_STRING}|[^"\[\]])*\])*\]"""


@dataclass(frozen=True)
class LeafComparer:
    comparer: Comparer
    items: bool  # whether the items of a list are its members

    def leaves(self, found: Any, expected: Any, place: Place = ()) -> list[Leaf]:
        """Each expected leaf, and each that was not expected and is not null."""
        leaves: list[Leaf] = []
        self._add(leaves, found, expected, place)
        return leaves

    def _add(self, leaves: list[Leaf], found: Any, expected: Any, place: Place) -> None:
        if self.comparer.ignored and self.comparer.ignores(place):
            return
        own, wanted = type(found), type(expected)
        branches = (dict, list) if self.items else (dict,)
        if place and expected is not ABSENT and not (wanted in branches and expected):
            is_right = (found is ABSENT and expected is None) or (found == expected and _equal_types(found, expected))
            leaves.append((place, None if is_right else self.comparer.first_difference(found, expected, place)))
        elif own not in branches and found is not ABSENT and found is not None:
            leaves.append((place, Difference(place, found, expected)))
        if own is dict or wanted is dict:
            mine = with_normal_keys(found) if own is dict else {}
            theirs = with_normal_keys(expected) if wanted is dict else {}
            for key in theirs | mine:
                self._add(leaves, mine.get(key, ABSENT), theirs.get(key, ABSENT), (*place, key))
        if self.items and (own is list or wanted is list):
            self._add_items(leaves, found if own is list else [], expected if wanted is list else [], place)

    def _add_items(self, leaves: list[Leaf], found: list[Any], expected: list[Any], place: Place) -> None:
        if self.comparer.is_unordered(place):
            found = self._in_best_order(found, expected, place)
        for at, (own, wanted) in enumerate(zip_longest(found, expected, fillvalue=ABSENT)):
            inside = (*place, at)
            each = self.leaves(own, wanted, inside)
            if (own is ABSENT or wanted is ABSENT) and not self.comparer.ignores(inside):
                # An item that one side lacks is wrong, though all that it holds be null.
                whole = Difference(inside, own, wanted)
                each = [(leaf, difference or whole) for leaf, difference in each] or [(inside, whole)]
            leaves += each

    def _in_best_order(self, found: list[Any], expected: list[Any], place: Place) -> list[Any]:
        """Each expected item's partner, or ABSENT, and then the items that have none."""
        if self.comparer.first_difference(found, expected, place) is None:
            return expected
        unpaired: dict[str, list[Any]] = defaultdict(list)
        for item in found:
            unpaired[canonical_json(item)].append(item)
        partners = [same.pop() if (same := unpaired[canonical_json(item)]) else ABSENT for item in expected]
        left = dict(enumerate(item for same in unpaired.values() for item in same))
        lonely = [at for at, partner in enumerate(partners) if partner is ABSENT]

        def unlikeness(pair: tuple[int, int]) -> float:
            leaves = self.leaves(left[pair[1]], expected[pair[0]], (*place, ANY_INDEX))
            return sum(difference is not None for _, difference in leaves) / (len(leaves) or 1)

        pairs = list(zip(lonely, left, strict=False))
        if len(lonely) * len(left) <= _MOST_PAIRS:
            pairs = sorted(((at, other) for at in lonely for other in left), key=unlikeness)
        for at, other in pairs:
            if partners[at] is ABSENT and other in left:
                partners[at] = left.pop(other)
        return [*partners, *left.values()]

    def equal_rows(self, found: pl.Series, expected: pl.Series) -> Iterator[tuple[pl.Series, list[Leaf]]]:
        """Rows whose two JSON texts differ only in spelling, in groups that have the same leaves. It may miss some."""
        if len(found) < _WORTH_A_SHAPE:
            return
        texts = _compact(found)
        rows = (texts != expected).arg_true()
        unequal = rows.filter(texts.gather(rows) != _compact(expected.gather(rows)))
        rows = (~marked(unequal, len(found))).arg_true()
        for _ in range(_MOST_SHAPES):
            if len(rows) < _WORTH_A_SHAPE or len(text := texts[rows[0]]) > _LONGEST_SHAPED:
                return
            example = exact.parse(text)
            fits = texts.gather(rows).str.contains(f"^{self._shape(example)}$")
            yield rows.filter(fits), self.leaves(example, example)
            rows = rows[1:].filter(~fits[1:])

    def _shape(self, value: Any) -> str:
        """A regex for the compact JSON that has its leaves in the same places."""
        if type(value) is dict:
            members = (f"{pl.escape_regex(exact.dump(key))}:{self._shape(item)}" for key, item in value.items())
            return rf"\{{{','.join(members)}\}}"
        if self.items and type(value) is list:
            return rf"\[{','.join(map(self._shape, value))}\]"
        return f"(?:{_SCALAR}|{_LIST})" if type(value) is list else f"(?:{_SCALAR})"


def _equal_types(one: Any, other: Any) -> bool:
    """Of values that Python calls equal, as it does `true` and 1."""
    return exact.dump(one) == exact.dump(other) if type(one) is list else type(one) is type(other)


def _compact(texts: pl.Series) -> pl.Series:
    return duck.select(texts.to_frame("text"), "json(text)::varchar").to_series()
