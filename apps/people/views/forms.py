"""The forms under People, and the pages that show a form or ask for a yes."""

from datetime import date, datetime
from typing import Any

from django import forms
from django.forms import BaseForm
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from apps.accounts.models import GROUP_ROLES, Group, Organization, Role
from apps.accounts.scopes import Scope
from apps.core.limits import MAX_NAME_LENGTH
from apps.core.months import validate_time_zone
from apps.core.views.guards import SignedInRequest
from apps.core.wording import END_OF_DAY

_ROLES = [(role.value, role.label) for role in GROUP_ROLES]


class LastDayForm(forms.Form):
    last_day = forms.DateField(
        required=False,
        widget=forms.DateInput(attrs={"type": "date"}),
        help_text="The membership ends with this day. Blank is never.",
    )

    def __init__(self, scope: Scope, *args: Any, **kwargs: Any) -> None:
        self.scope = scope
        super().__init__(*args, **kwargs)

    def clean_last_day(self) -> date | None:
        day: date | None = self.cleaned_data["last_day"]
        today = timezone.localdate(timezone=self.scope.zone)
        if day and not (today <= day and day.year <= today.year + 100):
            raise forms.ValidationError("Give today or a later day, within 100 years.")
        return day

    @property
    def expires_at(self) -> datetime | None:
        day = self.cleaned_data["last_day"]
        return datetime.combine(day, END_OF_DAY, self.scope.zone) if day else None


class MemberForm(LastDayForm):
    role = forms.ChoiceField(choices=_ROLES, initial=Role.MEMBER, help_text="Guests cannot run sessions.")

    field_order = ["email", "group", "role"]


class NewPersonForm(MemberForm):
    email = forms.EmailField(max_length=254)

    def __init__(self, scope: Scope, *args: Any, **kwargs: Any) -> None:
        super().__init__(scope, *args, **kwargs)
        if isinstance(scope, Organization):
            self.fields["group"] = forms.ModelChoiceField(
                scope.all_groups().unarchived(), required=False, empty_label="None"
            )
            roles = [*_ROLES, (Role.ORG_ADMIN.value, Role.ORG_ADMIN.label)]
            self.fields["role"] = forms.ChoiceField(choices=roles, initial=Role.MEMBER)
            self.order_fields(self.field_order)

    def clean(self) -> None:
        is_org_admin = self.cleaned_data.get("role") == Role.ORG_ADMIN
        if "group" in self.cleaned_data and is_org_admin != (self.cleaned_data["group"] is None):
            self.add_error("group", "An org admin takes no group, and every other role takes one.")

    @property
    def place(self) -> Scope:
        group: Group | None = self.cleaned_data.get("group")
        return group or self.scope


class GroupForm(forms.Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH)


class TimeZoneForm(forms.Form):
    time_zone = forms.CharField(
        required=False,
        max_length=64,
        validators=[validate_time_zone],
        help_text="Such as Europe/Berlin. Its people see times in it, and months begin in it. Blank is the site's.",
    )


def form_page(
    request: SignedInRequest, scope: Scope, form: BaseForm, *, title: str, button: str, hint: str = "", **more: object
) -> HttpResponse:
    context = {"scope": scope, "tab": "manage_people", "form": form, "title": title, "button": button, "hint": hint}
    return render(request, "people/form.html", context | more)


def confirm(
    request: SignedInRequest, scope: Scope, question: str, effect: str, button: str, **more: object
) -> HttpResponse:
    context = {"scope": scope, "question": question, "effect": effect, "button": button}
    return render(request, "people/confirm.html", context | more)
