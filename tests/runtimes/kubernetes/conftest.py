import secrets
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from ulid import ULID

from apps.runtimes.kubernetes import monitor, objects, pod_usage, runtime
from apps.runtimes.protocol import WorkloadRef, WorkloadSpec, WorkspaceRef
from tests.runtimes.kubernetes.api_server import serving
from tests.support.cluster import cluster_under_test, unique_name
from tests.support.relays import RELAY_LOCK


@pytest.fixture
def server(tmp_path, monkeypatch):
    # A busy machine must not pass for a server that is silent. A test of silence sets its own limit.
    monkeypatch.setattr(monitor, "_SCRAPE_SECONDS", 20)
    monkeypatch.setattr(pod_usage, "_KUBELET_SECONDS", 20)
    monkeypatch.setattr(runtime, "_KUBELET_TIMEOUT_SECONDS", 20)
    with serving(tmp_path) as server:
        yield server


@pytest.fixture(scope="module")
def cluster():
    return cluster_under_test()


@pytest.fixture(scope="module")
def admin(cluster):
    return cluster.client()


@pytest.fixture(scope="module")
def node(runtime):
    return next(node for node in runtime.observe().nodes if node.ready and node.schedulable and node.devices)


@pytest.fixture
def namespace(admin):
    name = unique_name()
    yield name
    for pod in admin.items(objects.PODS, namespace=name):
        admin.delete(objects.PODS, objects.name_of(pod), namespace=name, at_once=True)
    admin.delete(objects.NAMESPACES, name)


@pytest.fixture
def make_spec(cluster, node, namespace):
    group_id = f"grp_{ULID()}"

    def make_spec(**overrides):
        spec = WorkloadSpec(
            ref=WorkloadRef(WorkspaceRef(namespace, f"ses_{ULID()}"), f"run_{ULID()}"),
            group_id=group_id,
            node=node.name,
            image=cluster.image,
            cpu_millis=100,
            memory_mib=1024,
            workspace_gib=1,
            grace_seconds=30,
            create_before=datetime.now(UTC) + timedelta(minutes=5),
            secret=secrets.token_hex(16),
            relay_lock=RELAY_LOCK,
        )
        return replace(spec, **overrides)

    return make_spec
