"""Credit that an admin decides on case by case: requests for it, and refunds of charges."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import ReadViewSet, idempotent
from apps.core.api.serializers import Credits, ModelSerializer, Strict
from apps.core.limits import MAX_NOTE_LENGTH
from apps.credits.models import CreditRequest, Transfer
from apps.credits.services import refunds, requests


class CreditRequestSerializer(ModelSerializer[CreditRequest]):
    amount = Credits(source="amount_micros")
    granted = Credits(source="granted_micros", read_only=True)
    for_group = serializers.BooleanField(default=False, help_text="The group asks the level above it.")

    class Meta:
        model = CreditRequest
        read_only_fields = ["id", "requester", "state", "granted", "note", "created_at", "closed_at"]
        fields = ["group", "for_group", "amount", "reason", *read_only_fields]


class NoteSerializer(Strict):
    note = serializers.CharField(max_length=MAX_NOTE_LENGTH, allow_blank=True, default="")


class ApprovalSerializer(NoteSerializer):
    amount = Credits(source="amount_micros", required=False, help_text="Without it, what was asked for.")


class CreditRequestViewSet(ReadViewSet[CreditRequest]):
    queryset = CreditRequest.objects.with_parties()
    serializer_class = CreditRequestSerializer
    filterset_fields = ["group", "requester", "for_group", "state"]

    @idempotent
    def create(self, request: Request) -> Response:
        return self.show(
            requests.ask(**self.parse(CreditRequestSerializer), actor=self.caller), status.HTTP_201_CREATED
        )

    @extend_schema(request=ApprovalSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def approve(self, request: Request, pk: str) -> Response:
        """Grant what was asked for, or another amount."""
        requests.approve(row := self.get_object(), **self.parse(ApprovalSerializer), actor=self.caller)
        return self.show(row)

    @extend_schema(request=NoteSerializer)
    @action(detail=True, methods=["post"])
    @idempotent
    def decline(self, request: Request, pk: str) -> Response:
        """Grant nothing. The person who asked is told."""
        requests.decline(row := self.get_object(), **self.parse(NoteSerializer), actor=self.caller)
        return self.show(row)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    @idempotent
    def withdraw(self, request: Request, pk: str) -> Response:
        """Take back a request that has not been answered."""
        requests.withdraw(row := self.get_object(), actor=self.caller)
        return self.show(row)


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
