"""Deciding where a request runs. The queue pass, the pages and the trace replay all come through here."""

from collections.abc import Iterable, Mapping
from functools import lru_cache, partial

from apps.scheduling import reasons
from apps.scheduling.banks import Banks, Size
from apps.scheduling.decisions import Decision, Impossible, Place, Wait
from apps.scheduling.demand import Demand
from apps.scheduling.eligibility import Eligibility, Scope
from apps.scheduling.offers import Offers
from apps.scheduling.policies.base import PolicyFactory
from apps.scheduling.policies.usable import Usable
from apps.scheduling.snapshot import Machine, Request
from apps.scheduling.victims import MakeRoom

__all__ = ["Decision", "Impossible", "Place", "Placer", "Wait", "decide"]

MAX_CACHED_REQUESTS = 8192
MAX_CACHED_SIZES = 512


class Placer:
    """Decisions on one fleet. It reads `demand` as that learns, and teaches it nothing itself.

    The same machines and demand give the same decisions, in whatever order they come and whatever was asked before.
    """

    def __init__(
        self, machines: Iterable[Machine], demand: Demand | None = None, *, policy: PolicyFactory = Usable
    ) -> None:
        self._demand = demand or Demand()
        self._banks = Banks(machines)
        self._policy = policy(self._banks)
        self._scope = lru_cache(MAX_CACHED_REQUESTS)(Eligibility(self._banks).scope)
        self._offers = lru_cache(MAX_CACHED_SIZES)(partial(Offers, self._banks, self._policy))

    @property
    def machines(self) -> Mapping[str, Machine]:
        """By id, with everything that has been taken."""
        return self._banks.machines

    def decide(self, request: Request) -> Decision:
        """A request that fits is always placed. Nothing is taken until `take`."""
        scope = self._scope(request)
        if not isinstance(scope, Scope):
            return scope
        if self._policy.follow(self._demand.profile):
            self._offers.cache_clear()
        offers = self._offers(Size.of(request))
        tiers = scope.tiers
        if request.resources:
            tiers = tuple(self._banks.with_free(request.resources, tier) for tier in tiers)
            if not any(tier.any() for tier in tiers):
                return reasons.devices_busy(request)
        for tier in tiers:
            if (row := offers.best(tier)) is not None:
                bank = self._banks.rows[row]
                cards = bank.cards_of(bank.machine)
                return Place(bank.machine.id, tuple(cards[column].id for column in offers.cards(row)))
        if not scope.sound.any():
            return reasons.cards_out_of_service(request)
        return reasons.hosts_busy(request) if any(map(offers.has_cards, tiers)) else reasons.cards_busy(request)

    def decide_by_right(self, request: Request) -> Decision | None:
        """On the cards that it has booked or is parked on. None if it has to take its turn for others."""
        return None

    def evict(self, room: MakeRoom) -> None:
        """Note that these victims are on their way, so that later requests count on that and disturb no others."""
        raise TypeError("Only a `LendingPlacer` chooses victims.")

    def take(self, request: Request, place: Place) -> None:
        """Overbooking is allowed, since that is how a busy machine is reserved."""
        self._banks.update(self.machines[place.machine_id].holding(request, place.card_ids))

    def release(self, request: Request, place: Place) -> None:
        self._banks.update(self.machines[place.machine_id].holding(request, place.card_ids, times=-1))

    def eligible(self, request: Request) -> list[Machine]:
        """The open machines that would hold the request if they were empty: the preferred first, then by id."""
        scope = self._scope(request)
        if not isinstance(scope, Scope):
            return []
        rows = (row for tier in scope.tiers for row in (tier & scope.sound).nonzero()[0].tolist())
        ids = dict.fromkeys(self._banks.rows[row].machine.id for row in rows)
        return [self._banks.machines[machine_id] for machine_id in ids]

    def reach(self, request: Request) -> int:
        """A bit for each eligible pair of machine and model. Two requests compete if they have a bit in common."""
        scope = self._scope(request)
        return scope.bits if isinstance(scope, Scope) else 0


def decide(request: Request, machines: Iterable[Machine]) -> Decision:
    """One decision, with nothing learned."""
    return Placer(machines).decide(request)
