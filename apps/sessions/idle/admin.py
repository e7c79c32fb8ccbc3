from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from apps.audit.admin import ReadOnlyAdmin, credits_column
from apps.core.amounts import format_credits
from apps.sessions.idle.models import MOST_RECLAIMED, ClusterWatch, Reclamation, Watch

TOTALS_PERIOD = timedelta(days=30)


@admin.register(Reclamation)
class ReclamationAdmin(ReadOnlyAdmin[Reclamation]):
    fields = ["run", "cause", "quiet_since", "paused_at", "is_dry_run", "hours", "saved"]
    list_display = ["run__session", "run__session__owner", "outcome", "paused_at", "hours", "saved"]
    list_filter = ["cause", "is_dry_run", "paused_at", "run__node__cluster"]
    search_fields = ["run__session__name", "run__session__owner__email"]

    saved = credits_column("saved_micros", "credits saved", sortable=False)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Reclamation]:
        return Reclamation.objects.with_returns().select_related("run__session__owner").defer("run__log_tail")

    @admin.display(description="GPU-hours")
    def hours(self, reclamation: Reclamation) -> str:
        return f"{reclamation.gpu_hours:.2f}"

    def outcome(self, reclamation: Reclamation) -> str:
        done = "parked" if reclamation.parked else "paused"
        return f"{f'Would have {done}' if reclamation.is_dry_run else done.title()}: {reclamation.get_cause_display()}"

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        recent = Reclamation.objects.filter(is_dry_run=False, paused_at__gt=timezone.now() - TOTALS_PERIOD)
        rows = list(recent.with_returns().select_related("run").defer("run__log_tail"))
        totals = {
            "days": TOTALS_PERIOD.days,
            "most_days": MOST_RECLAIMED.days,
            "pauses": len(rows),
            "gpu_hours": sum(row.gpu_hours for row in rows),
            "credits": format_credits(sum(row.saved_micros for row in rows)),
        }
        return super().changelist_view(request, {"totals": totals, "is_dry_run": settings.REAPER_DRY_RUN})


@admin.register(Watch)
class WatchAdmin(ReadOnlyAdmin[Watch]):
    exclude = ["signs"]
    readonly_fields = ["verdict", "evidence"]
    list_display = ["run__session", "run__session__owner", "verdict", "evidence", "quiet_since", "pause_at"]
    list_filter = ["run__node__cluster", ("pause_at", admin.EmptyFieldListFilter)]
    search_fields = ["run__session__name", "run__session__owner__email"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Watch]:
        return Watch.objects.running().select_related("run__session__owner").defer("run__log_tail")

    def verdict(self, watch: Watch) -> str:
        return watch.trail.verdict.capitalize()

    def evidence(self, watch: Watch) -> str:
        return watch.trail.summary


@admin.register(ClusterWatch)
class ClusterWatchAdmin(ReadOnlyAdmin[ClusterWatch]):
    list_display = ["cluster", "swept_at", "problem"]
    list_select_related = ["cluster"]
    search_fields = ["cluster__name"]
