"""Making a person's memberships agree with their claims, as far as they and the groups' admins agree too."""

from collections.abc import Collection
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import Membership, Role, User
from apps.accounts.scopes import Scope, scope_field
from apps.core.errors import Refusal
from apps.fleet.services.inventory import lock_fleet
from apps.notifications.models import Topic
from apps.notifications.services import notify
from apps.people import consent
from apps.people.services import memberships
from apps.signin.models import ClaimedRole, ClaimMapping, MappedMembership

# Claims are read only at sign-in, so this is how long the pages can lag behind the provider.
CLAIMS_LIFETIME = timedelta(hours=24)


@transaction.atomic
def follow(user: User, groups: Collection[str]) -> None:
    """Add, offer, change and end the memberships that claims make. Those that an admin made are left alone."""
    lock_fleet()
    wanted = _mappings_for(groups)
    held = {row.scope: row for row in user.memberships.select_related("group", "organization", "mapped")}
    earlier = {row.scope: row for row in user.claimed_roles.select_related("group", "organization")}
    # Additions come first, so that someone who moves between an organization's groups is no outsider to it.
    for scope, mapping in wanted.items():
        claimed = earlier.pop(scope, None) or ClaimedRole(user=user, **scope_field(scope))
        claimed.value, claimed.role, claimed.confirmed_at = mapping.value, mapping.role, timezone.now()
        if scope in held:
            claimed.has_joined = True
        elif not claimed.has_joined:
            _add_or_offer(claimed, mapping)
        claimed.save()
    ClaimedRole.objects.filter(pk__in=[row.pk for row in earlier.values()]).delete()
    for scope, membership in held.items():
        if hasattr(membership, "mapped"):
            _change_or_end(membership, wanted.get(scope))


def offers_to(user: User) -> list[ClaimedRole]:
    return [row for row in user.claimed_roles.select_related("group__organization", "organization") if _is_open(row)]


@transaction.atomic
def join(offer: ClaimedRole) -> None:
    lock_fleet()
    user, scope = offer.user, offer.scope
    if scope.memberships.filter(user=user).exists():
        return  # A second click.
    claimed = ClaimedRole.objects.filter(pk=offer.pk).first()
    if claimed is None or not _is_open(claimed):
        raise Refusal(f"{scope} is no longer open to you. Ask its admins.")
    if timezone.now() - claimed.confirmed_at > CLAIMS_LIFETIME:
        raise Refusal(f"Sign in with {settings.OIDC_NAME} again first, so that it can confirm your groups.")
    memberships.confirm(_add(claimed, awaits_consent=False, actor=user))
    claimed.save()


def _add_or_offer(claimed: ClaimedRole, mapping: ClaimMapping) -> None:
    user, scope = claimed.user, claimed.scope
    if consent.has_left(user, scope) or (mapping.group and mapping.group.archived_at):
        return
    if not mapping.needs_consent or consent.may_add_at_once(user, scope):
        _add(claimed, awaits_consent=mapping.needs_consent, actor=None)
    elif claimed._state.adding:
        body = f"Your groups at {settings.OIDC_NAME} give you a place there. Nothing changes unless you take it."
        notify(user, f"You can join {scope}", body, path=reverse("sso_offers"), topic=Topic.PEOPLE)


def _add(claimed: ClaimedRole, *, awaits_consent: bool, actor: User | None) -> Membership:
    added = memberships.add_member(
        claimed.user, claimed.scope, claimed.role, awaits_consent=awaits_consent, actor=actor
    )
    MappedMembership.objects.create(membership=added, role=claimed.role)
    claimed.has_joined = True
    return added


def _change_or_end(membership: Membership, mapping: ClaimMapping | None) -> None:
    if mapping is None:
        memberships.remove_member(membership, actor=None)
    elif mapping.role != membership.mapped.role:  # So a role that an admin gave lasts until the claims change.
        memberships.change_member(membership, {"role": mapping.role}, actor=None)
        MappedMembership.objects.filter(membership=membership).update(role=mapping.role)


def _is_open(claimed: ClaimedRole) -> bool:
    """Whoever left by their own act may come back by it. Whoever was removed may not."""
    user, scope = claimed.user, claimed.scope
    return (
        (not claimed.has_joined or consent.has_left(user, scope))
        and scope.claim_mappings.filter(value=claimed.value, role=claimed.role, group__archived_at=None).exists()
        and not scope.memberships.filter(user=user).exists()
    )


def _mappings_for(groups: Collection[str]) -> dict[Scope, ClaimMapping]:
    """Where several name one group, the most powerful role wins."""
    matching = ClaimMapping.objects.filter(value__in=groups).select_related("group", "organization")
    weakest_first = sorted(matching, key=lambda each: (Role.values.index(each.role), each.needs_consent), reverse=True)
    return {mapping.scope: mapping for mapping in weakest_first}
