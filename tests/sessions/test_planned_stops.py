from datetime import timedelta

import pytest
from django.core import mail

from apps.sessions.services import billing
from tests.support.fake_cluster import node
from tests.support.world import START, fresh, state

MINUTE = timedelta(minutes=1)


def planned_stop(session):
    return session.runs.first().planned_stop_at


def test_running_out_of_credit_is_announced_once_with_its_time(world):
    carol = world.person("carol", balance=4)
    session = world.start(carol, count=1)
    world.advance(minutes=45)
    assert not carol.notifications.exists()

    world.advance(minutes=10, step=MINUTE)

    notice = carol.notifications.get()
    assert planned_stop(session) == START + timedelta(hours=1)
    assert notice.body == fresh(session).reason
    assert notice.body == (
        "It will pause at 10 Mar 2030, 10:00:00 UTC, when your credit runs out. What is in memory will be lost; "
        "your files are kept. Its processes get SIGTERM and 30 seconds to save."
    )
    assert [(message.to, notice.body in message.body) for message in mail.outbox] == [([carol.email], True)]


def test_more_credit_calls_the_stop_off(world):
    carol = world.person("carol", balance=4)
    session = world.start(carol, count=1)
    world.advance(minutes=55)
    world.grant(carol, 10)
    world.advance(minutes=30)
    assert (state(session), planned_stop(session)) == ("running", None)
    assert carol.notifications.first().title == "“work” will keep running"


def test_credit_that_arrives_between_ticks_still_saves_the_session(world):
    carol = world.person("carol", balance=4)
    session = world.start(carol, count=1)
    world.advance(minutes=59)
    world.grant(carol, 10)
    world.outage(minutes=1)
    world.settle()
    assert state(session) == "running"


def test_a_stop_happens_on_time_without_a_billing_tick(world):
    session = world.start(world.person("carol", balance=4), count=1)
    world.advance(minutes=59)
    world.outage(minutes=1)
    world.settle()
    assert state(session) == "paused"


def test_maximum_runtime_counts_running_time_only(world, alice):
    world.limit(max_runtime_seconds=3600)
    session = world.start(alice)
    world.advance(minutes=20)
    world.ask("pause", session)
    world.advance(days=7, step=timedelta(days=7))
    world.ask("resume", session)
    world.advance(minutes=10)
    world.ask("restart", session)

    world.advance(minutes=29)
    assert state(session) == "running"
    assert "maximum runtime" in alice.notifications.get().body
    world.advance(minutes=1)
    assert (state(session), fresh(session).reason) == ("paused", "It reached its maximum runtime.")


def test_a_session_that_reached_its_maximum_can_be_resumed_for_another_stretch(world, alice):
    world.limit(max_runtime_seconds=1800)
    session = world.start(alice)
    world.advance(minutes=30)
    world.ask("resume", session)
    world.advance(minutes=29)
    assert state(session) == "running"


def test_a_stop_that_is_already_overdue_still_gives_a_minute_to_save(world, alice):
    session = world.start(alice)
    world.advance(hours=2)
    world.limit(max_runtime_seconds=3600)

    world.advance(seconds=60, step=timedelta(seconds=15))
    assert (state(session), alice.notifications.count()) == ("running", 1)
    world.advance(seconds=15)
    assert state(session) == "paused"


def test_an_admin_can_give_notice(world, alice):
    session = world.start(alice, count=1)
    billing.pause_with_notice(session, actor=world.admin)
    assert alice.notifications.get().title == "“work” will pause at 10 Mar 2030, 09:10:00 UTC"
    world.advance(minutes=9)
    assert state(session) == "running"
    world.advance(minutes=1)
    assert state(session) == "paused"


@pytest.mark.parametrize("lost", ["membership", "the local runtime"])
def test_losing_access_closes_a_session_at_once_and_pauses_it_after_a_minute(world, alice, settings, lost):
    settings.LOCAL_RUNTIME = "everyone-unsandboxed"
    here, _ = world.add_cluster("here", node("localhost"), kind="local")
    session = world.start(alice, cluster=here)
    if lost == "membership":
        alice.memberships.update(role="guest")
    else:
        settings.LOCAL_RUNTIME = "admins"

    assert world.api(alice).post(f"/api/v1/sessions/{session.pk}/connect").status_code == 403
    world.advance(seconds=75, step=timedelta(seconds=15))
    assert (state(session), fresh(session).reason) == ("paused", "Its owner may no longer use its group or cluster.")
