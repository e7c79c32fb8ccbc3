from django import template

from apps.accounts.models import User
from apps.core import data_folder
from apps.sessions.models import Session
from apps.sessions.workspaces import overview, wording
from apps.sessions.workspaces.models import VolumeDisk
from apps.sessions.workspaces.services import growth
from apps.storage import access

register = template.Library()

register.filter("workspace_disk", overview.workspace_of)
register.filter("disk_use", wording.use)
register.filter("disk_news", wording.news)
register.filter("disk_advice", wording.advice)
register.filter("growing_helps", wording.growing_helps)


@register.filter
def can_grow(session: Session) -> bool:
    return growth.obstacle(session) is None


@register.simple_tag
def full_volumes(session: Session, viewer: User) -> list[tuple[VolumeDisk, bool]]:
    """Those that the session can write to, each with whether the viewer may grow it."""
    if not (full := [disk for disk in overview.volumes_of(session, viewer=viewer) if disk.is_full]):
        return []
    rights = access.rights(session.owner, session.group)
    return [(disk, access.may_manage(viewer, disk.volume)) for disk in full if rights.get(disk.pk)]


@register.simple_tag
def is_data_folder_full() -> bool:
    return data_folder.full_room() is not None
