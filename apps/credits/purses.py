"""Whose credit a wallet's balance is, and whose goes first. Nothing here reads or writes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

SYSTEM = ""


class Source(NamedTuple):
    """The id of who gave the credit, and of who had given it to them, which is where it counts if it is taken back."""

    funder: str = SYSTEM
    origin: str = SYSTEM


Purse: TypeAlias = Counter[Source]


@dataclass
class Funds:
    """What a wallet can spend, and where. A group's credit pays only for that group's costs, and the system's for any.

    A hold is covered by its own group's credit first.
    """

    given: Counter[str] = field(default_factory=Counter)  # By funder.
    held: Counter[str] = field(default_factory=Counter)  # By group.

    @property
    def covers_its_holds(self) -> bool:
        return self._free_of_system() >= 0

    def spare_in(self, group_id: str) -> int:
        """What is neither spent nor held. It is negative by as much as the group's holds are not covered."""
        return self.given_for(group_id) - self.held[group_id] + max(0, self._free_of_system(apart_from=group_id))

    def available_in(self, group_id: str) -> int:
        return max(0, min(self.spare_in(group_id), self.given.total() - self.held.total()))

    def given_for(self, group_id: str) -> int:
        return 0 if group_id == SYSTEM else self.given[group_id]

    def left_of_grants(self, group_id: str) -> int:
        """Of the group's own credit alone, what is neither spent nor held."""
        return max(0, self.given_for(group_id) - self.held[group_id])

    def bound_elsewhere(self, group_id: str) -> int:
        return self.given.total() - self.given[SYSTEM] - self.given_for(group_id)

    def _free_of_system(self, *, apart_from: str | None = None) -> int:
        drawing = (max(0, held - self.given_for(pk)) for pk, held in self.held.items() if pk != apart_from)
        return self.given[SYSTEM] - sum(drawing)


def by_funder(purse: Purse) -> Counter[str]:
    totals: Counter[str] = Counter()
    for source, micros in purse.items():
        totals[source.funder] += micros
    return totals


def given_by(funder: str, purse: Purse) -> Purse:
    return Counter({source: micros for source, micros in purse.items() if source.funder == funder})


def draw(purse: Purse, micros: int, *, first: str = SYSTEM) -> Purse:
    """Up to `micros`: from what `first` gave, then from what the system gave, then from the rest.

    A cost is never larger than `Funds.available_in`, so it never reaches the rest.
    """
    return _take(purse, micros, _in_spending_order(purse, first))


def undraw(drawn: Purse, micros: int, *, first: str) -> Purse:
    """The part of what was drawn that a bill smaller by `micros` would have left alone."""
    return _take(drawn, micros, reversed(_in_spending_order(drawn, first)))


def not_on_hold(purse: Purse, held_by_group: Mapping[str, int]) -> Purse:
    """What would be left if the holds were spent."""
    free, uncovered = purse.copy(), 0
    for group_id, micros in held_by_group.items():
        own = draw(given_by(group_id, free), micros)
        free -= own
        uncovered += micros - own.total()
    return free - draw(free, uncovered)


def _in_spending_order(purse: Purse, first: str) -> list[Source]:
    return sorted(purse, key=lambda s: (s.funder != first, s.funder != SYSTEM, s.funder, s.origin == SYSTEM, s.origin))


def _take(purse: Purse, micros: int, order: Iterable[Source]) -> Purse:
    taken: Purse = Counter()
    for source in order:
        if (part := min(purse[source], micros)) > 0:
            taken[source] = part
            micros -= part
    return taken
