"""The email outbox: any rows with an `email_due_at`."""

import logging
import smtplib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.conf import settings
from django.core.mail import EmailMessage
from django.db.models import QuerySet
from django.utils import timezone

from apps.core.models import Row
from apps.core.parallel import CallFailed

logger = logging.getLogger(__name__)

TURN = timedelta(seconds=10)  # Then the worker is given back, and the sweep brings the rest.


@dataclass(frozen=True)
class Email:
    to: str
    subject: str
    body: str
    next_try: datetime | None
    when_sent: Mapping[str, object]  # What to write to its row then.
    when_claimed: Mapping[str, object] = field(default_factory=dict)


def has_mail_server() -> bool:
    """Without one, each mail is only written to a file, and nothing may say that it was sent."""
    return "filebased" not in settings.EMAIL_BACKEND


def send_due(due: QuerySet[Row], email_of: Callable[[Row], Email]) -> None:
    """One at a time, so that news for thousands or a server that hangs keeps only one worker from billing."""
    deadline = timezone.now() + TURN
    while timezone.now() < deadline and (row := due.first()):
        email = email_of(row)
        # Claim it by booking the next try first, so that a crash or a refusal only delays the mail.
        if due.filter(pk=row.pk).update(email_due_at=email.next_try, **email.when_claimed):
            _send(email, due.model._default_manager.filter(pk=row.pk, **email.when_claimed), row.pk)


def _send(email: Email, row: QuerySet[Row], row_id: str) -> None:
    """Raise only if the trouble is the server's, and so would meet the next message too."""
    headers = {"Auto-Submitted": "auto-generated"}  # So that no out-of-office reply comes back, or quotes a link.
    try:
        EmailMessage(f"[gShare] {email.subject}", email.body, to=[email.to], headers=headers).send()
    except smtplib.SMTPRecipientsRefused as refusal:
        if all(code >= 500 for code, _ in refusal.recipients.values()):  # Less is for now, as in greylisting.
            logger.warning("The mail server refuses the address of %s.", row_id)
            row.update(email_due_at=None)
    except smtplib.SMTPDataError as refusal:
        logger.warning("The mail server answered %s to %s.", refusal.smtp_code, row_id)
    except OSError as error:
        raise CallFailed(f"The mail server failed: {error}") from None
    else:
        row.update(email_due_at=None, **email.when_sent)
