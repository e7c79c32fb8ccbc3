from typing import Any

from django.core.exceptions import ValidationError
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import Role
from apps.accounts.scopes import Scope
from apps.audit.access import get_visible_or_404
from apps.audit.api.base import Fields, ManageViewSet, idempotent
from apps.catalog.models import MAX_POLICY_CPUS, MAX_POLICY_GPUS, RESTRICTABLE, Restriction
from apps.catalog.policies import layers_over, strictest
from apps.catalog.services import restrictions
from apps.core.api.serializers import FixedPoint, ModelSerializer
from apps.core.ids import ID_PATTERN

_FIXED = {"group", "organization", "set_by"}


class RestrictionSerializer(ModelSerializer[Restriction]):
    max_gpus = FixedPoint(source="max_gpu_milli", places=3, maximum=MAX_POLICY_GPUS, required=False, allow_null=True)
    max_cpus = FixedPoint(source="max_cpu_millis", places=3, maximum=MAX_POLICY_CPUS, required=False, allow_null=True)

    class Meta:
        model = Restriction
        exclude = ["max_gpu_milli", "max_cpu_millis"]
        extra_kwargs: dict[str, Any] = {"set_by": {"required": False}, "organization": {"validators": []}}

    def validate(self, attrs: Fields) -> Fields:
        if self.partial and _FIXED & attrs.keys():
            raise serializers.ValidationError("`group`, `organization` and `set_by` cannot be changed.")
        if not self.partial and bool(attrs.get("group")) == bool(attrs.get("organization")):
            raise serializers.ValidationError("Give either `group` or `organization`.")
        return attrs


class ScopeQuerySerializer(serializers.Serializer[Any]):
    scope = serializers.RegexField(f"^{ID_PATTERN}$", help_text="A group's or an organization's id.")


class LimitInForceSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    limit = serializers.CharField(help_text="A number, in the unit of the field of that name.")
    set_by = serializers.CharField(help_text="super_admin, org_admin or group_admin.")
    scope = serializers.CharField(
        allow_null=True, help_text="Where it is set, and whose work counts. Null is the site."
    )


class LimitsInForceSerializer(serializers.Serializer[Any]):
    limits = LimitInForceSerializer(many=True)


class RestrictionViewSet(ManageViewSet[Restriction]):
    """What the admins of a group or an organization take off the policies. The strictest of all applies."""

    queryset = Restriction.objects.all()
    serializer_class = RestrictionSerializer
    filterset_fields = ["group", "organization", "set_by"]

    @idempotent
    def create(self, request: Request) -> Response:
        """Set some limits, and leave the others that the scope has with the same `set_by`."""
        fields = self.parse(RestrictionSerializer)
        group, organization = fields.pop("group", None), fields.pop("organization", None)
        scope = group or organization
        set_by = fields.pop("set_by", None) or next(iter(restrictions.roles_of(self.caller, scope)), Role.GROUP_ADMIN)
        restrictions.check_may_set(self.caller, scope, set_by)
        return self.show(self._restrict(scope, set_by, fields), status.HTTP_201_CREATED)

    @extend_schema(parameters=[ScopeQuerySerializer], responses=LimitsInForceSerializer)
    @action(detail=False, url_path="in-force", filter_backends=[], pagination_class=None)
    def in_force(self, request: Request) -> Response:
        """Show what applies to a member who has no policy or boost of their own, and who set it."""
        query = ScopeQuerySerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        pk = query.validated_data["scope"]
        layers, limits = layers_over(get_visible_or_404(request._request, self.caller.visible_scopes(pk), pk)), []
        fields = {field.source: field for field in RestrictionSerializer().fields.values()}
        for name in RESTRICTABLE:
            layer, field = strictest(layers, name), fields[name]
            if (bound := layer.bound(name)) is not None:
                limit = field.to_representation(bound)
                limits.append(
                    {"name": field.field_name, "limit": limit, "set_by": layer.set_by, "scope": layer.scope_id}
                )
        return Response(LimitsInForceSerializer({"limits": limits}).data)

    def get_object_to_change(self) -> Restriction:
        row = self.get_object()
        restrictions.check_may_set(self.caller, row.scope, row.set_by)
        return row

    def update_row(self, row: Restriction, changes: Fields) -> None:
        self._restrict(row.scope, row.set_by, changes)

    def delete_row(self, row: Restriction) -> None:
        restrictions.lift(row, actor=self.caller)

    def _restrict(self, scope: Scope, set_by: str, changes: Fields) -> Restriction:
        try:
            return restrictions.restrict(scope, set_by, changes, actor=self.caller)
        except ValidationError as error:
            names = {field.source: name for name, field in RestrictionSerializer().fields.items()}
            raise ValidationError({names.get(key, key): why for key, why in error.message_dict.items()}) from None
