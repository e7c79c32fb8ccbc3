from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.accounts.models import Group
from apps.clusters.services.deregistration import Remains
from apps.core.api.serializers import FixedPoint, ModelSerializer, Strict, VisibleRelation
from apps.core.limits import MAX_NOTE_LENGTH
from apps.fleet.models import Cluster, Device, Node, NodePool
from apps.fleet.services.revocation import Fate
from apps.runtimes.protocol import Verdict
from apps.sessions.bookings.models import Booking
from apps.sessions.bookings.services import moves


class CheckSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    verdict = serializers.ChoiceField(list(Verdict))
    message = serializers.CharField()


class PrometheusCredentialsSerializer(Strict):
    token = serializers.CharField(required=False, help_text="A bearer token. Or else a username and a password.")
    username = serializers.CharField(required=False)
    password = serializers.CharField(required=False, trim_whitespace=False)
    ca = serializers.CharField(required=False, help_text="PEM certificates to trust, in place of the system's.")
    headers = serializers.DictField(child=serializers.CharField(), required=False)


class ClusterSummarySerializer(ModelSerializer[Cluster]):
    class Meta:
        model = Cluster
        fields = ["id", "name", "kind", "simulated", "is_connected"]


class ClusterSerializer(ClusterSummarySerializer):
    kubeconfig = serializers.CharField(write_only=True, trim_whitespace=False)
    kubeconfig_context = serializers.CharField(
        write_only=True, required=False, max_length=253, help_text="If not the current one."
    )
    api_server = serializers.CharField(required=False, max_length=500, help_text="If not the kubeconfig's.")
    ingress_annotations = serializers.DictField(child=serializers.CharField(allow_blank=True), required=False)
    prometheus_credentials = PrometheusCredentialsSerializer(
        write_only=True, required=False, help_text="Replaces all that are stored. An empty object forgets them."
    )
    has_prometheus_credentials = serializers.BooleanField(read_only=True)
    has_own_gateway = serializers.BooleanField(read_only=True, help_text="Or else gShare's own serves its sessions.")
    metric_checks = CheckSerializer(many=True, read_only=True)
    state = serializers.CharField(read_only=True, help_text='"connected", or what is wrong.')
    last_report = serializers.CharField(read_only=True, help_text="How long ago `reported_at` is, in a sentence.")
    warnings = serializers.ListField(child=serializers.CharField(), read_only=True)
    checks = CheckSerializer(many=True, read_only=True)
    nodes = serializers.IntegerField(source="node_count", read_only=True)
    gpus = serializers.IntegerField(source="gpu_count", read_only=True)
    running = serializers.IntegerField(source="running_count", read_only=True)

    class Meta(ClusterSummarySerializer.Meta):
        fields = [
            *ClusterSummarySerializer.Meta.fields,
            *("kubeconfig", "kubeconfig_context", "api_server", *Cluster.SETTINGS),
            *("prometheus_credentials", "has_prometheus_credentials"),
            *("metric_source", "metric_checks", "metrics_checked_at"),
            *(
                "state",
                "warnings",
                "checks",
                "probed_at",
                "reported_at",
                "last_report",
                "last_error",
                "operator_seen_at",
            ),
            *("has_own_gateway", "gateway_seen_at"),
            *("nodes", "gpus", "running"),
        ]
        # The service checks uniqueness, so that a repeat with the same Idempotency-Key gets its answer.
        extra_kwargs: dict[str, dict[str, object]] = {"name": {"validators": []}}


class OperatorTokenSerializer(serializers.Serializer[Any]):
    token = serializers.CharField(help_text="Shown only this once.")


class DeviceSerializer(ModelSerializer[Device]):
    gpu_model = serializers.CharField(source="offering.gpu_model")
    simulated = serializers.BooleanField(source="offering.simulated")
    reserved_memory_share = FixedPoint(source="reserved_memory_milli", places=3, read_only=True)
    reserved_core_share = FixedPoint(source="reserved_cores_milli", places=3, read_only=True)

    class Meta:
        model = Device
        fields = [
            *("id", "uuid", "index", "offering", "gpu_model", "simulated", "memory_mib", "present", "healthy"),
            *("withheld", "fenced", "fence_reason"),
            *("slots", "reserved_slots", "reserved_memory_share", "reserved_core_share"),
            *("foreign_slots", "foreign_memory_mib", "foreign_cores_percent"),
        ]


class ResourceCountsSerializer(serializers.Serializer[Any]):
    capacity = serializers.IntegerField()
    allocatable = serializers.IntegerField(help_text="Those that the kubelet holds to be healthy.")
    foreign = serializers.IntegerField(help_text="What pods that are not gShare's request.")


class NodeSerializer(ModelSerializer[Node]):
    pool = VisibleRelation(queryset=NodePool.objects.all(), alias="name", allow_null=True)
    state = serializers.CharField(read_only=True, help_text="ready, cordoned, draining, tainted or offline")
    cpus = FixedPoint(source="cpu_millis", places=3, read_only=True)
    foreign_cpus = FixedPoint(source="foreign_cpu_millis", places=3, read_only=True)
    devices = DeviceSerializer(many=True, read_only=True)
    resources = serializers.DictField(child=ResourceCountsSerializer(), read_only=True, help_text="Extended ones.")
    parking_problem = serializers.CharField(read_only=True, help_text="Empty if sessions can be parked on it.")
    exporter_problem = serializers.CharField(
        source="watch.exporter_problem", read_only=True, allow_null=True, help_text="Why AMD's does not answer."
    )

    class Meta:
        model = Node
        read_only_fields = [
            *("id", "cluster", "name", "present", "ready", "schedulable", "cordoned", "memory_mib"),
            *("foreign_memory_mib", "cuda_version", "drain_at", "drain_mode", "drain_note", "cordoned_for_fault"),
        ]
        fields = [
            *read_only_fields,
            "pool",
            "state",
            "cpus",
            "foreign_cpus",
            "devices",
            "resources",
            "exporter_problem",
            "parking_problem",
        ]


class HitBookingSerializer(ModelSerializer[Booking]):
    class Meta:
        model = Booking
        fields = read_only_fields = ("id", "name", "owner", "group", "starts_at", "ends_at")


class DrainedNodeSerializer(NodeSerializer):
    bookings = serializers.SerializerMethodField(help_text="They move if they can, and are otherwise refunded.")

    class Meta(NodeSerializer.Meta):
        fields = [*NodeSerializer.Meta.fields, "bookings"]

    @extend_schema_field(HitBookingSerializer(many=True))
    def get_bookings(self, node: Node) -> Any:
        return HitBookingSerializer(moves.hit_by_drain_of(node), many=True).data


class DeregistrationSerializer(serializers.Serializer[None]):
    erase_workspaces = serializers.BooleanField(
        default=False, help_text="Of terminated sessions that could still be restored. Their owners are told."
    )
    erase_volumes = serializers.BooleanField(
        default=False, help_text="Deleted ones that could still be restored. Their owners are told."
    )
    report = serializers.BooleanField(default=False, help_text="Answer 200 with what remains in the cluster.")


class RemainsSerializer(serializers.Serializer[Remains]):
    credential = serializers.ChoiceField(choices=list(map(str, Fate)))
    remains = serializers.ListField(child=serializers.CharField(), source="lines")


class DrainSerializer(Strict):
    mode = serializers.ChoiceField(Node.DrainMode.choices, default=Node.DrainMode.MOVE)
    at = serializers.DateTimeField(required=False, allow_null=True, help_text="Left out, in one minute.")
    note = serializers.CharField(max_length=MAX_NOTE_LENGTH, allow_blank=True, default="", help_text="For the owners.")


class ConfirmationSerializer(serializers.Serializer[Any]):
    confirm = serializers.BooleanField(default=False, help_text="Delete it although workspaces live there.")


class NodePoolSerializer(ModelSerializer[NodePool]):
    class Meta:
        model = NodePool
        fields = ["id", "name", "group", "organization", "passed_to"]


class PassOnSerializer(Strict):
    group = VisibleRelation(queryset=Group.objects.all(), allow_null=True, help_text="Null is all its groups.")
    confirm = serializers.BooleanField(default=False, help_text="Although other groups are shut out of something.")
