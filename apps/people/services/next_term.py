"""Starting next term from a copy of an archived group.

A lead cannot otherwise make a group. So the copy takes the place of the original, with every bound that was set from
above, and a line of terms never has two groups in which people can work.
"""

from copy import copy
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts.models import LEAST_KEPT_AFTER_TERM, Group, Role, User
from apps.audit import services as audit
from apps.catalog.models import Policy
from apps.catalog.services import restrictions
from apps.core.errors import Refusal, describe
from apps.core.months import Month
from apps.core.wording import format_moment
from apps.credits.models import Budget, Refill
from apps.credits.models.monthly import first_day
from apps.credits.services import returns
from apps.fleet.services.inventory import lock_fleet
from apps.people import consent
from apps.people.models import TermEnd
from apps.people.services import invitations, memberships
from apps.people.term_end import TermEndPlan
from apps.sessions.session_templates.models import HeldGroup, SessionTemplate
from apps.sessions.session_templates.services import templates
from apps.storage.models import VolumeGrant, VolumeShare


class CannotCopy(Refusal):
    code = "cannot_copy"


@dataclass(frozen=True)
class NextTerm:
    group: Group
    credit_micros: int
    notes: list[str]  # What did not come along.


def check_may_start(group: Group, *, actor: User) -> TermEnd:
    actor.check_administers(group)
    if (end := TermEnd.objects.filter(group=group).exclude(group__archived_at=None).first()) is None:
        raise CannotCopy(f"Next term takes the place of {group}, so it can start once this term has ended.")
    if end.successor:
        raise CannotCopy(f"{end.successor} already follows {group}.", next_term=end.successor_id)
    # Or short terms, one after the other, would keep any amount of files free of rent and quota.
    earlier = Group.objects.filter(term_end__successor=group).first()
    if earlier and earlier.term_ends_at and (until := earlier.term_ends_at + LEAST_KEPT_AFTER_TERM) > timezone.now():
        when, days = format_moment(until, group.zone), LEAST_KEPT_AFTER_TERM.days
        raise CannotCopy(f"It can start at {when}, which is {days} days after the end of {earlier}.")
    return end


@transaction.atomic
def start(group: Group, name: str, *, actor: User) -> NextTerm:
    lock_fleet()
    end = check_may_start(group, actor=actor)
    group = end.group
    successor = end.successor = audit.create(Group(name=name, organization=group.organization), actor=actor)
    end.save(update_fields=["successor"])
    audit.record("group.start_next_term", group, actor=actor, after={"next_term": successor.name})
    _copy_leads(group, successor, actor)
    _copy_bounds(group, successor, actor)
    _copy_monthly_rules(end, successor, actor)
    _copy_registered_volumes(group, successor, actor)
    credit_micros = returns.carry_over(group, successor, actor=actor)
    return NextTerm(successor, credit_micros, _copy_templates(group, successor, actor))


def _copy_leads(group: Group, successor: Group, actor: User) -> None:
    """With their last days, which a lead could not put off in the old group either."""
    leads = list(group.memberships.filter(role=Role.GROUP_ADMIN, user__is_active=True).select_related("user"))
    for lead in leads:
        is_unasked = consent.binds(actor) and lead.user != actor
        memberships.add_member(
            lead.user, successor, lead.role, expires_at=lead.expires_at, awaits_consent=is_unasked, actor=actor
        )
    invitations.welcome([(lead.user, successor, lead.role) for lead in leads], actor=actor)


def _copy_bounds(group: Group, successor: Group, actor: User) -> None:
    for policy in Policy.objects.filter(group=group):
        _copy_row(policy, successor, actor)
    restrictions.copy_to(group, successor, actor=actor)
    for pool in TermEndPlan(group, timezone.now()).pools:
        audit.update(pool, {"group" if pool.group_id else "passed_to": successor}, actor=actor)


def _copy_monthly_rules(end: TermEnd, successor: Group, actor: User) -> None:
    """A refill first pays when the next month begins, so a new term never pays one twice."""
    month = first_day(Month.of(timezone.now(), successor.zone))
    budgets = Budget.objects.of(end.group).values("from_above", "amount_micros", "mode")
    for model, rules in [(Budget, budgets), (Refill, end.refills)]:
        for terms in rules:
            audit.create(model(group=successor, month_began=month, **terms), actor=actor)


def _copy_registered_volumes(group: Group, successor: Group, actor: User) -> None:
    """The site's datasets. The group's own volumes are in its namespace, and cannot leave it."""
    registered = {"group": group, "volume__group": None, "volume__deleted_at": None}
    for row in [*VolumeGrant.objects.filter(**registered), *VolumeShare.objects.filter(user=None, **registered)]:
        _copy_row(row, successor, actor)


def _copy_templates(group: Group, successor: Group, actor: User) -> list[str]:
    notes = []
    for template in SessionTemplate.objects.of_group(group):
        try:
            twin = templates.copy_to(template, successor, actor=actor)
        except (Refusal, ValidationError) as error:
            notes.append(f"The template “{template}” was not copied. {describe(error)}")
        else:
            lost = template.volumes.exclude(pk__in=twin.volumes.all())
            notes += [f"The template “{template}” comes without the volume “{volume}”." for volume in lost]
    if HeldGroup.objects.filter(group=group).exists():
        templates.hold_to_templates(successor, True, actor=actor)
    return notes


def _copy_row(row: Any, successor: Group, actor: User) -> None:
    twin = copy(row)
    twin.pk, twin._state.adding, twin.group = row._meta.pk.get_default(), True, successor
    audit.create(twin, actor=actor)
