"""Where the agent and the device plugin post `apps.runtimes.health.NodeHealth`."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django.utils import timezone
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.serializers import Strict
from apps.fleet.api.internal import AgentView, Moment
from apps.fleet.models import MAX_RESOURCE_NAME_LENGTH
from apps.health.services import intake
from apps.health.xids import HIGHEST_CODE
from apps.runtimes.health import CardCondition, NodeHealth, PluginDevice, XidEvent

MAX_XIDS = 1000
MAX_CARDS = 64
MAX_PLUGIN_DEVICES = 1024
MAX_PODS_PER_XID = 256
MAX_PROBLEM_LENGTH = 2000
MAX_CLOCK_LEAD = timedelta(days=1)

_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)


class NodeMoment(Moment):
    """Kept as the node gave it, even if its clock is fast, since that is how a repeat is known."""

    def enforce_timezone(self, value: datetime) -> datetime:
        if timezone.is_aware(value) and not _EARLIEST <= value <= timezone.now() + MAX_CLOCK_LEAD:
            raise serializers.ValidationError("This is far from the present. Set the node's clock.")
        return super().enforce_timezone(value)


class Tuple(serializers.ListField):
    """Refuses a list that is too long before it looks at the items."""

    def __init__(self, child: serializers.Field[Any, Any, Any, Any], most: int, **options: Any) -> None:
        super().__init__(child=child, max_length=most, required=False, **options)

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, list) and len(data) > (self.max_length or 0):
            self.fail("max_length", max_length=self.max_length)
        return tuple(super().to_internal_value(data))


def _name(most: int = 253, **options: Any) -> serializers.CharField:
    return serializers.CharField(max_length=most, **options)


def _figure(least: int, most: int) -> serializers.IntegerField:
    return serializers.IntegerField(min_value=least, max_value=most, allow_null=True, required=False)


class XidSerializer(Strict):
    card_uuid = _name()
    code = serializers.IntegerField(min_value=0, max_value=HIGHEST_CODE)
    at = NodeMoment()
    pod_uids = Tuple(_name(), MAX_PODS_PER_XID)
    run_ids = Tuple(_name(), MAX_PODS_PER_XID)

    def validate(self, attrs: dict[str, Any]) -> XidEvent:
        return XidEvent(**attrs)


class CardConditionSerializer(Strict):
    uuid = _name()
    is_lost = serializers.BooleanField(required=False)
    temperature_celsius = _figure(-273, 2**15 - 1)
    corrected_ecc_errors = _figure(0, 2**63 - 1)
    uncorrected_ecc_errors = _figure(0, 2**63 - 1)
    memory_mib = _figure(1, 2**31 - 1)

    def validate(self, attrs: dict[str, Any]) -> CardCondition:
        return CardCondition(**attrs)


class PluginDeviceSerializer(Strict):
    resource = _name(MAX_RESOURCE_NAME_LENGTH)
    address = _name(64)
    healthy = serializers.BooleanField()
    namespace = _name(allow_blank=True, required=False)
    pod = _name(allow_blank=True, required=False)

    def validate(self, attrs: dict[str, Any]) -> PluginDevice:
        return PluginDevice(**attrs)


class NodeHealthSerializer(Strict):
    node = _name()
    observed_at = NodeMoment()
    xids = Tuple(XidSerializer(), MAX_XIDS)
    cards = Tuple(CardConditionSerializer(), MAX_CARDS, allow_null=True)
    plugin_devices = Tuple(PluginDeviceSerializer(), MAX_PLUGIN_DEVICES, allow_null=True)
    exporter_problem = _name(MAX_PROBLEM_LENGTH, allow_blank=True, allow_null=True, required=False)
    cuda_version = serializers.RegexField(r"\A[0-9]{1,3}\.[0-9]{1,3}\Z", allow_null=True, required=False)


class HealthView(AgentView):
    def post(self, request: Request, cluster_id: str) -> Response:
        intake.take_in(self.cluster, NodeHealth(**self.parse(NodeHealthSerializer)))
        return Response(status=status.HTTP_204_NO_CONTENT)
