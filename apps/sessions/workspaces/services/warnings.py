"""Telling people of a full disk, once until it has had room again."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from apps.accounts.models import User
from apps.notifications.models import Notification, Topic
from apps.notifications.services import notify_all
from apps.sessions.workspaces import wording
from apps.sessions.workspaces.models import VolumeDisk, WorkspaceDisk
from apps.storage.services import notices

ROOMY_PERCENT = 85
# A program that writes and deletes by turns must not fill an inbox, least of all somebody else's.
LEAST_BETWEEN_WARNINGS = timedelta(hours=1)


def review(disks: Iterable[WorkspaceDisk | VolumeDisk], *, now: datetime) -> None:
    """The caller has just measured these disks, holds their locks, and saves them."""
    notifications = []
    for disk in disks:
        is_too_soon = disk.warned_at is not None and now - disk.warned_at < LEAST_BETWEEN_WARNINGS
        if (disk.percent or 0) < ROOMY_PERCENT:
            disk.is_warned = False
        elif disk.is_full and not (disk.is_warned or is_too_soon):
            disk.is_warned, disk.warned_at = True, now
            notifications += _notifications(disk)
    if notifications:
        notify_all(notifications)


def _notifications(disk: WorkspaceDisk | VolumeDisk) -> list[Notification]:
    if isinstance(disk, WorkspaceDisk):
        name, path = f"The workspace of “{disk.session}”", disk.session.get_absolute_url()
        people = [disk.session.owner_id]
    else:
        name, path = f"The volume “{disk.volume}”", disk.volume.get_absolute_url()
        site_admins = User.objects.filter(is_super_admin=True, is_active=True)
        people = [user.pk for user in (site_admins if disk.volume.is_registered else notices.managers_of(disk.volume))]
    title = f"{name} {wording.news(disk)}"
    body = wording.advice(disk) + (" You can also grow it." if wording.growing_helps(disk) else "")
    return [Notification(user_id=pk, topic=Topic.STORAGE, title=title, body=body, path=path) for pk in people]
