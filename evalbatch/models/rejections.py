"""Tells a refusal of one request from a server that refuses them all.

Providers word both in many ways, and give both the same statuses. So no wording decides: a refusal is the
request's own fault if the server answers a request that was sent after it.
"""

import logging
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Generic, TypeVar

from evalbatch.errors import EvalbatchError, UnfinishedError
from evalbatch.models.answer import Answer
from evalbatch.models.parallel import concurrently

log = logging.getLogger("evalbatch")

Request = TypeVar("Request")  # its text names the row that it is for

# After so many refusals in a row, the server is tested at once and not only at the end.
_PATIENCE = 10
_REMEDY = "Check the account and the model's settings; the same command resumes."


@dataclass(frozen=True)
class _Exchange(Generic[Request]):
    request: Request
    answer: Answer
    sent: float
    received: float

    def __str__(self) -> str:
        return f"{self.request}: {self.answer.error}".rstrip(".")


def ask_each(
    ask: Callable[[Request], Answer], requests: Sequence[Request], concurrency: int, answered_before: Request | None
) -> Generator[tuple[Request, Answer], None, None]:
    """Yields a refusal only once it is known to be the request's own, and raises if the server refuses all."""
    server = _Server(ask, answered_before)
    with closing(concurrently(server.send, requests, concurrency)) as exchanges:
        for _, exchange in exchanges:
            yield from ((each.request, each.answer) for each in server.settled_by(exchange))
    if server.in_doubt:
        yield from ((each.request, each.answer) for each in server.probe())


class _Server(Generic[Request]):
    """What is known of the server so far."""

    def __init__(self, ask: Callable[[Request], Answer], answered_before: Request | None) -> None:
        self.ask, self.answered_before = ask, answered_before
        self.in_doubt: list[_Exchange[Request]] = []  # the refusals that no later answer has cleared
        self.stop: EvalbatchError | None = None

    def send(self, request: Request) -> _Exchange[Request]:
        if self.stop:  # raised from here, so that the answers under way still arrive
            raise self.stop
        sent = time.perf_counter()
        return _Exchange(request, self.ask(request), sent, time.perf_counter())

    def settled_by(self, exchange: _Exchange[Request]) -> list[_Exchange[Request]]:
        """The exchanges whose outcome is known, now that this one has ended."""
        if exchange.answer.refused:
            self.in_doubt.append(exchange)
            return self._after_a_refusal()
        if exchange.answer.error:
            return [exchange]
        self.answered_before = exchange.request
        return [exchange, *self._cleared_by(exchange)]

    def probe(self) -> list[_Exchange[Request]]:
        """Repeats a request that was answered before, which clears every refusal or raises."""
        first = self.in_doubt[0]
        if self.answered_before is None:
            raise UnfinishedError(f"Every call failed. The first refusal is of {first}. {_REMEDY}")
        repeated = self.send(self.answered_before)
        if repeated.answer.error:
            raise UnfinishedError(
                f"The server refused {first}. A request that it answered before now fails too,"
                f" so the fault is not that row's. {_REMEDY}"
            )
        return self._cleared_by(repeated)

    def _after_a_refusal(self) -> list[_Exchange[Request]]:
        if self.answered_before is None:
            # A server that refuses all cannot be told from a list that starts badly, and refusals cost nothing.
            if len(self.in_doubt) == _PATIENCE:
                log.warning(f"No request has been answered yet. The first refusal is of {self.in_doubt[0]}.")
        elif len(self.in_doubt) >= _PATIENCE:
            try:
                return self.probe()
            except EvalbatchError as error:
                self.stop = error
        return []

    def _cleared_by(self, answered: _Exchange[Request]) -> list[_Exchange[Request]]:
        cleared = [each for each in self.in_doubt if each.received <= answered.sent]
        self.in_doubt = [each for each in self.in_doubt if each.received > answered.sent]
        return cleared
