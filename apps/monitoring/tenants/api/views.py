from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import Group
from apps.audit.api.base import Fields, ManageViewSet, ReadViewSet, idempotent
from apps.core.api.serializers import ModelSerializer, Strict, VisibleRelation
from apps.core.limits import MAX_NAME_LENGTH, MAX_TOKEN_DAYS
from apps.fleet.models import Cluster
from apps.metrics.models import Backend
from apps.monitoring.tenants.models import MetricsToken, NamespaceBinding
from apps.monitoring.tenants.services import bindings, tokens


class NamespaceBindingSerializer(ModelSerializer[NamespaceBinding]):
    cluster = VisibleRelation(queryset=Cluster.objects.all(), alias="name")

    class Meta:
        model = NamespaceBinding
        fields = ["id", "group", "cluster", "namespace", "history_from", "state", "created_at", "ended_at"]


class NamespaceBindingViewSet(ManageViewSet[NamespaceBinding]):
    """Gives a group the metrics of a namespace that gShare did not make. DELETE ends it, and keeps its record."""

    queryset = NamespaceBinding.objects.all()
    serializer_class = NamespaceBindingSerializer
    filterset_fields = ["group", "cluster", "namespace"]

    def create_row(self, fields: Fields) -> NamespaceBinding:
        return bindings.bind(NamespaceBinding(**fields), actor=self.caller)

    def update_row(self, row: NamespaceBinding, changes: Fields) -> None:
        bindings.change(row, changes, actor=self.caller)

    def delete_row(self, row: NamespaceBinding) -> None:
        bindings.unbind(row, actor=self.caller)


class MetricsTokenSerializer(ModelSerializer[MetricsToken]):
    class Meta:
        model = MetricsToken
        fields = [
            "id",
            "group",
            "name",
            "state",
            "created_by",
            "created_at",
            "expires_at",
            "last_used_at",
            "revoked_at",
        ]


class IssuedMetricsTokenSerializer(MetricsTokenSerializer):
    token = serializers.CharField(read_only=True, help_text="Shown only this once.")

    class Meta(MetricsTokenSerializer.Meta):
        fields = [*MetricsTokenSerializer.Meta.fields, "token"]


class NewMetricsTokenSerializer(Strict):
    group = VisibleRelation(queryset=Group.objects.all())
    name = serializers.CharField(max_length=MAX_NAME_LENGTH)
    days = serializers.IntegerField(min_value=1, max_value=MAX_TOKEN_DAYS, default=tokens.DEFAULT_DAYS)


class MetricsTokenViewSet(ReadViewSet[MetricsToken]):
    """Tokens that read one group's metrics under /prometheus/, and open nothing else. For the group's admins."""

    queryset = MetricsToken.objects.all()
    serializer_class = MetricsTokenSerializer
    filterset_fields = ["group"]

    @extend_schema(request=NewMetricsTokenSerializer, responses={201: IssuedMetricsTokenSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        token, secret = tokens.issue(**self.parse(NewMetricsTokenSerializer), actor=self.caller)
        return Response({**MetricsTokenSerializer(token).data, "token": secret}, status=status.HTTP_201_CREATED)

    def destroy(self, request: Request, pk: str) -> Response:
        """Revoke the token."""
        tokens.revoke(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)


class BackendSerializer(ModelSerializer[Backend]):
    is_healthy = serializers.BooleanField(read_only=True)

    class Meta:
        model = Backend
        fields = ["id", "cluster", "name", "address", "source", "shard", "is_healthy", "problem", "checked_at"]
        ref_name = "MetricBackend"


class BackendViewSet(ReadViewSet[Backend]):
    """Each cluster's Prometheus replicas, as the latest check found them. For super_admins."""

    queryset = Backend.objects.all()
    serializer_class = BackendSerializer
    filterset_fields = ["cluster"]
