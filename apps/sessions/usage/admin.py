from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from apps.audit.admin import ReadOnlyAdmin
from apps.sessions.usage.models import UsageHistory, UsageReading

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
