"""Sending notifications by email. The outbox is their `email_due_at`."""

import logging
import smtplib
from datetime import timedelta

from django.conf import settings
from django.core.mail import EmailMessage
from django.urls import reverse
from django.utils import timezone

from apps.core.tasks import Task, nudge
from apps.notifications.models import Notification

logger = logging.getLogger(__name__)

EMAIL_RETRY_DELAY = timedelta(minutes=2)
EMAIL_GIVE_UP_AFTER = timedelta(hours=6)


def send_email(notification_id: str) -> None:
    row = Notification.objects.filter(pk=notification_id)
    notification = row.select_related("user").get()
    now = timezone.now()
    # Claim it by booking the next try first, so that a crash or a refusal only delays the mail.
    next_try = now + EMAIL_RETRY_DELAY if now - notification.created_at < EMAIL_GIVE_UP_AFTER else None
    if not row.due_for_email().update(email_due_at=next_try):
        return
    try:
        _message_of(notification).send()
    except smtplib.SMTPRecipientsRefused as refusal:
        if any(code < 500 for code, _ in refusal.recipients.values()):  # Such as greylisting.
            raise
        logger.warning("The mail server takes no mail for %s.", notification.user_id)
        row.update(email_due_at=None)
    else:
        row.update(email_due_at=None, emailed_at=timezone.now())


def nudge_due_emails() -> None:
    for notification_id in Notification.objects.due_for_email().values_list("pk", flat=True):
        nudge(Task.SEND_EMAIL, notification_id)


def _message_of(notification: Notification) -> EmailMessage:
    return EmailMessage(
        subject=f"[gShare] {notification.title}",
        body=f"{notification.body}\n\n{settings.PUBLIC_URL}{notification.path}\n\n"
        f"Choose what gShare emails you: {settings.PUBLIC_URL}{reverse('notification_settings')}\n",
        to=[notification.user.email],
        headers={"Auto-Submitted": "auto-generated"},  # So that no out-of-office reply comes back.
    )
