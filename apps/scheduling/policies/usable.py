"""The default policy: put a request where it destroys the least GPU that later requests could use.

Costs are in thousandths of a card. docs/develop/placement.md explains the terms and how their weights were chosen.
"""

import numpy as np

from apps.scheduling.banks import Banks, Floats, Ints, Size
from apps.scheduling.demand import Profile
from apps.scheduling.policies.base import Policy
from apps.scheduling.policies.forecast import Forecast
from apps.scheduling.policies.scarcity import Scarcity
from apps.scheduling.snapshot import WHOLE_CARD

NEXT_REQUEST_WEIGHT = 0.2
HOLE_WEIGHT = 2
COST_PER_INSTALLED_CARD = 5
CPU_MILLIS_PER_COST = 32_000
USUAL_MULTI_CARD_PART = 0.15
CONSOLIDATION_WEIGHT = 80


class Usable(Policy):
    _profile: Profile | None = None

    def __init__(self, banks: Banks) -> None:
        super().__init__(banks)
        self._worth = np.zeros(len(banks))
        self._valued_at = np.full(len(banks), -1)

    def follow(self, profile: Profile) -> bool:
        if profile is self._profile:
            return False
        self._profile = profile
        self._forecast = Forecast(self.banks, profile)
        self._scarcity = Scarcity(self.banks, profile)
        # Where much of the demand is for several cards, idle machines matter more than a perfect match of CPU.
        unusual_part = max(0, self._scarcity.multi_card_part - USUAL_MULTI_CARD_PART)
        self._cost_per_free_card = 1 + CONSOLIDATION_WEIGHT * unusual_part
        self._valued_at[:] = -1
        return True

    def costs(self, rows: Ints, size: Size) -> Floats:
        banks = self.banks
        bank_costs: Floats = self._present_worth(rows) + self._looseness(rows)
        if not size.cards:
            # Even before anything is learned, work without a GPU keeps away from free cards.
            bank_costs += WHOLE_CARD * (banks.gpu_milli[rows] > 0)
            bank_costs -= self._worth_beside(rows, size)
            return bank_costs.reshape(-1, 1)
        before, after = banks.card_milli[rows], banks.card_milli_after(rows, size)
        costs: Floats = bank_costs[:, None] - self._worth_after(rows, size, before, after)
        if size.card_cores_milli < WHOLE_CARD:
            models, fillable = banks.model_index[rows], self._forecast.fillable_milli
            costs += HOLE_WEIGHT * (fillable(models, before) - fillable(models, after)) + before / WHOLE_CARD
        return costs

    def surcharges(self, rows: Ints, size: Size) -> Floats:
        return self._scarcity.surcharges(rows, size)

    def _looseness(self, rows: Ints) -> Floats:
        """Where little else differs, fill small and busy machines, so that large ones stay or become idle."""
        banks = self.banks
        looseness: Floats = (
            COST_PER_INSTALLED_CARD * banks.card_count[rows]
            + self._cost_per_free_card * banks.gpu_milli[rows] / WHOLE_CARD
            + banks.cpu_millis[rows] / CPU_MILLIS_PER_COST
        )
        return looseness

    def _present_worth(self, rows: Ints) -> Floats:
        stale = rows[self._valued_at[rows] < self.banks.changed_at[rows]]
        if stale.size:
            self._worth[stale] = self._worth_beside(stale, Size(0, 0))
            self._valued_at[stale] = self.banks.clock
        return self._worth[rows]

    def _worth_beside(self, rows: Ints, size: Size) -> Floats:
        """What these banks are worth once a request has taken CPU and memory, but no card."""
        banks = self.banks
        host = self._host_after(rows, size)
        # Whole cards count as one piece, because a request can take several of them.
        pieces = np.concatenate([banks.card_milli[rows] % WHOLE_CARD, banks.whole_cards[rows, None] * WHOLE_CARD], 1)
        usable: Floats = self._forecast.usable_milli(*host, pieces).sum(axis=1)
        return NEXT_REQUEST_WEIGHT * usable + self._forecast.feedable_milli(*host, banks.gpu_milli[rows])

    def _worth_after(self, rows: Ints, size: Size, before: Ints, after: Ints) -> Floats:
        """For each card, what its bank is worth once the request is on that card."""
        banks, width = self.banks, self.banks.width
        host = self._host_after(rows, size)
        whole_after = np.maximum(banks.whole_cards[rows, None] - size.cards * (before == WHOLE_CARD), 0) * WHOLE_CARD
        pieces = self._forecast.usable_milli(*host, np.concatenate([before % WHOLE_CARD, after, whole_after], 1))
        holes, hole_left, whole_left = pieces[:, :width], pieces[:, width : 2 * width], pieces[:, 2 * width :]
        usable = holes.sum(axis=1, keepdims=True) - holes + hole_left + whole_left
        feedable = self._forecast.feedable_milli(*host, banks.gpu_milli[rows] - size.gpu_milli)
        worth: Floats = NEXT_REQUEST_WEIGHT * usable + feedable[:, None]
        return worth

    def _host_after(self, rows: Ints, size: Size) -> tuple[Ints, Ints, Ints]:
        banks = self.banks
        return (
            banks.model_index[rows],
            banks.cpu_millis[rows] - size.cpu_millis,
            banks.memory_mib[rows] - size.memory_mib,
        )
