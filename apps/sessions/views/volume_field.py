from collections.abc import Iterable
from typing import Any

from django import forms

from apps.accounts.models import Group, User
from apps.fleet.models import Cluster
from apps.storage import access
from apps.storage.limits import MAX_VOLUMES_PER_SESSION
from apps.storage.models import Volume


class VolumesField(forms.MultipleChoiceField):
    """A tick for each volume that a person can mount in a session of one of these groups."""

    def __init__(self, user: User, groups: Iterable[Group], cluster: Cluster | None = None) -> None:
        offers = access.mountable(user, groups)
        self.offers = {volume: groups for volume, groups in offers.items() if cluster in (None, volume.cluster)}
        super().__init__(
            label="Volumes",
            choices=[(volume.pk, volume.name) for volume in self.offers],
            required=False,
            error_messages={"invalid_choice": "One of these is no longer yours to mount."},
        )

    def clean(self, value: Any) -> list[Volume]:
        ticked = set(super().clean(value))
        if len(ticked) > MAX_VOLUMES_PER_SESSION:
            raise forms.ValidationError(f"Tick at most {MAX_VOLUMES_PER_SESSION}.")
        return [volume for volume in self.offers if volume.pk in ticked]
