"""What each bank would charge for one size of request. Only banks that changed are asked again."""

import numpy as np

from apps.scheduling.banks import Banks, Ints, Mask, Size
from apps.scheduling.policies.base import Policy


class Offers:
    def __init__(self, banks: Banks, policy: Policy, size: Size) -> None:
        self._banks = banks
        self._policy = policy
        self._size = size
        self._asked_at = np.full(len(banks), -1)
        self._has_cards = np.ones(len(banks), np.bool_)
        self._fits = np.zeros(len(banks), np.bool_)
        self._cost = np.zeros(len(banks))
        self._best_card = np.zeros(len(banks), np.int32)

    def best(self, among: Mask) -> int | None:
        """The row of the cheapest of these banks in which the request fits."""
        stale = (among & (self._asked_at < self._banks.changed_at)).nonzero()[0]
        if stale.size:
            self._ask(stale)
        rows = (among & self._fits).nonzero()[0]
        if not rows.size:
            return None
        return int(rows[(self._cost[rows] + self._policy.surcharges(rows, self._size)).argmin()])

    def has_cards(self, among: Mask) -> bool:
        """After `best`: whether any of these banks has the cards free, whatever its CPU and memory."""
        return bool((among & self._has_cards).any())

    def cards(self, row: int) -> list[int]:
        """After `best`: the columns of the cards to take in that bank."""
        if self._size.cards <= 1:
            return [int(self._best_card[row])] * self._size.cards
        fitting = self._banks.cards_fit(np.array([row]), self._size)[0].nonzero()[0]
        fullest_first = fitting[self._banks.card_milli[row, fitting].argsort(kind="stable")]
        return sorted(fullest_first[: self._size.cards].tolist())

    def _ask(self, rows: Ints) -> None:
        banks, size = self._banks, self._size
        self._asked_at[rows] = banks.clock
        cards_fit = banks.cards_fit(rows, size) if size.cards else np.ones((len(rows), 1), np.bool_)
        self._has_cards[rows] = has_cards = cards_fit.sum(axis=1) >= size.cards
        self._fits[rows] = fits = has_cards & banks.hosts_fit(rows, size)
        rows = rows[fits]
        if rows.size:
            costs = np.where(cards_fit[fits], self._policy.costs(rows, size), np.inf)
            self._cost[rows] = costs.min(axis=1)
            self._best_card[rows] = costs.argmin(axis=1)
