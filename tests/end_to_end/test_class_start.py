"""Many starts at once, and starts that go wrong, on the lab's stand-in for HAMi."""

import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.end_to_end.fleet import A100, H100, notices, runs_of, show
from tests.support import lab_hami
from tests.support.cluster import cluster_under_test
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.postgres]


def start_together(lab, api, number, ask):
    wallet, began = api.get("/wallets/me"), time.monotonic()
    api.post(f"/wallets/{wallet['id']}/grant", {"amount": "1000"})
    [policy] = api.results("/policies?scope=global")
    api.patch(f"/policies/{policy['id']}", {"max_concurrent_sessions": None})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, [A100, H100] * (number // 2)))

    def states():
        return Counter(session["state"] for session in api.results("/sessions"))

    wait_for(lambda: "starting" not in states(), timeout=420, interval=2, what=states)
    sessions = api.results("/sessions")
    assert states() == {"running": number}
    assert Counter(run["node"] for each in sessions for run in runs_of(api, each)) == dict.fromkeys(
        ["node1", "node2"], number // 2
    )
    pod = lab.pods_of(sessions[0])[0]["metadata"]
    assert pod["annotations"]["hami.io/vgpu-devices-allocated"].lstrip(";").startswith("GPU-")
    events = Counter(event["reason"] for event in lab.get("events", "-n", pod["namespace"])["items"])
    print(f"{number} ran after {time.monotonic() - began:.0f} s. The lock refused {events['BindingFailed']} binds.")
    assert (events["FilteringFailed"], [title for title in notices(api) if "would not take" in title]) == (0, [])


@pytest.mark.soak
def test_ten_jobs_asked_for_together_all_start_at_the_first_try(lab, lab_api):
    image = lab_api.post("/images", {"name": "Light", "reference": "kubelab.test/busybox:1"})

    def ask(model):
        gpu = {"offering": model, "share": 0.1}
        lab_api.post("/jobs", {"command": ["sleep", "600"], "image": image["id"], "gpu": gpu})

    start_together(lab, lab_api, 10, ask)


@pytest.mark.soak
def test_forty_sessions_asked_for_together_on_two_nodes_all_run_and_none_is_requeued(lab, lab_api):
    lab_api.patch(f"/presets/{lab_api.results('/presets')[0]['id']}", {"cpus": "0.05", "memory_mib": 512})

    def ask(model):
        lab_api.post("/sessions", {"name": "class", "gpu": {"offering": model, "share": 0.1}})

    with lab_hami.limited_to(lab, qps=5):
        start_together(lab, lab_api, 40, ask)


@pytest.mark.soak
def test_a_registry_that_says_too_many_requests_only_delays_a_start(lab, lab_api):
    with lab.busy_registry(cluster_under_test().image) as may_answer:
        reference = f"registry.kubelab.test/session:{uuid.uuid4().hex}"
        image = lab_api.post("/images", {"name": "Popular", "reference": reference})
        session = lab_api.post("/sessions", {"name": "work", "image": image["id"]})
        wait_for(lambda: "429 Too Many Requests" in show(lab_api, session)["reason"], what="a failed pull")
        may_answer.set()
        lab_api.wait_until(session, "running")

    assert len(runs_of(lab_api, session)) == 1
