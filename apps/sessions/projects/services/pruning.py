"""Keeping caches small. All that they hold can be made again, but for outputs that have yet to be taken home."""

from collections import Counter

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from apps.fleet.services import inventory
from apps.sessions.models import Mount
from apps.sessions.projects.limits import KEEP_UNUSED, MOST_UNUSED_IN_A_CACHE
from apps.sessions.projects.models import Holding, RunFolders, Setup
from apps.sessions.projects.services import volumes
from apps.sessions.states import RunPhase
from apps.storage.models import Volume, VolumeQuerySet

_AT_ONCE = 500


def prune() -> None:
    if _unused_caches().exists() or _surplus():
        with transaction.atomic():
            inventory.lock_fleet()  # Under which runs are given caches and holdings.
            volumes.discard(_unused_caches())
            Holding.objects.filter(pk__in=_surplus()).update(is_to_erase=True, filled_at=None)
    Holding.objects.filter(cache__deleted_at__isnull=False).delete()
    RunFolders.objects.filter(run__phase=RunPhase.ENDED).delete()
    old = Setup.objects.filter(created_at__lt=timezone.now() - KEEP_UNUSED, holdings=None)
    old.exclude(state=Setup.State.RUNNING).delete()


def _unused_caches() -> VolumeQuerySet:
    since, mounts = timezone.now() - KEEP_UNUSED, Mount.objects.filter(volume=OuterRef("pk"))
    lately = mounts.filter(run__created_at__gt=since) | mounts.filter(run__stopped_at__gt=since) | mounts.live()
    return Volume.objects.live().filter(~Exists(lately), is_cache=True)


def _surplus() -> list[str]:
    since, seen, found = timezone.now() - KEEP_UNUSED, Counter[tuple[str, str]](), []
    for holding in Holding.objects.unneeded().filter(cache__deleted_at=None).order_by("-used_at", "-pk"):
        seen[holding.cache_id, holding.kind] += holding.filled_at is not None
        if (
            not holding.filled_at
            or holding.used_at < since
            or seen[holding.cache_id, holding.kind] > MOST_UNUSED_IN_A_CACHE
        ):
            found.append(holding.pk)
    return found[:_AT_ONCE]
