from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from apps.core.admin import ReadOnlyAdmin
from apps.reports.models import GroupMove, LedgerCheck, TaskRecord, UsageHistory, UsageReading

_SEARCH_BY_SESSION = ["run__session__name", "run__session__owner__email"]


@admin.register(UsageHistory)
class UsageHistoryAdmin(ReadOnlyAdmin[UsageHistory]):
    list_display = ["run_id", "run__session", "since", "until", "point_seconds"]
    search_fields = _SEARCH_BY_SESSION

    def get_queryset(self, request: HttpRequest) -> QuerySet[UsageHistory]:
        return UsageHistory.objects.select_related("run__session").defer("points", "run__log_tail")


@admin.register(UsageReading)
class UsageReadingAdmin(ReadOnlyAdmin[UsageReading]):
    list_display = ["until", "run__session", "gpu_percent", "gpu_memory_bytes", "cpu_cores", "memory_bytes"]
    search_fields = _SEARCH_BY_SESSION

    def get_queryset(self, request: HttpRequest) -> QuerySet[UsageReading]:
        return UsageReading.objects.select_related("run__session").defer("run__log_tail")


@admin.register(LedgerCheck)
class LedgerCheckAdmin(ReadOnlyAdmin[LedgerCheck]):
    list_display = ["__str__", "checked_at", "breaches", "due_at"]


@admin.register(TaskRecord)
class TaskRecordAdmin(ReadOnlyAdmin[TaskRecord]):
    list_display = ["name", "succeeded_at", "last_duration", "runs", "failures"]
    search_fields = ["name"]

    @admin.display(ordering="last_seconds")
    def last_duration(self, record: TaskRecord) -> str:
        return f"{record.last_seconds:.3f} s"


@admin.register(GroupMove)
class GroupMoveAdmin(ReadOnlyAdmin[GroupMove]):
    list_display = ["group", "former_organization", "moved_at"]
    list_select_related = ["group", "former_organization"]
    search_fields = ["group__name"]
