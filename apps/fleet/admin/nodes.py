from django import forms
from django.contrib import admin
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse

from apps.core.admin import ReadOnlyAdmin, ReadOnlyInline, ServiceAdmin, actor_of, answer_of, count_column
from apps.core.amounts import format_memory, format_milli
from apps.core.limits import MAX_NOTE_LENGTH
from apps.fleet.models import Device, Node, NodePool
from apps.fleet.services import nodes
from apps.sessions.services import maintenance


class DeviceColumns:
    def reserved(self, device: Device) -> str:
        memory, cores = device.reserved_memory_milli / 10, device.reserved_cores_milli / 10
        return f"{memory:g}% memory, {cores:g}% cores, {device.reserved_slots} of {device.slots} slots"

    def used_by_other_pods(self, device: Device) -> str | None:
        used = f"{format_memory(device.foreign_memory_mib)}, {device.foreign_cores_percent}% cores"
        return used if device.foreign_slots else None


class DeviceInline(DeviceColumns, ReadOnlyInline):
    model = Device
    fields = readonly_fields = ("uuid", "present", "healthy", "reserved", "used_by_other_pods")


class DrainForm(forms.Form):
    mode = forms.ChoiceField(choices=Node.DrainMode.choices)
    at = forms.DateTimeField(
        label="Deadline",
        required=False,
        widget=forms.DateTimeInput(attrs={"type": "datetime-local"}),
        help_text="In gShare's time zone. Empty is in one minute.",
    )
    note = forms.CharField(required=False, max_length=MAX_NOTE_LENGTH, help_text="Shown to the owners.")


class PoolForm(forms.Form):
    pool = forms.ModelChoiceField(NodePool.objects.all(), required=False, empty_label="None (shared)")


class DeletionForm(forms.Form):
    confirm = forms.BooleanField(required=False, label="Even if people's files are only there")


@admin.register(Node)
class NodeAdmin(ReadOnlyAdmin[Node]):
    fields = (
        *("id", "name", "cluster", "state", "pool", "cpus", "memory", "used_by_other_pods", "cuda_version"),
        *("drain_at", "drain_mode", "drain_note"),
    )
    inlines = [DeviceInline]
    list_display = ["name", "cluster", "state", "pool", "cards", "cpus", "memory", "drain_at"]
    list_filter = ["cluster", "pool", "online", "cordoned"]
    list_select_related = ["cluster", "pool"]
    search_fields = ["name", "=id"]
    ordering = ["name"]
    actions = ["cordon", "uncordon", "drain", "assign", "delete_offline"]

    cards = count_column("cards", "cards")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Node]:
        cards = Count("devices", filter=Q(devices__present=True))
        return Node.objects.visible_to(actor_of(request)).annotate(cards=cards)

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
        self.for_each(request, rows, nodes.cordon, "Cordoned")

    @admin.action(description="Uncordon, and call off any drain")
    def uncordon(self, request: HttpRequest, rows: QuerySet[Node]) -> None:
        self.for_each(request, rows, nodes.uncordon, "Uncordoned")

    @admin.action(description="Drain")
    def drain(self, request: HttpRequest, rows: QuerySet[Node]) -> HttpResponse | None:
        form, warning = DrainForm(answer_of(request)), "Owners are told now. Their sessions stop at the deadline."
        return self.confirm(request, rows, maintenance.drain, warning=warning, done="Draining", form=form)

    @admin.action(description="Move to a pool")
    def assign(self, request: HttpRequest, rows: QuerySet[Node]) -> HttpResponse | None:
        form, warning = PoolForm(answer_of(request)), "Sessions that run there now go on."
        return self.confirm(request, rows, nodes.assign, warning=warning, done="Moved", form=form)

    @admin.action(description="Delete (offline nodes only)")
    def delete_offline(self, request: HttpRequest, rows: QuerySet[Node]) -> HttpResponse | None:
        form = DeletionForm(answer_of(request))
        warning = "This is your word that they are powered off. Their runs end, and their workspaces are unlocked."
        return self.confirm(request, rows, maintenance.delete_node, warning=warning, done="Deleted", form=form)


@admin.register(Device)
class DeviceAdmin(DeviceColumns, ReadOnlyAdmin[Device]):
    list_display = ["uuid", "offering", "node", "index", "present", "healthy", "reserved", "used_by_other_pods"]
    list_filter = ["node__cluster", "offering", "present", "healthy"]
    search_fields = ["uuid", "node__name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Device]:
        return super().get_queryset(request).filter(node__deleted=False)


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
