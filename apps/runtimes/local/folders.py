"""Making and deleting folders whose contents are a person's own. File servers run this too, on Python 3.8."""

from __future__ import annotations

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def make_private(path: Path) -> None:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)


def reopen(path: Path) -> None:
    """After `chmod -R 600 ~`, no run could enter the folder for its owner to undo that."""
    if (mode := path.stat().st_mode) & stat.S_IRWXU != stat.S_IRWXU:
        path.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)


def delete(path: Path) -> None:
    """Delete a tree of any depth, also its read-only folders. No link is followed, even one put in meanwhile."""
    try:
        parent = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return
    try:
        delete_in(parent, path.name)
    finally:
        os.close(parent)


def delete_in(parent: int, name: str) -> None:
    here, names = os.dup(parent), [name]
    above: list[tuple[os.stat_result, list[str]]] = []
    try:
        while names or above:
            if not names:
                expected, names = above.pop()
                here = _move(here, os.open("..", _OPEN_FOLDER, dir_fd=here))
                if not os.path.samestat(os.fstat(here), expected):
                    raise OSError(errno.EBUSY, f"A folder was moved in {name} while that was being deleted")
                with suppress(FileNotFoundError):  # Another caller may be at it too.
                    os.rmdir(names.pop(), dir_fd=here)
            elif (folder := _open_or_unlink(names[-1], here)) is None:
                names.pop()
            else:
                above.append((os.fstat(here), names))
                here = _move(here, folder)
                names = os.listdir(here)  # noqa: PTH208 - by descriptor
    except FileNotFoundError:
        pass  # That caller has finished.
    finally:
        os.close(here)


def _open_or_unlink(name: str, parent: int) -> int | None:
    with suppress(FileNotFoundError):
        mode = os.lstat(name, dir_fd=parent).st_mode
        if not stat.S_ISDIR(mode):
            os.unlink(name, dir_fd=parent)
            return None
        if mode & stat.S_IRWXU != stat.S_IRWXU:
            with suppress(NotImplementedError, ValueError, PermissionError):  # It is a link by now, or not ours.
                os.chmod(name, stat.S_IRWXU, dir_fd=parent, follow_symlinks=False)
        return os.open(name, _OPEN_FOLDER, dir_fd=parent)
    return None


def _move(former: int, present: int) -> int:
    os.close(former)
    return present
