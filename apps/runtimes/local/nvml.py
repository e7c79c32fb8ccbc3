"""Prints what NVML knows, as JSON. It runs apart because a sick driver can hang or crash its caller."""

import json
import sys
from contextlib import suppress
from dataclasses import asdict

import psutil
import pynvml

from apps.runtimes.local.cards import MIB, SLOTS_PER_CARD, Inventory
from apps.runtimes.protocol import DeviceReport, canonical_model


def read_inventory() -> Inventory:
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        return Inventory()
    except pynvml.NVMLError as error:
        return Inventory(problems=(f"The NVIDIA driver cannot be used: {error}.",))

    devices, problems, minors = [], [], {}
    for index in range(count):
        try:
            devices.append(_read_card(index))
        except pynvml.NVMLError as error:
            problems.append(f"Card {index} is left out: {error}.")
            continue
        with suppress(pynvml.NVMLError):  # It is not the card's index.
            minors[devices[-1].uuid] = pynvml.nvmlDeviceGetMinorNumber(pynvml.nvmlDeviceGetHandleByIndex(index))
    return Inventory(tuple(devices), _cuda_version(), tuple(problems), minors, _driver_version())


def _driver_version() -> str:
    with suppress(pynvml.NVMLError):
        return str(pynvml.nvmlSystemGetDriverVersion())
    return ""


def _read_card(index: int) -> DeviceReport:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    try:
        memory_bytes = pynvml.nvmlDeviceGetMemoryInfo(handle).total
    except pynvml.NVMLError_NotSupported:
        memory_bytes = psutil.virtual_memory().total  # A card with unified memory has the machine's.
    return DeviceReport(
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        index=index,
        model=canonical_model(pynvml.nvmlDeviceGetName(handle)),
        memory_mib=memory_bytes // MIB,
        slots=SLOTS_PER_CARD,
    )


def _cuda_version() -> str:
    with suppress(pynvml.NVMLError):
        major, rest = divmod(pynvml.nvmlSystemGetCudaDriverVersion(), 1000)
        return f"{major}.{rest // 10}"
    return ""


if __name__ == "__main__":
    json.dump(asdict(read_inventory()), sys.stdout)
