from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from apps.audit.admin import ReadOnlyAdmin, actor_of, answer_of
from apps.core.limits import MAX_NOTE_LENGTH
from apps.health.models import DeviceHealth, Fault, HealthEvent, NodeWatch, Source, XidWatch
from apps.health.services import fencing
from apps.health.standing import standing_of

EVENTS_SHOWN = 30
FENCE_WARNING = "Nothing new starts on them until an admin returns them. Sessions that have them go on."
NOT_OUT_OF_SERVICE = "Only what is out of service can be returned."


class FenceForm(forms.Form):
    note = forms.CharField(required=False, max_length=MAX_NOTE_LENGTH, help_text="For other admins.")


class StandingColumns:
    def state(self, device: DeviceHealth) -> str:
        return standing_of(device).state.label

    def explanation(self, device: DeviceHealth) -> str:
        return standing_of(device).explanation or "-"


class ServiceFilter(admin.SimpleListFilter):
    title = parameter_name = "service"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("out", "Out of service"), ("in", "In service")]

    def queryset(self, request: HttpRequest, rows: QuerySet[DeviceHealth]) -> QuerySet[DeviceHealth]:
        faulty = Fault.objects.open().values("device")
        if self.value() == "out":
            return rows.filter(pk__in=faulty)
        return rows.exclude(pk__in=faulty) if self.value() == "in" else rows


@admin.register(DeviceHealth)
class DeviceHealthAdmin(StandingColumns, ReadOnlyAdmin[DeviceHealth]):
    list_display = ["device", "node", "state", "resource", "explanation", "temperature_celsius"]
    list_filter = [ServiceFilter, "node__cluster", "kind"]
    search_fields = ["name", "node__name", "=id"]
    actions = ["fence", "return_to_service"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[DeviceHealth]:
        rows = DeviceHealth.objects.visible_to(actor_of(request)).with_standing()
        return rows.order_by("node__name", "kind", "card__index", "name")

    def get_fields(self, request: HttpRequest, obj: DeviceHealth | None = None) -> list[Any]:
        figures = ["card", "temperature_celsius", "corrected_ecc_errors", "uncorrected_ecc_errors"]
        own = figures if obj and obj.card else ["holder"] if obj and obj.holder_id else []
        return ["id", "node", "name", "resource", "state", "explanation", *own, "recent_history"]

    def device(self, device: DeviceHealth) -> str:
        return device.label

    @admin.display(description="History")
    def recent_history(self, device: DeviceHealth) -> str:
        events = list(device.history.all()[: EVENTS_SHOWN + 1])
        context = {"device": device, "events": events[:EVENTS_SHOWN], "has_more": len(events) > EVENTS_SHOWN}
        return render_to_string("admin/health/history.html", context)

    @admin.action(description="Fence")
    def fence(self, request: HttpRequest, rows: QuerySet[DeviceHealth]) -> HttpResponse | None:
        form = FenceForm(answer_of(request))
        return self.confirm(request, rows, fencing.fence, warning=FENCE_WARNING, done="Fenced", form=form)

    @admin.action(description="Return to service")
    def return_to_service(self, request: HttpRequest, rows: QuerySet[DeviceHealth]) -> None:
        self.for_each(request, rows, fencing.return_to_service, "Returned", unchanged=NOT_OUT_OF_SERVICE)


@admin.register(Fault)
class FaultAdmin(ReadOnlyAdmin[Fault]):
    fields = (
        *("id", "device", "opened_at", "failed_at", "reason", "reported_by", "sessions", "hold", "note"),
        *("rebooted_at", "healthy_since", "closed_at", "outcome"),
    )
    list_display = ["opened_at", "device", "summary", "reported_by", "hold", "closed_at", "outcome"]
    list_filter = [("closed_at", admin.EmptyFieldListFilter), "device__node__cluster", "hold"]
    list_select_related = ["device__node", "device__card"]
    search_fields = ["device__name", "device__node__name", "=id"]

    def reported_by(self, fault: Fault) -> str:
        return ", ".join(Source(source).label for source in fault.sources) or "-"

    def sessions(self, fault: Fault) -> str:
        runs = fault.runs.select_related("session__owner").defer("log_tail")
        return ", ".join(f"{run.session} ({run.session.owner})" for run in runs) or "-"


@admin.register(HealthEvent)
class HealthEventAdmin(ReadOnlyAdmin[HealthEvent]):
    list_display = ["at", "device", "message", "source", "count", "last_at"]
    list_filter = ["device__node__cluster", "source"]
    list_select_related = ["device__node", "device__card"]
    search_fields = ["device__name", "device__node__name", "message"]


@admin.register(NodeWatch)
class NodeWatchAdmin(ReadOnlyAdmin[NodeWatch]):
    fields = list_display = ("node", "cards_at", "plugin_at", "exporter_problem", "exporter_failed_at")
    list_filter = [("exporter_problem", admin.EmptyFieldListFilter), "node__cluster"]
    list_select_related = ["node"]
    search_fields = ["node__name"]
    ordering = ["node__name"]


@admin.register(XidWatch)
class XidWatchAdmin(ReadOnlyAdmin[XidWatch]):
    list_display = ["cluster", "read_at", "problem"]
    list_select_related = ["cluster"]
    search_fields = ["cluster__name"]
    ordering = ["cluster__name"]
