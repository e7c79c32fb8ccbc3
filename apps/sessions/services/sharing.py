"""Deciding who else gets into a session, or into one of its ports.

A share that is gone needs no more work, since gateways keep asking `VisitQuerySet.allowed`.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import WORKING_ROLES, Membership, Role, User, load_zones
from apps.audit import services as audit
from apps.core.errors import Forbidden, LimitReached, Refusal
from apps.core.tasks import for_each
from apps.core.wording import format_moment, listed
from apps.fleet.services.inventory import lock_fleet
from apps.notifications.models import Notification
from apps.notifications.services import notify_all
from apps.runtimes.relay import APP
from apps.sessions import admission
from apps.sessions.models import Session, SessionShare
from apps.sessions.services import lifecycle, origins, timeline

USUAL_HOURS = 24
MOST_HOURS = 30 * 24
MAX_PEOPLE_AT_ONCE = 100
MAX_SHARES_PER_SESSION = 200


@transaction.atomic
def share(
    session: Session,
    *,
    port: int,
    emails: Collection[str] = (),
    whole_group: bool = False,
    hours: int = USUAL_HOURS,
    expires_at: datetime | None = None,
    is_for_staff: bool = False,
    actor: User,
) -> list[SessionShare]:
    """Port `APP` is the whole session. For someone who has that share already, only its end changes."""
    lifecycle.require_owner(session, actor, "share")
    lock_fleet()  # As every write to memberships does, and before the session, since finding an address may take it.
    session = timeline.lock_session(session.pk)
    if session.is_ended:
        raise lifecycle.WrongState(session, "shared")
    admission.check_standing(session)
    expires_at = _checked_end(expires_at or timezone.now() + timedelta(hours=hours))
    if bool(emails) == whole_group:
        raise ValidationError(f"Either name people, or choose everyone in {session.group}.")
    people = list(colleagues(session)) if whole_group else _named(session, emails)
    if port == APP:
        _check_may_run_code(session, people)

    session.shares.filter(expires_at__lte=timezone.now()).delete()
    had = {row.user_id: row for row in session.shares.filter(port=port).select_related("user", "group")}
    if whole_group:
        shares = [had.get(None) or SessionShare(session=session, port=port, group=session.group)]
    else:
        shares = [had.get(user.pk) or SessionShare(session=session, port=port, user=user) for user in people]
    if session.shares.count() + sum(row._state.adding for row in shares) > MAX_SHARES_PER_SESSION:
        raise LimitReached(f"A session has at most {MAX_SHARES_PER_SESSION} shares. Share with its group instead.")
    for row in shares:
        row.expires_at, row.is_for_staff = expires_at, is_for_staff
    changed = ["expires_at", "is_for_staff"]
    SessionShare.objects.bulk_create(shares, update_conflicts=True, unique_fields=["pk"], update_fields=changed)
    audit.record_all(audit.entry("session.share", session, actor=actor, after=_described(row)) for row in shares)
    _tell([user for user in people if None not in had and user.pk not in had], shares[0])
    return shares


@transaction.atomic
def unshare(row: SessionShare, *, actor: User | None) -> None:
    """Its admins may too, as they may pause the session."""
    if actor and not Session.objects.visible_to(actor).filter(pk=row.session_id).exists():
        raise Forbidden("Only its owner, or an admin, can stop sharing a session.")
    if SessionShare.objects.filter(pk=row.pk).delete()[0]:
        audit.record("session.unshare", row.session, actor=actor, before=_described(row))
        if actor and actor.pk != row.session.owner_id:
            details = f"{actor} ended the share of {row.what} with {row.whom}."
            timeline.tell_owner(row.session, "lost a share", details)


def colleagues(session: Session) -> QuerySet[User]:
    """Whom it can be shared with. As with a volume, that leaves out guests and other groups."""
    members = session.group.memberships.filter(role__in=WORKING_ROLES).values("user")
    return User.objects.filter(pk__in=members, is_active=True).exclude(pk=session.owner_id).order_by("email")


def forget_former_members() -> None:
    """Shares by them and with them already count for nothing. This keeps those from counting if they come back."""
    working = Membership.objects.filter(group=OuterRef("session__group"), role__in=WORKING_ROLES, user__is_active=True)
    owner_left = ~Exists(working.filter(user=OuterRef("session__owner")))
    holder_left = Q(user__isnull=False) & ~Exists(working.filter(user=OuterRef("user")))
    is_staff = Exists(working.filter(user=OuterRef("user"), role=Role.GROUP_ADMIN))
    former = SessionShare.objects.filter(owner_left | holder_left | (Q(is_for_staff=True) & ~is_staff))
    for_each(former.values_list("pk", flat=True), _forget)


def _forget(share_id: str) -> None:
    if row := SessionShare.objects.filter(pk=share_id).first():
        unshare(row, actor=None)


def _checked_end(expires_at: datetime) -> datetime:
    now = timezone.now()
    if not now < expires_at <= now + timedelta(hours=MOST_HOURS):
        raise ValidationError(f"A share must end in the future, and within {MOST_HOURS // 24} days.")
    return expires_at


def _named(session: Session, emails: Collection[str]) -> list[User]:
    """Someone outside the group gets the same answer as an address that has no account."""
    if len(emails) > MAX_PEOPLE_AT_ONCE:
        raise ValidationError(f"Name at most {MAX_PEOPLE_AT_ONCE} people at once.")
    wanted = {email.strip().lower() for email in emails}
    if session.owner.email in wanted:
        raise ValidationError("It is your own session, so leave yourself out.")
    found = list(colleagues(session).filter(email__in=wanted))
    if strangers := sorted(wanted - {user.email for user in found}):
        raise ValidationError(f"These are not members of {session.group}: {listed(strangers)}.")
    return found


def _check_may_run_code(session: Session, people: list[User]) -> None:
    """`access.run_to_enter` asks again, for a session that is placed later and for people who join later."""
    if (cluster := session.cluster) and (barred := [user.email for user in people if not cluster.is_open_to(user)]):
        raise Refusal(f"{cluster} is not open to {listed(barred)}, so you can share only a port with them.")


def _tell(people: list[User], row: SessionShare) -> None:
    session = row.session
    what = f"port {row.port} of “{session}”" if row.port else f"the session “{session}”"
    where = f" at {url}" if (url := origins.url_if_any(session, row.port)) else ""
    title, path = f"{session.owner} shared {what} with you", f"{reverse('home')}#shared"
    load_zones(people)

    def news_for(user: User) -> Notification:
        until = format_moment(row.expires_at, user.zone)
        body = f"While it runs, you can open it{where} until {until}. Its owner sees each of your visits."
        return Notification(user=user, title=title, body=body, path=path)

    notify_all([news_for(user) for user in people])


def _described(row: SessionShare) -> dict[str, object]:
    return {"what": row.what, "with": row.whom, "until": row.expires_at}
