"""The form that uploads a list of people, and the one on its preview that says how to read it."""

from dataclasses import replace
from typing import Any

from django import forms
from django.forms import BoundField
from django.http import QueryDict

from apps.accounts.models import Role
from apps.accounts.scopes import Scope
from apps.core.fields import FixedPointFormField
from apps.core.limits import MAX_CREDITS
from apps.people.imports.columns import SHARED_MEANINGS
from apps.people.imports.rows import Choices, Heading, Layout, Value
from apps.people.imports.vocabulary import SKIP, Meaning
from apps.people.models import Import
from apps.people.services import uploads
from apps.people.views.forms import LastDayForm

_MEANINGS = {
    Meaning.IGNORE: "Not used",
    Meaning.EMAIL: "Email address",
    Meaning.NAME: "Whole name",
    Meaning.FIRST_NAME: "First name",
    Meaning.LAST_NAME: "Last name",
    Meaning.ROLE: "Role",
    Meaning.STATUS: "Whether they are enrolled",
    Meaning.GROUP: "Group in gShare",
    Meaning.CREDITS: "GPU credits to hand out",
}
_ROLES = {"": "Choose…", Role.MEMBER: "Member", Role.GUEST: "Guest", Role.GROUP_ADMIN: "Lead", SKIP: "Leave out"}
_STATUSES = {Role.MEMBER: "Import", SKIP: "Leave out"}


def _credits_each(**options: Any) -> FixedPointFormField:
    return FixedPointFormField(
        label="Credits for each person",
        required=False,
        decimal_places=6,
        min_value=0,
        max_value=MAX_CREDITS,
        help_text="From the group's wallet. What earlier imports gave them counts towards it.",
        **options,
    )


class UploadForm(LastDayForm):
    file = forms.FileField(label="Spreadsheet", help_text="CSV or xlsx, with up to 5,000 rows and 2 MB.")
    credits_micros = _credits_each()
    sheet = forms.CharField(required=False, max_length=100, help_text="Only if several have email addresses.")

    field_order = ["file", "credits_micros"]

    def __init__(self, scope: Scope, *args: Any, **kwargs: Any) -> None:
        super().__init__(scope, *args, **kwargs)
        self.fields["last_day"].help_text = "For everyone in the file who is not a lead already. Blank sets none."

    @property
    def choices(self) -> Choices:
        return Choices(sheet=self.cleaned_data["sheet"], credits_micros=self.cleaned_data["credits_micros"] or 0)


class ReadingForm(forms.Form):
    """It starts as the file is read now, so `has_changed` says whether the preview is out of date."""

    def __init__(self, upload: Import, data: QueryDict | None) -> None:
        super().__init__(data)
        self.layout, self.earlier = Layout(), uploads.choices_of(upload)
        if not upload.source:
            return
        self.layout = uploads.layout_of(upload)
        self.fields["credits_micros"] = _credits_each(initial=self.earlier.credits_micros or None)
        if encodings := uploads.encodings_of(upload):
            self.fields["encoding"] = forms.ChoiceField(
                label="The file does not name its encoding. Which spelling is right?",
                choices=list(encodings.items()),
                initial=upload.source["encoding"],
            )
        for column in self.layout.columns:
            label = column.heading or f"Column {column.number}"
            self._add(f"column_{column.number}", label, _MEANINGS, column.meaning)
        for index, each in enumerate(self.layout.roles):
            self._add(f"value_{index}", each.value, _STATUSES if each.is_status else _ROLES, each.meaning)

    def _add(self, name: str, label: str, options: dict[Any, str], initial: str) -> None:
        choices = [(str(value), text) for value, text in options.items()]
        self.fields[name] = forms.ChoiceField(label=label, choices=choices, initial=initial, required="" not in options)

    @property
    def columns(self) -> list[tuple[Heading, BoundField]]:
        return [(column, self[f"column_{column.number}"]) for column in self.layout.columns]

    @property
    def values(self) -> list[tuple[Value, BoundField]]:
        return [(value, self[f"value_{index}"]) for index, value in enumerate(self.layout.roles)]

    @property
    def choices(self) -> Choices:
        """A meaning that only one column can have moves to the column that has just been given it."""
        answers = self.cleaned_data
        changed = {
            str(each.number): answers[field.name] for each, field in self.columns if field.name in self.changed_data
        }
        taken = set(changed.values()) - SHARED_MEANINGS
        shown = {
            str(each.number): Meaning.IGNORE if each.meaning in taken else each.meaning for each, _ in self.columns
        }
        if self.layout.question:  # Names are guessed better once the addresses are known.
            shown = {number: meaning for number, meaning in shown.items() if meaning != Meaning.IGNORE}
        roles = {each.value: answers[field.name] for each, field in self.values if field.name in self.changed_data}
        return replace(
            self.earlier,
            encoding=answers.get("encoding", ""),
            columns=shown | changed if changed else self.earlier.columns,
            roles=self.earlier.roles | roles,
            credits_micros=answers.get("credits_micros") or 0,
        )
