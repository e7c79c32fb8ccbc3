"""Sending invitations. Only tasks call this."""

import logging
import secrets
from datetime import timedelta
from smtplib import SMTPRecipientsRefused

from django.conf import settings
from django.core.mail import EmailMessage
from django.urls import reverse
from django.utils import timezone

from apps.accounts.services import token_digest
from apps.core.wording import format_moment
from apps.onboarding.models import Invitation

logger = logging.getLogger(__name__)

RETRY_DELAY = timedelta(minutes=5)
SWEEP_TIME = timedelta(seconds=15)
SWEEP_SIZE = 1000
PERMANENT_SMTP_CODE = 500


def send_invitation(invitation_id: str) -> bool:
    """Return False if the mail server failed."""
    secret = secrets.token_urlsafe(32)
    digest = token_digest(secret)
    # Claim it by booking the next try first, so that a crash or a refusal only delays the mail.
    if (
        not Invitation.objects.due()
        .filter(pk=invitation_id)
        .update(email_due_at=timezone.now() + RETRY_DELAY, digest=digest)
    ):
        return True
    row = Invitation.objects.filter(pk=invitation_id, digest=digest)
    invitation = row.select_related("group", "organization", "created_by").get()
    try:
        _message_of(invitation, secret).send()
    except SMTPRecipientsRefused as error:
        if all(code >= PERMANENT_SMTP_CODE for code, _ in error.recipients.values()):
            row.update(email_due_at=None)
    except OSError as error:
        logger.warning("Could not send %s, which will be tried again: %s", invitation_id, type(error).__name__)
        return False
    else:
        row.update(email_due_at=None, sent_at=timezone.now())
    return True


def send_due() -> None:
    """One at a time, so that thousands of invitations or a dead server keep only one worker busy."""
    deadline = timezone.now() + SWEEP_TIME
    due = Invitation.objects.due().order_by("email_due_at").values_list("pk", flat=True)
    for invitation_id in list(due[:SWEEP_SIZE]):
        if timezone.now() > deadline or not send_invitation(invitation_id):
            break


def _message_of(invitation: Invitation, secret: str) -> EmailMessage:
    place = " ".join(str(invitation.scope or "gShare").split())
    link = f"{settings.PUBLIC_URL}{reverse('invitation', args=[invitation.pk])}?key={secret}"
    body = (
        f"{invitation.created_by or 'An admin'} invites you to {place}. To accept, open this link:\n\n{link}\n\n"
        f"It works once, until {format_moment(invitation.expires_at)}. If you did not expect it, ignore this mail.\n"
    )
    headers = {"Auto-Submitted": "auto-generated"}  # So that no out-of-office reply quotes the link.
    return EmailMessage(f"[gShare] You are invited to {place}", body, to=[invitation.email], headers=headers)
