"""What runs use of this machine: their processes' CPU and memory, and their part of each card's load."""

import json
import math
import subprocess
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import psutil

from apps.runtimes.live import CardSample, Counters
from apps.runtimes.local import cards, processes
from apps.runtimes.local.environment import module_command, module_environment
from apps.runtimes.parking.protocol import CardMemory
from apps.runtimes.protocol import REQUEST_TIMEOUT_SECONDS, NoMonitor, Unavailable
from apps.runtimes.usage import CardUsage, CpuCounter, GpuUsage, GpuUse, HostUse, PodName

_OUTSIDERS = PodName("", "other processes")
_THE_RUN = PodName("", "the run")
_LIVE_LOOK_BACK = timedelta(seconds=2)  # The driver samples processes about once a second.


def host_use(members: set[psutil.Process], *, app_pid: int | None) -> HostUse:
    seconds, memory_bytes = 0.0, 0
    for process in _with_zombies(members):
        with suppress(*processes.OUT_OF_REACH):
            times = process.cpu_times()
            seconds += times.user + times.system + _seconds_of_ended_children(process)
            memory_bytes += process.memory_info().rss
            # The supervisor is no member, but without a sandbox the time of a daemon that has ended passes to it.
            if process.pid == app_pid and (supervisor := process.parent()) and supervisor not in members:
                seconds += _seconds_of_ended_children(supervisor)
    return HostUse(memory_bytes, cpu_counter=CpuCounter(seconds, datetime.now(UTC)))


def counters(members: set[psutil.Process], *, app_pid: int | None) -> Counters:
    use, disk = host_use(members, app_pid=app_pid), []
    for process in members:
        with suppress(AttributeError, *processes.OUT_OF_REACH):  # macOS keeps no such count.
            disk.append(process.io_counters())
    return Counters(
        time.monotonic(),
        cpu_seconds=use.cpu_counter.seconds if use.cpu_counter else None,
        memory_bytes=use.memory_bytes,
        read_bytes=sum(each.read_bytes for each in disk) if disk else None,
        written_bytes=sum(each.write_bytes for each in disk) if disk else None,
    )


def card_samples(members: set[psutil.Process], pod: PodName, uuids: Sequence[str]) -> tuple[CardSample, ...]:
    owners, samples = {process.pid: pod for process in members}, []
    for load in _loads(since=datetime.now(UTC) - _LIVE_LOOK_BACK):
        if load["uuid"] in uuids:
            card = _card(load, owners)
            own = card.users.get(pod, GpuUse(0, 0) if card.lists_users else GpuUse(None, None))
            samples.append(CardSample(load["uuid"], own.percent, own.memory_bytes, load["temperature_celsius"]))
    return tuple(samples)


def card_memory(members: set[psutil.Process], uuids: Sequence[str]) -> dict[str, CardMemory]:
    owners, found = dict.fromkeys((process.pid for process in members), _THE_RUN), {}
    for load in _loads(since=datetime.now(UTC)):
        if load["uuid"] in uuids and load["total_bytes"]:
            card = _card(load, owners)
            own = card.users.get(_THE_RUN, GpuUse(0, 0 if card.lists_users else None)).memory_bytes
            own_mib = None if own is None else math.ceil(own / cards.MIB)
            found[load["uuid"]] = CardMemory(
                load["total_bytes"] // cards.MIB, load["memory_bytes"] // cards.MIB, own_mib
            )
    if missing := set(uuids) - found.keys():
        raise NoMonitor(f"The NVIDIA driver does not say how much of {min(missing)} is in use.")
    return found


def simulated_gpu_usage() -> GpuUsage:
    unused = CardUsage(percent=0, memory_bytes=0, lists_users=True)
    return GpuUsage({device.uuid: unused for device in cards.simulated_inventory().devices})


def real_gpu_usage(owners: Mapping[int, PodName], *, since: datetime) -> GpuUsage:
    """`owners` says whose each process is, by its id."""
    return GpuUsage({load["uuid"]: _card(load, owners) for load in _loads(since=since)})


def _loads(*, since: datetime) -> list[dict[str, Any]]:
    try:
        output = subprocess.check_output(  # noqa: S603 - our own module
            module_command("apps.runtimes.local.nvml_usage"),
            input=f"{since.timestamp() * 1e6:.0f}".encode(),
            env=module_environment(),
            timeout=REQUEST_TIMEOUT_SECONDS,
        )
        loads: list[dict[str, Any]] = json.loads(output)
    except (subprocess.SubprocessError, OSError, ValueError):
        raise Unavailable("The NVIDIA driver hung or crashed when it was asked how busy its cards are.") from None
    return loads


def _card(load: dict[str, Any], owners: Mapping[int, PodName]) -> CardUsage:
    percents, sizes = load["process_percent"], load["process_bytes"]
    if percents is None:
        return CardUsage(load["percent"], load["memory_bytes"])
    pids_of: dict[PodName, list[str]] = defaultdict(list)
    lists_users = True
    for pid in percents.keys() | sizes.keys():
        if int(pid) in owners or psutil.pid_exists(int(pid)):
            pids_of[owners.get(int(pid), _OUTSIDERS)].append(pid)
        else:
            # It has ended, or gShare is in a container and the id is the host's. Either way it may be a run's.
            lists_users = False
    users = {}
    for pod, pids in pids_of.items():
        percent = min(sum(percents.get(pid, 0) for pid in pids), 100)
        own_sizes = [sizes.get(pid, 0) for pid in pids]
        users[pod] = GpuUse(percent, None if None in own_sizes else sum(own_sizes))
    return CardUsage(load["percent"], load["memory_bytes"], users, lists_users)


def _with_zombies(members: set[psutil.Process]) -> set[psutil.Process]:
    """A process that has ended keeps its time until its parent collects it."""
    pids, found = {process.pid for process in members}, set(members)
    for root in processes.select(members, lambda process: process.ppid() not in pids):
        with suppress(*processes.OUT_OF_REACH):
            found.update(root.children(recursive=True))
    return found


def _seconds_of_ended_children(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.children_user + times.children_system
