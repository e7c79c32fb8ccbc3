"""The plugin in threads of this process, between stand-ins for the kubelet, AMD's exporter and gShare."""

import json
import logging
import socket
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pytest

from tests.support.waiting import wait_for
from tests.workers.device_plugin.hardware import ENTRY, FIRST, NIC, SECOND, SELECTOR, THIRD
from tests.workers.device_plugin.kubelet import Kubelet, PodResources
from tests.workers.operator.servers import CLUSTER_ID, LoopbackServer
from tests.workers.running import at_work
from workers.agent.control_plane import ControlPlane
from workers.device_plugin import config
from workers.device_plugin.exporter import Exporter
from workers.device_plugin.inventory import Inventory
from workers.device_plugin.plugin import Pace, Plugin, Reporter
from workers.device_plugin.rpc import CallFailed

pytestmark = pytest.mark.embedded

QUICK = Pace(
    poll_seconds=0.03,
    registration_seconds=0.02,
    watch_due_seconds=3600,
    holders_seconds=0.03,
    repeat_report_seconds=3600,
    first_retry_seconds=0.02,
    longest_retry_seconds=0.05,
)
BOTH_HEALTHY = {FIRST: "Healthy", SECOND: "Healthy"}
SECOND_FAILED = {FIRST: "Healthy", SECOND: "Unhealthy"}

until = partial(wait_for, interval=0.01)


class GShare(LoopbackServer):
    def __init__(self):
        self.status = 204
        self.calls = 0
        self.taken = []

    def answer(self, request):
        self.calls += 1
        if (status := self.status) != 204:
            return request.reply(status, {"error": {"message": "No.", "request_id": "req_1"}})
        assert request.path == f"/internal/agent/{CLUSTER_ID}/health"
        self.taken.append(json.loads(request.body))
        return request.reply(204)

    def last(self, fact):
        return self.taken and [device[fact] for device in self.taken[-1]["plugin_devices"]]


@pytest.fixture
def kubelet(folder):
    with Kubelet(folder) as server:
        yield server


@pytest.fixture
def gshare():
    with GShare() as server:
        yield server


@pytest.fixture
def running(folder, sysfs, exporter, kubelet, caplog):
    caplog.set_level(logging.INFO)

    @contextmanager
    def running(*entries, gshare=None, timeout_seconds=60, **changes):
        pace = replace(QUICK, **changes)
        resources = config.parse(json.dumps({"resourceList": entries or [ENTRY]}).encode())
        verdicts = Exporter(exporter.socket, folder / "state/unhealthy", timeout_seconds=timeout_seconds)
        inventory = Inventory(resources, sysfs.root, verdicts)
        control_plane = gshare and ControlPlane(gshare.url, CLUSTER_ID, "token")
        reporter = gshare and Reporter("node1", control_plane, inventory, kubelet_dir=folder, pace=pace)
        plugin = Plugin(inventory, reporter, kubelet_dir=folder, host_dev=sysfs.dev, pace=pace)
        with at_work(plugin, reporter) as thread:
            yield inventory
            assert thread.is_alive()

    return running


def after_more_polls(exporter):
    """The third call begins only when the second, which was made after this point, has been acted on."""
    calls = exporter.calls
    until(lambda: exporter.calls >= calls + 3)


def test_health_follows_the_exporter_and_only_changes_are_sent(running, exporter, kubelet):
    with running():
        until(lambda: kubelet.health(NIC) == BOTH_HEALTHY)
        after_more_polls(exporter)
        for word, expected in [("unhealthy", SECOND_FAILED), ("HEALTHY", BOTH_HEALTHY), ("unknown", SECOND_FAILED)]:
            exporter.health = {FIRST: "healthy", SECOND.upper(): word}
            until(lambda: kubelet.health(NIC) == expected)  # noqa: B023
    assert len(kubelet.lists[NIC]) == 4
    assert [path.name for path in kubelet.socket.parent.iterdir()] == ["kubelet.sock"]


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ("gone", "does not exist"),
        ("error", "nicctl failed"),
        ("nonsense", "INTERNAL"),
        ("hang", "no answer within 0.5 s"),
    ],
)
def test_an_exporter_that_is_away_changes_nothing_and_is_reported(
    running, exporter, kubelet, gshare, caplog, fault, problem
):
    exporter.health[SECOND] = "unhealthy"
    with running(gshare=gshare, timeout_seconds=0.5 if fault == "hang" else 60):
        until(lambda: gshare.last("healthy") == [True, False] and kubelet.health(NIC) == SECOND_FAILED)
        sent, exporter.fault = len(kubelet.lists[NIC]), fault
        if fault == "gone":
            exporter.stop()
        until(lambda: problem in gshare.taken[-1]["exporter_problem"])
        assert (gshare.last("healthy"), len(kubelet.lists[NIC])) == ([True, False], sent)
        assert "NICs keep their last known health" in caplog.text

        exporter.health[SECOND], exporter.fault = "healthy", None
        if fault == "gone":
            exporter.start()
        until(lambda: kubelet.health(NIC) == BOTH_HEALTHY and gshare.taken[-1]["exporter_problem"] == "")


def test_a_failed_nic_is_not_healed_by_being_unlisted_nor_by_a_restart_in_an_outage(running, exporter, kubelet, caplog):
    exporter.health[SECOND] = "unhealthy"
    with running():
        until(lambda: kubelet.devices(NIC))
        exporter.health = {}
        after_more_polls(exporter)
    assert caplog.text.count(f"does not list {SECOND}") == 1

    exporter.stop()
    with running():
        until(lambda: len(kubelet.lists[NIC]) == 2)
    assert [[device.health for device in devices] for devices in kubelet.lists[NIC]] == [["Healthy", "Unhealthy"]] * 2


def test_the_exporter_is_not_asked_unless_the_file_says_so(running, exporter, kubelet, gshare):
    exporter.health[SECOND] = "unhealthy"
    with running(ENTRY | {"enableExporterHealthCheck": False}, gshare=gshare):
        until(lambda: kubelet.health(NIC) == BOTH_HEALTHY and gshare.taken)
    assert (exporter.calls, gshare.taken[0]["exporter_problem"]) == (0, None)


def test_each_nic_goes_to_the_first_resource_that_selects_it(running, sysfs, kubelet):
    sysfs.plug(THIRD, numa_node=1)  # Without RDMA.
    sysfs.plug("0000:01:00.0", rdma=2, vendor="0x8086")
    sysfs.plug("0000:02:00.0", rdma=3, driver=None)
    sysfs.plug("0000:03:00.0", rdma=4, **{"class": "0x030200"})
    sysfs.plug("0000:04:00.0", rdma=5, device="0x1003", driver="other")
    sysfs.plug("0000:05:00.0", rdma=6, vendor="")
    rest = {"resourceName": "rest", "selectors": [{"drivers": ["ionic"], "vendors": ["1dd8"], "excludeTopology": True}]}
    rest["selectors"].append({"pciAddresses": ["04:00.0"]})
    with running(ENTRY, rest, {"resourceName": "none", "selectors": {"devices": ["ffff"]}}):
        until(lambda: len(kubelet.lists) == 3 and all(kubelet.lists.values()))

    def numa_nodes(resource):
        return {device.ID: [node.ID for node in device.topology.nodes] for device in kubelet.devices(resource)}

    assert numa_nodes(NIC) == {FIRST: [0], SECOND: [1]}
    assert numa_nodes("amd.com/rest") == {"0000:04:00.0": [], THIRD: []}
    assert numa_nodes("amd.com/none") == {}
    assert kubelet.devices(NIC)[1].SerializeToString() == b"\n\x0c0000:c1:00.0\x12\x07Healthy\x1a\x04\n\x02\x08\x01"


def test_a_nic_that_leaves_is_unhealthy_and_no_other_resources_and_a_new_one_is_found(
    running, sysfs, exporter, kubelet
):
    with running(ENTRY, {"resourceName": "rest", "selectors": {"vendors": ["1dd8"]}}):
        until(lambda: kubelet.health(NIC) == BOTH_HEALTHY)
        sysfs.unplug(SECOND)
        until(lambda: kubelet.health(NIC) == SECOND_FAILED)
        sysfs.plug(SECOND)  # Its RDMA driver has not come back.
        after_more_polls(exporter)
        assert (kubelet.health(NIC), kubelet.health("amd.com/rest")) == (SECOND_FAILED, {})

        sysfs.unplug(SECOND)
        sysfs.plug(SECOND, rdma=1)
        sysfs.plug(THIRD, rdma=2)
        until(lambda: kubelet.health(NIC) == BOTH_HEALTHY | {THIRD: "Healthy"})


def test_a_container_gets_its_own_device_files_and_the_usual_variables(running, sysfs, kubelet):
    with running():
        until(lambda: kubelet.devices(NIC))
        both, one = kubelet.allocate(NIC, [SECOND, FIRST], [SECOND])

    assert [(each.container_path, each.host_path, each.permissions) for each in one.devices] == [
        (f"/dev/infiniband/{name}", f"{sysfs.dev}/infiniband/{name}", "rw") for name in ("rdma_cm", "umad1", "uverbs1")
    ]
    assert len(both.devices) == 5
    assert {each.key: each.value for each in both.envs}["PCIDEVICE_AMD_COM_NIC"] == f"{FIRST},{SECOND}"
    files = {"uverbs": "/dev/infiniband/uverbs1", "umad": "/dev/infiniband/umad1", "rdma_cm": "/dev/infiniband/rdma_cm"}
    assert json.loads({each.key: each.value for each in one.envs}["PCIDEVICE_AMD_COM_NIC_INFO"]) == {
        SECOND: {"generic": {"deviceID": SECOND}, "rdma": files | {"rdma_dev": "ionic_1"}}
    }


def test_rdma_files_come_only_if_asked_for_and_vfio_ones_with_that_driver(running, sysfs, kubelet):
    sysfs.plug(THIRD, driver="vfio-pci")
    with running(ENTRY | {"selectors": SELECTOR | {"isRdma": False, "drivers": ["ionic", "vfio-pci"]}}):
        until(lambda: kubelet.devices(NIC))
        plain, vfio = kubelet.allocate(NIC, [FIRST], [THIRD])
    assert not plain.devices
    assert [each.container_path for each in vfio.devices] == ["/dev/vfio/17", "/dev/vfio/vfio"]


def test_a_nic_that_has_recovered_is_the_last_choice(running, sysfs, exporter, kubelet):
    sysfs.plug(THIRD, rdma=2)
    with running():
        for failed in (SECOND, FIRST, None):
            exporter.health = {address: "unhealthy" if address == failed else "healthy" for address in (FIRST, SECOND)}
            after_more_polls(exporter)
        until(lambda: kubelet.devices(NIC))
        assert kubelet.preferred(NIC, 2) == [THIRD, SECOND]
        assert kubelet.preferred(NIC, 2, including=[FIRST]) == [FIRST, THIRD]


def test_an_unknown_or_failed_nic_is_not_handed_out(running, exporter, kubelet):
    exporter.health[SECOND] = "unhealthy"
    with running():
        until(lambda: kubelet.devices(NIC))
        with pytest.raises(CallFailed, match=f"NOT_FOUND: {THIRD} is no device"):
            kubelet.allocate(NIC, [THIRD])
        with pytest.raises(CallFailed, match=f"{SECOND} is unhealthy"):
            kubelet.allocate(NIC, [FIRST, SECOND])


def test_it_waits_for_the_kubelet_and_registers_again_after_its_restart(running, exporter, kubelet, caplog):
    kubelet.stop()
    with running():
        until(lambda: "amd.com/nic cannot be registered" in caplog.text)
        after_more_polls(exporter)
        kubelet.start()
        until(lambda: kubelet.health(NIC) == BOTH_HEALTHY and "The kubelet is back" in caplog.text)
        assert caplog.text.count("cannot be registered") == 1

        kubelet.stop()
        exporter.health[SECOND] = "unhealthy"
        kubelet.start()
        until(lambda: kubelet.health(NIC) == SECOND_FAILED)
        after_more_polls(exporter)
    assert len(kubelet.registrations) == 2


def test_it_registers_again_when_the_kubelet_only_stops_watching(running, exporter, kubelet):
    with running(watch_due_seconds=0.3):
        until(lambda: kubelet.devices(NIC))
        kubelet.hang_up()
        exporter.health[SECOND] = "unhealthy"
        until(lambda: kubelet.health(NIC) == SECOND_FAILED)


def test_it_replaces_the_socket_that_a_crash_left(running, kubelet):
    with running():
        [registration] = until(lambda: kubelet.registrations)
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(kubelet.socket.with_name(registration.endpoint)))
    with running():
        until(lambda: len(kubelet.registrations) == 2)


def test_gshare_hears_of_each_change_and_of_who_has_each_nic(running, folder, exporter, gshare, caplog):
    with PodResources(folder) as pods, running(gshare=gshare):
        until(lambda: gshare.taken)
        pods.holdings = [("vision", "run-1", NIC, SECOND), ("other", "job", "example.org/fpga", FIRST)]
        until(lambda: gshare.last("pod") == ["", "run-1"])

        pods.stop()
        until(lambda: "does not say which pod" in caplog.text)
        exporter.health[SECOND] = "unhealthy"
        until(lambda: gshare.last("healthy") == [True, False])
        after_more_polls(exporter)
    assert len(gshare.taken) == 3
    assert (gshare.taken[-1]["node"], gshare.taken[-1]["cards"]) == ("node1", None)
    assert gshare.taken[-1]["plugin_devices"][1] == {
        "resource": NIC,
        "address": SECOND,
        "healthy": False,
        "namespace": "vision",
        "pod": "run-1",
    }


def test_it_repeats_itself_while_nothing_changes(running, gshare):
    with running(gshare=gshare, repeat_report_seconds=0.05):
        until(lambda: len({post["observed_at"] for post in gshare.taken}) >= 3)


@pytest.mark.parametrize("status", [400, 401, 503])
def test_trouble_with_gshare_never_reaches_the_kubelet(running, exporter, kubelet, gshare, status):
    gshare.status = status
    with running(gshare=gshare):
        until(lambda: gshare.calls >= 2)
        exporter.health[SECOND] = "unhealthy"
        until(lambda: kubelet.health(NIC) == SECOND_FAILED)
        gshare.status = 204
        until(lambda: gshare.last("healthy") == [True, False])
