from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.serializers import ModelSerializer
from apps.core.api.views import ReadViewSet, idempotent
from apps.core.errors import Forbidden
from apps.onboarding import authority, invitations
from apps.onboarding.models import Invitation


class InvitationSerializer(ModelSerializer[Invitation]):
    state = serializers.CharField(read_only=True, help_text="sending, sent, undeliverable, accepted, revoked, expired")

    class Meta:
        model = Invitation
        read_only_fields = ["expires_at", "sent_at"]
        fields = ["id", "email", "role", "group", "organization", "membership_expires_at", "state", *read_only_fields]


class InvitationViewSet(ReadViewSet[Invitation]):
    """An org_admin takes an `organization`; every other role takes a `group`. Only the mail has the link."""

    queryset = Invitation.objects.all()
    serializer_class = InvitationSerializer
    filterset_fields = ["group", "organization"]

    @idempotent
    def create(self, request: Request) -> Response:
        if not self.caller.is_admin:
            raise Forbidden("Only an admin can do this.")
        draft = Invitation(**self.parse(InvitationSerializer))
        draft.validate_constraints()
        authority.check_may_grant(self.caller, draft.scope, draft.role, draft.membership_expires_at)
        return self.show(invitations.invite(draft, actor=self.caller), status.HTTP_201_CREATED)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def resend(self, request: Request, pk: str) -> Response:
        """Mail a new link, which replaces the old."""
        row = self.get_object()
        authority.check_may_grant(self.caller, row.scope, row.role, row.membership_expires_at)
        invitations.resend(row, actor=self.caller)
        return self.show(row)

    def destroy(self, request: Request, pk: str) -> Response:
        """Revoke the invitation."""
        invitations.revoke(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)
