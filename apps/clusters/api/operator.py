"""What a cluster's operator calls. `workers.operator.control_plane` is the other end."""

from datetime import datetime
from typing import Any

from django.db.models import Model
from django.utils import timezone
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from apps.catalog.models import Offering
from apps.clusters.services import cluster_reports
from apps.core.api.serializers import Strict
from apps.core.ids import ID_PATTERN
from apps.fleet.api.internal import Moment, OperatorView
from apps.fleet.models import MAX_RESOURCE_NAME_LENGTH, Cluster, Device, Node
from apps.fleet.services import operators
from apps.runtimes.protocol import DeviceReport, LabelledDevice, NodeReport, Report, ResourceReport

MAX_NODES = 2000
MAX_CARDS_PER_NODE = 64
MAX_RESOURCES_PER_NODE = 256
MAX_LABELLED_DEVICES_PER_NODE = 512
MAX_HINTS = 500

# What PostgreSQL's columns hold. SQLite's would take more.
_MAX_INTEGER, _MAX_SMALL_INTEGER = 2**31 - 1, 2**15 - 1
_MAX_QUANTITY = 2**63 - 1  # Some extended resources count bytes.


def _text(model: type[Model], column: str, *, allow_blank: bool = False) -> serializers.CharField:
    field: Any = model._meta.get_field(column)
    return serializers.CharField(max_length=field.max_length, allow_blank=allow_blank)


def _count(maximum: int = _MAX_INTEGER) -> serializers.IntegerField:
    return serializers.IntegerField(min_value=0, max_value=maximum)


class PastMoment(Moment):
    """A time in the future becomes now, or a fast clock would make every true report look out of date."""

    def enforce_timezone(self, value: datetime) -> datetime:
        return min(super().enforce_timezone(value), timezone.now())


class DeviceReportSerializer(Strict):
    uuid = _text(Device, "uuid")
    index = _count(_MAX_SMALL_INTEGER)
    model = _text(Offering, "gpu_model")
    memory_mib = _count()
    slots = _count()
    healthy = serializers.BooleanField()
    simulated = serializers.BooleanField()
    foreign_memory_mib = _count()
    foreign_cores_percent = _count()
    foreign_slots = _count()
    withheld = serializers.ChoiceField(Device.Excuse.choices, allow_blank=True)

    def validate(self, attrs: dict[str, Any]) -> DeviceReport:
        return DeviceReport(**attrs)


class ResourceReportSerializer(Strict):
    name = serializers.CharField(max_length=MAX_RESOURCE_NAME_LENGTH)
    capacity = _count(_MAX_QUANTITY)
    allocatable = _count(_MAX_QUANTITY)
    foreign = _count(_MAX_QUANTITY)

    def validate(self, attrs: dict[str, Any]) -> ResourceReport:
        return ResourceReport(**attrs)


class LabelledDeviceSerializer(Strict):
    kind = serializers.ChoiceField(["gpu", "nic"])
    id = serializers.CharField(max_length=63)
    healthy = serializers.BooleanField()

    def validate(self, attrs: dict[str, Any]) -> LabelledDevice:
        return LabelledDevice(**attrs)


class NodeReportSerializer(Strict):
    name = _text(Node, "name")
    cpu_millis = _count()
    memory_mib = _count()
    devices = serializers.ListField(child=DeviceReportSerializer(), max_length=MAX_CARDS_PER_NODE)
    ready = serializers.BooleanField()
    schedulable = serializers.BooleanField()
    cordoned = serializers.BooleanField(allow_null=True)
    heartbeat_at = PastMoment(allow_null=True)
    cuda_version = _text(Node, "cuda_version", allow_blank=True)
    foreign_cpu_millis = _count()
    foreign_memory_mib = _count()
    resources = serializers.ListField(child=ResourceReportSerializer(), max_length=MAX_RESOURCES_PER_NODE)
    labelled_devices = serializers.ListField(child=LabelledDeviceSerializer(), max_length=MAX_LABELLED_DEVICES_PER_NODE)
    boot_id = _text(Node, "boot_id", allow_blank=True)

    def validate(self, attrs: dict[str, Any]) -> NodeReport:
        return NodeReport(**attrs | {name: tuple(attrs[name]) for name in ("devices", "resources", "labelled_devices")})


class ReportSerializer(Strict):
    cluster_uid = _text(Cluster, "uid")
    observed_at = PastMoment()
    nodes = serializers.ListSerializer[NodeReport](child=NodeReportSerializer(), max_length=MAX_NODES)

    def validate_nodes(self, nodes: list[NodeReport]) -> tuple[NodeReport, ...]:
        if len({node.name for node in nodes}) < len(nodes):
            raise serializers.ValidationError("Two nodes have the same name.")
        return tuple(nodes)


class HintsSerializer(Strict):
    run_ids = serializers.ListField(child=serializers.RegexField(f"^{ID_PATTERN}$"), max_length=MAX_HINTS)


class SettingsView(OperatorView):
    def get(self, request: Request, cluster_id: str) -> Response:
        return Response({"node_selector": self.cluster.node_selector})


class ReportView(OperatorView):
    def post(self, request: Request, cluster_id: str) -> Response:
        fields = self.parse(ReportSerializer)
        operators.check_location(self.cluster, fields.pop("cluster_uid"))
        cluster_reports.take_in(self.cluster, Report(**fields), from_operator=True)
        operators.note_seen(self.cluster)
        return Response(status=status.HTTP_204_NO_CONTENT)


class HintsView(OperatorView):
    def post(self, request: Request, cluster_id: str) -> Response:
        cluster_reports.take_hints(self.cluster, self.parse(HintsSerializer)["run_ids"])
        operators.note_seen(self.cluster)
        return Response(status=status.HTTP_204_NO_CONTENT)
