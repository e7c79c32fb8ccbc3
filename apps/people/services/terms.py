"""Ending a group's term: announcing it, archiving the group, and then winding up what it had, a row at a time."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Max, QuerySet
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import Group, User
from apps.accounts.scopes import admins_of
from apps.audit import services as audit
from apps.core.errors import Refusal
from apps.core.tasks import for_each
from apps.core.wording import format_last_day, format_moment, listed
from apps.credits.services import requests, returns
from apps.fleet.services.inventory import lock_fleet
from apps.notifications.models import Notification, Topic
from apps.notifications.services import notify_all, notify_super_admins
from apps.people.models import TermEnd
from apps.people.services import memberships
from apps.people.term_end import TermEndPlan, end_of
from apps.sessions.bookings.models import Booking
from apps.sessions.bookings.services import bookings
from apps.sessions.services import lifecycle, sweeps
from apps.storage.services import rent, volumes

USUAL_NOTICE = timedelta(days=14)
MAX_AHEAD = timedelta(days=366)
REMINDER = timedelta(days=1)
_LATE = timedelta(hours=1)


class NotEnding(Refusal):
    code = "wrong_state"


class CollectionAhead(Refusal):
    code = "collection_ahead"


def usual_last_day(group: Group) -> date:
    """The one that is set or, failing that, one that gives people notice and cancels no lesson."""
    if group.term_ends_at:
        return timezone.localdate(group.term_ends_at, group.zone)
    now, lessons = timezone.now(), Booking.objects.upcoming().filter(group=group, lesson__isnull=False)
    last_end = lessons.aggregate(last=Max("ends_at"))["last"] or now
    today, day = (timezone.localdate(each, group.zone) for each in (now, max(now + USUAL_NOTICE, last_end)))
    return min(day, today + MAX_AHEAD)


def may_be_last_day(day: date, group: Group) -> bool:
    today = timezone.localdate(timezone=group.zone)
    return today < day <= today + MAX_AHEAD


def plan_end(group: Group, last_day: date, *, actor: User) -> TermEndPlan:
    actor.check_administers(group)
    if group.personal_for_id:
        raise Refusal("A person's own group has no term to end.")
    group.check_not_archived()
    if not may_be_last_day(last_day, group):
        raise ValidationError({"last_day": "Give a day from tomorrow on, within a year, so that people have warning."})
    plan = TermEndPlan(group, end_of(last_day, group))
    if late := plan.unfinished_collections.filter(due_at__gt=plan.ends_at).first():
        raise CollectionAhead(
            f"“{late}” is to be collected at {format_moment(late.due_at, group.zone)}. "
            "Choose a later day, or move that collection."
        )
    return plan


@transaction.atomic
def end_on(group: Group, last_day: date, *, actor: User) -> None:
    """It replaces a day that was announced before."""
    lock_fleet()
    group = Group.objects.get(pk=group.pk)
    ends_at = plan_end(group, last_day, actor=actor).ends_at
    if ends_at != group.term_ends_at:
        TermEnd.objects.update_or_create({"ordered_by": actor, "is_reminded": False}, group=group)
        _set_end(group, ends_at, "group.end_term", actor)
        _warn(group, f"{actor} has set the end of the term.")


@transaction.atomic
def call_off(group: Group, *, actor: User) -> None:
    actor.check_administers(group)
    lock_fleet()
    group = Group.objects.get(pk=group.pk)
    if group.archived_at:
        raise NotEnding(f"The term of {group} has ended, so that cannot be called off. Start next term from a copy.")
    if group.term_ends_at:
        keep_going(group, f"{actor} called it off.", actor=actor)


def keep_going(group: Group, reason: str, *, actor: User | None) -> None:
    """For a caller that holds the fleet's lock, and has seen that it is not archived."""
    TermEnd.objects.filter(group=group).delete()
    _set_end(group, None, "group.keep_term", actor)
    _tell(group, f"{group} does not end as announced", f"{reason} Everything stays as it is.")


def sweep() -> None:
    now, ends = timezone.now(), TermEnd.objects.filter(is_wound_up=False).values_list("group", flat=True)
    running = ends.filter(group__archived_at=None)
    for_each(running.filter(group__term_ends_at__lte=now), _archive)
    for_each(running.filter(group__term_ends_at__lte=now + REMINDER, is_reminded=False), _remind)
    for_each(ends.exclude(group__archived_at=None), _wind_up)


def _set_end(group: Group, ends_at: datetime | None, action: str, actor: User | None) -> None:
    audit.record(
        action, group, actor=actor, before={"term_ends_at": group.term_ends_at}, after={"term_ends_at": ends_at}
    )
    group.term_ends_at = ends_at
    group.save(update_fields=["term_ends_at"])


@transaction.atomic
def _remind(group_id: str) -> None:
    """This also reaches those who have joined since it was announced."""
    lock_fleet()
    if TermEnd.objects.filter(group=group_id, is_reminded=False).update(is_reminded=True):
        _warn(Group.objects.get(pk=group_id), "This is the last reminder.")


@transaction.atomic
def _archive(group_id: str) -> None:
    """From here on nothing new gets into it, so whatever `_wind_up` ends stays ended."""
    lock_fleet()
    now = timezone.now()
    if (group := Group.objects.unarchived().filter(pk=group_id, term_ends_at__lte=now).first()) is None:
        return
    if group.term_ends_at is None or now - group.term_ends_at > _LATE:
        group.term_ends_at = now  # So that an outage takes nothing off the time for downloading.
    plan = TermEndPlan(group, group.term_ends_at)
    rent.end_all(plan.volumes)
    refills = list(plan.refills.values("from_above", "amount_micros", "mode"))
    TermEnd.objects.filter(group=group).update(refills=refills)
    plan.refills.delete()
    plan.invitations.update(revoked_at=now)
    group.archived_at = now
    group.save(update_fields=["term_ends_at", "archived_at"])
    audit.record("group.archive", group, actor=None, after={"archived_at": now})
    body = (
        "Your sessions in it are terminated, and its unused credit goes back. You can download your files until "
        f"{format_last_day(plan.files_kept_until, group.zone)}. Then they are erased for good, personal volumes too."
    )
    _tell(group, f"The term of {group} has ended", body)
    if pools := list(plan.pools.filter(group=group).values_list("name", flat=True)):
        body = f"It is archived, so nobody uses {listed(pools)} until its next term starts."
        notify_super_admins(f"The nodes of {group} are unused", body)


def _wind_up(group_id: str) -> None:
    group = Group.objects.get(pk=group_id)
    plan, reason = TermEndPlan(group, group.term_ends_at or timezone.now()), f"The term of {group} has ended."
    steps: list[tuple[QuerySet[Any], Callable[[Any], None]]] = [
        (plan.bookings, lambda booking: bookings.cancel(booking, actor=None, following=True, reason=reason)),
        (plan.sweeps, lambda each: sweeps.cancel(each, actor=None)),
        (plan.sessions, lambda session: lifecycle.terminate(session, actor=None, reason=reason)),
        (plan.credit_requests, lambda request: requests.lapse(request, reason)),
    ]
    if is_over := timezone.now() >= plan.files_kept_until:
        steps.append((plan.volumes, lambda volume: volumes.erase_with_group(volume, reason)))
    for rows, end in steps:
        _end_each(rows, end)
    if not plan.unfinished_collections.exists():  # Only members are collected from.
        _end_memberships(plan)
    returns.empty_archived(group.pk)
    if is_over and not (plan.memberships.exists() or any(rows.exists() for rows, _ in steps)):
        TermEnd.objects.filter(group=group).update(is_wound_up=True)


def _end_each(rows: QuerySet[Any], end: Callable[[Any], None]) -> None:
    def end_with_term(pk: str) -> None:
        if row := rows.filter(pk=pk).first():
            end(row)

    for_each(rows.order_by("pk").values_list("pk", flat=True), end_with_term)


def _end_memberships(plan: TermEndPlan) -> None:
    if plan.memberships.exists():
        with transaction.atomic():
            lock_fleet()
            memberships.end_expired(list(plan.memberships.select_related("user", "group", "organization")))


def _warn(group: Group, opening: str) -> None:
    plan = TermEndPlan(group, group.term_ends_at or timezone.now())
    body = (
        f"{opening} After that day, sessions in it are terminated, memberships end, and its unused credit goes back. "
        f"Download what you want to keep by {format_last_day(plan.files_kept_until, group.zone)}, "
        "when every workspace and volume in it is erased for good, your own included."
    )
    _tell(group, f"The term of {group} ends on {format_last_day(plan.ends_at, group.zone)}", body)


def _tell(group: Group, title: str, body: str) -> None:
    """Former members may still have files in it. Nobody can mute this, since files are erased."""
    leads = {*admins_of(group), *(admins_of(group.organization) if group.organization else ())}
    owners = (
        group.sessions.kept().values("owner"),
        group.volumes.live().without_caches().exclude(owner=None).values("owner"),
    )
    people = User.objects.filter(is_active=True)
    others = {user for ids in (group.memberships.values("user"), *owners) for user in people.filter(pk__in=ids)}
    paths = dict.fromkeys(others, reverse("term_files")) | dict.fromkeys(leads, reverse("manage_term", args=[group.pk]))
    notify_all(
        [
            Notification(user=user, topic=Topic.PEOPLE, title=title, body=body, path=path)
            for user, path in paths.items()
        ],
        can_be_muted=False,
    )
