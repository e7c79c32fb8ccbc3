"""The cards that this machine offers, real or simulated."""

import json
import os
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from apps.runtimes.local.environment import module_command, module_environment
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, DeviceReport, GpuGrant, Unavailable

MIB = 1024 * 1024
SLOTS_PER_CARD = 10
SIMULATED_UUID_PREFIX = "SIMULATED-"
_COMMON_DEVICES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")
_WSL_DEVICE = Path("/dev/dxg")  # Windows has one file for all cards.


@dataclass(frozen=True)
class Inventory:
    devices: tuple[DeviceReport, ...] = ()
    cuda_version: str = ""
    problems: tuple[str, ...] = ()
    minors: Mapping[str, int] = field(default_factory=dict)  # The number of each card's device file, by UUID.
    driver_version: str = ""


# From the latest inventory, since starting the driver for another can take a second.
_last_minors: dict[str, int] = {}


def simulated_inventory() -> Inventory:
    cards = 2 * [("Simulated A100 40GB", 40960)] + 2 * [("Simulated T4 16GB", 15360)]
    devices = (
        DeviceReport(f"{SIMULATED_UUID_PREFIX}{index}", index, model, memory_mib, SLOTS_PER_CARD, simulated=True)
        for index, (model, memory_mib) in enumerate(cards)
    )
    return Inventory(tuple(devices), driver_version="simulated")


def real_inventory() -> Inventory:
    try:
        output = subprocess.check_output(  # noqa: S603 - our own module
            module_command("apps.runtimes.local.nvml"),
            env=module_environment(),
            timeout=REQUEST_TIMEOUT_SECONDS,
        )
        found = json.loads(output)
    except (subprocess.SubprocessError, OSError, ValueError):
        return Inventory(problems=("The NVIDIA driver hung or crashed when it was asked for its cards.",))
    devices = _visible_to_server([DeviceReport(**device) for device in found["devices"]])
    _last_minors.update(found["minors"])
    return Inventory(
        tuple(devices), found["cuda_version"], tuple(found["problems"]), found["minors"], found["driver_version"]
    )


def real_uuids(uuids: Iterable[str]) -> list[str]:
    return [uuid for uuid in uuids if not uuid.startswith(SIMULATED_UUID_PREFIX)]


def cuda_visible_devices(grant: GpuGrant | None) -> str:
    """An empty value hides every card, whereas no value would show them all."""
    return ",".join(real_uuids(grant.uuids if grant else ()))


def device_files(grant: GpuGrant | None) -> list[Path]:
    """What a sandbox needs to use these cards, and no others. Some may not exist."""
    if not (uuids := real_uuids(grant.uuids if grant else ())):
        return []
    if not _last_minors.keys() >= set(uuids):
        real_inventory()
    if _WSL_DEVICE.exists():
        return [_WSL_DEVICE]
    if unknown := [uuid for uuid in uuids if uuid not in _last_minors]:
        raise Unavailable(f"The NVIDIA driver does not say which device file is that of {unknown[0]}.")
    if not Path("/dev/nvidia-uvm").exists():
        # CUDA would have this setuid program make the file on first use, which it cannot from a sandbox.
        with suppress(OSError, subprocess.SubprocessError):
            subprocess.run(["nvidia-modprobe", "-u", "-c=0"], capture_output=True, timeout=REQUEST_TIMEOUT_SECONDS)  # noqa: S607
    return [Path("/dev", name) for name in (*_COMMON_DEVICES, *(f"nvidia{_last_minors[uuid]}" for uuid in uuids))]


def _visible_to_server(devices: list[DeviceReport]) -> Iterable[DeviceReport]:
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    if setting is None:
        return devices
    visible = set()
    for entry in map(str.strip, setting.split(",")):
        if entry.isdecimal():
            visible |= {device for device in devices if device.index == int(entry)}
        elif entry.startswith("GPU-"):
            matches = {device for device in devices if device.uuid.startswith(entry)}
            visible |= matches if len(matches) == 1 else set()
        else:
            break  # CUDA too reads no further than an entry such as -1.
    return [device for device in devices if device in visible]
