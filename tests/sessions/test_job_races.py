"""Jobs, with real threads on PostgreSQL."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from apps.runtimes.jobs import GAP
from apps.sessions.models import Job
from apps.sessions.services import job_output, jobs, lifecycle, queue
from apps.sessions.services.reconcile import reconcile
from tests.support.races import at_once
from tests.support.world import fresh

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.postgres]


@pytest.fixture
def paused(world, alice):
    return world.ask("pause", world.start(alice, share=0.25))


def submit(session):
    return jobs.submit(Job(command=["true"]), session, actor=session.owner)


def test_cancelling_a_job_while_its_log_is_stored_does_not_deadlock(world, alice, paused, monkeypatch):
    job, append, cancellations = submit(paused), job_output.append, []
    world.settle()
    world.lab.pod_of(paused).output = "epoch 1\n"

    def append_late(*arguments):
        cancellations.append(pool.submit(at_once, partial(jobs.cancel, job, actor=alice)))
        time.sleep(0.3)
        append(*arguments)

    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(job_output, "append", append_late)
        job_output.collect(job.runs.get().pk)
    cancellations[0].result()
    world.settle()

    assert (fresh(job).state, job_output.read_all(job)) == ("cancelled", f"epoch 1\n{GAP}")  # Its pod went at once.


def test_jobs_that_are_submitted_cancelled_and_paused_at_once_each_begin_at_most_once(world, alice, paused):
    advance = partial(jobs.advance, paused.pk)
    for is_paused in (False, True):
        first, second, _third = (submit(paused) for _ in range(3))
        world.settle()
        world.lab.finish(paused)
        for _ in range(3):  # To where it has come to rest, and nothing has judged it.
            reconcile(first.runs.get().pk)
        stop = partial(lifecycle.pause, paused, actor=alice) if is_paused else partial(jobs.cancel, second, actor=alice)

        at_once(partial(submit, paused), stop, advance, advance, queue.place_queued)
        world.settle()

        assert (fresh(first).state, fresh(second).state) == ("succeeded", "cancelled")
        assert is_paused or Job.objects.filter(state="running").count() == 1
        world.ask("pause", paused)

    begun = [spec.job.id for spec in world.lab.created if spec.job]
    assert (len(begun), Job.objects.unfinished().count()) == (len(set(begun)), 0)
    world.assert_sound()
