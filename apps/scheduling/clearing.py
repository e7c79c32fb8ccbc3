"""What has to end on a machine before a request fits there, and when it will have."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from apps.scheduling.placement import Place
from apps.scheduling.snapshot import Card, Machine, Request, Resources


@dataclass(frozen=True)
class Stint:
    """Something of ours that has hardware now."""

    card_ids: tuple[str, ...]
    cpu_millis: int
    memory_mib: int
    gpu_memory_milli: int
    gpu_cores_milli: int
    since: datetime
    ends_by: datetime | None = None  # None if nothing bounds it.
    resources: Resources = ()

    @classmethod
    def of(cls, request: Request, place: Place, since: datetime, longest_stay: timedelta | None) -> Self:
        gpu_milli = (request.gpu.memory_milli, request.gpu.cores_milli) if request.gpu else (0, 0)
        ends_by = None if longest_stay is None else since + longest_stay
        return cls(
            place.card_ids, request.cpu_millis, request.memory_mib, *gpu_milli, since, ends_by, request.resources
        )

    def likely_left(self, now: datetime) -> timedelta:
        """Lifetimes have a long tail: the longer something has run, the longer it is likely to go on."""
        age = now - self.since
        return age if self.ends_by is None else min(age, self.ends_by - now)


@dataclass(frozen=True)
class Clearing:
    place: Place
    awaited: tuple[Stint, ...]

    @property
    def done_by(self) -> datetime | None:
        ends = [stint.ends_by for stint in self.awaited if stint.ends_by]
        return max(ends, default=None) if len(ends) == len(self.awaited) else None

    def burden(self, now: datetime) -> timedelta:
        return sum((stint.likely_left(now) for stint in self.awaited), timedelta())


def clearing(request: Request, machine: Machine, stints: Iterable[Stint]) -> Clearing | None:
    """The first place to come free. None if even the end of every stint would not make room."""
    soonest_first = sorted(stints, key=_soonest_end)
    ended: list[Stint] = []
    emptied = machine
    while (card_ids := fitting_cards(request, emptied)) is None:
        if len(ended) == len(soonest_first):
            return None
        ended.append(stint := soonest_first[len(ended)])
        emptied = _without(emptied, stint)
    on_those_cards = [stint for stint in ended if not set(card_ids).isdisjoint(stint.card_ids)]
    with_devices = [stint for stint in ended if stint in on_those_cards or stint.resources]
    awaited = next((few for few in (on_those_cards, with_devices) if _has_room(request, machine, freed=few)), ended)
    return Clearing(Place(machine.id, card_ids), tuple(awaited))


def fitting_cards(request: Request, machine: Machine) -> tuple[str, ...] | None:
    """Cards on which the request fits as the machine is now, or None if it does not."""
    if not _has_room(request, machine):
        return None
    if (gpu := request.gpu) is None:
        return ()
    for model in sorted(gpu.models):
        card_ids = sorted(card.id for card in machine.cards if card.model == model and card.fits(gpu))
        if len(card_ids) >= gpu.count:
            return tuple(card_ids[: gpu.count])
    return None


def _soonest_end(stint: Stint) -> tuple[bool, float, tuple[str, ...]]:
    """Those with a known end come first, and then the youngest."""
    return (
        stint.ends_by is None,
        stint.ends_by.timestamp() if stint.ends_by else -stint.since.timestamp(),
        stint.card_ids,
    )


def _has_room(request: Request, machine: Machine, freed: Sequence[Stint] = ()) -> bool:
    for name, count in request.resources:
        stock = machine.stock_of(name)
        if stock.used + count - sum(dict(stint.resources).get(name, 0) for stint in freed) > stock.healthy:
            return False
    cpu_millis, memory_mib = machine.used_cpu_millis + request.cpu_millis, machine.used_memory_mib + request.memory_mib
    for stint in freed:
        cpu_millis, memory_mib = cpu_millis - stint.cpu_millis, memory_mib - stint.memory_mib
    return cpu_millis <= machine.cpu_millis and memory_mib <= machine.memory_mib


def _without(machine: Machine, stint: Stint) -> Machine:
    def freed(card: Card) -> Card:
        return replace(
            card,
            used_memory_milli=card.used_memory_milli - stint.gpu_memory_milli,
            used_cores_milli=card.used_cores_milli - stint.gpu_cores_milli,
            used_slots=card.used_slots - 1,
        )

    return replace(
        machine,
        used_cpu_millis=machine.used_cpu_millis - stint.cpu_millis,
        used_memory_mib=machine.used_memory_mib - stint.memory_mib,
        cards=tuple(freed(card) if card.id in stint.card_ids else card for card in machine.cards),
        stocks=machine.stocks_holding(stint.resources, times=-1),
    )
