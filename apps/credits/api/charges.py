from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import ReadViewSet, idempotent
from apps.core.api.serializers import Credits, ModelSerializer
from apps.credits.api.requests import NoteSerializer
from apps.credits.models import Transfer
from apps.credits.services import refunds


class ChargeSerializer(ModelSerializer[Transfer]):
    group = serializers.CharField(source="group_id")
    payer = serializers.CharField(help_text="A person's email, or a group's name.")
    amount = Credits(source="amount_micros", read_only=True)
    refunded = Credits(source="refunded_micros", read_only=True, help_text="By admins.")

    class Meta:
        model = Transfer
        fields = ["id", "group", "payer", "reference", "note", "amount", "refunded", "period_start", "period_end"]


class RefundSerializer(NoteSerializer):
    amount = Credits(source="amount_micros", required=False, help_text="Without it, all that is left of the charge.")


class ChargeViewSet(ReadViewSet[Transfer]):
    queryset = Transfer.objects.charges()
    serializer_class = ChargeSerializer
    filterset_fields = ["group_id", "reference"]

    @extend_schema(request=RefundSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def refund(self, request: Request, pk: str) -> Response:
        """The system pays a super_admin's refund. Any other admin's comes from the level above whoever was charged."""
        refunds.refund_charge(charge := self.get_object(), **self.parse(RefundSerializer), actor=self.caller)
        return self.show(charge)
