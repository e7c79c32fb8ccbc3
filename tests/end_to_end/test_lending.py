"""A real kernel is parked, a spot job has its card, and the kernel goes on. The driver is a stand-in."""

import pytest

from tests.gpu import driver
from tests.gpu.driver import ON_CARD
from tests.runtimes.parking_cases import Cell
from tests.support import jupyter, lab_parking
from tests.support.visiting import visit
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

# Its total is only on the card, and it has no checkpoint code.
TRAINING = f"""{ON_CARD}
import itertools, time
total = OnCard(0, mib=32)
for step in itertools.count(1):
    total.write(total.read() + step)
    print("right" if total.read() == step * (step + 1) // 2 else "wrong", flush=True)
    time.sleep(0.2)
"""


@pytest.mark.soak  # The usual run has the one on the lab, and tests/runtimes/local parks real kernels.
def test_on_the_local_runtime(server, tmp_path_factory):
    libraries = str(driver.build_stand_ins(tmp_path_factory.mktemp("driver")))
    server.env |= {"CUDA_HOME": libraries, "LD_LIBRARY_PATH": libraries}
    server.env.pop("CUDA_VISIBLE_DEVICES", None)

    lend_and_take_back(server, server.start().api())


@pytest.mark.cluster
def test_on_the_lab(server, lab, request):
    with lab_parking.set_up(lab) as monitor_url:
        api = request.getfixturevalue("lab_api")
        api.patch(f"/clusters/{api.results('/clusters')[0]['id']}", {"hami_monitor_url": monitor_url})

        lend_and_take_back(server, api)


def lend_and_take_back(server, api):
    node = wait_for(
        lambda: parking_node(api),
        timeout=120,
        interval=0.5,
        what=lambda: [node["parking_problem"] for node in api.results("/nodes")],
    )
    offering, others = node["devices"][0]["offering"], len(node["devices"]) - 1
    api.patch(f"/offerings/{offering}", {"enabled": True, "hourly_rate": "1"})
    one_card = {"offering": offering, "count": 1}
    session = api.post("/sessions", {"name": "thesis", "gpu": one_card})
    path = f"/sessions/{session['id']}"
    if others:  # So that the spot job can have only what the kernel leaves.
        api.post("/jobs", {"gpu": one_card | {"count": others}, "command": ["sleep", "3600"]})
    job = api.post("/jobs", {"gpu": one_card, "spot": True, "command": ["python3", "-c", TRAINING]})
    borrower = {"id": job["session"]}

    def steps():
        return api.get(f"/jobs/{job['id']}/logs")["text"].split()

    api.wait_until(session, "running")
    with visit(api, session).kernel_socket() as notebook:
        jupyter.execute(notebook, f"{ON_CARD}\nanswer, on_card = 6 * 7, OnCard(1234, mib=64)")
        assert api.get(f"/jobs/{job['id']}")["state"] == "queued"

        api.post(f"{path}/park")
        wait_for(steps, timeout=120, interval=0.5, what=lambda: api.results(f"{path}/timeline"))
        [own], [lent] = api.results(f"{path}/runs"), api.results(f"/sessions/{job['session']}/runs")
        assert (api.get(path)["state"], lent["devices"], lent["hourly_rate"]) == ("parked", own["devices"], "0.300000")

        cell = Cell(notebook, "print(answer, on_card.read())")  # Which asks for the card by itself.
        api.wait_until(session, "running")
        assert cell.text().startswith("gShare: This session is parked.")
        assert next(text for text in iter(cell.text, None) if not text.startswith("gShare:")) == "42 1234"
    assert api.get(f"/sessions/{job['session']}")["state"] == "resuming"

    done = len(steps())
    api.post(f"{path}/park")
    api.wait_until(borrower, "running")
    wait_for(lambda: len(steps()) > done + 1, interval=0.5, what="the job to go on")
    assert (set(steps()), api.get(f"/jobs/{job['id']}")["attempt"]) == ({"right"}, 1)
    assert [len(api.results(f"/sessions/{each['id']}/runs")) for each in (session, borrower)] == [1, 1]
    assert "The ledger is sound" in server.manage("check_ledger")
    assert "Traceback" not in server.output()


def parking_node(api):
    return next((node for node in api.results("/nodes") if node["devices"] and not node["parking_problem"]), None)
