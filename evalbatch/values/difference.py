"""Where two JSON values differ. `true` is not `1`, `2.0` is `2`, and canonically equivalent text is equal."""

from collections.abc import Collection
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

from evalbatch.values import exact
from evalbatch.values.assignment import Assignment
from evalbatch.values.paths import Path
from evalbatch.values.unicode import fold, nfc

Place = tuple[str | int, ...]

# Stands for a key or an element that one side lacks.
ABSENT: Any = ...
# The place of an element whose list has no order. Only `[*]` fits it.
ANY_INDEX = -(2**63)


class Difference(NamedTuple):
    place: Place
    found: Any
    expected: Any


class _Outline(NamedTuple):
    """A value with its numbers taken out. Values that are the same, within any tolerance, have the same shape."""

    shape: str
    numbers: list[float]


@dataclass(frozen=True)
class Comparer:
    ignore_case: bool = False
    trim: bool = False
    tolerance: float = 0
    unordered: Collection[Path] = ()  # lists in which order does not matter
    ignored: Collection[Path] = ()
    null_is_absent: bool = False  # of an object's members

    def first_difference(self, found: Any, expected: Any, place: Place = ()) -> Difference | None:
        if self.ignores(place):
            return None
        if isinstance(found, dict) and isinstance(expected, dict):
            found, expected = with_normal_keys(found), with_normal_keys(expected)
            keys = (key for key in expected | found if self._counts(found.get(key)) or self._counts(expected.get(key)))
            pairs = [(key, found.get(key, ABSENT), expected.get(key, ABSENT)) for key in keys]
        elif isinstance(found, list) and isinstance(expected, list):
            if self.is_unordered(place):
                return None if self._same_in_any_order(found, expected, place) else Difference(place, found, expected)
            pairs = [(at, _element(found, at), _element(expected, at)) for at in range(max(len(found), len(expected)))]
        else:
            return None if self._same_scalar(found, expected) else Difference(place, found, expected)
        differences = (self.first_difference(own, wanted, (*place, step)) for step, own, wanted in pairs)
        return next(filter(None, differences), None)

    def ignores(self, place: Place) -> bool:
        return _among(place, self.ignored)

    def is_unordered(self, place: Place) -> bool:
        return _among(place, self.unordered)

    def _counts(self, member: Any) -> bool:
        """Under `null_is_absent`, a null does not, nor an object of nulls."""
        if not self.null_is_absent:
            return True
        return any(map(self._counts, member.values())) if isinstance(member, dict) and member else member is not None

    def _same_in_any_order(self, found: list[Any], expected: list[Any], place: Place) -> bool:
        """Both are sorted, which puts partners side by side unless several numbers in an element are only near."""

        def in_order(items: list[Any]) -> list[tuple[_Outline, Any]]:
            return sorted(((self._outline(item, (*place, ANY_INDEX)), item) for item in items), key=itemgetter(0))

        own, wanted = in_order(found), in_order(expected)
        if [outline.shape for outline, _ in own] != [outline.shape for outline, _ in wanted]:
            return False

        def same(mine: int, theirs: int) -> bool:
            if own[mine][0].shape != wanted[theirs][0].shape:
                return False
            return self.first_difference(own[mine][1], wanted[theirs][1], (*place, ANY_INDEX)) is None

        places = range(len(own))
        unpaired = {at for at in places if not same(at, at)}
        if any(not self.tolerance or len(own[at][0].numbers) < 2 for at in unpaired):
            return False
        pairing = Assignment(cache(lambda theirs: {mine for mine in places if same(mine, theirs)}))
        for at in set(places) - unpaired:
            pairing.pair(at, at)
        return all(map(pairing.find_partner, unpaired))

    def _outline(self, value: Any, place: Place) -> _Outline:
        if isinstance(value, dict):
            steps: list[tuple[Any, Any]] = sorted(
                each for each in with_normal_keys(value).items() if self._counts(each[1])
            )
        elif isinstance(value, list):
            steps = list(enumerate(value))
        elif isinstance(value, int | float) and not isinstance(value, bool):
            return _Outline("0", [value])
        else:
            return _Outline(repr(self._comparable(value) if isinstance(value, str) else value), [])

        if isinstance(value, list) and self.is_unordered(place):
            parts = [(ANY_INDEX, part) for part in sorted(self._outline(item, (*place, ANY_INDEX)) for item in value)]
        else:
            kept = [(step, item) for step, item in steps if not self.ignores((*place, step))]
            parts = [(step, self._outline(item, (*place, step))) for step, item in kept]
        inside = ",".join(f"{step!r}:{part.shape}" for step, part in parts)
        numbers = [number for _, part in parts for number in part.numbers]
        return _Outline(f"{type(value).__name__}({inside})", numbers)

    def _comparable(self, text: str) -> str:
        return (fold if self.ignore_case else nfc)(text.strip() if self.trim else text)

    def _same_scalar(self, found: Any, expected: Any) -> bool:
        if isinstance(found, str) and isinstance(expected, str):
            return self._comparable(found) == self._comparable(expected)
        if isinstance(found, bool) != isinstance(expected, bool):
            return False
        if self.tolerance and type(found) in (int, float) and type(expected) in (int, float):
            # As written, since doubles put 10.01 a little more than 0.01 from 10.
            return abs(Fraction(str(found)) - Fraction(str(expected))) <= Fraction(str(self.tolerance))
        return bool(found == expected)


def with_normal_keys(members: dict[str, Any]) -> dict[str, Any]:
    return members if "".join(members).isascii() else {nfc(key): value for key, value in members.items()}


def _element(items: list[Any], at: int) -> Any:
    return items[at] if at < len(items) else ABSENT


def _among(place: Place, paths: Collection[Path]) -> bool:
    def fits(step: str | int, wanted: Any) -> bool:
        return step == wanted or (wanted is ... and isinstance(step, int))

    return any(len(path) == len(place) and all(map(fits, place, path)) for path in paths)


def canonical_json(value: Any) -> str:
    """One text for all the values that are equal."""

    def settled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: settled(item) for key, item in sorted(with_normal_keys(value).items())}
        if isinstance(value, list):
            return list(map(settled, value))
        if isinstance(value, float) and value.is_integer():
            return int(value)
        return nfc(value) if isinstance(value, str) else value

    return exact.dump(settled(value))
