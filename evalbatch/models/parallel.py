"""Makes many slow calls at once, and hands over each result as it arrives."""

from collections.abc import Callable, Generator, Sequence
from multiprocessing.pool import ThreadPool
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def concurrently(
    call: Callable[[Item], Result], items: Sequence[Item], concurrency: int
) -> Generator[tuple[Item, Result], None, None]:
    """After an error no call begins. Those under way are paid for, so they are still yielded before it is raised."""
    errors: list[BaseException] = []

    def attempt(item: Item) -> tuple[Item, Result] | None:
        try:
            return None if errors else (item, call(item))
        except BaseException as error:  # an engine's panic is no `Exception`, and the pool would wait for ever
            errors.append(error)
            return None

    # This pool's threads are daemons. With a ThreadPoolExecutor, Ctrl-C would wait for a server that hangs.
    with ThreadPool(min(concurrency, len(items)) or 1) as pool:
        yield from filter(None, pool.imap_unordered(attempt, items))
    if errors:
        raise errors[0]
