from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from apps.accounts.models import User
from apps.audit.admin import Fields, ReadOnlyAdmin, ReadOnlyInline, ServiceAdmin
from apps.monitoring.delivery import documents
from apps.monitoring.delivery.models import AllowedHost, Cursor, MetricAccess
from apps.monitoring.delivery.services import accesses


class CursorInline(ReadOnlyInline):
    model = Cursor
    fields = ["replica", "is_current", "delivered_until", "series_count", "failures", "error"]


class GrantForm(forms.ModelForm[MetricAccess]):
    revision_read = forms.IntegerField(widget=forms.HiddenInput)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["revision_read"] = self.instance.revision


@admin.register(MetricAccess)
class MetricAccessAdmin(ServiceAdmin[MetricAccess]):
    """Specs are written on the team's page or with kubectl. Here is what only a super_admin decides."""

    form = GrantForm
    readonly_fields = [
        *("name", "team", "cluster", "namespace", "resource_uid", "spec_as_yaml"),
        *("state", "series_count", "collected_until", "last_error", "last_gap"),
    ]
    fields = [*readonly_fields, *accesses.GRANTS, "revision_read"]
    list_display = ["name", "group", "cluster", "state", "series_count", "isolation", "last_error"]
    list_filter = ["cluster", "isolation_lifted"]
    search_fields = ["name", "namespace", "group__name"]
    inlines = [CursorInline]

    def get_queryset(self, request: HttpRequest) -> QuerySet[MetricAccess]:
        return MetricAccess.objects.select_related("group", "cluster").prefetch_related("cursors")

    def team(self, access: MetricAccess) -> str:
        return format_html('<a href="{}">{}</a>', reverse("team_deliveries", args=[access.group_id]), access.group)

    @admin.display(description="spec")
    def spec_as_yaml(self, access: MetricAccess) -> str:
        return format_html("<pre>{}</pre>", documents.write(access.spec))

    def isolation(self, access: MetricAccess) -> str:
        if access.isolation_lifted:
            return "Lifted"
        return "Asks to be lifted" if access.wants_all_tenants else "On"

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: MetricAccess | None = None) -> bool:
        return not (obj and obj.is_resource) and super().has_delete_permission(request, obj)

    def update_row(self, row: MetricAccess, changes: Fields, form: Fields, actor: User) -> None:
        accesses.grant(row, changes, revision=form["revision_read"], actor=actor)

    def delete_row(self, row: MetricAccess, *, actor: User) -> None:
        accesses.delete(row, actor=actor)


@admin.register(Cursor)
class CursorAdmin(ReadOnlyAdmin[Cursor]):
    exclude = ["spec"]
    list_display = ["replica", "access", "access__group", "delivered_until", "series_count", "error"]
    list_select_related = ["access__group"]
    search_fields = ["replica", "access__name", "access__group__name"]


@admin.register(AllowedHost)
class AllowedHostAdmin(ServiceAdmin[AllowedHost]):
    list_display = ["origin", "group", "note"]
    list_select_related = ["group"]
    search_fields = ["origin", "group__name"]
    autocomplete_fields = ["group"]
