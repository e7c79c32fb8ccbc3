"""A session's disks, as its page and the API show them. What was never measured is an unsaved row of nulls."""

from apps.accounts.models import User
from apps.sessions.models import Session
from apps.sessions.workspaces.models import VolumeDisk, WorkspaceDisk
from apps.storage import access


def workspace_of(session: Session) -> WorkspaceDisk:
    return getattr(session, "disk", None) or WorkspaceDisk(session=session)


def volumes_of(session: Session, *, viewer: User) -> list[VolumeDisk]:
    """A paused session can still name a volume that the viewer has lost, whose readings are no longer theirs."""
    if not session.chosen_volumes:
        return []
    visible = VolumeDisk.objects.visible_to(viewer).filter(volume__in=session.chosen_volumes, volume__deleted_at=None)
    disks = visible.select_related("volume__storage_class", "volume__group").in_bulk()
    return [disks.get(volume.pk) or VolumeDisk(volume=volume) for volume in session.chosen_volumes]


def full_volumes_of(session: Session, *, viewer: User) -> list[tuple[VolumeDisk, bool]]:
    """Those that the session can write to, each with whether the viewer may grow it."""
    if not (full := [disk for disk in volumes_of(session, viewer=viewer) if disk.is_full]):
        return []
    rights = access.rights(session.owner, session.group)
    return [(disk, access.may_manage(viewer, disk.volume)) for disk in full if rights.get(disk.pk)]
