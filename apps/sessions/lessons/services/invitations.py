"""Inviting the staff into a session. Each of them gets a share of it, which counts only while they are staff."""

from django.db import transaction

from apps.accounts.models import User
from apps.core.errors import Refusal
from apps.runtimes.relay import APP
from apps.sessions.lessons.limits import INVITATION_HOURS
from apps.sessions.lessons.models import staff_of
from apps.sessions.models import Session, SessionShare
from apps.sessions.services import lifecycle, sharing


class NoStaff(Refusal):
    code = "no_staff"


@transaction.atomic
def invite(session: Session, *, hours: int = INVITATION_HOURS, actor: User) -> list[SessionShare]:
    """Whoever has been given the whole session by name keeps it on those terms."""
    lifecycle.require_owner(session, actor, "invite the staff into")
    if not (staff := list(staff_of(session.group).exclude(pk=actor.pk))):
        raise NoStaff(f"{session.group} has no lead whom you could invite.")
    shares = list(session.shares.active().filter(port=APP, user__in=staff, is_for_staff=False))
    named = {share.user_id for share in shares}
    if emails := [user.email for user in staff if user.pk not in named]:
        shares += sharing.share(session, port=APP, emails=emails, hours=hours, is_for_staff=True, actor=actor)
    return shares


@transaction.atomic
def take_back(session: Session, *, actor: User) -> None:
    lifecycle.require_owner(session, actor, "take back an invitation to")
    for share in session.shares.filter(is_for_staff=True).with_related():
        sharing.unshare(share, actor=actor)
