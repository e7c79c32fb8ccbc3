"""Sweeps, with real threads on PostgreSQL."""

from functools import partial

import pytest

from apps.sessions.models import Job, Session
from apps.sessions.services import held_jobs, jobs, queue, sweeps
from apps.sessions.services.reconcile import reconcile
from apps.sessions.sweep_plans import parse_array, plan
from tests.support.races import at_once, succeeded
from tests.support.world import fresh

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.postgres]


def test_a_sweep_that_is_tended_cancelled_and_retried_at_once_begins_each_attempt_once(world, alice):
    job = Job(command=["true"], name="lr")
    sweep = sweeps.submit_in_new_workspaces(job, plan(parse_array("1-6%2"), {}), world.draft(alice, share=0.25))
    world.settle()
    first, second, third, *_ = sweep.jobs.order_by("array_index")
    for job in (first, second):
        world.lab.finish(job.session, 1)
        for _ in range(3):
            reconcile(job.runs.get().pk)
        jobs.advance(job.session_id)

    at_once(*[held_jobs.release_due] * 3, queue.place_queued, partial(jobs.cancel, third, actor=alice))
    world.settle()
    world.run_task("release_jobs")
    assert (fresh(third).state, Session.objects.filter(job__sweep=sweep).count()) == ("cancelled", 2)

    assert succeeded(*[partial(sweeps.retry, sweep, actor=alice)] * 2) == 1
    at_once(partial(sweeps.cancel, sweep, actor=alice), held_jobs.release_due, held_jobs.release_due)
    world.settle()
    at_once(held_jobs.release_due, held_jobs.release_due)

    begun = [(spec.job.id, spec.job.attempt) for spec in world.lab.created]
    assert (len(begun), world.lab.pods) == (len(set(begun)), {})
    assert [notice.title for notice in alice.notifications.filter(topic="sessions")] == ["Sweep “lr” was cancelled"]
    [shown] = world.api(alice).get("/api/v1/sweeps").data["results"]
    assert (shown["counts"]["cancelled"], shown["is_named"]) == (6, True)
    assert world.signed_in(alice).get("/jobs/").text.count("<tr id=") == 1
