"""Giving back the cards of a lesson that nobody came to, and forgetting what is over."""

from datetime import timedelta

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from apps.core.tasks import for_each
from apps.sessions.bookings.models import Booking
from apps.sessions.bookings.services import metering, sweep
from apps.sessions.lessons.models import ClassMessage, ClassStart, Hand, Lesson, Result
from apps.sessions.models import Run

STARTS_ARE_KEPT = timedelta(days=30)


def release_deserted() -> None:
    """A booking takes sessions that were started for nobody as use, so it would never be released by itself."""
    now, lessons = timezone.now(), Lesson.objects.upcoming().exclude(booking__no_show_after=timedelta())
    due = lessons.filter(start__come_by__lte=now, booking__starts_at__lte=now - F("booking__no_show_after"))
    for_each(due.values_list("pk", flat=True), _release_if_deserted)


@transaction.atomic
def _release_if_deserted(booking_id: str) -> None:
    if (booking := Booking.objects.upcoming().with_related().locked().filter(pk=booking_id).first()) is None:
        return
    order = ClassStart.objects.get(lesson=booking_id)
    absent = order.outcomes.filter(result=Result.ABSENT).values("user")
    runs = Run.objects.filter(session__group=booking.group, node__in=booking.node_ids, gpu_count__gt=0, spot=False)
    runs = runs.filter(Q(stopped_at=None) | Q(stopped_at__gt=booking.starts_at))
    if absent.exists() and not runs.exclude(session__owner__in=absent, created_at__lte=order.come_by).exists():
        metering.count(booking)
        sweep.release(booking)


def forget_the_past() -> None:
    Hand.objects.stale().delete()
    ClassMessage.objects.stale().delete()
    ClassStart.objects.filter(created_at__lte=timezone.now() - STARTS_ARE_KEPT).delete()
