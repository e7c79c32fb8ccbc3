"""What one person could book in one group. It is in numbers only, so it tells nothing of other teams."""

from datetime import datetime

from django.utils import timezone

from apps.accounts import workplaces
from apps.accounts.models import Group, User
from apps.catalog.models import Offering, Preset
from apps.scheduling.slots import Stretch
from apps.scheduling.snapshot import WHOLE_CARD
from apps.sessions.bookings.admission import Search
from apps.sessions.bookings.models import Booking
from apps.sessions.bookings.orders import books_as_lead
from apps.sessions.bookings.terms import Terms
from apps.sessions.capacity import Fleet
from apps.sessions.orders import NotOffered


def usual_group(user: User) -> Group:
    """For looking, where any of their groups will do."""
    try:
        return workplaces.default_group(user)
    except workplaces.GroupNeeded:
        return workplaces.choices_of(user)[0]


def stretches(
    user: User, group: Group, offering: Offering, start: datetime, end: datetime, fleet: Fleet | None = None
) -> list[Stretch]:
    """From `start` or, if that has passed, from now."""
    if (start := max(start, timezone.now().replace(microsecond=0))) >= end:
        return []
    if (preset := Preset.objects.enabled().first()) is None:
        raise NotOffered("The catalogue has no enabled preset. An admin has to add one.")
    card = Booking(owner=user, group=group, offering=offering, preset=preset, starts_at=start, ends_at=end)
    card.gpu_count, card.gpu_memory_milli, card.gpu_cores_milli = 1, WHOLE_CARD, WHOLE_CARD
    card.cpu_millis, card.memory_mib = preset.cpu_millis, preset.memory_mib
    card.is_by_lead = books_as_lead(user, group)  # Who needs to give less notice.
    return Search(fleet or Fleet.load(), card).finder(Terms.of(user, group)).stretches(card.booked)
