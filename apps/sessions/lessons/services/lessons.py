"""Saving the lessons of a booking that is being made."""

from collections.abc import Sequence

from django.urls import reverse

from apps.audit import services as audit
from apps.core.wording import counted
from apps.notifications.models import Notification
from apps.notifications.services import notify_all
from apps.sessions.lessons import rules
from apps.sessions.lessons.models import Lesson, students_of


def keep(lessons: Sequence[Lesson]) -> None:
    """One for each week. Their students learn the rules now, before any applies to them."""
    first, booking = Lesson.objects.bulk_create(lessons)[0], lessons[0].booking
    after = {"template": str(first.template), "starts": first.starts_sessions, "pauses": first.pauses_sessions}
    audit.record("booking.make_lesson", booking, actor=booking.owner, after=after)
    when = f"{counted(len(lessons), 'weekly lesson')}, from" if len(lessons) > 1 else "One lesson, on"
    sentences = [f"{when} {booking.slot}.", *rules.of_lesson(first)]
    if first.starts_sessions:
        sentences += [rules.WHO_PAYS, "You can turn that off on the class's page."]
    title, body = f"“{booking}” is booked for {booking.group}", " ".join(sentences)
    path = reverse("class", args=[booking.group_id])
    notify_all([Notification(user=user, title=title, body=body, path=path) for user in students_of(booking.group)])
