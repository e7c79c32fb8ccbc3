"""Where a file server's pod goes, and when it gives way. tests/files has real ones."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from apps.runtimes.files.protocol import FileServerRef, FileServerSpec
from apps.runtimes.kubernetes import file_manifests, file_pods, manifests
from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.kubernetes.runtime import KubernetesRuntime
from apps.runtimes.protocol import FilesMissing, Rejected
from apps.runtimes.volumes import Identity, NewStorage, NfsExport, VolumeMount
from tests.runtimes.kubernetes.api_server import Reply, listing
from tests.runtimes.kubernetes.samples import SPEC

pytestmark = [pytest.mark.embedded, pytest.mark.quick]

WORKSPACE = SPEC.ref.workspace
NAMESPACE = f"/api/v1/namespaces/{WORKSPACE.namespace}"
FILES = FileServerSpec(
    *(FileServerRef(WORKSPACE.namespace, "files_1"), SPEC.relay_lock, WORKSPACE.session_id, None),
    must_exist=False,
    read_only=False,
    group_id=SPEC.group_id,
    user_id="usr_A",
    image="lab:1",
    nodes=("a", "b"),
)
RUNNING = {"running": {"startedAt": "2030-01-01T00:00:00Z"}}


@pytest.fixture
def runtime(server):
    server.replies[f"POST {NAMESPACE}/pods"] = Reply(201, pod(node=None, state={}))
    return KubernetesRuntime(ClusterConfig(server.kubeconfig()))


def pod(name="files_1", *, node="a", state=RUNNING, minutes_old=0, ready="True", **changes):
    spec = replace(FILES, ref=FileServerRef(WORKSPACE.namespace, name), **changes)
    found = file_manifests.pod(spec, spec.nodes, "gshare")
    created = (datetime.now(UTC) - timedelta(minutes=minutes_old)).isoformat()
    found["metadata"] |= {"uid": name, "creationTimestamp": created}
    found["spec"] |= {"nodeName": node} if node else {}
    containers = [{"name": "session", "image": "lab:1", "state": state}] if state else []
    conditions = [{"type": "Ready", "status": ready}]
    return found | {"status": {"podIP": "10.1.2.3", "containerStatuses": containers, "conditions": conditions}}


def changes(server):
    asked = [(each.method, each.path.rpartition("/")[2]) for each in server.requests if "/pods" in each.path]
    return [f"{method} {name}" for method, name in asked if method != "GET"]


@pytest.mark.parametrize(
    ("found", "wanted", "is_replaced"),
    [
        ({}, {}, False),
        ({}, {"nodes": ("b",)}, False),
        ({}, {"node": "b"}, True),
        ({"node": None, "state": {}}, {}, False),
        ({"node": None, "state": {}}, {"nodes": ("c",)}, True),
        ({"node": None, "state": {}, "minutes_old": 16}, {}, True),
        ({"state": {"terminated": {"exitCode": 0}}}, {}, True),
        ({"ready": "False", "minutes_old": 5}, {}, True),
    ],
)
def test_pod_is_replaced_if_it_has_ended_is_on_a_silent_node_or_is_in_the_wrong_place(
    runtime, server, found, wanted, is_replaced
):
    server.replies[f"GET {NAMESPACE}/pods/files-1"] = Reply(200, pod(**found))

    runtime.file_servers.ensure(replace(FILES, **wanted))

    assert changes(server) == (["DELETE files-1", "POST pods"] if is_replaced else [])


def test_start_that_cannot_succeed_is_refused_with_its_reason(runtime, server):
    with pytest.raises(FilesMissing):
        runtime.file_servers.ensure(replace(FILES, must_exist=True))
    ended = {"terminated": {"exitCode": 128, "reason": "StartError", "message": "no python3"}}
    server.replies[f"GET {NAMESPACE}/pods/files-1"] = Reply(200, pod(state=ended))

    with pytest.raises(Rejected, match=r"needs Python 3\.8 or later in the image lab:1\. no python3"):
        runtime.file_servers.ensure(FILES)


def test_run_ends_only_those_that_hold_its_claims_on_another_node(runtime, server):
    server.replies[f"GET {NAMESPACE}/pods"] = listing(
        pod("files_workspace", node="elsewhere"),
        pod("files_unplaced", node=None, state={}),
        pod("files_beside", node=SPEC.node),
        *(pod(f"files_{name}", node="elsewhere", folder_id=f"vol_{name}") for name in ("single", "shared", "other")),
    )
    mounts = [
        VolumeMount(f"vol_{name}", name, NewStorage("c", 1, name == "shared"), False) for name in ("single", "shared")
    ]

    runtime.apply(replace(SPEC, volumes=tuple(mounts)))

    assert changes(server) == [*(f"DELETE files-{name}" for name in ("workspace", "unplaced", "single")), "POST pods"]


def test_oldest_of_a_persons_many_servers_makes_way(runtime, server, monkeypatch):
    monkeypatch.setattr(file_pods, "MOST_SERVERS_EACH", 2)
    server.replies[f"GET {NAMESPACE}/pods"] = listing(pod("files_new"), pod("files_old", minutes_old=9))

    runtime.file_servers.ensure(FILES)

    assert changes(server) == ["DELETE files-old", "POST pods"]


def test_pod_has_its_persons_identity_and_leaves_the_sites_own_files_untouched():
    spec = pod(source=NfsExport("nfs", "/"), read_only=True, identity=Identity(5001, 50, (7,)))["spec"]

    assert [spec["securityContext"][key] for key in ("runAsUser", "runAsGroup", "supplementalGroups")] == [
        5001,
        50,
        [7],
    ]
    assert spec["volumes"][0]["persistentVolumeClaim"]["readOnly"] is True
    assert spec["containers"][0]["volumeMounts"] == [{"name": "files", "mountPath": "/files", "readOnly": True}]


def test_workspace_that_no_run_has_made_gets_its_namespace_and_its_claim_before_its_pod(runtime, server):
    server.replies["POST /api/v1/namespaces"] = Reply(201, manifests.namespace(SPEC))
    server.replies[f"POST {NAMESPACE}/persistentvolumeclaims"] = Reply(201, manifests.claim(SPEC, ClusterConfig("")))

    runtime.file_servers.ensure(replace(FILES, new_workspace_gib=SPEC.workspace_gib))

    made = [each.path.rpartition("/")[2] for each in server.requests if each.method == "POST"]
    assert [name for name in made if name != "networkpolicies"] == ["namespaces", "persistentvolumeclaims", "pods"]
