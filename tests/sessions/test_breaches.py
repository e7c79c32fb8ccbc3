"""What a runtime did about a limit reaches the owner."""

from dataclasses import replace

import pytest

from apps.catalog.models import Preset
from apps.runtimes.breaches import Breach, Limit
from apps.runtimes.protocol import Phase
from apps.sessions.models import Job
from tests.pages.reading import visit
from tests.support.world import fresh, state

pytestmark = pytest.mark.quick

OVER_SHARE = Breach(Limit.CARD_MEMORY, "It held too much. For that much, choose a share of 40% or more.")


def happen(world, session, breach):
    pod = world.lab.pod_of(session)
    pod.breaches += (replace(breach, number=len(pod.breaches) + 1),)
    return pod


def news(user):
    return list(user.notifications.filter(topic="sessions").order_by("pk").values_list("title", "body"))


def submit(world, alice, **order):
    response = world.api(alice).post("/api/v1/jobs", {"command": ["python", "train.py"], **order})
    world.settle()
    return Job.objects.get(pk=response.data["id"])


def test_a_runtime_is_told_how_large_the_shared_card_is(world, alice):
    grant = world.lab.pod_of(world.start(alice, share=0.25)).spec.gpu
    assert grant.card_memory_mib == 4 * grant.memory_mib


def test_each_stopped_process_is_on_the_timeline_and_a_loop_of_them_fills_no_inbox(world, alice):
    session = world.start(alice, share=0.25)
    for _ in range(3):
        happen(world, session, OVER_SHARE)
        world.advance(seconds=15)
        world.advance(seconds=15)

    assert (state(session), session.timeline.filter(reason=OVER_SHARE.text).count()) == ("running", 3)
    assert news(alice) == [("“work” passed its share of its card's memory", OVER_SHARE.text)]
    assert "choose a share of 40% or more" in visit(world.signed_in(alice), session.get_absolute_url())


def test_a_job_that_ran_out_of_memory_names_the_preset_that_may_do(world, alice):
    job = submit(world, alice)
    needed_mib = job.runs.get().memory_mib + 1
    Preset.objects.create(name="Roomier", cpu_millis=1000, memory_mib=needed_mib + 1023)
    Preset.objects.create(name="Withdrawn", cpu_millis=1000, memory_mib=needed_mib, enabled=False)

    happen(world, job.session, Breach(Limit.MEMORY, "It needed more.", needed_mib))
    world.lab.finish(job.session, 137)
    world.advance(seconds=15)

    reason = fresh(job).end_reason
    assert reason.startswith(
        "The command exited with code 137. It needed more. The smallest preset that may do is “Roomier”"
    )
    assert news(alice) == [("Job “python train.py” failed", reason)]


def test_a_job_that_overfilled_its_workspace_keeps_it_and_is_not_begun_again(world, alice):
    job = submit(world, alice, requeue=True, discard_workspace=True)
    pod = happen(world, job.session, Breach(Limit.DISK, "Its workspace holds too much.", ends_run=True))
    pod.phase, pod.reason = Phase.ENDED, "Its workspace holds too much."

    world.advance(seconds=15)

    assert (fresh(job).state, fresh(job).attempt, fresh(job).end_reason) == ("interrupted", 1, pod.reason)
    assert state(job.session) == "paused"
