from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import F

from apps.accounts.models import Group, User
from apps.accounts.scopes import Scope
from apps.core.fields import FixedPointFormField
from apps.core.limits import MAX_CREDITS, MAX_NOTE_LENGTH
from apps.credits.levels import MAX_CHOSEN
from apps.credits.models import Budget, Refill


def _positive(amount: object) -> None:
    if not amount:
        raise ValidationError("Give an amount above 0.")


def _amount(label: str = "Amount", *, may_be_zero: bool = False, **options: Any) -> FixedPointFormField:
    validators = [] if may_be_zero else [_positive]
    return FixedPointFormField(
        label=label, decimal_places=6, min_value=0, max_value=MAX_CREDITS, validators=validators, **options
    )


def _note() -> forms.CharField:
    return forms.CharField(max_length=MAX_NOTE_LENGTH, required=False, help_text="Optional. They see it too.")


class AmountForm(forms.Form):
    amount_micros = _amount()
    note = _note()


class GrantForm(forms.Form):
    """Cleans to `chosen`, which is None for everyone, `amount_micros` and `note`."""

    who = forms.ChoiceField(choices=[("chosen", "Only those listed below"), ("everyone", "Everyone")])
    chosen = forms.CharField(label="Recipients", required=False, widget=forms.Textarea({"rows": 4}))
    amount_micros = _amount("Amount for each")
    note = _note()

    def __init__(self, *args: Any, scope: Scope, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.lists_people = isinstance(scope, Group)
        what = "email addresses" if self.lists_people else "names of groups"
        self.fields["chosen"].help_text = f"Up to {MAX_CHOSEN:,} {what}, one on each line."

    def clean(self) -> dict[str, Any]:
        answers = self.cleaned_data
        text, is_for_everyone = answers.get("chosen", ""), answers.pop("who", None) == "everyone"
        parts = text.replace(",", " ").replace(";", " ").split() if self.lists_people else text.splitlines()
        names = [part.strip() for part in parts if part.strip()]
        if is_for_everyone and names:
            raise ValidationError({"chosen": "Empty this list, or choose “Only those listed below”."})
        if not (is_for_everyone or names):
            raise ValidationError({"chosen": "List at least one, or choose “Everyone”."})
        return answers | {"chosen": names or None}


class TakeBackForm(GrantForm):
    amount_micros = _amount("Amount from each", required=False, help_text="Empty is all that is unused.")

    @property
    def is_sweeping(self) -> bool:
        """It takes everything, or from everyone."""
        return self.cleaned_data["amount_micros"] is None or self.cleaned_data["chosen"] is None


class AskForm(forms.Form):
    amount_micros = _amount()
    reason = forms.CharField(max_length=MAX_NOTE_LENGTH)


class PersonalAskForm(AskForm):
    def __init__(self, *args: Any, user: User, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.groups = user.working_groups().order_by(F("personal_for").asc(nulls_first=True), "pk")
        self.fields["group"] = forms.ModelChoiceField(self.groups, empty_label=None)
        self.order_fields(["group"])


class AnswerForm(forms.Form):
    amount_micros = _amount(required=False, help_text="You can approve a different amount.")
    note = _note()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "decline" in self.data:
            del self.fields["amount_micros"]  # Whatever was typed there is beside the point.


class RefillForm(forms.Form):
    mode = forms.ChoiceField(
        label="Kind",
        choices=Refill.Mode.choices,
        help_text="“Top up to” adds what is missing. “Use it or lose it” takes back what is unused, and grants anew.",
    )
    amount_micros = _amount("Amount each month", may_be_zero=True)


class BudgetForm(forms.Form):
    amount_micros = _amount("Credits a month", may_be_zero=True)
    mode = forms.ChoiceField(
        label="When it is used up",
        choices=[(Budget.Mode.WARN, "Only warn"), (Budget.Mode.BLOCK, "Block: pause sessions and start no more")],
    )
