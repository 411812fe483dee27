"""Makes many slow calls at once, and hands over each result as it arrives."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def concurrently(
    call: Callable[[Item], Result], items: Sequence[Item], concurrency: int
) -> Iterator[tuple[Item, Result]]:
    """After an error no call begins. Those under way are paid for, so they are still yielded before it is raised."""
    waiting = iter(items)
    arrived: queue.SimpleQueue[tuple[Item, Result] | BaseException | None] = queue.SimpleQueue()
    turn, stop = threading.Lock(), threading.Event()

    def work() -> None:
        try:
            while not stop.is_set():
                with turn:
                    if (item := next(waiting, None)) is None:
                        break
                arrived.put((item, call(item)))
        except BaseException as error:
            stop.set()
            arrived.put(error)
        arrived.put(None)

    # Daemons, so that Ctrl-C does not wait for a server that hangs.
    working = min(concurrency, len(items))
    for _ in range(working):
        threading.Thread(target=work, daemon=True).start()
    errors = []
    try:
        while working:
            if (outcome := arrived.get()) is None:
                working -= 1
            elif isinstance(outcome, BaseException):
                errors.append(outcome)
            else:
                yield outcome
    finally:
        stop.set()
    if errors:
        raise errors[0]
