"""Room that is held back, so that a session can start on a full disk and its owner can delete files in it."""

from contextlib import suppress
from pathlib import Path

from apps.core.disk_room import MIB, Room
from apps.runtimes.local import folders

PORTIONS = 4
PORTION_BYTES = MIB
PORTION_FILES = 96  # A disk can run out of inodes too.


def hold_back(folder: Path) -> None:
    """Make the portions that are missing, unless the disk is full."""
    for portion in (folder / str(number) for number in range(PORTIONS)):
        last = portion / "room"
        with suppress(OSError):  # The disk filled up meanwhile. The next report tries again.
            if not (last.exists() or Room.at(folder.parent).is_full):
                portion.mkdir(parents=True, exist_ok=True)
                for number in range(PORTION_FILES):
                    (portion / str(number)).touch()
                draft = portion / "draft"
                draft.write_bytes(b"\xff" * PORTION_BYTES)
                draft.rename(last)


def give_if_needed(folder: Path) -> None:
    """Free enough for one start, unless there is that much."""
    room = Room.at(folder.parent)
    is_needed = room.free_bytes < PORTION_BYTES // 2 or (room.most_files and room.free_files < PORTION_FILES)
    if is_needed and (portion := next(folder.glob("*"), None)):
        folders.delete(portion)
