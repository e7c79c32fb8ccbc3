"""Which runs have to yield before a request fits on a machine: those that lose the least."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from apps.scheduling.decisions import Place, Wait
from apps.scheduling.loans import Borrower, Yielding
from apps.scheduling.snapshot import WHOLE_CARD, Card, GpuRequest, Machine, Request

# In seconds of a whole card. Parking loses no work, and counts only so that the fewest are disturbed.
PARKING_LOSS = 1.0
RESTART_LOSS = 60.0
KERNEL_LOSS = 1e12  # Of a parked session that is not spot: more than any spot work.
MAX_SEARCH_STEPS = 2048  # Enough to try every choice among the ten runs that a card usually has slots for.

Amounts = tuple[int, ...]


class Victim(NamedTuple):
    borrower: Borrower
    how: Yielding

    @property
    def loss(self) -> float:
        if self.borrower.leaving in (self.how, Yielding.STOP):
            return 0
        if not self.borrower.request.spot:
            return KERNEL_LOSS - self.borrower.idle_seconds
        return PARKING_LOSS if self.how is Yielding.PARK else RESTART_LOSS + self.borrower.work_seconds


@dataclass(frozen=True)
class MakeRoom(Wait):
    """It fits at this place once these have yielded. Some may be on their way already."""

    place: Place
    victims: tuple[Victim, ...]


def loss_of(victims: Iterable[Victim]) -> float:
    return sum(victim.loss for victim in victims)


@dataclass(frozen=True)
class Occupancy:
    """A machine with only its running firm work on it, and beside that its borrowers."""

    firm: Machine
    borrowers: Sequence[Borrower]
    spared: frozenset[str] = frozenset()  # Borrowers that may not be stopped.

    def to_clear_card(self, gpu: GpuRequest, card: Card, chosen: Sequence[Victim] = ()) -> list[Victim]:
        """Who has to yield besides those chosen already, on a card where firm work leaves room."""
        gone = {victim.borrower.id for victim in chosen}
        there = [b for b in self.borrowers if card.id in b.place.card_ids and not b.is_parked and b.id not in gone]
        limits = WHOLE_CARD, WHOLE_CARD, min(1, card.slots) if gpu.is_exclusive else card.slots
        shares = {Victim(borrower, _gentlest(borrower)): _share(borrower.request.gpu) for borrower in there}
        return _cheapest_cover(_excess(limits, _used(card), _share(gpu), *shares.values()), shares) or []

    def to_clear_host(self, request: Request, cards: Sequence[Card], chosen: Sequence[Victim]) -> list[Victim] | None:
        """All victims, once some are stopped for what parking does not free. None if that would not be enough."""
        if request.home:  # Its pod is there already.
            return list(chosen)
        firm, stocks = self.firm, [self.firm.stock_of(name) for name, _ in request.resources]

        def held_by(holder: Request, card_ids: Sequence[str]) -> Amounts:
            devices = (dict(holder.resources).get(stock.name, 0) for stock in stocks)
            return holder.cpu_millis, holder.memory_mib, *devices, *(card.id in card_ids for card in cards)

        limits = firm.cpu_millis, firm.memory_mib, *(stock.healthy for stock in stocks), *(card.slots for card in cards)
        used = [firm.used_cpu_millis, firm.used_memory_mib, *(stock.used for stock in stocks)]
        used += (card.used_slots for card in cards)
        held = {borrower.id: held_by(borrower.request, borrower.place.card_ids) for borrower in self.borrowers}
        excess = _excess(limits, used, held_by(request, [card.id for card in cards]), *held.values())
        if max(excess) <= 0:
            return list(chosen)
        stopping = [held.pop(victim.borrower.id) for victim in chosen if victim.how is Yielding.STOP]
        others = [borrower for borrower in self.borrowers if borrower.id in held and borrower.id not in self.spared]
        stopped = _cheapest_cover(_less(excess, *stopping), {Victim(b, Yielding.STOP): held[b.id] for b in others})
        if stopped is None:
            return None
        return list({victim.borrower.id: victim for victim in [*chosen, *stopped]}.values())


def to_free_memory(machine: Machine, borrowers: Iterable[Borrower], memory_mib: int) -> list[Victim] | None:
    """The spot work to stop so that a machine has this much host memory free. None if that would not be enough."""
    spot = (each for each in borrowers if each.request.spot and each.place.machine_id == machine.id)
    freed: dict[Victim, Amounts] = {Victim(each, Yielding.STOP): (each.request.memory_mib,) for each in spot}
    return _cheapest_cover((machine.used_memory_mib + memory_mib - machine.memory_mib,), freed)


def _gentlest(borrower: Borrower) -> Yielding:
    return borrower.leaving or (Yielding.PARK if borrower.can_park else Yielding.STOP)


def _share(gpu: GpuRequest | None) -> Amounts:
    return (gpu.memory_milli, gpu.cores_milli, 1) if gpu else (0, 0, 0)


def _used(card: Card) -> Amounts:
    return card.used_memory_milli, card.used_cores_milli, card.used_slots


def _excess(limits: Sequence[int], *uses: Sequence[int]) -> Amounts:
    return tuple(sum(parts) - limit for limit, *parts in zip(limits, *uses, strict=True))


def _less(amounts: Amounts, *freed: Amounts) -> Amounts:
    return tuple(amount - sum(parts) for amount, *parts in zip(amounts, *freed, strict=True))


def _cheapest_cover(excess: Amounts, frees: Mapping[Victim, Amounts]) -> list[Victim] | None:
    """The victims of least loss that free all of the excess. Among very many, the best found within a bound."""
    if max(excess) <= 0:
        return []
    useful = (
        victim for victim, freed in frees.items() if any(min(pair) > 0 for pair in zip(excess, freed, strict=True))
    )
    candidates = sorted(useful, key=lambda victim: (victim.loss, victim.borrower.id))
    amounts = [frees[victim] for victim in candidates]
    if max(_less(excess, *amounts)) > 0:
        return None
    best: tuple[int, ...] = ()
    best_loss, steps = inf, 0
    # Depth first and the cheapest first, so that the first cover comes at once and bounds the rest.
    pending: list[tuple[int, Amounts, float, tuple[int, ...]]] = [(0, excess, 0, ())]
    while pending and (steps < MAX_SEARCH_STEPS or not best):
        steps += 1
        index, left, loss, chosen = pending.pop()
        if max(left) <= 0:
            best, best_loss = chosen, loss
        elif index < len(candidates) and (loss_with_it := loss + candidates[index].loss) < best_loss:
            pending.append((index + 1, left, loss, chosen))
            pending.append((index + 1, _less(left, amounts[index]), loss_with_it, (*chosen, index)))
    for index in reversed(best):  # A search that was cut short may have kept some that it does not need.
        if max(_less(excess, *(amounts[other] for other in best if other != index))) <= 0:
            best = tuple(other for other in best if other != index)
    return [candidates[index] for index in best]
