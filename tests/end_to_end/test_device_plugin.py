"""The device plugin as a process, on a real kubelet. Only sysfs and AMD's exporter are made up."""

import json
import uuid
from contextlib import contextmanager

import pytest
import yaml

from tests.support.lab import STATE, LabCluster
from tests.support.server import CHECKOUT
from tests.support.waiting import wait_for
from tests.workers.device_plugin.fixtures import exporter, folder, sysfs  # noqa: F401  # Fixtures.
from tests.workers.device_plugin.hardware import ENTRY, FIRST, NIC, SECOND
from workers.device_plugin import kubelet_api

pytestmark = pytest.mark.cluster

NODE = "node2"


@pytest.fixture
def lab():
    return LabCluster(1)


def kubelet_dir(lab):
    return STATE / f"c{lab.number}/{NODE}/kubelet"


def counts_on(lab):
    status = lab.get("node", NODE)["status"]
    return tuple(int(status[kind].get(NIC, 0)) for kind in ("capacity", "allocatable"))


def holders_on(lab):
    """As the plugin's own messages read the kubelet's answer."""
    socket = kubelet_dir(lab) / kubelet_api.POD_RESOURCES_SOCKET
    return {
        address: (pod.namespace, pod.name)
        for pod in kubelet_api.LIST_PODS.call(socket, timeout_seconds=10).pod_resources
        for devices in pod.containers[0].devices
        for address in devices.device_ids
        if devices.resource_name == NIC
    }


@pytest.fixture
def plugin(lab, server, folder, sysfs, exporter):  # noqa: F811
    @contextmanager
    def plugin(*reporting):
        (folder / "config.json").write_text(json.dumps({"resourceList": [ENTRY]}))
        paths = {"config": folder / "config.json", "sysfs": sysfs.root, "host-dev": sysfs.dev, "state-dir": folder}
        paths |= {"exporter-socket": exporter.socket, "kubelet-dir": kubelet_dir(lab)}
        command = [*server.command, "device-plugin", "--poll-seconds=0.2", *(f"--{k}={v}" for k, v in paths.items())]
        process = server.spawn(*command, *reporting)
        try:
            yield
        finally:
            process.terminate()
            status = process.wait(timeout=60)
            # A kubelet goes on counting a dead plugin's devices for minutes, unless the next one has none.
            successor = server.spawn(*command, f"--sysfs={empty_sysfs}")
            wait_for(lambda: counts_on(lab) == (0, 0), interval=0.3, what=server.output)
            successor.terminate()
        assert status == 0

    (empty_sysfs := folder / "empty").joinpath("bus").mkdir(parents=True)
    return plugin


@contextmanager
def pod_that_needs(count, lab):
    name = f"nics-{uuid.uuid4().hex[:8]}"
    container = {"name": "main", "image": "kubelab.test/busybox:1", "resources": {"limits": {NIC: count}}}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
    lab.kubectl(
        "create", "-f", "-", manifest={"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
    )
    try:
        yield name
    finally:
        lab.kubectl("delete", "pod", name)


@pytest.mark.embedded
def test_a_nic_fails_and_recovers(lab, server, api, plugin, exporter):  # noqa: F811
    [registered] = api.results("/clusters")
    [node] = [each for each in api.results("/nodes") if each["name"] == NODE]
    for role in ("agent", "operator"):
        server.env[f"GSHARE_{role.upper()}_TOKEN"] = api.post(f"/clusters/{registered['id']}/{role}-token")["token"]
    gshare = ["--url", server.url, "--cluster-id", registered["id"]]
    server.spawn(*server.command, "operator", *gshare, "--kubeconfig", lab.kubeconfig)  # Spares the 15 s between polls.
    preset = api.post("/presets", {"name": "Two NICs", "cpus": "0.1", "memory_mib": 512, "resources": {NIC: 2}})

    def wait_for_counts(*expected):
        def in_gshare():
            counts = api.get(f"/nodes/{node['id']}")["resources"].get(NIC, {})
            return counts.get("capacity"), counts.get("allocatable")

        wait_for(lambda: in_gshare() == expected, interval=0.3, what=server.output)
        assert counts_on(lab) == expected

    def shown():
        return {each["name"]: each for each in api.results(f"/devices?node={node['id']}&resource={NIC}&kind=nic")}

    with plugin(*gshare, "--node", NODE):
        wait_for_counts(2, 2)
        wait_for(lambda: shown().keys() >= {FIRST, SECOND}, what=shown)  # The counts come by another way.

        exporter.health[SECOND] = "unhealthy"
        wait_for_counts(2, 1)
        wait_for(lambda: shown()[SECOND]["fault"] and not shown()[FIRST]["fault"], what=shown)
        with pod_that_needs(2, lab) as name:
            [condition] = wait_for(lambda: lab.get("pod", name)["status"].get("conditions"), what="the scheduler")
            assert (lab.get("pod", name)["status"]["phase"], condition["reason"]) == ("Pending", "Unschedulable")
            assert f"2 Insufficient {NIC}" in condition["message"]
        session = api.post("/sessions", {"name": "both", "preset": preset["id"]})
        assert session["state"] == "queued"
        assert session["reason"].startswith(f"Waiting for 2 × {NIC} to be healthy")

        exporter.health[SECOND] = "healthy"
        wait_for_counts(2, 2)
        api.post(f"/devices/{shown()[SECOND]['id']}/return")  # Or the session would wait out the NIC's probation.
        [pod] = wait_for(
            lambda: [pod for pod in lab.pods_of(session) if pod["status"]["phase"] == "Running"],
            interval=0.3,
            what=server.output,
        )
        namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        where = ["-n", namespace, name]
        script = "echo $PCIDEVICE_AMD_COM_NIC; cd /dev/infiniband; for file in *; do test -c $file && echo $file; done"
        found = lab.kubectl("exec", *where, "--", "sh", "-c", script).split()
        assert found == [f"{FIRST},{SECOND}", "rdma_cm", "umad0", "umad1", "uverbs0", "uverbs1"]
        assert holders_on(lab) == dict.fromkeys([FIRST, SECOND], (namespace, name))
        lab.kubectl("delete", "pod", *where, "--grace-period=0", "--force")
    assert "Traceback" not in server.output()


@pytest.mark.soak
def test_it_outlasts_a_kubelet_restart_and_steers_it_from_a_recovered_nic(lab, server, plugin, exporter):  # noqa: F811
    with plugin():
        wait_for(lambda: counts_on(lab) == (2, 2), what=server.output)
        with lab.stopped(NODE):
            exporter.health[FIRST] = "unhealthy"
        wait_for(lambda: counts_on(lab) == (2, 1), what=server.output)
        assert server.output().count(f"Registered {NIC} with the kubelet") >= 2

        exporter.health[FIRST] = "healthy"
        wait_for(lambda: counts_on(lab) == (2, 2), what=server.output)
        with pod_that_needs(1, lab) as name:
            lab.kubectl("wait", "--for=condition=Ready", "--timeout=60s", f"pod/{name}")
            assert lab.kubectl("exec", name, "--", "sh", "-c", "echo $PCIDEVICE_AMD_COM_NIC").strip() == SECOND


@pytest.mark.soak
def test_the_api_server_accepts_the_manifest(lab):
    namespace, *rest = yaml.safe_load_all((CHECKOUT / "deploy/device-plugin/device-plugin.yaml").read_text())
    for document in rest:
        document["metadata"]["namespace"] = "default"  # A dry run makes no namespace for them.
    listing = {"apiVersion": "v1", "kind": "List", "items": [namespace, *rest]}
    assert len(lab.kubectl("create", "--dry-run=server", "-f", "-", manifest=listing).splitlines()) == 3
