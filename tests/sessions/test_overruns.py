"""Limits hold while gShare is down, and nobody pays for time past one."""

from datetime import timedelta

import pytest

from apps.clusters.services import maintenance
from apps.fleet.models import Node
from apps.reports.services import budgets
from apps.sessions.models import Job, Run
from apps.sessions.services import billing
from tests.support.world import START, fresh, micros, state, wallet

MINUTE = timedelta(minutes=1)
A_MINUTES_COST = micros(4) / 60


def paid_minutes(person):
    return round((micros(100) - wallet(person).balance_micros) / A_MINUTES_COST, 2)


def submit(world, person):
    order = {"command": ["train"], "gpu": {"offering": world.a100.pk, "count": 1}}
    job = Job.objects.get(pk=world.api(person).post("/api/v1/jobs", order).data["id"])
    world.settle()
    return job


def test_a_job_stops_itself_at_its_maximum_runtime_and_pays_for_exactly_that(world, alice):
    world.limit(max_runtime_seconds=180)
    job = submit(world, alice)

    world.outage(minutes=11)
    world.advance(seconds=15)

    assert (fresh(job).state, fresh(job).end_reason) == ("interrupted", "It reached its maximum runtime.")
    assert (job.runs.get().died_at, paid_minutes(alice)) == (START + timedelta(seconds=210), 3)
    world.assert_sound()


def test_a_job_that_overran_and_finished_pays_only_up_to_its_maximum(world, alice):
    world.limit(max_runtime_seconds=180)
    world.lab.keeps_time_limits = False
    job = submit(world, alice)

    world.outage(seconds=766)
    world.lab.finish(job.session)
    world.advance(seconds=15)

    assert (fresh(job).state, paid_minutes(alice)) == ("succeeded", 3)
    world.assert_sound()


def set_limit(world, session, kind, minutes):
    at = START + minutes * MINUTE
    if kind == "maximum runtime":
        world.limit(max_runtime_seconds=minutes * 60)
    elif kind == "budget":
        budgets.set_budget(world.group, amount_micros=round(minutes * A_MINUTES_COST), mode="block", actor=world.admin)
    elif kind == "membership":
        session.owner.memberships.update(expires_at=at)
    elif kind == "drain":
        maintenance.drain(Node.objects.get(), at=at, actor=world.admin)
    else:
        billing.pause_with_notice(session, actor=world.admin)


@pytest.mark.parametrize(
    ("kind", "minutes"), [("maximum runtime", 90), ("budget", 90), ("membership", 90), ("drain", 90), ("notice", 10)]
)
def test_nobody_pays_for_an_outage_past_any_limit(world, alice, kind, minutes):
    world.lab.keeps_time_limits = False
    session = world.start(alice, count=1)
    set_limit(world, session, kind, minutes)
    world.advance(seconds=15)

    world.outage(hours=5)
    world.run_task("watch_credits")
    world.advance(minutes=2, step=timedelta(seconds=30))

    assert (Run.objects.get().phase, paid_minutes(alice)) == ("ended", minutes)
    world.assert_sound()


def test_an_overrun_stays_free_when_the_limit_is_then_lifted(world, alice):
    session = world.start(alice, count=1)
    set_limit(world, session, "budget", 90)
    world.advance(seconds=15)
    world.outage(hours=5)

    set_limit(world, session, "budget", 9000)
    world.run_task("bill")  # Before any sign of life.
    world.advance(seconds=15)
    world.advance(minutes=20)
    world.ask("pause", session)

    assert paid_minutes(alice) == 110
    world.assert_sound()


def test_a_lowered_limit_refunds_nothing_that_ran_before_it(world, alice):
    session = world.start(alice, count=1)
    world.advance(hours=2, step=timedelta(hours=1))
    world.limit(max_runtime_seconds=600)
    world.run_task("bill")
    world.advance(minutes=1)
    assert (state(session), paid_minutes(alice)) == ("paused", 120)


def test_a_workload_is_told_when_its_maximum_runtime_changes(world, alice):
    world.limit(max_runtime_seconds=3600)
    session = world.start(alice)
    world.advance(minutes=20)
    world.ask("restart", session)
    told = [world.lab.pod_of(session).spec.time_limit_seconds]

    for seconds in (7200, None, 1800):
        world.limit(max_runtime_seconds=seconds)
        world.advance(seconds=15)
        told.append(world.lab.pod_of(session).spec.time_limit_seconds)

    assert told == [2400 + 30, 6000 + 30, None, 600 + 30]


def test_a_session_that_stopped_itself_can_be_resumed_for_another_stretch(world, alice):
    world.limit(max_runtime_seconds=1800)
    session = world.start(alice)
    world.outage(hours=1)
    world.advance(seconds=15)
    assert (state(session), fresh(session).reason) == ("paused", "It reached its maximum runtime.")

    world.ask("resume", session)
    world.advance(minutes=29)
    assert state(session) == "running"
