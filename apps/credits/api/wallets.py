from collections.abc import Callable

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import ReadViewSet, idempotent
from apps.core.api.serializers import Credits, ModelSerializer, Strict
from apps.core.limits import MAX_NOTE_LENGTH
from apps.credits import services, usable
from apps.credits.models import SYSTEM_WALLET_ID, Entry, Transfer, Wallet


class WalletSerializer(ModelSerializer[Wallet]):
    balance = Credits(source="balance_micros", read_only=True)
    held = Credits(source="held_micros", read_only=True)
    available = Credits(source="available_micros", read_only=True)

    class Meta:
        model = Wallet
        fields = ["id", "owner", "group", "organization", "balance", "held", "available"]


class UsableCreditSerializer(serializers.Serializer[usable.UsableCredit]):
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
        return [UsableCreditSerializer(credit).data for credit in usable.by_group(wallet)]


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
        return self.show(services.wallet_of(self.caller))

    @extend_schema(responses=EntrySerializer(many=True), filters=False)
    @action(detail=True)
    def entries(self, request: Request, pk: str) -> Response:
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
