"""What pages and notifications say about a disk."""

from apps.runtimes.breaches import format_bytes
from apps.sessions.workspaces.models import Disk, VolumeDisk, WorkspaceDisk


def use(disk: Disk) -> str:
    free = format_bytes(disk.own_free_bytes or 0)
    if disk.is_counted:
        figures = f"{format_bytes(disk.counted_bytes or 0)} used, {free} free"
        if not disk.is_bound_by_whole_disk:
            return f"{figures} ({disk.percent}%)"
        return f"{figures}, on a disk that is {disk.percent}% full" if disk.is_full else figures
    if disk.is_on_larger_disk:
        return f"Size not enforced: it is on a larger disk, {disk.percent}% full with {free} free"
    figures = f"{format_bytes(disk.used_bytes or 0)} used, {free} free"
    if disk.has_grown_since:
        return f"{figures} before it grew"
    return f"{figures}, {disk.files_percent}% of inodes" if disk.is_short_of_files else f"{figures} ({disk.percent}%)"


def news(disk: Disk) -> str:
    """Follows the disk's name."""
    if disk.is_over_size:
        return "is over its size"
    if disk.is_short_of_files:
        state = f"has used {disk.percent}% of its inodes"
    else:
        state = "is full" if disk.percent == 100 else f"is {disk.percent}% full"
    return f"is on a disk that {state}" if disk.is_bound_by_whole_disk else state


def advice(disk: WorkspaceDisk | VolumeDisk) -> str:
    """How to make room, other than by growing it."""
    if disk.is_short_of_files:
        sentences = ["Each file takes an inode, however small. Delete or archive folders with many files."]
    else:
        sentences = [f"{format_bytes(disk.own_free_bytes or 0)} is left. Delete what is no longer needed."]
    if disk.is_counted and not disk.is_bound_by_whole_disk:
        sentences.append("A session that writes beyond its size is paused.")
    if isinstance(disk, WorkspaceDisk):
        sentences.append("Look in JupyterLab's trash (~/.local/share/Trash) and in ~/.cache too.")
    else:
        sentences.append("What JupyterLab deletes may stay in a hidden .Trash folder at the top of the volume.")
    if disk.is_bound_by_whole_disk:
        sentences.append("Others fill the same disk, so a larger size would not help. If it stays full, tell an admin.")
    elif disk.is_below_size and disk.can_grow:
        sentences.append(f"It does not have its {disk.size_gib} GiB yet. Some storage grows only at the next start.")
    return " ".join(sentences)


def growing_helps(disk: WorkspaceDisk | VolumeDisk) -> bool:
    return disk.can_grow and not disk.is_bound_by_whole_disk
