"""Parking real kernels and jobs in real sandboxes, on the stand-in for the driver."""

from dataclasses import replace

import pytest

from apps.runtimes.breaches import MIB
from apps.runtimes.local.limits import cgroups
from apps.runtimes.local.limits.caps import LimitFiles
from apps.runtimes.local.runtime import LocalRuntime
from apps.runtimes.parking import orders
from apps.runtimes.parking.protocol import SELF_TEST_MIB, CardMemory, NodeSupport, SelfTest, Stage
from apps.runtimes.protocol import GpuGrant, Phase, Rejected, Unavailable, Workload
from tests.gpu import driver
from tests.gpu.driver import CARD, CARD_MIB, ON_CARD
from tests.runtimes.contract import new_job
from tests.runtimes.local.support import home_of, spec_factory, working_sandbox
from tests.runtimes.parking_cases import Cell, park, restore, self_test
from tests.support import jupyter, relays
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

WHOLE = GpuGrant((CARD,), None, 100, CARD_MIB)
COUNT = f"""{ON_CARD}
import os, time
total = OnCard(0, mib=32)
print("ready")
for step in range(10**9):
    total.write(total.read() + step)
    if os.path.exists("enough"):
        break
    time.sleep(0.002)
print("right" if total.read() == step * (step + 1) // 2 else "wrong")
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return driver.build_stand_ins(tmp_path_factory.mktemp("driver"))


@pytest.fixture(autouse=True)
def _driver(libraries, monkeypatch):
    driver.show_to_runs(libraries, monkeypatch)


@pytest.fixture
def start(runtime, make_spec):
    def start(**overrides):
        runtime.apply(spec := make_spec(**{"gpu": WHOLE, **overrides}))
        wait_for(lambda: runtime.inspect(spec.ref).phase is not Phase.STARTING, timeout=120)
        return spec

    return start


def printed(runtime, spec, text):
    return wait_for(lambda: text in runtime.output(spec.ref).text, what=lambda: runtime.output(spec.ref).text)


def held_mib(runtime, spec):
    def measured():
        card = runtime.parking.card_memory(Workload(spec.ref, spec.node, (CARD,)))[CARD]
        return card.own_mib is not None and card  # It is not, just as another test's process ends.

    return wait_for(measured).own_mib


def test_a_kernel_keeps_its_gpu_memory_and_its_cells_wait_and_ask_for_the_card(runtime, root, start):
    spec, parking = start(), runtime.parking
    url = relays.url_through(runtime.inspect(spec.ref).relay_address) + "/"
    kernel = f"api/kernels/{jupyter.call('POST', url, spec.secret, 'api/kernels').json()['id']}"
    with jupyter.connect(url, spec.secret, f"{kernel}/channels") as notebook:
        jupyter.execute(notebook, f"{ON_CARD}\nimport os, time\nx = OnCard(42, mib=64)")
        jupyter.execute(notebook, "if not os.fork(): time.sleep(600)")  # As a data loader's worker.
        wait_for(lambda: held_mib(runtime, spec) == 80)
        assert parking.status(spec.ref).gpu_mib >= 80

        parked = park(runtime, spec, turn=1)

        assert (parked.stage, parked.card_mib, parked.is_wanted, held_mib(runtime, spec)) == (
            Stage.PARKED,
            80,
            False,
            0,
        )
        assert parked.cell_age_seconds in range(600)
        assert Cell(notebook, "print('listed')", silent=True).text() == "listed"

        interrupted = Cell(notebook, "x.write(-1)")
        assert interrupted.text().startswith("gShare: This session is parked.")
        assert parking.status(spec.ref).is_wanted
        jupyter.call("POST", url, spec.secret, f"{kernel}/interrupt")
        assert interrupted.next("execute_reply")["status"] == "aborted"
        wait_for(lambda: not parking.status(spec.ref).is_wanted)

        first, _ = Cell(notebook, "print(x.read())"), Cell(notebook, "x.write(x.read() + 1)")
        first.text()
        parking.explain_wait(spec.ref, "A spot job is yielding the card.")
        assert first.text() == "gShare: A spot job is yielding the card."
        with jupyter.connect(url, spec.secret, f"{kernel}/channels") as closed_tab:
            Cell(closed_tab, "open('ran', 'w').close()").text()

        assert restore(runtime, spec, turn=2).stage is Stage.RESIDENT

        assert (first.text(), first.seen[2]) == ("42", "clear_output")
        assert jupyter.execute(notebook, "print(x.read(), os.waitpid(-1, os.WNOHANG))") == "43 (0, 0)\n"
        wait_for((home_of(root, spec) / "ran").exists)


def test_a_job_goes_on_where_it_was_whatever_orders_come_late_or_find_no_room(runtime, root, start):
    spec = start(job=new_job('exec python -c "$1"', COUNT), gpu=replace(WHOLE, memory_mib=2048, cores_percent=25))
    parking, home = runtime.parking, home_of(root, spec)
    printed(runtime, spec, "ready")

    declined = parking.park(spec.ref, turn=1, host_mib=parking.status(spec.ref).host_mib - 300)
    assert (declined.stage, declined.turn, "more GPU memory" in declined.reason) == (Stage.RESIDENT, 1, True)
    assert parking.status(spec.ref).reason == ""
    (home / "stand-in").write_text("lock 600")
    declined = park(runtime, spec, turn=2)
    assert (declined.stage, "could not be held still" in declined.reason) == (Stage.RESIDENT, True)

    (home / "stand-in").write_text("")
    assert park(runtime, spec, turn=4).stage is Stage.PARKED
    late = parking.restore(spec.ref, turn=3)
    assert (late.stage, late.turn, held_mib(runtime, spec)) == (Stage.PARKED, 4, 0)

    (home / "stand-in").write_text(f"others_mib {CARD_MIB - 40}")
    cramped = restore(runtime, spec, turn=5)
    assert (cramped.stage, cramped.reason) == (Stage.PARKED, "Its card has too little free memory yet.")

    (home / "stand-in").write_text("")
    assert restore(runtime, spec, turn=6).stage is Stage.RESIDENT
    assert (park(runtime, spec, turn=4).stage, held_mib(runtime, spec)) == (Stage.RESIDENT, 48)
    (home / "enough").touch()
    printed(runtime, spec, "right")
    assert runtime.inspect(spec.ref).breaches == ()


@pytest.mark.parametrize("is_sandboxed", [False])
def test_what_opens_the_card_of_a_parked_run_is_parked_too_or_stopped(runtime, root, start):
    script = """
        echo ready; until [ -e first ]; do sleep 0.05; done
        python -c "$1" &
        until [ -e second ]; do sleep 0.05; done
        python -c "$2"; echo "hidden from the helper: $?"; wait
    """
    hidden = "import time; d = open('nvidiactl', 'w'); open('/proc/self/comm', 'w').write('gpu:9:0'); time.sleep(99)"
    spec = start(job=new_job(script, COUNT, hidden))
    home = home_of(root, spec)
    printed(runtime, spec, "ready")
    assert park(runtime, spec, turn=1).gpu_mib == 0

    (home / "first").touch()
    printed(runtime, spec, "gShare: this session is parked, so this program waits")
    assert (runtime.parking.status(spec.ref).is_wanted, held_mib(runtime, spec)) == (True, 0)

    (home / "second").touch()
    printed(runtime, spec, "hidden from the helper: 137")
    [breach] = wait_for(lambda: runtime.inspect(spec.ref).breaches)
    assert breach.text.endswith("was stopped, because it used a card while the session was parked.")

    assert restore(runtime, spec, turn=2).stage is Stage.RESIDENT
    (home / "enough").touch()
    printed(runtime, spec, "right")


def test_the_self_test_passes_in_a_sandbox_and_leaves_nothing(runtime, root):
    assert runtime.parking.support() == {"localhost": NodeSupport("580.95.05")}
    card = GpuGrant((CARD,), SELF_TEST_MIB, 10, CARD_MIB)

    assert runtime.parking.self_test("localhost", card, image="") is None
    assert (runtime.observe().workloads, runtime.claims()) == ((), ())
    assert self_test(runtime, "localhost", replace(card, uuids=("GPU-now-emptier",))) == SelfTest(has_passed=True)

    assert not (root / "self-test").exists()


def test_an_old_driver_is_named_and_fails_the_self_test(runtime, tmp_path, monkeypatch):
    (folder := tmp_path / "old").mkdir()
    driver.show_to_runs(driver.build_stand_ins(folder, "OLD_DRIVER"), monkeypatch)

    assert "570 or later, and this is 550.54.15" in runtime.parking.support()["localhost"].obstacle
    verdict = self_test(runtime, "localhost", GpuGrant((CARD,), SELF_TEST_MIB, 10, CARD_MIB))
    assert (verdict.has_passed, "too old to park" in verdict.reason) == (False, True)


def test_simulated_cards_park_and_the_memory_limit_moves_both_ways(root):
    runtime = LocalRuntime(root, simulate_cards=True, sandbox=working_sandbox())
    card = GpuGrant(("SIMULATED-0",), None, 100, 40960)
    job = new_job("""exec python -c "held = b'x' * 2**26; print('ready'); import time; time.sleep(600)" """)
    with spec_factory(runtime) as make_spec:
        runtime.apply(spec := make_spec(gpu=card, job=job))
        runtime.apply(plain := make_spec(job=new_job("echo ready; sleep 600")))
        printed(runtime, spec, "ready")
        files = LimitFiles(root / "runs" / spec.ref.run_id)

        def limits():
            names = [path / name for path in files.read_cgroups() for name in ("memory.max", "memory.limit_in_bytes")]
            return {files.read_caps().memory_bytes, *(int(path.read_text()) for path in names if path.exists())}

        assert runtime.parking.self_test("localhost", card, image="") == SelfTest(has_passed=True)
        parked = park(runtime, spec, turn=1)
        assert (parked.stage, limits()) == (Stage.PARKED, {(spec.memory_mib + parked.host_mib) * MIB})
        assert runtime.parking.card_memory(Workload(spec.ref, "localhost", card.uuids)) == {
            "SIMULATED-0": CardMemory(40960, 0, 0)
        }
        assert restore(runtime, spec, turn=2).stage is Stage.RESIDENT
        assert [runtime.parking.set_memory_limit(spec.ref, mib) for mib in (1024, 32)] == [True, False]
        assert limits() == {1024 * MIB}

        printed(runtime, plain, "ready")
        assert runtime.parking.park(plain.ref, turn=1, host_mib=2048).reason == orders.NO_HELPER
        with pytest.raises(Rejected):
            runtime.parking.set_memory_limit(plain.ref, 2048)
    with pytest.raises(Unavailable):
        runtime.parking.status(spec.ref)


def test_a_cgroup_of_v2_is_never_set_below_what_it_uses(tmp_path):
    (tmp_path / "memory.max").write_text("300")
    (tmp_path / "memory.current").write_text("200")

    assert [cgroups.set_memory_limit([tmp_path], limit) for limit in (250, 150)] == [True, False]
    assert [(tmp_path / name).read_text() for name in ("memory.max", "memory.reclaim")] == ["250", "50"]
