"""What a container gets with its NICs. The variables are those of the SR-IOV plugin, on which AMD's is built."""

import json
import re
from collections.abc import Sequence

from workers.device_plugin.sysfs import Nic


def device_files(nics: Sequence[Nic]) -> list[str]:
    """Relative to /dev, and each only once: NICs share some."""
    return sorted(
        {file for nic in nics for kinds in _files(nic).values() for files in kinds.values() for file in files}
    )


def environment(resource: str, nics: Sequence[Nic]) -> dict[str, str]:
    variable = "PCIDEVICE_" + re.sub(r"[./]", "_", resource).upper()
    return {
        variable: ",".join(nic.address for nic in nics),
        f"{variable}_INFO": json.dumps({nic.address: _info(nic) for nic in nics}, separators=(",", ":")),
    }


def _files(nic: Nic) -> dict[str, dict[str, list[str]]]:
    """By the section and key under which a container is told of them."""
    sections = {}
    if rdma := nic.rdma:
        kinds = {"uverbs": rdma.uverbs, "umad": rdma.umad, "rdma_cm": rdma.rdma_cm}
        sections["rdma"] = {kind: [f"infiniband/{name}" for name in names] for kind, names in kinds.items() if names}
    if nic.vfio_group:
        sections["vfio"] = {"mount": ["vfio/vfio"], "dev-mount": [f"vfio/{nic.vfio_group}"]}
    return sections


def _info(nic: Nic) -> dict[str, dict[str, str]]:
    info = {"generic": {"deviceID": nic.address}}
    for section, kinds in _files(nic).items():
        info[section] = {kind: ",".join(f"/dev/{file}" for file in files) for kind, files in kinds.items()}
    if nic.rdma:
        info["rdma"]["rdma_dev"] = nic.rdma.name
    return info
