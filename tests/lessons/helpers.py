"""The tests' clock starts on Sunday 10 March 2030 at 09:00 UTC. A quarter of an A100 costs 1 credit an hour."""

from datetime import timedelta

from django.utils import timezone

from apps.credits.services import delegation, grants, wallet_of
from apps.sessions.bookings.models import Booking
from apps.sessions.models import Session
from apps.sessions.session_templates.models import SessionTemplate
from apps.sessions.session_templates.services import opening
from tests.bookings.helpers import at
from tests.support.world import fresh, micros

QUARTER = {"gpu_count": 1, "gpu_memory_milli": 250, "gpu_cores_milli": 250}


def new_template(world, name="Week 1", **fields):
    usual = {"group": world.group, "image": world.image, "preset": world.preset, "offering": world.a100}
    return SessionTemplate.objects.create(name=name, **usual | QUARTER | fields)


def student(world, name, *, from_group=10, own=0):
    user = world.person(name, balance=own)
    if from_group:
        delegation.fund(world.group, micros(from_group), actor=world.admin)
        grants.hand_out(wallet_of(world.group), {wallet_of(user): micros(from_group)}, actor=world.admin)
    return user


def open_link(world, template, user):
    terms = opening.Terms(template.staff_may_enter, template.staff_may_collect)
    session = opening.open_under(template, user, terms)
    world.settle()
    return fresh(session)


def session_of(user):
    return Session.objects.filter(owner=user).first()


def connect(world, user, session):
    return world.api(user).post(f"/api/v1/sessions/{session.pk}/connect")


def call(world, user, verb, method="post", **body):
    send, path = getattr(world.api(user), method), f"/api/v1/classes/{world.group.pk}/{verb}"
    return send(path) if method == "get" else send(path, body, format="json")


def ask_to_book(world, lead, template, start="09:30", end="10:30", *, day=0, **fields):
    body = {"template": template.pk, "starts_at": at(start, day), "ends_at": at(end, day)} | fields
    return world.api(lead).post("/api/v1/bookings", body, format="json")


def book_lesson(world, lead, template, *times, **fields):
    answer = ask_to_book(world, lead, template, *times, **fields)
    assert answer.status_code == 201, answer.json()
    return Booking.objects.get(pk=answer.data["id"])


def sweep(world):
    world.run_task("keep_bookings")
    world.run_task("keep_lessons")
    world.settle()


def live_until(world, clock, day=0, *, step=timedelta(minutes=5)):
    while (left := at(clock, day) - timezone.now()) > timedelta():
        world.clock.shift(min(step, left))
        for task in ("poll_clusters", "bill", "keep_bookings", "keep_lessons", "watch_changes"):
            world.run_task(task)
    world.settle()


def skip_to(world, clock, day=0):
    """In one step, for a time in which no booking is on."""
    live_until(world, clock, day, step=timedelta(days=400))


def start_report(world, lead):
    """The counts that are not 0, and who was refused for what."""
    report = call(world, lead, "start", "get").data
    refused = {email.partition("@")[0]: each["reason"] for each in report["refusals"] for email in each["students"]}
    return {result: count for result, count in report["counts"].items() if count}, refused
