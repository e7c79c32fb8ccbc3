from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.accounts.models import Group, Organization, User
from apps.audit.admin import (
    Fields,
    ReadOnlyAdmin,
    ReadOnlyInline,
    ServiceAdmin,
    actor_of,
    answer_of,
    credits_column,
)
from apps.core.admin_parts import picker
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.views.refusals import refusal_as_form_error
from apps.fleet.models import Cluster
from apps.storage.models import PosixIdentity, Volume, VolumeGrant, VolumeShare
from apps.storage.services import registration, volumes


class RegistrationForm(forms.Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH)
    cluster = forms.ModelChoiceField(Cluster.objects.registered())
    nfs_export = forms.CharField(label="NFS export", required=False, help_text="As in nfs.example.org:/datasets.")
    claim = forms.CharField(label="Or a claim", required=False, help_text="As in namespace/name.")
    host_folder = forms.CharField(
        label="Or a folder", required=False, help_text="On this machine, for its own sessions, as in /srv/datasets."
    )
    groups = forms.ModelMultipleChoiceField(
        Group.objects.all(),
        widget=picker(VolumeGrant, "group", several=True),
        required=False,
        help_text="Their members can read it, until their admins say otherwise.",
    )
    organizations = forms.ModelMultipleChoiceField(
        Organization.objects.all(),
        widget=picker(VolumeGrant, "organization", several=True),
        required=False,
        help_text="Their admins choose who gets it.",
    )
    writable = forms.BooleanField(label="They may share it read-write", required=False)


class GrantInline(ReadOnlyInline):
    model = VolumeGrant
    fields = ["group", "organization", "writable"]


@admin.register(Volume)
class VolumeAdmin(ReadOnlyAdmin[Volume]):
    fields = [
        *("id", "name", "kind", "owner", "group", "cluster", "storage_class", "size_gib", "namespace"),
        *("any_node", "nodes", "nfs_export", "claim", "host_folder", "can_be_written", "charged", "written_off"),
        *("created_at", "deleted_at", "purge_due_at"),
    ]
    inlines = [GrantInline]
    list_display = ["name", "kind", "owner", "group", "cluster", "size_gib", "is_unpaid", "purge_due_at"]
    list_filter = ["cluster", "is_unpaid", ("deleted_at", admin.EmptyFieldListFilter)]
    search_fields = ["name", "=id", "owner__email", "group__name", "nfs_export", "claim", "host_folder"]
    actions = ["delete", "restore", "erase"]

    charged = credits_column("charged_micros", "charged")
    written_off = credits_column("written_off_micros", "written off")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Volume]:
        return Volume.objects.with_related()

    def has_add_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return True

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: object = None) -> HttpResponse:
        """Not the stock view, which would hold a transaction open while the cluster is asked."""
        form = RegistrationForm(answer_of(request))
        if form.is_valid():
            answers = dict(form.cleaned_data)
            audience = {name: answers.pop(name) for name in ("groups", "organizations", "writable")}
            with refusal_as_form_error(form):
                volume = registration.register(registration.examine(**answers), **audience, actor=actor_of(request))
                self.message_user(request, f"Registered {volume}.", messages.SUCCESS)
                return redirect("admin:storage_volume_change", volume.pk)
        explanation = "For files that exist already. gShare never deletes them, or changes whose they are."
        return self.ask(request, "Register volume", explanation, form)

    @admin.action(description="Delete, or unregister")
    def delete(self, request: HttpRequest, rows: QuerySet[Volume]) -> HttpResponse | None:
        warning = "Their files are erased after the grace period, except those of registered volumes."
        return self.confirm(request, rows, volumes.delete, warning=warning, done="Deleted")

    @admin.action(description="Restore")
    def restore(self, request: HttpRequest, rows: QuerySet[Volume]) -> None:
        self.for_each(request, rows, volumes.restore, "Restored")

    @admin.action(description="Erase now, if deleted")
    def erase(self, request: HttpRequest, rows: QuerySet[Volume]) -> HttpResponse | None:
        warning = "They can no longer be restored. Their files are erased at once, except those of registered volumes."
        return self.confirm(request, rows, volumes.erase, warning=warning, done="Erased")


@admin.register(VolumeGrant)
class VolumeGrantAdmin(ServiceAdmin[VolumeGrant]):
    autocomplete_fields = list_select_related = ["volume", "group", "organization"]
    list_display = ["volume", "group", "organization", "writable"]
    search_fields = ["volume__name", "group__name", "organization__name"]

    def get_readonly_fields(self, request: HttpRequest, obj: VolumeGrant | None = None) -> list[str]:
        return ["volume", "group", "organization"] if obj else []

    def create_row(self, row: VolumeGrant, form: Fields, actor: User) -> None:
        registration.grant(row, actor=actor)

    def update_row(self, row: VolumeGrant, changes: Fields, form: Fields, actor: User) -> None:
        registration.change_grant(row, changes, actor=actor)

    def delete_row(self, row: VolumeGrant, *, actor: User) -> None:
        registration.revoke(row, actor=actor)


@admin.register(VolumeShare)
class VolumeShareAdmin(ReadOnlyAdmin[VolumeShare]):
    list_display = ["volume", "group", "user", "writable"]
    list_select_related = ["volume", "group", "user"]
    search_fields = ["volume__name", "group__name", "user__email"]


@admin.register(PosixIdentity)
class PosixIdentityAdmin(ServiceAdmin[PosixIdentity]):
    autocomplete_fields = list_select_related = ["user"]
    list_display = ["user", "uid", "gid", "extra_gids"]
    search_fields = ["user__email", "=uid"]
