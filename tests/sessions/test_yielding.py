"""Lending parked cards, and giving way: by being parked where that works, and else by being stopped."""

from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from apps.catalog.models import Preset
from apps.core.wording import format_moment
from apps.runtimes.parking.protocol import Stage
from apps.sessions.capacity import Fleet
from apps.sessions.comeback import comeback_of
from apps.sessions.invariants import all_breaches
from apps.sessions.models import Job, Run, Session
from apps.sessions.services import jobs, timeline, yielding
from apps.sessions.states import StopCause
from apps.sessions.waiting import recent_usage
from tests.support.fake_cluster import node
from tests.support.world import fresh, micros, state

pytestmark = pytest.mark.embedded


@pytest.fixture(autouse=True)
def one_card(world):
    world.set_nodes(node("node1", cards=1))
    world.park_here()


@pytest.fixture
def bob(world):
    return world.person("bob")


@pytest.fixture
def kernel(world, alice):
    return world.park(world.start(alice, count=1))


def submit(world, user, spot=True, **size):
    job = jobs.submit_in_new_workspace(Job(command=["train"]), world.draft(user, spot=spot, **(size or {"count": 1})))
    world.settle()
    return fresh(job)


def comeback(world, session):
    shown = world.signed_in(session.owner).get(session.get_absolute_url())
    found = comeback_of(session.runs.get(), Fleet.load())
    assert found.reason in shown.text
    return found.reason, found.cards_by and f"{found.cards_by:%H:%M:%S}"


def told(user):
    return [notice.title for notice in user.notifications.order_by("pk")]


def ask(session, **facts):
    with timeline.locked_run(session.runs.live().get()) as run:
        yielding.ask(run, cause=StopCause.BOOKING, **facts)


def test_a_spot_job_is_parked_for_the_cards_owner_and_goes_on_in_the_same_pod_unbilled_meanwhile(world, kernel, bob):
    job = submit(world, bob)
    world.advance(minutes=30)

    world.ask("resume", kernel)
    assert (state(kernel), state(job.session), state(job)) == ("running", "resuming", "running")
    world.advance(minutes=20)
    world.park(kernel)
    world.advance(minutes=30)

    assert (state(job.session), fresh(job).attempt, job.runs.count(), told(bob)) == ("running", 1, 1, [])
    assert job.runs.get().cost_micros == micros(1.2)
    assert recent_usage()[bob.pk, job.session.group_id] == pytest.approx(1 + 1)  # And the hour ahead.
    world.assert_sound()


@pytest.mark.parametrize("trouble", ["obstacle", "failure", "stalling"])
def test_a_spot_job_that_turns_out_not_to_park_is_stopped_and_queued_again(world, kernel, bob, trouble):
    job = submit(world, bob)
    setattr(world.lab.parking.of(job.session), trouble, "It uses NCCL.")
    world.lab.parking.is_slow = trouble == "stalling"

    world.ask("resume", kernel)
    if trouble == "stalling":
        assert (state(kernel), state(job.session)) == ("resuming", "parking")
        world.advance(seconds=91)
        world.lab.parking.is_slow = False
        world.settle()

    assert (state(kernel), state(job), fresh(job).attempt) == ("running", "queued", 2)
    world.assert_sound()


def test_spot_work_that_is_being_restored_is_parked_again_and_not_stopped(world, kernel, bob):
    job = submit(world, bob)
    world.ask("resume", kernel)
    world.lab.parking.is_slow = True
    world.park(kernel)
    world.lab.parking.of(kernel).stage = Stage.PARKED
    world.settle()
    assert job.runs.get().parking == "restoring"

    world.ask("resume", kernel)
    world.lab.parking.is_slow = False
    world.settle()

    assert (state(kernel), job.runs.get().parking) == ("running", "parked")


def test_a_parked_spot_job_waits_for_quota_and_begins_again_after_a_day_without_its_card(world, alice, bob):
    world.set_nodes(node("node1", cards=2))
    world.park_here()
    world.limit(max_gpu_milli=1000)
    holder = world.start(world.person("carol"), count=1)
    job, firm = submit(world, bob), world.start(alice, count=1)
    world.ask("pause", holder)
    world.start(bob, count=1)

    world.ask("pause", firm)
    assert (state(job.session), fresh(job).reason[:17]) == ("resuming", "Waiting for quota")
    world.advance(hours=23, minutes=50, step=timedelta(hours=24))
    assert "will begin its job again" in told(bob)[-1]
    world.advance(minutes=10)

    assert (state(job), fresh(job).attempt) == ("queued", 2)


def test_the_owner_of_a_waiting_job_is_not_advised_to_pause_and_resume(world, kernel, bob):
    job = submit(world, bob)
    world.ask("resume", kernel)

    reason, _ = comeback(world, job.session)

    assert reason.endswith("cancel its job and submit it again, which begins from the top.")


def test_the_page_says_how_soon_it_can_have_its_cards_back(world, kernel, bob):
    now = timezone.now()
    assert comeback(world, kernel) == ("Its cards are free, so it can have them back at once.", "09:00:01")

    job = submit(world, bob, share=0.25)
    assert comeback(world, kernel)[0].endswith("yields them, so it can have them back within 15 s.")
    Run.objects.filter(job=job).update(park_refusal="It uses NCCL.", park_refused_at=now)
    assert comeback(world, kernel)[1] == "09:00:36"

    world.start(bob, share=0.25)
    reason, starts_by = comeback(world, kernel)
    assert ("no telling for how long" in reason, starts_by) == (True, None)
    world.limit(max_runtime_seconds=3600)
    assert comeback(world, kernel)[1] == "10:00:31"


def test_firm_work_takes_a_parked_card_last_and_parks_spot_work_first(world, alice, bob):
    world.set_nodes(node("node1", cards=2))
    world.park_here()
    kernel, job = world.park(world.start(alice, count=1)), submit(world, bob)

    world.start(bob, count=1)

    assert (state(job.session), state(world.ask("resume", kernel))) == ("resuming", "running")


@pytest.fixture
def hungry(world, kernel, bob):
    """Asks for all the memory of the node on which `kernel` is parked."""
    memory_mib = Fleet.load().machines[kernel.runs.get().node_id].memory_mib
    return world.create(bob, count=1, preset=Preset.objects.create(name="All", cpu_millis=1000, memory_mib=memory_mib))


def test_a_parked_session_is_warned_and_then_paused_when_its_node_needs_the_memory(world, kernel, hungry):
    assert told(kernel.owner)[-1] == f"“work” will pause at {format_moment(timezone.now() + yielding.HOST_NOTICE)}"
    assert "Resume it to keep it" in world.signed_in(kernel.owner).get("/").text
    world.advance(minutes=4)
    assert (state(kernel), state(hungry)) == ("parked", "queued")

    world.advance(minutes=1)

    assert (state(kernel), state(hungry)) == ("paused", "running")
    world.assert_sound()


@pytest.mark.parametrize(("verb", "end"), [("pause", "parked"), ("resume", "running")])
def test_it_is_kept_if_the_other_gives_up_or_its_owner_resumes_it(world, kernel, hungry, verb, end):
    world.ask(verb, hungry if verb == "pause" else kernel)
    world.advance(minutes=6)

    assert (state(kernel), kernel.runs.get().planned_stop_at) == (end, None)


def test_spot_work_pauses_no_parked_session_and_gives_up_its_own_memory_at_once(world, alice, bob):
    job = submit(world, bob)
    firm = world.start(alice, count=1)
    spare_mib = (machine := next(iter(Fleet.load().machines.values()))).memory_mib - machine.used_memory_mib
    large = Preset.objects.create(name="Large", cpu_millis=1000, memory_mib=spare_mib + 1)

    assert state(world.create(alice, preset=large, spot=True)) == "queued"
    world.start(alice, preset=large)

    assert (state(firm), fresh(job).attempt) == ("running", 2)


def test_spot_work_gives_up_the_host_memory_that_a_firm_session_needs_to_be_parked(world, alice, bob):
    world.set_nodes(node("node1", cards=1, memory_mib=6144))
    firm, cheap = world.start(alice, share=0.25), world.start(bob, share=0.25, spot=True)
    assert state(world.park(cheap)) == "running"
    world.lab.slow_to_stop = True

    assert (world.park(firm).state, world.lab.parking.of(firm).limit_mib, state(cheap)) == ("parking", 2048, "pausing")
    world.lab.slow_to_stop = False
    world.settle()

    assert (state(firm), state(cheap)) == ("parked", "queued")


@pytest.mark.parametrize("may_park", [True, False])
def test_work_that_was_asked_ahead_is_told_once_reminded_and_off_its_cards_in_time(world, alice, bob, may_park):
    session, by = world.start(alice, count=1), timezone.now() + timedelta(minutes=30)
    for _ in range(2):
        ask(session, by=by, may_park=may_park)
    page = world.signed_in(alice).get(session.get_absolute_url()).text
    assert ("A booking needs its place" in page, "It will be parked, and go on" in page) == (True, may_park)
    waiting = world.create(bob, count=1)
    world.advance(minutes=27)
    moment = format_moment(by - yielding.lead())
    assert told(alice)[-2:] == [f"“work” must give way at {moment}", f"“work” will give way at {moment}"]
    assert state(session) == "running"

    world.advance(minutes=1)

    run = session.runs.order_by("pk").first()
    if may_park:  # No booking keeps it out here, so it comes straight back, and stays.
        assert (state(session), len(run.parked_periods), run.yield_at) == ("running", 1, None)
    else:
        assert (state(session), run.stop_cause, state(waiting)) == ("queued", "booking", "running")
    assert not any("will keep running" in title for title in told(alice))
    world.assert_sound()


def test_a_time_to_give_way_can_be_called_off(world, alice):
    session = world.start(alice, count=1)
    ask(session, by=timezone.now() + timedelta(minutes=10))
    world.advance(minutes=1)

    with timeline.locked_run(session.runs.get()) as run:
        yielding.call_off(run, StopCause.BOOKING)
    world.advance(minutes=10)

    assert (state(session), session.runs.get().parked_periods) == ("running", [])
    assert told(alice)[-1] == "“work” need not give way"


@pytest.mark.parametrize(
    ("model", "damage", "breach"),
    [
        (Run, {"spot": False, "stop_cause": "preempted"}, "was preempted, but it is not spot work"),
        (Session, {"spot": False}, "is priced as spot work"),
        (Job, {"spot": False}, "is priced as spot work"),
        (Job, {"requeue": False}, "would not begin again"),
    ],
)
def test_check_ledger_finds_spot_work_that_is_booked_wrongly(world, bob, model, damage, breach):
    submit(world, bob)

    with transaction.atomic():
        model.objects.update(**damage)
        assert any(breach in found for found in all_breaches())
        transaction.set_rollback(True)
