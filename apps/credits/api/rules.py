from collections.abc import Callable
from typing import Any

from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.scopes import Scope
from apps.audit.api.base import Fields, ReadViewSet, idempotent
from apps.core.amounts import credits_decimal
from apps.core.api.serializers import Credits, ModelSerializer
from apps.credits import levels
from apps.credits.models import Refill
from apps.credits.models.monthly import Rule
from apps.credits.services import refills, rules

_FIXED = {"group", "organization", "from_above"}
RULE_FIELDS = ["id", "group", "organization", "from_above", "amount", "mode"]


class RuleSerializer(ModelSerializer[Rule]):
    amount = Credits(source="amount_micros")

    def validate(self, attrs: Fields) -> Fields:
        if self.partial and _FIXED & attrs.keys():
            raise serializers.ValidationError("Only `amount` and `mode` can be changed.")
        if not self.partial and bool(attrs.get("group")) == bool(attrs.get("organization")):
            raise serializers.ValidationError("Give either `group` or `organization`.")
        return attrs


class RefillSerializer(RuleSerializer[Refill]):
    is_waiting = serializers.BooleanField(read_only=True, help_text="This month's waits for its funder to have enough.")
    next_at = serializers.DateTimeField(read_only=True)

    class Meta:
        model = Refill
        fields = [*RULE_FIELDS, "is_waiting", "next_at"]
        extra_kwargs = {"from_above": {"help_text": "It refills the scope itself, and not those below it."}}


class SavedRefillSerializer(RefillSerializer):
    shortfall = serializers.SerializerMethodField(
        help_text="What its funder lacks, were the month to end now. Null unless you are the funder's admin."
    )

    class Meta(RefillSerializer.Meta):
        fields = [*RefillSerializer.Meta.fields, "shortfall"]

    def get_shortfall(self, refill: Refill) -> str | None:
        funder = rules.setter_of(refill.scope, from_above=refill.from_above)
        if not levels.acts_for(self.context["request"].user, funder):
            return None  # It would tell a group's admins the balance of its organization.
        return credits_decimal(refills.shortfall_micros(funder))


class RuleViewSet(ReadViewSet[Rule]):
    filterset_fields = ["group", "organization", "from_above"]
    set_rule: Callable[..., Any]

    @idempotent
    def create(self, request: Request) -> Response:
        """Replaces the one that the scope has with the same `from_above`."""
        fields = self.parse(self.get_serializer_class())
        group, organization = fields.pop("group", None), fields.pop("organization", None)
        fields.setdefault("from_above", self.is_from_above_by_default(scope := group or organization))
        return self.show(self.set_rule(scope, **fields, actor=self.caller), status.HTTP_201_CREATED)

    def partial_update(self, request: Request, pk: str) -> Response:
        rule = self.get_object()
        terms = {"amount_micros": rule.amount_micros, "mode": rule.mode} | self.parse(self.get_serializer_class(), rule)
        return self.show(self.set_rule(rule.scope, from_above=rule.from_above, **terms, actor=self.caller))

    def destroy(self, request: Request, pk: str) -> Response:
        rules.remove_rule(self.get_object(), actor=self.caller)
        return Response(status=status.HTTP_204_NO_CONTENT)

    def is_from_above_by_default(self, scope: Scope) -> bool:
        return False


class RefillViewSet(RuleViewSet[Refill]):
    queryset = Refill.objects.with_scopes()
    set_rule = staticmethod(refills.set_refill)

    def get_serializer_class(self) -> type[RefillSerializer]:
        return RefillSerializer if self.action == "list" else SavedRefillSerializer
