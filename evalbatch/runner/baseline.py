"""Which runs the gates compare with. Where that is in doubt, the run stops."""

import logging
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import takewhile
from typing import Final

from evalbatch.analysis.database.timeline import as_of, is_same_night, place_in_time, repeats_work
from evalbatch.analysis.database.written_rules import rule_options
from evalbatch.errors import EvalbatchError
from evalbatch.reading.runs import RunSource, open_run
from evalbatch.store.addresses import Address
from evalbatch.store.manifest import StoredRun, all_hold, runs_in, whole
from evalbatch.suite import Suite
from evalbatch.suite.gate import parse_duration

log = logging.getLogger("evalbatch")

PREVIOUS: Final = "previous"


class Neighbours:
    """The suite's runs in the folder that holds `--out`. Their manifests are read once, on first need.

    A `run` that they are asked about has the path at which it is, or is about to be, published.
    """

    def __init__(self, parent: Address, suite: Suite, baseline: RunSource | None) -> None:
        self.parent, self.suite = parent, suite
        self.named = None if baseline in (None, PREVIOUS) else open_run(baseline).stored
        self.wants_previous = baseline == PREVIOUS or (
            baseline is None and any(gate.needs_baseline and not gate.against for gate in suite.gates)
        )

    @cached_property
    def by_name(self) -> dict[str, StoredRun | EvalbatchError]:
        """Those of other suites too."""
        return runs_in(self.parent)

    @cached_property
    def _in_order(self) -> list[StoredRun]:
        for name, run in self.by_name.items():
            if isinstance(run, StoredRun) and run.manifest.name == self.suite.name and not run.manifest.as_of:
                try:
                    run.manifest.as_of = as_of(whole(run))  # from its rows, and so only once
                except EvalbatchError as error:
                    self.by_name[name] = error
        runs = (run for run in self.by_name.values() if isinstance(run, StoredRun))
        return sorted((run for run in runs if run.manifest.name == self.suite.name), key=place_in_time)

    def update(self, name: str, run: StoredRun | None) -> None:
        """Notes a run that was published since, or forgets one."""
        self.by_name.pop(name, None)
        if run:
            self.by_name[name] = run
        self.__dict__.pop("_in_order", None)

    def newest(self, but_for: str) -> StoredRun | None:
        return next((run for run in reversed(self._in_order) if run.path.name != but_for), None)

    def baseline(self, run: StoredRun) -> StoredRun | None:
        """For the gates that have no `against`."""
        if self.wants_previous:
            others = (other for other in self._before(run) if not repeats_work(run, other))
            return next((other for other in others if not _is_failed_try(other, run)), None)
        named = self.named
        if named and named.path.resolve() == run.path.resolve() and _is_failed_try(named, run):
            raise EvalbatchError(
                f"{named.path} holds a run of this very input, which failed a gate. It would show no drop."
                " Name another --baseline, or give each run its own --out and use `--baseline previous`."
            )
        if named and named.manifest.name != run.manifest.name:
            log.warning(f"The baseline {named.path} is a run of another suite, '{named.manifest.name}'.")
        return named

    def within(self, duration: str, run: StoredRun) -> list[StoredRun]:
        """The runs of that time before this one, oldest first. A night that was scored twice counts once."""
        now, longest = as_of(run), parse_duration(duration)
        nights: list[StoredRun] = []
        for other in takewhile(lambda other: now - as_of(other) <= longest, self._before(run)):
            if not any(is_same_night(other, counted) for counted in (run, *nights)):
                nights.append(other)
        return nights[::-1]

    def _before(self, run: StoredRun) -> Iterator[StoredRun]:
        """The newest first. It never gives the run that this one replaces."""
        runs, own_name = self._in_order, run.path.name
        with in_doubt():
            for name, other in self.by_name.items():
                if isinstance(other, EvalbatchError) and name != own_name:
                    raise other
        earlier = runs[: bisect_left(runs, place_in_time(run), key=place_in_time)]
        return (other for other in reversed(earlier) if other.path.name != own_name)


@contextmanager
def in_doubt() -> Iterator[None]:
    """For a damaged run. An older one, or none, could let a drop through."""
    try:
        yield
    except EvalbatchError as error:
        raise EvalbatchError(
            f"The previous run is in doubt. {error} To go on without it, move it away or name a --baseline."
        ) from None


def _is_failed_try(other: StoredRun, run: StoredRun) -> bool:
    """Whether `other` failed on the same input, and shares a rule that would only be compared with itself."""
    before, now = other.manifest, run.manifest
    if before.baseline is None or all_hold(before.gates) or not before.has_inputs_of(now):
        return False
    rules_now = rule_options(now)
    return any(rule in rules_now for rule in rule_options(before))
