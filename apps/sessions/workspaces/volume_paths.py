"""Which folder in ~/volumes a volume gets. Nothing is written.

A session keeps every folder that it was given. A person's sessions in one group and on one cluster can mount the same
volumes, so they agree with each other. Another group may well have its own "Course data".
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from django.db.models import Max

from apps.accounts.models import Group, User
from apps.sessions.models import Session, VolumePath
from apps.storage import access
from apps.storage.models import Volume


def in_session(session: Session) -> dict[str, str]:
    """By id, the folder that each volume has, or would get if its owner ticked it."""
    mountable = Volume.objects.filter(pk__in=list(access.rights(session.owner, session.group)))
    by_cluster = _by_cluster({*mountable, *session.chosen_volumes})
    own = list(session.paths.values_list("volume", "folder"))
    folders: dict[str, str] = {}
    for volumes in by_cluster.values():
        folders |= _folders(session.owner, session.group, volumes, own)
    return folders


def in_new_sessions(user: User, offers: Mapping[Volume, Iterable[Group]]) -> dict[Volume, dict[Group, str]]:
    """The folder that each of `access.mountable` would get, in each of its groups."""
    by_group = defaultdict(list)
    for volume, groups in offers.items():
        for group in groups:
            by_group[group].append(volume)
    found: dict[Volume, dict[Group, str]] = {volume: {} for volume in offers}
    for group, mountable in by_group.items():
        for volumes in _by_cluster(mountable).values():
            folders = _folders(user, group, volumes)
            for volume in volumes:
                found[volume][group] = folders[volume.pk]
    return found


def of_person(user: User) -> dict[Volume, dict[Group, str]]:
    return in_new_sessions(user, access.mountable(user, user.working_groups()))


def _by_cluster(volumes: Iterable[Volume]) -> dict[str, list[Volume]]:
    by_cluster = defaultdict(list)
    for volume in volumes:
        by_cluster[volume.cluster_id].append(volume)
    return by_cluster


def _folders(
    user: User, group: Group, volumes: list[Volume], own: Sequence[tuple[str | None, str]] = ()
) -> dict[str, str]:
    """`volumes` are all that the person can mount, ticked or not, so that one tick never changes another's folder."""
    wanted = {volume.pk for volume in volumes}
    given = VolumePath.objects.filter(session__owner=user, session__group=group, session__cluster=volumes[0].cluster_id)
    latest_first = given.values_list("volume", "folder").annotate(latest=Max("pk")).order_by("-latest")
    folders = {volume_id: folder for volume_id, folder in own if volume_id}
    taken = {folder for _, folder in own}
    for volume_id, folder, _ in latest_first:
        if volume_id in wanted and volume_id not in folders and folder not in taken:
            folders[volume_id] = folder
            taken.add(folder)
    taken |= {folder for _, folder, _ in latest_first}
    for volume in sorted(volumes, key=lambda volume: _precedence(volume, user)):
        if volume.pk not in folders:
            names = (volume.folder, volume.spare_folder, f"volume.{volume.pk.lower()}")
            folders[volume.pk] = next(name for name in names if name not in taken)
            taken.add(folders[volume.pk])
    return {volume_id: folders[volume_id] for volume_id in wanted}


def _precedence(volume: Volume, user: User) -> tuple[bool, bool, datetime, str]:
    """The group's and the site's come first, since instructions for many people name them. Then the person's own."""
    return volume.owner_id is not None, volume.owner_id != user.pk, volume.created_at, volume.pk
