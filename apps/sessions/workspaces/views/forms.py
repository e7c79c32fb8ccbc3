import re
from typing import Any, cast

from django import forms
from django.db.models import QuerySet
from django.http import QueryDict

from apps.accounts import workplaces
from apps.accounts.models import Group, User
from apps.core.limits import MAX_NAME_LENGTH
from apps.fleet.models import StorageClass
from apps.storage.limits import MAX_PEOPLE_AT_ONCE, MAX_VOLUME_GIB

SUGGESTED_GIB = 10
_LONGEST_EMAIL = 254


class InGroupForm(forms.Form):
    """Asks for the group only if there is a choice, or if the only one may not be taken for granted."""

    def __init__(
        self, answers: QueryDict | None, groups: QuerySet[Group], *, must_ask: bool = False, **options: Any
    ) -> None:
        super().__init__(answers, **options)
        self.first_groups = list(groups[:2])
        if len(self.first_groups) > 1 or (must_ask and self.first_groups):
            cast("forms.ModelChoiceField[Group]", self.fields["group"]).queryset = groups
        else:
            del self.fields["group"]

    @property
    def chosen_group(self) -> Group | None:
        return self.cleaned_data.get("group") or next(iter(self.first_groups), None)


class VolumeForm(InGroupForm):
    name = forms.CharField(max_length=MAX_NAME_LENGTH)
    size_gib = forms.IntegerField(label="Size (GiB)", min_value=1, max_value=MAX_VOLUME_GIB, initial=SUGGESTED_GIB)
    group = forms.ModelChoiceField(
        Group.objects.none(), empty_label="Choose a group", help_text="Its sessions can mount it."
    )
    storage_class = forms.ModelChoiceField(
        StorageClass.objects.none(), label="Storage", empty_label=None, widget=forms.RadioSelect
    )

    def __init__(self, answers: QueryDict | None, groups: QuerySet[Group], *, user: User, personal: bool) -> None:
        super().__init__(answers, groups, must_ask=personal and not _has_usual_group(user))
        offered = StorageClass.objects.visible_to(user).offered().select_related("cluster")
        field = cast("forms.ModelChoiceField[StorageClass]", self.fields["storage_class"])
        field.queryset = offered.order_by("-any_node", "monthly_rate_micros", "name")
        field.initial = field.queryset.first()

    @property
    def has_storage(self) -> bool:
        return self.fields["storage_class"].initial is not None

    def answers(self) -> dict[str, Any]:
        return self.cleaned_data | {"group": self.chosen_group}


class ShareForm(InGroupForm):
    group = forms.ModelChoiceField(Group.objects.none(), empty_label=None)
    emails = forms.CharField(
        label="People",
        required=False,
        max_length=MAX_PEOPLE_AT_ONCE * _LONGEST_EMAIL,
        widget=forms.Textarea({"rows": 2, "placeholder": "Everyone in the group"}),
        help_text="Members' email addresses. Leave it empty for the whole group.",
    )
    access = forms.ChoiceField(choices={"read": "Read-only", "write": "Read-write"})

    def clean_emails(self) -> list[str]:
        typed = self.cleaned_data["emails"]
        return re.findall(r"[^\s,;]+", typed) or typed.split()  # A stray comma must not stand for everyone.

    def answers(self) -> dict[str, Any]:
        answers = self.cleaned_data
        return {"group": self.chosen_group, "emails": answers["emails"], "writable": answers["access"] == "write"}


class GrowForm(forms.Form):
    size_gib = forms.IntegerField(
        label="New size (GiB)", min_value=1, max_value=MAX_VOLUME_GIB, help_text="It cannot be made smaller again."
    )


def _has_usual_group(user: User) -> bool:
    try:
        workplaces.default_group(user)
    except workplaces.GroupNeeded:
        return False
    return True
