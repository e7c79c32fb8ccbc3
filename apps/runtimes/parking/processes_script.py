"""Parks and restores a run's processes, from inside the run and with no privilege.

This file is sent with the pod and runs in the image's Python: standard library only, 3.8 or later.
"""

from __future__ import annotations

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

RUNNING, LOCKED, CHECKPOINTED = 0, 1, 2
OPERATING_SYSTEM, NOT_FOUND = 304, 500
ERRORS = {
    2: "out of memory",
    3: "not initialized",
    100: "no device",
    OPERATING_SYSTEM: "a call to the operating system failed",
    401: "illegal state",
    NOT_FOUND: "not found",
    600: "not ready",
    801: "not supported",
}

CALL_SECONDS = 5
START_SECONDS = 60  # Without persistence mode, the driver first has to wake the card.
LOCK_SECONDS = 10  # For work that has been sent to the card to finish.
COPY_SECONDS, SLOWEST_MIB_PER_SECOND = 60, 100
NEWCOMER_SECONDS = 1.75  # With the time between two looks, that makes two.
CONTEXT_MIB = 768  # As in protocol.py.
NEWCOMER_MIB, ALL_NEWCOMERS_MIB = 512, 1024  # The second is part of protocol.py's margin.
FORKED_WITHOUT_EXEC = 0x40
DRAWING = re.compile(rb"/libnvidia-e?glcore\.so")
SHARING = re.compile(rb" /dev/shm/(nccl-|cuda\.shm\.)")  # NCCL's transport, and CUDA's events between processes.

WAITS = "this session is parked, so this program waits until it has its GPU back."
STOPPED = "this program was stopped, because it opened the GPU of a parked session. Resume it, and try again."
NO_ROOM = "this program was stopped, because the session's other programs leave no room for it on the GPU."


class Declined(Exception):
    """Nothing was harmed. The message is for the person."""


class Ruined(Exception):
    """A process may have lost its GPU memory for good. The message is for the person."""


class DriverError(Exception):
    """Without a `code`, the driver gave no answer."""

    def __init__(self, code: int | None = None) -> None:
        named = f"error {code}" + (f" ({ERRORS[code]})" if code in ERRORS else "")
        super().__init__(f"the NVIDIA driver {'hung or crashed' if code is None else f'gave {named}'}")
        self.code = code


class Driver:
    """The process that makes the calls. It is started on first use, and again if somebody has killed it."""

    def __init__(self, script: str, environment: dict[str, str]) -> None:
        self._command, self._environment = [sys.executable, "-I", "-S", script], environment
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def start(self) -> None:
        if self._process and self._process.poll() is None:
            return
        self.close()
        try:
            self._socket, theirs = socket.socketpair()
            with theirs:
                quiet = subprocess.DEVNULL
                self._process = subprocess.Popen(  # noqa: S603 - our own script
                    self._command, stdin=theirs.fileno(), stdout=quiet, stderr=quiet, env=self._environment, cwd="/"
                )
        except OSError:
            raise DriverError from None
        try:
            self._exchange(["start"], START_SECONDS)
        except DriverError:
            self.close()
            raise

    def call(self, *call: object, seconds: float = CALL_SECONDS) -> Any:
        self.start()
        return self._exchange(call, seconds)

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._socket.close()
            with suppress(subprocess.TimeoutExpired):  # It may be stuck in the driver.
                self._process.wait(0.1)
            self._process = None

    def _exchange(self, call: Sequence[object], seconds: float) -> Any:
        try:
            self._socket.settimeout(max(seconds, 0.001))
            self._socket.sendall(json.dumps(call).encode() + b"\n")
            code, value = json.loads(self._socket.recv(4096))
        except (OSError, ValueError):
            self.close()
            raise DriverError from None
        if code:
            raise DriverError(code)
        return value


class Process(NamedTuple):
    pid: int
    started: bytes  # Ids alone are reused.

    def read(self, name: str) -> bytes:
        with suppress(OSError):
            return Path(f"/proc/{self.pid}/{name}").read_bytes()
        return b""

    def stat(self) -> list[bytes]:
        """The fields after its name. None are left once it has ended."""
        fields = self.read("stat").rpartition(b")")[2].split()
        return fields if fields and fields[0] != b"Z" and self.started in (b"", fields[19]) else []

    def is_suspended(self) -> bool:
        """The driver asks a thread of the process itself, so its calls would hang."""
        return self.stat()[:1] in ([b"T"], [b"t"])

    def is_fork_of(self, others: Iterable[Process]) -> bool:
        stat = self.stat()
        return bool(stat and int(stat[6]) & FORKED_WITHOUT_EXEC and int(stat[1]) in {each.pid for each in others})

    def resident_mib(self) -> int:
        return int((self.read("statm").split() or [b"0", b"0"])[1]) * os.sysconf("SC_PAGE_SIZE") // 2**20

    def device_files(self) -> set[str]:
        names = set()
        with suppress(OSError), os.scandir(f"/proc/{self.pid}/fd") as links:
            for link in links:
                with suppress(OSError):
                    names.add(os.readlink(link).rpartition("/")[2])  # noqa: PTH115 - this runs five times a second
        return {name for name in names if re.fullmatch(r"nvidia(-uvm|\d+)", name)}

    def title(self) -> str:
        name = re.sub(rb"[^\w.+:-]", b"?", self.read("comm").strip()).decode()
        return f"“{name}” ({self.pid})" if name else str(self.pid)

    def tell(self, sentence: str) -> None:
        """Only on a terminal or a pipe. In a file, the process would write over it."""
        with suppress(OSError):
            if os.readlink(stderr := f"/proc/{self.pid}/fd/2").startswith(("/dev/pts/", "pipe:")):  # noqa: PTH115
                descriptor = os.open(stderr, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
                try:
                    os.write(descriptor, f"\ngShare: {sentence}\n".encode())
                finally:
                    os.close(descriptor)

    def send(self, number: int) -> None:
        with suppress(OSError):
            if self.stat():
                os.kill(self.pid, number)

    def stop(self, why: str) -> None:
        self.tell(why)
        self.send(signal.SIGKILL)


def every_pid() -> list[int]:
    return [int(folder.name) for folder in Path("/proc").glob("[0-9]*")]


class Processes:
    """For one thread at a time. `share_mib` is None for whole cards, and `cards` is empty for simulated ones."""

    def __init__(
        self, driver: Driver, cards: list[str], share_mib: int | None, find_pids: Callable[[], list[int]] = every_pid
    ) -> None:
        self._driver = driver
        self._cards = cards
        self._share_mib = share_mib
        self._find_pids = find_pids
        self._parked: list[Process] = []
        self._parked_mib: list[int] = []  # By card.
        self._newcomers: dict[Process, int] = {}  # Those that opened a card while it was parked, with their MiB.
        self._forks: set[Process] = set()  # A data loader's workers inherit the driver's files, and cannot use them.

    def has_newcomers(self) -> bool:
        return any(each.stat() for each in list(self._newcomers))

    def parked_mib(self) -> list[int]:
        return self._parked_mib if any(each.stat() for each in self._parked) else []

    def estimate_mib(self) -> list[int]:
        """At most what a park would move from each card, with room to grow until it begins."""
        try:
            cards = self._measure() if self._survey() else []
        except DriverError as error:
            raise Declined(_why_unusable(error)) from None
        return [min(self._bound(used + used // 10 + 256), total) for total, _, used in cards]

    def rest(self) -> None:
        self._driver.close()

    def park(self, most_mib: int) -> None:
        locked: list[Process] = []
        try:
            if self._cards:
                self._driver.start()  # Now, so that neither a newcomer nor the restore has to wait for that.
            for process in self._survey():
                locked += [process] if self._lock(process) else []
            before = [used for _, _, used in self._measure()] if locked else []
            if sum(map(self._bound, before)) > most_mib:
                raise Declined("It has taken more GPU memory than there was host memory set aside for.")
        except (Declined, DriverError) as error:
            for process in locked:
                self._must("Unlock", process)
            raise Declined(_why_unusable(error) if isinstance(error, DriverError) else str(error)) from None
        resident_mib = sum(each.resident_mib() for each in locked)
        for process in locked:
            self._must("Checkpoint", process, mib=most_mib)
        self._parked, self._parked_mib = locked, list(map(self._bound, before))
        with suppress(DriverError):
            # On a shared card, a neighbour may have grown meanwhile.
            grown = sum(each.resident_mib() for each in locked) - resident_mib if self._share_mib else 0
            freed = [before[index] - used for index, (_, _, used) in enumerate(self._measure() if locked else [])]
            self._parked_mib = [self._bound(max(mib, grown, 0)) for mib in freed]

    def guard(self) -> None:
        """Park or stop whatever has opened a card since. Most are caught before they hold anything."""
        with suppress(DriverError):
            if self._cards:
                self._driver.start()
        deadline = time.monotonic() + NEWCOMER_SECONDS
        for process, files in self._holders(but={*self._parked, *self._newcomers, *self._forks}).items():
            try:
                if _obstacle(process, files):
                    process.stop(STOPPED)
                elif "nvidia-uvm" in files and self._state(process, deadline - time.monotonic()) is not None:
                    self._park_newcomer(process, deadline)
            except DriverError:
                process.stop(STOPPED)

    def restore(self) -> None:
        if not self._has_room(self.parked_mib()):
            raise Declined("Its card has too little free memory yet.")
        suspended = [each for each in (*self._parked, *self._newcomers) if each.is_suspended()]
        for process in suspended:
            process.send(signal.SIGCONT)
        living = [each for each in self._parked if each.stat()]
        for process in living:
            self._must("Restore", process, mib=sum(self._parked_mib))
        for process in living:  # Only now, or the first could take the room of the second.
            self._must("Unlock", process)
        self._restore_newcomers()
        for process in suspended:
            process.send(signal.SIGSTOP)
        self._parked, self._parked_mib, self._newcomers, self._forks = [], [], {}, set()

    def _holders(self, but: set[Process]) -> dict[Process, set[str]]:
        found = {}
        for pid in self._find_pids() if self._cards else ():
            stat = Process(pid, b"").stat() if pid != self._driver.pid else []
            if stat and (process := Process(pid, stat[19])) not in but and (files := process.device_files()):
                found[process] = files
        return found

    def _survey(self) -> list[Process]:
        """Those that have started CUDA, which opens nvidia-uvm. `nvidia-smi` is not among them."""
        holders = self._holders(but=set())
        for process, files in holders.items():
            if obstacle := _obstacle(process, files):
                raise Declined(f"The process {process.title()} {obstacle}.")
        states = {each: self._state(each, CALL_SECONDS) for each, files in holders.items() if "nvidia-uvm" in files}
        for process, state in states.items():
            if state not in (None, RUNNING):
                raise Declined(f"Another program is checkpointing the process {process.title()}.")
        users = [each for each, state in states.items() if state == RUNNING]
        self._forks = {each for each, state in states.items() if state is None and each.is_fork_of(users)}
        return users

    def _state(self, process: Process, seconds: float) -> int | None:
        """None if the driver does not know the process, or not yet."""
        self._driver.start()
        try:
            return int(self._driver.call("state", process.pid, seconds=seconds))
        except DriverError as error:
            if error.code in (None, NOT_FOUND):
                raise
        return None

    def _lock(self, process: Process) -> bool:
        """False if it has ended by itself."""
        try:
            self._driver.call("act", "Lock", process.pid, LOCK_SECONDS * 1000, seconds=LOCK_SECONDS + CALL_SECONDS)
        except DriverError as error:
            state = None
            with suppress(DriverError):
                state = self._state(process, CALL_SECONDS)
            if state == RUNNING:
                raise Declined(f"The process {process.title()} could not be held still: {error}.") from None
            if state != LOCKED and (process.stat() or error.code == OPERATING_SYSTEM):  # Locking can kill it.
                raise Ruined(f"The process {process.title()} was lost while it was being locked: {error}.") from None
            return state == LOCKED
        return True

    def _must(self, action: str, process: Process, *, mib: int = 0) -> None:
        title = process.title()
        try:
            self._driver.call("act", action, process.pid, 0, seconds=COPY_SECONDS + mib / SLOWEST_MIB_PER_SECOND)
        except DriverError as error:
            if action != "Unlock" or process.stat():
                raise Ruined(f"The {action.lower()} of the process {title} failed: {error}.") from None

    def _park_newcomer(self, process: Process, deadline: float) -> None:
        if sum(mib for each, mib in self._newcomers.items() if each.stat()) + NEWCOMER_MIB > ALL_NEWCOMERS_MIB:
            process.stop(STOPPED)
            return
        left = deadline - time.monotonic()
        self._driver.call("act", "Lock", process.pid, max(int(left * 1000), 1), seconds=left)
        before = process.resident_mib()
        self._driver.call("act", "Checkpoint", process.pid, 0, seconds=deadline - time.monotonic())
        self._newcomers[process] = max(process.resident_mib() - before, 0)
        process.tell(WAITS)

    def _restore_newcomers(self) -> None:
        """They have done no work yet, so one that does not fit is no reason to keep the others waiting."""
        for process, mib in self._newcomers.items():
            try:
                if process.stat():
                    self._must("Restore", process, mib=mib)
                    self._must("Unlock", process)
            except Ruined:
                process.stop(NO_ROOM)

    def _has_room(self, needed_mib: list[int]) -> bool:
        """A second look, after gShare's own from outside: a restore that does not fit can never be tried again."""
        try:
            return not needed_mib or all(card[1] >= needed_mib[index] for index, card in enumerate(self._measure()))
        except DriverError as error:
            raise Declined(_why_unusable(error)) from None

    def _measure(self) -> list[list[int]]:
        """Whole cards, since in a container the driver names processes by ids that mean nothing here."""
        return [self._driver.call("memory", uuid) for uuid in self._cards]

    def _bound(self, mib: int) -> int:
        return min(mib, self._share_mib + CONTEXT_MIB) if self._share_mib else mib


def _obstacle(process: Process, files: set[str]) -> str:
    """What makes a checkpoint fail, as far as it shows beforehand. Managed memory does not."""
    maps = process.read("maps")
    if DRAWING.search(maps):
        return "draws with OpenGL or Vulkan, and the driver parks only CUDA"
    if "nvidia-uvm" not in files:
        return ""
    if len(files - {"nvidia-uvm"}) > 1:
        return "has several cards open"
    if SHARING.search(maps):
        return "shares GPU memory with another, as NCCL does"
    return "is suspended" if process.is_suspended() else ""


def _why_unusable(error: DriverError) -> str:
    if error.code == NOT_FOUND:
        return "The NVIDIA driver is missing, or too old to park. That takes 570, and in a container 580."
    return f"Its cards cannot be read: {error}."
