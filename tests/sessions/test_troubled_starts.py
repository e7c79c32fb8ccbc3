"""Starts that HAMi's node lock, a registry or a refusing node holds up."""

from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from apps.clusters.services import cluster_reports
from apps.fleet.models import Cluster, Node
from apps.runtimes.protocol import Phase, WorkloadStatus
from apps.sessions.models import Run
from apps.sessions.services import lifecycle
from apps.sessions.services.turns import TURNS_PER_NODE
from tests.support.fake_cluster import node
from tests.support.world import fresh, state

pytestmark = pytest.mark.embedded

MINUTE = timedelta(minutes=1)
LOCKED = {"unbound": True, "node_busy": True, "reason": "Waiting for HAMi."}
REFUSED = {"unschedulable": True, "reason": "The cluster cannot schedule the pod yet: 1/2 CardNotHealth."}


@pytest.fixture
def held_up(world, monkeypatch):
    """By node: what the status of a pod that is still starting there says."""
    obstacles, status_of = {}, world.lab._status

    def status(pod):
        if pod.phase is Phase.STARTING and (facts := obstacles.get(pod.spec.node)):
            return WorkloadStatus(pod.spec.ref.run_id, **{"phase": Phase.STARTING} | facts)
        return status_of(pod)

    monkeypatch.setattr(world.lab, "_status", status)
    return obstacles


def titles(user):
    return list(user.notifications.order_by("pk").values_list("title", flat=True))


def ask_for(world, user, number, **size):
    sessions = [world.create(user, **size) for _ in range(number)]
    world.settle()
    return sessions


def test_a_class_is_fed_to_each_node_as_it_binds_and_nobody_is_moved(world, alice, held_up):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    held_up |= {"node1": LOCKED, "node2": LOCKED}
    sessions = ask_for(world, alice, 12, share=0.16)

    world.advance(minutes=2, step=timedelta(seconds=10))
    assert Counter(spec.node for spec in world.lab.created) == {"node1": TURNS_PER_NODE, "node2": TURNS_PER_NODE}
    assert fresh(sessions[-1]).reason.startswith("Waiting for its turn")

    held_up.clear()
    world.settle()
    assert ({state(session) for session in sessions}, Run.objects.count()) == ({"running"}, 12)
    assert titles(alice) == titles(world.admin) == []


def test_a_node_that_binds_nothing_does_not_try_a_long_line_four_at_a_time(world, alice, held_up):
    world.set_nodes(node("node1", cards=1))
    held_up["node1"] = LOCKED
    sessions = ask_for(world, alice, 2 * TURNS_PER_NODE + 1, share=0.1)

    world.advance(minutes=10, step=timedelta(seconds=50))
    world.advance(seconds=2)

    assert {spec.ref.run_id for spec in world.lab.created} >= {session.runs.last().pk for session in sessions}


def test_a_newcomers_first_sessions_can_be_asked_for_together(world):
    newcomer = world.person("nora", role=None)
    drafts = [world.draft(newcomer, share=0.1) for _ in range(2)]

    first, second = map(lifecycle.create, drafts)

    assert first.group == second.group


def test_a_bind_lets_the_next_in_without_waiting_for_a_sweep_or_for_the_app(world, alice, held_up):
    held_up["node1"] = LOCKED
    ask_for(world, alice, TURNS_PER_NODE + 1, share=0.1)
    held_up["node1"] = {"reason": "Downloading the image."}

    world.run_task("reconcile_run", world.lab.created[0].ref.run_id)

    assert len(world.lab.created) == TURNS_PER_NODE + 1


def test_slow_storage_holds_the_next_up_only_briefly_and_those_without_a_gpu_never_wait(world, alice, held_up):
    held_up["node1"] = {"unbound": True}
    ask_for(world, alice, TURNS_PER_NODE + 1, share=0.1)
    ask_for(world, alice, 2)
    assert len(world.lab.created) == TURNS_PER_NODE + 2

    world.advance(seconds=16)

    assert len(world.lab.created) == TURNS_PER_NODE + 3


def test_binds_are_watched_closely_while_others_wait_even_with_an_operator(world, alice, held_up, monkeypatch):
    held_up["node1"] = LOCKED
    ask_for(world, alice, TURNS_PER_NODE + 1, share=0.1)
    world.outage(seconds=1)
    Cluster.objects.update(operator_seen_at=timezone.now())
    looked_up = []
    monkeypatch.setattr(cluster_reports, "nudge", lambda _, run_id: looked_up.append(run_id))

    cluster_reports.nudge_changing_runs()

    assert {spec.ref.run_id for spec in world.lab.created} <= set(looked_up)


def test_a_pod_that_is_never_bound_moves_on_in_the_end(world, alice, held_up):
    world.set_nodes(node("node1", cards=1), node("node2", cards=2))
    held_up["node1"] = LOCKED
    [session] = ask_for(world, alice, 1, count=1)

    world.advance(minutes=10)
    assert state(session) == "starting"
    world.advance(minutes=1)

    assert (state(session), world.lab.pod_of(session).spec.node) == ("running", "node2")
    assert "Waiting for HAMi." in world.admin.notifications.get().body


def test_a_node_that_refuses_every_pod_is_tried_less_and_less_and_reported_once(world, alice, held_up):
    held_up["node1"] = REFUSED
    first, second = ask_for(world, alice, 2, share=0.5)

    world.advance(minutes=40, step=MINUTE)

    assert (first.runs.count(), second.runs.count(), state(first)) == (3, 3, "queued")
    assert "node1 would not take it" in fresh(first).reason
    assert "CardNotHealth" in fresh(first).reason
    assert (titles(alice), titles(world.admin)) == ([], ["node1 in lab would not take a session's pod"])
    assert "CardNotHealth" in world.admin.notifications.get().body

    held_up.clear()
    world.advance(minutes=20, step=5 * MINUTE)
    assert (state(first), titles(alice)) == ("running", ["“work” is ready"] * 2)


def test_uncordoning_a_node_has_it_tried_at_once(world, alice, held_up):
    held_up["node1"] = REFUSED
    [session] = ask_for(world, alice, 1, share=0.5)
    world.advance(minutes=2)
    held_up.clear()
    world.advance(seconds=15)
    assert state(session) == "queued"

    for verb in ("cordon", "uncordon"):
        world.api(world.admin).post(f"/api/v1/nodes/{Node.objects.get().pk}/{verb}")
    world.advance(seconds=15)

    assert state(session) == "running"


def test_a_pod_that_the_kubelet_refuses_goes_elsewhere_at_once(world, alice, held_up):
    world.set_nodes(node("node1", cards=1), node("node2", cards=2))
    held_up["node1"] = {"phase": Phase.ENDED, "unschedulable": True, "reason": "The node refused the pod: OutOfcpu."}

    [session] = ask_for(world, alice, 1, count=1)

    assert (state(session), world.lab.pod_of(session).spec.node, titles(alice)) == ("running", "node2", [])
    assert "OutOfcpu" in world.admin.notifications.get().body
    assert "OutOfcpu" in world.signed_in(world.admin).get(world.admin.notifications.get().path).content.decode()


def test_a_pull_that_keeps_failing_is_given_three_minutes_from_its_first_failure(world, alice, held_up):
    held_up["node1"] = {"reason": "Downloading the image."}
    [session] = ask_for(world, alice, 1, share=0.5)
    world.advance(minutes=10)
    held_up["node1"] = {"reason": "It could not be pulled so far: 429.", "pull_failing_since": timezone.now()}
    held_up["node1"]["pull_failure"] = "It could not be pulled: 429."

    world.advance(minutes=3)
    assert state(session) == "starting"
    world.advance(seconds=1)

    assert (state(session), "429" in fresh(session).reason) == ("failed", True)
    assert fresh(session).reason.endswith("It could not be pulled: 429. The admins have been told.")


def test_the_admins_are_told_once_of_a_catalogue_image_that_cannot_be_pulled(world, alice, held_up):
    failure = "It could not be pulled: not found."
    held_up["node1"] = {"phase": Phase.ENDED, "reason": failure, "pull_failure": failure}

    sessions = ask_for(world, alice, 2, share=0.25)

    assert {fresh(session).reason for session in sessions} == {f"{failure} The admins have been told."}
    assert titles(world.admin) == [f"lab cannot pull the image “{sessions[0].image.name}”"]
