"""One pass over the queue: who starts where, who has room made, who reserves a place, and why the rest wait."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import chain
from typing import Protocol

from apps.scheduling.clearing import Clearing, Stint
from apps.scheduling.fair_share import FairShare, Ticket
from apps.scheduling.placement import Decision, Impossible, Place, Placer, Wait
from apps.scheduling.reservations import Reservation, ReservationBook, StintsOn
from apps.scheduling.snapshot import Request
from apps.scheduling.victims import MakeRoom

Line = tuple[bool, int]  # Whether for a GPU, and the hardware within reach. Those in one line want the same things.


class Allowance(Protocol):
    """What has to do with the person and not with the fleet: credit, quota and membership."""

    def allows(self, ticket: Ticket) -> bool: ...

    def spend(self, ticket: Ticket, place: Place) -> None: ...


@dataclass
class Outcome:
    started: dict[str, Place] = field(default_factory=dict)
    making_room: dict[str, MakeRoom] = field(default_factory=dict)  # Their places are kept from all who follow.
    blocked: dict[str, Wait | Impossible] = field(default_factory=dict)
    disallowed: set[str] = field(default_factory=set)  # There was room for these.


@dataclass
class QueuePass:
    """Leaves `book`, `share` and `allowance` as they will be once the outcome is carried out."""

    book: ReservationBook
    share: FairShare
    allowance: Allowance
    earlier_stints_on: StintsOn
    reserve_after: timedelta
    now: datetime
    _outcome: Outcome = field(default_factory=Outcome, init=False)
    _new_stints: defaultdict[str, list[Stint]] = field(default_factory=lambda: defaultdict(list), init=False)

    def run(self, tickets: Iterable[Ticket]) -> Outcome:
        """First come those with a claim, on their own cards, then firm work in its turn, and last spot work."""
        firm, spot = _firm_and_spot(tickets)
        waiting = {ticket.id: ticket for ticket in firm}
        if claimants := [ticket for ticket in firm if ticket.request.claims]:
            with self.book.set_aside():
                for ticket in self._serve_claims(claimants):
                    del waiting[ticket.id]
        self._serve_firm(waiting)
        if spot:
            with self.book.set_aside():
                self._serve_claims([ticket for ticket in spot if ticket.request.home])
                self._take_turns(ticket for ticket in spot if not ticket.request.home)
        return self._outcome

    def _serve_claims(self, tickets: list[Ticket]) -> list[Ticket]:
        """Bookings, and then parked runs in the order in which they asked. Return those that need no other turn."""
        booked = self.share.turns(ticket for ticket in tickets if not ticket.request.home)
        parked = sorted((ticket for ticket in tickets if ticket.request.home), key=lambda t: (t.queued_at, t.id))
        served = []
        for ticket in chain(booked, parked):
            if decision := self.book.placer.decide_by_right(ticket.request):
                self._act_on(ticket, decision)
                served.append(ticket)
        return served

    def _serve_firm(self, waiting: dict[str, Ticket]) -> None:
        outcome = self._outcome
        for reservation in sorted(self.book.held.values(), key=lambda held: (held.made_at, held.ticket_id)):
            self.book.drop(reservation.ticket_id)
            if (ticket := waiting.get(reservation.ticket_id)) and self.allowance.allows(ticket):
                self._follow_up(ticket, replace(reservation, request=ticket.request))
        # A holder who starts elsewhere frees its reservation, perhaps for someone whose turn has passed.
        held_before = None
        while held_before != len(self.book.held):
            held_before = len(self.book.held)
            outcome.blocked = {pk: why for pk, why in outcome.blocked.items() if pk not in waiting}
            outcome.disallowed.difference_update(waiting)
            served = outcome.started.keys() | outcome.making_room.keys()
            self._take_turns(ticket for ticket in waiting.values() if ticket.id not in served)
        self._reserve_for_the_oldest([waiting[ticket_id] for ticket_id in outcome.blocked if ticket_id in waiting])

    def _follow_up(self, ticket: Ticket, reservation: Reservation) -> None:
        """Start the holder on its machine, which is the one thing that it gets out of turn, or keep it a place."""
        machine_id = reservation.place.machine_id
        if not self.book.is_open_to(ticket.request, machine_id):
            self._reserve(ticket)
        elif isinstance(place := self.book.placer.decide(self.book.confined(ticket.request, machine_id)), Place):
            self._start(ticket, place)
        elif isinstance(place, MakeRoom):
            self._make_room(ticket, place)
            self.book.add(reservation)  # Or the room would go to whoever's turn it is by then.
        elif self.book.placer.machines[machine_id].to_be_drained:
            self._reserve(ticket)
        elif self.now - reservation.made_at >= reservation.made_at - ticket.queued_at:
            # One session that never ends must not starve it. Each try gets twice as long, so one is long enough.
            self._reserve(ticket, has_stalled=True)
        else:
            self.book.add(reservation)

    def _take_turns(self, tickets: Iterable[Ticket]) -> None:
        # Room only shrinks from here on, so what did not fit need not be asked about again.
        no_room: dict[Request, Wait | Impossible] = {}
        for ticket in self.share.turns(tickets):
            reservation = self.book.drop(ticket.id)
            known = None if reservation else no_room.get(ticket.request)
            decision = known or self.book.decide(ticket.request)
            self._act_on(ticket, decision)
            if isinstance(decision, Place):
                continue
            if reservation:
                self.book.add(reservation)
            elif not isinstance(decision, MakeRoom):
                no_room[ticket.request] = decision

    def _act_on(self, ticket: Ticket, decision: Decision) -> None:
        if not isinstance(decision, (Place, MakeRoom)):
            self._outcome.blocked[ticket.id] = decision
        elif not self.allowance.allows(ticket):  # So nobody yields to one who could not start.
            self._outcome.disallowed.add(ticket.id)
        elif isinstance(decision, Place):
            self._start(ticket, decision)
        else:
            self._make_room(ticket, decision)

    def _make_room(self, ticket: Ticket, room: MakeRoom) -> None:
        """Nothing of this is stored: victims on their way lose nothing more, so the next pass chooses them again."""
        self.book.placer.evict(room)
        self._give(ticket, room.place)
        self._outcome.making_room[ticket.id] = room

    def _start(self, ticket: Ticket, place: Place) -> None:
        self._give(ticket, place)
        self._outcome.started[ticket.id] = place

    def _give(self, ticket: Ticket, place: Place) -> None:
        self.book.take(ticket.request, place)
        self.share.charge(ticket)
        self.allowance.spend(ticket, place)
        self._new_stints[place.machine_id].append(Stint.of(ticket.request, place, self.now, ticket.longest_stay))

    def _stints_on(self, machine_id: str) -> list[Stint]:
        return [*self.earlier_stints_on(machine_id), *self._new_stints[machine_id]]

    def _reserve_for_the_oldest(self, blocked: list[Ticket]) -> None:
        """In each line, so that a wait for one model or pool puts off nobody's turn at another."""
        holders = {
            ticket.person for ticket in blocked if ticket.id in self.book.held
        }  # One each, whatever their quota.
        held_in = defaultdict(list)
        for held in self.book.held.values():
            held_in[line_of(held.request, self.book.placer)].append(held)
        overdue = [ticket for ticket in blocked if self.now - ticket.queued_at >= self.reserve_after]
        hopeless: set[Request] = set()
        for ticket in sorted(overdue, key=lambda ticket: (ticket.queued_at, ticket.id)):
            rivals = held_in[line_of(ticket.request, self.book.placer)]
            is_next = ticket.person not in holders and all(self._may_reserve_beside(ticket, held) for held in rivals)
            if not is_next or ticket.request in hopeless or not self.allowance.allows(ticket):
                continue
            if reservation := self._reserve(ticket):
                rivals.append(reservation)
                holders.add(ticket.person)
            else:
                hopeless.add(ticket.request)

    def _may_reserve_beside(self, ticket: Ticket, held: Reservation) -> bool:
        """A large request can wait for weeks, and must not leave smaller ones to starve meanwhile."""
        return _bulk(ticket.request) < _bulk(held.request) and self.now - held.made_at >= self.reserve_after

    def _reserve(self, ticket: Ticket, *, has_stalled: bool = False) -> Reservation | None:
        """The place that is certain to come free soonest or, failing one, that has least to wait for."""

        def rank(clearing: Clearing) -> tuple[object, ...]:
            machine = self.book.placer.machines[clearing.place.machine_id]
            tier = () if has_stalled else (machine.standby, ticket.request.entitlement.rank(machine))
            done_by = clearing.done_by
            return (
                machine.last_resort,
                done_by is None,
                tier,
                done_by or self.now,
                clearing.burden(self.now),
                machine.id,
            )

        if not (clearings := self.book.clearings(ticket.request, self._stints_on)):
            return None
        self.book.add(reservation := Reservation(ticket.id, ticket.request, min(clearings, key=rank).place, self.now))
        return reservation


def _firm_and_spot(tickets: Iterable[Ticket]) -> tuple[list[Ticket], list[Ticket]]:
    kinds: tuple[list[Ticket], list[Ticket]] = [], []
    for ticket in tickets:
        kinds[ticket.request.spot].append(ticket)
    return kinds


def _bulk(request: Request) -> int:
    return request.gpu.total_milli if request.gpu else request.cpu_millis


def line_of(request: Request, placer: Placer) -> Line:
    return request.gpu is not None, placer.reach(request)


@dataclass(frozen=True)
class Order:
    """The order in which those waiting would start if each did so in turn."""

    ranks: dict[Line, dict[str, int]]

    @classmethod
    def of(cls, tickets: Iterable[Ticket], book: ReservationBook, share: FairShare) -> "Order":
        """Uses `share` up. Holders of reservations come first, and one with no open machine is in no line."""
        holders = sorted(book.held.values(), key=lambda held: (held.made_at, held.ticket_id))
        ahead = {held.ticket_id: rank for rank, held in enumerate(holders, -len(holders))}
        ranks: defaultdict[Line, dict[str, int]] = defaultdict(dict)
        in_line = (each for each in tickets if book.placer.reach(each.request))
        for rank, ticket in enumerate(chain.from_iterable(map(share.turns, _firm_and_spot(in_line)))):
            share.charge(ticket)
            ranks[line_of(ticket.request, book.placer)][ticket.id] = ahead.get(ticket.id, rank)
        return cls(dict(ranks))

    def position(self, ticket_id: str) -> tuple[int, int] | None:
        """Its place from 1, and out of how many, among those who want any of the same hardware."""
        for (wants_gpu, reach), own_line in self.ranks.items():
            if ticket_id in own_line:
                rivals = [
                    rank
                    for (their_gpu, their_reach), line in self.ranks.items()
                    if their_gpu == wants_gpu and their_reach & reach
                    for rank in line.values()
                ]
                return 1 + sum(rank < own_line[ticket_id] for rank in rivals), len(rivals)
        return None
