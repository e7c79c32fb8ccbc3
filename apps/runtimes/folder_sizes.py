"""Keeping a workspace or a volume to its size where its storage does not, for either runtime.

A run is stopped for what it adds beyond the size, and never for what it finds there. So the owner of a folder that is
too large can always start, read, copy out and delete.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from apps.runtimes.breaches import GIB, MIB, format_bytes

WORKSPACE = ""  # Stands for it among the folders of volumes.
ALLOWANCE_BYTES = 64 * MIB  # For what apps write by themselves, such as a notebook's checkpoint.
MOST_BYTES = 2**63 - 1
PYTHON_ARGUMENTS = ("-I", "-S", "-c", Path(__file__).with_name("count_script.py").read_text())


@dataclass(frozen=True)
class Count:
    used_bytes: int
    is_whole: bool = True  # Otherwise time ran out, and the folder holds at least this.
    changed_bytes: int = 0  # In files that have changed since the time that was asked about.


def charge(charged: int, *, before: int, after: int, size: int, own: int | None = None) -> int:
    """What a run has added beyond a folder's size, after one more count. `own` is the most that it can have written."""
    if after <= size:
        return 0
    growth = after - max(before, size)
    return charged + (growth if own is None else min(growth, own))


def why_stopped(folder: str, *, used: int, size: int) -> str:
    name = "Its workspace" if folder == WORKSPACE else f"The volume at ~/volumes/{folder}"
    return (
        f"{name} holds {format_bytes(used)}, which is more than its size of {format_bytes(size)}. "
        f"Resume the session to delete files, or grow it to at least {math.ceil(1.25 * used / GIB)} GiB."
    )


def script_input(paths: Sequence[str], *, seconds: float, as_owner: bool = False, since: float | None = None) -> bytes:
    return f"{json.dumps({'paths': paths, 'seconds': seconds, 'as_owner': as_owner, 'since': since})}\n".encode()


def parse(output: bytes, folders: Sequence[str]) -> dict[str, Count]:
    """The script may run in a person's own image, so nonsense is possible, and counts nothing."""
    try:
        found = zip(folders, map(json.loads, output.splitlines()), strict=True)
        return {
            name: Count(min(max(int(each[0]), 0), MOST_BYTES), bool(each[1]), int(each[2]))
            for name, each in found
            if each
        }
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        return {}
