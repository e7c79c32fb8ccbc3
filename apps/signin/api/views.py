from drf_spectacular.utils import extend_schema
from rest_framework import status
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import ReadViewSet, idempotent
from apps.core.api.serializers import ModelSerializer
from apps.signin.models import ClaimMapping
from apps.signin.services import mappings


class ClaimMappingSerializer(ModelSerializer[ClaimMapping]):
    class Meta:
        model = ClaimMapping
        fields = ["id", "value", "role", "group", "organization", "created_at"]


class ClaimMappingChangeSerializer(ModelSerializer[ClaimMapping]):
    class Meta:
        model = ClaimMapping
        fields = ["value", "role"]


class ClaimMappingViewSet(ReadViewSet[ClaimMapping]):
    """Whoever signs in with `value` among their groups gets `role` in a `group`, or an `organization`."""

    queryset = ClaimMapping.objects.all()
    serializer_class = ClaimMappingSerializer
    filterset_fields = ["value", "group", "organization"]

    @idempotent
    def create(self, request: Request) -> Response:
        mapping = mappings.create(ClaimMapping(**self.parse(ClaimMappingSerializer)), actor=self.caller)
        return self.show(mapping, status.HTTP_201_CREATED)

    @extend_schema(request=ClaimMappingChangeSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        mapping = self.get_object()
        return self.show(mappings.update(mapping, self.parse(ClaimMappingChangeSerializer, mapping), actor=self.caller))

    def destroy(self, request: Request, pk: str) -> Response:
        mappings.delete(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)
