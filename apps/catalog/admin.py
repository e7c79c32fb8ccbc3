import re
from dataclasses import fields
from functools import partial
from typing import Any, ClassVar

from django import forms
from django.contrib import admin
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from apps.accounts.models import User
from apps.audit import services as audit
from apps.audit.admin import Fields, ServiceAdmin, count_column, credits_column
from apps.catalog import services
from apps.catalog.models import AllowedRegistry, App, Boost, Image, Offering, Policy, Preset, Restriction, default_apps
from apps.catalog.policies import Limits
from apps.catalog.services import own_images, restrictions
from apps.core.amounts import format_milli
from apps.core.kept_secrets import KeptPasswordField
from apps.core.limits import MAX_REGISTRY_LOGIN_LENGTH
from apps.core.models import Row


class CatalogAdmin(ServiceAdmin[Row]):
    list_filter: ClassVar[Any] = ["enabled"]
    actions = ["enable", "disable"]

    @admin.action(description="Offer")
    def enable(self, request: HttpRequest, rows: QuerySet[Row]) -> None:
        self.for_each(
            request,
            rows,
            partial(audit.update, changes={"enabled": True}),
            "Now offering",
            unchanged="Already offered.",
        )

    @admin.action(description="Stop offering; running sessions go on")
    def disable(self, request: HttpRequest, rows: QuerySet[Row]) -> None:
        self.for_each(request, rows, partial(audit.update, changes={"enabled": False}), "Stopped offering")


@admin.register(Offering)
class OfferingAdmin(CatalogAdmin[Offering]):
    fields = ["gpu_model", "memory_mib", "simulated", "hourly_rate_micros", "min_cuda_version", "enabled"]
    readonly_fields = ["gpu_model", "memory_mib", "simulated"]
    list_display = ["gpu_model", "hourly_rate", "cards", "memory_mib", "min_cuda_version", "enabled"]
    search_fields = ["gpu_model"]
    ordering = ["gpu_model"]

    hourly_rate = credits_column("hourly_rate_micros", "hourly rate")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Offering]:
        return super().get_queryset(request).annotate(cards=Count("devices", filter=Q(devices__present=True)))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False  # They come from inventory.

    def has_delete_permission(self, request: HttpRequest, obj: Offering | None = None) -> bool:
        return False

    cards = count_column("cards", "cards")


class ResourcesField(forms.Field):
    """Shows counts by name as `amd.com/nic=2, amd.com/vnic=1`."""

    widget = forms.TextInput(attrs={"class": "vTextField", "placeholder": "amd.com/nic=2"})

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return ", ".join(f"{name}={count}" for name, count in sorted(value.items()))
        return value

    def to_python(self, value: Any) -> dict[str, int]:
        counts: dict[str, int] = {}
        for entry in filter(None, map(str.strip, (value or "").split(","))):
            if not (match := re.fullmatch(r"(?P<name>[^\s=:]+)\s*[=:]\s*(?P<count>[0-9]{1,9})", entry)):
                raise forms.ValidationError("Give each as a name and a count, such as amd.com/nic=2, amd.com/vnic=1.")
            if match["name"] in counts:
                raise forms.ValidationError("Name each resource only once.")
            counts[match["name"]] = int(match["count"])
        return counts


class PresetForm(forms.ModelForm[Preset]):
    resources = ResourcesField(
        label="Other devices",
        required=False,
        help_text="Extended resources and their counts, with commas between. A node's page lists those that it has.",
    )


@admin.register(Preset)
class PresetAdmin(CatalogAdmin[Preset]):
    form = PresetForm
    fields = ["name", "cpu_millis", "memory_mib", "resources", "hourly_rate_micros", "is_default", "enabled"]
    list_display = ["name", "size", "hourly_rate", "is_default", "enabled"]
    search_fields = ["name"]

    hourly_rate = credits_column("hourly_rate_micros", "hourly rate")

    def create_row(self, row: Preset, form: Fields, actor: User) -> None:
        services.create_choice(row, actor=actor)

    def update_row(self, row: Preset, changes: Fields, form: Fields, actor: User) -> None:
        services.update_choice(row, changes, actor=actor)


class ImageForm(forms.ModelForm[Image]):
    apps = forms.MultipleChoiceField(choices=App.choices, widget=forms.CheckboxSelectMultiple, initial=default_apps)
    registry_username = forms.CharField(
        required=False, max_length=MAX_REGISTRY_LOGIN_LENGTH, help_text="For a private image. Never shown again."
    )
    registry_password = KeptPasswordField(required=False, max_length=MAX_REGISTRY_LOGIN_LENGTH)
    forget_login = forms.BooleanField(required=False, label="Forget the stored login")

    class Meta:
        help_texts = {
            "reference": "A registry's image, or the folder of a Python or conda environment on this machine."
        }


@admin.register(Image)
class ImageAdmin(CatalogAdmin[Image]):
    form = ImageForm
    fieldsets = [
        (None, {"fields": ["name", "reference", "cuda_version", "apps", "is_default", "enabled"]}),
        ("Registry login", {"fields": ["has_login", "registry_username", "registry_password", "forget_login"]}),
    ]
    readonly_fields = ["has_login"]
    list_display = ["name", "reference", "cuda_version", "has_login", "owner", "is_default", "enabled"]
    list_filter = ["enabled", ("owner", admin.EmptyFieldListFilter)]
    list_select_related = ["owner"]
    search_fields = ["name", "reference", "owner__email"]
    shown_of_own = ["name", "owner", "reference", "cuda_version", "apps", "has_login"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Image]:
        return super().get_queryset(request).filter(deleted_at=None)

    def get_fieldsets(self, request: HttpRequest, obj: Image | None = None) -> Any:
        if obj and obj.owner_id:
            return [(None, {"fields": [*self.shown_of_own, "enabled"]})]
        return super().get_fieldsets(request, obj)

    def get_readonly_fields(self, request: HttpRequest, obj: Image | None = None) -> Any:
        return self.shown_of_own if obj and obj.owner_id else super().get_readonly_fields(request, obj)

    def create_row(self, row: Image, form: Fields, actor: User) -> None:
        services.create_image(row, self._login(form), actor=actor)

    def update_row(self, row: Image, changes: Fields, form: Fields, actor: User) -> None:
        update = own_images.change if row.owner_id else services.update_image
        update(row, changes, self._login(form), actor=actor)

    def can_outlive_use(self, row: Image) -> bool:
        return row.owner_id is not None

    def delete_row(self, row: Image, *, actor: User) -> None:
        delete = own_images.delete if row.owner_id else services.delete_image
        delete(row, actor=actor)

    @admin.display(boolean=True)
    def has_login(self, image: Image) -> bool:
        return image.has_credentials

    def _login(self, form: Fields) -> services.RegistryLogin | None:
        login = services.RegistryLogin(form["registry_username"], form["registry_password"])
        return login if login.username or login.password or form["forget_login"] else None


@admin.register(AllowedRegistry)
class AllowedRegistryAdmin(ServiceAdmin[AllowedRegistry]):
    list_display = ["prefix", "note", "created_at"]
    search_fields = ["prefix"]


@admin.register(Policy)
class PolicyAdmin(ServiceAdmin[Policy]):
    fieldsets = [
        (None, {"fields": ["scope", "user", "group", "organization"]}),
        (
            "Limits for each person",
            {
                "description": "An empty field is left to the next wider policy: user, group, organization, global.",
                "fields": [field.name for field in fields(Limits)],
            },
        ),
    ]
    autocomplete_fields = ["user", "group", "organization"]
    list_display = ["__str__", "max_concurrent_sessions", "gpus", "cpus", "max_memory_mib", "max_runtime_seconds"]
    list_filter = ["scope"]
    list_select_related = ["user", "group", "organization"]
    search_fields = ["user__email", "group__name", "organization__name"]

    def has_delete_permission(self, request: HttpRequest, obj: Policy | None = None) -> bool:
        return obj is None or obj.scope != Policy.Scope.GLOBAL

    def update_row(self, row: Policy, changes: Fields, form: Fields, actor: User) -> None:
        services.update_policy(row, changes, actor=actor)

    def delete_row(self, row: Policy, *, actor: User) -> None:
        services.delete_policy(row, actor=actor)

    @admin.display(description="GPUs at once")
    def gpus(self, policy: Policy) -> str | None:
        return None if policy.max_gpu_milli is None else format_milli(policy.max_gpu_milli)

    @admin.display(description="CPUs at once")
    def cpus(self, policy: Policy) -> str | None:
        return None if policy.max_cpu_millis is None else format_milli(policy.max_cpu_millis)


@admin.register(Restriction)
class RestrictionAdmin(ServiceAdmin[Restriction]):
    """They are set under Manage, where the form shows what already applies."""

    list_display = ["__str__", "set_by", "page"]
    list_filter = ["set_by"]
    list_select_related = ["group", "organization"]
    search_fields = ["group__name", "organization__name"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Restriction | None = None) -> bool:
        return False

    def delete_row(self, row: Restriction, *, actor: User) -> None:
        restrictions.lift(row, actor=actor)

    def page(self, row: Restriction) -> str:
        return format_html('<a href="{}">Open its limits</a>', reverse("manage_limits", args=[row.scope.pk]))


@admin.register(Boost)
class BoostAdmin(ServiceAdmin[Boost]):
    fieldsets = [
        (None, {"fields": ["user", "expires_at", "note"]}),
        (
            "On top of the person's policies",
            {
                "description": "When it expires, sessions that are running carry on.",
                "fields": [field.name for field in Boost._meta.fields if field.name.startswith("extra_")],
            },
        ),
    ]
    autocomplete_fields = ["user"]
    list_display = ["user", "summary", "expires_at", "active", "note"]
    list_select_related = ["user"]
    search_fields = ["user__email", "note"]

    def get_readonly_fields(self, request: HttpRequest, obj: Boost | None = None) -> list[str]:
        return ["user"] if obj else []

    def create_row(self, row: Boost, form: Fields, actor: User) -> None:
        services.create_boost(row, actor=actor)

    def update_row(self, row: Boost, changes: Fields, form: Fields, actor: User) -> None:
        services.update_boost(row, changes, actor=actor)

    @admin.display(boolean=True)
    def active(self, boost: Boost) -> bool:
        return boost.is_active
