"""Whose credit a wallet's balance is, and whose goes first. Nothing here reads or writes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

SYSTEM = ""


class Source(NamedTuple):
    """The id of who gave the credit, and of who had given it to them, which is where it counts if it is taken back."""

    funder: str = SYSTEM
    origin: str = SYSTEM


Purse: TypeAlias = Counter[Source]


def given_by(funder: str, purse: Purse) -> Purse:
    return Counter({source: micros for source, micros in purse.items() if source.funder == funder})


def draw(purse: Purse, micros: int, *, first: str = SYSTEM) -> Purse:
    """Up to `micros`: from what `first` gave, then from what the system gave, then from the rest."""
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
