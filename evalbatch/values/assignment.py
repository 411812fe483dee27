"""Gives as many wanted items as can be had an offered item of their own. Items are known by their places."""

from collections.abc import Callable, Set

# Of a wanted item, the offered items that fit it.
Candidates = Callable[[int], Set[int]]


class Assignment:
    """Taking the first that fits is not enough: it may be the only one that fits a later item."""

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = candidates
        self.partner_of: dict[int, int] = {}  # by wanted item
        self.owner_of: dict[int, int] = {}  # by offered item
        # A search that fails shows that the offers it reached lead to no free one, now or later.
        self._dead_ends: set[int] = set()

    def pair(self, wanted: int, offer: int) -> None:
        self.partner_of[wanted], self.owner_of[offer] = offer, wanted

    def find_partner(self, wanted: int) -> bool:
        """Whether it got one. Others may be given another partner to make room, and none loses out."""
        reached_from: dict[int, int] = {}
        asking = [wanted]
        for item in asking:
            offers = set(self._candidates(item)).difference(self._dead_ends, reached_from)
            reached_from |= dict.fromkeys(offers, item)
            if free := offers.difference(self.owner_of):
                self._hand_over(min(free), reached_from)
                return True
            asking += [self.owner_of[offer] for offer in sorted(offers)]
        self._dead_ends.update(reached_from)
        return False

    def _hand_over(self, free: int | None, reached_from: dict[int, int]) -> None:
        while free is not None:
            item = reached_from[free]
            given_up = self.partner_of.get(item)
            self.pair(item, free)
            free = given_up
