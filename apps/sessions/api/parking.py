from rest_framework import serializers

from apps.core.api.serializers import Credits
from apps.sessions.models.runs import Stretch
from apps.sessions.parking.outlook import ParkingOutlook
from apps.sessions.states import ParkCause


class ParkingSerializer(serializers.Serializer[ParkingOutlook]):
    obstacle = serializers.CharField(help_text="Why it cannot be parked. Empty if it can, or is.")
    last_refusal = serializers.CharField(help_text="Why its last park was called off. Another may succeed.")
    parked_for = serializers.ChoiceField(ParkCause.choices, source="cause", allow_null=True)
    parked_at = serializers.DateTimeField(allow_null=True)
    host_memory_mib = serializers.IntegerField(help_text="Reserved for what was on its cards.")
    hourly_rate = Credits(source="hourly_micros", read_only=True, help_text="While it is parked: its preset's.")
    pause_at = serializers.DateTimeField(allow_null=True, help_text="If it stays parked.")
    cards_by = serializers.DateTimeField(
        source="comeback.cards_by",
        allow_null=True,
        help_text="If resumed now. Null if nothing bounds the wait.",
    )
    cards_reason = serializers.CharField(source="comeback.reason", allow_null=True, help_text="What that rests on.")


class StretchSerializer(serializers.Serializer[Stretch]):
    start = serializers.DateTimeField()
    end = serializers.DateTimeField()
