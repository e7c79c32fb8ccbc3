"""The process that measures a run from outside, and stops what passes a limit.

It prints each breach before it acts on it, and ends when its standard input closes, as it does with the supervisor.
"""

import json
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Protocol

from apps.runtimes.breaches import Breach
from apps.runtimes.local.limits import cgroups
from apps.runtimes.local.limits.caps import Caps, LimitFiles
from apps.runtimes.local.limits.card_memory import CardWatch
from apps.runtimes.local.limits.disk import DiskWatch
from apps.runtimes.local.limits.members import Members
from apps.runtimes.local.limits.memory import MemoryWatch, VictimOrder
from apps.runtimes.local.limits.parked import ParkedWatch
from apps.runtimes.local.limits.tasks import CpuWatch, TaskWatch
from apps.runtimes.local.run_folder import RunFolder

PERIOD_SECONDS = 0.25
URGENT_PERIOD_SECONDS = 0.05


class Watch(Protocol):
    def look(self, members: Members) -> Iterator[Breach]: ...


def guard(run_folder: Path, caps: Caps, members: Members, *, held_by_cgroups: list[str]) -> None:
    with ExitStack() as stack:
        stack.callback(members.release)
        watches: list[Watch] = [VictimOrder()]
        if caps.cards:
            watches.append(stack.enter_context(closing(CardWatch(caps))))
        if cards := RunFolder(run_folder).read_launch().cards:
            watches.append(stack.enter_context(closing(ParkedWatch(LimitFiles(run_folder), cards))))
        measured: dict[str, Watch] = {
            cgroups.MEMORY: MemoryWatch(caps.memory_bytes, LimitFiles(run_folder)),
            cgroups.PIDS: TaskWatch(caps.most_tasks),
            cgroups.CPU: CpuWatch(caps.cpu_millis),
        }
        watches += [watch for controller, watch in measured.items() if controller not in held_by_cgroups]
        watches.append(disk := stack.enter_context(closing(DiskWatch(caps, run_folder))))
        while True:
            members.look()
            for watch in watches:
                for breach in watch.look(members):
                    sys.stdout.write(json.dumps(asdict(breach)) + "\n")
                    sys.stdout.flush()
            if select.select([sys.stdin], [], [], URGENT_PERIOD_SECONDS if disk.is_urgent else PERIOD_SECONDS)[0]:
                return


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: None)  # When the machine shuts down, limits hold while the run saves.
    supervisor_pid, controllers, folder = int(sys.argv[1]), sys.argv[2].split(","), Path(sys.argv[3])
    if stored := LimitFiles(folder).read_caps():
        guard(folder, stored, Members(supervisor_pid), held_by_cgroups=controllers)
