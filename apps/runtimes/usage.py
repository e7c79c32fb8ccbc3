"""What runtimes measure. Throughout, None means that there is no data, which is never the same as zero."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple


class PodName(NamedTuple):
    namespace: str
    name: str


@dataclass(frozen=True)
class GpuUse:
    """One pod's use of one card."""

    percent: float | None  # Of the whole card, from 0 to 100.
    memory_bytes: int | None
    launched_at: datetime | None = None  # Its latest kernel launch. CUDA graphs do not move it.


@dataclass(frozen=True)
class CardUsage:
    percent: float | None
    memory_bytes: int | None = None
    users: Mapping[PodName, GpuUse] = field(default_factory=dict)
    lists_users: bool = False  # If so, a pod that is not among `users` has not loaded CUDA.


@dataclass(frozen=True)
class GpuUsage:
    cards: Mapping[str, CardUsage]  # By UUID. One that was not measured is left out.
    problems: tuple[str, ...] = ()  # Why some are, in sentences.


@dataclass(frozen=True)
class CpuCounter:
    """CPU time used since a workload began. Two of these give its use in between."""

    seconds: float
    at: datetime


@dataclass(frozen=True)
class HostUse:
    memory_bytes: int | None = None
    cpu_cores: float | None = None  # Over the last few seconds.
    cpu_counter: CpuCounter | None = None


@dataclass(frozen=True)
class HostUsage:
    runs: Mapping[str, HostUse]  # By run id. One that was not measured is left out.
    problems: tuple[str, ...] = ()


@dataclass(frozen=True)
class Activity:
    """What a person has going in a session, in any of its apps. A time is None if that never happened."""

    busy_kernels: int = 0
    running_commands: int = 0  # Over SSH or in a terminal's foreground, but no prompt, editor or `top`.
    kernel_at: datetime | None = None
    typed_at: datetime | None = None  # In a terminal, or a command sent over SSH.
    saved_at: datetime | None = None  # A file of the workspace.
    moved_bytes: int = 0  # Read and written so far by the background programs and kernels that are alive.
    gpu_programs: int = 0  # Processes that have started CUDA, but for JupyterLab's kernels.

    @property
    def is_busy(self) -> bool:
        return bool(self.busy_kernels or self.running_commands)

    @property
    def last_at(self) -> datetime | None:
        return max(filter(None, [self.kernel_at, self.typed_at, self.saved_at]), default=None)
