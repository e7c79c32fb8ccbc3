"""Sending notifications by email."""

from datetime import timedelta

from django.conf import settings
from django.db.models import Case, When
from django.urls import reverse
from django.utils import timezone

from apps.core import mail
from apps.core.tasks import nudge
from apps.notifications.models import Notification, Topic

EMAIL_RETRY_DELAY = timedelta(minutes=2)
EMAIL_GIVE_UP_AFTER = timedelta(hours=6)


def send_due() -> None:
    # A session may have only a minute left, so its news does not wait behind a grant to a whole course.
    urgent_first = Case(When(topic=Topic.SESSIONS, then=0), default=1)
    mail.send_due(Notification.objects.due_for_email().select_related("user").order_by(urgent_first, "pk"), _email_of)


def nudge_due() -> None:
    if Notification.objects.due_for_email().exists():
        nudge("send_email")


def _email_of(notification: Notification) -> mail.Email:
    now = timezone.now()
    return mail.Email(
        notification.user.email,
        notification.title,
        f"{notification.body}\n\n{settings.PUBLIC_URL}{notification.path}\n\n"
        f"Choose what gShare emails you: {settings.PUBLIC_URL}{reverse('notification_settings')}\n",
        next_try=now + EMAIL_RETRY_DELAY if now - notification.created_at < EMAIL_GIVE_UP_AFTER else None,
        when_sent={"emailed_at": now if mail.has_mail_server() else None},
    )
