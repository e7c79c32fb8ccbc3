from collections.abc import Iterable
from typing import Any, NamedTuple

from django import forms

from apps.accounts.models import Group, User
from apps.sessions.models import Session
from apps.sessions.workspaces import volume_paths
from apps.storage import access
from apps.storage.limits import MAX_VOLUMES_PER_SESSION
from apps.storage.models import Volume


class Offer(NamedTuple):
    group: Group
    writable: bool
    folder: str


class VolumesField(forms.MultipleChoiceField):
    """A tick for each volume that a person can mount in a session of one of these groups."""

    def __init__(self, user: User, groups: Iterable[Group], session: Session | None = None) -> None:
        offers, cluster = access.mountable(user, groups), session.cluster if session else None
        offers = {volume: groups for volume, groups in offers.items() if cluster in (None, volume.cluster)}
        if session:
            own = volume_paths.in_session(session)
            folders = {volume: {session.group: own.get(volume.pk, volume.folder)} for volume in offers}
        else:
            folders = volume_paths.in_new_sessions(user, offers)
        self.offers = {
            volume: [Offer(group, writable, folders[volume][group]) for group, writable in groups.items()]
            for volume, groups in offers.items()
        }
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
