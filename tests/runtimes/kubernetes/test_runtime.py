"""What the runtime makes of answers that are hard to get from a healthy cluster."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.protocol import Rejected, Unavailable
from tests.runtimes.kubernetes.api_server import Reply, failure, listing
from tests.runtimes.kubernetes.samples import HANDLE, SPEC, lease, node, pod, ready_pod

pytestmark = pytest.mark.embedded

NAMESPACE = "/api/v1/namespaces/gshare-vision"
PODS = f"{NAMESPACE}/pods"
POD = f"{PODS}/run-01jb8zr7k2m3n4p5q6r7s8t9vw"
CLAIM = f"{NAMESPACE}/persistentvolumeclaims/ses-01jb8zq4n5v6w7x8y9z0abcdef"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
HEARTBEAT = datetime(2026, 3, 1, 10, 30, tzinfo=UTC)


@pytest.fixture
def runtime(server):
    return KubernetesRuntime(ClusterConfig(server.kubeconfig(), "*.gpu.test", "https"))


def created(server):
    return [request.path.rpartition("/")[2] for request in server.requests if request.method in ("POST", "PATCH")]


def test_pod_is_created_after_everything_that_guards_or_serves_it(runtime, server):
    runtime.apply(SPEC)

    assert created(server) == [
        "namespaces",
        "gshare-sessions",
        "persistentvolumeclaims",
        "secrets",
        "pods",
    ]


def test_pod_is_not_begun_if_the_deadline_passes_on_the_way(runtime, server):
    deadline = datetime.now(UTC) + timedelta(minutes=5)

    def slowly(_path):
        clock.move_to(deadline)
        return Reply(201, {"kind": "Secret"})

    server.replies[f"POST {NAMESPACE}/secrets"] = slowly

    with time_machine.travel(datetime.now(UTC), tick=False) as clock, pytest.raises(Unavailable, match="has run out"):
        runtime.apply(replace(SPEC, create_before=deadline))

    assert created(server)[-1] == "secrets"


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (failure(400, "admission webhook denied the request"), Rejected),
        (failure(403, "exceeded quota: team"), Rejected),
        (failure(422, "Pod is invalid"), Rejected),
        (failure(401, "Unauthorized"), Unavailable),
        (failure(403, "error looking up service account gshare-vision/default"), Unavailable),
        (failure(409, "Operation cannot be fulfilled on resourcequotas"), Unavailable),
        (failure(429, "Too many requests"), Unavailable),
        (failure(500, "failed calling webhook"), Unavailable),
    ],
)
def test_only_a_definite_refusal_of_the_pod_is_a_rejection(runtime, server, reply, outcome):
    server.replies[f"POST {PODS}"] = reply

    with pytest.raises(outcome, match=reply.body["message"]):
        runtime.apply(SPEC)


def test_refusal_is_no_rejection_when_a_concurrent_call_has_made_the_pod(runtime, server):
    def lose_the_race(_path):
        server.replies[f"GET {POD}"] = Reply(200, pod())
        return failure(403, "exceeded quota: team")

    server.replies[f"POST {PODS}"] = lose_the_race

    runtime.apply(SPEC)

    assert created(server)[-1] == "pods"


@pytest.mark.parametrize("reply", [Reply(404, b"default backend"), failure(404), failure(403), failure(500)])
def test_only_kubernetes_own_word_shows_that_a_pod_is_gone(runtime, server, reply):
    server.replies[f"GET {POD}"] = reply

    with pytest.raises(Unavailable):
        runtime.inspect(SPEC.ref)


def test_pod_stays_until_all_that_came_with_it_has_been_removed(runtime, server):
    server.replies[f"DELETE {POD.replace('pods', 'secrets')}"] = failure(500)

    with pytest.raises(Unavailable):
        runtime.remove(SPEC.ref)

    assert POD not in [request.path for request in server.requests]


def test_run_is_removed_without_the_rights_that_only_older_runs_need(runtime, server):
    server.replies[f"DELETE {POD.replace('pods', 'services')}"] = failure(403)

    runtime.remove(SPEC.ref)

    assert server.requests[-1].path == POD


def test_pod_from_before_relays_has_no_relay_address(runtime, server):
    older = ready_pod()
    older["spec"]["containers"][0]["ports"] = [{"name": "http", "containerPort": 8888}]
    server.replies["GET /api/v1/pods"] = lambda path: listing() if "%21%3D" in path else listing(older, ready_pod())
    server.replies |= {f"GET {LEASES}": listing(), "GET /api/v1/nodes": listing(node())}

    assert [each.relay_address for each in runtime.observe().workloads] == ["", "10.244.0.7"]


@pytest.mark.parametrize(
    ("node_reply", "log_reply", "node_down"),
    [
        pytest.param(Reply(200, node()), failure(500, "no route to host"), False, id="kubelet unreachable"),
        pytest.param(Reply(200, node()), Reply(200, seconds_before_headers=30), False, id="kubelet silent"),
        pytest.param(Reply(200, node(ready="Unknown")), Reply(200), True, id="node not ready"),
        pytest.param(failure(404, name="gpu-1"), Reply(200), True, id="node deleted"),
    ],
)
def test_without_the_kubelets_word_a_pod_is_alive_up_to_the_heartbeat(
    runtime, server, monkeypatch, node_reply, log_reply, node_down
):
    if log_reply.seconds_before_headers:
        monkeypatch.setattr("apps.runtimes.kubernetes.runtime._KUBELET_TIMEOUT_SECONDS", 0.2)
    server.replies |= {
        f"GET {POD}": Reply(200, ready_pod()),
        f"GET {POD}/log": log_reply,
        "GET /api/v1/nodes/gpu-1": node_reply,
        f"GET {LEASES}/gpu-1": Reply(200, lease(HEARTBEAT.isoformat())),
    }

    status = runtime.inspect(SPEC.ref)

    assert (status.alive_at, status.node_down) == (HEARTBEAT, node_down)


def test_log_from_a_rebooted_node_is_no_sign_of_life(runtime, server):
    marked = {"type": "Ready", "status": "False", "lastTransitionTime": "2026-03-01T10:20:00Z"}
    server.replies |= {
        f"GET {POD}": Reply(200, ready_pod(conditions=[marked])),
        f"GET {POD}/log": Reply(200, b"["),
        f"GET {POD}/exec": failure(500, 'container not found ("session")'),
        "GET /api/v1/nodes/gpu-1": Reply(200, node()),
        f"GET {LEASES}/gpu-1": Reply(200, lease(HEARTBEAT.isoformat())),
    }

    assert runtime.inspect(SPEC.ref).alive_at is None


def test_report_of_many_pods_on_a_dead_node_takes_four_requests(runtime, server):
    server.replies |= {
        f"GET {LEASES}": listing(lease(HEARTBEAT.isoformat())),
        "GET /api/v1/nodes": listing(node(ready="Unknown")),
        "GET /api/v1/pods": lambda path: listing() if "%21%3D" in path else listing(*[ready_pod()] * 30),
    }

    workloads = runtime.observe().workloads

    assert [(each.alive_at, each.node_down) for each in workloads] == [(HEARTBEAT, True)] * 30
    assert len(server.requests) == 4


def test_node_outside_the_selector_is_left_out_but_its_pods_are_not_taken_for_dead(server):
    server.replies |= {
        f"GET {LEASES}": listing(lease(HEARTBEAT.isoformat())),
        "GET /api/v1/nodes": lambda path: listing(node("pilot")) if "pilot%3Dyes" in path else listing(node()),
        "GET /api/v1/pods": lambda path: listing() if "%21%3D" in path else listing(ready_pod()),
    }
    config = ClusterConfig(server.kubeconfig(), "*.gpu.test", "https", node_selector="pilot=yes")

    report = KubernetesRuntime(config).observe()

    assert [each.name for each in report.nodes] == ["pilot"]
    assert [(each.alive_at, each.node_down) for each in report.workloads] == [(HEARTBEAT, False)]


def test_certificate_issued_for_a_session_goes_with_its_workspace(runtime, server):
    runtime.delete_workspace(SPEC.ref.workspace)

    assert [request.path for request in server.requests if request.method == "DELETE"] == [
        f"{CLAIM.replace('persistentvolumeclaims', 'secrets')}-tls",
        CLAIM,
    ]


@pytest.mark.parametrize("handle", ["", "gshare-vision", "gshare-vision/../secrets/x", "../x", "a/b?c"])
def test_handle_that_names_no_pod_is_never_sent(runtime, server, handle):
    assert not runtime.remove_stray(handle)
    assert server.requests == []


def test_stray_that_is_already_going_is_not_removed_twice(runtime, server):
    server.replies[f"GET {POD}"] = Reply(200, ready_pod(deleted=True))

    assert not runtime.remove_stray(HANDLE)
    assert [request.method for request in server.requests] == ["GET"]


def test_logs_are_the_end_of_the_output_and_never_half_a_character(runtime, server):
    server.replies[f"GET {POD}/log"] = Reply(200, "first\ncafé au lait\n".encode())

    assert runtime.logs(SPEC.ref, max_bytes=10) == " au lait\n"


def claim(**spec):
    return {"kind": "PersistentVolumeClaim", "metadata": {}, "spec": spec}


IN_THE_EAST = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["east"]}]}]}


@pytest.mark.parametrize(
    ("workspace", "nodes"),
    [
        (claim(), None),
        (claim() | {"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "b"}}}, {"b"}),
        (claim(volumeName="shared"), None),
        (claim(volumeName="zonal"), {"a"}),
        (claim(volumeName="lost"), set()),
    ],
)
def test_workspace_can_be_mounted_where_its_volume_is(runtime, server, workspace, nodes):
    def volume(**spec):
        return Reply(200, {"kind": "PersistentVolume", "spec": spec})

    server.replies |= {
        f"GET {CLAIM}": Reply(200, workspace),
        "GET /api/v1/persistentvolumes/shared": volume(),
        "GET /api/v1/persistentvolumes/zonal": volume(nodeAffinity={"required": IN_THE_EAST}),
        "GET /api/v1/nodes": listing(node("a", labels={"zone": "east"}), node("b")),
    }

    assert runtime.workspace_nodes(SPEC.ref.workspace) == nodes
