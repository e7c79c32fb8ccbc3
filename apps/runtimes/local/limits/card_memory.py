"""Keeping a run to its share of a card's memory. Only its own processes are ever counted or stopped."""

import json
import math
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress

from psutil import Process

from apps.runtimes.breaches import MIB, Breach, Limit, format_bytes
from apps.runtimes.local.environment import module_command
from apps.runtimes.local.limits.caps import Caps
from apps.runtimes.local.limits.lines import Lines
from apps.runtimes.local.limits.members import Members, has_own_pids, name_of, proc

_RETRY_SECONDS = 1
_HEADROOM = 1.1


class Holdings:
    """What a run's processes hold of some cards, from a reader that is started again whenever it ends."""

    def __init__(self, cards: list[str]) -> None:
        self._cards = cards
        self._doubts_ids = has_own_pids()
        self._start_reader()

    def read(self, members: Members) -> dict[str, dict[Process, int]]:
        """Bytes by card and process. Empty if there has been no reading since the last call."""
        lines, found = self._lines.read(), {}
        if self._reader.poll() is not None and time.monotonic() > self._started_at + _RETRY_SECONDS:
            self._lines.close()
            self._start_reader()
        for uuid, by_pid in json.loads(lines[-1]).items() if lines else ():
            held = {each: by_pid[str(each.pid)] for each in members.living if str(each.pid) in by_pid}
            found[uuid] = {each: size for each, size in held.items() if not self._doubts_ids or _has_driver_open(each)}
        return found

    def close(self) -> None:
        self._reader.kill()
        self._lines.close()

    def _start_reader(self) -> None:
        command = [*module_command("apps.runtimes.local.limits.card_reader"), *self._cards]
        read_end, write_end = os.pipe()
        self._reader = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=write_end)  # noqa: S603
        os.close(write_end)
        self._lines, self._started_at = Lines(read_end), time.monotonic()


class CardWatch:
    def __init__(self, caps: Caps) -> None:
        self._caps = caps
        self._holdings = Holdings(caps.cards)
        self._before: dict[str, dict[Process, int]] = {}

    def look(self, members: Members) -> Iterator[Breach]:
        for uuid, held in self._holdings.read(members).items():
            while (used := sum(held.values())) > self._caps.share_bytes:
                victim = self._offender(held, self._before.get(uuid, {}))
                yield self._breach(victim, used)
                members.kill([victim])
                del held[victim]
            self._before[uuid] = held

    def close(self) -> None:
        self._holdings.close()

    def _offender(self, held: dict[Process, int], before: dict[Process, int]) -> Process:
        """The one that has just grown, so that a second notebook does not end a training that kept to the share."""
        return max(held, key=lambda process: (held[process] - before.get(process, 0), held[process]))

    def _breach(self, victim: Process, used: int) -> Breach:
        share, card = self._caps.share_bytes, self._caps.card_bytes
        percent = math.ceil(100 * _HEADROOM * used / card) if card else 100
        size = f"a share of {percent}% or more" if percent < 100 else "a whole card"
        text = (
            f"{name_of(victim)} was stopped, because the run held {format_bytes(used)} of its card's memory, "
            f"and its share is {format_bytes(share)}. For that much, choose {size}."
        )
        return Breach(Limit.CARD_MEMORY, text, used // MIB + 1)


def _has_driver_open(process: Process) -> bool:
    """In a container the driver may give the host's ids, and then a neighbour's can equal one of this run's."""
    with suppress(OSError):
        for link in (proc(process) / "fd").iterdir():
            with suppress(OSError):
                if link.readlink().name.startswith("nvidia"):
                    return True
    return False
