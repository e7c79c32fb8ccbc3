"""Cordons, drains, liveness and deletion."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.core import mail
from django.core.management import call_command
from django.utils import timezone

from apps.accounts.models import User
from apps.clusters.services import cluster_reports, maintenance
from apps.fleet.models import Node, NodePool
from apps.fleet.services import liveness, nodes
from apps.sessions.services import lifecycle, pools
from tests.support.fake_cluster import node
from tests.support.world import START, fresh, micros, state, wallet

pytestmark = pytest.mark.quick

POLL = timedelta(seconds=15)


@pytest.fixture
def node1(world):
    yield Node.objects.get(name="node1")
    world.assert_sound()


@pytest.fixture
def api(world):
    return world.api(world.admin)


def titles(user):
    return list(user.notifications.order_by("pk").values_list("title", flat=True))


def test_a_cordon_stops_new_sessions_and_reaches_kubernetes(world, alice, node1, api):
    running = world.start(alice)
    assert api.post(f"/api/v1/nodes/{node1.pk}/cordon").json()["state"] == "cordoned"
    waiting = world.create(alice)
    world.advance(seconds=30, step=POLL)
    assert (state(running), state(waiting), world.lab.cordoned) == ("running", "queued", {"node1"})

    call_command("node", "uncordon", "node1")
    world.advance(seconds=30, step=POLL)
    assert (state(waiting), world.lab.cordoned) == ("running", set())


def test_a_cordon_made_and_lifted_with_kubectl_is_noticed(world, node1):
    for cordoned, expected in [({"node1"}, "cordoned"), (set(), "ready")]:
        world.lab.cordoned = cordoned
        world.advance(seconds=15)
        assert fresh(node1).state == expected


def test_a_report_from_before_a_cordon_was_pushed_does_not_lift_it(world, node1):
    nodes.cordon(node1, actor=None)
    world.outage(seconds=1)
    in_flight = world.lab.observe()
    world.outage(seconds=1)
    nodes.push_cordon(node1.pk)
    assert cluster_reports.take_in_inventory(world.cluster, in_flight)
    assert fresh(node1).cordoned


def test_a_drain_tells_the_owner_and_then_moves_the_session(world, alice, node1, api):
    session = world.start(alice, count=1)
    world.set_nodes(node("node1", cards=2), node("node2", cards=1))
    assert api.post(f"/api/v1/nodes/{node1.pk}/drain", {"note": "New fans."}).json()["state"] == "draining"
    assert alice.notifications.get().body.endswith(
        "your files are kept. Its processes get SIGTERM and 30 seconds to save. New fans."
    )

    world.advance(seconds=59)
    assert world.lab.pod_of(session).spec.node == "node1"
    world.advance(seconds=1)
    assert (state(session), world.lab.pod_of(session).spec.node) == ("running", "node2")
    assert (fresh(node1).state, fresh(node1).drain_at) == ("cordoned", None)


@pytest.mark.postgres
def test_a_drained_session_with_nowhere_to_go_waits_unbilled_and_resumes_by_itself(world, alice, node1):
    session = world.start(alice, count=1)
    maintenance.drain(node1, at=START + timedelta(minutes=15), actor=None)
    world.advance(hours=3)
    assert (state(session), wallet(alice).available_micros) == ("queued", micros(99))

    nodes.uncordon(node1, actor=None)
    world.advance(seconds=15)
    assert state(session) == "running"


def test_a_scheduled_drain_shows_a_banner_and_leaves_the_node_in_use_until_it_is_near(world, alice, node1):
    early = world.start(alice, name="early")
    call_command("node", "drain", "node1", "--at", "2030-03-10T12:00", "--note", "<b>Rewiring</b>")
    assert titles(alice) == ["“early” must leave node1 by 10 Mar 2030, 12:00:00 UTC"]
    world.advance(hours=2, step=timedelta(hours=1))
    late = world.start(alice, name="late")
    for page in ("/", late.get_absolute_url()):
        html = world.signed_in(alice).get(page).content.decode()
        assert all(part in html for part in ("will move", "12:00:00 UTC", "&lt;b&gt;Rewiring"))

    world.advance(minutes=45)
    assert fresh(node1).state == "draining"
    assert "“late” will move at 10 Mar 2030, 12:00:00 UTC" in titles(alice)
    world.advance(minutes=15)
    assert [state(early), state(late)] == ["queued", "queued"]


def test_a_session_whose_files_are_only_on_the_node_is_not_promised_a_move(world, alice, node1):
    world.lab.node_local_storage = True
    world.start(alice)
    maintenance.drain(node1, at=START + timedelta(hours=3), note="New fans", actor=None)
    banner, notice = world.signed_in(alice).get("/").text, alice.notifications.get().body
    for said in (banner, notice):
        assert ("will stop" in said, "until that node is open again" in said, "will move" in said) == (
            True,
            True,
            False,
        )
    assert "<p>The admin’s note: New fans</p>" in banner


def test_a_terminating_drain_says_that_files_go_and_spares_paused_sessions(world, alice, node1):
    paused, running = world.ask("pause", world.start(alice)), world.start(alice)
    world.lab.slow_to_start = True
    starting = world.create(alice)
    world.settle()
    maintenance.drain(node1, mode="terminate", actor=None)
    assert ["files will be deleted" in notice.body for notice in alice.notifications.all()] == [True, True]
    world.advance(minutes=1)
    assert [state(each) for each in (paused, running, starting)] == ["paused", "terminated", "terminated"]


def test_uncordoning_calls_a_drain_off(world, alice, node1):
    session = world.start(alice)
    maintenance.drain(node1, actor=None)
    nodes.uncordon(node1, actor=None)
    world.settle()
    world.advance(minutes=5)
    assert (session.runs.get().phase, titles(alice)[-1]) == ("running", "“work” will keep running")


def test_a_session_that_its_owner_pauses_while_it_moves_stays_paused(world, alice, node1):
    session = world.start(alice)
    world.set_nodes(node("node1"), node("node2"))
    world.lab.slow_to_stop = True
    maintenance.drain(node1, actor=None)
    world.advance(minutes=1)
    lifecycle.pause(session, actor=alice)
    world.lab.slow_to_stop = False
    world.settle()
    assert state(session) == "paused"


@pytest.mark.parametrize("at", ["2020-01-01T00:00:00Z", "2040-01-01T00:00:00Z", "tomorrow"])
def test_a_drain_needs_a_sensible_time(node1, api, at):
    assert api.post(f"/api/v1/nodes/{node1.pk}/drain", {"at": at}).json()["error"]["message"].startswith("at: ")


def test_every_super_admin_is_told_once_when_a_node_goes_and_once_when_it_returns(world, alice, node1):
    second = world.person("second")
    User.objects.filter(pk=second.pk).update(is_super_admin=True)
    world.lab.unplug("node1")
    world.advance(minutes=2, step=POLL)
    assert fresh(node1).state == "offline"
    world.lab.plug_in("node1")
    world.advance(minutes=2, step=POLL)

    assert titles(world.admin) == titles(second) == ["Node node1 of lab is offline", "Node node1 of lab is back online"]
    assert (titles(alice), len(mail.outbox)) == ([], 4)


def test_a_node_that_says_ready_but_is_silent_goes_offline(world, node1):
    world.lab.nodes["node1"] = replace(world.lab.nodes["node1"], heartbeat_at=START)
    world.advance(seconds=90, step=POLL)
    assert fresh(node1).state == "ready"
    world.advance(seconds=15)
    assert fresh(node1).state == "offline"


def test_a_silent_cluster_is_one_notice_and_its_return_ends_nothing(world, alice, node1):
    world.set_nodes(node("node1", cards=2), node("node2"), node("node3"))
    session = world.start(alice, count=1)
    world.lab.unreachable = True
    world.lab.down_since = dict.fromkeys(world.lab.nodes, START)  # As they look until they have called in again.
    world.advance(minutes=5, step=POLL)
    assert {each.state for each in Node.objects.all()} == {"offline"}

    world.lab.unreachable = False
    world.advance(minutes=2, step=POLL)  # Longer than a node may otherwise be silent.
    world.lab.down_since = {}
    world.advance(minutes=2, step=POLL)
    assert titles(world.admin) == ["Cluster lab is silent", "Cluster lab is back"]
    assert (state(session), fresh(node1).state) == ("running", "ready")


def test_gshares_own_downtime_is_not_blamed_on_a_cluster(world, node1):
    world.outage(hours=5)
    world.advance(minutes=1, step=POLL)
    assert titles(world.admin) == []


def test_deleting_a_node_with_workspaces_takes_confirmation(world, alice, node1, api):
    world.lab.node_local_storage = True
    session, path = world.start(alice, count=1, name="thesis"), f"/api/v1/nodes/{node1.pk}"
    assert api.delete(path).json()["error"]["code"] == "node_online"
    world.lab.unplug("node1")
    world.advance(seconds=15)
    error = api.delete(path).json()["error"]
    assert (error["code"], error["details"]) == ("confirmation_required", {"sessions": [session.pk]})

    assert api.delete(f"{path}?confirm=true").status_code == 204
    world.advance(seconds=30, step=POLL)
    assert (api.get(path).status_code, state(session), session.runs.get().phase) == (404, "paused", "ended")
    assert "“thesis” cannot resume" in titles(alice)

    world.lab.plug_in("node1")
    world.advance(seconds=15)
    assert world.ask("resume", session).state == "running"


def test_a_pod_left_unschedulable_is_placed_elsewhere(world, alice, node1):
    world.set_nodes(node("node1", cards=1), node("node2", cards=2))
    world.lab.unschedulable_nodes = {"node1"}
    session = world.create(alice, count=1)
    world.settle()
    world.advance(seconds=60, step=POLL)
    assert state(session) == "starting"
    world.advance(seconds=1)
    assert (state(session), world.lab.pod_of(session).spec.node) == ("running", "node2")
    assert (wallet(alice).balance_micros, titles(alice)) == (micros(100), [])


def test_uncordoning_with_kubectl_calls_a_drain_off_too(world, alice, node1):
    session = world.start(alice)
    maintenance.drain(node1, mode="terminate", at=START + timedelta(minutes=5), actor=None)
    world.advance(seconds=30, step=POLL)
    world.lab.cordoned.clear()
    world.advance(minutes=10, step=timedelta(minutes=1))
    assert (state(session), fresh(node1).state) == ("running", "ready")


def test_nodes_that_are_to_be_drained_come_last_and_those_to_be_wiped_not_at_all(world, alice, node1):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1), node("node3", cards=2))
    tomorrow = START + timedelta(days=1)
    maintenance.drain(node1, mode="terminate", at=tomorrow, actor=None)
    maintenance.drain(Node.objects.get(name="node2"), at=tomorrow, actor=None)
    assert [world.lab.pod_of(world.start(alice, count=1)).spec.node for _ in range(3)] == ["node3", "node3", "node2"]
    assert state(world.create(alice, count=1)) == "queued"


def test_a_drain_is_told_although_another_stop_comes_first(world, alice, node1):
    world.limit(max_runtime_seconds=600)
    world.start(alice)
    maintenance.drain(node1, mode="terminate", at=START + timedelta(minutes=11), actor=None)
    assert titles(alice)[-1] == "“work” must leave node1 by 10 Mar 2030, 09:11:00 UTC"


def test_a_deleted_dedicated_node_comes_back_cordoned(world, node1):
    pools.assign(node1, NodePool.objects.create(name="Theirs", group=world.group), actor=None)
    world.lab.unplug("node1")
    world.advance(seconds=15)
    maintenance.delete_node(node1, actor=None)
    world.lab.plug_in("node1")
    world.advance(seconds=30, step=POLL)
    assert (fresh(node1).deleted, fresh(node1).state) == (False, "cordoned")


def test_a_node_that_is_only_unlisted_cannot_be_deleted_under_its_sessions(world, alice, node1):
    world.start(alice)
    world.set_nodes()
    with pytest.raises(maintenance.NodeOnline, match="still run on it"):
        maintenance.delete_node(node1, actor=None)


def test_a_dead_node_is_noticed_through_a_flaky_api_server(world, alice, node1):
    session = world.start(alice)
    world.lab.unplug("node1")
    for poll in range(12):
        world.lab.unreachable = poll % 3 == 0
        world.advance(seconds=15)
    assert (state(session), titles(world.admin)) == ("paused", ["Node node1 of lab is offline"])


def test_an_operators_reports_do_not_hide_that_gshare_cannot_reach_the_cluster(world, node1):
    for _ in range(10):
        world.outage(seconds=5)
        asked_at = timezone.now()
        world.outage(seconds=10)
        cluster_reports.take_in(world.cluster, world.lab.observe(), from_operator=True)
        liveness.note_silence(world.cluster, "It timed out.", asked_at=asked_at)
    shown = world.api(world.admin).get(f"/api/v1/clusters/{world.cluster.pk}").json()
    assert (shown["state"], shown["last_report"]) == ("It timed out.", "Its last report is 0 s old.")
    assert titles(world.admin) == ["Cluster lab is silent"]


def test_a_first_start_that_is_unschedulable_can_go_to_another_cluster(world, alice, node1):
    _, spare = world.add_cluster("spare", node("spare1", cards=1), role="standby", namespace_prefix="spare-")
    world.lab.unschedulable_nodes = {"node1"}
    session = world.create(alice, count=1)
    world.advance(seconds=90, step=POLL)
    assert spare.pod_of(session).spec.ref.workspace.namespace.startswith("spare-")

    world.ask("terminate", session)
    world.outage(days=3)
    world.run_task("tidy")
    assert world.lab.workspaces == spare.workspaces == {}


def test_a_workspace_whose_nodes_were_replaced_is_found_again(world, alice, node1):
    world.lab.node_local_storage = True
    session = world.ask("pause", world.start(alice))
    world.set_nodes(node("successor"))
    world.lab.workspaces[session.pk] = "successor"
    world.run_task("tidy")
    assert world.ask("resume", session).state == "running"
