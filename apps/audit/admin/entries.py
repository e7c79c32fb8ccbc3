from django.contrib import admin

from apps.audit.admin.base import ReadOnlyAdmin
from apps.audit.models import AuditEntry, Seal


@admin.register(AuditEntry)
class AuditEntryAdmin(ReadOnlyAdmin[AuditEntry]):
    list_display = ["created_at", "actor", "action", "target", "change"]
    list_filter = ["created_at", "action"]
    search_fields = ["actor", "target", "=target_id", "=request_id"]

    def change(self, entry: AuditEntry) -> str:
        if not (entry.before and entry.after):
            return str(entry.after.get("attempt", ""))
        return "; ".join(f"{name}: {old} → {entry.after.get(name)}" for name, old in entry.before.items())[:200]


@admin.register(Seal)
class SealAdmin(ReadOnlyAdmin[Seal]):
    list_display = ["number", "created_at", "entry_count", "signature"]
