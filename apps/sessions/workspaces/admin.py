from django.contrib import admin

from apps.audit.admin import ReadOnlyAdmin
from apps.sessions.workspaces import wording
from apps.sessions.workspaces.models import Disk, VolumeDisk, WorkspaceDisk


def use(disk: Disk) -> str:
    return wording.use(disk) if disk.measured_at else "Not measured"


@admin.register(WorkspaceDisk)
class WorkspaceDiskAdmin(ReadOnlyAdmin[WorkspaceDisk]):
    list_display = ["session", "session__owner", "session__workspace_gib", use, "measured_at", "is_warned", "problem"]
    list_filter = ["is_warned", "session__cluster", "session__state", "expandable"]
    list_select_related = ["session__owner"]
    search_fields = ["session__name", "session__owner__email"]


@admin.register(VolumeDisk)
class VolumeDiskAdmin(ReadOnlyAdmin[VolumeDisk]):
    list_display = ["volume", "volume__size_gib", use, "measured_at", "is_warned"]
    list_filter = ["is_warned", "volume__cluster"]
    list_select_related = ["volume"]
    search_fields = ["volume__name"]
