from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.access import get_visible_or_404
from apps.audit.api.base import ReadViewSet, idempotent
from apps.core.api.serializers import Credits, ModelSerializer, Strict
from apps.core.errors import Forbidden
from apps.people import authority
from apps.people.models import Invitation
from apps.people.services import invitations


class InvitationSerializer(ModelSerializer[Invitation]):
    state = serializers.CharField(
        read_only=True, help_text="sending, sent, not_sent, undeliverable, accepted, declined, revoked, expired"
    )
    credits = Credits(source="credits_micros", read_only=True, help_text="From an import, and paid on acceptance.")

    class Meta:
        model = Invitation
        read_only_fields = ["expires_at", "sent_at"]
        fields = ["id", "email", "role", "group", "organization", "membership_expires_at", "state", "credits"]
        fields += read_only_fields


class ReceivedInvitationSerializer(InvitationSerializer):
    name = serializers.CharField(source="scope.name", read_only=True, help_text="Of the group or the organization.")
    invited_by = serializers.CharField(source="created_by", read_only=True, allow_null=True)

    class Meta(InvitationSerializer.Meta):
        fields = [*InvitationSerializer.Meta.fields, "name", "invited_by"]


class InvitationLinkSerializer(Strict):
    url = serializers.CharField()
    is_secret = serializers.BooleanField(help_text="If so, it can set a new account's password.")


class InvitationViewSet(ReadViewSet[Invitation]):
    """An org_admin takes an `organization`; every other role takes a `group`."""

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

    @extend_schema(request=None, responses=InvitationLinkSerializer)
    @action(detail=True, methods=["post"])
    def link(self, request: Request, pk: str) -> Response:
        """A link to hand over. A super_admin's is secret, and replaces the old. Anyone else's leads to signing in."""
        return Response(InvitationLinkSerializer(invitations.hand_over(self.get_object(), actor=self.caller)).data)

    @extend_schema(responses=ReceivedInvitationSerializer(many=True))
    @action(detail=False, filter_backends=[])
    def received(self, request: Request) -> Response:
        """Those that wait for your answer."""
        rows = Invitation.objects.addressed_to(self.caller).usable()
        return self.show_page(rows.select_related("group", "organization", "created_by"), ReceivedInvitationSerializer)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"])
    def accept(self, request: Request, pk: str) -> Response:
        """Join. Only the person who is invited can."""
        invitations.accept(self._get_received(pk), signed_in=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"])
    def decline(self, request: Request, pk: str) -> Response:
        """Say no. Only the person who is invited can."""
        invitations.decline(self._get_received(pk), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    def _get_received(self, pk: str) -> Invitation:
        return get_visible_or_404(self.request._request, Invitation.objects.addressed_to(self.caller), pk)

    def destroy(self, request: Request, pk: str) -> Response:
        """Revoke the invitation."""
        invitations.revoke(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)
