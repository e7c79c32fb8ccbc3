"""How soon a parked run can have its cards back, by the decision that a resume would get now."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from apps.core.wording import format_duration, format_moment
from apps.scheduling import reasons
from apps.scheduling.clearing import clearing
from apps.scheduling.loans import Right, Yielding
from apps.scheduling.placement import Place
from apps.scheduling.snapshot import WHOLE_CARD, Request
from apps.scheduling.victims import MakeRoom, Victim
from apps.sessions.capacity import Fleet
from apps.sessions.models import Run
from apps.sessions.waiting import Stints

_PARKED_MIB_A_SECOND = 1024
_OVERHEAD = timedelta(seconds=5)
_WAY_ROUND = "To start on other cards, pause it and resume it, which loses what is in memory."
_WAY_ROUND_FOR_A_JOB = "To start on other cards, cancel its job and submit it again, which begins from the top."


@dataclass(frozen=True)
class Comeback:
    reason: str
    cards_by: datetime | None  # None if nothing bounds the wait.


def comeback_of(run: Run, fleet: Fleet) -> Comeback:
    now, request = timezone.now(), fleet.request_to_return(run)
    decision = fleet.book.decide(request)
    if isinstance(decision, Place):
        return Comeback("Its cards are free, so it can have them back at once.", now)
    if isinstance(decision, MakeRoom):
        wait = max(_time_to_yield(victim, run) for victim in decision.victims)
        reason = (
            f"Spot work is using its cards and yields them, so it can have them back within {format_duration(wait)}."
        )
        return Comeback(reason, now + wait)
    way_round = _WAY_ROUND_FOR_A_JOB if run.job_id else _WAY_ROUND  # A pause cancels a job, and no resume undoes that.
    if decision == reasons.HOME_OUT_OF_SERVICE or request.home is None:
        return Comeback(f"Its cards are out of service. {way_round}", None)
    booked_until, used_until = _booked_until(request.home, run, fleet), _used_until(request, request.home, fleet)
    zone = run.session.owner.zone
    if booked_until:
        return Comeback(f"Its cards are booked until {format_moment(booked_until, zone)}. {way_round}", booked_until)
    if used_until:
        reason = f"Other work is using its cards, until {format_moment(used_until, zone)} at the latest. {way_round}"
        return Comeback(reason, used_until)
    return Comeback(f"Other work is using its cards, and there is no telling for how long. {way_round}", None)


def _time_to_yield(victim: Victim, beside: Run) -> timedelta:
    """At worst: all of its share is full, or it takes all of its time to save."""
    if victim.how is Yielding.STOP or not ((gpu := victim.borrower.request.gpu) and beside.offering):
        return _OVERHEAD + timedelta(seconds=settings.STOP_GRACE_SECONDS)
    memory_mib = gpu.count * gpu.memory_milli * beside.offering.memory_mib // WHOLE_CARD
    return _OVERHEAD + timedelta(seconds=memory_mib // _PARKED_MIB_A_SECOND)


def _booked_until(home: Place, run: Run, fleet: Fleet) -> datetime | None:
    booked = (claim for claim in fleet.loans.claims if claim.kind is Right.BOOKED and claim.card_id in home.card_ids)
    return None if run.spot else max((claim.until for claim in booked if claim.until), default=None)


def _used_until(request: Request, home: Place, fleet: Fleet) -> datetime | None:
    """By the firm work on its cards. Spot work is in the way only of other spot work."""
    machine = fleet.machines[home.machine_id]
    for borrower in () if request.spot else fleet.loans.borrowers:
        if borrower.place.machine_id == machine.id and not borrower.is_parked:
            machine = machine.holding(borrower.request, borrower.place.card_ids, times=-1)
    machine = replace(machine, cards=tuple(card for card in machine.cards if card.id in home.card_ids))
    cleared = clearing(request, machine, Stints()(machine.id))
    return cleared.done_by if cleared else None
