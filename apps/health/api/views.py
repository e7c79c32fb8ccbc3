from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import ReadViewSet, idempotent
from apps.core.api.serializers import ModelSerializer, Strict
from apps.core.limits import MAX_NOTE_LENGTH
from apps.health.models import DeviceHealth, Fault, HealthEvent, Source
from apps.health.services import fencing
from apps.health.standing import State, standing_of


class FaultSerializer(ModelSerializer[Fault]):
    sources = serializers.ListField(child=serializers.ChoiceField(Source.choices))

    class Meta:
        model = Fault
        fields = ["id", "device", "opened_at", "failed_at", "reason", "xid", "sources", "hold", "note"]
        fields += ["healthy_since", "closed_at", "outcome"]


class DeviceHealthSerializer(ModelSerializer[DeviceHealth]):
    status = serializers.SerializerMethodField()
    explanation = serializers.SerializerMethodField()
    fault = FaultSerializer(allow_null=True, help_text="What keeps it out of service.")

    class Meta:
        model = DeviceHealth
        fields = ["id", "node", "kind", "name", "resource", "status", "explanation", "fault", "reported_at"]
        fields += ["temperature_celsius", "corrected_ecc_errors", "uncorrected_ecc_errors"]

    @extend_schema_field(serializers.ChoiceField(State.choices))
    def get_status(self, device: DeviceHealth) -> Any:
        return standing_of(device).state.value

    def get_explanation(self, device: DeviceHealth) -> str:
        return standing_of(device).explanation


class HealthEventSerializer(ModelSerializer[HealthEvent]):
    class Meta:
        model = HealthEvent
        fields = ["id", "at", "last_at", "count", "source", "xid", "message"]


class FenceSerializer(Strict):
    note = serializers.CharField(max_length=MAX_NOTE_LENGTH, allow_blank=True, default="", help_text="For admins.")


class DeviceViewSet(ReadViewSet[DeviceHealth]):
    """The health of GPUs and NICs. A card has the id that its node shows. Empty for all but super_admins."""

    queryset = DeviceHealth.objects.with_standing()
    serializer_class = DeviceHealthSerializer
    filterset_fields = ["node", "kind", "resource"]

    @extend_schema(responses=HealthEventSerializer(many=True))
    @action(detail=True, filter_backends=[])
    def history(self, request: Request, pk: str) -> Response:
        """Newest first."""
        return self.show_page(self.get_object().history.all(), HealthEventSerializer)

    @extend_schema(request=FenceSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def fence(self, request: Request, pk: str) -> Response:
        """Start nothing new on it until an admin returns it."""
        device = self.get_object_to_change()
        fencing.fence(device, **self.parse(FenceSerializer), actor=self.caller)
        return self.show(device)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="return")
    @idempotent
    def return_to_service(self, request: Request, pk: str) -> Response:
        """End its fence, and a cordon that gShare made for it."""
        fencing.return_to_service(device := self.get_object_to_change(), actor=self.caller)
        return self.show(device)


class FaultViewSet(ReadViewSet[Fault]):
    """Every spell out of service, newest first. `outcome` is empty while it lasts. Empty for all but super_admins."""

    queryset: QuerySet[Fault] = Fault.objects.all()
    serializer_class = FaultSerializer
    filterset_fields = {"device": ["exact"], "closed_at": ["isnull"]}
