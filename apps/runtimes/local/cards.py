"""The cards that this machine offers, real or simulated."""

import json
import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass

from apps.runtimes.local.environment import module_command, module_environment
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, DeviceReport, GpuGrant

MIB = 1024 * 1024
SLOTS_PER_CARD = 10
SIMULATED_UUID_PREFIX = "SIMULATED-"


@dataclass(frozen=True)
class Inventory:
    devices: tuple[DeviceReport, ...] = ()
    cuda_version: str = ""
    problems: tuple[str, ...] = ()


def simulated_inventory() -> Inventory:
    cards = 2 * [("Simulated A100 40GB", 40960)] + 2 * [("Simulated T4 16GB", 15360)]
    devices = (
        DeviceReport(f"{SIMULATED_UUID_PREFIX}{index}", index, model, memory_mib, SLOTS_PER_CARD, simulated=True)
        for index, (model, memory_mib) in enumerate(cards)
    )
    return Inventory(tuple(devices))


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
    return Inventory(tuple(devices), found["cuda_version"], tuple(found["problems"]))


def cuda_visible_devices(grant: GpuGrant | None) -> str:
    """An empty value hides every card, whereas no value would show them all."""
    uuids = grant.uuids if grant else ()
    return ",".join(uuid for uuid in uuids if not uuid.startswith(SIMULATED_UUID_PREFIX))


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
