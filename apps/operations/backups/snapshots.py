"""A backup of the database together with the local runtime's files, in a folder that is named for its time."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import filelock
from django.conf import settings
from django.utils import timezone

from apps.core.errors import Refusal
from apps.operations.backups import export, tree_copy
from apps.runtimes.local import folders

DATABASE = "gshare.backup"
PROBLEMS = "problems.txt"  # Only in a snapshot that lacks something.
_TIME = "%Y-%m-%dT%H%M%SZ"
_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d{6}Z")
_UNFINISHED = ".unfinished"
_TREES = ("local/workspaces/*", "local/volumes/*", "local/places")


@dataclass(frozen=True)
class Snapshot:
    path: Path

    @property
    def taken_at(self) -> datetime:
        return datetime.strptime(self.path.name, _TIME).replace(tzinfo=UTC)

    @property
    def problems(self) -> list[str]:
        return (self.path / PROBLEMS).read_text().splitlines() if (self.path / PROBLEMS).exists() else []


def listed(folder: Path) -> list[Snapshot]:
    """The oldest first. Whatever else the folder holds is not ours."""
    return [Snapshot(path.parent) for path in sorted(folder.glob(f"*/{DATABASE}")) if _NAME.fullmatch(path.parent.name)]


def take(folder: Path, *, keep: int, passphrase: str = "") -> Snapshot:
    """It gets its name once it is finished, and only then do older ones go. The last whole one always stays."""
    if not shutil.which("rsync", path=tree_copy.PROGRAMS):
        raise Refusal("A snapshot takes rsync. Run: sudo apt install rsync")
    if folder.resolve().is_relative_to(settings.DATA_DIR):
        raise Refusal(f"{folder} is in the data folder, and would be lost with it. Choose another.")
    folder.mkdir(mode=0o700, exist_ok=True)  # Not its parents, which may stand for a disk that is not mounted.
    with _alone_in(folder):
        earlier, draft = listed(folder), folder / _UNFINISHED
        snapshot = Snapshot(folder / timezone.now().strftime(_TIME))
        if snapshot.path.exists():
            raise Refusal(f"{snapshot.path} exists already. Try again in a second.")
        folders.delete(draft)
        draft.mkdir(mode=0o700)
        try:
            export.save(draft / DATABASE, passphrase=passphrase)
            if problems := list(_copy_trees(draft, earlier[-1].path if earlier else None)):
                (draft / PROBLEMS).write_text("".join(f"{problem}\n" for problem in problems))
            draft.rename(snapshot.path)
        finally:
            folders.delete(draft)
        every = [*earlier, snapshot]
        last_whole = [each for each in every if not each.problems][-1:]
        for old in every[:-keep]:
            if old not in last_whole:
                folders.delete(old.path.rename(draft))  # So that none is ever found half deleted.
    return snapshot


def _copy_trees(draft: Path, previous: Path | None) -> Iterator[str]:
    """Yields what went wrong. One person's files never keep another's from being copied."""
    for source in sorted(path for pattern in _TREES for path in settings.DATA_DIR.glob(pattern) if path.is_dir()):
        name = source.relative_to(settings.DATA_DIR)
        try:
            tree_copy.copy(source, draft / name, previous=previous and previous / name)
        except tree_copy.NotCopied as problem:
            if source.exists():  # Or it was erased meanwhile, as planned.
                yield f"{name}: {problem}"


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    try:
        with filelock.FileLock(folder / ".lock", timeout=0):
            yield
    except filelock.Timeout:
        raise Refusal(f"Another snapshot is being taken in {folder}.") from None
