"""What a new site lacks before its people can work."""

from dataclasses import dataclass

from django.db.models import Q
from django.urls import reverse

from apps.accounts.models import Group, Membership
from apps.credits.models import Entry
from apps.operations.overview.figures import Capacity
from apps.operations.overview.links import list_of
from apps.sessions.models import Run


@dataclass(frozen=True)
class Step:
    title: str
    details: str
    path: str
    is_done: bool


def still_to_take(capacity: list[Capacity]) -> list[Step]:
    """Every step, while one is left. A site is no longer new once one of its people has had a session."""
    ran = Run.objects.exclude(ready_at=None)
    if ran.filter(session__owner__is_super_admin=False).exists():
        return []
    steps = [
        Step(
            "Add your GPUs",
            "Register a Kubernetes cluster. This machine's own cards are found by themselves.",
            reverse("admin:fleet_cluster_add"),
            bool(capacity),
        ),
        Step(
            "Offer a model of card",
            "Set its hourly rate, and enable it.",
            list_of("catalog_offering"),
            any(each.offering.enabled for each in capacity),
        ),
        Step(
            "Make a group",
            "One for each lab, team or class.",
            reverse("admin:accounts_group_add"),
            Group.objects.filter(personal_for=None).exists(),
        ),
        Step(
            "Add people",
            "Invite them on their group's page, or import a list there.",
            reverse("manage"),
            Membership.objects.filter(user__is_super_admin=False).exists(),
        ),
        Step(
            "Grant credits",
            "To people, or to a group whose lead hands them out.",
            list_of("credits_wallet"),
            Entry.objects.filter(amount_micros__gt=0)
            .filter(Q(wallet__owner__is_super_admin=False) | ~Q(wallet__group=None) | ~Q(wallet__organization=None))
            .exists(),
        ),
        Step("Try a session", "Start one yourself, and open it.", reverse("new_session"), ran.exists()),
    ]
    return [] if all(step.is_done for step in steps) else steps
