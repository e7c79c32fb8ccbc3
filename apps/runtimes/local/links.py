"""The links that lead from ~/volumes to the volumes' folders. Only a sandbox makes one of those read-only."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from apps.runtimes import volume_links
from apps.runtimes.local.run_folder import RunFolder
from apps.runtimes.local.sandbox import bubblewrap, plan
from apps.runtimes.local.sandbox.plan import SandboxConfig
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, Rejected, Unavailable, WorkloadSpec

_EARLIER_HUBS = "*/runs/run_*/volumes"


def hub_of(run: RunFolder, sandbox: SandboxConfig | None) -> Path:
    """As the run finds it."""
    return (plan.own_folder(run.run_id) if sandbox else run).volumes


def link_volumes(
    spec: WorkloadSpec, home: Path, run: RunFolder, folders: Mapping[str, Path], sandbox: SandboxConfig | None
) -> None:
    """Make ~/volumes lead to these folders and no others, by way of a hub that goes with the run."""
    hub = run.volumes
    if folders:
        hub.mkdir()
        for name, folder in folders.items():
            (hub / name).symlink_to(folder)
        for name in spec.closed_folders:  # The hub's mode would not stop root from making these.
            (hub / name).symlink_to(Path("not mounted", name))
        hub.chmod(0o500)  # What was saved beside the volumes would be lost with the run.
    if not (command := volume_links.command(spec, hub=str(hub_of(run, sandbox)), earlier_hubs=_EARLIER_HUBS)):
        return
    env = {"PATH": os.environ.get("PATH", os.defpath)}
    try:
        if sandbox:
            done = bubblewrap.run(plan.bare(sandbox, workspace=home), command)
        else:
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
