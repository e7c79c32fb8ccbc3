"""Telling running work by when it has to leave booked room. `yielding` then has it gone in time."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.core.wording import format_moment
from apps.fleet.services import inventory
from apps.notifications.services import notify
from apps.scheduling.bookings import Leave, Schedule
from apps.sessions.bookings import schedule
from apps.sessions.bookings.models import Booking
from apps.sessions.models import Run, Sweep
from apps.sessions.services import timeline, yielding
from apps.sessions.states import StopCause

_HOST_NEEDED = "Parking would not do, since the booking needs its part of the node too."
_TIME_TO_SAVE = timedelta(minutes=1)


def review(
    node_ids: Collection[str],
    *,
    without: Collection[Booking] = (),
    only: Collection[str] | None = None,
    is_newly_booked: bool = False,
) -> None:
    """Bring what the runs on these nodes, or `only` some of them, have been told up to date.

    The caller holds the fleet lock, and no wallet's unless it has locked those runs already.
    """
    bookings = [each for each in schedule.upcoming(node_ids) if each not in without]
    if only is not None and not (node_ids := {pk for each in bookings for pk in each.node_ids}.intersection(node_ids)):
        return
    for run_id, leave in sorted(_news(schedule.load(node_ids, bookings), parks_first=is_newly_booked).items()):
        if only is None or run_id in only:
            _tell(run_id, leave)


def tell_newcomers(runs: Iterable[Run]) -> None:
    """For locked runs that have just been given cards. Work that comes later is never a reason for older work to go."""
    if firm := [run for run in runs if not run.spot]:
        review({run.node_id for run in firm}, only={run.pk for run in firm})


def review_all() -> None:
    """Neighbours leave, memberships end and parks fail. The fleet is locked only if that has changed anything."""
    bookings = schedule.upcoming()
    told = Run.objects.unsettled().filter(yield_cause=StopCause.BOOKING).values_list("node", flat=True)
    node_ids = {node_id for booking in bookings for node_id in booking.node_ids} | set(told)
    if node_ids and _news(schedule.load(node_ids, bookings)):
        with transaction.atomic():
            inventory.lock_fleet()
            review(node_ids)


def _news(known: Schedule, *, parks_first: bool = False) -> dict[str, Leave | None]:
    news = {}
    for machine_id in known.machines:
        leaving = known.in_the_way(machine_id, parks_first=parks_first)
        for occupant in known.occupants_on(machine_id):
            leave, told = leaving.get(occupant.id), occupant.told
            if leave and told and leave.must_stop == told.must_stop and _is_due(leave) and _is_due(told):
                continue  # Telling it again would only put it off.
            if occupant.is_parked and told and not (leave or told.must_stop):
                continue  # It would only be told the same again when it comes back.
            if leave != told and occupant.lasts_past(known.now):
                news[occupant.id] = leave
    return news


def _is_due(leave: Leave) -> bool:
    return leave.by <= timezone.now() + yielding.lead() + _TIME_TO_SAVE


def _tell(run_id: str, leave: Leave | None) -> None:
    with timeline.locked_run(Run.objects.only("session").get(pk=run_id)) as run:
        if leave is None:
            yielding.call_off(run, StopCause.BOOKING)
        else:
            by = max(leave.by, timezone.now() + yielding.lead() + _TIME_TO_SAVE)
            reason = _HOST_NEEDED if leave.must_stop else ""
            yielding.ask(run, by=by, cause=StopCause.BOOKING, reason=reason, may_park=not leave.must_stop)
            if run.session.is_throwaway and run.job and run.job.sweep and run.yield_at:
                _tell_of_sweep(run.job.sweep, run.session.owner, run.yield_at)


def _tell_of_sweep(sweep: Sweep, owner: User, at: datetime) -> None:
    """Its members get no notices of their own, and a thousand may start on the same cards before the time comes."""
    title, path = f"Jobs of a sweep must give way at {format_moment(at, owner.zone)}", sweep.get_absolute_url()
    if not owner.notifications.filter(title=title, path=path).exists():
        body = (
            f"A booking then needs some of the cards that “{sweep}” runs on. The jobs that are on them are parked "
            "where that works, and are otherwise told to save and stopped."
        )
        notify(owner, title, body, path=path)
