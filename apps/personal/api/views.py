from dataclasses import replace

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import NamedViewSet, idempotent
from apps.core.api.names import Naming
from apps.core.api.serializers import ModelSerializer, Strict
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.models import Row
from apps.personal.models import SshKey, Variable
from apps.personal.services import ssh_keys, variables


class PersonalViewSet(NamedViewSet[Row]):
    naming = Naming(tiers=lambda rows, user: [rows.filter(user=user)])

    def filter_queryset(self, queryset: QuerySet[Row]) -> QuerySet[Row]:  # type: ignore[override]  # Always `Row`.
        """Even a super_admin lists only their own, or a script that deletes by name would hit someone else's."""
        return super().filter_queryset(queryset.filter(user=self.caller))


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


class SshKeySerializer(ModelSerializer[SshKey]):
    class Meta:
        model = SshKey
        fields = ["id", "name", "fingerprint", "created_at"]


class NewSshKeySerializer(Strict):
    public_key = serializers.CharField(write_only=True, help_text="What the .pub file holds.")
    name = serializers.CharField(
        max_length=MAX_NAME_LENGTH, required=False, allow_blank=True, help_text="By default, the key's comment."
    )


class SshKeyViewSet(PersonalViewSet[SshKey]):
    """The public keys that open the caller's sessions."""

    queryset = SshKey.objects.all()
    serializer_class = SshKeySerializer
    naming = replace(PersonalViewSet.naming, fields=("name", "fingerprint"), about=lambda key: key.fingerprint)

    @extend_schema(request=NewSshKeySerializer, responses={201: SshKeySerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        return self.show(ssh_keys.add_key(self.caller, **self.parse(NewSshKeySerializer)), status.HTTP_201_CREATED)

    def destroy(self, request: Request, pk: str) -> Response:
        ssh_keys.delete_key(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)
