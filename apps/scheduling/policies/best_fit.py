"""A baseline: the fullest machine, then its fullest card."""

from apps.scheduling.banks import Floats, Ints, Size
from apps.scheduling.policies.base import Policy
from apps.scheduling.snapshot import WHOLE_CARD

CPU_MILLIS_PER_GPU_MILLI = 16  # The published baseline weighs 128 CPUs like 8 cards.


class BestFit(Policy):
    def costs(self, rows: Ints, size: Size) -> Floats:
        banks = self.banks
        room = banks.cpu_millis[rows] + CPU_MILLIS_PER_GPU_MILLI * banks.gpu_milli[rows]
        costs: Floats = room[:, None] + banks.card_milli[rows] / (WHOLE_CARD + 1)  # The card only breaks ties.
        return costs
