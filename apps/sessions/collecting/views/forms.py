from datetime import datetime
from typing import Any

from django import forms
from django.utils import timezone

from apps.accounts.models import Group
from apps.sessions.collecting.limits import MAX_FOLDER_LENGTH
from apps.sessions.session_templates.models import SessionTemplate


class TimeForm(forms.Form):
    due_at = forms.DateTimeField(
        label="When", required=False, widget=forms.DateTimeInput({"type": "datetime-local"}, "%Y-%m-%dT%H:%M")
    )

    def __init__(self, group: Group, *args: Any, due_at: datetime | None = None, **kwargs: Any) -> None:
        self.zone = group.zone
        super().__init__(*args, **kwargs)
        self.initial["due_at"] = due_at and timezone.make_naive(due_at, self.zone)
        self.fields["due_at"].help_text = f"In {self.zone}. Leave it empty to collect now."

    def full_clean(self) -> None:
        with timezone.override(self.zone):
            super().full_clean()


class CollectForm(TimeForm):
    template = forms.ModelChoiceField(SessionTemplate.objects.none(), label="From the sessions of", empty_label=None)
    folder = forms.CharField(max_length=MAX_FOLDER_LENGTH, help_text="In the home folder, such as homework/week-1.")

    field_order = ["template", "folder"]

    def __init__(self, group: Group, *args: Any, **kwargs: Any) -> None:
        super().__init__(group, *args, **kwargs)
        self.templates = SessionTemplate.objects.of_group(group).filter(staff_may_collect=True)
        self.fields["template"].queryset = self.templates  # type: ignore[attr-defined]  # It is a ModelChoiceField.
