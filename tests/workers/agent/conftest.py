import ctypes
import shutil

import pynvml
import pytest

from tests.runtimes.local.support import build_stand_in_nvml
from tests.workers.agent.node import MadeUpNode


@pytest.fixture
def node(tmp_path):
    return MadeUpNode(tmp_path)


@pytest.fixture(scope="session")
def stand_in_library(tmp_path_factory):
    return build_stand_in_nvml(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def nvml(stand_in_library, tmp_path, monkeypatch):
    """The stand-in under the real pynvml, with no processes yet. A copy, so that its state is this test's alone."""
    library = ctypes.CDLL(shutil.copy(stand_in_library, tmp_path / "nvml.so"))
    monkeypatch.setattr(pynvml, "nvmlLib", library)
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    library.stand_in_clear_processes(0)
    return library
