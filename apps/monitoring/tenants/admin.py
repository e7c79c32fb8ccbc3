from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from apps.accounts.models import Group, User
from apps.audit.admin import Fields, ReadOnlyAdmin, ServiceAdmin, actor_of, answer_of
from apps.core.admin_parts import picker
from apps.core.errors import Refusal, describe
from apps.core.limits import MAX_NAME_LENGTH, MAX_TOKEN_DAYS
from apps.fleet.models import Cluster
from apps.metrics.models import Backend
from apps.monitoring.tenants.models import MetricsToken, NamespaceBinding
from apps.monitoring.tenants.services import bindings, tokens


class BindingForm(forms.ModelForm[NamespaceBinding]):
    class Meta:
        help_texts = {"namespace": "The group can then read every series whose namespace label has this name."}


@admin.register(NamespaceBinding)
class NamespaceBindingAdmin(ServiceAdmin[NamespaceBinding]):
    form = BindingForm
    fields = ["group", "cluster", "namespace", "history_from", "created_at", "ended_at"]
    autocomplete_fields = ["group"]
    list_display = ["namespace", "cluster", "group", "state", "history_from"]
    list_filter = [("ended_at", admin.EmptyFieldListFilter), "cluster"]
    list_select_related = ["cluster", "group"]
    search_fields = ["namespace", "group__name"]
    actions = ["unbind"]

    def get_readonly_fields(self, request: HttpRequest, obj: NamespaceBinding | None = None) -> list[str]:
        return [*(["group", "cluster", "namespace"] if obj else []), "created_at", "ended_at"]

    def get_field_queryset(self, db: str | None, db_field: object, request: HttpRequest) -> QuerySet[Cluster] | None:
        is_cluster = db_field is self.opts.get_field("cluster")
        return Cluster.objects.registered().filter(kind=Cluster.Kind.KUBERNETES) if is_cluster else None

    def has_delete_permission(self, request: HttpRequest, obj: NamespaceBinding | None = None) -> bool:
        return False  # An ended binding keeps its history from the next group.

    def create_row(self, row: NamespaceBinding, form: Fields, actor: User) -> None:
        bindings.bind(row, actor=actor)

    def update_row(self, row: NamespaceBinding, changes: Fields, form: Fields, actor: User) -> None:
        bindings.change(row, changes, actor=actor)

    @admin.action(description="Unbind")
    def unbind(self, request: HttpRequest, rows: QuerySet[NamespaceBinding]) -> HttpResponse | None:
        warning = "The group can no longer read these namespaces' metrics, past or present."
        return self.confirm(request, rows, bindings.unbind, warning=warning, done="Ended")


class NewTokenForm(forms.Form):
    group = forms.ModelChoiceField(Group.objects.all(), widget=picker(MetricsToken, "group"))
    name = forms.CharField(max_length=MAX_NAME_LENGTH)
    days = forms.IntegerField(min_value=1, max_value=MAX_TOKEN_DAYS, initial=tokens.DEFAULT_DAYS)


@admin.register(MetricsToken)
class MetricsTokenAdmin(ReadOnlyAdmin[MetricsToken]):
    fields = list_display = ("name", "group", "state", "created_by", "created_at", "expires_at", "last_used_at")
    list_filter = [("revoked_at", admin.EmptyFieldListFilter), "last_used_at"]
    search_fields = ["name", "group__name"]
    actions = ["revoke"]

    def has_add_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return actor_of(request).is_super_admin

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Fields | None = None) -> HttpResponse:
        """A page of our own, since the secret has to be shown and cannot be kept."""
        form = NewTokenForm(answer_of(request))
        if form.is_valid():
            try:
                _token, secret = tokens.issue(**form.cleaned_data, actor=actor_of(request))
                return self.tell(request, "Copy the token now. It is shown only this once.", [secret])
            except (Refusal, ValidationError) as error:
                form.add_error(None, describe(error))
        return self.ask(request, "Add metrics token", "It reads one group's metrics, and opens nothing else.", form)

    @admin.action(description="Revoke")
    def revoke(self, request: HttpRequest, rows: QuerySet[MetricsToken]) -> None:
        self.for_each(request, rows, tokens.revoke, "Revoked")


@admin.register(Backend)
class BackendAdmin(ReadOnlyAdmin[Backend]):
    list_display = ("name", "cluster", "source", "shard", "healthy", "problem", "checked_at")
    fields = ("name", "cluster", "source", "address", "shard", "is_behind", "healthy", "problem", "checked_at")
    list_filter = ["cluster", "source"]
    search_fields = ["name", "cluster__name"]

    @admin.display(boolean=True)
    def healthy(self, backend: Backend) -> bool:
        return backend.is_healthy
