"""Prices on what some requests cannot do without, which send the requests that have a choice elsewhere.

The pressure on a resource is the part of all demand that needs it, over the part of all free GPU that it makes up.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from apps.scheduling.banks import Banks, Floats, Ints, Size
from apps.scheduling.demand import Profile
from apps.scheduling.snapshot import WHOLE_CARD


class _Tariff(NamedTuple):
    free_pressure: float  # Below this there is plenty, and a price would only spoil the packing.
    slope: float
    most: float

    def price_per_milli(self, pressure: Floats) -> Floats:
        return np.minimum(self.slope * np.maximum(pressure - self.free_pressure, 0), self.most)


MODEL_TARIFF = _Tariff(free_pressure=0.2, slope=3, most=6)
IDLE_BANK_TARIFF = _Tariff(free_pressure=0.4, slope=0.75, most=0.75)


class _Claims:
    """The demand for one resource, as the part of all GPU demand that each set of models has."""

    def __init__(self, banks: Banks, parts: dict[frozenset[str], float]) -> None:
        self._parts = np.array(list(parts.values()))
        self._accepts = np.array([[model in models for model in (*banks.models, None)] for models in parts], np.float64)

    def pressure(self, supply_milli: Floats, unit_milli: int, free_milli: float) -> Floats:
        """For each model. One unit is added to the supply, so that having none is not infinite pressure."""
        by_set = self._parts * free_milli / ((self._accepts * supply_milli).sum(axis=1) + unit_milli)
        by_model: Floats = (self._accepts * by_set[:, None]).sum(axis=0)
        return by_model


class Scarcity:
    def __init__(self, banks: Banks, profile: Profile) -> None:
        self._banks = banks
        installed = frozenset(banks.models)
        asked: Counter[tuple[frozenset[str], int]] = Counter()
        for shape, weight in profile:
            cards = shape.gpu_milli // WHOLE_CARD
            if (models := installed.intersection(shape.models)) and cards <= banks.width:
                asked[models, cards] += weight * shape.gpu_milli
        total = asked.total()
        restricted: dict[frozenset[str], float] = {}
        multi_card: dict[int, dict[frozenset[str], float]] = {}
        for (models, cards), amount in asked.items():
            if models != installed:
                restricted[models] = restricted.get(models, 0) + amount / total
            if cards > 1:
                multi_card.setdefault(cards, {})[models] = amount / total
        self.multi_card_part = sum(sum(parts.values()) for parts in multi_card.values())
        self._on_models = _Claims(banks, restricted) if restricted else None
        self._on_idle_banks = {cards: _Claims(banks, parts) for cards, parts in multi_card.items()}

    def surcharges(self, rows: Ints, size: Size) -> Floats:
        banks = self._banks
        free = banks.by_model(banks.gpu_milli * banks.available)
        free_milli = float(free.sum())
        models, card_count = banks.model_index[rows], banks.card_count[rows]
        # A request for most of a bank is what the bank was kept for.
        breaks_idle_bank = (banks.whole_cards[rows] == card_count) & (card_count >= 2 * size.cards)
        surcharges: Floats = self._idle_bank_prices(free_milli)[models, card_count] * breaks_idle_bank
        if self._on_models:
            pressure = self._on_models.pressure(free, WHOLE_CARD, free_milli)
            surcharges += size.gpu_milli * MODEL_TARIFF.price_per_milli(pressure)[models]
        return surcharges

    def _idle_bank_prices(self, free_milli: float) -> Floats:
        """By model and number of cards. One small session on an idle bank shuts out the large ones for its lifetime."""
        banks = self._banks
        whole_cards = banks.whole_cards * banks.available
        pressure = np.zeros((len(banks.models) + 1, banks.width + 1))
        for cards, claims in self._on_idle_banks.items():
            unit_milli = cards * WHOLE_CARD
            supply_milli = banks.by_model(whole_cards // cards) * unit_milli
            pressure[:, cards : 2 * cards] += claims.pressure(supply_milli, unit_milli, free_milli)[:, None]
        return IDLE_BANK_TARIFF.price_per_milli(pressure) * (WHOLE_CARD * np.arange(banks.width + 1))
