"""A run's limits, and the files through which the server, the supervisor and the warden share them."""

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from apps.runtimes.breaches import GIB, MIB, Breach
from apps.runtimes.count_script import LEAST_FILE_BYTES
from apps.runtimes.folder_sizes import WORKSPACE
from apps.runtimes.local import reserved_file
from apps.runtimes.local.run_folder import known_to
from apps.runtimes.protocol import WorkloadSpec
from apps.runtimes.volumes import NewStorage

MOST_TASKS = 4096  # Processes and threads together, as the kernel counts them.
BREACHES_KEPT = 10
SCRATCH = "/tmp"  # noqa: S108 - only its name among the folders
_RESERVED_BYTES = 16 * 1024


@dataclass(frozen=True)
class Folder:
    path: str
    size_bytes: int
    owner_id: str  # The session or the volume whose size it has.
    # Before the run began, since it can write before its warden first looks.
    began_at: float
    disk_used: int

    @classmethod
    def at(cls, path: Path, size_gib: int, owner_id: str) -> Self:
        disk_used = used_of(os.statvfs(path if path.exists() else path.parent))  # Its /tmp has yet to be made.
        return cls(str(path), size_gib * GIB, owner_id, time.time(), disk_used)


def used_of(disk: os.statvfs_result) -> int:
    return (disk.f_blocks - disk.f_bfree) * disk.f_frsize + (disk.f_files - disk.f_ffree) * LEAST_FILE_BYTES


@dataclass(frozen=True)
class Caps:
    memory_bytes: int
    cpu_millis: int
    most_tasks: int = MOST_TASKS
    cards: list[str] = field(default_factory=list)  # Those of which it has only a share.
    share_bytes: int = 0
    card_bytes: int = 0
    folders: dict[str, Folder] = field(default_factory=dict)  # Those that it can write to, by their names in it.

    @classmethod
    def of(cls, spec: WorkloadSpec, *, workspace: Path, scratch: Path, volumes: dict[str, Path]) -> Self:
        own = {WORKSPACE: workspace, SCRATCH: scratch}
        session_id = spec.ref.workspace.session_id
        folders = {name: Folder.at(path, spec.workspace_gib, session_id) for name, path in own.items()} | {
            mount.folder: Folder.at(volumes[mount.folder], mount.source.size_gib, mount.volume_id)
            for mount in spec.volumes
            if isinstance(mount.source, NewStorage) and not mount.read_only
        }
        caps = cls(spec.memory_mib * MIB, spec.cpu_millis, MOST_TASKS, folders=folders)
        if spec.gpu and spec.gpu.memory_mib is not None:
            share_bytes, card_bytes = spec.gpu.memory_mib * MIB, spec.gpu.card_memory_mib * MIB
            return replace(caps, cards=list(spec.gpu.uuids), share_bytes=share_bytes, card_bytes=card_bytes)
        return caps


class LimitFiles:
    """A run that an earlier release started has none, and reads as having no limits."""

    def __init__(self, run_folder: Path) -> None:
        self._folder = run_folder / "limits"

    def create(self, caps: Caps) -> None:
        self._folder.mkdir()
        for name in ("breaches", "counts", "cgroups", "parking"):
            reserved_file.create(self._folder / name, "", size=_RESERVED_BYTES)
        text = json.dumps(asdict(caps))
        reserved_file.create(self._folder / "caps", text, size=2 * len(text))

    def read_caps(self) -> Caps | None:
        if not (stored := self._read("caps")):
            return None
        folders = {name: Folder(**known_to(Folder, each)) for name, each in stored["folders"].items()}
        return Caps(**known_to(Caps, stored) | {"folders": folders})

    def grow(self, owner_id: str, size_gib: int) -> None:
        if caps := self.read_caps():
            grown = {
                name: replace(folder, size_bytes=max(folder.size_bytes, size_gib * GIB))
                for name, folder in caps.folders.items()
                if folder.owner_id == owner_id
            }
            self._write("caps", asdict(replace(caps, folders=caps.folders | grown)))

    def set_memory(self, memory_bytes: int) -> None:
        if caps := self.read_caps():
            self._write("caps", asdict(replace(caps, memory_bytes=memory_bytes)))

    def read_parking(self) -> tuple[int, bool]:
        """The latest turn that is known, and whether the run has to be off its cards at that."""
        turn, is_parked = self._read("parking") or (0, False)
        return turn, is_parked

    def write_parking(self, turn: int, *, is_parked: bool) -> None:
        self._write("parking", [turn, is_parked])

    def read_breaches(self) -> tuple[Breach, ...]:
        return tuple(Breach(**each) for each in self._read("breaches") or ())

    def write_breaches(self, breaches: list[Breach]) -> None:
        self._write("breaches", [asdict(breach) for breach in breaches[-BREACHES_KEPT:]])

    def read_counts(self) -> dict[str, int]:
        return self._read("counts") or {}

    def write_counts(self, counts: dict[str, int]) -> None:
        self._write("counts", counts)

    def read_cgroups(self) -> list[Path]:
        return [Path(path) for path in self._read("cgroups") or ()]

    def write_cgroups(self, paths: list[Path]) -> None:
        self._write("cgroups", [str(path) for path in paths])

    def _read(self, name: str) -> Any:
        with suppress(ValueError):  # Nothing has been written yet, or a power cut has left it empty.
            return json.loads(reserved_file.read(self._folder / name))

    def _write(self, name: str, content: object) -> None:
        reserved_file.rewrite(self._folder / name, json.dumps(content))
