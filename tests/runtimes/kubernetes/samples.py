"""Objects as an API server returns them, cut down to what matters, and a spec to go with them."""

import json
from datetime import UTC, datetime

from apps.runtimes.kubernetes.config import ClusterConfig
from apps.runtimes.protocol import WorkloadRef, WorkloadSpec, WorkspaceRef
from tests.support.relays import RELAY_LOCK

SESSION_ID = "ses_01JB8ZQ4N5V6W7X8Y9Z0ABCDEF"
RUN_ID = "run_01JB8ZR7K2M3N4P5Q6R7S8T9VW"
SPEC = WorkloadSpec(
    ref=WorkloadRef(WorkspaceRef("gshare-vision", SESSION_ID), RUN_ID),
    group_id="grp_01JB8Y00000000000000000000",
    node="gpu-1",
    image="registry.test/lab:1",
    cpu_millis=1500,
    memory_mib=8192,
    workspace_gib=20,
    grace_seconds=45,
    create_before=datetime(2100, 1, 1, tzinfo=UTC),
    secret="run-secret",
    relay_lock=RELAY_LOCK,
)
HANDLE = "gshare-vision/run-01jb8zr7k2m3n4p5q6r7s8t9vw"
URL = "10.244.0.7"
A10 = {"id": "GPU-a", "count": 10, "devmem": 23028, "devcore": 100, "type": "NVIDIA A10", "health": True}
RUNNING = {"running": {"startedAt": "2026-03-01T10:00:00Z"}}


def node(name="gpu-1", *, register=None, ready="True", slots="20", labels=None, annotations=None, **spec):
    register = json.dumps([A10]) if register is None else register
    return {
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": labels or {},
            "annotations": {"hami.io/node-nvidia-register": register} | (annotations or {}),
        },
        "spec": spec,
        "status": {
            "allocatable": {"cpu": "31850m", "memory": "263856820Ki", "nvidia.com/gpu": slots},
            "conditions": [{"type": "DiskPressure", "status": "False"}, {"type": "Ready", "status": ready}],
        },
    }


def pod(state=None, *, started=False, ready=False, node_name="gpu-1", deleted=False, **status):
    container = {"name": "session", "image": SPEC.image, "state": state, "started": started, "ready": ready}
    sidecar = {"name": "injected", "state": RUNNING, "started": True}
    return {
        "kind": "Pod",
        "metadata": {
            "name": "run-01jb8zr7k2m3n4p5q6r7s8t9vw",
            "namespace": "gshare-vision",
            "uid": "5c1f",
            "labels": {"gshare.io/run": RUN_ID, "gshare.io/owner": "gshare"},
            "annotations": {"gshare.io/url": "http://127.0.0.1:8888/"},
            **({"deletionTimestamp": "2026-03-01T11:00:45Z"} if deleted else {}),
        },
        "spec": {"containers": [{"name": "session", "ports": [{"containerPort": 18880}]}]}
        | ({"nodeName": node_name} if node_name else {}),
        "status": ({"containerStatuses": [sidecar, container], "podIP": URL} if state else {}) | status,
    }


def ready_pod(**options):
    return pod(RUNNING, started=True, ready=True, **{"conditions": [{"type": "Ready", "status": "True"}]} | options)


def lease(renewed):
    return {"kind": "Lease", "metadata": {"name": "gpu-1"}, "spec": {"renewTime": renewed}}


def terminated(reason, exit_code, **more):
    return {"terminated": {"reason": reason, "exitCode": exit_code, "finishedAt": "2026-03-01T11:00:00Z"} | more}


DRAINED = {"type": "DisruptionTarget", "status": "True", "message": "Eviction API: evicting"}

CONFIG = ClusterConfig(kubeconfig="", session_domain="*.gpu.test", session_scheme="https", owner="clu_1")
