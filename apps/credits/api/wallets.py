from collections.abc import Callable
from typing import Any, cast

from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from apps.accounts.models import User
from apps.accounts.scopes import Scope
from apps.audit.access import get_administered
from apps.audit.api.base import ReadViewSet, idempotent
from apps.core.api.serializers import Credits, ModelSerializer, Strict
from apps.core.ids import ID_PATTERN
from apps.core.limits import MAX_NOTE_LENGTH
from apps.credits import holdings, levels, services
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Transfer, Wallet
from apps.credits.services import delegation, wallet_of


class WalletSerializer(ModelSerializer[Wallet]):
    balance = Credits(source="balance_micros", read_only=True)
    held = Credits(source="held_micros", read_only=True)
    available = Credits(source="available_micros", read_only=True)

    class Meta:
        model = Wallet
        fields = ["id", "owner", "group", "organization", "balance", "held", "available"]


class UsableCreditSerializer(serializers.Serializer[holdings.UsableCredit]):
    group = serializers.CharField(source="group.pk", allow_null=True, help_text="Null is the system, for any group.")
    group_name = serializers.CharField(source="group.name", allow_null=True)
    balance = Credits(source="balance_micros", read_only=True, help_text="What is left of its grants.")
    available = Credits(source="available_micros", read_only=True, help_text="There, with the system's credit.")


class OwnWalletSerializer(WalletSerializer):
    usable = serializers.SerializerMethodField(help_text="A group's credit pays only for work in that group.")

    class Meta(WalletSerializer.Meta):
        fields = [*WalletSerializer.Meta.fields, "usable"]

    @extend_schema_field(UsableCreditSerializer(many=True))
    def get_usable(self, wallet: Wallet) -> object:
        return [UsableCreditSerializer(credit).data for credit in holdings.usable_by_group(wallet)]


class EntrySerializer(serializers.Serializer[Entry]):
    transfer = serializers.CharField(source="transfer_id")
    kind = serializers.ChoiceField(Transfer.Kind.choices, source="transfer.kind")
    amount = Credits(source="amount_micros", read_only=True)
    balance_after = Credits(source="balance_after_micros", read_only=True)
    note = serializers.CharField(source="transfer.note")
    run = serializers.CharField(source="transfer.reference")
    group = serializers.CharField(source="transfer.group_id", help_text="Where the cost arose.")
    other_side = serializers.CharField(
        allow_null=True, help_text="Whose wallet it came from or went to. Null is the system."
    )
    period_start = serializers.DateTimeField(source="transfer.period_start", allow_null=True)
    period_end = serializers.DateTimeField(source="transfer.period_end", allow_null=True)
    created_at = serializers.DateTimeField(source="transfer.created_at")


class AdjustmentSerializer(Strict):
    amount = Credits(source="amount_micros")
    note = serializers.CharField(max_length=MAX_NOTE_LENGTH, allow_blank=True, default="")


class WalletViewSet(ReadViewSet[Wallet]):
    queryset = Wallet.objects.exclude(pk=SYSTEM_WALLET_ID)
    serializer_class = WalletSerializer
    filterset_fields = ["owner", "group", "organization"]

    @action(detail=False, serializer_class=OwnWalletSerializer)
    def me(self, request: Request) -> Response:
        """Your own wallet."""
        return self.show(services.wallet_of(self.caller))

    @extend_schema(responses=EntrySerializer(many=True), filters=False)
    @action(detail=True)
    def entries(self, request: Request, pk: str) -> Response:
        """Its statement: every amount that came or went."""
        return self.show_page(Entry.objects.filter(wallet=self.get_object()).for_statement(), EntrySerializer)

    @extend_schema(request=AdjustmentSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def grant(self, request: Request, pk: str) -> Response:
        """Give credit, as a super_admin."""
        return self._adjust(services.grant)

    @extend_schema(request=AdjustmentSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def deduct(self, request: Request, pk: str) -> Response:
        """Take back credit that is not on hold, as a super_admin."""
        return self._adjust(services.deduct)

    def _adjust(self, service: Callable[..., None]) -> Response:
        wallet = self.get_object_to_change()
        service([wallet], **self.parse(AdjustmentSerializer), actor=self.caller)
        return self.show(wallet)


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
