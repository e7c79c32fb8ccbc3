"""Reading bookings, nodes and runs into the snapshot that decisions about bookings are made on."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from django.utils import timezone

from apps.scheduling.bookings import Booked, Leave, Occupant, Schedule
from apps.sessions.bookings import hardware, occupants
from apps.sessions.bookings.models import Booking
from apps.sessions.parking.eligibility import Eligibility
from apps.sessions.services import yielding
from apps.sessions.states import StopCause


def upcoming(node_ids: Collection[str] | None = None) -> list[Booking]:
    """At least those on these nodes."""
    rows = Booking.objects.upcoming().select_related("offering").order_by("starts_at", "pk")
    return list(rows if node_ids is None else rows.perhaps_on(node_ids))


def load(node_ids: Collection[str], bookings: Iterable[Booking] | None = None) -> Schedule:
    """Of these nodes. Exact while its reader holds the fleet lock."""
    booked = [booking.booked for booking in (upcoming() if bookings is None else bookings)]
    return Schedule(hardware.machines(node_ids), booked, _occupants(node_ids, booked), timezone.now())


def _occupants(node_ids: Collection[str], bookings: list[Booked]) -> Iterator[Occupant]:
    """With what only the choice of who has to leave needs."""
    found = occupants.around(node_ids, bookings)
    eligibility = Eligibility(found)
    for run, occupant in found.items():
        at = run.yield_at if run.yield_cause == StopCause.BOOKING else None
        told = Leave(at + yielding.lead(), must_stop=not run.yield_may_park) if at else None
        yield replace(occupant, can_park=not eligibility.why_not(run), told=told)
