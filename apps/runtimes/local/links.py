"""Volumes are folders, and mounting one is linking to it. So nothing keeps a session from writing to any of them."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_NAMES = ("volumes", "gshare-volumes")  # The second is for a person who has a folder by the first name.


def link_volumes(home: Path, hub: Path, folders: Mapping[str, Path]) -> None:
    """Make ~/volumes lead to these folders and no others. `hub` is in the run's folder, and goes with it."""
    links = [home / name for name in _NAMES]
    for link in links:
        if link.is_symlink() and link.readlink().match("runs/*/volumes"):  # An earlier run's.
            link.unlink()
    if not folders:
        return
    hub.mkdir()
    for name, folder in folders.items():
        (hub / name).symlink_to(folder)
    hub.chmod(0o500)  # What was saved beside the volumes would be lost with the run.
    for link in links:
        with suppress(FileExistsError):
            link.symlink_to(hub)
            return
