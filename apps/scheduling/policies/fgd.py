"""A baseline: fragmentation gradient descent, from Weng et al., "Beware of Fragmentation", USENIX ATC 2023."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from apps.scheduling.banks import Banks, Floats, Ints, Size, ints
from apps.scheduling.policies.base import Policy
from apps.scheduling.snapshot import WHOLE_CARD, Request

TYPICAL_PART = 0.95
MAX_TYPICAL_SHAPES = 512
TOP_SCORE = 100


class _Shape(NamedTuple):
    cpu_millis: int
    cards: int = 0
    share_milli: int = 0
    models: frozenset[str] = frozenset()


class Fgd(Policy):
    """Add the least to the GPU that a typical request could not use. It is told the whole workload in advance."""

    def __init__(self, banks: Banks, workload: Iterable[Request]) -> None:
        super().__init__(banks)
        typical = _typical(workload)
        self._cpu_millis = ints(shape.cpu_millis for shape in typical)
        self._cards = ints(shape.cards for shape in typical)
        self._shares, self._share_of = np.unique(ints(shape.share_milli for shape in typical), return_inverse=True)
        self._total = max(1, sum(typical.values()))
        self._counts = np.array(
            [[count * (model in shape.models) for shape, count in typical.items()] for model in (*banks.models, None)],
            np.int64,
        )

    def costs(self, rows: Ints, size: Size) -> Floats:
        before = self.banks.card_milli[rows]
        cpu_millis = self.banks.cpu_millis[rows]
        if 0 < size.gpu_milli < WHOLE_CARD:
            is_chosen = np.eye(self.banks.width, dtype=np.bool_)
            after = np.where(is_chosen, self.banks.card_milli_after(rows, size)[:, None], before[:, None])
        else:
            is_whole = before == WHOLE_CARD
            after = np.where(is_whole & (is_whole.cumsum(axis=1) <= size.cards), 0, before)[:, None]
        unusable_before = self._unusable(rows, cpu_millis, before[:, None])
        growth = self._unusable(rows, cpu_millis - size.cpu_millis, after) - unusable_before
        # The published figures depend on this rounding: it makes ties, which go to the first machine.
        costs: Floats = -np.floor(TOP_SCORE / (1 + np.exp(growth / self._total / WHOLE_CARD)))
        return costs

    def _unusable(self, rows: Ints, cpu_millis: Ints, card_milli: Ints) -> Ints:
        """Summed over the typical requests. `card_milli` is by bank, then by outcome, then by card."""
        holds = card_milli[..., None] >= self._shares
        within_reach = (holds * card_milli[..., None]).sum(axis=2)[..., self._share_of]
        has_cards = holds.sum(axis=2)[..., self._share_of] >= self._cards
        counts = self._counts[self.banks.model_index[rows]] * (self._cpu_millis <= cpu_millis[:, None])
        unusable: Ints = self._total * card_milli.sum(axis=2) - (within_reach * has_cards * counts[:, None]).sum(axis=2)
        return unusable


def _typical(workload: Iterable[Request]) -> dict[_Shape, int]:
    counts = Counter(map(_shape, workload))
    uncovered = TYPICAL_PART * counts.total()
    typical = {}
    for shape, count in counts.most_common(MAX_TYPICAL_SHAPES):
        if uncovered <= 0:
            break
        typical[shape] = count
        uncovered -= count
    return typical


def _shape(request: Request) -> _Shape:
    gpu = request.gpu
    return _Shape(request.cpu_millis, gpu.count, gpu.share_milli, gpu.models) if gpu else _Shape(request.cpu_millis)
