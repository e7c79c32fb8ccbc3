from functools import partial

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from apps.audit.admin import ReadOnlyAdmin, ReadOnlyInline, actor_of, credits_column
from apps.audit.views.reviews import is_reviewed, review, row_by_row
from apps.catalog.resources import describe_resources
from apps.core.wording import format_duration
from apps.sessions import stop_plans
from apps.sessions.models import (
    Allocation,
    ConnectLink,
    Dependency,
    Event,
    GpuColumns,
    Job,
    LearnedDemand,
    Mount,
    OriginPort,
    OutputPiece,
    Reservation,
    Run,
    SavedSize,
    Session,
    SessionShare,
    Sweep,
    Visit,
    VolumePath,
)
from apps.sessions.parking.services import requests
from apps.sessions.services import billing, jobs, lifecycle, sweeps


@admin.display(description="GPU")
def gpu_column(self: object, row: GpuColumns) -> str:
    return str(row.gpu or "None")


def _heading(session: Session) -> str:
    return f"“{session}” of {session.owner}"


class RunColumns:
    gpu_size = gpu_column
    cost = credits_column("cost_micros", "cost", sortable=False, exact=False)
    written_off = credits_column("written_off_micros", "written off")
    refunded = credits_column("refunded_micros", "refunded")

    def billed_time(self, run: Run) -> str:
        return format_duration(run.billable_time)


class RunInline(RunColumns, ReadOnlyInline):
    model = Run
    fields = readonly_fields = ("phase", "node", "ready_at", "billed_time", "cost", "stop_cause")


class EventInline(ReadOnlyInline):
    model = Event
    fields = ["created_at", "state", "reason"]
    show_change_link = False
    verbose_name_plural = "timeline"


@admin.register(Session)
class SessionAdmin(ReadOnlyAdmin[Session]):
    fields = [
        *("id", "name", "owner", "group", "state", "reason", "gpu_size", "spot", "preset", "image", "cluster"),
        *("workspace_gib", "workspace_nodes", "volumes", "cost", "created_at", "expires_at", "purge_due_at"),
    ]
    inlines = [RunInline, EventInline]
    list_display = ["name", "owner", "group", "state", "gpu_size", "cluster", "cost", "state_changed_at"]
    list_filter = ["state", "spot", "cluster", "offering", "group__organization"]
    search_fields = ["name", "owner__email", "group__name", "=id"]
    actions = ["park", "pause_with_notice", "pause", "terminate", "restore"]

    gpu_size = gpu_column
    cost = credits_column("cost_micros", "cost", sortable=False, exact=False)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Session]:
        return Session.objects.with_runs()

    @admin.action(description="Park: free its cards, and keep its memory")
    def park(self, request: HttpRequest, sessions: QuerySet[Session]) -> None:
        self.for_each(request, sessions, requests.park, "Parking")

    @admin.action(description=f"Pause in {format_duration(billing.ADMIN_NOTICE)}, telling the owner now")
    def pause_with_notice(self, request: HttpRequest, sessions: QuerySet[Session]) -> None:
        self.for_each(request, sessions, billing.pause_with_notice, "Gave notice to")

    @admin.action(description="Pause now")
    def pause(self, request: HttpRequest, sessions: QuerySet[Session]) -> HttpResponse | None:
        if is_reviewed(request):
            self.for_each(request, sessions, lifecycle.pause, "Paused")
            return None
        plans = row_by_row(sessions, partial(stop_plans.plan_pause, actor=actor_of(request)), _heading)
        return review(self, request, plans, button="Pause now")

    @admin.action(description="Terminate")
    def terminate(self, request: HttpRequest, sessions: QuerySet[Session]) -> HttpResponse | None:
        if is_reviewed(request):
            self.for_each(request, sessions, lifecycle.terminate, "Terminated")
            return None
        plans = row_by_row(sessions, partial(stop_plans.plan_termination, actor=actor_of(request)), _heading)
        return review(self, request, plans, button="Terminate")

    @admin.action(description="Restore, as paused")
    def restore(self, request: HttpRequest, sessions: QuerySet[Session]) -> None:
        self.for_each(request, sessions, lifecycle.restore, "Restored")


@admin.register(Run)
class RunAdmin(RunColumns, ReadOnlyAdmin[Run]):
    fieldsets = [
        (None, {"fields": ["id", "session", "phase", "node", "gpu_size", "cards", "other_devices", "image_reference"]}),
        ("Bill", {"fields": ["ready_at", "alive_at", "died_at", "billed_time", "cost", "written_off", "refunded"]}),
        ("Parking", {"fields": ["parking", "park_cause", "parked_for", "parked_memory_mib", "park_refusal"]}),
        ("Stop", {"fields": ["planned_stop_at", "stopped_at", "stop_cause", "refusal", "node_is_off", "log_tail"]}),
    ]
    list_display = ["created_at", "session", "session__owner", "phase", "node", "gpu_size", "billed_time", "cost"]
    list_filter = ["phase", "spot", "parking", "stop_cause", "node__cluster"]
    list_select_related = ["session__owner", "node", "offering"]
    search_fields = ["=id", "session__name", "session__owner__email", "node__name"]
    actions = ["attest_node_is_off"]

    def parked_for(self, run: Run) -> str:
        return format_duration(run.parked_time)

    def cards(self, run: Run) -> str:
        return ", ".join(device.uuid for device in run.devices.all())

    def other_devices(self, run: Run) -> str:
        return ", ".join(describe_resources(run.resources)) or "None"

    @admin.action(description="Free a lost run's card: its node is powered off")
    def attest_node_is_off(self, request: HttpRequest, runs: QuerySet[Run]) -> HttpResponse | None:
        warning = "If the node is in fact still running, two runs may write to one workspace and damage it."
        return self.confirm(request, runs, lifecycle.attest_node_is_off, warning=warning, done="Freeing")


@admin.register(Job)
class JobAdmin(ReadOnlyAdmin[Job]):
    fields = [
        *("id", "name", "session", "command_line", "directory", "size", "state", "reason", "exit_code"),
        *("sweep", "time_limit", "spot", "requeue", "attempt", "cost", "created_at", "started_at", "ended_at"),
    ]
    list_display = ["name", "session", "session__owner", "state", "exit_code", "cost", "created_at"]
    list_filter = ["state", "session__cluster"]
    search_fields = ["=id", "name", "session__name", "session__owner__email"]
    actions = ["cancel"]

    cost = credits_column("cost_micros", "cost", sortable=False, exact=False)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Job]:
        return Job.objects.with_runs().select_related("session__owner")

    @admin.action(description="Cancel")
    def cancel(self, request: HttpRequest, chosen: QuerySet[Job]) -> HttpResponse | None:
        if is_reviewed(request):
            self.for_each(request, chosen, jobs.cancel, "Cancelled")
            return None
        plans = row_by_row(chosen, partial(stop_plans.plan_cancellation, actor=actor_of(request)))
        return review(self, request, plans, button="Cancel the jobs")


@admin.register(Sweep)
class SweepAdmin(ReadOnlyAdmin[Sweep]):
    fields = ["id", "name", "session", "state", "reason", "max_parallel", "created_at", "ended_at"]
    list_display = ["name", "session__owner", "state", "created_at"]
    list_filter = ["state"]
    search_fields = ["=id", "name", "session__owner__email"]
    actions = ["cancel"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Sweep]:
        return Sweep.objects.select_related("session__owner")

    @admin.action(description="Cancel")
    def cancel(self, request: HttpRequest, chosen: QuerySet[Sweep]) -> HttpResponse | None:
        if is_reviewed(request):
            self.for_each(request, chosen, sweeps.cancel, "Cancelled")
            return None
        plans = row_by_row(chosen, partial(stop_plans.plan_cancellation, actor=actor_of(request)))
        return review(self, request, plans, button="Cancel the sweeps")


@admin.register(Dependency)
class DependencyAdmin(ReadOnlyAdmin[Dependency]):
    list_display = ["__str__", "needs_success"]
    search_fields = ["=waiting_job__id", "=waiting_sweep__id"]


@admin.register(OutputPiece)
class OutputPieceAdmin(ReadOnlyAdmin[OutputPiece]):
    list_display = ["job", "start"]
    search_fields = ["=job__id"]


@admin.register(SavedSize)
class SavedSizeAdmin(ReadOnlyAdmin[SavedSize]):
    list_select_related = ["offering", "preset", "image"]
    search_fields = ["image__name"]


@admin.register(Allocation)
class AllocationAdmin(ReadOnlyAdmin[Allocation]):
    list_display = ["device", "run__session", "run__session__owner", "run__phase", "run__parking", "run__created_at"]
    list_filter = ["run__phase", "device__offering"]
    list_select_related = ["device__offering", "device__node", "run__session__owner"]
    search_fields = ["device__uuid", "device__node__name", "run__session__owner__email"]


@admin.register(VolumePath)
class VolumePathAdmin(ReadOnlyAdmin[VolumePath]):
    list_display = ["folder", "volume", "session", "session__owner"]
    list_select_related = ["volume", "session__owner"]
    search_fields = ["folder", "session__name", "session__owner__email"]


@admin.register(Mount)
class MountAdmin(ReadOnlyAdmin[Mount]):
    list_display = ["volume", "run__session", "run__session__owner", "read_only", "run__phase", "run__created_at"]
    list_filter = ["run__phase", "read_only"]
    list_select_related = ["volume", "run__session__owner"]
    search_fields = ["volume__name", "run__session__name", "run__session__owner__email"]


@admin.register(Reservation)
class ReservationAdmin(ReadOnlyAdmin[Reservation]):
    list_display = ["session", "session__owner", "node", "made_at"]
    list_select_related = ["session__owner", "node"]
    search_fields = ["session__name", "session__owner__email", "node__name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Reservation]:
        return Reservation.objects.current()


@admin.register(LearnedDemand)
class LearnedDemandAdmin(ReadOnlyAdmin[LearnedDemand]):
    fields = ["state"]
    search_fields = ["=id"]


@admin.register(ConnectLink)
class ConnectLinkAdmin(ReadOnlyAdmin[ConnectLink]):
    fields = list_display = ("run", "expires_at")
    search_fields = ["=run__id"]


@admin.register(Visit)
class VisitAdmin(ReadOnlyAdmin[Visit]):
    fields = list_display = ("user", "run", "kind", "port", "entered_at")
    search_fields = ["user__email", "=run__id"]


@admin.register(SessionShare)
class SessionShareAdmin(ReadOnlyAdmin[SessionShare]):
    fields = list_display = ("session", "port", "user", "group", "expires_at")
    list_select_related = ["session", "user", "group"]
    search_fields = ["session__name", "=session__id", "user__email"]


@admin.register(OriginPort)
class OriginPortAdmin(ReadOnlyAdmin[OriginPort]):
    fields = list_display = ("number", "owner", "session", "port")
    list_select_related = ["owner", "session"]
    search_fields = ["owner__email", "=session__id"]


@admin.register(Event)
class EventAdmin(ReadOnlyAdmin[Event]):
    list_display = ["created_at", "session", "state", "reason"]
    list_filter = ["state", "created_at"]
    search_fields = ["session__name", "=session__id", "reason"]
