"""Turning a template and a time into drafts of bookings, each with its lesson."""

from dataclasses import replace
from typing import Any

from django.core.exceptions import ValidationError

from apps.accounts.models import Group, User
from apps.catalog.models import Preset
from apps.sessions.bookings.limits import MAX_BOOKING_SEATS
from apps.sessions.bookings.models import Booking
from apps.sessions.bookings.orders import draft_bookings
from apps.sessions.lessons.models import Lesson, students_of
from apps.sessions.models import Session
from apps.sessions.orders import GpuOrder, Size
from apps.sessions.session_templates.models import SessionTemplate, SessionTemplateQuerySet


def bookable_by(user: User) -> SessionTemplateQuerySet:
    led = SessionTemplate.objects.offered_to(user).filter(owner=None, group__in=user.administered_groups())
    return led.filter(gpu_count__gt=0, spot=False)


def usual_seats(group: Group) -> int:
    return min(max(1, students_of(group).count()), MAX_BOOKING_SEATS)


def draft_lessons(
    owner: User,
    *,
    template: SessionTemplate,
    starts_sessions: bool = True,
    pauses_sessions: bool = True,
    name: str = "",
    seats: int | None = None,
    gpu: GpuOrder | None = None,
    preset: Preset | None = None,
    group: Group | None = None,
    session: Session | None = None,
    **times: Any,
) -> list[Booking]:
    """A seat that differed from the template's size would be no use to its sessions, so `gpu` only picks the model."""
    owner.check_administers(template.group)
    if (size := Size.of(template).gpu) is None or template.spot:
        kind = "spot work, which takes no booked seat" if size else "sessions without a GPU, which need no booking"
        raise ValidationError({"template": f"“{template}” is for {kind}."})
    if gpu and (replace(gpu, offerings=size.offerings) != size or not set(gpu.offerings) <= set(size.offerings)):
        raise ValidationError({"gpu": f"A seat has the size of “{template}”, on one of its models."})
    for field, given, own in [("preset", preset, template.preset), ("group", group, template.group)]:
        if given not in (None, own):
            raise ValidationError({field: f"“{template}” has the {field} {own}. Leave this out."})
    if session:
        raise ValidationError({"session": "A lesson is for the students' sessions. Leave this out."})
    drafts = draft_bookings(
        owner,
        gpu=gpu or size,
        name=name or template.name,
        group=template.group,
        is_shared=True,
        seats=seats or usual_seats(template.group),
        preset=template.preset,
        **times,
    )
    for draft in drafts:
        draft.lesson = Lesson(template=template, starts_sessions=starts_sessions, pauses_sessions=pauses_sessions)
    return drafts
