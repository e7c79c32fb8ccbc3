"""Copying a workspace or a volume with rsync, while its owner may be changing it."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from apps.core.disk_room import LEAST_FREE_BYTES, MIB, Room

PROGRAMS = "/usr/local/bin:/usr/bin:/bin"  # All that a confined rsync sees.
_SOME_VANISHED = 24  # rsync's status when a file was deleted under it.
_RSYNC = (
    *("rsync", "--recursive", "--links", "--perms", "--times", "--hard-links", "--sparse", "--delete"),
    *("--modify-window=-1", "--chmod=Du+rwx,Fu+r", "--info=nonreg0"),
)
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache")
# As root of its own namespace, rsync also reads what the owner has made unreadable.
_CONFINEMENT = (
    *("--unshare-all", "--die-with-parent", "--uid", "0", "--gid", "0", "--dev", "/dev"),
    *("--cap-drop", "ALL", "--cap-add", "CAP_DAC_READ_SEARCH"),
    *(word for path in _SYSTEM for word in ("--ro-bind-try", path, path)),
)


class NotCopied(Exception):
    """Some or all of it. The message says why."""


def copy(source: Path, target: Path, *, previous: Path | None) -> None:
    """A file that is as it was in `previous`, or that cannot be copied, is a hard link to that one."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if not Room.at(target.parent).is_full and previous and previous.is_dir():
        _run(["cp", "--archive", "--link", "--", str(previous), str(target)])
    target.mkdir(exist_ok=True)
    estimate = _rsync(source, target, "--dry-run", "--stats", "--no-human-readable")
    sizes = re.findall(r"^Total transferred file size: (\d+)", estimate.stdout, re.MULTILINE)
    needed, room = int(sizes[-1] if sizes else 0), Room.at(target)
    # It may be the disk that people work on, and nothing starts once that is nearly full.
    if not room.is_ample or needed > room.free_bytes - min(2 * LEAST_FREE_BYTES, room.size_bytes // 10):
        raise NotCopied(f"It needs {needed // MIB:,} MiB, and the disk has {room}.")
    result = _rsync(source, target)
    if result.returncode not in (0, _SOME_VANISHED):
        raise NotCopied(ascii(result.stderr.partition("\n")[0][:300]))  # It holds a name that a person chose.


def _rsync(source: Path, target: Path, *more: str) -> subprocess.CompletedProcess[str]:
    """Confined, it cannot be led to other people's files by a folder that is swapped for a link while it reads."""
    if bubblewrap := _bubblewrap():
        trees = ["--ro-bind", str(source), "/source", "--bind", str(target), "/target"]
        return _run([*bubblewrap, *trees, *_RSYNC, *more, "/source/", "/target/"])
    return _run([*_RSYNC, *more, f"{source.absolute()}/", f"{target.absolute()}/"])


@cache
def _bubblewrap() -> tuple[str, ...]:
    """Nothing where it does not work. There, no sandbox keeps people apart in the first place."""
    program = shutil.which("bwrap")
    return (program, *_CONFINEMENT) if program and not _run([program, *_CONFINEMENT, "true"]).returncode else ()


def _run(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    env = {"LC_ALL": "C", "PATH": PROGRAMS}
    return subprocess.run(command, capture_output=True, text=True, errors="replace", env=env)  # noqa: S603 - our own
