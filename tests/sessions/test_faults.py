"""Pods, nodes, clusters and gShare itself going wrong."""

from dataclasses import replace
from datetime import timedelta

import pytest

from apps.clusters.services import cluster_reports
from apps.runtimes.protocol import NoAnswer, Phase, Rejected, Unavailable
from apps.sessions.services import billing, lifecycle, metering
from apps.sessions.services.reconcile import reconcile
from tests.support.fake_cluster import node
from tests.support.world import fresh, micros, state, wallet
from workers.table import BEAT_SCHEDULE

pytestmark = pytest.mark.quick


class Killed(BaseException):
    """The process died here."""


def test_a_first_start_that_fails_costs_nothing_and_the_next_in_line_starts(world, alice):
    world.lab.slow_to_start = True
    session, next_in_line = world.create(alice, count=2), world.create(world.person("bob"), count=2)
    world.settle()
    world.lab.crash(session, "The image could not be pulled.")
    world.lab.slow_to_start = False
    world.settle()

    assert (state(session), fresh(session).reason) == ("failed", "The image could not be pulled.")
    assert (wallet(alice).available_micros, state(next_in_line)) == (micros(100), "running")


def test_a_failed_resume_ends_paused_with_its_files_and_can_be_tried_again(world, alice):
    session = world.ask("pause", world.start(alice, count=1))
    world.lab.apply_error = Rejected("The namespace is over its quota.")
    assert (world.ask("resume", session).state, fresh(session).reason) == ("paused", "The namespace is over its quota.")
    assert session.pk in world.lab.workspaces

    world.lab.apply_error = None
    assert world.ask("resume", session).state == "running"


def test_a_start_that_never_finishes_is_given_up_with_what_it_waited_for(world, alice):
    world.lab.slow_to_start = True
    session = world.create(alice, count=1)
    world.settle()
    world.lab.pod_of(session).reason = "Downloading the image."
    world.advance(minutes=30)
    assert (state(session), fresh(session).reason) == ("starting", "Downloading the image.")
    world.advance(seconds=1)
    assert (state(session), fresh(session).reason) == (
        "failed",
        "It did not start within 30 min. Downloading the image.",
    )


@pytest.mark.parametrize("pod_was_made", [False, True])
def test_a_worker_killed_while_creating_leaves_one_pod(world, alice, monkeypatch, pod_was_made):
    session, apply = world.create(alice, count=1), world.lab.apply

    def die(spec):
        if pod_was_made:
            apply(spec)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(world.lab, "apply", die)
        world.settle()
    world.settle()
    assert len(world.lab.created) == pod_was_made  # The dead worker's lease still stands.

    world.advance(seconds=30)
    assert (state(session), len(world.lab.created)) == ("running", 1)


def test_a_card_is_not_freed_while_a_creation_may_still_land(world, alice):
    world.lab.apply_error = Unavailable("It timed out.")
    session = world.create(alice, count=2)
    world.settle()
    world.lab.apply_error = None
    waiting = world.create(alice, count=2)

    world.ask("pause", session)
    world.advance(seconds=29)
    assert (state(session), state(waiting)) == ("pausing", "queued")
    world.advance(seconds=1)
    assert (state(session), state(waiting)) == ("paused", "running")


def test_a_pod_that_was_seen_is_never_created_again(world, alice):
    world.lab.slow_to_start = True
    session = world.create(alice, count=1)
    world.settle()
    world.lab.lose_pod(session)
    world.advance(minutes=5)
    assert (state(session), len(world.lab.created)) == ("failed", 1)


def test_a_lookup_from_before_the_pod_existed_does_not_fail_the_start(world, alice, monkeypatch):
    session = world.create(alice, count=1)
    run_id = session.runs.get().pk

    def answer_late(ref):
        monkeypatch.delattr(world.lab, "inspect")
        reconcile(run_id)  # Another worker creates the pod meanwhile.

    world.lab.inspect = answer_late
    reconcile(run_id)
    world.settle()
    assert (state(session), len(world.lab.created)) == ("running", 1)


def test_a_pod_that_is_being_evicted_pauses_with_that_reason(world, alice):
    session = world.start(alice, count=1)
    world.lab.pod_of(session).reason = "The pod was evicted."
    world.advance(seconds=15)
    assert (state(session), fresh(session).reason) == ("paused", "The pod was evicted.")


def test_a_report_alone_ends_nothing(world, alice):
    session = world.start(alice, count=1)
    world.outage(seconds=15)
    report = world.lab.observe()
    cluster_reports.take_in(
        world.cluster, replace(report, workloads=(replace(report.workloads[0], phase=Phase.ENDED),))
    )
    world.advance(seconds=15)
    assert state(session) == "running"


def test_a_run_that_a_report_cannot_vouch_for_is_looked_up_and_goes_on_being_billed(world, alice, monkeypatch):
    session = world.start(alice, count=1)
    world.outage(minutes=15)
    report = world.lab.observe()
    unsure = replace(report, workloads=(replace(report.workloads[0], alive_at=None),))
    monkeypatch.setattr(world.lab, "observe", lambda: unsure)

    world.run_task("poll_clusters")

    assert fresh(session).running_time == timedelta(minutes=15)


def test_a_silent_cluster_ends_nothing_and_holds_up_no_other(world, alice):
    session = world.start(alice, count=1)
    world.add_cluster("other", node("spare", cards=1))
    world.lab.unreachable = True
    world.advance(hours=3, step=timedelta(hours=1))

    assert state(session) == "running"
    assert b"Its cluster is not answering" in world.signed_in(alice).get(session.get_absolute_url()).content
    assert fresh(world.cluster).last_error == "The API server did not answer."
    assert world.start(alice, count=1).cluster.name == "other"


def test_a_cluster_that_hangs_keeps_one_worker_waiting_however_many_sessions_are_starting_there(world, alice):
    sessions = [world.create(alice, share=0.25) for _ in range(6)]
    world.outage(seconds=1)
    world.lab.unreachable = True

    world.run_task("watch_changes")
    assert world.lab.unanswered == 2  # The first lookup, and the report that it prompted.
    world.clock.shift(15)
    for sweep in BEAT_SCHEDULE:
        world.run_task(sweep)
    assert world.lab.unanswered == 3

    world.lab.unreachable = False
    world.advance(seconds=15)
    assert {state(session) for session in sessions} == {"running"}


def test_one_dropped_connection_delays_no_start(world, alice, monkeypatch):
    session, inspect = world.create(alice, count=1), world.lab.inspect
    world.outage(seconds=1)

    def fail_once(_ref):
        monkeypatch.setattr(world.lab, "inspect", inspect)
        raise NoAnswer("The API server closed the connection.")

    monkeypatch.setattr(world.lab, "inspect", fail_once)
    world.settle()

    assert (state(session), fresh(world.cluster).last_error) == ("running", "")


def test_a_pause_during_silence_stops_the_bill_when_it_was_asked_for(world, alice):
    session = world.start(alice, count=1)
    world.lab.unreachable = True
    world.advance(minutes=30)
    world.ask("pause", session)
    world.advance(hours=2, step=timedelta(hours=1))
    world.lab.unreachable = False
    world.advance(seconds=15)
    assert (state(session), wallet(alice).balance_micros) == ("paused", micros(98))


@pytest.fixture
def lost(world, alice):
    """A session with both of node1's cards, which ran for 30 minutes before the node died."""
    world.limit(max_concurrent_sessions=1)
    session = world.start(alice, count=2)
    world.set_nodes(node("node1", cards=2), node("node2", cards=2))
    world.advance(minutes=27, seconds=59, step=timedelta(minutes=30))
    world.advance(minutes=2, step=timedelta(seconds=30))  # To gShare, the long step was an outage.
    world.lab.unplug("node1")
    world.advance(seconds=90, step=timedelta(seconds=15))
    assert state(session) == "running"
    world.advance(seconds=15)
    return fresh(session)


def test_a_lost_run_ends_its_bill_hold_and_quota_but_keeps_its_cards(world, alice, lost):
    assert (lost.state, lost.reason) == ("paused", "Its node, node1, stopped answering.")
    assert (wallet(alice).balance_micros, wallet(alice).held_micros) == (micros(96), 0)
    assert {device.reserved_slots for device in lost.runs.get().devices.all()} == {1}
    world.start(alice, count=2)


@pytest.mark.parametrize("how", ["the node returns", "an admin attests"])
def test_a_lost_runs_workspace_is_locked_until_the_pod_is_known_to_be_gone(world, alice, lost, how):
    world.ask("resume", lost)
    world.advance(minutes=30, step=timedelta(minutes=15))
    assert "confirmed gone" in fresh(lost).reason

    if how == "the node returns":
        world.lab.plug_in("node1")
    else:
        lifecycle.attest_node_is_off(lost.runs.get(), actor=world.admin)
    world.advance(seconds=30, step=timedelta(seconds=15))

    assert (state(lost), len(world.lab.pods)) == ("running", 1)
    assert wallet(alice).balance_micros == micros(96)


def test_a_lost_runs_files_are_not_deleted_under_it(world, lost):
    assert world.ask("terminate", lost).state == "terminated"
    world.outage(days=30)
    world.run_task("tidy")
    assert lost.pk in world.lab.workspaces


@pytest.mark.parametrize(("verb", "outcome"), [("pause", "paused"), ("restart", "paused"), ("terminate", "terminated")])
def test_a_stop_does_not_hang_on_a_dead_node(world, alice, verb, outcome):
    session = world.start(alice, count=1)
    world.lab.unplug("node1")
    world.ask(verb, session)
    world.advance(minutes=2, step=timedelta(seconds=15))
    assert (state(session), wallet(alice).available_micros) == (outcome, micros(100))


def test_one_run_that_cannot_be_billed_does_not_stall_the_others(world, alice, monkeypatch, caplog):
    sessions = [world.start(alice, share=0.25) for _ in range(3)]
    post_due = metering.post_due
    monkeypatch.setattr(metering, "post_due", lambda run: 1 / 0 if run.session == sessions[1] else post_due(run))
    world.outage(hours=1)
    cluster_reports.poll(world.cluster.pk)
    billing.tick_all()
    assert [session.runs.get().charged_micros for session in sessions] == [micros(1), 0, micros(1)]
    assert "ZeroDivisionError" in caplog.text
