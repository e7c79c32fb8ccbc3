from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import idempotent
from apps.core.api.serializers import ModelSerializer, Strict
from apps.personal.api.base import PersonalViewSet
from apps.personal.models import Variable
from apps.personal.services import variables


class VariableSerializer(ModelSerializer[Variable]):
    class Meta:
        model = Variable
        fields = ["id", "name", "hide_in_logs", "updated_at"]


class NewVariableSerializer(Strict):
    name = serializers.CharField()
    value = serializers.CharField(write_only=True, allow_blank=True, trim_whitespace=False)
    hide_in_logs = serializers.BooleanField(default=True)


class VariableViewSet(PersonalViewSet[Variable]):
    """Set in the caller's sessions from their next start. A value is never shown again."""

    queryset = Variable.objects.all()
    serializer_class = VariableSerializer
    filterset_fields = ["name"]

    @extend_schema(request=NewVariableSerializer, responses={200: VariableSerializer, 201: VariableSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        """Replaces the one of that name, if there is one, and then answers 200."""
        fields = self.parse(NewVariableSerializer)
        existed = self.caller.variables.filter(name=fields["name"]).exists()
        variable = variables.set_variable(self.caller, **fields)
        return self.show(variable, status.HTTP_200_OK if existed else status.HTTP_201_CREATED)

    def destroy(self, request: Request, pk: str) -> Response:
        variables.delete_variable(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)
