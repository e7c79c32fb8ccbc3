"""The network controllers on a node's PCI bus, as sysfs shows them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_NETWORK_CLASS = 0x02
_ADDRESS = re.compile(r"(?P<domain>[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")


@dataclass(frozen=True)
class Rdma:
    """The names of its device files, which are in /dev/infiniband."""

    name: str  # As `ibv_devices` lists it.
    uverbs: tuple[str, ...]
    umad: tuple[str, ...]
    rdma_cm: tuple[str, ...]  # One for the whole node, if its module is loaded.


@dataclass(frozen=True)
class Nic:
    address: str
    vendor: str  # These two are four hexadecimal digits.
    device: str
    driver: str
    numa_node: int | None = None
    rdma: Rdma | None = None
    vfio_group: str = ""


def pci_address(text: str) -> str | None:
    """As sysfs spells it, or None if it is no address. `lspci` leaves the usual domain out."""
    if not (match := _ADDRESS.fullmatch(text.strip().lower())):
        return None
    return match[0] if match["domain"] else f"0000:{match[0]}"


def nics(root: Path) -> Iterator[Nic]:
    """Those that have a driver. One that goes away while it is read is left out."""
    for folder in sorted(root.glob("bus/pci/devices/*")):
        with suppress(OSError, ValueError):
            if _number(folder / "class") >> 16 == _NETWORK_CLASS:
                yield _nic(folder, root)


def _nic(folder: Path, root: Path) -> Nic:
    driver = (folder / "driver").readlink().name
    return Nic(
        address=folder.name,
        vendor=f"{_number(folder / 'vendor'):04x}",
        device=f"{_number(folder / 'device'):04x}",
        driver=driver,
        numa_node=_numa_node(folder),
        rdma=_rdma(folder, root),
        vfio_group=(folder / "iommu_group").readlink().name if driver == "vfio-pci" else "",
    )


def _numa_node(folder: Path) -> int | None:
    """A kernel without NUMA has no such file, and one that does not know says -1."""
    with suppress(FileNotFoundError):
        if (node := _number(folder / "numa_node")) >= 0:
            return node
    return None


def _rdma(folder: Path, root: Path) -> Rdma | None:
    # Not from the `infiniband` folder, which lists a device only within its own network namespace.
    if not (uverbs := sorted(folder.glob("infiniband_verbs/uverbs*"))):
        return None
    return Rdma(
        name=(uverbs[0] / "ibdev").read_text().strip(),
        uverbs=tuple(path.name for path in uverbs),
        umad=tuple(sorted(path.name for path in folder.glob("infiniband_mad/umad*"))),
        rdma_cm=tuple(path.name for path in root.glob("class/misc/rdma_cm")),
    )


def _number(path: Path) -> int:
    return int(path.read_text(), 0)
