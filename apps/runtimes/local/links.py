"""Volumes are folders, and mounting one is linking to it. So nothing keeps a session from writing to any of them."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from apps.runtimes import volume_links
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, Rejected, Unavailable, WorkloadSpec


def link_volumes(spec: WorkloadSpec, home: Path, hub: Path, folders: Mapping[str, Path]) -> None:
    """Make ~/volumes lead to these folders and no others. `hub` is in the run's folder, and goes with it."""
    if not (command := volume_links.command(spec, hub=str(hub), earlier_hubs="*/runs/run_*/volumes")):
        return
    if folders:
        hub.mkdir()
        for name, folder in folders.items():
            (hub / name).symlink_to(folder)
        for name in spec.closed_folders:  # The hub's mode would not stop root from making these.
            (hub / name).symlink_to(Path("not mounted", name))
        hub.chmod(0o500)  # What was saved beside the volumes would be lost with the run.
    env = {"PATH": os.environ.get("PATH", os.defpath)}
    try:
        done = subprocess.run(command, cwd=home, env=env, capture_output=True, timeout=REQUEST_TIMEOUT_SECONDS)  # noqa: S603 - our own script
    except subprocess.TimeoutExpired:
        raise Unavailable("The workspace did not answer in time.") from None
    printed = volume_links.notice_from(done.stdout.decode(errors="replace"))
    if done.returncode:
        raise Rejected(printed or "~/volumes could not be set up.")
    if printed:
        _notice_file(hub).write_text(printed, encoding="utf-8")


def notice(hub: Path) -> str:
    """What `link_volumes` had to say."""
    try:
        return _notice_file(hub).read_text(encoding="utf-8", errors="replace")
    except FileNotFoundError:
        return ""


def _notice_file(hub: Path) -> Path:
    return hub.with_suffix(".notice")
