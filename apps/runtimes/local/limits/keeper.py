"""The supervisor's side of a run's limits: its cgroups, its warden, and the record of what they did."""

import json
import os
import subprocess
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from apps.runtimes.breaches import Breach
from apps.runtimes.local.environment import module_command, module_environment
from apps.runtimes.local.limits import cgroups, memory, tasks
from apps.runtimes.local.limits.caps import BREACHES_KEPT, Caps, LimitFiles
from apps.runtimes.local.limits.lines import Lines

WARDEN_GONE = "The process that keeps it to its limits has ended."
_REFUSALS_TOLD_EVERY_SECONDS = 60
# The shell's exit leaves it an orphan. Without the redirections, it would get /dev/null to read.
_AS_ORPHAN = 'exec 3<&0; "$@" <&3 3<&- &'


class Keeper:
    """Make it before adopting orphans, or the warden would count as one of the run's processes."""

    def __init__(self, run_folder: Path) -> None:
        self._files = LimitFiles(Path())  # The supervisor works in the run's folder, which may be moved.
        caps = self._files.read_caps()
        if caps is None:
            raise FileNotFoundError("The run's limits are missing.")
        self._caps: Caps = caps
        self._cgroups = cgroups.Cgroups.make(run_folder.name, caps)
        self._files.write_cgroups(self._cgroups.paths)
        self._breaches: list[Breach] = []
        self._is_saved = True
        self._memory_kills = self._refused_forks = 0
        self._refusals_due = 0.0
        self.reason_to_stop = ""

        (listening, self._lifeline), (read_end, write_end) = os.pipe(), os.pipe()
        warden = module_command("apps.runtimes.local.limits.warden")
        warden += [str(os.getpid()), ",".join(self._cgroups.folders), str(run_folder)]
        environment = module_environment()
        command = ["/bin/sh", "-c", _AS_ORPHAN, "sh", *warden]
        subprocess.run(command, stdin=listening, stdout=write_end, env=environment, cwd="/", check=True)  # noqa: S603
        os.close(listening)
        os.close(write_end)
        self._from_warden = Lines(read_end)

    def command(self, argv: list[str]) -> list[str]:
        return self._cgroups.command(argv)

    def news(self) -> bytes:
        """Record what has happened since the last call, and return it as lines for the run's log."""
        new = [Breach(**json.loads(line)) for line in self._from_warden.read()] + self._done_by_kernel()
        for breach in new:
            number = self._breaches[-1].number + 1 if self._breaches else 1
            self._breaches = [*self._breaches, replace(breach, number=number)][-BREACHES_KEPT:]
            if breach.ends_run:
                self.reason_to_stop = self.reason_to_stop or breach.text
        if self._from_warden.has_ended:
            self.reason_to_stop = self.reason_to_stop or WARDEN_GONE
        if new or not self._is_saved:
            self._is_saved = False
            with suppress(OSError):
                self._files.write_breaches(self._breaches)
                self._is_saved = True
        return "".join(f"\n[gShare: {breach.text}]\n" for breach in new).encode()

    def close(self) -> None:
        os.close(self._lifeline)
        cgroups.remove(self._cgroups.paths)

    def _done_by_kernel(self) -> list[Breach]:
        found = []
        if (kills := self._cgroups.memory_kills()) > self._memory_kills:
            self._memory_kills = kills
            found.append(memory.killed_by_kernel((self._files.read_caps() or self._caps).memory_bytes))
        if (refusals := self._cgroups.refused_forks()) > self._refused_forks and time.monotonic() > self._refusals_due:
            self._refused_forks, self._refusals_due = refusals, time.monotonic() + _REFUSALS_TOLD_EVERY_SECONDS
            found.append(tasks.refused_by_kernel(self._caps.most_tasks))
        return found
