"""Measuring file systems from inside a session, for either runtime."""

import json
from collections.abc import Sequence

from apps.runtimes.protocol import Unavailable
from apps.runtimes.volumes import DiskUsage, DiskUse

# A line for each path, at once, so that one that fails spoils no other. The last is what all processes have written.
_SCRIPT = """\
import json, os
for path in json.loads(input()):
    try:
        found = os.statvfs(path)
    except OSError:
        print("null")
    else:
        used = (found.f_blocks - found.f_bfree) * found.f_frsize
        print([used, found.f_bavail * found.f_frsize, found.f_files - found.f_ffree, found.f_favail])
written = []
for pid in filter(str.isdecimal, os.listdir("/proc") if os.path.isdir("/proc") else []):
    try:
        written += [int(line.split()[1]) for line in open(f"/proc/{pid}/io") if line.startswith("write_bytes")]
    except OSError:
        pass
print(json.dumps(sum(written) if written else None))
"""
PYTHON_ARGUMENTS = ("-I", "-S", "-c", _SCRIPT)


def script_input(home: str, volume_root: str, folders: Sequence[str]) -> bytes:
    return f"{json.dumps([home, *(f'{volume_root}/{folder}' for folder in folders)])}\n".encode()


def parse(output: bytes, folders: Sequence[str]) -> DiskUsage:
    """The script runs in a person's own image, so nothing about its output is taken for granted."""
    try:
        workspace, *volumes, written = (json.loads(line) for line in output.splitlines())
        found = {folder: _use(figures) for folder, figures in zip(folders, volumes, strict=True) if figures}
        return DiskUsage(_use(workspace), found, None if written is None else int(written))
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise Unavailable("The session did not say how full its disks are.") from None


def _use(figures: list[int]) -> DiskUse:
    return DiskUse(*(max(int(figure), 0) for figure in figures))
