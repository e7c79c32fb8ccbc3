"""Base classes that keep the admin from writing around the services."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, cast

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.options import IS_POPUP_VAR
from django.contrib.admin.utils import unquote
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils.html import format_html_join
from django.utils.text import capfirst

from apps.audit import services as audit
from apps.audit.in_use import Obstacle, noun_for
from apps.audit.models import AuditEntry, Seal
from apps.audit.reading import read
from apps.audit.reading.search import matching
from apps.audit.views import deletion
from apps.core.admin_parts import Excerpt
from apps.core.amounts import format_credits, format_rough_credits
from apps.core.edit_forms import keep_changes_of_others
from apps.core.errors import InUse, Refusal, describe
from apps.core.models import IdempotencyKey, Row, StoredSecret
from apps.core.wording import listed

if TYPE_CHECKING:
    from apps.accounts.models import User

Fields = dict[str, Any]

MOST_REFUSALS_SHOWN = 10

_REFUSAL = "gshare.refusal"
_UNCHANGED = "gshare.unchanged"
_SELECTION = ["action", "select_across", ACTION_CHECKBOX_NAME]  # What the change list sent, to be sent again.


def actor_of(request: HttpRequest) -> "User":
    return cast("User", request.user)


def credits_column(attribute: str, label: str, *, sortable: bool = True, exact: bool = True) -> Any:
    spell = format_credits if exact else format_rough_credits

    @admin.display(description=label, ordering=attribute if sortable else None)
    def column(self: object, row: object) -> str | None:
        micros = getattr(row, attribute)
        return None if micros is None else spell(micros)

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
    formset = Excerpt
    template = "admin/edit_inline/excerpt.html"


class _Listing(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        self.noun = noun_for(self.model, self.result_count)
        if not (self.query or self.get_filters_params()):
            self.full_result_count = self.result_count  # Django offers "Show all" unless the two are equal.


class BaseAdmin(admin.ModelAdmin[Row]):
    show_full_result_count = False

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return _Listing

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> type[forms.ModelForm[Row]]:
        form_class: Any = super().get_form(request, *args, **kwargs)
        if not kwargs.get("change"):
            return cast(type[forms.ModelForm[Row]], form_class)

        def initialize(form: forms.ModelForm[Row], *args: Any, **kwargs: Any) -> None:
            form_class.__init__(form, *args, **kwargs)
            keep_changes_of_others(form)

        return type(form_class.__name__, (form_class,), {"__init__": initialize})

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        title = cast(Any, self.admin_site).name_of(self.model)
        return super().changelist_view(request, {"title": title, **(extra_context or {})})

    def for_each(
        self,
        request: HttpRequest,
        rows: Iterable[Row],
        service: Callable[..., object],
        done: str,
        *,
        unchanged: str = "",
        form: forms.Form | None = None,
    ) -> None:
        """Run an action row by row, so that one refusal does not undo the rest.

        A row counts as done only if the service wrote an audit entry. `unchanged` says why it might not have.
        If every row is refused, the reasons become errors of the `form`, so that its answers can be mended.
        """
        changed, untouched, refusals = 0, [], []
        for row in rows:
            try:
                with audit.watching() as entries:
                    service(row, actor=actor_of(request))
            except (Refusal, ValidationError) as error:
                refusals.append(f"{row}: {describe(error)}")
            else:
                changed += bool(entries)
                untouched += [] if entries else [row]
        if changed:
            noun = self.opts.verbose_name if changed == 1 else self.opts.verbose_name_plural
            self.message_user(request, f"{done} {changed} {noun}.", messages.SUCCESS)
        if untouched:
            message = f"There was nothing to do for {listed([str(row) for row in untouched])}. {unchanged}"
            self.message_user(request, message.strip(), messages.WARNING)
        if len(refusals) > MOST_REFUSALS_SHOWN:
            refusals[MOST_REFUSALS_SHOWN:] = [f"{len(refusals) - MOST_REFUSALS_SHOWN} more were refused."]
        for refusal in refusals:
            if form and form.fields and not (changed or untouched):
                form.add_error(None, refusal)
            else:
                self.message_user(request, refusal, messages.ERROR)

    def confirm(
        self,
        request: HttpRequest,
        rows: QuerySet[Row],
        service: Callable[..., object],
        *,
        warning: str,
        done: str,
        unchanged: str = "",
        form: forms.Form | None = None,
    ) -> HttpResponse | None:
        """`for_each`, once the admin has read the warning. The form's answers go to the service as keywords."""
        form = forms.Form(answer_of(request)) if form is None else form
        if form.is_valid():
            self.for_each(request, rows, partial(service, **form.cleaned_data), done, unchanged=unchanged, form=form)
        title = dict(self.get_action_choices(request, [])).get(request.POST.get("action", "")) or "Confirm"
        return None if form.is_valid() else self.ask(request, title, warning, form, rows)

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
            "selection": _selection_in(request),
        }
        return TemplateResponse(request, "admin/ask.html", context)

    def can_outlive_use(self, row: Row) -> bool:
        """Whether `delete_model` copes with a row that others still refer to."""
        return False

    def deletion_warning(self, request: HttpRequest, rows: Sequence[Row]) -> str:
        """What else deleting these does, for the page that asks."""
        return ""

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        actions = super().get_actions(request)
        if stock := actions.get("delete_selected"):
            actions["delete_selected"] = (BaseAdmin._delete_selected, *stock[1:])
        return actions

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Fields | None = None) -> HttpResponse:
        if (row := self.get_object(request, unquote(object_id))) is None:
            raise Http404(f"There is no such {self.opts.verbose_name}. It may have been deleted already.")
        if not self.has_delete_permission(request, row):
            return self._ask_to_delete(request, [row], object=row, status=HTTPStatus.FORBIDDEN)
        if not request.POST:
            return self._ask_to_delete(request, [row], object=row)
        name, row_id = str(row), row.pk
        try:
            self._delete(row, request)
        except (Refusal, ValidationError) as error:
            self.message_user(request, describe(error), messages.ERROR)
            return redirect(request.get_full_path())
        return self.response_delete(request, name, row_id)

    def _delete_selected(self, request: HttpRequest, rows: QuerySet[Row]) -> HttpResponse | None:
        if "post" not in request.POST:
            return self._ask_to_delete(request, list(rows))
        self.for_each(request, rows, lambda row, actor: self._delete(row, request), "Deleted")
        return None

    @transaction.atomic
    def _delete(self, row: Row, request: HttpRequest) -> None:
        if not self.has_delete_permission(request, row):
            raise InUse(Obstacle(row, []).advice)
        self.log_deletions(request, cast(Any, [row]))
        self.delete_model(request, row)

    def _ask_to_delete(
        self, request: HttpRequest, rows: list[Row], status: int = HTTPStatus.OK, **context: Any
    ) -> HttpResponse:
        is_allowed = partial(self.has_delete_permission, request)
        plan = deletion.plan(rows, is_allowed=is_allowed, can_outlive_use=self.can_outlive_use)
        noun = self.opts.verbose_name if len(rows) == 1 else self.opts.verbose_name_plural
        context |= {
            **self.admin_site.each_context(request),
            "title": f"Delete {noun}" if plan.rows else f"Cannot delete {noun}",
            "opts": self.opts,
            "deletion": plan,
            "warning": plan.rows and self.deletion_warning(request, cast(list[Row], plan.rows)),
            "selection": _selection_in(request),
            "is_popup": IS_POPUP_VAR in request.GET,
        }
        return TemplateResponse(request, "admin/delete.html", context, status=status)


def _selection_in(request: HttpRequest) -> list[tuple[str, str]]:
    return [(name, value) for name in _SELECTION for value in request.POST.getlist(name)]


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
        with audit.watching() as entries:
            if change:
                columns = {field.name for field in self.opts.concrete_fields}
                changes = {name: form.cleaned_data[name] for name in form.changed_data if name in columns}
                self.update_row(obj, changes, form.cleaned_data, actor_of(request))
            else:
                self.create_row(obj, form.cleaned_data, actor_of(request))
        if not entries:
            request.META[_UNCHANGED] = f"Nothing was changed: “{obj}” was like this already."

    def message_user(
        self, request: HttpRequest, message: Any, level: int | str = messages.INFO, *args: Any, **kwargs: Any
    ) -> None:
        """Django reports success for any form that was valid."""
        if level == messages.SUCCESS and _UNCHANGED in request.META:
            message, level = request.META[_UNCHANGED], messages.WARNING
        super().message_user(request, message, level, *args, **kwargs)

    def delete_model(self, request: HttpRequest, obj: Row) -> None:
        self.delete_row(obj, actor=actor_of(request))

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


class _ReadLog(_Listing):
    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        for reading in read(self.result_list, actor_of(request)):
            vars(reading.entry)["reading"] = reading


@admin.register(AuditEntry)
class AuditEntryAdmin(ReadOnlyAdmin[AuditEntry]):
    list_display = ["created_at", "what_happened", "action"]
    list_filter = ["created_at", "action"]
    search_fields = ["actor", "target", "=target_id", "=request_id"]
    fieldsets = [
        (None, {"fields": ["what_happened", "details", "created_at"]}),
        ("As recorded", {"fields": ["id", "action", "actor", "actor_id", "target", "target_id", "before", "after"]}),
        ("Where", {"fields": ["group_id", "organization_id", "request_id"]}),
    ]

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return _ReadLog

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> AuditEntry | None:
        if entry := super().get_object(request, object_id, from_field):
            [vars(entry)["reading"]] = read([entry], actor_of(request))
        return entry

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        return matching(queryset, actor_of(request), q=search_term), False

    def what_happened(self, entry: Any) -> str:
        return cast(str, entry.reading.sentence)

    def details(self, entry: Any) -> str:
        lines = ((capfirst(fact.label), fact.text) for fact in entry.reading.facts)
        return format_html_join("", "<div><b>{}:</b> {}</div>", lines) or "-"


@admin.register(Seal)
class SealAdmin(ReadOnlyAdmin[Seal]):
    list_display = ["number", "created_at", "entry_count", "signature"]
