"""Sending notifications by email. The outbox is their `email_due_at`."""

import logging
import smtplib
from datetime import timedelta

from django.conf import settings
from django.core.mail import EmailMessage
from django.db.models import Case, When
from django.urls import reverse
from django.utils import timezone

from apps.core.mail import has_mail_server
from apps.core.tasks import Task, nudge
from apps.notifications.models import Notification, Topic
from apps.runtimes.protocol import Unavailable

logger = logging.getLogger(__name__)

EMAIL_RETRY_DELAY = timedelta(minutes=2)
EMAIL_GIVE_UP_AFTER = timedelta(hours=6)
TURN = timedelta(seconds=10)  # Then the worker is given back, and the sweep brings the rest.


def send_due() -> None:
    """One at a time, so that news for thousands or a server that hangs keeps only one worker from billing."""
    deadline = timezone.now() + TURN
    # A session may have only a minute left, so its news does not wait behind a grant to a whole course.
    due = Notification.objects.select_related("user").order_by(
        Case(When(topic=Topic.SESSIONS, then=0), default=1), "pk"
    )
    while timezone.now() < deadline and (notification := due.due_for_email().first()):
        _send(notification)


def nudge_due() -> None:
    if Notification.objects.due_for_email().exists():
        nudge(Task.SEND_EMAIL)


def _send(notification: Notification) -> None:
    """Raise only if the trouble is the server's, and so would meet the next message too."""
    row, now = Notification.objects.filter(pk=notification.pk), timezone.now()
    # Claim it by booking the next try first, so that a crash or a refusal only delays the mail.
    next_try = now + EMAIL_RETRY_DELAY if now - notification.created_at < EMAIL_GIVE_UP_AFTER else None
    if not row.due_for_email().update(email_due_at=next_try):
        return
    try:
        _message_of(notification).send()
    except smtplib.SMTPRecipientsRefused as refusal:
        if all(code >= 500 for code, _ in refusal.recipients.values()):  # Less is for now, as in greylisting.
            logger.warning("The mail server takes no mail for %s.", notification.user_id)
            row.update(email_due_at=None)
    except smtplib.SMTPDataError as refusal:
        logger.warning("The mail server answered %s to %s.", refusal.smtp_code, notification.pk)
    except OSError as error:
        raise Unavailable(f"The mail server failed: {error}") from None
    else:
        row.update(email_due_at=None, emailed_at=timezone.now() if has_mail_server() else None)


def _message_of(notification: Notification) -> EmailMessage:
    return EmailMessage(
        subject=f"[gShare] {notification.title}",
        body=f"{notification.body}\n\n{settings.PUBLIC_URL}{notification.path}\n\n"
        f"Choose what gShare emails you: {settings.PUBLIC_URL}{reverse('notification_settings')}\n",
        to=[notification.user.email],
        headers={"Auto-Submitted": "auto-generated"},  # So that no out-of-office reply comes back.
    )
