"""The requests that each model can expect, and how much of a bank they could use."""

import numpy as np

from apps.scheduling.banks import Banks, Floats, Ints, ints
from apps.scheduling.demand import SHARE_STEP_MILLI, Profile
from apps.scheduling.snapshot import WHOLE_CARD

CHANCE_HOLE_STAYS = 0.1  # Against 1 for all shares together: a hole that few shares fit is likely never filled.
_STEPS = WHOLE_CARD // SHARE_STEP_MILLI


class Forecast:
    """Arguments and answers have one entry for each bank, and `models` holds the banks' `model_index`."""

    def __init__(self, banks: Banks, profile: Profile) -> None:
        sizes = sorted({shape[:3] for shape, _ in profile})  # By GPU first, which `usable_milli` relies on.
        self._gpu, self._cpu, self._memory = np.array(sizes, np.float64).reshape(-1, 3).T.copy()
        self._gpu_per_cpu = self._gpu / np.maximum(self._cpu, 1)
        self._gpu_per_memory = self._gpu / np.maximum(self._memory, 1)
        self._sizes_within = self._gpu.searchsorted(np.arange(banks.width * WHOLE_CARD + 1), side="right")

        column_of = {size: column for column, size in enumerate(sizes)}
        accepts = accepted_models(banks, profile)
        # A request that several models can serve falls on each card of them equally.
        cards = np.maximum((accepts * banks.by_model(banks.card_count)).sum(axis=1), 1)
        per_card = accepts * (ints(weight for _, weight in profile) / cards)[:, None]
        weights = np.zeros((len(sizes), len(banks.models) + 1))
        np.add.at(weights, ints(column_of[shape[:3]] for shape, _ in profile), per_card)
        self._by_count = _normalized(weights.T)
        self._by_gpu = _normalized(weights.T * self._gpu)
        self._hole_values = _hole_values(self._gpu, self._by_count)

    def feedable_milli(self, models: Ints, cpu_millis: Ints, memory_mib: Ints, gpu_milli: Ints) -> Floats:
        """How much free GPU the free CPU and memory can feed. This falls well before a card is stranded."""
        fed = cpu_millis.astype(np.float64)[:, None] * self._gpu_per_cpu
        np.minimum(fed, memory_mib.astype(np.float64)[:, None] * self._gpu_per_memory, out=fed)
        np.minimum(fed, gpu_milli.astype(np.float64)[:, None], out=fed)
        fed *= self._by_gpu[models]
        total: Floats = fed.sum(axis=1)
        return total

    def usable_milli(self, models: Ints, cpu_millis: Ints, memory_mib: Ints, pieces_milli: Ints) -> Floats:
        """Each of a bank's pieces of free GPU, times the chance that the next request fits in it."""
        hosted = self._cpu <= cpu_millis.astype(np.float64)[:, None]
        hosted &= self._memory <= memory_mib.astype(np.float64)[:, None]
        chances = np.zeros((len(models), len(self._gpu) + 1))
        (self._by_count[models] * hosted).cumsum(axis=1, out=chances[:, 1:])
        usable: Floats = pieces_milli * chances[np.arange(len(models))[:, None], self._sizes_within[pieces_milli]]
        return usable

    def fillable_milli(self, models: Ints, card_milli: Ints) -> Floats:
        """How much of what is free on each card later shares are likely to fill."""
        return self._hole_values[models[:, None], card_milli // SHARE_STEP_MILLI]


def accepted_models(banks: Banks, profile: Profile) -> Floats:
    """A row for each shape, with 1 under each installed model that it accepts. Empty banks come last, with 0."""
    accepts = [[model in shape.models for model in (*banks.models, None)] for shape, _ in profile]
    return np.array(accepts, np.float64).reshape(len(profile), len(banks.models) + 1)


def _normalized(weights: Floats) -> Floats:
    totals = weights.sum(axis=1, keepdims=True)
    return np.ascontiguousarray(weights / np.where(totals > 0, totals, 1))


def _hole_values(gpu_milli: Floats, by_count: Floats) -> Floats:
    """A hole is worth the share that comes to fill it, plus the worth of the hole that is then left."""
    is_share = gpu_milli < WHOLE_CARD
    chances = np.zeros((_STEPS, len(by_count)))
    steps = np.ceil(gpu_milli[is_share] / SHARE_STEP_MILLI).astype(np.int64)
    np.add.at(chances, steps, _normalized(by_count[:, is_share]).T)
    outcomes = CHANCE_HOLE_STAYS + chances.cumsum(axis=0)
    first_share = (chances * SHARE_STEP_MILLI * np.arange(_STEPS)[:, None]).cumsum(axis=0)
    values = np.zeros((_STEPS + 1, len(by_count)))
    values[_STEPS] = WHOLE_CARD
    for hole in range(int(steps.min(initial=_STEPS)), _STEPS):
        later_shares = (chances[1 : hole + 1] * values[hole - 1 :: -1]).sum(axis=0)
        values[hole] = (first_share[hole] + later_shares) / outcomes[hole]
    return values.T
