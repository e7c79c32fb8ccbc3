"""Prints each card's load and processes, as JSON. Its input is the time to look back to, in microseconds."""

import json
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import pynvml


@dataclass
class CardLoad:
    uuid: str
    percent: int | None = None
    memory_bytes: int | None = None
    total_bytes: int | None = None
    temperature_celsius: int | None = None
    # By process id. A card that cannot tell, as under MIG, has None.
    process_percent: dict[int, int] | None = None
    process_bytes: dict[int, int | None] = field(default_factory=dict)


def read_loads(since_microseconds: int) -> list[CardLoad]:
    loads = []
    with suppress(pynvml.NVMLError):  # The cluster's probe says what is wrong with a driver or a card.
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):
                loads.append(_read_card(pynvml.nvmlDeviceGetHandleByIndex(index), since_microseconds))
    return loads


def _read_card(handle: Any, since_microseconds: int) -> CardLoad:
    load = CardLoad(pynvml.nvmlDeviceGetUUID(handle))
    with suppress(pynvml.NVMLError):
        load.percent = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
    with suppress(pynvml.NVMLError):
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
        load.memory_bytes, load.total_bytes = memory.used, memory.total
    with suppress(pynvml.NVMLError):
        load.temperature_celsius = pynvml.nvmlDeviceGetTemperature(handle, pynvml.NVML_TEMPERATURE_GPU)
    with suppress(pynvml.NVMLError, pynvml.NVMLLibraryMismatchError):  # An old driver lacks this call.
        processes = pynvml.nvmlDeviceGetComputeRunningProcesses(handle)
        load.process_bytes = {process.pid: process.usedGpuMemory for process in processes}
        load.process_percent = _peaks(handle, since_microseconds)
    return load


def _peaks(handle: Any, since_microseconds: int) -> dict[int, int]:
    peaks: dict[int, int] = defaultdict(int)
    with suppress(pynvml.NVMLError_NotFound):  # No process has been busy.
        for sample in pynvml.nvmlDeviceGetProcessUtilization(handle, since_microseconds):
            peaks[sample.pid] = max(peaks[sample.pid], sample.smUtil, sample.encUtil, sample.decUtil)
    return dict(peaks)


if __name__ == "__main__":
    json.dump([asdict(load) for load in read_loads(int(sys.stdin.read()))], sys.stdout)
