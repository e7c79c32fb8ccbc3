import pytest

from apps.runtimes.local.runtime import LocalRuntime
from tests.runtimes.local.support import build_stand_in_nvml, spec_factory, working_sandbox


@pytest.fixture
def root(tmp_path):
    return tmp_path / "local data"  # With a space, as home folders often have.


@pytest.fixture
def is_sandboxed():
    return True


@pytest.fixture
def runtime(root, is_sandboxed):
    return LocalRuntime(root, sandbox=working_sandbox() if is_sandboxed else None)


@pytest.fixture
def make_spec(runtime):
    with spec_factory(runtime) as make:
        yield make


@pytest.fixture
def install_driver(tmp_path, monkeypatch):
    def install(init_result=0, pids=(0, 0)):
        build_stand_in_nvml(tmp_path, INIT_RESULT=init_result, FIRST_PID=pids[0], SECOND_PID=pids[1])
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return install
