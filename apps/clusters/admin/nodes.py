from collections import defaultdict
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from apps.accounts.models import User
from apps.audit.admin import Fields, ReadOnlyAdmin, ReadOnlyInline, ServiceAdmin, actor_of, answer_of, count_column
from apps.audit.views.reviews import is_reviewed, review, row_by_row
from apps.clusters.drain_plans import plan_drain
from apps.clusters.services import maintenance
from apps.core.amounts import format_memory, format_milli
from apps.core.limits import MAX_NOTE_LENGTH
from apps.core.wording import counted, format_moment, listed
from apps.fleet.models import Device, Node, NodePool
from apps.fleet.services import nodes
from apps.health.admin import FENCE_WARNING, NOT_OUT_OF_SERVICE, FenceForm, StandingColumns
from apps.health.models import DeviceHealth, NodeWatch
from apps.health.services import fencing, watches
from apps.health.standing import standing_of
from apps.sessions.bookings.services import moves
from apps.sessions.models import Run
from apps.sessions.parking.services import self_tests
from apps.sessions.services import pools


class DeviceColumns:
    @admin.display(description="Usable", boolean=True)
    def usable(self, device: Device) -> bool:
        return device.is_usable

    def reserved(self, device: Device) -> str:
        memory, cores = device.reserved_memory_milli / 10, device.reserved_cores_milli / 10
        return f"{memory:g}% memory, {cores:g}% cores, {device.reserved_slots} of {device.slots} slots"

    def used_by_other_pods(self, device: Device) -> str | None:
        used = f"{format_memory(device.foreign_memory_mib)}, {device.foreign_cores_percent}% cores"
        return used if device.foreign_slots else None


class DeviceInline(DeviceColumns, ReadOnlyInline):
    model = Device
    fields = readonly_fields = ("uuid", "present", "usable", "reserved", "used_by_other_pods")
    verbose_name_plural = "cards"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Device]:
        return super().get_queryset(request).select_related("node", "offering")


class HealthInline(StandingColumns, ReadOnlyInline):
    model = DeviceHealth
    fields = readonly_fields = ("resource", "state", "explanation")
    verbose_name_plural = "health"

    def get_queryset(self, request: HttpRequest) -> QuerySet[DeviceHealth]:
        return DeviceHealth.objects.with_standing().order_by("kind", "card__index", "name")


class DrainForm(forms.Form):
    mode = forms.ChoiceField(choices=Node.DrainMode.choices)
    at = forms.DateTimeField(
        label="Deadline",
        required=False,
        widget=forms.DateTimeInput(attrs={"type": "datetime-local"}),
    )
    note = forms.CharField(required=False, max_length=MAX_NOTE_LENGTH, help_text="Shown to the owners.")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["at"].help_text = f"In {timezone.get_current_timezone_name()}. Empty is in one minute."


class PoolForm(forms.Form):
    pool = forms.ModelChoiceField(NodePool.objects.all(), required=False, empty_label="None (shared)")


class DeletionForm(forms.Form):
    confirm = forms.BooleanField(required=False, label="Even if people's files are only there")


@admin.register(Node)
class NodeAdmin(ReadOnlyAdmin[Node]):
    fields = (
        *("id", "name", "cluster", "standing", "pool", "sessions", "way_to_act"),
        *("cpus", "memory", "used_by_other_pods", "cuda_version"),
        *("parking", "resource_counts", "exporter", "last_refused_pod", "drain_at", "drain_mode", "drain_note"),
    )
    inlines = [HealthInline, DeviceInline]
    list_display = ["name", "cluster", "standing", "pool", "cards", "allocatable", "cpus", "memory", "drain_at"]
    list_filter = ["cluster", "pool", "online", "cordoned"]
    list_select_related = ["cluster", "pool"]
    search_fields = ["name", "=id"]
    ordering = ["name"]
    actions = ["cordon", "uncordon", "drain", "assign", "test_parking", "delete_offline"]

    cards = count_column("cards", "cards")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Node]:
        cards = Count("devices", filter=Q(devices__present=True))
        return Node.objects.visible_to(actor_of(request)).annotate(cards=cards)

    @admin.display(description="State")
    def standing(self, node: Node) -> str:
        if node.state == "ready" and node.drain_at:
            return "ready, to be drained"
        return f"{node.state} for a fault" if node.state == "cordoned" and node.cordoned_for_fault else node.state

    def sessions(self, node: Node) -> str:
        runs = node.runs.live().order_by("pk").values_list("session", "session__name", "session__owner__email")
        links = ((reverse("admin:gpu_sessions_session_change", args=[pk]), name, owner) for pk, name, owner in runs)
        return format_html_join(", ", '<a href="{}">{}</a> ({})', links) or "None"

    @admin.display(description="Actions")
    def way_to_act(self, node: Node) -> str:
        path = reverse("admin:fleet_node_changelist")
        return format_html('<a href="{}?id__exact={}">Cordon it, drain it or move it to a pool</a>', path, node.pk)

    @admin.display(description="Allocatable of capacity")
    def allocatable(self, node: Node) -> str | None:
        return node.resource_summary or None

    @admin.display(description="Resources")
    def resource_counts(self, node: Node) -> str:
        return render_to_string("admin/health/resources.html", {"node": node})

    @admin.display(description="AMD's exporter")
    def exporter(self, node: Node) -> str:
        watch = NodeWatch.objects.filter(node=node).exclude(exporter_problem="").first()
        return f"Unreachable. {watch.exporter_problem}" if watch else "-"

    def parking(self, node: Node) -> str:
        if not node.devices.filter(present=True).exists():
            return "-"
        tested = f" Tested at {format_moment(node.parking_tested_at)}." if node.parking_tested_at else ""
        return f"{node.parking_problem or 'On.'}{tested}"

    def last_refused_pod(self, node: Node) -> str:
        refused = Run.objects.filter(node=node).exclude(refusal="").exclude(stopped_at=None)
        run = refused.order_by("-stopped_at").first()
        return f"{format_moment(run.stopped_at)}: {run.refusal}" if run and run.stopped_at else "-"

    @admin.display(description="CPUs", ordering="cpu_millis")
    def cpus(self, node: Node) -> str:
        return format_milli(node.cpu_millis)

    @admin.display(ordering="memory_mib")
    def memory(self, node: Node) -> str:
        return format_memory(node.memory_mib)

    def used_by_other_pods(self, node: Node) -> str:
        return f"{format_milli(node.foreign_cpu_millis)} CPUs, {format_memory(node.foreign_memory_mib)}"

    @admin.action(description="Cordon")
    def cordon(self, request: HttpRequest, rows: QuerySet[Node]) -> None:
        self.for_each(request, rows, nodes.cordon, "Cordoned", unchanged="Already cordoned.")

    @admin.action(description="Uncordon, and call off any drain")
    def uncordon(self, request: HttpRequest, rows: QuerySet[Node]) -> None:
        by_outcome: defaultdict[str, list[Node]] = defaultdict(list)
        for node in rows:
            call_off = "Uncordoned and called off the drain of" if node.cordoned else "Called off the drain of"
            by_outcome[call_off if node.drain_at and node.drain_at > timezone.now() else "Uncordoned"].append(node)
        for done, alike in by_outcome.items():
            self.for_each(request, alike, nodes.uncordon, done, unchanged="Neither cordoned nor draining.")

    @admin.action(description="Drain")
    def drain(self, request: HttpRequest, rows: QuerySet[Node]) -> HttpResponse | None:
        form, warning = DrainForm(answer_of(request)), "Owners are told now. Their sessions stop at the deadline."
        if hit := moves.hit_by_drain([node.pk for node in rows], timezone.now()):
            warning += (
                f" They have {counted(len(hit), 'booking')}. Those that end after the deadline move if they can, and "
                f"are otherwise refunded: {listed([f'“{each}” of {each.owner} ({each.slot})' for each in hit])}."
            )
        if form.is_valid() and not is_reviewed(request):
            plans = row_by_row(rows, partial(plan_drain, mode=form.cleaned_data["mode"], at=form.cleaned_data["at"]))
            if page := review(self, request, plans, button="Drain"):
                return page
        return self.confirm(request, rows, maintenance.drain, warning=warning, done="Draining", form=form)

    @admin.action(description="Move to a pool")
    def assign(self, request: HttpRequest, rows: QuerySet[Node]) -> HttpResponse | None:
        form, warning = PoolForm(answer_of(request)), "If that shuts anybody out, the next page says whom."
        if form.is_valid() and not is_reviewed(request):
            plan = pools.plan_assignment(rows, form.cleaned_data["pool"])
            if page := review(self, request, [("", plan.consequences)], button="Move to the pool"):
                return page
        return self.confirm(request, rows, pools.assign, warning=warning, done="Moved", form=form)

    @admin.action(description="Test parking again")
    def test_parking(self, request: HttpRequest, rows: QuerySet[Node]) -> None:
        self.for_each(request, rows, self_tests.ask_for_test, "Testing", unchanged="There is no result to replace yet.")

    @admin.action(description="Delete (offline nodes only)")
    def delete_offline(self, request: HttpRequest, rows: QuerySet[Node]) -> HttpResponse | None:
        form = DeletionForm(answer_of(request))
        warning = "This is your word that they are powered off. Their runs end, and their workspaces are unlocked."
        return self.confirm(request, rows, maintenance.delete_node, warning=warning, done="Deleted", form=form)


@admin.register(Device)
class DeviceAdmin(DeviceColumns, ReadOnlyAdmin[Device]):
    list_display = ["uuid", "offering", "node", "index", "usable", "fence_reason", "reserved", "used_by_other_pods"]
    list_filter = ["node__cluster", "offering", "present", "healthy", "fenced"]
    search_fields = ["uuid", "node__name"]
    readonly_fields = ["health_link"]
    actions = ["fence", "return_to_service"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Device]:
        return super().get_queryset(request).filter(node__deleted=False)

    @admin.display(description="Health")
    def health_link(self, card: Device) -> str:
        device = watches.of_card(card)
        path, standing = reverse("admin:health_devicehealth_change", args=[device.pk]), standing_of(device)
        return format_html('{}. {} <a href="{}">History</a>', standing.state.label, standing.explanation, path)

    @admin.action(description="Fence")
    def fence(self, request: HttpRequest, rows: QuerySet[Device]) -> HttpResponse | None:
        def fence(card: Device, **options: Any) -> None:
            fencing.fence(watches.of_card(card), **options)

        form = FenceForm(answer_of(request))
        return self.confirm(request, rows, fence, warning=FENCE_WARNING, done="Fenced", form=form)

    @admin.action(description="Return to service")
    def return_to_service(self, request: HttpRequest, rows: QuerySet[Device]) -> None:
        def give_back(card: Device, *, actor: User) -> None:
            fencing.return_to_service(watches.of_card(card), actor=actor)

        self.for_each(request, rows, give_back, "Returned", unchanged=NOT_OUT_OF_SERVICE)


@admin.register(NodePool)
class NodePoolAdmin(ServiceAdmin[NodePool]):
    autocomplete_fields = ["group", "organization"]
    list_display = ["name", "group", "organization", "node_count"]
    list_select_related = ["group", "organization"]
    search_fields = ["name"]
    ordering = ["name"]

    node_count = count_column("node_count", "nodes")

    def get_queryset(self, request: HttpRequest) -> QuerySet[NodePool]:
        return super().get_queryset(request).annotate(node_count=Count("nodes"))

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.method == "POST" and not is_reviewed(request) and (pool := self.get_object(request, object_id)):
            form = self.get_form(request, pool, change=True)(request.POST, instance=pool)
            if form.is_valid():
                plan = pools.plan_dedication(pool, form.instance.tenant_id)
                if page := review(self, request, [("", plan.consequences)], button="Save the pool"):
                    return page
        return super().change_view(request, object_id, *args, **kwargs)

    def update_row(self, row: NodePool, changes: Fields, form: Fields, actor: User) -> None:
        pools.change(row, changes, actor=actor)
