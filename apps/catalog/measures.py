"""How people name and count each limit that a group or an organization can set."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from apps.core.amounts import MIB_PER_GIB, MILLI, format_memory, format_milli
from apps.core.wording import counted, format_duration


@dataclass(frozen=True)
class Measure:
    label: str
    unit: str  # In which it is typed, unless the label says that.
    scale: int  # How many of the stored unit make one of those.
    spell: Callable[[int], str]
    hint: str = ""


def _time(label: str, hint: str) -> Measure:
    return Measure(label, "minutes", 60, lambda seconds: format_duration(timedelta(seconds=seconds)), hint)


def _disk(label: str, hint: str = "") -> Measure:
    return Measure(label, "GiB", 1, "{:,} GiB".format, hint)


MEASURES = {
    "max_gpu_milli": Measure(
        "GPUs at once", "cards", MILLI, lambda milli: counted(format_milli(milli), "card"), "A quarter card is 0.25."
    ),
    "max_concurrent_sessions": Measure("Sessions at once", "", 1, str, "Jobs count, and paused sessions do not."),
    "idle_timeout_seconds": _time(
        "Idle time", "An idle session then gives its cards back, unless it was parked sooner."
    ),
    "max_runtime_seconds": _time("Runtime", "A session then pauses, and a job stops, even one that runs already."),
    "max_cpu_millis": Measure("CPUs at once", "", MILLI, format_milli),
    "max_memory_mib": Measure("Memory at once", "GiB", MIB_PER_GIB, format_memory),
    "unused_gpu_timeout_seconds": _time("Time with an unused GPU", "Even if the session is otherwise busy."),
    "max_keep_running_seconds": _time("“Keep running”", "How long an idle pause can be put off. 0 is not at all."),
    "max_booked_hours": Measure("Booked GPU-hours a week", "", 1, str, "With 0 they cannot book."),
    "max_workspace_gib": _disk("Size of a workspace", "Those that exist keep their size."),
    "max_storage_gib": _disk("Storage of each person", "Their own volumes and their workspaces."),
    "max_group_storage_gib": _disk("Storage of a whole group"),
}
