from django.contrib import admin

from apps.audit.admin import ReadOnlyAdmin
from apps.reports.models import GroupMove


@admin.register(GroupMove)
class GroupMoveAdmin(ReadOnlyAdmin[GroupMove]):
    list_display = ["group", "former_organization", "moved_at"]
    list_select_related = ["group", "former_organization"]
    search_fields = ["group__name"]
