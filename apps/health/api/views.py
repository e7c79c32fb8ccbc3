from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import ReadViewSet, idempotent
from apps.health.api import serializers
from apps.health.models import DeviceHealth, Fault
from apps.health.services import fencing


class DeviceViewSet(ReadViewSet[DeviceHealth]):
    """The health of GPUs and NICs. A card has the id that its node shows. Empty for all but super_admins."""

    queryset = DeviceHealth.objects.with_standing()
    serializer_class = serializers.DeviceHealthSerializer
    filterset_fields = ["node", "kind", "resource"]

    @extend_schema(responses=serializers.HealthEventSerializer(many=True))
    @action(detail=True, filter_backends=[])
    def history(self, request: Request, pk: str) -> Response:
        """Newest first."""
        return self.show_page(self.get_object().history.all(), serializers.HealthEventSerializer)

    @extend_schema(request=serializers.FenceSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def fence(self, request: Request, pk: str) -> Response:
        """Start nothing new on it until an admin returns it."""
        device = self.get_object_to_change()
        fencing.fence(device, **self.parse(serializers.FenceSerializer), actor=self.caller)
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
    serializer_class = serializers.FaultSerializer
    filterset_fields = {"device": ["exact"], "closed_at": ["isnull"]}
