"""Reading what a report is asked, the same way for pages and for the API."""

import re
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest, QueryDict
from django.utils import timezone

from apps.accounts.models import User
from apps.audit.access import get_administered
from apps.core.errors import Forbidden
from apps.core.ids import ID_PATTERN
from apps.core.months import Month
from apps.reports.spending.breakdown import By, Report, tally
from apps.reports.spending.question import MAX_MONTHS, Question, Subject, zone_of

ME, SITE = "me", "site"
SUBJECT_PATTERN = f"(?P<pk>{ME}|{SITE}|{ID_PATTERN})"


def get_subject(request: HttpRequest, user: User, pk: str) -> Subject:
    if pk == ME:
        return user
    if pk != SITE:
        return get_administered(request, user, pk)
    if not user.is_super_admin:
        raise Forbidden("Only a super_admin can see the whole site's reports.")
    return None


class MonthField(forms.Field):
    widget = forms.TextInput({"type": "month"})

    def to_python(self, value: Any) -> Month:
        if not (match := re.fullmatch(r"(2[0-9]{3})-(0[1-9]|1[0-2])", str(value).strip())):
            raise ValidationError("Give a year and a month, such as 2030-03.")
        return Month(int(match[1]), int(match[2]))


class QuestionForm(forms.Form):
    """Without months it is about this one, and with one of the two, about that one."""

    first = MonthField(label="From")
    last = MonthField(label="To")
    by = forms.TypedChoiceField(choices=By.choices, coerce=By)

    def __init__(self, subject: Subject, query: QueryDict) -> None:
        self.subject, self.this_month = subject, Month.of(timezone.now(), zone_of(subject))
        first = query.get("first") or query.get("last") or str(self.this_month)
        by = query.get("by") or (By.MODEL if isinstance(subject, User) else By.PERSON if subject else By.GROUP)
        super().__init__({"first": first, "last": query.get("last") or first, "by": by})

    def clean(self) -> None:
        first, last = self.cleaned_data.get("first"), self.cleaned_data.get("last")
        if first and last and last < first:
            self.add_error("last", "This is before the first month.")
        elif first and last and last >= first + MAX_MONTHS:
            self.add_error("last", f"A report covers at most {MAX_MONTHS} months.")

    @property
    def by_chosen(self) -> By:
        return By(self.cleaned_data["by"])

    def question(self) -> Question:
        return Question(self.subject, self.cleaned_data["first"], self.cleaned_data["last"])

    def report(self) -> Report:
        question = self.question()
        return Report(question, tally(question))
