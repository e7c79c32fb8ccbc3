from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.core.api.serializers import ModelSerializer, Strict
from apps.core.limits import MAX_NOTE_LENGTH
from apps.health.models import DeviceHealth, Fault, HealthEvent, Source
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
