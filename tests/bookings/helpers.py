"""The tests' clock starts on Sunday 10 March 2030 at 09:00 UTC. An A100 costs 4 credits an hour."""

from datetime import timedelta

from django.utils import timezone

from apps.notifications.models import Notification
from apps.sessions.bookings.models import Booking
from tests.support.world import START


def at(clock, day=1):
    """That time of day, so many days after the clock's first. The default is Monday."""
    hour, minute = map(int, clock.split(":"))
    return START.replace(hour=hour, minute=minute) + timedelta(days=day)


def ask(world, user, start="10:00", end="12:00", *, day=1, count=1, share=None, path="", **fields):
    gpu = {"offering": world.a100.pk} | ({"share": share} if share else {"count": count})
    body = {"gpu": gpu, "starts_at": at(start, day), "ends_at": at(end, day)} | fields
    return world.api(user).post(f"/api/v1/bookings{path}", body, format="json")


def book(world, user, *times, **fields):
    answer = ask(world, user, *times, **fields)
    assert answer.status_code == 201, answer.json()
    return Booking.objects.get(pk=answer.data["id"])


def refusal(answer):
    return answer.status_code, answer.json()["error"]["code"]


def cancel(world, user, booking, **body):
    return world.api(user).post(f"/api/v1/bookings/{booking.pk}/cancel", body, format="json")


def live_until(world, moment, *, step=timedelta(minutes=5)):
    """Let time pass with everything working."""
    while (left := moment - timezone.now()) > timedelta():
        world.clock.shift(min(step, left))
        for task in ("poll_clusters", "bill", "watch_changes", "keep_bookings"):
            world.run_task(task)
    world.settle()


def skip_to(world, moment):
    """In one step, for a time in which no booking is on."""
    live_until(world, moment, step=timedelta(days=400))


def sweep(world):
    world.run_task("keep_bookings")
    world.settle()


def notices(user, words):
    return list(Notification.objects.filter(user=user, title__contains=words).order_by("pk"))


def cards_of(booking):
    return {card_id for _, card_ids in Booking.objects.get(pk=booking.pk).places for card_id in card_ids}


def cards_under(session):
    return set(session.runs.live().get().allocations.values_list("device", flat=True))
