"""`GET /sessions/{id}?wait=SECONDS`."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection

from apps.sessions import long_poll
from apps.sessions.models import Session
from tests.support.waiting import wait_for


class Time:
    """Whenever a request sleeps, the next of `events` happens."""

    def __init__(self):
        self.now, self.events = 1000, []

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds + 1e-6
        if self.events:
            self.events.pop(0)()


@pytest.fixture
def time(monkeypatch):
    monkeypatch.setattr(long_poll, "time", fake := Time())
    monkeypatch.setattr(long_poll.waiters, "_looked_at", 0)
    yield fake
    assert long_poll.waiters._waited_for == []


def ask(world, user, session, wait=10):
    return world.api(user).get(f"/api/v1/sessions/{session.pk}", {"wait": wait})


def test_the_answer_comes_as_soon_as_the_session_runs(world, alice, time):
    session = world.create(alice)
    time.events = [lambda: None, world.settle]

    assert ask(world, alice, session).json()["state"] == "running"
    assert time.now == pytest.approx(1000.1)


def test_an_earlier_wait_does_not_answer_a_later_one(world, alice, time):
    session = world.create(alice)
    time.events = [world.settle]
    ask(world, alice, session)
    world.api(alice).post(f"/api/v1/sessions/{session.pk}/pause")
    time.events = [lambda: None, world.settle]

    assert ask(world, alice, session).json()["state"] == "paused"


def test_when_the_time_is_up_the_session_is_shown_as_it_is(world, alice, time):
    assert ask(world, alice, world.create(alice), wait=2).json()["state"] == "starting"
    assert time.now == pytest.approx(1002, abs=0.06)


def test_nobody_waits_for_a_settled_or_hidden_session_or_past_the_limits(world, alice, time, monkeypatch):
    running, starting = world.start(alice), world.create(alice)

    assert ask(world, alice, running).json()["state"] == "running"
    assert ask(world, world.person("bob"), starting).status_code == 404
    for wrong in (long_poll.MAX_WAIT_SECONDS + 1, -1, "soon"):
        assert "wait" in ask(world, alice, starting, wait=wrong).json()["error"]["details"]
    monkeypatch.setattr(long_poll, "MAX_WAITERS", 0)
    assert ask(world, alice, starting).json()["state"] == "starting"
    assert time.now == 1000


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_more_can_wait_than_the_database_has_connections(world, alice):
    session, ours, crowd = world.create(alice), long_poll.Waiters(), connection.pool.max_size + 10
    together = Barrier(crowd)

    def wait(_):
        together.wait()
        try:
            ours.wait(Session.objects.get(pk=session.pk), 60)
            return Session.objects.get(pk=session.pk).state
        finally:
            connection.close()

    with ThreadPoolExecutor(crowd) as pool:
        states = pool.map(wait, range(crowd))
        wait_for(lambda: len(ours._waited_for) == crowd, timeout=15, what="all of them to wait")
        world.settle()
        assert set(states) == {"running"}
