import subprocess
from pathlib import Path

import pytest

from apps.runtimes.local.runtime import LocalRuntime
from tests.runtimes.local.support import spec_factory
from tests.support import needs


@pytest.fixture
def root(tmp_path):
    return tmp_path / "local data"  # With a space, as home folders often have.


@pytest.fixture
def runtime(root):
    return LocalRuntime(root)


@pytest.fixture
def make_spec(runtime):
    with spec_factory(runtime) as make:
        yield make


@pytest.fixture
def install_driver(tmp_path, monkeypatch):
    def install(init_result=0, pids=(0, 0)):
        source = Path(__file__).with_name("stand_in_nvml.c")
        defines = [f"-DINIT_RESULT={init_result}", f"-DPIDS={pids[0]},{pids[1]}"]
        options = ["-shared", "-fPIC", *defines, "-o", tmp_path / "libnvidia-ml.so.1"]
        subprocess.run([needs.program("cc"), source, *options], check=True)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return install
