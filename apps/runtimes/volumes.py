"""The part of the runtime protocol's vocabulary that is about volumes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias


@dataclass(frozen=True)
class StorageClassReport:
    name: str
    provisioner: str
    expandable: bool = False
    is_default: bool = False  # A claim that names no class gets this one.


@dataclass(frozen=True)
class NewStorage:
    """What the runtime makes when it is first mounted, and erases when it is deleted."""

    storage_class: str
    size_gib: int
    any_node: bool  # Whether several nodes may mount it at once.


@dataclass(frozen=True)
class NfsExport:
    server: str
    path: str


@dataclass(frozen=True)
class ExistingClaim:
    namespace: str
    name: str


@dataclass(frozen=True)
class HostFolder:
    """On the local runtime's machine."""

    path: str


# A runtime never deletes these files, or changes whose they are.
SiteSource: TypeAlias = NfsExport | ExistingClaim | HostFolder
Source: TypeAlias = NewStorage | SiteSource


@dataclass(frozen=True)
class SourceReport:
    can_be_written: bool  # Without the cluster changing whose its files are.
    nodes: frozenset[str] | None = None  # Those that can mount it. None is any.


@dataclass(frozen=True)
class VolumeRef:
    namespace: str
    volume_id: str  # "vol_" and a ULID in upper case


@dataclass(frozen=True)
class VolumeMount:
    """A workload finds it at ~/volumes/<folder>."""

    volume_id: str
    folder: str
    source: Source
    read_only: bool


@dataclass(frozen=True)
class Identity:
    """By default, the account in Jupyter's own images, and so in ours."""

    uid: int = 1000
    gid: int = 100
    extra_gids: tuple[int, ...] = ()


@dataclass(frozen=True)
class DiskUse:
    """A file system, as a person's programs find it."""

    used_bytes: int
    free_bytes: int  # What they can still write, which leaves out root's reserve.
    used_files: int = 0
    free_files: int = 0  # Both are 0 on a file system that does not count them.


@dataclass(frozen=True)
class DiskUsage:
    workspace: DiskUse
    volumes: Mapping[str, DiskUse] = field(default_factory=dict)  # By folder. One that gave no answer is left out.
    written_bytes: int | None = None  # By all of its living processes and their ended children, wherever to.
