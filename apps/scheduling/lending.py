"""Placement on a fleet that has spot, parked or booked work. Any other fleet keeps the plain `Placer`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from math import inf
from typing import NamedTuple

from apps.scheduling import reasons
from apps.scheduling.clearing import fitting_cards
from apps.scheduling.demand import Demand
from apps.scheduling.eligibility import Scope
from apps.scheduling.loans import Borrower, Claim, Loans, Right, Yielding
from apps.scheduling.placement import MAX_CACHED_SIZES, Decision, Place, Placer, Wait
from apps.scheduling.snapshot import Card, GpuRequest, Machine, Request
from apps.scheduling.victims import MakeRoom, Occupancy, Victim, loss_of

_CLOSING = frozenset([Right.WANTED, Right.BOOKED])


class _Cost(NamedTuple):
    """What a place does to others. The worst comes first."""

    not_its_own: int  # Cards on which it has no claim, if it has one anywhere.
    pauses_parked: bool
    takes_parked: int
    has_victims: bool
    loss: float
    booked_soon: float  # The later the booking that it would have to yield to, the lower.
    blocks_parked_spot: int


class _Option(NamedTuple):
    cost: _Cost
    free_milli: int  # On its cards. Among equals, the fullest go first.
    place: Place
    victims: tuple[Victim, ...]


def placer_for(machines: Iterable[Machine], loans: Loans, demand: Demand | None = None) -> Placer:
    return LendingPlacer(machines, loans, demand) if loans else Placer(machines, demand)


class LendingPlacer(Placer):
    """Its arrays count every claim as if it were in use, so what the plain placer finds there harms nobody.

    Only when that finds nothing are the machines with loans looked at one by one.
    """

    def __init__(self, machines: Iterable[Machine], loans: Loans, demand: Demand | None = None) -> None:
        self._firm = {machine.id: machine for machine in machines}
        self._claims: defaultdict[str, list[Claim]] = defaultdict(list)
        self._borrowers: defaultdict[str, list[Borrower]] = defaultdict(list)
        for claim in loans.claims:
            self._claims[claim.machine_id].append(claim)
        for borrower in loans.borrowers:
            if machine := self._firm.get(borrower.place.machine_id):
                self._borrowers[machine.id].append(borrower)
                self._firm[machine.id] = machine.holding(borrower.request, _resident_on(borrower), times=-1)
        self._lent = self._firm.keys() & {*self._claims, *self._borrowers}
        self._open_to_firm = self._firm | {pk: self._without_closed(pk) for pk in self._lent}
        self._options: defaultdict[str, dict[Request, _Option | None]] = defaultdict(dict)
        self._tiers = lru_cache(MAX_CACHED_SIZES)(self._tier_by_machine)
        super().__init__((self._firm | {pk: self._with_everything(pk) for pk in self._lent}).values(), demand)

    @property
    def machines(self) -> Mapping[str, Machine]:
        """As new firm work sees them: borrowers' room is free, and what is booked or wanted back is taken."""
        return self._open_to_firm

    def decide(self, request: Request) -> Decision:
        if by_right := self.decide_by_right(request):
            return by_right
        decision = super().decide(request)
        if not isinstance(decision, Wait):
            return decision
        if option := self._best(request, self._lent):
            return _decision(option)
        return self._why_kept_out(request) or decision

    def decide_by_right(self, request: Request) -> Decision | None:
        if request.home:
            return self._decide_return(request, request.home)
        if request.spot or not (request.claims and request.gpu):
            return None
        own = self._best(request, (pk for pk in self._lent if self._own_cards(request, pk)))
        return _decision(own) if own and own.cost.not_its_own < request.gpu.count else None

    def take(self, request: Request, place: Place) -> None:
        if request.spot:
            self._lend(request, place)
        else:
            self._settle(request, place)
            self._use_claims(request, place)
        self._refresh(place.machine_id)

    def release(self, request: Request, place: Place) -> None:
        """Only for firm work with no claims, such as a reservation."""
        self._firm[place.machine_id] = self._firm[place.machine_id].holding(request, place.card_ids, times=-1)
        self._refresh(place.machine_id)

    def evict(self, room: MakeRoom) -> None:
        ways, borrowers = {victim.borrower.id: victim.how for victim in room.victims}, self._borrowers
        machine_id = room.place.machine_id
        borrowers[machine_id] = [replace(b, leaving=ways[b.id]) if b.id in ways else b for b in borrowers[machine_id]]
        self._options.pop(machine_id, None)

    def _decide_return(self, request: Request, home: Place) -> Decision:
        """A cordon does not keep it out, since it has never left the node."""
        if home.machine_id not in self._firm or request.gpu is None:
            return reasons.HOME_OUT_OF_SERVICE
        if option := self._option(request, home.machine_id):
            return _decision(option)
        cards = [card for card in self._firm[home.machine_id].cards if card.id in home.card_ids and card.healthy]
        if len(cards) < len(home.card_ids):
            return reasons.HOME_OUT_OF_SERVICE
        booked = [c for c in self._claims[home.machine_id] if c.kind is Right.BOOKED and c.card_id in home.card_ids]
        is_booked = booked and not request.spot and all(card.fits(request.gpu) for card in cards)
        until = max((c.until for c in booked if c.until and c.holder not in request.claims), default=None)
        return replace(reasons.HOME_BOOKED, booked_until=until) if is_booked else reasons.HOME_BUSY

    def _why_kept_out(self, request: Request) -> Wait | None:
        if request.spot:
            return None
        if self._is_booked_out_of_reach(request):
            return reasons.BOOKED_ELSEWHERE
        tiers = self._tiers(request)
        closed = (pk for pk in self._lent if pk in tiers and any(c.kind in _CLOSING for c in self._claims[pk]))
        kept_from = [
            pk
            for pk in closed
            if fitting_cards(request, self._closed_to(request, pk)) is None
            and fitting_cards(request, self._firm[pk]) is not None
        ]
        until = min(filter(None, (self._booked_until(request, pk) for pk in kept_from)), default=None)
        return replace(reasons.KEPT_FOR_OTHERS, booked_until=until) if kept_from else None

    def _booked_until(self, request: Request, machine_id: str) -> datetime | None:
        """The first end of a booking that leaves it room. None if a parked session would still keep it out."""
        closing = [c for c in self._claims[machine_id] if c.kind in _CLOSING and c.holder not in request.claims]
        for end in sorted({claim.until for claim in closing if claim.until}):
            left = [claim for claim in closing if claim.until is None or claim.until > end]
            if fitting_cards(request, _closed(self._firm[machine_id], left)) is not None:
                return end
        return None

    def _is_booked_out_of_reach(self, request: Request) -> bool:
        if not (request.claims and (gpu := request.gpu)):
            return False
        own = ((self._firm[pk], card_ids) for pk in self._lent if (card_ids := self._own_cards(request, pk)))
        booked = [m for m, card_ids in own if any(c.id in card_ids and c.model in gpu.models for c in m.cards)]
        names = request.node_names
        return bool(booked) and not any(
            machine.cluster in request.clusters and (names is None or machine.name in names) for machine in booked
        )

    def _best(self, request: Request, machine_ids: Iterable[str]) -> _Option | None:
        tiers = self._tiers(request)

        def rank(option: _Option) -> tuple[object, ...]:
            # A pool of one's own comes before what spot work loses, and after the rights of others.
            harm, tier = option.cost[:4], tiers[option.place.machine_id]
            return harm, tier, option.cost, option.free_milli, option.place.machine_id

        return min(
            filter(None, (self._option(request, pk) for pk in machine_ids if pk in tiers)), key=rank, default=None
        )

    def _tier_by_machine(self, request: Request) -> dict[str, int]:
        scope = self._scope(request)
        tiers = [tier & scope.sound for tier in scope.tiers] if isinstance(scope, Scope) else []
        rows = self._banks.rows
        return {rows[row].machine.id: rank for rank, tier in enumerate(tiers) for row in tier.nonzero()[0].tolist()}

    def _option(self, request: Request, machine_id: str) -> _Option | None:
        known = self._options[machine_id]
        if request not in known:
            options = self._options_on(request, machine_id)
            known[request] = min(options, key=lambda each: (each.cost, each.free_milli), default=None)
        return known[request]

    def _options_on(self, request: Request, machine_id: str) -> Iterator[_Option]:
        machine = self._closed_to(request, machine_id)
        if not request.home and fitting_cards(request, machine) is None:
            return
        occupancy = Occupancy(self._firm[machine_id], self._borrowers[machine_id], self._spared_by(request, machine_id))
        if (gpu := request.gpu) is None:
            yield from self._with_host(request, occupancy, [], [])
            return
        allowed = {card.id for card in machine.cards if card.fits(gpu)}
        if request.home:
            allowed.intersection_update(request.home.card_ids)
        for model in sorted(gpu.models):
            cards = [card for card in occupancy.firm.cards if card.id in allowed and card.model == model]
            yield from self._options_among(cards, request, gpu, occupancy)

    def _options_among(
        self, cards: list[Card], request: Request, gpu: GpuRequest, occupancy: Occupancy
    ) -> Iterator[_Option]:
        """The cheapest cards are the best, unless runs span cards or the host is short. Then each is tried as first."""
        alone = {card.id: occupancy.to_clear_card(gpu, card) for card in cards}
        cards = [card for card in cards if not (request.spot and alone[card.id])]
        if len(cards) < gpu.count:
            return
        machine_id = occupancy.firm.id
        cards.sort(key=lambda card: (self._cost(request, machine_id, [card], alone[card.id]), card.free_milli, card.id))
        spans = gpu.count > 1 and any(len(each.borrower.place.card_ids) > 1 for some in alone.values() for each in some)
        for first in cards[:1] if len(cards) == gpu.count else cards:
            chosen, victims = [first], alone[first.id]
            rest = [card for card in cards if card is not first]
            while len(chosen) < gpu.count:
                if spans:  # Those that its victims leave anyway go first.
                    rest.sort(key=lambda card: any(victim not in victims for victim in alone[card.id]))
                chosen.append(card := rest.pop(0))
                victims = victims + (occupancy.to_clear_card(gpu, card, victims) if spans else alone[card.id])
            for option in self._with_host(request, occupancy, chosen, victims):
                yield option
                if not spans and first is cards[0] and option.victims == tuple(victims):
                    return

    def _with_host(
        self, request: Request, occupancy: Occupancy, cards: list[Card], victims: list[Victim]
    ) -> Iterator[_Option]:
        everyone, machine_id = occupancy.to_clear_host(request, cards, victims), occupancy.firm.id
        if everyone is not None and not (request.spot and everyone):
            place = Place(machine_id, tuple(sorted(card.id for card in cards)))
            cost = self._cost(request, machine_id, cards, everyone)
            yield _Option(cost, sum(card.free_milli for card in cards), place, tuple(everyone))

    def _cost(self, request: Request, machine_id: str, cards: Sequence[Card], victims: Sequence[Victim]) -> _Cost:
        others = [claim for claim in self._claims[machine_id] if claim.holder not in request.claims]
        present = [claim for claim in others if claim.kind is not Right.BOOKED_LATER]

        def intruded(claims: list[Claim]) -> set[str]:
            gpu = request.gpu
            return {card.id for card in cards if gpu and claims and not _claimed(card, claims).fits(gpu)}

        crowded, own = intruded(others), self._own_cards(request, machine_id)
        slots = [c.until for c in others if c.kind is Right.BOOKED_LATER and c.card_id in crowded]
        parked = [b for b in self._borrowers[machine_id] if b.is_parked and b.request.spot]
        return _Cost(
            not_its_own=sum(card.id not in own for card in cards) if request.claims else 0,
            pauses_parked=any(not victim.borrower.request.spot for victim in victims),
            takes_parked=len(intruded(present)),
            has_victims=bool(victims),
            loss=loss_of(victims),
            booked_soon=max((-start.timestamp() if start else 0 for start in slots), default=-inf),
            blocks_parked_spot=sum(card.id in borrower.place.card_ids for card in cards for borrower in parked),
        )

    def _lend(self, request: Request, place: Place) -> None:
        borrowers = self._borrowers[place.machine_id]
        if request.home:
            borrowers[:] = [replace(b, is_parked=False) if b.id in request.claims else b for b in borrowers]
        else:
            borrowers.append(Borrower(f"new-{len(borrowers)}", request, place))
        self._lent.add(place.machine_id)

    def _settle(self, request: Request, place: Place) -> None:
        machine, borrowers = self._firm[place.machine_id].holding(request, place.card_ids), self._borrowers
        if request.home:  # Its part of the host is firm again.
            for own in [borrower for borrower in borrowers[machine.id] if borrower.id in request.claims]:
                borrowers[machine.id].remove(own)
                machine = machine.holding(own.request, ())
        self._firm[machine.id] = machine

    def _use_claims(self, request: Request, place: Place) -> None:
        if not (request.claims and (gpu := request.gpu)):
            return
        claims, unserved = self._claims[place.machine_id], set(place.card_ids)
        for index, claim in enumerate(claims):
            if claim.holder in request.claims and claim.card_id in unserved:
                unserved.remove(claim.card_id)
                claims[index] = _less(claim, request, gpu)
        claims[:] = [claim for claim in claims if claim.memory_milli or claim.cores_milli]

    def _refresh(self, machine_id: str) -> None:
        self._options.pop(machine_id, None)
        self._open_to_firm[machine_id] = self._without_closed(machine_id)
        self._banks.update(self._with_everything(machine_id))

    def _own_cards(self, request: Request, machine_id: str) -> set[str]:
        return {claim.card_id for claim in self._claims[machine_id] if claim.holder in request.claims}

    def _closed_to(self, request: Request, machine_id: str) -> Machine:
        """On cards that it has a claim to itself, only another's booking keeps it out, unless that follows its own."""
        if request.spot:
            return self._firm[machine_id]
        if not (own := self._own_cards(request, machine_id)):
            return self._open_to_firm[machine_id]
        closing = [claim for claim in self._claims[machine_id] if claim.kind in _CLOSING]
        ends = {claim.card_id: claim.until for claim in closing if claim.holder in request.claims and claim.until}

        def keeps_it_out(claim: Claim) -> bool:
            follows = claim.since is not None and claim.card_id in ends and ends[claim.card_id] <= claim.since
            return claim.card_id not in own or (claim.kind is Right.BOOKED and not follows)

        others = (claim for claim in closing if claim.holder not in request.claims)
        return _closed(self._firm[machine_id], list(filter(keeps_it_out, others)))

    def _spared_by(self, request: Request, machine_id: str) -> frozenset[str]:
        """One that somebody waits for is paused only to keep a booking."""
        if self._own_cards(request, machine_id):
            return frozenset()
        return frozenset(claim.holder for claim in self._claims[machine_id] if claim.kind is Right.WANTED)

    def _without_closed(self, machine_id: str) -> Machine:
        return _closed(self._firm[machine_id], [claim for claim in self._claims[machine_id] if claim.kind in _CLOSING])

    def _with_everything(self, machine_id: str) -> Machine:
        machine = _closed(self._firm[machine_id], self._claims[machine_id])
        for borrower in self._borrowers[machine_id]:  # A firm one's cards are among the claims.
            machine = machine.holding(borrower.request, borrower.place.card_ids if borrower.request.spot else ())
        return machine


def _closed(machine: Machine, claims: Sequence[Claim]) -> Machine:
    if not claims:
        return machine
    return replace(
        machine,
        cards=tuple(_claimed(card, claims) for card in machine.cards),
        used_cpu_millis=machine.used_cpu_millis + sum(claim.cpu_millis for claim in claims),
        used_memory_mib=machine.used_memory_mib + sum(claim.memory_mib for claim in claims),
    )


def _decision(option: _Option) -> Place | MakeRoom:
    if not option.victims:
        return option.place
    is_saving = any(victim.how is Yielding.STOP for victim in option.victims)
    reason = reasons.SPOT_SAVES if is_saving else reasons.SPOT_PARKS
    return MakeRoom(reasons.PARKED_PAUSES if option.cost.pauses_parked else reason, option.place, option.victims)


def _resident_on(borrower: Borrower) -> tuple[str, ...]:
    return () if borrower.is_parked else borrower.place.card_ids


def _claimed(card: Card, claims: Iterable[Claim]) -> Card:
    if not (there := [claim for claim in claims if claim.card_id == card.id]):
        return card
    return replace(
        card,
        used_memory_milli=card.used_memory_milli + sum(claim.memory_milli for claim in there),
        used_cores_milli=card.used_cores_milli + sum(claim.cores_milli for claim in there),
        used_slots=card.used_slots + len(there),
    )


def _less(claim: Claim, request: Request, gpu: GpuRequest) -> Claim:
    return replace(
        claim,
        memory_milli=max(0, claim.memory_milli - gpu.memory_milli),
        cores_milli=max(0, claim.cores_milli - gpu.cores_milli),
        cpu_millis=max(0, claim.cpu_millis - request.cpu_millis // gpu.count),
        memory_mib=max(0, claim.memory_mib - request.memory_mib // gpu.count),
    )
