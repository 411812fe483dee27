"""Sets one row's tool calls against the expected ones, and says where they first part."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple

from evalbatch.checks.base.quoting import clipped, differing
from evalbatch.checks.base.result import Problem
from evalbatch.values import exact
from evalbatch.values.assignment import Assignment
from evalbatch.values.difference import Comparer, Difference
from evalbatch.values.paths import Path, spell_place

ONLY_FAILED = "has call {} of {} as expected, but it failed"


class NumberedCall(NamedTuple):
    number: int  # among all the calls of its list, from 1
    name: str  # of an expected call, it may be a glob
    key: str | None  # the arguments as canonical JSON; None in an expected call that takes any
    turn: int | None = None  # of the conversation, in which it was made
    failed: bool = False


class CallProblem(Problem):
    """A problem with one of the calls that were made."""

    def __init__(self, call: NumberedCall, template: str, *details: object, argument: str = "", **more: Any) -> None:
        found = f"{call.name}: {argument}" if argument else call.name
        super().__init__(template, *details, found=found, **more)
        self.call = call


def name_fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


@dataclass(frozen=True)
class Matching:
    made: list[NumberedCall]
    expected: list[NumberedCall]
    extra_arguments: bool
    unordered: list[Path]  # of the lists that are sorted in each key

    def judge(self, mode: str, ordered: bool) -> tuple[Problem | None, float]:
        """The problem, and the share of the calls that are right."""
        if mode in ("any", "none"):
            problem = self._any_or_none(mode)
            return problem, float(problem is None)
        pairing = Assignment(self._candidates.__getitem__)
        right = sum(map(pairing.find_partner, range(len(self.expected))))
        problem = self._unpaired(pairing.partner_of, mode)
        if ordered:
            right = self._longest_in_order()
        if problem is None and right < len(self.expected):
            problem = self._out_of_order(mode)
        whole = max(len(self.expected), len(self.made) if mode == "exact" else 0)
        return problem, right / whole if whole else 1.0

    @cached_property
    def _candidates(self) -> list[set[int]]:
        """For each expected call, the places of the calls that meet it."""
        failed = {at for at, call in enumerate(self.made) if call.failed}
        return [places - failed for places in self._fitting]

    @cached_property
    def _fitting(self) -> list[set[int]]:
        """The same, with the calls that failed."""
        by_name: dict[str, set[int]] = defaultdict(set)
        by_arguments: dict[str, set[int]] = defaultdict(set)
        for at, call in enumerate(self.made):
            by_name[call.name].add(at)
            for part in self._parts_to_match(call.key):
                by_arguments[part].add(at)
        named = {
            pattern: {at for name, places in by_name.items() if name_fits(name, pattern) for at in places}
            for pattern in {call.name for call in self.expected}
        }
        return [
            named[call.name].intersection(*(by_arguments[part] for part in self._parts_to_match(call.key)))
            for call in self.expected
        ]

    def _parts_to_match(self, key: str | None) -> list[str]:
        """A call fits if it has all the parts of the expected one: its arguments as a whole, or else each."""
        if key is None:
            return []
        if self.extra_arguments and isinstance(arguments := exact.parse(key), dict):
            return [*(exact.dump({name: value}) for name, value in arguments.items()), "{}"]
        return [key]

    def _fits(self, wanted: int, offered: int) -> bool:
        return offered in self._candidates[wanted]

    def _difference(self, made: NumberedCall, expected: NumberedCall) -> Difference | None:
        own, wanted = exact.parse(made.key or "{}"), exact.parse(expected.key or "{}")
        if self.extra_arguments and isinstance(own, dict) and isinstance(wanted, dict):
            own = {name: value for name, value in own.items() if name in wanted}
        return Comparer(unordered=self.unordered).first_difference(own, wanted)

    def _any_or_none(self, mode: str) -> Problem | None:
        hits = set[int]().union(*(self._fitting if mode == "none" else self._candidates))
        if mode == "none":
            return forbidden_call(self.made[min(hits)]) if hits else None
        return None if hits else Problem("has none of the calls [{}]", clipped(", ".join(map(_spelled, self.expected))))

    def _unpaired(self, partners: dict[int, int], mode: str) -> Problem | None:
        taken = set(partners.values())
        spare = [call for at, call in enumerate(self.made) if at not in taken]
        for at, expected in enumerate(self.expected):
            if at not in partners and (failed := self._fitting[at] - self._candidates[at]):
                call = self.made[max(failed)]
                return CallProblem(call, ONLY_FAILED, call.number, call.name)
            if at not in partners:
                return self._lacking(expected, spare)
        if mode == "exact" and spare:
            return CallProblem(spare[0], "has an extra call {}: {}", spare[0].number, _spelled(spare[0]))
        return None

    def _lacking(self, expected: NumberedCall, spare: list[NumberedCall]) -> Problem:
        """A spare call of the same tool is most likely the expected one, gone wrong."""
        whole = f"{expected.name} {expected.key or ''}".strip()
        if near_miss := self._nearest(expected, spare):
            call, difference = near_miss
            field = spell_place(difference.place)
            argument = field or "the whole of its arguments"
            template = "has call {} of {} with other arguments: {} is {}, expected {}"
            details = call.number, call.name, argument, *differing(difference)
            return CallProblem(call, template, *details, argument=argument, field=field, expected=whole)
        # Other calls of the tool are right, and arguments that are cut short would look just like theirs.
        lacking = _spelled(expected)
        if lacking != whole and (sibling := self._nearest(expected, self.made)):
            place, (_, wanted) = sibling[1].place, differing(sibling[1])
            lacking = f"{expected.name} where {spell_place(place)} is {wanted}" if place else lacking
        return Problem("lacks the expected call {}: {}", expected.number, lacking, found=expected.name, expected=whole)

    def _nearest(self, expected: NumberedCall, calls: list[NumberedCall]) -> tuple[NumberedCall, Difference] | None:
        """The call of the same tool that has most in common with the expected one, if it differs."""
        alike = [call for call in calls if name_fits(call.name, expected.name)]
        nearest = max(alike, key=lambda call: _arguments_in_common(call, expected), default=None)
        difference = nearest and self._difference(nearest, expected)
        return (nearest, difference) if nearest and difference else None

    def _longest_in_order(self) -> int:
        """How many of the expected calls can be found in their own order."""
        # `ends[n]` is the earliest call at which n + 1 of the expected calls so far have been found.
        ends: list[int] = []
        for candidates in self._candidates:
            for at in sorted(candidates, reverse=True):
                length = bisect_left(ends, at)
                ends[length : length + 1] = [at]
        return len(ends)

    def _out_of_order(self, mode: str) -> Problem:
        """Every expected call was made, but not in that order."""
        if mode == "exact":
            at = next(at for at in range(len(self.made)) if not self._fits(at, at))
            made, expected = self.made[at], self.expected[at]
            template = "has its calls in another order: call {} is {}, expected {}"
            return CallProblem(made, template, made.number, _spelled(made), _spelled(expected))
        later = iter(range(len(self.made)))
        at = next(at for at in range(len(self.expected)) if not any(self._fits(at, each) for each in later))
        early, after = self.expected[at], self.expected[at - 1]
        template = "has its calls in another order: {} does not come after {}"
        return CallProblem(self.made[max(self._candidates[at])], template, _spelled(early), _spelled(after))


def forbidden_call(call: NumberedCall) -> Problem:
    return CallProblem(call, "has the forbidden call {}: {}", call.number, _spelled(call))


def _spelled(call: NumberedCall) -> str:
    return call.name if call.key is None else f"{call.name} {clipped(call.key)}"


def _arguments_in_common(made: NumberedCall, expected: NumberedCall) -> int:
    own, wanted = exact.parse(made.key or "{}"), exact.parse(expected.key or "{}")
    if not (isinstance(own, dict) and isinstance(wanted, dict)):
        return 0
    return sum(name in own and own[name] == value for name, value in wanted.items())
