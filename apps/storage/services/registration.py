"""The site's own files: first `examine` them over the network, then `register` them. All of it is a super_admin's."""

from collections.abc import Iterable
from http import HTTPStatus
from pathlib import PurePosixPath

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from apps.accounts.models import Group, Organization, User
from apps.audit import services as audit
from apps.core.errors import Refusal
from apps.fleet import runtimes
from apps.fleet.models import Cluster
from apps.fleet.services.inventory import lock_fleet
from apps.runtimes.protocol import RuntimeFailure
from apps.runtimes.volumes import NewStorage
from apps.storage import access
from apps.storage.models import Volume, VolumeGrant
from apps.storage.services import sharing, volumes


class Unusable(Refusal):
    code = "unusable_source"
    status = HTTPStatus.UNPROCESSABLE_ENTITY


def examine(*, name: str, cluster: Cluster, nfs_export: str = "", claim: str = "", host_folder: str = "") -> Volume:
    """Return an unsaved volume, with what its cluster says of it."""
    volume = Volume(name=name, cluster=cluster, nfs_export=nfs_export, claim=claim)
    volume.host_folder = host_folder and str(PurePosixPath(host_folder))  # One spelling for each folder.
    volume.full_clean()
    if isinstance(source := volume.source, NewStorage):
        raise TypeError("Only what exists already can be registered.")
    try:
        report = runtimes.runtime_for(cluster).examine_source(source)
    except RuntimeFailure as error:
        raise Unusable(str(error)) from None
    volume.can_be_written = report.can_be_written
    if report.nodes == frozenset():
        raise Unusable(f"No node of {cluster} can mount {claim}.")
    volume.nodes = None if report.nodes is None else sorted(report.nodes)
    return volume


@transaction.atomic
def register(
    volume: Volume,
    *,
    groups: Iterable[Group] = (),
    organizations: Iterable[Organization] = (),
    writable: bool = False,
    actor: User,
) -> Volume:
    lock_fleet()
    if not Cluster.objects.registered().filter(pk=volume.cluster_id).exists():
        raise Unusable(f"{volume.cluster} has been deregistered.")
    if known := Volume.objects.live().leading_to_the_same_files_as(volume).first():
        raise volumes.NameTaken(f"This is already registered, as “{known}”.", volume=known.pk)
    volumes.check_name_is_free(volume, Volume.objects.filter(cluster=volume.cluster, group=None))
    audit.create(volume, actor=actor)
    for group in set(groups):
        grant(VolumeGrant(volume=volume, group=group, writable=writable), actor=actor)
    for organization in set(organizations):
        grant(VolumeGrant(volume=volume, organization=organization, writable=writable), actor=actor)
    return volume


@transaction.atomic
def grant(row: VolumeGrant, *, actor: User) -> VolumeGrant:
    """A group's members can read it at once, until its admins decide otherwise. An organization's admins choose."""
    volume = volumes.lock_live(row.volume)
    if not volume.is_registered:
        raise ValidationError({"volume": "Only a registered volume is granted. Others are shared."})
    _check_writable(row)
    audit.create(row, actor=actor)
    if row.group and not volume.shares.filter(group=row.group).exists():
        sharing.share(volume, group=row.group, actor=actor)
    return row


@transaction.atomic
def change_grant(row: VolumeGrant, changes: audit.Changes, *, actor: User) -> None:
    if changes.keys() - {"writable"}:
        raise ValidationError("Only `writable` can be changed. Delete the grant, and make another.")
    lock_fleet()
    _check_writable(audit.update(row, changes, actor=actor))
    _trim_shares(row.volume, actor)


@transaction.atomic
def revoke(row: VolumeGrant, *, actor: User) -> None:
    lock_fleet()
    audit.delete(row, actor=actor)
    _trim_shares(row.volume, actor)
    Volume.objects.filter(pk=row.volume_id).update(revoked_at=timezone.now())  # For `upkeep`, which follows it up.


def _check_writable(row: VolumeGrant) -> None:
    if row.writable and row.volume.host_folder and not row.volume.can_be_written:
        raise Unusable(f"“{row.volume}” can only be read: gShare's user may not write there, or it holds programs.")
    if row.writable and not row.volume.can_be_written:
        raise Unusable(
            f"“{row.volume}” can only be read: it is not ReadWriteMany, or Kubernetes would change the group of all "
            "its files when it is mounted read-write. Register its NFS export instead, if it has one."
        )


def _trim_shares(volume: Volume, actor: User) -> None:
    """Bring what was shared back within what is granted."""
    shares = list(volume.shares.select_related("group", "user"))
    ceilings = {group: access.ceilings(group).get(volume.pk) for group in {row.group for row in shares}}
    for row in shares:
        if ceilings[row.group] is None:
            sharing.unshare(row, actor=actor)
        elif row.writable and not ceilings[row.group]:
            audit.update(row, {"writable": False}, actor=actor)
