"""`make test-gpu`. It needs one NVIDIA card with 6 GiB or more that nothing else is using."""

import importlib.util
import os
import shutil
import subprocess

import pytest

from apps.runtimes.local import cards
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.protocol import GpuGrant, Verdict, canonical_model
from tests.gpu.cases import CardCases, python_job
from tests.gpu.parking_cases import WITH_PYTORCH, ParkingCases
from tests.runtimes.contract import run_job
from tests.runtimes.local.support import spec_factory, working_sandbox

LEAST_MIB = 6000
LOOK = """
import glob, torch
print("found", torch.cuda.is_available(), len(glob.glob("/dev/nvidia[0-9]*")))
"""


def nvidia_smi(query):
    printed = subprocess.check_output(["nvidia-smi", query, "--format=csv,noheader,nounits"], text=True)
    return [line.split(", ") for line in printed.splitlines()]


@pytest.fixture(autouse=True, scope="module")
def inventory():
    found = cards.real_inventory()
    if not (found.devices or found.problems):
        pytest.skip("NVML finds no NVIDIA card on this machine")
    assert found.devices, found.problems
    assert shutil.which("nvidia-smi"), "nvidia-smi is not on PATH"
    assert importlib.util.find_spec("torch"), "PyTorch is not installed. Run this as `make test-gpu`."
    return found


@pytest.fixture
def runtime(tmp_path):
    return LocalRuntime(tmp_path / "local", sandbox=working_sandbox())


@pytest.fixture
def make_spec(runtime):
    with spec_factory(runtime) as make:
        yield make


@pytest.fixture(scope="module")
def card(inventory):
    taken = {uuid for [uuid] in nvidia_smi("--query-compute-apps=gpu_uuid")}
    free = [each for each in inventory.devices if each.uuid not in taken and each.memory_mib >= LEAST_MIB]
    if not free:
        pytest.skip(f"no card with {LEAST_MIB} MiB is free of other programs")
    return free[-1]  # Of several, not the one that CUDA would take by itself.


def test_the_inventory_is_what_nvidia_smi_lists(runtime):
    listed = {uuid: rest for uuid, *rest in nvidia_smi("--query-gpu=uuid,index,name,memory.total")}

    [node] = runtime.observe().nodes

    assert "CUDA_VISIBLE_DEVICES" in os.environ or {device.uuid for device in node.devices} == set(listed)
    for device in node.devices:
        index, name, memory_mib = listed[device.uuid]
        assert (device.index, device.model) == (int(index), canonical_model(name))
        assert not memory_mib.isdecimal() or device.memory_mib == pytest.approx(int(memory_mib), rel=0.01)
    assert node.cuda_version
    checks = {check.name: check for check in runtime.probe().checks}
    assert [checks[name].verdict for name in ("Cards", "Limits")] == [Verdict.OK, Verdict.OK], checks


class TestRealParking(ParkingCases):
    training = WITH_PYTORCH


class TestRealCards(CardCases):
    def test_a_run_without_a_gpu_sees_none_whatever_its_variables(self, runtime, make_spec, card):
        def found(visible, grant=None):
            chosen = f"import os; os.environ.update(CUDA_VISIBLE_DEVICES={visible!r}, NVIDIA_VISIBLE_DEVICES='all')"
            if visible is None:
                chosen = "import os; del os.environ['CUDA_VISIBLE_DEVICES']"
            _, printed = run_job(runtime, make_spec(job=python_job(chosen + LOOK), gpu=grant, memory_mib=6144))
            return printed

        assert "found True 1\n" in found(card.uuid, GpuGrant((card.uuid,), None, 100))
        for visible in (card.uuid, "0", None):
            assert "found False 0\n" in found(visible)
