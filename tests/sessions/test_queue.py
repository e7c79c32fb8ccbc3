from datetime import timedelta

import pytest
from django.core.cache import cache
from django.db import connection
from django.test import TestCase
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.accounts.models import Role
from apps.audit.models import AuditEntry
from apps.catalog.models import Offering, Policy
from apps.clusters.services import cluster_reports
from apps.core.tasks import nudge
from apps.credits import services as credits
from apps.credits.models import Hold
from apps.fleet.models import Node
from apps.scheduling.demand import Demand
from apps.sessions import waiting
from apps.sessions.capacity import Fleet
from apps.sessions.models import Reservation, Run, Session
from apps.sessions.services import lifecycle, queue, starts
from tests.support.fake_cluster import A100, node
from tests.support.world import fresh, micros, state, wallet

pytestmark = pytest.mark.quick

H100 = "NVIDIA H100"


@pytest.fixture
def bob(world):
    return world.person("bob", balance=10_000)


@pytest.fixture
def blocker(world):
    """Has both of the lab's cards, and belongs to a group of its own."""
    return world.start(world.person("carol", balance=10_000, role=None), count=2)


@pytest.fixture
def h100(world):
    """One card on a second node, at 8 credits an hour."""
    world.set_nodes(node("node1", cards=2), node("node2", cards=1, model=H100))
    Offering.objects.filter(gpu_model=H100).update(hourly_rate_micros=micros(8))
    return Offering.objects.get(gpu_model=H100)


def queue_up(world, *people, **size):
    sessions = []
    for person in people:
        world.clock.shift(1)
        sessions.append(world.create(person, **size))
    return sessions


def standing(world, session, viewer=None):
    return world.api(viewer or session.owner).get(f"/api/v1/sessions/{session.pk}/queue").json()


def test_freed_capacity_starts_the_next_session_without_a_tick_and_its_owner_is_told(world, alice, blocker):
    session = world.create(alice, count=2)
    with TestCase.captureOnCommitCallbacks(execute=True):
        lifecycle.pause(blocker, actor=blocker.owner)
    world.deliver()
    world.run_task("reconcile_run", blocker.runs.get().pk)
    assert state(session) == "starting"
    assert alice.notifications.get().title == "“work” is starting"


def test_one_pass_starts_all_that_fit_each_with_its_hold_and_audit_entry(world, alice, bob, blocker):
    sessions = queue_up(world, *[alice, bob] * 5, share=0.25)
    world.lab.nodes["node2"] = node("node2", cards=2)
    cluster_reports.poll(world.cluster.pk)
    queue.place_queued()
    assert [state(session) for session in sessions] == ["starting"] * 8 + ["queued"] * 2
    assert (Hold.objects.count(), wallet(alice).held_micros) == (9, micros(1))
    assert AuditEntry.objects.filter(action="session.starting", target_id__in=[s.pk for s in sessions]).count() == 8
    world.assert_sound()


def test_a_newcomer_does_not_jump_an_equal_request_even_before_the_pass_has_run(world, alice, bob, blocker):
    (first,) = queue_up(world, alice, count=1)
    world.lab.nodes["node2"] = node("node2", cards=1)
    world.clock.shift(1)
    cluster_reports.poll(world.cluster.pk)
    (second,) = queue_up(world, bob, count=1)
    assert (state(first), second.state) == ("starting", "queued")
    assert second.reason == f"Waiting for 1 × {A100} to come free."


def test_a_wait_for_one_model_blocks_neither_another_model_nor_cpu_work(world, alice, bob, h100, blocker):
    world.create(alice, count=2)
    world.advance(hours=1)
    assert Reservation.objects.current().get().node.name == "node1"
    assert world.create(bob, count=1, offering=h100).state == world.create(bob).state == "starting"
    assert not bob.notifications.exists()


@pytest.mark.parametrize(("days_ago", "winner"), [(6, "alice"), (8, "bob")])
def test_the_last_weeks_gpu_hours_decide_between_equal_requests(world, alice, bob, days_ago, winner):
    earlier = world.start(bob, count=2)
    world.advance(hours=3, step=timedelta(hours=1))
    world.ask("terminate", earlier)
    world.advance(days=days_ago, step=timedelta(days=9))
    blocker = world.start(world.person("carol"), count=2)
    queue_up(world, bob, alice, count=2)
    world.ask("terminate", blocker)
    assert Session.objects.get(state="running").owner.email == f"{winner}@example.org"


def test_usage_is_cards_times_hours_within_the_window_plus_an_hour_for_what_runs(world, bob, monkeypatch):
    monkeypatch.setattr(waiting, "FAIR_SHARE_WINDOW", timedelta(hours=3))
    ended, _running, _no_gpu = world.start(bob, count=1), world.start(bob, share=0.5), world.start(bob)
    world.advance(hours=2, step=timedelta(hours=1))
    world.ask("pause", ended)
    world.advance(hours=2, step=timedelta(hours=1))
    assert waiting.recent_usage() == {(bob.pk, world.group.pk): 1 + 0.5 * (3 + 1)}


def test_a_policys_priority_goes_first(world, alice, bob, blocker):
    Policy.objects.create(scope="user", user=bob, priority=1)
    early, late = queue_up(world, alice, bob, count=2)
    world.ask("terminate", blocker)
    assert (state(early), state(late)) == ("queued", "running")


@pytest.mark.postgres
def test_a_whole_node_request_starts_by_its_estimate_although_quarters_keep_arriving(world, alice, bob):
    world.limit(max_runtime_seconds=3600)
    Policy.objects.create(scope="user", user=bob, priority=1)
    for _ in range(3):
        world.start(bob, share=0.25)
        world.advance(minutes=10)
    large = world.create(alice, count=2)
    promised = None
    while state(large) == "queued":
        assert timezone.now() - large.created_at <= timedelta(minutes=30 + 60 + 5)
        latest = world.create(bob, share=0.25)
        world.advance(minutes=5)
        if not promised and state(large) == "queued" and (seen := standing(world, large))["reserved_node"]:
            promised = seen["starts_by"]
            assert seen["reason"].startswith("Room on node1 is reserved for it.")
    assert state(latest) == "queued"
    assert large.runs.get().created_at.strftime("%FT%T") <= promised
    world.assert_sound()


def test_a_reservation_ends_when_its_session_leaves_the_queue(world, alice, bob):
    world.start(bob, share=0.25)
    large = world.create(alice, count=2)
    world.advance(minutes=30)
    small = world.create(bob, share=0.25)
    assert small.reason == "Waiting for room. What is free is reserved for a request that has waited longer."
    assert world.api(bob).get("/api/v1/capacity").json()["results"][0]["largest_share_free"] == "0.000"

    lifecycle.pause(large, actor=alice)
    lifecycle.resume(large, actor=alice)
    world.settle()
    assert (state(small), state(large), Reservation.objects.count()) == ("running", "queued", 0)


def test_a_restart_keeps_its_card_although_that_is_reserved(world, alice, blocker):
    world.create(alice, count=2)
    world.advance(minutes=30)
    assert world.ask("restart", blocker).state == "running"


def test_a_waiting_person_sees_their_position_and_what_would_start_now(world, alice, bob, h100):
    world.start(bob, count=1)
    world.start(bob, share=0.5)
    _first, mine, _last = queue_up(world, world.person("dave"), alice, bob, count=1)
    world.settle()

    seen = standing(world, mine)

    assert (seen["position"], seen["waiting"], seen["starts_by"], seen["reserved_node"]) == (2, 3, None, None)
    assert seen["reason"] == f"Waiting for 1 × {A100} to come free."
    assert [(other["summary"], other["hourly_rate"]) for other in seen["alternatives"]] == [
        (f"50% of one {A100}, 1 CPU, 2 GiB", "2.000000"),
        (f"1 × {H100}, 1 CPU, 2 GiB", "8.000000"),
        ("No GPU, 1 CPU, 2 GiB", "0.000000"),
    ]
    cache.clear()
    assert standing(world, mine, world.person("lead", role=Role.GROUP_ADMIN)) == seen | {"alternatives": []}
    taken = world.api(alice).post(f"/api/v1/sessions/{mine.pk}/resume", seen["alternatives"][1]["size"]).json()
    assert (taken["state"], taken["gpu"]["gpu_model"]) == ("starting", H100)
    assert standing(world, mine)["error"]["code"] == "wrong_state"


def test_an_alternative_that_its_owner_cannot_afford_is_not_shown(world, h100, blocker):
    session = world.create(world.person("dave", balance=1), count=1)
    assert [other["hourly_rate"] for other in standing(world, session)["alternatives"]] == ["4.000000", "0.000000"]


def test_only_the_first_in_line_gets_an_estimate_and_only_with_a_maximum_runtime(world, alice, bob, blocker):
    first, second = queue_up(world, alice, bob, count=2)
    assert standing(world, first)["starts_by"] is None
    world.limit(max_runtime_seconds=7200)
    assert standing(world, first)["starts_by"] == "2030-03-10T11:00:30Z"
    assert standing(world, second)["starts_by"] is None


def test_a_session_waiting_for_quota_has_no_position_and_takes_nobodys(world, alice, bob, blocker):
    world.limit(max_concurrent_sessions=1)
    over_quota, behind = queue_up(world, alice, bob, count=1)
    world.start(alice)
    world.advance(hours=1)
    assert (standing(world, over_quota)["position"], standing(world, behind)["position"]) == (None, 1)
    assert Reservation.objects.get().session == behind


def test_a_request_for_several_models_takes_one_that_is_free_and_pays_its_rate(world, alice, h100):
    api, body = world.api(alice), {"name": "either", "gpu": {"offerings": [H100, world.a100.pk], "count": 1}}
    assert api.post("/api/v1/sessions/quote", body).json()["hourly_rate"] == "8.000000"
    answers = [api.post("/api/v1/sessions", body).json() for _ in range(4)]
    started = sorted((each["gpu"]["gpu_model"], each["hourly_rate"]) for each in answers[:3])
    assert started == [(A100, "4.000000"), (A100, "4.000000"), (H100, "8.000000")]
    assert answers[3]["reason"] == f"Waiting for 1 × {A100} or {H100} to come free."
    assert answers[3]["offerings"] == [world.a100.pk, h100.pk]

    world.ask("terminate", Run.objects.get(offering=h100).session)
    assert Run.objects.get(session=answers[3]["id"]).offering == h100
    world.assert_sound()


def test_a_model_that_is_withdrawn_is_passed_over(world, alice, h100):
    session = world.ask("pause", world.start(alice, count=1, others=[h100]))
    Offering.objects.filter(gpu_model=A100).update(enabled=False)
    assert world.ask("resume", session).live_run.offering == h100


def test_what_placement_has_learned_is_kept_in_the_database(world, alice):
    expected = Demand()
    for size in ({"share": 0.25}, {"count": 2}, {"share": 0.25}):
        expected.learn(Fleet.load().request_of(world.create(alice, **size)))
    cache.clear()
    assert Fleet.load().demand.to_json() == expected.to_json() != Demand().to_json()


def test_one_session_that_cannot_be_started_gives_its_place_to_the_next(world, alice, blocker, monkeypatch):
    sessions, build = queue_up(world, *[alice] * 5, share=0.5), starts._run
    monkeypatch.setattr(
        starts, "_run", lambda session, *rest: build(session, *rest) if session != sessions[1] else 1 / 0
    )
    world.ask("terminate", blocker)
    assert [state(session) for session in sessions] == ["running", "failed", "running", "running", "running"]
    world.assert_sound()


def test_a_pod_that_is_stuck_stopping_promises_nothing(world, alice, blocker):
    world.lab.slow_to_stop = True
    world.ask("pause", blocker)
    session = world.create(alice, count=2)
    assert standing(world, session)["starts_by"] == "2030-03-10T09:00:30Z"
    world.advance(minutes=10)
    assert standing(world, session)["starts_by"] is None


def test_a_holder_is_offered_its_own_reserved_card_only_while_nobody_else_waits_for_it(world, alice, bob):
    world.start(bob, count=1)
    large = world.create(alice, count=2)
    world.advance(minutes=30)
    assert standing(world, large)["alternatives"][0]["summary"].startswith(f"1 × {A100}")
    world.create(bob, count=1)
    world.settle()
    assert standing(world, large)["alternatives"][0]["summary"].startswith("No GPU")


def test_only_the_owner_is_told_that_credit_is_in_the_way(world, alice, blocker):
    session = world.create(alice, count=1)
    credits.deduct([wallet(alice)], micros("99.5"), actor=None)
    seen = standing(world, session)
    assert (seen["position"], "only 0.50 are available" in seen["obstacle"]) == (None, True)
    assert standing(world, session, world.person("lead", role=Role.GROUP_ADMIN))["obstacle"] == ""


def test_there_is_no_position_while_no_node_is_open(world, alice, blocker):
    session = world.create(alice, count=1)
    Node.objects.update(cordoned=True)
    assert standing(world, session)["position"] is None


def test_a_long_wait_after_an_unschedulable_start_is_announced_when_it_ends(world, alice):
    world.lab.unschedulable_nodes.add("node1")
    session = world.create(alice, count=2)
    world.advance(minutes=3, step=timedelta(minutes=1))
    world.lab.unschedulable_nodes.clear()
    blocker = world.start(world.person("carol"), count=2)
    world.advance(hours=1, step=timedelta(hours=1))
    world.ask("terminate", blocker)
    assert (state(session), alice.notifications.get().title) == ("running", "“work” is starting")


def test_a_session_paused_in_the_middle_of_a_pass_is_not_started(world, alice, blocker, monkeypatch):
    session, lock = world.create(alice, count=1), queue._lock_if_queued

    def pause_first(sessions):
        if session in sessions:
            lifecycle.pause(session, actor=alice)
        return lock(sessions)

    world.settle()
    monkeypatch.setattr(queue, "_lock_if_queued", pause_first)
    world.ask("terminate", blocker)
    assert (state(session), fresh(session).runs.count()) == ("paused", 0)


def test_a_pass_that_can_start_nothing_costs_the_same_however_many_wait(world, h100, blocker):
    def queries_with(people):
        for number in range(people):
            person = world.person(f"p{people}.{number}", group=world.new_group(f"g{people}.{number}"))
            world.create(person, count=2, others=[h100])
        world.advance(minutes=30)
        Session.objects.filter(state="queued").update(reason="Out of date.")
        with CaptureQueriesContext(connection) as queries:
            world.run_task("place_queued")
        return len(queries)

    assert queries_with(2) == queries_with(12) <= 36 + 1  # Every task asks whether a restore is waiting.


def test_nudges_for_a_pass_that_has_yet_to_begin_are_sent_once(world):
    for _round in range(2):
        with TestCase.captureOnCommitCallbacks(execute=True):
            for _ in range(5):
                nudge("place_queued")
        assert len(world.messages) == 1
        world.deliver()


def test_the_admins_are_told_of_a_reservation_that_has_kept_cards_closed_for_hours(world, alice, bob):
    world.start(bob, share=0.25)
    world.create(alice, count=2)
    world.advance(hours=3, step=timedelta(minutes=30))
    assert not world.admin.notifications.exists()
    world.advance(hours=4, step=timedelta(minutes=30))
    assert world.admin.notifications.get().title == "A reservation keeps room on node1 closed"
