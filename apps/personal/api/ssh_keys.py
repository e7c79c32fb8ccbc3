from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import idempotent
from apps.core.api.serializers import ModelSerializer, Strict
from apps.core.limits import MAX_NAME_LENGTH
from apps.personal.api.base import PersonalViewSet
from apps.personal.models import SshKey
from apps.personal.services import ssh_keys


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

    @extend_schema(request=NewSshKeySerializer, responses={201: SshKeySerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        return self.show(ssh_keys.add_key(self.caller, **self.parse(NewSshKeySerializer)), status.HTTP_201_CREATED)

    def destroy(self, request: Request, pk: str) -> Response:
        ssh_keys.delete_key(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)
