import re
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from typing import Any, cast

from django import forms
from django.http import QueryDict

from apps.accounts import workplaces
from apps.accounts.models import User
from apps.catalog.models import Offering, Preset
from apps.core.limits import MAX_CARDS_PER_SESSION, MAX_NAME_LENGTH
from apps.core.wording import counted, format_duration
from apps.sessions.bookings.limits import MAX_BOOKING_SEATS, MAX_BOOKING_WEEKS
from apps.sessions.bookings.models import Booking
from apps.sessions.bookings.orders import draft_bookings
from apps.sessions.lessons.limits import STARTS_AHEAD, TIME_TO_FINISH
from apps.sessions.lessons.orders import draft_lessons
from apps.sessions.models import Session
from apps.sessions.orders import GpuOrder, Size
from apps.sessions.session_templates.models import SessionTemplate
from apps.sessions.states import ENDED_STATES
from apps.sessions.views.order_form import SHARES

CLOCK_FORMAT = "%Y-%m-%dT%H:%M"

_SIZES = {share: f"{name} of a card" for share, name in SHARES.items()} | {
    str(count): counted(count, "whole card") for count in range(1, MAX_CARDS_PER_SESSION + 1)
}


class ClockField(forms.Field):
    """A time with no zone yet, since that depends on the group which is chosen beside it."""

    widget = forms.DateTimeInput({"type": "datetime-local"}, CLOCK_FORMAT)

    def to_python(self, value: Any) -> datetime | None:
        try:
            return datetime.fromisoformat(value) if value else None
        except ValueError:
            raise forms.ValidationError("Give a day and a time, as in 2030-03-12 10:00.") from None


class BookingForm(forms.Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH, required=False, help_text="As the calendar shows it.")
    group = forms.ChoiceField(help_text="Only sessions in this group get the cards.")
    audience = forms.ChoiceField(label="For", choices={"me": "Only me", "group": "Everyone in the group"})
    starts_at = ClockField(label="From")
    ends_at = ClockField(label="To")
    weeks = forms.IntegerField(
        label="Weeks", min_value=1, max_value=MAX_BOOKING_WEEKS, initial=1, help_text="More than 1 repeats it weekly."
    )
    skip = forms.CharField(
        label="Days to skip",
        max_length=20 * MAX_BOOKING_WEEKS,
        required=False,
        help_text="As in 2030-04-23, 2030-04-30.",
    )
    offering = forms.ModelChoiceField(Offering.objects.none(), label="Model", empty_label=None)
    size = forms.ChoiceField(label="GPU for each seat", choices=_SIZES, initial="1")
    seats = forms.IntegerField(
        min_value=1, max_value=MAX_BOOKING_SEATS, initial=1, help_text="One for each session, such as each student's."
    )
    preset = forms.ModelChoiceField(Preset.objects.enabled(), label="CPU and memory for each seat", empty_label=None)
    session = forms.ModelChoiceField(
        Session.objects.none(),
        required=False,
        empty_label="A new one",
        help_text="One that has run may be tied to its cluster or node, so the booking is made there.",
    )

    def __init__(self, answers: QueryDict | None, *, user: User, offerings: list[Offering], **options: Any) -> None:
        super().__init__(answers, **options)
        self.user, self.groups = user, {workplaces.key_of(group): group for group in workplaces.choices_of(user)}
        choices = {key: workplaces.label_of(group) for key, group in self.groups.items()}
        cast(forms.ChoiceField, self.fields["group"]).choices = choices
        models = Offering.objects.filter(pk__in=[offering.pk for offering in offerings])
        cast("forms.ModelChoiceField[Offering]", self.fields["offering"]).queryset = models
        sessions = user.sessions.exclude(state__in=ENDED_STATES).exclude(namespace="").filter(job=None)
        cast("forms.ModelChoiceField[Session]", self.fields["session"]).queryset = sessions

    def clean_skip(self) -> list[date]:
        try:
            return [date.fromisoformat(word) for word in re.findall(r"[^\s,;]+", self.cleaned_data["skip"])]
        except ValueError:
            raise forms.ValidationError("Write each day as in 2030-04-23, with commas between.") from None

    def drafts(self) -> list[Booking]:
        answers = dict(self.cleaned_data)
        offerings, size = [answers.pop("offering")], Decimal(answers.pop("size"))
        gpu = GpuOrder.share(offerings, size) if size < 1 else GpuOrder.whole_cards(offerings, int(size))
        group, is_shared = self.groups[answers.pop("group")], answers.pop("audience") == "group"
        return draft_bookings(self.user, gpu=gpu, group=group, is_shared=is_shared, **answers)


class LessonForm(BookingForm):
    """The template gives the size and the group."""

    starts_sessions = forms.BooleanField(
        label=f"Start every student's session {format_duration(STARTS_AHEAD)} before", required=False, initial=True
    )
    pauses_sessions = forms.BooleanField(
        label=f"Pause them {format_duration(TIME_TO_FINISH)} after the end, unless a student keeps theirs running",
        required=False,
        initial=True,
    )

    def __init__(
        self, answers: QueryDict | None, *, user: User, offerings: list[Offering], template: SessionTemplate
    ) -> None:
        super().__init__(answers, user=user, offerings=[each for each in offerings if each in template.offerings])
        self.template = template
        for name in ("group", "audience", "size", "preset", "session"):
            del self.fields[name]

    def drafts(self) -> list[Booking]:
        answers, size = dict(self.cleaned_data), Size.of(self.template).gpu
        gpu = size and replace(size, offerings=(answers.pop("offering"),))
        return draft_lessons(self.user, template=self.template, gpu=gpu, **answers)
