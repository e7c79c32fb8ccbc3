"""All that one sandbox is to see. The server decides it, and leaves it in the run's folder for the supervisor."""

import json
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from apps.runtimes import egress
from apps.runtimes.egress import SessionNetwork
from apps.runtimes.kubernetes import session_files
from apps.runtimes.local.run_folder import RunFolder
from apps.runtimes.local.sandbox import firewall, programs, system
from apps.runtimes.local.sandbox.mounts import Mounts
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, Rejected

HOME = Path(session_files.HOME)
_MIB = 2**20
_OWN_FOLDER_MIB = 16
_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-net", "--unshare-uts", "--unshare-cgroup-try"),
    *("--uid", str(system.IDENTITY.uid), "--gid", str(system.IDENTITY.gid), "--hostname", system.HOSTNAME),
    *("--cap-drop", "ALL", "--new-session"),
)


@dataclass(frozen=True)
class SandboxConfig:
    network: SessionNetwork = egress.OPEN
    private: tuple[Path, ...] = ()  # gShare's own files and folders, which no run sees wherever they lie.


class Volume(NamedTuple):
    folder: Path
    place: Path  # Where the run finds it.
    read_only: bool
    inode: tuple[int, int] | None = None  # With its device. Of a folder whose path somebody could lead elsewhere.


@dataclass(frozen=True)
class Plan:
    arguments: list[str]  # bubblewrap's
    files: dict[str, str] = field(default_factory=dict)  # Their texts, by path.
    has_ipv6: bool = False
    inodes: dict[str, Sequence[int]] = field(default_factory=dict)  # What has to be found at these places.

    def write(self, run: RunFolder) -> None:
        run.sandbox_plan.write_text(json.dumps(asdict(self)))

    @classmethod
    def read(cls, run: RunFolder) -> Self:
        return cls(**json.loads(run.sandbox_plan.read_text()))


def own_folder(run_id: str) -> RunFolder:
    """The run's folder as the run has it. Nothing outside reads it."""
    return RunFolder(Path(session_files.FOLDER, "runs", run_id))


def bare(config: SandboxConfig, *, workspace: Path | None = None, environment: Path | None = None) -> Plan:
    """For a short command of gShare's own."""
    return _plan(_base(config, workspace, environment), system.files())


def for_files(config: SandboxConfig, folder: Path, *, writable: bool) -> Plan:
    """For a file server, which finds its folder at `HOME`."""
    mounts = _base(config, None, None)
    mounts.bind(folder, HOME, writable=writable)
    return _plan(mounts, {})


def for_run(
    config: SandboxConfig,
    run: RunFolder,
    *,
    workspace: Path,
    volumes: Iterable[Volume],
    environment: Path | None,
    devices: Sequence[Path],
    memory_mib: int,
) -> Plan:
    root, own, machine = workspace.parents[1], own_folder(run.run_id), firewall.this_machine()
    mounts = _base(config, workspace, environment)
    mounts.hide(root)
    # Scripts that were installed without a sandbox name the workspace by this path.
    mounts.link(mounts.reach(workspace), HOME)
    inodes: dict[str, Sequence[int]] = {}
    for volume in volumes:
        mounts.bind(volume.folder, place := mounts.reach(volume.place), writable=not volume.read_only)
        inodes |= {str(place): volume.inode} if volume.inode else {}
    mounts.bind(run.scratch, Path("/tmp"), writable=True)  # noqa: S108 - it is the run's own
    mounts.link(Path("/var/tmp"), Path("/tmp"))  # noqa: S108
    mounts.mount(Path("/dev/shm"), *_memory(memory_mib // 2))  # noqa: S108
    mounts.mount(own.path, *_memory(_OWN_FOLDER_MIB))
    if run.volumes.exists():
        mounts.bind(run.volumes, own.volumes, writable=False)
    for device in devices:
        mounts.mount(device, "--dev-bind-try", str(device))
    files = system.files() | {"/etc/resolv.conf": machine.resolv_conf}
    if config.network.ca_bundle:
        files[egress.TRUSTED_FILE] = f"{system.public_authorities()}\n{config.network.ca_bundle}"
    return replace(_plan(mounts, files), has_ipv6=machine.has_ipv6, inodes=inodes)


def _base(config: SandboxConfig, workspace: Path | None, environment: Path | None) -> Mounts:
    mounts = Mounts()
    system.show_system(mounts)
    if environment:
        system.show_environment(mounts, environment)
    for path in config.private:
        mounts.hide(path)
    system.show_processes(mounts)
    mounts.mount(Path("/dev"), "--dev")
    mounts.mount(HOME, *(("--bind", str(workspace)) if workspace else ("--dir",)))
    return mounts


def _plan(mounts: Mounts, files: Mapping[str, str]) -> Plan:
    # bubblewrap would follow the workspace's links to make a place for these.
    if misplaced := mounts.places_in(HOME):
        raise Rejected(f"{misplaced[0]} lies in {HOME}, which is every session's own home folder.")
    return Plan([*_ISOLATION, *mounts.arguments(), "--chdir", str(HOME)], dict(files))


def _memory(mib: int) -> tuple[str, ...]:
    return ("--size", str(max(mib, 1) * _MIB), "--tmpfs") if _takes_sizes() else ("--tmpfs",)


@cache
def _takes_sizes() -> bool:
    """The bubblewrap of Ubuntu 22.04 does not."""
    command = [programs.find("bwrap") or "bwrap", "--help"]
    return b"--size" in subprocess.run(command, capture_output=True, timeout=REQUEST_TIMEOUT_SECONDS).stdout  # noqa: S603
