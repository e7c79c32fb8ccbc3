"""Base classes that keep the admin from writing around the services."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from apps.audit import services as audit
from apps.audit.models import AuditEntry, Seal
from apps.core.amounts import format_credits
from apps.core.edit_forms import keep_changes_of_others
from apps.core.errors import Refusal, describe
from apps.core.models import IdempotencyKey, Row, StoredSecret

if TYPE_CHECKING:
    from apps.accounts.models import User

Fields = dict[str, Any]

_REFUSAL = "gshare.refusal"
_SELECTION = ["action", "select_across", ACTION_CHECKBOX_NAME]  # What the change list sent, to be sent again.


def actor_of(request: HttpRequest) -> "User":
    return cast("User", request.user)


def credits_column(attribute: str, label: str, *, sortable: bool = True) -> Any:
    @admin.display(description=label, ordering=attribute if sortable else None)
    def column(self: object, row: object) -> str | None:
        micros = getattr(row, attribute)
        return None if micros is None else format_credits(micros)

    return column


def count_column(annotation: str, label: str) -> Any:
    @admin.display(description=label, ordering=annotation)
    def column(self: object, row: object) -> object:
        return getattr(row, annotation)

    return column


class ReadOnly:
    def has_add_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False


class ReadOnlyInline(ReadOnly, admin.TabularInline[Any, Any]):
    show_change_link = True


class BaseAdmin(admin.ModelAdmin[Row]):
    show_full_result_count = False

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> type[forms.ModelForm[Row]]:
        form_class: Any = super().get_form(request, *args, **kwargs)
        if not kwargs.get("change"):
            return cast(type[forms.ModelForm[Row]], form_class)

        def initialize(form: forms.ModelForm[Row], *args: Any, **kwargs: Any) -> None:
            form_class.__init__(form, *args, **kwargs)
            keep_changes_of_others(form)

        return type(form_class.__name__, (form_class,), {"__init__": initialize})

    def for_each(self, request: HttpRequest, rows: QuerySet[Row], service: Callable[..., object], done: str) -> None:
        """Run an action row by row, so that one refusal does not undo the rest."""
        succeeded = 0
        for row in rows:
            try:
                service(row, actor=actor_of(request))
                succeeded += 1
            except (Refusal, ValidationError) as error:
                self.message_user(request, f"{row}: {describe(error)}", messages.ERROR)
        if succeeded:
            noun = self.opts.verbose_name if succeeded == 1 else self.opts.verbose_name_plural
            self.message_user(request, f"{done} {succeeded} {noun}.", messages.SUCCESS)

    def confirm(
        self,
        request: HttpRequest,
        rows: QuerySet[Row],
        service: Callable[..., object],
        *,
        warning: str,
        done: str,
        form: forms.Form | None = None,
    ) -> HttpResponse | None:
        """`for_each`, once the admin has read the warning. The form's answers go to the service as keywords."""
        form = forms.Form(answer_of(request)) if form is None else form
        if not form.is_valid():
            return self.ask(request, "Confirm", warning, form, rows)
        self.for_each(request, rows, partial(service, **form.cleaned_data), done)
        return None

    def tell(self, request: HttpRequest, title: str, lines: list[str]) -> HttpResponse:
        context = {**self.admin_site.each_context(request), "title": title, "lines": lines, "opts": self.opts}
        return TemplateResponse(request, "admin/tell.html", context)

    def ask(
        self,
        request: HttpRequest,
        title: str,
        explanation: str,
        form: forms.BaseForm,
        rows: QuerySet[Row] | None = None,
    ) -> HttpResponse:
        """Show a form of our own. With `rows`, submitting it repeats the action on them."""
        context = {
            **self.admin_site.each_context(request),
            "title": title,
            "explanation": explanation,
            "form": form,
            "opts": self.opts,
            "rows": rows,
            "selection": [(name, value) for name in _SELECTION for value in request.POST.getlist(name)],
        }
        return TemplateResponse(request, "admin/ask.html", context)


def answer_of(request: HttpRequest) -> Any:
    """The data for a form shown by `ask`, or None before it has been shown."""
    return request.POST if "answered" in request.POST else None


class ReadOnlyAdmin(ReadOnly, BaseAdmin[Row]):
    pass


class ServiceAdmin(BaseAdmin[Row]):
    """Saves and deletes through `create_row`, `update_row` and `delete_row`."""

    def create_row(self, row: Row, form: Fields, actor: "User") -> None:
        audit.create(row, actor=actor)

    def update_row(self, row: Row, changes: Fields, form: Fields, actor: "User") -> None:
        audit.update(row, changes, actor=actor)

    def delete_row(self, row: Row, *, actor: "User") -> None:
        audit.delete(row, actor=actor)

    def save_model(self, request: HttpRequest, obj: Row, form: forms.ModelForm[Row], change: bool) -> None:
        if not change:
            self.create_row(obj, form.cleaned_data, actor_of(request))
            return
        columns = {field.name for field in self.opts.concrete_fields}
        changes = {name: form.cleaned_data[name] for name in form.changed_data if name in columns}
        self.update_row(obj, changes, form.cleaned_data, actor_of(request))

    def delete_model(self, request: HttpRequest, obj: Row) -> None:
        self.delete_row(obj, actor=actor_of(request))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Row]) -> None:
        for row in queryset:
            self.delete_model(request, row)

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            return super().changeform_view(request, *args, **kwargs)
        except (Refusal, ValidationError) as error:
            # It has been rolled back. Go round again, to show the refusal above what was typed.
            request.META[_REFUSAL] = describe(error)
            return super().changeform_view(request, *args, **kwargs)

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> type[forms.ModelForm[Row]]:
        form_class = super().get_form(request, *args, **kwargs)
        if _REFUSAL not in request.META:
            return form_class

        def refuse(form: object) -> None:
            raise ValidationError(request.META[_REFUSAL])

        return type("RefusedForm", (form_class,), {"clean": refuse})


@admin.register(IdempotencyKey)
class IdempotencyKeyAdmin(ReadOnlyAdmin[IdempotencyKey]):
    fields = list_display = ("key", "caller_id", "created_at")
    search_fields = ["key", "caller_id"]


@admin.register(StoredSecret)
class StoredSecretAdmin(ReadOnlyAdmin[StoredSecret]):
    fields = list_display = ("reference",)
    search_fields = ["reference"]


@admin.register(AuditEntry)
class AuditEntryAdmin(ReadOnlyAdmin[AuditEntry]):
    list_display = ["created_at", "actor", "action", "target", "change"]
    list_filter = ["created_at", "action"]
    search_fields = ["actor", "target", "=target_id", "=request_id"]

    def change(self, entry: AuditEntry) -> str:
        if not (entry.before and entry.after):
            return str(entry.after.get("attempt", ""))
        return "; ".join(f"{name}: {old} → {entry.after.get(name)}" for name, old in entry.before.items())[:200]


@admin.register(Seal)
class SealAdmin(ReadOnlyAdmin[Seal]):
    list_display = ["number", "created_at", "entry_count", "signature"]
