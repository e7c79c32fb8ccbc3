"""Real cards are read through the real pynvml binding, from a stand-in for the driver's library."""

import psutil
import pytest

from apps.runtimes.local import cards
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.protocol import DeviceReport, GpuGrant, Verdict

pytestmark = pytest.mark.embedded

DRIVER_NOT_LOADED = 9
VERSION_MISMATCH = 18


def cards_check(runtime):
    [check] = [check for check in runtime.probe().checks if check.name == "Cards"]
    return check


def test_every_card_that_answers_is_reported_and_a_lost_one_is_a_warning(runtime, install_driver):
    install_driver()

    [node] = runtime.observe().nodes

    assert (node.name, node.cuda_version) == ("localhost", "12.4")
    assert node.devices == (
        DeviceReport("GPU-aa11", 0, "NVIDIA A100-SXM4-40GB", 40960, slots=10),
        DeviceReport("GPU-cc33", 2, "NVIDIA Tesla T4", 15360, slots=10),
        DeviceReport("GPU-cc44", 3, "NVIDIA GB10", psutil.virtual_memory().total // 2**20, slots=10),
    )
    check = cards_check(runtime)
    assert check.verdict is Verdict.WARNING
    assert "NVIDIA Tesla T4" in check.message
    assert "Card 1 is left out: GPU is lost" in check.message


@pytest.mark.parametrize(
    ("setting", "offered"),
    [("", []), ("2, 0", [0, 2]), ("GPU-cc44,GPU-a", [0, 3]), ("GPU-cc", []), ("0,-1,2", [0]), ("1,2", [2])],
)
def test_only_the_cards_visible_to_the_server_are_offered(runtime, install_driver, monkeypatch, setting, offered):
    install_driver()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)

    assert [device.index for device in runtime.observe().nodes[0].devices] == offered


@pytest.mark.parametrize(
    ("init_result", "verdict"),
    [(DRIVER_NOT_LOADED, Verdict.OK), (VERSION_MISMATCH, Verdict.WARNING), ("(_Exit(1),0)", Verdict.WARNING)],
)
def test_a_machine_without_a_working_driver_is_cpu_only(runtime, install_driver, init_result, verdict):
    install_driver(init_result)

    [node] = runtime.observe().nodes

    assert (node.ready, node.devices, node.cuda_version) == (True, (), "")
    assert cards_check(runtime).verdict is verdict


def test_a_driver_that_hangs_does_not_hang_the_report(runtime, install_driver, monkeypatch):
    install_driver("({for(;;);0;})")
    monkeypatch.setattr(cards, "REQUEST_TIMEOUT_SECONDS", 0.5)

    assert runtime.observe().nodes[0].devices == ()


def test_simulated_cards_replace_the_real_ones_and_never_expose_them(root, install_driver):
    install_driver()

    [node] = LocalRuntime(root, simulate_cards=True).observe().nodes

    assert (node.cpu_millis, node.memory_mib) == (32_000, 256 * 1024)
    assert [(device.model, device.memory_mib, device.simulated) for device in node.devices] == [
        *2 * [("Simulated A100 40GB", 40960, True)],
        *2 * [("Simulated T4 16GB", 15360, True)],
    ]
    uuids = tuple(device.uuid for device in node.devices)
    assert uuids == ("SIMULATED-0", "SIMULATED-1", "SIMULATED-2", "SIMULATED-3")
    assert cards.cuda_visible_devices(GpuGrant(uuids, None, 100)) == ""


def test_a_session_without_a_grant_sees_no_card():
    assert cards.cuda_visible_devices(None) == ""
