"""From a request for a parked session's cards to a kernel that reads its GPU memory. `make bench-resuming` runs it.

The stand-in for the driver restores in a few milliseconds, so all that is measured is what gShare adds.
"""

import os
import time
from statistics import median

import pytest

from tests.gpu import driver
from tests.runtimes.parking_cases import Cell
from tests.support import lab_parking
from tests.support.jupyter import execute
from tests.support.lab import LabCluster
from tests.support.lab_server import serving_pods_of
from tests.support.visiting import visit
from tests.support.waiting import wait_for

ROUNDS = int(os.environ.get("GSHARE_TEST_ROUNDS", "5"))
MOST_SECONDS = 1


def measure(api, place):
    def node_that_parks():
        return next((node for node in api.results("/nodes") if not node["parking_problem"]), None)

    wait_for(node_that_parks, timeout=240, interval=1, what=lambda: api.results("/nodes"))
    [a100] = (each["id"] for each in api.results("/offerings") if "A100" in each["gpu_model"])
    session = api.post("/sessions", {"name": "parked", "gpu": {"offerings": [a100], "share": 0.25}})
    path, seconds = f"/sessions/{session['id']}", {"Resume": [], "Running a cell": []}
    api.wait_until(session, "running")
    with visit(api, session).kernel_socket() as notebook:
        execute(notebook, f"{driver.ON_CARD}\nx = OnCard(42)")
        for how in [*seconds] * ROUNDS:
            api.post(f"{path}/park")
            api.wait_until(session, "parked")
            time.sleep(1)  # What follows a park is no part of a resume.
            began = time.monotonic()
            if how == "Resume":
                api.post(f"{path}/resume")
            cell = Cell(notebook, "print(x.read())")
            while cell.text() != "42":
                pass
            seconds[how].append(time.monotonic() - began)
            api.wait_until(session, "running")
    api.post(f"{path}/terminate")
    for how, each in seconds.items():
        print(f"\n{how} {place}: a median of {median(each):.2f} s, and at most {max(each):.2f} s")
    assert max(map(median, seconds.values())) <= MOST_SECONDS


def test_on_the_local_runtime(server, tmp_path):
    (folder := tmp_path / "driver").mkdir()
    server.env |= dict.fromkeys(["CUDA_HOME", "LD_LIBRARY_PATH"], str(driver.build_stand_ins(folder)))
    server.env.pop("CUDA_VISIBLE_DEVICES", None)
    measure(server.start().api(), "on the local runtime")


@pytest.mark.cluster
def test_on_the_lab(server):
    lab = LabCluster(1)
    with lab_parking.set_up(lab) as monitor_url, serving_pods_of(lab, server, hami_monitor_url=monitor_url) as api:
        measure(api, "on the lab")
