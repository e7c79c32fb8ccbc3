"""Telling the super_admins, once, that the data folder's disk is full, and that it has room again."""

from django.core.cache import cache
from django.db import transaction

from apps.core import data_folder
from apps.notifications.services import notify_super_admins

_TOLD = "data-folder-is-full"  # Losing this only has them told again.


def watch() -> None:
    if room := data_folder.full_room():
        if not cache.get(_TOLD):
            _tell("gShare's disk is full", data_folder.advice(room))
            cache.set(_TOLD, True, timeout=None)
    elif cache.get(_TOLD) and all(room.is_ample for room in data_folder.rooms()):
        _tell("gShare's disk has room again", "Jobs and sessions start as usual.")
        cache.delete(_TOLD)


@transaction.atomic
def _tell(title: str, body: str) -> None:
    notify_super_admins(title, body)
