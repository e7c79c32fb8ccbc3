"""Reading each card's condition, and which pods use how much of it."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pynvml

from apps.runtimes.health import CardCondition
from apps.runtimes.live import CardSample
from workers.agent.cgroups import pod_uid_in
from workers.agent.driver import GONE, Driver, optional

logger = logging.getLogger(__name__)

# What stands for a pod's UID where a process has none.
NO_POD = "no pod"
UNKNOWN = "unknown"  # It has just ended, or the agent cannot see the host's processes.

# The driver samples processes about once a second, so a shorter look could find nothing on a busy card.
_LOOK_BACK_SECONDS = 2

# A hung driver's last figures are not passed off as current.
_FRESH_SECONDS = 3
# An Xid often kills its process, which the latest reading then lacks.
_RECENT_SECONDS = 3


@dataclass(frozen=True)
class CardReading:
    condition: CardCondition
    # Both by pod, and None if the card cannot tell.
    memory_bytes: Mapping[str, int | None] | None = None
    percent: Mapping[str, int] | None = None
    users: frozenset[str] = frozenset()

    def sample_of(self, pod_uid: str) -> CardSample:
        may_be_hidden = pod_uid not in self.users and UNKNOWN in self.users
        return CardSample(
            self.condition.uuid,
            percent=None if self.percent is None or may_be_hidden else self.percent.get(pod_uid, 0),
            memory_bytes=None if self.memory_bytes is None or may_be_hidden else self.memory_bytes.get(pod_uid, 0),
            temperature_celsius=self.condition.temperature_celsius,
        )


class Cards:
    def __init__(self, proc: Path) -> None:
        self._proc = proc
        self._driver = Driver("GPU figures")
        self.cuda_version: str | None = None  # The newest that the driver supports, as of the latest reading.
        self._uuids: dict[int, str] = {}  # By index, for a card that no longer gives its own.
        self._seen: set[str] = set()
        self._unreadable: set[int] = set()
        self._pods: dict[int, str] = {}  # By process id, for this reading
        self._earlier_pods: dict[int, str] = {}  # and the one before.

    def read(self) -> dict[str, CardReading] | None:
        """By UUID, or None without a driver."""
        self._earlier_pods, self._pods = self._pods, {}
        try:
            self._driver.open()
            self.cuda_version = _cuda_version()
            indexes = range(pynvml.nvmlDeviceGetCount())
            readings = {each.condition.uuid: each for index in indexes if (each := self._try_card(index))}
        except pynvml.NVMLError as error:
            self._driver.close(error)
            self._uuids.clear()  # The next driver may number them differently.
            return None
        self._driver.note_success()
        # It says so, or the driver no longer counts it.
        for uuid in self._seen - readings.keys():
            readings[uuid] = CardReading(CardCondition(uuid, is_lost=True))
        return readings

    def _try_card(self, index: int) -> CardReading | None:
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            uuid = pynvml.nvmlDeviceGetUUID(handle)
            self._uuids[index] = uuid
            self._seen.add(uuid)
            reading = self._read_card(handle, uuid)
        except GONE:
            raise
        except pynvml.NVMLError as error:
            if index not in self._unreadable:
                self._unreadable.add(index)
                logger.warning("Card %d cannot be read: %s.", index, error)
            if index in self._uuids and not isinstance(error, pynvml.NVMLError_GpuIsLost):
                return CardReading(CardCondition(self._uuids[index]))
            return None
        self._unreadable.discard(index)
        return reading

    def _read_card(self, handle: Any, uuid: str) -> CardReading:
        memory = optional(pynvml.nvmlDeviceGetMemoryInfo, handle)
        condition = CardCondition(
            uuid,
            temperature_celsius=optional(pynvml.nvmlDeviceGetTemperature, handle, pynvml.NVML_TEMPERATURE_GPU),
            corrected_ecc_errors=_ecc_errors(handle, pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
            uncorrected_ecc_errors=_ecc_errors(handle, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
            memory_mib=(memory.total // 2**20 or None) if memory else None,
        )
        processes = optional(pynvml.nvmlDeviceGetComputeRunningProcesses, handle)
        loads = optional(_loads, handle)
        memory_bytes: dict[str, int | None] = {}
        for process in processes or ():
            so_far = memory_bytes.get(pod := self._pod_of(process.pid), 0)
            memory_bytes[pod] = None if None in (so_far, process.usedGpuMemory) else so_far + process.usedGpuMemory
        percent: dict[str, int] = {}
        for pid, load in (loads or {}).items():
            pod = self._pod_of(pid)
            percent[pod] = min(percent.get(pod, 0) + load, 100)
        return CardReading(
            condition,
            memory_bytes=None if processes is None else memory_bytes,
            percent=None if loads is None else percent,
            users=frozenset(memory_bytes.keys() | percent.keys()),
        )

    def _pod_of(self, pid: int) -> str:
        """An id is not used again within a second, so what it was at the last reading still holds."""
        if pid not in self._pods:
            try:
                pod = self._earlier_pods.get(pid) or pod_uid_in((self._proc / f"{pid}/cgroup").read_text("latin-1"))
            except OSError:
                return UNKNOWN
            self._pods[pid] = pod or NO_POD
        return self._pods[pid]


def _cuda_version() -> str | None:
    number = optional(pynvml.nvmlSystemGetCudaDriverVersion)
    return f"{number // 1000}.{number % 1000 // 10}" if number else None


def _ecc_errors(handle: Any, kind: int) -> int | None:
    return optional(pynvml.nvmlDeviceGetTotalEccErrors, handle, kind, pynvml.NVML_VOLATILE_ECC)


def _loads(handle: Any) -> dict[int, int]:
    """Each busy process's latest load, in percent."""
    since_microseconds = int((time.time() - _LOOK_BACK_SECONDS) * 1e6)
    try:
        samples = pynvml.nvmlDeviceGetProcessUtilization(handle, since_microseconds)
    except pynvml.NVMLError as error:
        # Both say that no process was busy. The binding raises a success that comes with no samples.
        if error.value in (pynvml.NVML_ERROR_NOT_FOUND, pynvml.NVML_SUCCESS):
            return {}
        raise
    in_order = sorted(samples, key=lambda sample: sample.timeStamp)
    return {sample.pid: max(sample.smUtil, sample.encUtil, sample.decUtil) for sample in in_order if sample.pid}


class CardLog:
    """What the cards last said, for the jobs that must not wait for the driver themselves.

    One thread writes. It replaces each mapping whole, so that the others read without a lock.
    """

    def __init__(self) -> None:
        self._latest: tuple[float, Mapping[str, CardReading] | None] = (0, None)
        self._users: dict[str, dict[str, float]] = {}  # For each card, when each pod was last on it.

    def note(self, readings: Mapping[str, CardReading] | None) -> None:
        now, users = time.monotonic(), dict(self._users)
        for uuid, reading in (readings or {}).items():
            if reading.memory_bytes is not None:  # A card that no longer says keeps those that it had.
                recent = {pod: at for pod, at in users.get(uuid, {}).items() if now - at < _RECENT_SECONDS}
                users[uuid] = recent | dict.fromkeys(reading.users, now)
        self._latest, self._users = (now, readings), users

    def current(self) -> Mapping[str, CardReading]:
        at, readings = self._latest
        return readings if readings and time.monotonic() - at < _FRESH_SECONDS else {}

    def conditions(self) -> tuple[CardCondition, ...] | None:
        """None while the driver is missing or hung."""
        at, readings = self._latest
        if readings is None or time.monotonic() - at >= _FRESH_SECONDS:
            return None
        return tuple(reading.condition for reading in readings.values())

    def recent_pods(self, card_uuid: str) -> tuple[str, ...]:
        """The node's own processes count as one more pod, so that no session takes their blame."""
        users = self._users.get(card_uuid, {})
        return () if UNKNOWN in users and NO_POD not in users else tuple(sorted(users))
