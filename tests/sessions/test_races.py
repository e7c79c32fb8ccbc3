"""Real threads, each with a database connection of its own."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pytest
from django.db import IntegrityError, transaction

from apps.clusters.services import cluster_reports
from apps.credits.models import SYSTEM_WALLET_ID, Transfer, Wallet
from apps.fleet.models import Device
from apps.fleet.services import inventory
from apps.sessions.models import Run, Session
from apps.sessions.services import billing, lifecycle, queue
from apps.sessions.services.reconcile import reconcile
from tests.support.fake_cluster import node
from tests.support.races import at_once
from tests.support.world import fresh, micros, state, wallet

pytestmark = pytest.mark.django_db(transaction=True)

RACERS = 50


def twice_at_once(*actions):
    return at_once(*actions, *actions)


def while_locking(rows, action):
    """Fail if `action` waits for these rows."""
    with ThreadPoolExecutor(1) as pool, transaction.atomic():  # The lock goes first, so that the thread can end.
        list(rows.locked())
        pool.submit(at_once, action).result(timeout=30)


def race_for(world, people, share=0.25):
    """Send a request each, with queue passes beside them, and count the answers."""
    body = {"name": "race", "gpu": {"offering": world.a100.pk, "share": share}}
    requests = [partial(world.api(person).post, "/api/v1/sessions", body) for person in people]
    responses = at_once(*requests, queue.place_queued, queue.place_queued)[:-2]
    twice_at_once(queue.place_queued)
    return Counter(answer.get("state") or answer["error"]["code"] for answer in (r.json() for r in responses))


def starting():
    return Session.objects.filter(state="starting").count()


@pytest.mark.postgres
def test_of_fifty_requests_for_the_last_slice_one_starts(world, alice):
    world.start(alice, count=1)
    world.start(alice, share=0.75)
    answers = race_for(world, [world.person(f"racer{number}") for number in range(RACERS)])
    assert (answers, starting()) == ({"starting": 1, "queued": 49}, 1)


@pytest.mark.postgres
def test_of_fifty_requests_for_the_last_credits_one_starts(world):
    answers = race_for(world, [world.person("carol", balance="0.49")] * RACERS)
    assert (answers, starting()) == ({"starting": 1, "insufficient_credit": 49}, 1)


@pytest.mark.postgres
def test_of_fifty_requests_for_the_last_quota_slot_one_starts(world, alice):
    world.limit(max_concurrent_sessions=2)
    world.start(alice)
    answers = race_for(world, [alice] * RACERS)
    assert (answers, starting()) == ({"starting": 1, "quota_exceeded": 49}, 1)


@pytest.fixture
def no_fleet_lock(monkeypatch):
    """Two requests both finish admission before either writes, as the lock would never allow."""
    both_admitted, join = Barrier(2), queue.join
    monkeypatch.setattr(inventory, "lock_fleet", lambda: None)
    monkeypatch.setattr(queue, "join", lambda *args: (both_admitted.wait(timeout=60), join(*args)))


def two_requests(world, user, **size):
    body = {"name": "race", "gpu": {"offering": world.a100.pk, **size}}
    return sorted(r.status_code for r in twice_at_once(partial(world.api(user).post, "/api/v1/sessions", body)))


@pytest.mark.postgres
def test_without_the_fleet_lock_quota_would_be_exceeded(world, alice, no_fleet_lock):
    world.limit(max_concurrent_sessions=1)
    assert (two_requests(world, alice, share=0.25), starting()) == ([201, 201], 2)


@pytest.mark.postgres
def test_even_without_the_fleet_lock_a_card_cannot_be_overbooked(world, alice, no_fleet_lock):
    assert (two_requests(world, alice, count=2), starting()) == ([201, 409], 1)


@pytest.mark.postgres
def test_even_without_the_fleet_lock_credit_cannot_be_held_twice(world, no_fleet_lock):
    assert (two_requests(world, world.person("carol", balance="0.25"), share=0.25), starting()) == ([201, 402], 1)


def test_the_database_refuses_an_overbooked_card(world):
    with pytest.raises(IntegrityError):
        Device.objects.update(reserved_cores_milli=1001)


@pytest.mark.postgres
def test_a_charge_does_not_wait_for_the_systems_wallet(world, alice):
    world.start(alice, count=1)
    world.outage(hours=1)
    cluster_reports.poll(world.cluster.pk)
    while_locking(Wallet.objects.filter(pk=SYSTEM_WALLET_ID), billing.tick_all)
    assert wallet(alice).balance_micros == micros(96)


@pytest.mark.parametrize("stop", [lifecycle.pause, lifecycle.terminate, lifecycle.restart])
def test_every_tick_status_and_stop_delivered_twice_at_once_changes_no_total(world, alice, stop):
    sessions = [world.create(alice, share=0.25) for _ in range(4)]
    report = partial(cluster_reports.poll, world.cluster.pk)

    def reconcile_all():
        for _ in range(3):
            twice_at_once(*(partial(reconcile, run.pk) for run in Run.objects.live()), billing.tick_all, report)

    reconcile_all()
    for _ in range(3):
        world.outage(minutes=30)
        twice_at_once(report, billing.tick_all)
        twice_at_once(report, billing.tick_all)
    twice_at_once(*(partial(stop, session, actor=alice) for session in sessions), billing.tick_all, report)
    reconcile_all()

    runs_each = 2 if stop is lifecycle.restart else 1
    assert wallet(alice).balance_micros == micros(100 - 6)
    assert Transfer.objects.filter(kind="charge").count() == 4 * 2
    assert Run.objects.count() == len(world.lab.created) == 4 * runs_each
    assert Run.objects.filter(phase="ended").count() == 4


def test_a_simultaneous_repeat_of_an_idempotency_key_creates_one_session(world, alice):
    send = partial(world.api(alice).post, "/api/v1/sessions", {"name": "once"}, headers={"Idempotency-Key": "k"})
    answers = {(response.status_code, response.json()["id"]) for response in at_once(*[send] * 8)}
    assert answers == {(201, Session.objects.get().pk)}


@pytest.mark.postgres
def test_a_busy_installation_does_not_deadlock(world, caplog):
    world.set_nodes(node("node1", cards=2), node("node2", cards=1))
    people = [world.person(f"person{number}") for number in range(4)]
    sessions = [world.create(person, share=0.5) for person in people for _ in range(3)]
    background = [billing.tick_all, queue.place_queued, partial(cluster_reports.poll, world.cluster.pk)]
    for round_number in range(12):
        world.outage(minutes=25)
        stops = [partial(lifecycle.pause, s, actor=s.owner) for s in sessions[round_number % 3 :: 3]]
        paused = [s for s in sessions[(round_number + 1) % 3 :: 3] if state(s) == "paused"]
        resumes = [partial(lifecycle.resume, s, actor=s.owner) for s in paused]
        grants = [partial(world.grant, person, 1) for person in people]
        lookups = [partial(reconcile, run.pk) for run in Run.objects.live()]
        twice_at_once(*background, *stops, *resumes, *grants, *lookups)
        world.settle()
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []
    assert Transfer.objects.filter(kind="charge").exists()


@pytest.mark.postgres
def test_a_report_does_not_wait_for_a_locked_run(world, alice):
    locked, free = (world.start(alice).runs.get() for _ in range(2))
    world.outage(seconds=15)
    while_locking(Run.objects.filter(pk=locked.pk), partial(cluster_reports.poll, world.cluster.pk))
    assert [fresh(run).billable_time.seconds for run in (locked, free)] == [0, 15]
