"""Inviting someone by email. Nothing here tells the admin whether the address has an account."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from http import HTTPStatus

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import WORKING_ROLES, Group, Membership, User
from apps.accounts.scopes import Scope, admins_of, scope_field
from apps.accounts.services import token_digest
from apps.audit import services as audit
from apps.core.amounts import format_credits
from apps.core.errors import Refusal
from apps.core.tasks import nudge
from apps.credits.services import hand_out, news, wallet_of
from apps.fleet.services.inventory import lock_fleet
from apps.notifications.models import Topic
from apps.notifications.services import notify, notify_all
from apps.people.models import ImportedCredit, Invitation
from apps.people.services.lifecycle import create_person
from apps.people.services.memberships import (
    add_member,
    check_expiry,
    check_takes_people,
    confirm,
    news_for,
    news_of_addition,
)

LIFETIME = timedelta(days=14)
MAX_PER_ADMIN_PER_DAY = 10_000
MAX_PER_ADDRESS_PER_DAY = 3
MAX_RESENDS = 10
RESEND_AFTER = timedelta(minutes=5)


class TooManyInvitations(Refusal):
    code = "too_many_invitations"
    status = HTTPStatus.TOO_MANY_REQUESTS


class InvitationEnded(Refusal):
    code = "invitation_ended"


@dataclass(frozen=True)
class Link:
    url: str
    is_secret: bool


@transaction.atomic
def invite(draft: Invitation, *, actor: User) -> Invitation:
    """It replaces any that the address has not answered. A member who cannot sign in yet gets a new link."""
    lock_fleet()
    now = timezone.now()
    draft.email, draft.expires_at = draft.email.lower(), now + LIFETIME
    draft.full_clean()
    check_takes_people(draft.scope)
    check_expiry(draft.membership_expires_at)
    if held := draft.scope.memberships.filter(user__email=draft.email).select_related("user").first():
        if not (held.user.is_active and is_unclaimed(held.user)):
            raise ValidationError(f"{draft.email} is already in {draft.scope}.")
        draft.already_added, draft.role, draft.membership_expires_at = True, held.role, None
    earlier = Invitation.objects.filter(email=draft.email, **scope_field(draft.scope))
    if earlier.filter(created_at__gt=now - timedelta(days=1)).count() >= MAX_PER_ADDRESS_PER_DAY:
        raise TooManyInvitations(f"An address can be invited {MAX_PER_ADDRESS_PER_DAY} times a day. Try tomorrow.")
    if draft.role in WORKING_ROLES and (replaced := earlier.unanswered().exclude(credits_micros=0).first()):
        draft.credits_micros, draft.imported_total_micros = replaced.credits_micros, replaced.imported_total_micros
    earlier.unanswered().update(revoked_at=now)
    send_all([draft], actor=actor)
    return draft


def send_all(drafts: Sequence[Invitation], *, actor: User | None) -> None:
    """Put them in the outbox, in the caller's transaction."""
    now = timezone.now()
    today = Invitation.objects.filter(created_by=actor, created_at__gt=now - timedelta(days=1))
    if drafts and actor and today.count() + len(drafts) > MAX_PER_ADMIN_PER_DAY:
        raise TooManyInvitations(f"An admin can invite {MAX_PER_ADMIN_PER_DAY:,} people a day. Try tomorrow.")
    for draft in drafts:
        draft.created_by, draft.email_due_at = actor, now
        draft.expires_at = min(now + LIFETIME, draft.membership_expires_at or now + LIFETIME)
    Invitation.objects.bulk_create(drafts)
    audit.record_all(audit.entry("invitation.create", row, actor=actor, after={"role": row.role}) for row in drafts)
    _tell_account_holders([row for row in drafts if not row.already_added])
    if drafts:  # The sweep sends the rest, or a mail server that hangs would keep every worker waiting.
        nudge("send_invitation", drafts[0].pk)


def _tell_account_holders(rows: Sequence[Invitation]) -> None:
    users = User.objects.in_bulk({row.email for row in rows}, field_name="email")
    body = "Nothing changes unless you accept, under Your groups."
    news = [
        news_for(users[row.email], f"{row.created_by or 'An admin'} invites you to {row.scope}", body)
        for row in rows
        if row.email in users
    ]
    notify_all(news, by_email=False)  # The invitation has a mail of its own.


def welcome(added: Sequence[tuple[User, Scope | None, str]], *, actor: User | None) -> None:
    """Tell those who were given a role in a scope without being asked. Whoever cannot sign in yet gets a link."""
    drafts, news = [], []
    for user, scope, role in added:
        if user == actor:
            continue
        if not is_unclaimed(user):
            news.append(news_of_addition(user, scope, role, actor))
        elif user.is_active:
            place = scope_field(scope) if scope else {}
            drafts.append(Invitation(email=user.email, role=role, already_added=True, **place))
    send_all(_without_a_link(drafts), actor=actor)
    notify_all(news)


def _without_a_link(drafts: list[Invitation]) -> list[Invitation]:
    """Whoever was invited before being added has a link already, which now only sets their password."""
    wanted = {(row.email, row.group_id, row.organization_id): row for row in drafts}
    kept = []
    for row in Invitation.objects.usable().filter(email__in={row.email for row in drafts}):
        if row.state != "undeliverable" and (draft := wanted.pop((row.email, row.group_id, row.organization_id), None)):
            row.already_added, row.role, row.membership_expires_at = True, draft.role, None
            row.expires_at = timezone.now() + LIFETIME
            kept.append(row)
    Invitation.objects.bulk_update(kept, ["already_added", "role", "membership_expires_at", "expires_at"])
    return list(wanted.values())


def needing_a_link(members: Sequence[Membership]) -> set[str]:
    """The ids of those that cannot be used yet, and have no invitation that could be sent again."""
    unused = [row for row in members if row.group_id and row.user.is_active and is_unclaimed(row.user)]
    open_ones = Invitation.objects.unanswered().filter(email__in={row.user.email for row in unused})
    invited = set(open_ones.values_list("email", "group"))
    return {row.pk for row in unused if (row.user.email, row.group_id) not in invited}


@transaction.atomic
def hand_over(invitation: Invitation, *, actor: User) -> Link:
    """A link for an admin to pass on.

    The secret one sets a new account's password, and the account outlives this scope: other groups add its address,
    and single sign-on links to it. So it is only for a super_admin, who can set any password anyway.
    """
    row = Invitation.objects.locked().get(pk=invitation.pk)
    if not Invitation.objects.usable().filter(pk=row.pk).exists():
        raise InvitationEnded(f"The invitation is {row.state}.")
    if not actor.is_super_admin:
        return Link(settings.PUBLIC_URL + reverse("my_groups"), is_secret=False)
    secret = secrets.token_urlsafe(32)
    row.digest, row.email_due_at, row.was_not_mailed = token_digest(secret), None, row.sent_at is None
    row.save()
    audit.record("invitation.hand_over", row, actor=actor)
    return Link(row.link(secret), is_secret=True)


@transaction.atomic
def resend(invitation: Invitation, *, actor: User) -> None:
    """The new link replaces the old."""
    row, now = Invitation.objects.locked().get(pk=invitation.pk), timezone.now()
    if row.accepted_at or row.declined_at or row.revoked_at:
        raise InvitationEnded(f"The invitation was {row.state}.")
    if row.state == "sending":
        return
    check_expiry(row.membership_expires_at)
    if row.times_resent >= MAX_RESENDS or (row.sent_at and now - row.sent_at < RESEND_AFTER):
        raise TooManyInvitations(f"An invitation can be sent again after five minutes, and {MAX_RESENDS} times in all.")
    row.expires_at = min(now + LIFETIME, row.membership_expires_at or now + LIFETIME)
    row.digest, row.sent_at, row.email_due_at, row.created_by = "", None, now, actor
    row.was_not_mailed = False
    row.times_resent += 1
    row.save()
    audit.record("invitation.resend", row, actor=actor)
    nudge("send_invitation", row.pk)


@transaction.atomic
def revoke(invitation: Invitation, *, actor: User | None) -> None:
    if Invitation.objects.filter(pk=invitation.pk).unanswered().update(revoked_at=timezone.now()):
        audit.record("invitation.revoke", invitation, actor=actor)


@transaction.atomic
def decline(invitation: Invitation, *, actor: User) -> None:
    if not Invitation.objects.addressed_to(actor).usable().filter(pk=invitation.pk).update(declined_at=timezone.now()):
        raise InvitationEnded("This invitation is no longer open.")
    audit.record("invitation.decline", invitation, actor=actor)
    if (inviter := invitation.created_by) and _inviter_still_may(invitation):
        title, path = (
            f"{actor} declined to join {invitation.scope}",
            reverse("manage_people", args=[invitation.scope.pk]),
        )
        notify(inviter, title, "No credit was paid to them.", path=path, topic=Topic.PEOPLE)


def is_unclaimed(user: User) -> bool:
    """Nobody has ever been able to use the account, so a link that sets its password passes no other check."""
    return not (user.has_usable_password() or user.last_login or user.is_super_admin)


def accept(invitation: Invitation, *, signed_in: User | None, name: str = "", password: str = "") -> User:
    # Hashing is slow on purpose. Under the lock, a class that signs up together would hold up every session.
    account = {"password": make_password(password), "must_change_password": False} if password else {}
    return _accept(invitation, signed_in, account | {"name": name} if name else account)


@transaction.atomic
def _accept(invitation: Invitation, signed_in: User | None, account: audit.Changes) -> User:
    lock_fleet()
    proof = {"email": signed_in.email} if signed_in else {"digest": invitation.digest}
    row = Invitation.objects.usable().locked().filter(pk=invitation.pk, **proof).first()
    if row is None or (not row.already_added and not _inviter_still_may(row)):
        raise InvitationEnded("This invitation no longer works. Ask for a new one.")
    user = User.objects.locked().filter(email=row.email).first() or create_person(User(email=row.email), actor=None)
    if not user.is_active:
        raise InvitationEnded("This account is disabled. Ask an admin.")
    if is_unclaimed(user):
        user = audit.update(user, account, actor=user)
    elif signed_in != user:
        raise Refusal(f"Sign in as {row.email} to accept.")
    if not row.already_added:
        add_member(user, row.scope, row.role, expires_at=row.membership_expires_at, actor=user)
    if row.scope and (membership := row.scope.memberships.filter(user=user).first()):
        confirm(membership)
    _pay_waiting_credit(row, user)
    Invitation.objects.filter(pk=row.pk).update(accepted_at=timezone.now())
    audit.record("invitation.accept", row, actor=user)
    return user


def _inviter_still_may(invitation: Invitation) -> bool:
    """Otherwise an admin who is leaving could keep a way back in."""
    inviter = invitation.created_by
    return inviter is None or (inviter.is_active and inviter.administers(invitation.scope))


def _pay_waiting_credit(invitation: Invitation, user: User) -> None:
    """Pay the credit that an import meant for someone whom it could only invite.

    All of it or none, and they join either way. The caller holds the fleet lock.
    """
    group = invitation.group
    if not (invitation.credits_micros and group and user.may_work_in(group)):
        return
    given = ImportedCredit.objects.filter(user=user, group=group).first()
    given = given or ImportedCredit(user=user, group=group, total_micros=0)
    micros = min(invitation.credits_micros, invitation.imported_total_micros - given.total_micros)
    if micros <= 0:  # Another import has paid them meanwhile.
        return
    amounts = {wallet_of(user): micros}
    try:
        hand_out(wallet_of(group), amounts, note="Imported", actor=invitation.created_by)
    except Refusal as refusal:
        _tell_of_shortfall(user, group, micros, refusal)
        return
    given.total_micros += micros
    given.save()
    news.tell_holders(amounts, group, "granted", "")


def _tell_of_shortfall(user: User, group: Group, micros: int, refusal: Refusal) -> None:
    amount = f"{format_credits(micros)} credits"
    news.tell(
        [user],
        f"{group} could not pay your {amount}",
        "You have joined it. Its admins have been told.",
        reverse("wallet"),
    )
    news.tell(
        admins_of(group),
        f"{user} joined {group} without their {amount}",
        f"{refusal.message} Fund the group and import the same file again, which pays only what is missing.",
        news.page_of(group),
    )
