"""The machine's own folders that an admin may offer: environments as images, and any other as volumes."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from apps.runtimes.local.sandbox import system
from apps.runtimes.protocol import Rejected

# Even read-only, these would lead to other people's processes, to services' sockets or to secrets.
_NEVER = tuple(map(Path, ("/proc", "/sys", "/dev", "/etc", "/run", "/var/run")))
_REMOVABLE_DISKS = Path("/run/media")


def is_environment(image: str) -> bool:
    """No registry's reference begins so."""
    return image.startswith("/")


def check_environment(path: Path, private: Iterable[Path]) -> None:
    """Raises `Rejected`. Nothing of it is run, since it may be a member's to change."""
    _check_shareable(path.resolve(), private)
    if not os.access(path / "bin" / "python", os.X_OK):
        raise Rejected(f"{path} is no Python or conda environment: it has no bin/python that gShare can run.")
    if not any(path.glob("lib*/python3*/site-packages/ipykernel_launcher.py")):
        raise Rejected(f"Notebooks need ipykernel. Run: {path}/bin/python -m pip install --ignore-installed ipykernel")


def check_folder(path: Path, private: Iterable[Path]) -> os.stat_result:
    """Raises `Rejected`. A link on the way is refused, since whoever can write there could lead it anywhere."""
    _check_shareable(path, [*private, system.PROJECT])
    try:
        descriptor = os.open("/", os.O_RDONLY)
        try:
            for name in path.parts[1:]:
                flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
                parent, descriptor = descriptor, os.open(name, flags, dir_fd=descriptor)
                os.close(parent)
            found = os.fstat(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if (real := Path(os.path.realpath(path))) != path:
            raise Rejected(f"{path} is reached through a link. The folder itself is {real}.") from None
        raise Rejected(f"{path} is no folder that gShare can open: {error.strerror}.") from None
    if not os.access(path, os.R_OK | os.X_OK):
        raise Rejected(f"gShare's user may not read {path}.")
    return found


def can_be_written(path: Path) -> bool:
    """Not if that would let a person change what gShare or everybody else runs."""
    programs = [system.PROJECT, Path(sys.prefix), Path(sys.base_prefix), Path("/usr")]
    programs += [Path(each) for each in os.get_exec_path() if each.startswith("/")]
    overlaps = any(_overlap(path, each.resolve()) for each in programs)
    is_a_users_setting = any(path.is_relative_to(each) for each in Path.home().glob(".*"))
    return os.access(path, os.W_OK) and not (overlaps or is_a_users_setting)


def _check_shareable(path: Path, private: Iterable[Path]) -> None:
    if not path.is_absolute() or ".." in path.parts:
        raise Rejected("Give a whole path, as in /srv/datasets.")
    if any(_overlap(path, each) for each in _NEVER) and _REMOVABLE_DISKS not in path.parents:
        raise Rejected(f"{path} belongs to the system, and cannot be offered.")
    if Path.home().resolve().is_relative_to(path):
        raise Rejected(f"{path} holds the home folder of gShare's user. Offer a narrower folder.")
    for each in private:
        if each.is_relative_to(path) or (path.is_relative_to(each) and each != system.PROJECT):
            raise Rejected(f"{path} holds, or lies among, gShare's own files in {each}. Offer another folder.")


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
