"""Keeping a place for a request that has waited long, so that smaller ones stop refilling it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

from apps.scheduling.clearing import Clearing, Stint, clearing
from apps.scheduling.placement import Decision, Place, Placer, Wait
from apps.scheduling.snapshot import Machine, Request
from apps.scheduling.victims import MakeRoom

StintsOn = Callable[[str], Sequence[Stint]]  # By machine id.

RESERVED_FOR_ANOTHER = Wait("Waiting for room. What is free is reserved for a request that has waited longer.")


@dataclass(frozen=True)
class Reservation:
    ticket_id: str
    request: Request
    place: Place
    made_at: datetime


class ReservationBook:
    """Reservations, at most one on a machine.

    Each is taken from the placer as if it were running already. That overbooks its cards, which keeps
    others off them, and leaves the rest of the machine open.
    """

    def __init__(self, placer: Placer, reservations: Iterable[Reservation] = ()) -> None:
        self.placer = placer
        self.held: dict[str, Reservation] = {}  # By ticket id.
        self._by_machine: dict[str, Reservation] = {}
        self._without_reservations: Placer | None = None  # Made when first asked for.
        for reservation in reservations:
            if self._can_be_kept(reservation.place):
                self.add(reservation)

    def add(self, reservation: Reservation) -> None:
        self.placer.take(_unclaiming(reservation.request), reservation.place)
        self.held[reservation.ticket_id] = self._by_machine[reservation.place.machine_id] = reservation

    def drop(self, ticket_id: str) -> Reservation | None:
        if reservation := self.held.pop(ticket_id, None):
            del self._by_machine[reservation.place.machine_id]
            self.placer.release(reservation.request, reservation.place)
        return reservation

    def take(self, request: Request, place: Place) -> None:
        """For what really starts."""
        self.placer.take(request, place)
        if self._without_reservations and not request.spot:
            self._without_reservations.take(request, place)

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """For those whom no reservation binds: spot work, which yields to its holder, and whoever has a claim."""
        held = list(self.held.values())
        for reservation in held:
            self.drop(reservation.ticket_id)
        yield
        for reservation in held:
            self.add(reservation)

    def decide(self, request: Request) -> Decision:
        """The placer's decision, with the true reason if only a reservation is in the way."""
        if self.held and (request.spot or request.claims):
            with self.set_aside():
                unbound = self.placer.decide(request) if request.spot else self.placer.decide_by_right(request)
            if unbound:
                return unbound
        decision = self.placer.decide(request)
        if not (isinstance(decision, Wait) and self.held) or isinstance(decision, MakeRoom):
            return decision
        if self._without_reservations is None:
            self._without_reservations = Placer(map(self._unreserved, self.placer.machines))
        return RESERVED_FOR_ANOTHER if isinstance(self._without_reservations.decide(request), Place) else decision

    def clearings(self, request: Request, stints_on: StintsOn) -> list[Clearing]:
        """Where the request could be given room, on machines that are neither reserved nor about to be drained."""
        machines = [machine for machine in self.placer.eligible(request) if machine.id not in self._by_machine]
        machines = [machine for machine in machines if not machine.to_be_drained] or machines
        found = (clearing(request, machine, stints) for machine in machines if (stints := stints_on(machine.id)))
        return list(filter(None, found))

    def clearing_of(self, reservation: Reservation, stints_on: StintsOn) -> Clearing | None:
        """What a reservation, held or not, still waits for."""
        machine = self._unreserved(reservation.place.machine_id)
        cards = tuple(card for card in machine.cards if card.id in reservation.place.card_ids)
        return clearing(reservation.request, replace(machine, cards=cards), stints_on(machine.id))

    def is_open_to(self, request: Request, machine_id: str) -> bool:
        return bool(self.placer.reach(request) & self.placer.reach(self.confined(request, machine_id)))

    def confined(self, request: Request, machine_id: str) -> Request:
        machine = self.placer.machines[machine_id]
        return replace(request, clusters=frozenset([machine.cluster]), node_names=frozenset([machine.name]))

    def _can_be_kept(self, place: Place) -> bool:
        machine = self.placer.machines.get(place.machine_id)
        if machine is None or machine.id in self._by_machine:
            return False
        return {card.id for card in machine.cards if card.healthy}.issuperset(place.card_ids)

    def _unreserved(self, machine_id: str) -> Machine:
        machine = self.placer.machines[machine_id]
        reservation = self._by_machine.get(machine_id)
        return machine.holding(reservation.request, reservation.place.card_ids, times=-1) if reservation else machine


def _unclaiming(request: Request) -> Request:
    """Reserving uses none of a booking up."""
    return replace(request, claims=frozenset()) if request.claims else request
