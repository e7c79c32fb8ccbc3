from typing import Any, cast

from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from apps.accounts.models import User
from apps.accounts.scopes import Scope
from apps.audit.access import get_administered
from apps.audit.api.base import idempotent
from apps.core.api.serializers import Credits, Strict
from apps.core.ids import ID_PATTERN
from apps.core.limits import MAX_NOTE_LENGTH
from apps.credits import levels
from apps.credits.api.wallets import AdjustmentSerializer, WalletSerializer
from apps.credits.models import Wallet
from apps.credits.services import delegation, wallet_of


class RecipientSerializer(serializers.Serializer[Any]):
    id = serializers.CharField()
    name = serializers.CharField(source="__str__", help_text="A person's email, or a group's name.")
    left = Credits(source="left_micros", read_only=True, help_text="Of what this scope granted.")
    is_current = serializers.BooleanField(help_text="False for those who have left.")


class BulkGrantSerializer(Strict):
    recipients = serializers.ListField(
        child=serializers.CharField(max_length=levels.MAX_LABEL_LENGTH),
        max_length=levels.MAX_CHOSEN,
        source="chosen",
        default=None,
        help_text="Ids, emails or groups' names.",
    )
    everyone = serializers.BooleanField(default=False)
    amount = Credits(source="amount_micros", help_text="For each.")
    note = serializers.CharField(max_length=MAX_NOTE_LENGTH, allow_blank=True, default="")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs.pop("everyone") == (attrs["chosen"] is not None):
            raise serializers.ValidationError("Give either `recipients` or `everyone`.")
        return attrs


class TakeBackSerializer(BulkGrantSerializer):
    amount = Credits(source="amount_micros", required=False, help_text="From each. Without it, all that is unused.")


class MovedSerializer(serializers.Serializer[Any]):
    recipients = serializers.IntegerField()
    total = Credits(read_only=True)


@extend_schema(parameters=[OpenApiParameter("id", str, "path", description="A group's or an organization's.")])
class CreditsViewSet(GenericViewSet[Any]):
    """The credit of a group or an organization, for its admins."""

    lookup_value_regex = ID_PATTERN
    serializer_class = WalletSerializer

    @action(detail=True)
    def wallet(self, request: Request, pk: str) -> Response:
        return Response(WalletSerializer(wallet_of(self._scope())).data)

    @extend_schema(responses=RecipientSerializer(many=True))
    @action(detail=True)
    def recipients(self, request: Request, pk: str) -> Response:
        page = self.paginate_queryset(levels.recipients_of(self._scope()))
        return self.get_paginated_response(RecipientSerializer(page, many=True).data)

    @extend_schema(request=AdjustmentSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def fund(self, request: Request, pk: str) -> Response:
        """Give it credit from the system, as a super_admin."""
        delegation.fund(scope := self._scope(), **self._parse(AdjustmentSerializer))
        return Response(WalletSerializer(wallet_of(scope)).data)

    @extend_schema(request=BulkGrantSerializer, responses=MovedSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def grant(self, request: Request, pk: str) -> Response:
        """Hand its credit to its members or its groups: to all of those named, or to none."""
        return _moved(delegation.grant_to(self._scope(), **self._parse(BulkGrantSerializer)))

    @extend_schema(request=TakeBackSerializer, responses=MovedSerializer)
    @action(detail=True, methods=["post"], url_path="take-back")
    @idempotent
    def take_back(self, request: Request, pk: str) -> Response:
        """Take back what it granted and is neither spent nor on hold."""
        return _moved(delegation.take_back_from(self._scope(), **self._parse(TakeBackSerializer)))

    def _scope(self) -> Scope:
        return get_administered(self.request._request, cast(User, self.request.user), self.kwargs["pk"])

    def _parse(self, serializer_class: type[Strict]) -> dict[str, Any]:
        serializer = serializer_class(data=self.request.data)
        serializer.is_valid(raise_exception=True)
        return {**serializer.validated_data, "actor": self.request.user}


def _moved(amounts: dict[Wallet, int]) -> Response:
    return Response(MovedSerializer({"recipients": len(amounts), "total": sum(amounts.values())}).data)
