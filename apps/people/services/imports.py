"""Carrying out an import, in batches that are each safe to repeat."""

import time
from collections import defaultdict
from collections.abc import Sequence

from django.db import connection, transaction
from django.utils import timezone

from apps.accounts import services as accounts
from apps.accounts.models import Group, Membership, Role, User
from apps.audit import services as audit
from apps.core.errors import Refusal
from apps.core.models import save_all
from apps.credits.models import Wallet
from apps.credits.services import hand_out, wallet_of, wallets_of
from apps.credits.services.news import tell_holders
from apps.fleet.services.inventory import lock_fleet
from apps.notifications.services import notify_all
from apps.people import consent
from apps.people.imports.absent import Absentee
from apps.people.imports.plan import Report, Result, Step, Target, plan, preview
from apps.people.imports.rows import Row
from apps.people.models import ImportedCredit, Invitation
from apps.people.services import invitations
from apps.people.services.memberships import check_expiry, end_expired, news_of_role, remove_members, return_credit

BATCH_SIZE = 250
SQLITE_PAUSE_SECONDS = 0.11  # Writers that wait try again every 0.1 s, and would never find the lock free.
_OFFER = ["role", "membership_expires_at", "credits_micros", "imported_total_micros", "created_by", "expires_at"]


class CannotImport(Refusal):
    code = "cannot_import"


def run(rows: list[Row], target: Target) -> Report:
    """Rows with an error are left out. If a batch is refused, running the same rows again finishes the rest."""
    check_expiry(target.expires_at)
    report = preview(rows, target)
    if report.problems:
        raise CannotImport(" ".join(report.problems))
    results = {result.row: result for result in report.results}
    todo = [row for row in rows if results[row.number].changes_something]
    for start in range(0, len(todo), BATCH_SIZE):
        if start and connection.vendor == "sqlite":
            time.sleep(SQLITE_PAUSE_SECONDS)
        try:
            results |= {step.result.row: step.result for step in _run_batch(todo[start : start + BATCH_SIZE], target)}
        except Refusal as refusal:
            if not start:
                raise
            for row in todo[start:]:
                Step(row, results[row.number]).refuse(f"Not imported. {refusal.message}")
            break
    return Report(list(results.values()), listed=report.listed)


@transaction.atomic
def remove_absent(absent: Sequence[Absentee], *, actor: User | None) -> list[Result]:
    lock_fleet()
    ids = [person.id for person in absent]
    remove_members(list(Membership.objects.filter(pk__in=ids).exclude(role=Role.GROUP_ADMIN)), actor=actor)
    for invitation in Invitation.objects.filter(pk__in=ids):
        invitations.revoke(invitation, actor=actor)
    return [Result(0, person.email, person.name, person.group, person.role, "removed") for person in absent]


@transaction.atomic
def _run_batch(rows: list[Row], target: Target) -> list[Step]:
    lock_fleet()
    planned = plan(rows, target)  # Again, now that no other import can be under way.
    steps = [step for step in planned if step.result.changes_something]
    for group in {step.group for step in steps if step.group and step.group._state.adding}:
        audit.create(group, actor=target.actor)
    new = {step.row.email: User(email=step.row.email, name=step.row.name) for step in reversed(steps) if not step.user}
    accounts.create_users(list(new.values()), actor=target.actor)
    people = [(step, step.user or new[step.row.email]) for step in steps]
    added = [(step, user) for step, user in people if step.result.outcome == "added"]
    _add(added, target)
    _change_memberships(steps, target.actor)
    _fund(people, target.actor)
    invitations.welcome([(user, step.group, step.result.role) for step, user in added], actor=target.actor)
    _invite([step for step in steps if step.result.outcome == "invited"], target.actor)
    return planned


def _add(added: list[tuple[Step, User]], target: Target) -> None:
    rows = [
        Membership(
            user=user,
            group=step.group,
            role=step.result.role,
            expires_at=target.expires_at,
            awaits_consent=consent.binds(target.actor) and user != target.actor,
        )
        for step, user in added
        if step.group
    ]
    expired = Membership.including_expired.expired().filter(user__in=[row.user for row in rows])
    end_expired(list(expired.select_related("user", "group", "organization")))
    Membership.objects.bulk_create(rows)
    audit.record_all(
        audit.entry(
            "membership.create",
            row,
            actor=target.actor,
            after={"user_id": row.user_id, "group_id": row.group_id, "role": row.role, "expires_at": row.expires_at},
        )
        for row in rows
    )


def _change_memberships(steps: list[Step], actor: User | None) -> None:
    changed, entries, with_new_role = [], [], []
    for step in steps:
        if (row := step.membership) is None or step.user is None:
            continue
        wanted = {"role": step.result.role, "expires_at": step.expires_at}
        if after := {name: value for name, value in wanted.items() if getattr(row, name) != value}:
            before = {name: getattr(row, name) for name in after}
            row.role, row.expires_at, row.user, row.group = step.result.role, step.expires_at, step.user, step.group
            row.warned_of_expiry &= "expires_at" not in after
            entries.append(audit.entry("membership.update", row, actor=actor, before=before, after=after))
            changed.append(row)
            if "role" in after:
                with_new_role.append(row)
    save_all(changed, ["role", "expires_at", "warned_of_expiry"])
    audit.record_all(entries)
    notify_all([news_of_role(row, actor) for row in with_new_role])
    return_credit(with_new_role)


def _fund(people: list[tuple[Step, User]], actor: User | None) -> None:
    wallets = wallets_of({user for _, user in people})
    amounts: defaultdict[Group | None, dict[Wallet, int]] = defaultdict(dict)
    totals = []
    for step, user in people:
        if step.result.credits_micros:
            amounts[step.group][wallets[user.pk]] = step.result.credits_micros
            total = step.given or ImportedCredit(user=user, group=step.group)
            total.total_micros = step.row.credits_micros
            totals.append(total)
    known = {user.pk for _, user in people if not invitations.is_unclaimed(user)}  # The others get only their link.
    for group, shares in amounts.items():
        funder = group if actor else None
        hand_out(wallet_of(funder), shares, note="Imported", actor=actor)
        tell_holders({wallet: shares[wallet] for wallet in shares if wallet.owner_id in known}, funder, "granted", "")
    save_all(totals, ["total_micros"])


def _invite(steps: list[Step], actor: User | None) -> None:
    """An invitation that is still open takes the new terms, so that nobody gets two."""
    drafts, changed, entries = [], [], []
    for step in steps:
        terms = {
            "role": step.result.role,
            "membership_expires_at": step.expires_at,
            "credits_micros": step.result.waiting_micros,
            "imported_total_micros": step.result.waiting_micros + (step.given.total_micros if step.given else 0),
        }
        if not step.is_offer_open:
            drafts.append(Invitation(email=step.row.email, group=step.group, **terms))
            continue
        row = step.invitations[0]
        before = {name: getattr(row, name) for name in terms}
        for name, value in terms.items():
            setattr(row, name, value)
        row.group, row.created_by = step.group, actor
        row.expires_at = min(row.expires_at, step.expires_at or row.expires_at)
        changed.append(row)
        entries.append(audit.entry("invitation.update", row, actor=actor, before=before, after=terms))
    replaced = [row.pk for step in steps if not step.is_offer_open for row in step.invitations]
    Invitation.objects.unanswered().filter(pk__in=replaced).update(revoked_at=timezone.now())
    Invitation.objects.bulk_update(changed, _OFFER)
    audit.record_all(entries)
    invitations.send_all(drafts, actor=actor)
