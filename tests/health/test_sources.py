"""HAMi's flag, the agent's conditions, AMD's exporter, and a gap between capacity and allocatable."""

from dataclasses import asdict
from datetime import timedelta
from functools import partial

import pytest
from django.utils import timezone

from apps.catalog.models import Preset
from apps.fleet.services import nodes, operators
from apps.health.models import DeviceHealth, Fault
from apps.health.services import fencing
from apps.runtimes.health import CardCondition, NodeHealth, XidEvent
from apps.runtimes.protocol import LabelledDevice, ResourceReport, Withheld
from tests.health.scene import CARD, NIC, NIC_A
from tests.support.fake_cluster import node
from tests.support.world import fresh, micros, state

pytestmark = pytest.mark.quick

embedded = pytest.mark.embedded


@pytest.fixture
def with_nics(scene):
    for name in ("node1", "node2"):
        scene.count_nics(2, name)
    scene.nics()
    scene.wait(seconds=1)
    return Preset.objects.create(
        name="RDMA", cpu_millis=1000, memory_mib=1024, hourly_rate_micros=micros(6), resources={NIC: 2}
    )


@embedded
def test_hamis_flag_fences_the_card_but_moves_nobody_and_cordons_nothing(world, alice, scene):
    session = scene.start_on_node1(alice, share=0.5)
    scene.change_card(healthy=False)
    scene.change_node(resources=(ResourceReport("nvidia.com/gpu", 20, 10),))

    scene.wait(minutes=4, step=timedelta(minutes=2))

    assert (scene.state(), scene.cordons(), len(scene.notices())) == ("faulty", 0, 1)
    assert (state(session), session.runs.count()) == ("running", 1)
    with pytest.raises(fencing.StillFailing, match="until its device plugin restarts"):
        fencing.return_to_service(scene.device(), actor=world.admin)


@embedded
@pytest.mark.parametrize("excuse", list(Withheld))
def test_a_card_that_hami_only_withholds_evicts_nobody(alice, scene, excuse):
    session = scene.start_on_node1(alice, share=0.5)
    scene.change_card(healthy=False, withheld=excuse)

    scene.wait(minutes=4, step=timedelta(minutes=2))

    assert (scene.state(), scene.notices(), session.runs.get().phase) == ("withheld", [], "running")


def test_the_agent_reports_figures_and_a_lost_card_and_an_older_post_changes_neither(world, scene):
    earlier = timezone.now()
    world.outage(seconds=5)
    for _ in range(2):
        scene.post(cards=[CardCondition(CARD, True, 71, 12, 2), CardCondition("GPU-under-mig")])
    scene.post(at=earlier, cards=[CardCondition(CARD, False, 40, 0, 0)])

    device = scene.device()
    assert (device.temperature_celsius, device.corrected_ecc_errors, scene.state()) == (71, 12, "faulty")
    assert scene.history() == [
        "Uncorrected memory errors since its driver loaded: 2.",
        "Failed. The driver can no longer reach it.",
    ]


@embedded
def test_a_node_whose_clock_is_slow_can_still_report_a_fault(scene):
    scene.post(at=timezone.now() - timedelta(minutes=20), cards=[CardCondition(CARD, is_lost=True)])

    assert scene.state() == "faulty"


def test_a_failed_nic_is_one_fault_from_three_sources_and_its_session_moves(world, alice, scene, with_nics):
    session = scene.start_on_node1(alice, preset=with_nics)
    scene.wait(minutes=1)
    scene.count_nics(1)
    scene.change_node(labelled_devices=(LabelledDevice("nic", "0", healthy=False),))
    scene.wait(seconds=15)

    scene.nics(is_healthy=False, holder=session, at=timezone.now())
    scene.each_step = [partial(scene.nics, is_healthy=False)]
    scene.wait(minutes=3)

    assert scene.notices() == [f"NIC {NIC_A} on node1 of lab has failed"]
    assert (Fault.objects.get().sources, scene.cordons()) == (["plugin"], 0)
    assert (state(session), session.runs.first().node.name) == ("running", "node2")
    assert f"{NIC} 1 of 2" in world.signed_in(world.admin).get("/admin/fleet/node/").content.decode()
    shown = world.api(world.admin).get(f"/api/v1/nodes/{scene.node().pk}").json()
    assert shown["resources"] == {NIC: {"capacity": 2, "allocatable": 1, "foreign": 0}}
    world.assert_sound()


@embedded
def test_a_nic_on_probation_is_not_counted_although_the_kubelet_counts_it(world, alice, scene, with_nics):
    nodes.cordon(scene.node("node2"), actor=None)
    scene.nics(is_healthy=False)
    scene.each_step = [scene.nics]
    scene.wait(minutes=1)
    session = world.create(alice, preset=with_nics)

    scene.wait(minutes=2)
    assert (scene.state(NIC_A), state(session)) == ("probation", "queued")
    scene.wait(minutes=1)
    assert (scene.state(NIC_A), state(session)) == ("healthy", "running")


@embedded
def test_a_failed_nic_counts_once_when_its_plugin_falls_silent_and_amds_label_takes_over(
    world, alice, scene, with_nics
):
    nodes.cordon(scene.node("node2"), actor=None)
    scene.nics(is_healthy=False)
    scene.count_nics(1)
    scene.change_node(labelled_devices=(LabelledDevice("nic", "0", healthy=False),))
    scene.wait(minutes=4, step=timedelta(minutes=2))
    one_nic = Preset.objects.create(name="One NIC", cpu_millis=1000, memory_mib=1024, resources={NIC: 1})

    assert (scene.state("0"), state(world.start(alice, preset=one_nic))) == ("faulty", "running")


@embedded
def test_the_time_on_a_failed_nic_is_refunded(world, alice, scene, with_nics):
    session = scene.start_on_node1(alice, preset=with_nics)
    scene.wait(minutes=2)

    scene.nics(is_healthy=False, holder=session, at=timezone.now() - timedelta(seconds=30))

    assert fresh(session).cost_micros == micros(6) * 90 // 3600


@embedded
def test_an_unreachable_exporter_is_shown_told_once_and_proves_nothing(world, scene, with_nics):
    scene.nics(is_healthy=False)
    down = partial(scene.nics, problem="Its socket is missing.")
    for programs in ([down, partial(down, node="node2")], [partial(scene.nics, is_healthy=False)], [down]):
        scene.each_step = programs
        scene.wait(minutes=6, step=timedelta(minutes=2))

    assert scene.notices()[1:] == ["AMD's exporter does not answer on 2 nodes of lab"]
    assert scene.state(NIC_A) == "faulty"
    page = world.signed_in(world.admin).get(f"/admin/fleet/node/{scene.node().pk}/change/").content.decode()
    assert "Unreachable. Its socket is missing." in page

    scene.nics()
    world.outage(hours=2)
    scene.wait(seconds=1)
    assert scene.notices()[2:] == ["AMD's exporter does not answer on 1 node of lab"]


@embedded
def test_amds_label_names_a_device_that_nothing_else_does(scene):
    def report(allocatable, *labels):
        scene.change_node(resources=(ResourceReport("amd.com/gpu", 8, allocatable),), labelled_devices=labels)
        scene.wait(minutes=6, step=timedelta(minutes=2))

    report(7, LabelledDevice("gpu", "3", healthy=False), LabelledDevice("gpu", "4", healthy=True))
    assert scene.notices() == ["GPU 3 on node1 of lab has failed"]
    report(7)
    assert scene.state("3") == "faulty"
    report(8)
    assert (scene.state("3"), len(scene.notices())) == ("healthy", 2)


@embedded
def test_a_lasting_gap_is_told_once_and_moves_nobody(world, alice, scene):
    scene.count_nics(2)
    session = scene.start_on_node1(alice, share=0.5)
    for allocatable in (0, 2):  # As while a plugin restarts.
        scene.count_nics(allocatable)
        scene.wait(minutes=1)
    assert (scene.notices(), DeviceHealth.objects.filter(name=NIC).exists()) == ([], False)

    scene.count_nics(1)
    scene.wait(minutes=6, step=timedelta(minutes=2))

    assert scene.notices() == [f"Some {NIC} on node1 of lab cannot be used"]
    assert "1 of 2 are allocatable" in world.admin.notifications.get().body
    assert session.runs.get().phase == "running"
    with pytest.raises(fencing.NotOneDevice):
        fencing.fence(scene.device(NIC), actor=world.admin)

    scene.count_nics(2)
    scene.wait(minutes=6, step=timedelta(minutes=2))
    scene.wait(minutes=5, step=timedelta(minutes=5))
    assert (Fault.objects.get().outcome, scene.state(NIC)) == ("probation", "healthy")


@embedded
def test_a_token_reports_only_on_its_own_cluster(world, scene):
    other, _ = world.add_cluster("other", node("far", cards=1))
    theirs = operators.issue_agent_token(other, actor=None)

    def answer(node_name, **options):
        report = NodeHealth(node_name, timezone.now(), (XidEvent(CARD, 79, timezone.now()),))
        return scene.send(asdict(report), **options).status_code

    assert answer("node1", token=theirs) == 401
    assert answer("node1", token=operators.issue_token(world.cluster, actor=None)) == 401
    assert answer("node1", token=theirs, cluster=other) == 404
    assert answer("far", token=theirs, cluster=other) == 204
    assert not Fault.objects.exists()


def test_a_bad_post_is_refused_whole_and_says_where(scene):
    now = timezone.now()
    xid = {"card_uuid": CARD, "code": 79, "at": now}
    for field, value in [
        ("observed_at", "2030-03-10T09:00:00"),
        ("observed_at", "9999-12-31T23:59:59-12:00"),
        ("xids", [xid, xid | {"code": -1}]),
        ("xids", [xid] * 1001),
        ("cards", [{"uuid": CARD, "corrected_ecc_errors": 2**63}]),
        ("plugin_devices", [{"resource": NIC, "address": "a\0", "healthy": False}]),
        ("exporter_problem", "x" * 2001),
        ("surprise", 1),
    ]:
        response = scene.send({"node": "node1", "observed_at": now, "xids": [xid], field: value})
        assert (response.status_code, field in response.content.decode()) == (400, True), field

    assert (Fault.objects.count(), DeviceHealth.objects.count()) == (0, 4)


@embedded
def test_a_plugin_that_stays_down_is_told_once_and_the_queue_says_so(world, alice, scene):
    for outages in (1, 2):
        world.set_nodes(node("node1", cards=1))
        scene.wait(seconds=15)
        scene.change_card(healthy=False, withheld=Withheld.PLUGIN_DOWN)
        scene.wait(minutes=12, step=timedelta(minutes=3))
        assert scene.notices().count("The cards of 1 node of lab are out of service") == outages

    assert "the cards that it needs are out of service" in world.create(alice, share=0.25).reason
