"""What a volume's name means."""

from django.db.models import Q, QuerySet

from apps.accounts.models import WORKING_ROLES, User
from apps.core.api.names import Naming
from apps.storage.models import Volume, VolumeShare


def for_person(volumes: QuerySet[Volume], user: User) -> QuerySet[Volume]:
    """Without the personal volumes of others that they see only as an admin, and might delete by a slip."""
    working = user.memberships.filter(role__in=WORKING_ROLES).values("group")
    shared = VolumeShare.objects.filter(Q(user=None) | Q(user=user), group__in=working, volume__deleted_at=None)
    return volumes.filter(Q(owner=user) | Q(owner=None) | Q(pk__in=shared.values("volume")))


def _live_first(volumes: QuerySet[Volume], user: User) -> list[QuerySet[Volume]]:
    named = for_person(volumes, user).select_related("owner", "group", "cluster")
    return [named.filter(deleted_at=None), named.exclude(deleted_at=None)]


def _about(volume: Volume) -> str:
    return ", ".join(dict.fromkeys(str(fact) for fact in (volume.holder, volume.group, volume.cluster) if fact))


VOLUMES = Naming(tiers=_live_first, about=_about)
DELETED_VOLUMES = Naming(tiers=lambda volumes, user: _live_first(volumes, user)[::-1], about=_about)
