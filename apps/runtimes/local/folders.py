"""Making and deleting folders whose contents are a person's own."""

import os
import shutil
from contextlib import suppress
from pathlib import Path


def make_private(path: Path) -> None:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)


def delete(path: Path) -> None:
    """Delete a tree, also its read-only folders, without following a link out of it."""
    if path.is_symlink():
        path.unlink(missing_ok=True)
        return
    _make_writable(path)
    for parent, names, _ in os.walk(path):
        for name in names:
            _make_writable(Path(parent, name))
    # The first pass deletes what it can, perhaps beside another caller. The second says what is in the way.
    shutil.rmtree(path, ignore_errors=True)
    with suppress(FileNotFoundError):
        shutil.rmtree(path)


def _make_writable(folder: Path) -> None:
    with suppress(OSError):
        if not folder.is_symlink():
            folder.chmod(0o700)
