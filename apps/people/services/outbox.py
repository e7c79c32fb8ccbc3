"""Sending invitations. Only tasks call this."""

import logging
import secrets
from datetime import timedelta
from smtplib import SMTPRecipientsRefused

from django.core.mail import EmailMessage
from django.utils import timezone

from apps.accounts.services import token_digest
from apps.core.amounts import format_credits
from apps.core.mail import has_mail_server
from apps.core.wording import format_moment
from apps.people.models import Invitation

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
        is_sent = has_mail_server()
        row.update(email_due_at=None, sent_at=timezone.now() if is_sent else None, was_not_mailed=not is_sent)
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
    admin, role = invitation.created_by or "An admin", f" as {invitation.role}" if invitation.scope else ""
    if invitation.already_added:
        subject = f"You were added to {place}"
        news = f"{admin} added you to {place}{role}, with an account for this address. To start using it"
        choice = "Once signed in, you can leave any group under Your groups." if invitation.scope else ""
    else:
        credit = f", with {format_credits(invitation.credits_micros)} credits" if invitation.credits_micros else ""
        subject, news = f"You are invited to {place}", f"{admin} invites you to {place}{role}{credit}. To accept"
        choice = "Nothing changes unless you accept, so you can ignore this mail."
    body = (
        f"{news}, open this link:\n\n{invitation.link(secret)}\n\n"
        f"It works once, until {format_moment(invitation.expires_at)}. {choice}\n"
    )
    headers = {"Auto-Submitted": "auto-generated"}  # So that no out-of-office reply quotes the link.
    return EmailMessage(f"[gShare] {subject}", body, to=[invitation.email], headers=headers)
