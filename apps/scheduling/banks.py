"""What is free in the fleet, as arrays, so that no decision loops over machines in Python.

A bank is the cards of one model on one machine; a machine without cards has one empty bank. Each bank is a row
and each card a column, both in the order of their ids, so that ties never depend on the order of the input.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from apps.scheduling.snapshot import WHOLE_CARD, Card, Machine, Request, Resources

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_NO_ROOM = (-1, -1, 0, 0, 0)  # Unhealthy and full cards, and the padding of short rows.


class Size(NamedTuple):
    """How much a request takes, wherever it may go."""

    cpu_millis: int
    memory_mib: int
    cards: int = 0
    card_memory_milli: int = 0
    card_cores_milli: int = 0

    @classmethod
    def of(cls, request: Request) -> Self:
        if (gpu := request.gpu) is None:
            return cls(request.cpu_millis, request.memory_mib)
        return cls(request.cpu_millis, request.memory_mib, gpu.count, gpu.memory_milli, gpu.cores_milli)

    @property
    def share_milli(self) -> int:
        return max(self.card_memory_milli, self.card_cores_milli)

    @property
    def gpu_milli(self) -> int:
        return self.cards * self.share_milli


class Bank(NamedTuple):
    machine: Machine  # As it was given. `Banks.machines` has its present use.
    model: str | None
    positions: tuple[int, ...]  # Of its cards in `machine.cards`.

    def cards_of(self, machine: Machine) -> list[Card]:
        return [machine.cards[position] for position in self.positions]


class Stocks(NamedTuple):
    """For each bank, its machine's devices of one kind."""

    installed: Ints
    healthy: Ints
    free: Ints


class Banks:
    def __init__(self, machines: Iterable[Machine]) -> None:
        self.machines = {machine.id: machine for machine in sorted(machines, key=lambda machine: machine.id)}
        self.rows = [bank for machine in self.machines.values() for bank in _banks_of(machine)]
        self._rows_of: dict[str, list[int]] = {}
        for row, bank in enumerate(self.rows):
            self._rows_of.setdefault(bank.machine.id, []).append(row)

        self.models = sorted({bank.model for bank in self.rows if bank.model is not None})
        index_of: dict[str | None, int] = {model: index for index, model in enumerate(self.models)}
        # Empty banks have an index of their own, after the last model.
        self.model_index = ints(index_of.get(bank.model, len(self.models)) for bank in self.rows)
        self.card_count = ints(len(bank.positions) for bank in self.rows)
        self.available = mask(bank.machine.available for bank in self.rows)

        self.width = int(self.card_count.max(initial=1))
        rooms = ints(amount for bank in self.rows for amount in self._room_in(bank, bank.machine))
        self._rooms = rooms.reshape(len(self.rows), 4 + self.width * len(_NO_ROOM))
        self.cpu_millis, self.memory_mib, self.gpu_milli, self.whole_cards = self._rooms[:, :4].T
        by_card = self._rooms[:, 4:].reshape(len(self.rows), self.width, len(_NO_ROOM)).transpose(2, 0, 1)
        self._card_memory, self._card_cores, self._slots, self._is_unused, self.card_milli = by_card

        self._stocks: dict[str, Stocks] = {}  # Only of the kinds that have been asked for.

        self.clock = 0
        self.changed_at = np.zeros(len(self.rows), np.int64)

    def __len__(self) -> int:
        return len(self.rows)

    def update(self, machine: Machine) -> None:
        """Take in a change in what is used on a machine. Nothing else about it may have changed."""
        self.machines[machine.id] = machine
        self.clock += 1
        for row in self._rows_of[machine.id]:
            self._rooms[row] = self._room_in(self.rows[row], machine)
            self.changed_at[row] = self.clock
            for name, stocks in self._stocks.items():
                stocks.free[row] = machine.stock_of(name).free

    def stocks_of(self, name: str) -> Stocks:
        if name not in self._stocks:
            found = [self.machines[bank.machine.id].stock_of(name) for bank in self.rows]
            self._stocks[name] = Stocks(
                installed=ints(stock.installed for stock in found),
                healthy=ints(stock.healthy for stock in found),
                free=ints(stock.free for stock in found),
            )
        return self._stocks[name]

    def with_free(self, resources: Resources, among: Mask) -> Mask:
        for name, count in resources:
            among = among & (self.stocks_of(name).free >= count)
        return among

    def hosts_fit(self, rows: Ints, size: Size) -> Mask:
        fit: Mask = (self.cpu_millis[rows] >= size.cpu_millis) & (self.memory_mib[rows] >= size.memory_mib)
        return fit

    def cards_fit(self, rows: Ints, size: Size) -> Mask:
        """For each card of these banks, whether it can hold its part of the request."""
        fit: Mask = self._card_memory[rows] >= size.card_memory_milli
        fit &= self._card_cores[rows] >= size.card_cores_milli
        if size.card_cores_milli == WHOLE_CARD:
            fit &= self._is_unused[rows] > 0
        return fit

    def card_milli_after(self, rows: Ints, size: Size) -> Ints:
        """For each card of these banks, what would be left of it. Taking the last slot leaves nothing."""
        left = np.minimum(
            self._card_memory[rows] - size.card_memory_milli, self._card_cores[rows] - size.card_cores_milli
        )
        usable: Ints = np.maximum(left, 0) * (self._slots[rows] > 1)
        return usable

    def by_model(self, amounts: Ints) -> Floats:
        """Totals for each model, and last for the empty banks."""
        return np.bincount(self.model_index, amounts, len(self.models) + 1).astype(np.float64, copy=False)

    def _room_in(self, bank: Bank, machine: Machine) -> list[int]:
        by_card: list[int] = []
        for card in bank.cards_of(machine):
            by_card += _room_on(card)
        free = by_card[len(_NO_ROOM) - 1 :: len(_NO_ROOM)]
        return [
            machine.cpu_millis - machine.used_cpu_millis,
            machine.memory_mib - machine.used_memory_mib,
            sum(free),
            free.count(WHOLE_CARD),
            *by_card,
            *_NO_ROOM * (self.width - len(free)),
        ]


def ints(values: Iterable[int]) -> Ints:
    return np.fromiter(values, np.int64)


def mask(values: Iterable[bool]) -> Mask:
    return np.fromiter(values, np.bool_)


def _banks_of(machine: Machine) -> list[Bank]:
    positions: dict[str, list[int]] = {}
    for position, card in sorted(enumerate(machine.cards), key=lambda entry: entry[1].id):
        positions.setdefault(card.model, []).append(position)
    return [Bank(machine, model, tuple(positions[model])) for model in sorted(positions)] or [Bank(machine, None, ())]


def _room_on(card: Card) -> tuple[int, int, int, int, int]:
    if not card.healthy or card.used_slots >= card.slots:
        return _NO_ROOM
    memory, cores = WHOLE_CARD - card.used_memory_milli, WHOLE_CARD - card.used_cores_milli
    return memory, cores, card.slots - card.used_slots, card.used_slots < 1, min(card.free_milli, WHOLE_CARD)
