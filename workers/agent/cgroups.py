"""Finding pods in a node's cgroup tree and reading their counters, under v1 or v2 and either cgroup driver.

Paths are strings and files are read with `os`: at hundreds of files a second, `pathlib` costs more than the reads.
"""

import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from apps.runtimes.live import Counters, Periods

# The systemd driver spells a UID with underscores. A static pod's has no separators at all.
_POD = re.compile(r"pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})")
_HOLDS_PODS = re.compile("kube|burstable|besteffort")
_CHUNK_BYTES = 16 * 1024
_NO_LIMIT_BYTES = 2**62  # v1 has no word for it, and gives a number near 2^63.


def pod_uid_in(path: str) -> str | None:
    match = _POD.search(path)
    return match and match[1].replace("_", "-")


class Cgroups(ABC):
    """Any file may be missing or empty: its controller is off, or its pod has just gone."""

    version: int

    def __init__(self, root: str, *, cpu_root: str) -> None:
        self._root = root
        self._cpu_root = cpu_root

    def find_pods(self) -> dict[str, str]:
        """For each pod's UID, the folder to give to `read`."""
        return dict(self._pods_below(""))

    @abstractmethod
    def read(self, folder: str) -> Counters: ...

    def _pods_below(self, folder: str) -> Iterator[tuple[str, str]]:
        for name in _subfolders(self._cpu_root + folder):
            if uid := pod_uid_in(name):
                yield uid, f"{folder}/{name}"
            elif _HOLDS_PODS.search(name):
                yield from self._pods_below(f"{folder}/{name}")

    def _periods(self, folder: str) -> dict[str, Periods]:
        """The pod's own and its containers', each of which has a quota."""
        pod, periods = self._cpu_root + folder, {}
        for name in (".", *_subfolders(pod)):
            stat = _read(f"{pod}/{name}/cpu.stat")
            elapsed, throttled = _field(stat, b"nr_periods"), _field(stat, b"nr_throttled")
            if elapsed is not None and throttled is not None:
                periods[name] = Periods(elapsed, throttled)
        return periods


class CgroupsV2(Cgroups):
    version = 2
    _READ, _WRITTEN = re.compile(rb" rbytes=(\d+)"), re.compile(rb" wbytes=(\d+)")

    def read(self, folder: str) -> Counters:
        pod = self._root + folder
        microseconds, clock_seconds = _field(_read(f"{pod}/cpu.stat"), b"usage_usec"), time.monotonic()
        quota, _, period = (_read(f"{pod}/cpu.max") or b"").partition(b" ")
        limit_cores = _cores(_number(quota), _number(period))
        io = _read(f"{pod}/io.stat")
        return Counters(
            clock_seconds,
            cpu_seconds=None if microseconds is None else microseconds / 1e6,
            cpu_limit_cores=limit_cores,
            periods=self._periods(folder) if limit_cores else {},
            memory_bytes=_working_set(f"{pod}/memory.current", f"{pod}/memory.stat", b"inactive_file"),
            memory_limit_bytes=_number(_read(f"{pod}/memory.max")),
            read_bytes=_total(io, self._READ),
            written_bytes=_total(io, self._WRITTEN),
        )


class CgroupsV1(Cgroups):
    version = 1
    _READ, _WRITTEN = re.compile(rb" Read (\d+)"), re.compile(rb" Write (\d+)")

    def read(self, folder: str) -> Counters:
        cpu, memory = self._cpu_root + folder, f"{self._root}/memory{folder}"
        nanoseconds, clock_seconds = _number(_read(f"{self._root}/cpuacct{folder}/cpuacct.usage")), time.monotonic()
        quota = _number(_read(f"{cpu}/cpu.cfs_quota_us"))
        limit_cores = _cores(quota, _number(_read(f"{cpu}/cpu.cfs_period_us"))) if quota else None
        limit_bytes = _number(_read(f"{memory}/memory.limit_in_bytes"))
        io = _read(f"{self._root}/blkio{folder}/blkio.throttle.io_service_bytes_recursive")
        return Counters(
            clock_seconds,
            cpu_seconds=None if nanoseconds is None else nanoseconds / 1e9,
            cpu_limit_cores=limit_cores,
            periods=self._periods(folder) if limit_cores else {},
            memory_bytes=_working_set(
                f"{memory}/memory.usage_in_bytes", f"{memory}/memory.stat", b"total_inactive_file"
            ),
            memory_limit_bytes=limit_bytes if limit_bytes and limit_bytes < _NO_LIMIT_BYTES else None,
            read_bytes=_total(io, self._READ),
            written_bytes=_total(io, self._WRITTEN),
        )


def mounted_at(root: Path) -> Cgroups | None:
    if (root / "cgroup.controllers").exists():
        return CgroupsV2(str(root), cpu_root=str(root))
    if (root / "cpu").is_dir():
        return CgroupsV1(str(root), cpu_root=str(root / "cpu"))
    return None


def _subfolders(path: str) -> list[str]:
    try:
        with os.scandir(path) as entries:
            return [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []


def _read(path: str) -> bytes | None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            text = chunk = os.read(descriptor, _CHUNK_BYTES)
            while (
                len(chunk) == _CHUNK_BYTES
            ):  # The kernel makes each of these files whole, so a short read is the last.
                text += (chunk := os.read(descriptor, _CHUNK_BYTES))
            return text
        finally:
            os.close(descriptor)
    except OSError:
        return None


def _number(text: bytes | None) -> int | None:
    """None too for "max" and -1, which both mean that there is no limit."""
    return int(text) if text and text.strip().isdigit() else None


def _field(text: bytes | None, key: bytes) -> int | None:
    _, _, rest = (b"\n" + (text or b"")).partition(b"\n" + key + b" ")
    return _number(rest.partition(b"\n")[0])


def _total(text: bytes | None, pattern: re.Pattern[bytes]) -> int | None:
    return None if text is None else sum(map(int, pattern.findall(text)))


def _cores(quota: int | None, period: int | None) -> float | None:
    return quota / period if quota and period else None


def _working_set(usage_path: str, stat_path: str, inactive_key: bytes) -> int | None:
    """As the kubelet counts it: without the page cache that the kernel would drop first."""
    used, inactive = _number(_read(usage_path)), _field(_read(stat_path), inactive_key)
    return None if used is None or inactive is None else max(used - inactive, 0)
