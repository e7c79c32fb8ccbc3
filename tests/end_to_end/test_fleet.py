"""Pods, nodes and API servers going wrong for real. In cluster 1, node1 has A100s and node2 has H100s."""

import time
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import requests

from tests.end_to_end.fleet import A100, H100, SAVE, node_named, notices, runs_of, show
from tests.end_to_end.journey import run_in
from tests.support.cluster import cluster_under_test
from tests.support.lab import LabCluster
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.postgres]

# Each is smaller than JupyterLab, which is therefore what the kernel's OOM killer picks.
EXHAUST_MEMORY = """
import subprocess
hog = 'import time; time.sleep(1); data = b"x" * 20_000_000; time.sleep(600)'
subprocess.Popen(f"for i in $(seq 40); do python3 -S -c '{hog}' & done", shell=True, start_new_session=True)
"""
# Uses its whole grace period, which is as long as two reports, so that one sees the pod on its way out.
LINGER = """
import subprocess
loop = 'trap : TERM; while :; do sleep 1; done'
# The shell reports its child's death, and would die of writing that to the ended kernel's pipe.
subprocess.Popen(['sh', '-c', loop], stderr=subprocess.DEVNULL, start_new_session=True)
"""


@pytest.fixture
def second_lab():
    with LabCluster(2).running() as lab:
        yield lab


@pytest.fixture
def api(lab_api):
    return lab_api


def create(api, model=None, options=(), **size):
    return api.post("/sessions", {"name": "work", "gpu": model and {"offering": model, **size}, **dict(options)})


def billed_until(api, session):
    return datetime.fromisoformat(runs_of(api, session)[0]["billed_until"])


def busybox(name, node, metadata=(), resources=(), **spec):
    container = {"name": "main", "image": "kubelab.test/busybox:1", "resources": dict(resources)}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", **dict(metadata)},
        "spec": {"nodeSelector": {"kubernetes.io/hostname": node}, "containers": [container], **spec},
    }


def test_a_wrong_tag_fails_in_30_s_and_gives_everything_back_to_the_next_in_line(api):
    image = api.post("/images", {"name": "Mistyped", "reference": "kubelab.test/no-such-image:1"})
    doomed, next_in_line = create(api, A100, {"image": image["id"]}, count=2), create(api, A100, count=2)
    assert next_in_line["state"] == "queued"

    failed = api.wait_until(doomed, "failed", timeout=30)

    assert "kubelab.test/no-such-image:1 could not be pulled" in failed["reason"]
    assert failed["cost"] == "0.000000"
    api.wait_until(next_in_line, "running")
    api.post(f"/sessions/{next_in_line['id']}/pause")
    api.wait_until(next_in_line, "paused")
    assert api.get("/wallets/me")["held"] == "0.000000"


def test_a_slow_pull_is_waited_for_and_billed_from_ready(lab, api):
    image = api.post("/images", {"name": "Slow", "reference": f"registry.kubelab.test/session:{uuid.uuid4().hex}"})
    with lab.slow_registry(cluster_under_test().image) as may_answer:
        session = create(api, A100, {"image": image["id"]}, share=0.5)
        wait_for(lambda: show(api, session)["reason"] == "Downloading the image.", what="the pull to begin")
        time.sleep(8)  # Longer than this server gives an unschedulable pod.
        assert (show(api, session)["state"], show(api, session)["cost"]) == ("starting", "0.000000")
        pulled_after = datetime.now(UTC)
        may_answer.set()
        api.wait_until(session, "running")
    [run] = runs_of(api, session)
    assert datetime.fromisoformat(run["ready_at"]) > pulled_after


def test_a_pod_left_unschedulable_is_placed_elsewhere(lab, api):
    ours = {"labelSelector": {"matchLabels": {"app.kubernetes.io/managed-by": "gshare"}}, "namespaceSelector": {}}
    shun = {"requiredDuringSchedulingIgnoredDuringExecution": [ours | {"topologyKey": "kubernetes.io/hostname"}]}
    lab.kubectl("create", "-f", "-", manifest=busybox("shuns", "node1", affinity={"podAntiAffinity": shun}))
    lab.kubectl("wait", "pod/shuns", "--for=condition=Ready")
    node2 = f"/nodes/{node_named(api, 'node2')['id']}"
    api.post(f"{node2}/cordon")
    session = create(api)
    api.post(f"{node2}/uncordon")

    api.wait_until(session, "running")

    assert [run["node"] for run in runs_of(api, session)] == ["node2", "node1"]


def test_a_pod_that_dies_shows_why_is_not_billed_past_its_death_and_keeps_its_files(lab, server, api):
    sessions = {fate: create(api, A100, share=0.25) for fate in ("deleted", "evicted", "memory")}
    for session in sessions.values():
        api.wait_until(session, "running")
        run_in(api, session, SAVE)
    pods = {fate: lab.pods_of(session)[0]["metadata"] for fate, session in sessions.items()}

    run_in(api, sessions["evicted"], LINGER)
    pod = pods["evicted"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["name"]}}
    url = f"/api/v1/namespaces/{pod['namespace']}/pods/{pod['name']}/eviction"
    lab.kubectl("create", "--raw", url, "-f", "-", manifest=eviction)
    wait_for(lambda: show(api, sessions["evicted"])["state"] != "running", what="the eviction to be seen")
    dead_by = {"evicted": datetime.now(UTC)}
    lab.kubectl("delete", "pod", pod["name"], "-n", pod["namespace"], "--now", "--ignore-not-found", "--wait=false")

    run_in(api, sessions["memory"], EXHAUST_MEMORY)
    server.kill()  # These two are noticed late.
    lab.kubectl("delete", "pod", pods["deleted"]["name"], "-n", pods["deleted"]["namespace"])
    dead_by["deleted"] = datetime.now(UTC)
    wait_for(lambda: lab.pods_of(sessions["memory"])[0]["status"]["phase"] == "Failed", what="the OOM killer")
    dead_by["memory"] = datetime.now(UTC)
    time.sleep(5)
    server.start()

    # Of a pod that has gone, Kubernetes keeps nothing that tells a deletion from an eviction.
    reasons = {"deleted": "It was deleted or evicted", "evicted": "The pod was evicted", "memory": "more memory than"}
    for fate, session in sessions.items():
        assert reasons[fate] in api.wait_until(session, "paused")["reason"]
        assert billed_until(api, session) <= dead_by[fate]
        api.post(f"/sessions/{session['id']}/resume")
    for session in sessions.values():
        api.wait_until(session, "running")
        assert run_in(api, session, "print(open('kept.txt').read())") == "kept"
    assert "The ledger is sound" in server.manage("check_ledger")


@pytest.mark.soak
def test_a_dead_node_ends_the_bill_but_its_card_waits_for_the_old_pod(lab, server, api):
    api.patch(f"/policies/{api.results('/policies')[0]['id']}", {"max_concurrent_sessions": 1})
    session = create(api, H100, count=2)
    api.wait_until(session, "running")
    run_in(api, session, SAVE)

    with lab.stopped("node2"):
        died_by = datetime.now(UTC)
        assert "node2, stopped answering" in api.wait_until(session, "paused", timeout=180)["reason"]
        assert billed_until(api, session) <= died_by
        assert api.get("/wallets/me")["held"] == "0.000000"
        other = create(api)
        api.wait_until(other, "running")
        api.post(f"/sessions/{other['id']}/terminate")
        api.wait_until(other, "terminated")

        successor = create(api, H100, count=2)
        node2 = node_named(api, "node2")
        assert (node2["state"], [card["reserved_slots"] for card in node2["devices"]]) == ("offline", [1, 1])
        assert (show(api, successor)["state"], len(lab.pods_of(session))) == ("queued", 1)

    wait_for(lambda: show(api, successor)["state"] != "queued", what="the cards to be freed")
    assert lab.pods_of(session) == []
    api.post(f"/sessions/{successor['id']}/terminate")
    api.wait_until(successor, "terminated")
    api.post(f"/sessions/{session['id']}/resume")
    api.wait_until(session, "running")
    assert run_in(api, session, "print(open('kept.txt').read())") == "kept"
    about_nodes = [title for title in notices(api) if title.startswith("Node")]
    assert about_nodes == ["Node node2 of lab1 is offline", "Node node2 of lab1 is back online"]


@pytest.mark.soak
def test_two_minutes_without_an_api_server_end_nothing_and_hold_up_no_other_cluster(server, api):
    second = LabCluster(2)
    second.register_with(server)
    session = create(api, A100, {"cluster": "lab2"}, share=0.25)
    api.wait_until(session, "running")
    jupyter = run_in(api, session, "import os; print(os.uname().nodename)")

    with second.stopped("apiserver"):
        back_at = time.monotonic() + 120
        stuck = [create(api, options={"cluster": "lab2"}) for _ in range(6)]
        elsewhere = create(api, options={"cluster": "lab1"})
        api.wait_until(elsewhere, "running", timeout=45)
        for each in (*stuck, elsewhere):
            api.post(f"/sessions/{each['id']}/terminate")
        time.sleep(back_at - time.monotonic())
        assert (show(api, session)["state"], show(api, session)["is_out_of_touch"]) == ("running", True)
        returned_at = datetime.now(UTC)

    # The controller manager and then the kubelet each back off for up to a minute.
    wait_for(lambda: billed_until(api, session) > returned_at, timeout=240, what="a new sign of life")
    assert run_in(api, session, "import os; print(os.uname().nodename)") == jupyter
    assert notices(api) == ["Cluster lab2 is silent", "Cluster lab2 is back"]
    for each in stuck:
        api.wait_until(each, "terminated")
    # It is left running: a kubelet can take over a minute to look at a returned API server again.
    after = show(api, session)
    assert (after["state"], len(runs_of(api, session))) == ("running", 1)
    assert Decimal(after["cost"]) > Decimal("0.25") * 120 / 3600
    assert "The ledger is sound" in server.manage("check_ledger")


def test_strays_are_removed_and_everything_else_is_left_alone_and_counted(lab, api):
    session = create(api, A100, share=0.25)
    api.wait_until(session, "running")
    [real] = lab.pods_of(session)
    labels, namespace = real["metadata"]["labels"], real["metadata"]["namespace"]
    api.post(f"/sessions/{session['id']}/pause")
    api.wait_until(session, "paused")
    claim = lab.get("pvc", "-n", namespace)["items"][0]
    unknown_claim = {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": "unknown",
            "namespace": namespace,
            "labels": labels | {"gshare.io/session": "ses_unknown"},
        },
        "spec": {key: claim["spec"][key] for key in ("accessModes", "resources")},
    }
    card = node_named(api, "node2")["devices"][0]["uuid"]
    of_another_gshare = {
        "labels": labels | {"gshare.io/owner": "clu_another"},
        "annotations": {"hami.io/vgpu-devices-allocated": f"{card},NVIDIA,4096,25:;"},
    }
    for manifest in (
        unknown_claim,
        busybox(real["metadata"]["name"], "node1", {"labels": labels}),
        busybox("theirs", "node2", of_another_gshare, {"requests": {"cpu": "300m", "memory": "64Mi"}}),
    ):
        lab.kubectl("create", "-f", "-", manifest=manifest)

    def names(*arguments):
        return {each["metadata"]["name"] for each in lab.get(*arguments)["items"]}

    wait_for(lambda: names("pods", "-n", "default") == {"theirs"}, what="the stray to go")
    [entry] = api.results("/audit-log?action=cluster.remove_stray")
    assert entry["before"] == {"workload": f"default/{real['metadata']['name']}"}
    assert names("pvc", "-n", namespace) == {claim["metadata"]["name"], "unknown"}
    node2 = wait_for(lambda: (node := node_named(api, "node2"))["foreign_memory_mib"] and node, what="a report")
    assert (Decimal(node2["foreign_cpus"]), node2["devices"][0]["foreign_cores_percent"]) == (Decimal("0.3"), 25)


def test_an_admin_cordons_narrows_rotates_and_deregisters(lab, second_lab, api):
    cluster = f"/clusters/{api.results('/clusters')[0]['id']}"
    assert (api.get(cluster)["state"], api.get(cluster)["warnings"]) == ("connected", [])

    api.post(f"/nodes/{node_named(api, 'node1')['id']}/cordon")
    wait_for(lambda: lab.get("node", "node1")["spec"].get("unschedulable"), what="the cordon to arrive")
    lab.kubectl("uncordon", "node1")
    lab.kubectl("cordon", "node2")
    api.patch(cluster, {"kubeconfig": lab.kubectl("config", "view", "--raw", "-o", "json")})
    wait_for(
        lambda: [node_named(api, name)["state"] for name in ("node1", "node2")] == ["ready", "cordoned"], what="both"
    )

    wrong = {"kubeconfig": second_lab.kubeconfig.read_text()}
    answer = requests.patch(api.url + cluster, json=wrong, headers=api.headers, timeout=60)
    assert answer.json()["error"]["code"] == "different_cluster"

    api.patch(cluster, {"node_selector": "kubernetes.io/hostname=node1", "session_domain": "*.lab2.test"})
    api.post(f"{cluster}/gateway-token")
    wait_for(lambda: api.get(cluster)["gpus"] == 2, what="the selector to apply")
    session = create(api)
    wait_for(lambda: "Sessions on lab1 may not be reachable" in notices(api), what="the wrong domain to be flagged")

    assert requests.delete(api.url + cluster, headers=api.headers, timeout=60).status_code == 409
    api.post(f"/sessions/{session['id']}/terminate")
    api.wait_until(session, "terminated")
    erasing = f"{api.url}{cluster}?erase_workspaces=true"
    assert requests.delete(erasing, headers=api.headers, timeout=60).status_code == 204
    wait_for(
        lambda: not lab.get("pvc", "-A", "-l", f"gshare.io/session={session['id']}")["items"], what="its files to go"
    )
