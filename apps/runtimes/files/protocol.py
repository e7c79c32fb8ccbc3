"""The part of the runtime protocol that is about file servers. Every call is safe to repeat."""

import io
from dataclasses import dataclass, field
from typing import Protocol

from apps.runtimes.relay import RelayLock
from apps.runtimes.volumes import Identity, Source

MOST_SERVERS_EACH = (
    16  # For one person in one namespace. Past that the oldest ends, and what it served starts it again.
)


@dataclass(frozen=True)
class FileServerRef:
    namespace: str
    id: str  # "files_" and hexadecimal digits. It differs for each folder, person, identity and right.

    @property
    def name(self) -> str:
        return self.id.replace("_", "-")


@dataclass(frozen=True)
class FileServerSpec:
    ref: FileServerRef
    lock: RelayLock
    folder_id: str  # The session's or the volume's.
    source: Source | None  # None is a workspace.
    must_exist: bool
    read_only: bool
    group_id: str
    user_id: str
    identity: Identity = field(default_factory=Identity)
    new_workspace_gib: int = 0  # The size to make it in, if no run has.
    image: str = ""
    registry_credentials: str = field(default="", repr=False)
    one_node_at_a_time: bool = False
    node: str = ""  # Where a run has the folder now, if no other node can have it too.
    nodes: tuple[str, ...] = ()  # Otherwise one of these, unless its storage is tied to others.


@dataclass(frozen=True)
class FileServerStatus:
    ref: FileServerRef
    address: str = ""  # As a run's `relay_address`. Empty until it runs.
    reason: str = ""  # What it waits for.
    folder_id: str = ""
    node: str = ""
    is_over: bool = False  # It has ended, or will never start, and has yet to be removed.


class Connection(Protocol):
    """As much of a socket as `http.client` uses."""

    def sendall(self, data: bytes, /) -> None: ...
    def makefile(self, mode: str, /) -> io.BufferedReader: ...
    def close(self) -> None: ...


class FileServers(Protocol):
    def ensure(self, spec: FileServerSpec) -> FileServerStatus:
        """Start it unless it runs where it should, and return without waiting. It ends by itself when it is unused."""

    def connect(self, status: FileServerStatus) -> Connection:
        """From the control plane, to one that has an address. The connection raises only OSError."""

    def all(self) -> tuple[FileServerStatus, ...]:
        """List this installation's."""

    def remove(self, ref: FileServerRef) -> None:
        """End it at once. One that is missing is no error."""
