import tempfile
from pathlib import Path

import pytest

from tests.workers.device_plugin.hardware import FIRST, SECOND, AmdExporter, Sysfs


@pytest.fixture
def folder():
    """`tmp_path` can be too long for a socket."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.fixture
def sysfs(folder):
    """Two RDMA NICs, on two NUMA nodes."""
    tree = Sysfs(folder)
    for number, address in enumerate([FIRST, SECOND]):
        tree.plug(address, rdma=number, numa_node=number)
    return tree


@pytest.fixture
def exporter(folder):
    with AmdExporter(folder / "exporter.socket") as server:
        server.health = {FIRST: "healthy", SECOND: "healthy"}
        yield server
