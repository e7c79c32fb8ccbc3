"""Spot work where nothing can be parked: its price, and how it yields by stopping."""

import pytest

from apps.catalog.models import Preset
from apps.core.limits import MAX_JOB_ATTEMPTS
from apps.sessions.models import Job, Run
from tests.support.world import fresh, micros, state, wallet

pytestmark = pytest.mark.embedded


@pytest.fixture
def bob(world):
    return world.person("bob")


def submit(world, user, **fields):
    body = {"command": ["train"], "spot": True, **fields}
    if "session" not in body:
        body.setdefault("gpu", {"offering": world.a100.pk, "count": 1})
    answer = world.api(user).post("/api/v1/jobs", body, format="json")
    assert answer.status_code == 201, answer.data
    world.settle()
    return Job.objects.get(pk=answer.data["id"])


def test_spot_work_pays_the_set_part_of_both_rates_and_keeps_the_price_that_it_began_with(world, alice, settings):
    Preset.objects.update(hourly_rate_micros=micros(1))
    order = {"name": "cheap", "spot": True, "gpu": {"offering": world.a100.pk, "count": 1}}
    quote = world.api(alice).post("/api/v1/sessions/quote", order, format="json").data
    shown = world.api(alice).post("/api/v1/sessions", order, format="json").data
    world.settle()
    settings.SPOT_PRICE_PERCENT = 90
    world.advance(hours=1)

    assert (shown["spot"], float(shown["hourly_rate"]), float(quote["hourly_rate"])) == (True, 1.5, 1.5)
    assert wallet(alice).balance_micros == micros(98.5)
    world.assert_sound()


def test_firm_work_stops_the_spot_job_that_has_done_least_which_is_queued_again(world, alice, bob):
    older = submit(world, alice)
    world.advance(minutes=5)
    younger = submit(world, alice, requeue=False)

    firm = world.create(bob, count=1)

    assert (firm.state, firm.reason) == ("queued", "Waiting for spot work to save and stop, which makes room for it.")
    assert Run.objects.get(job=younger).stop_cause == "preempted"
    world.settle()
    assert (state(firm), state(older), state(younger), fresh(younger).attempt) == ("running", "running", "queued", 2)
    world.ask("pause", firm)
    assert state(younger) == "running"
    assert [run.price.hourly_micros for run in younger.runs.all()] == [micros(1.2)] * 2
    world.assert_sound()


def test_yielding_uses_up_none_of_a_jobs_attempts(world, alice, bob):
    job = submit(world, alice, gpu={"offering": world.a100.pk, "count": 2})
    template = Run.objects.values().get(job=job) | {"phase": "ended", "stop_cause": "preempted"}
    del template["id"]
    Run.objects.bulk_create(Run(**template | {"job_attempt": n}) for n in range(1, MAX_JOB_ATTEMPTS))
    Run.objects.live().update(job_attempt=MAX_JOB_ATTEMPTS)
    Job.objects.update(attempt=MAX_JOB_ATTEMPTS)

    world.start(bob, count=1)

    assert (state(job), fresh(job).attempt) == ("queued", MAX_JOB_ATTEMPTS + 1)


def test_a_spot_session_resumes_by_itself_and_can_be_made_firm(world, alice, bob):
    cheap = world.start(alice, count=2, spot=True)
    firm = world.start(bob, count=1)
    assert state(cheap) == "queued"
    assert "It resumes by itself" in alice.notifications.first().body
    world.ask("pause", firm)
    assert state(cheap) == "running"

    world.ask("pause", cheap)
    shown = world.api(alice).post(f"/api/v1/sessions/{cheap.pk}/resume", {"spot": False}, format="json").data
    world.ask("resume", firm)

    assert (shown["spot"], float(shown["hourly_rate"]), state(cheap), state(firm)) == (False, 8, "running", "queued")


def test_a_spot_job_leaves_its_session_firm_and_the_other_way_round(world, alice):
    firm = world.ask("pause", world.start(alice, count=1))
    cheap = world.ask("pause", world.start(alice, count=1, spot=True))

    jobs = [submit(world, alice, session=firm.pk), submit(world, alice, session=cheap.pk, spot=False)]

    assert [(job.spot, job.requeue, job.runs.get().spot) for job in jobs] == [(True,) * 3, (False,) * 3]
    assert (world.ask("pause", firm).spot, world.ask("pause", cheap).spot) == (False, True)


def test_nobody_yields_to_spot_work_or_to_a_job_that_waits_for_quota(world, alice, bob):
    world.limit(max_concurrent_sessions=1)
    world.start(bob)
    cheap = world.start(alice, count=2, spot=True)

    submit(world, world.person("carol"))
    submit(world, bob, spot=False)

    assert (state(cheap), cheap.runs.count()) == ("running", 1)


def test_cards_that_spot_work_would_yield_count_as_free(world, alice, bob):
    world.start(alice, count=1, spot=True)

    assert world.api(bob).get("/api/v1/capacity").data["results"][0]["whole_cards_free"] == 2
