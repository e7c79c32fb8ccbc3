from http import HTTPStatus
from typing import Any

from django.db import transaction
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import Group
from apps.audit.api.base import Fields, ManageViewSet, ReadViewSet, idempotent
from apps.core.api.serializers import ModelSerializer, Strict, VisibleRelation
from apps.core.errors import Refusal
from apps.fleet.models import Cluster
from apps.metrics.errors import QueryError
from apps.monitoring.delivery import documents, tenancy
from apps.monitoring.delivery.models import MAX_EXTRA_SERIES, AllowedHost, Cursor, MetricAccess, State
from apps.monitoring.delivery.services import accesses
from apps.monitoring.tenants.series import DEFAULT_GPU_SET


class NamesUnavailable(Refusal):
    code = "prometheus_unavailable"
    status = HTTPStatus.SERVICE_UNAVAILABLE


class ReplicaSerializer(ModelSerializer[Cursor]):
    class Meta:
        model = Cursor
        fields = ["replica", "delivered_until", "series_count", "error", "retry_at"]


class UnmatchedSerializer(serializers.Serializer[Any]):
    pattern = serializers.CharField()
    nearest = serializers.ListField(child=serializers.CharField())


class MetricAccessSerializer(ModelSerializer[MetricAccess]):
    state = serializers.ChoiceField(State.choices)
    is_resource = serializers.BooleanField(help_text="If so, it is changed and deleted with kubectl.")
    series_delivered = serializers.IntegerField()
    last_error = serializers.CharField()
    matched = serializers.ListField(child=serializers.CharField())
    unmatched = UnmatchedSerializer(many=True)
    replicas = ReplicaSerializer(many=True)

    class Meta:
        model = MetricAccess
        fields = [
            *("id", "name", "group", "cluster", "namespace", "is_resource", "spec", "revision"),
            *("isolation_lifted", "extra_series", "state", "collected_until", "series_count", "series_delivered"),
            *("last_error", "last_gap", "matched", "unmatched", "replicas", "created_at"),
        ]


class _SpecSerializer(Strict):
    name = serializers.CharField(max_length=253, required=False)
    spec = serializers.DictField(required=False, help_text="A MetricAccess resource's spec.")
    yaml = serializers.CharField(required=False, trim_whitespace=False, help_text="Or the spec or resource as YAML.")

    def validate(self, attrs: Fields) -> Fields:
        if "yaml" in attrs:
            if "spec" in attrs:
                raise serializers.ValidationError("Give spec or yaml, not both.")
            name, attrs["spec"] = documents.read(attrs.pop("yaml"))
            return ({"name": name} if name else {}) | attrs
        return attrs


class _PlaceSerializer(Strict):
    group = VisibleRelation(queryset=Group.objects.all())
    cluster = VisibleRelation(
        queryset=Cluster.objects.all(), alias="name", default=None, help_text="Needed if several have a Prometheus."
    )


class NewMetricAccessSerializer(_PlaceSerializer, _SpecSerializer):
    def validate(self, attrs: Fields) -> Fields:
        attrs = super().validate(attrs)
        if missing := {name: ["This field is required."] for name in ("name", "spec") if name not in attrs}:
            raise serializers.ValidationError(missing)
        return attrs


class MetricAccessChangeSerializer(_SpecSerializer):
    isolation_lifted = serializers.BooleanField(help_text="For super_admins.")
    extra_series = serializers.IntegerField(min_value=0, max_value=MAX_EXTRA_SERIES, help_text="For super_admins.")
    revision = serializers.IntegerField(help_text="Lift isolation only if the spec is still at this revision.")


class MetricNamesSerializer(serializers.Serializer[Any]):
    names = serializers.ListField(child=serializers.CharField())
    default_gpu_set = serializers.ListField(child=serializers.CharField())


class MetricAccessViewSet(ReadViewSet[MetricAccess]):
    """Deliveries of a group's metrics. Its admins make and change them."""

    queryset = MetricAccess.objects.prefetch_related("cursors")
    serializer_class = MetricAccessSerializer
    filterset_fields = ["group", "cluster"]

    @extend_schema(request=NewMetricAccessSerializer)
    @idempotent
    def create(self, request: Request) -> Response:
        fields = self.parse(NewMetricAccessSerializer)
        access = accesses.create(
            fields["group"], fields["cluster"], name=fields["name"], document=fields["spec"], actor=self.caller
        )
        return self.show(access, status.HTTP_201_CREATED)

    @extend_schema(request=MetricAccessChangeSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """A spec replaces the old one whole."""
        accesses.require_manager(self.caller, (access := self.get_object()).group)
        fields = self.parse(MetricAccessChangeSerializer, access)
        with transaction.atomic():
            if fields.keys() & {"name", "spec"}:
                name, document = fields.get("name", access.name), fields.get("spec", access.spec)
                accesses.change(access, name=name, document=document, actor=self.caller)
            if grants := {name: fields[name] for name in accesses.GRANTS if name in fields}:
                accesses.grant(access, grants, revision=fields.get("revision"), actor=self.caller)
        return self.show(access)

    def destroy(self, request: Request, pk: str) -> Response:
        accesses.delete(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(parameters=[_PlaceSerializer], responses=MetricNamesSerializer)
    @action(detail=False, filter_backends=[], pagination_class=None)
    def names(self, request: Request) -> Response:
        """The metrics that a group has now."""
        place = _PlaceSerializer(data=request.query_params.dict(), context=self.get_serializer_context())
        place.is_valid(raise_exception=True)
        cluster = tenancy.choose_cluster(self.caller, place.validated_data["cluster"])
        try:
            names = tenancy.source_of_group(place.validated_data["group"], cluster).names()
        except QueryError as error:
            raise NamesUnavailable(str(error)) from None
        return Response({"names": names, "default_gpu_set": DEFAULT_GPU_SET})


class AllowedHostSerializer(ModelSerializer[AllowedHost]):
    class Meta:
        model = AllowedHost
        fields = ["id", "origin", "group", "note", "created_at"]


class AllowedHostViewSet(ManageViewSet[AllowedHost]):
    """Where teams may deliver metrics, besides Services of their own."""

    queryset = AllowedHost.objects.all()
    serializer_class = AllowedHostSerializer
    filterset_fields = ["group"]
