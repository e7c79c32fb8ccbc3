"""The part of the runtime protocol's vocabulary that is about volumes."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class StorageClassReport:
    name: str
    provisioner: str
    expandable: bool = False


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


# The last two are the site's own. A runtime never deletes their files, or changes whose they are.
Source: TypeAlias = NewStorage | NfsExport | ExistingClaim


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
