from django.contrib import admin

from apps.audit.admin import ReadOnlyAdmin
from apps.monitoring.models import LedgerCheck, TaskRecord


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
