"""The cases of `make test-gpu`, with real processes in real sandboxes, on stand-ins for NVML and PyTorch."""

import shutil
from dataclasses import replace

import pytest

from apps.runtimes.local.runtime import LocalRuntime
from tests.gpu.cases import GREEDY, TAKE, CardCases
from tests.gpu.driver import ON_CARD, STAND_IN, install_stand_in, show_to_runs
from tests.gpu.parking_cases import ParkingCases
from tests.runtimes.contract import new_job, run_job
from tests.runtimes.local.support import home_of, spec_factory, working_sandbox

pytestmark = pytest.mark.embedded


@pytest.fixture
def runtime(tmp_path, monkeypatch):
    install_stand_in(tmp_path, monkeypatch)
    return LocalRuntime(tmp_path / "local", sandbox=working_sandbox())


@pytest.fixture
def card(runtime):
    return runtime.observe().nodes[0].devices[0]


@pytest.fixture
def make_spec(runtime, tmp_path):
    def with_torch(**overrides):
        spec = make(**overrides)
        shutil.copytree(STAND_IN / "torch", home_of(tmp_path / "local", spec) / "torch")
        return spec

    with spec_factory(runtime) as make:
        yield with_torch


class TestStandIn(CardCases):
    most_seconds_to_stop = 50  # The machine is busy with other tests.

    def test_of_a_runs_processes_the_one_that_passed_the_share_is_stopped(self, runtime, on_share):
        first = f"{TAKE}held = take(1100); open('ready', 'w'); time.sleep(600)"
        # Smaller, and listed only among those that draw.
        second = "import time; d = open('nvidiactl'); open('/proc/self/comm', 'w').write('egl:900:0'); time.sleep(60)"
        script = 'python -c "$1" & until [ -e ready ]; do sleep 0.1; done; sleep 2; python -c "$2"; echo $?; kill -0 $!'

        status, printed = run_job(runtime, replace(on_share(""), job=new_job(script, first, second)))

        assert (status.exit_code, "137\n" in printed) == (0, True), printed
        assert [breach.text for breach in status.breaches] == [
            "The process “egl:900:0” was stopped, because the run held 2.3 GiB of its card's memory, and its share "
            "is 2 GiB. For that much, choose a share of 7% or more."
        ]

    def test_a_whole_card_has_no_share_to_pass(self, runtime, on_share):
        status, _ = run_job(runtime, on_share(GREEDY.replace("sleep(60)", "sleep(1.5)"), memory_mib=None))
        assert (status.exit_code, status.breaches) == (0, ())


@pytest.mark.soak  # tests/runtimes/local/test_parking.py covers the same ground sooner.
class TestStandInParking(ParkingCases):
    training = f"""{ON_CARD}
weight = OnCard(1)
def step():
    weight.write((weight.read() * 48271 + 11) % 2147483647)
    return weight.read()
"""

    @pytest.fixture(autouse=True)
    def _libraries(self, runtime, tmp_path, monkeypatch):
        (folder := tmp_path / "driver").mkdir()
        for library in tmp_path.glob("*.so.1"):
            shutil.copy(library, folder)
        show_to_runs(folder, monkeypatch)


@pytest.mark.soak
class TestStandInAgainstTheClock(CardCases):
    pass
