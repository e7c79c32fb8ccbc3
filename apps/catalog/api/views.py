from collections.abc import Mapping
from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.api.base import EditViewSet, Fields, ManageViewSet, NamedViewSet, idempotent
from apps.catalog import services
from apps.catalog.models import (
    MAX_POLICY_CPUS,
    MAX_POLICY_GPUS,
    AllowedRegistry,
    App,
    Boost,
    Image,
    Offering,
    Policy,
    Preset,
)
from apps.catalog.resources import validate_resources
from apps.catalog.services import own_images
from apps.core import limits
from apps.core.api.names import Naming
from apps.core.api.serializers import Credits, FixedPoint, ModelSerializer


class OfferingSerializer(ModelSerializer[Offering]):
    hourly_rate = Credits(source="hourly_rate_micros", maximum=limits.MAX_HOURLY_RATE_CREDITS)

    class Meta:
        model = Offering
        fields = ["id", "gpu_model", "memory_mib", "hourly_rate", "min_cuda_version", "enabled", "simulated"]


class OfferingViewSet(EditViewSet[Offering]):
    """One appears by itself for each GPU model that a cluster reports."""

    queryset = Offering.objects.all()
    serializer_class = OfferingSerializer


@extend_schema_field({"type": "object", "additionalProperties": {"type": "integer"}})
class ResourcesField(serializers.JSONField):
    def to_internal_value(self, data: Any) -> Any:
        validate_resources(data)  # The model would let any empty value through, such as a list.
        return data


class PresetSerializer(ModelSerializer[Preset]):
    cpus = FixedPoint(source="cpu_millis", places=3, maximum=limits.MAX_CPUS)
    hourly_rate = Credits(source="hourly_rate_micros", maximum=limits.MAX_HOURLY_RATE_CREDITS, required=False)
    resources = ResourcesField(required=False, help_text='Devices other than GPUs, such as {"amd.com/nic": 2}.')

    class Meta:
        model = Preset
        fields = ["id", "name", "cpus", "memory_mib", "resources", "hourly_rate", "enabled", "is_default"]


class PresetViewSet(ManageViewSet[Preset]):
    queryset = Preset.objects.all()
    serializer_class = PresetSerializer

    def create_row(self, fields: Fields) -> Preset:
        return services.create_choice(Preset(**fields), actor=self.caller)

    def update_row(self, row: Preset, changes: Fields) -> None:
        services.update_choice(row, changes, actor=self.caller)


def _login_field() -> serializers.CharField:
    return serializers.CharField(
        write_only=True, required=False, allow_blank=True, max_length=limits.MAX_REGISTRY_LOGIN_LENGTH
    )


class ImageSerializer(ModelSerializer[Image]):
    apps = serializers.ListField(child=serializers.ChoiceField(App.choices), required=False, max_length=len(App))
    registry_username = _login_field()
    registry_password = _login_field()

    class Meta:
        model = Image
        fields = ["id", "name", "reference", "cuda_version", "apps", "enabled", "is_default", "has_credentials"]
        fields += ["owner", "registry_username", "registry_password"]
        extra_kwargs: dict[str, Any] = {"name": {"validators": []}}  # The model knows among which it has to be unique.


class NewImageSerializer(ImageSerializer):
    private = serializers.BooleanField(
        write_only=True, required=False, help_text="Makes it the caller's own, and not one of the catalogue's."
    )

    class Meta(ImageSerializer.Meta):
        fields = [*ImageSerializer.Meta.fields, "private"]


class ImageViewSet(NamedViewSet[Image], ManageViewSet[Image]):
    """The catalogue's images and the caller's own. A registry login is never shown again; two empty strings drop it."""

    queryset = Image.objects.all()
    serializer_class = ImageSerializer
    filterset_fields = ["owner"]
    naming = Naming(tiers=lambda rows, user: [rows.choosable_by(user)], about=lambda image: image.reference)

    @extend_schema(request=NewImageSerializer, responses={201: ImageSerializer})
    @idempotent
    def create(self, request: Request) -> Response:
        if not (isinstance(request.data, Mapping) and "private" in request.data):
            self.require_super_admin()  # Before saying what else is wrong.
        fields = self.parse(NewImageSerializer)
        if fields.pop("private", False):
            login = self._pop_login(fields)
            return self.show(own_images.add(self.caller, fields, login), status.HTTP_201_CREATED)
        self.require_super_admin()
        return self.show(self.create_row(fields), status.HTTP_201_CREATED)

    def get_object_to_change(self) -> Image:
        image = self.get_object()
        if image.owner_id != self.caller.pk:
            self.require_super_admin()
        return image

    def create_row(self, fields: Fields) -> Image:
        login = self._pop_login(fields)
        return services.create_image(Image(**fields), login, actor=self.caller)

    def update_row(self, row: Image, changes: Fields) -> None:
        login = self._pop_login(changes)
        update = own_images.change if row.owner_id else services.update_image
        update(row, changes, login, actor=self.caller)

    def delete_row(self, row: Image) -> None:
        delete = own_images.delete if row.owner_id else services.delete_image
        delete(row, actor=self.caller)

    def _pop_login(self, fields: Fields) -> services.RegistryLogin | None:
        parts = {part: fields.pop(key) for part in ("username", "password") if (key := f"registry_{part}") in fields}
        return services.RegistryLogin(**parts) if parts else None


class AllowedRegistrySerializer(ModelSerializer[AllowedRegistry]):
    class Meta:
        model = AllowedRegistry
        fields = ["id", "prefix", "note", "created_at"]


class AllowedRegistryViewSet(ManageViewSet[AllowedRegistry]):
    """Where people's own images may come from."""

    queryset = AllowedRegistry.objects.all()
    serializer_class = AllowedRegistrySerializer


class PolicySerializer(ModelSerializer[Policy]):
    max_gpus = FixedPoint(source="max_gpu_milli", places=3, maximum=MAX_POLICY_GPUS, required=False, allow_null=True)
    max_cpus = FixedPoint(source="max_cpu_millis", places=3, maximum=MAX_POLICY_CPUS, required=False, allow_null=True)

    class Meta:
        model = Policy
        exclude = ["max_gpu_milli", "max_cpu_millis"]


class PolicyViewSet(ManageViewSet[Policy]):
    """Each limit comes from the narrowest policy where it is not null: user, group, organization, global."""

    queryset = Policy.objects.all()
    serializer_class = PolicySerializer
    filterset_fields = ["scope"]

    def update_row(self, row: Policy, changes: Fields) -> None:
        services.update_policy(row, changes, actor=self.caller)

    def delete_row(self, row: Policy) -> None:
        services.delete_policy(row, actor=self.caller)


class BoostSerializer(ModelSerializer[Boost]):
    extra_gpus = FixedPoint(source="extra_gpu_milli", places=3, maximum=MAX_POLICY_GPUS, required=False)
    extra_cpus = FixedPoint(source="extra_cpu_millis", places=3, maximum=MAX_POLICY_CPUS, required=False)
    is_active = serializers.BooleanField(read_only=True)

    class Meta:
        model = Boost
        exclude = ["extra_gpu_milli", "extra_cpu_millis"]


class BoostViewSet(ManageViewSet[Boost]):
    """Adds to a person's priority, and to the limits that their policies set, until it expires."""

    queryset = Boost.objects.all()
    serializer_class = BoostSerializer
    filterset_fields = ["user"]

    def create_row(self, fields: Fields) -> Boost:
        return services.create_boost(Boost(**fields), actor=self.caller)

    def update_row(self, row: Boost, changes: Fields) -> None:
        services.update_boost(row, changes, actor=self.caller)
