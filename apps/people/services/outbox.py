"""Sending invitations. Only tasks call this."""

import secrets
from datetime import timedelta

from django.utils import timezone

from apps.accounts.services import token_digest
from apps.core import mail
from apps.core.amounts import format_credits
from apps.core.wording import format_last_day
from apps.people.models import Invitation

RETRY_DELAY = timedelta(minutes=5)


def send_due(invitation_id: str = "") -> None:
    due = Invitation.objects.due().select_related("group__organization", "organization", "created_by")
    due = due.order_by("email_due_at")
    mail.send_due(due.filter(pk=invitation_id) if invitation_id else due, _email_of)


def _email_of(invitation: Invitation) -> mail.Email:
    """Its secret is made only now, so that it is never stored."""
    secret, now, is_sent = secrets.token_urlsafe(32), timezone.now(), mail.has_mail_server()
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
    zone = invitation.scope.zone if invitation.scope else timezone.get_default_timezone()
    until = format_last_day(invitation.expires_at, zone)
    body = f"{news}, open this link:\n\n{invitation.link(secret)}\n\nIt works once, until {until}. {choice}\n"
    return mail.Email(
        invitation.email,
        subject,
        body,
        next_try=now + RETRY_DELAY,
        when_claimed={"digest": token_digest(secret)},
        when_sent={"sent_at": now if is_sent else None, "was_not_mailed": not is_sent},
    )
