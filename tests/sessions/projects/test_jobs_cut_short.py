from datetime import timedelta

import pytest
from django.urls import reverse

from apps.sessions.models import Session
from apps.sessions.services import runs
from tests.sessions.projects.scene import SETUP
from tests.support.world import fresh


def kept(jobs):
    return [job.array_index for job in jobs if fresh(job.session).purge_due_at]


@pytest.mark.embedded
def test_a_sweeps_job_keeps_what_may_not_have_reached_its_outputs_and_says_how_to_fetch_it(scene, world, alice):
    sweep = scene.submit(array="1-5", time="10m")
    jobs = scene.running(sweep)
    for job, exit_code in zip(jobs, (0, 1, 74, 137), strict=False):
        scene.finish(job, exit_code)
    world.advance(minutes=15)
    scene.settle()

    assert (kept(jobs), fresh(jobs[4]).state) == ([3, 4, 5], "interrupted")
    browser = world.signed_in(alice)
    for job in jobs:
        command, is_kept = f"gsharectl cp -r {job.session_id}:gshare-workdir .", job.array_index > 2
        assert (command in fresh(job).reason) == is_kept
        assert (f"<code>{command}</code>" in browser.get(job.get_absolute_url()).text) == is_kept
        assert (scene.api.post(f"/api/v1/sessions/{job.session_id}/files").status_code < 300) == is_kept
    killed = jobs[3]
    assert browser.get(reverse("files", args=[killed.session_id])).status_code == 200
    assert scene.api.post(f"/api/v1/sessions/{killed.session_id}/restore").status_code == 409

    scene.api.post(f"/api/v1/sweeps/{sweep.pk}/retry")
    assert f"{killed.session_id}:gshare-workdir" in browser.get(killed.get_absolute_url()).text
    scene.api.post(f"/api/v1/sweeps/{sweep.pk}/cancel")
    for hours, left in [(71, [3, 4, 5]), (2, [])]:
        world.outage(hours=hours)
        for job in jobs:
            world.run_task("purge_workspace", job.session_id)
        assert kept(jobs) == left


def test_only_so_many_are_kept_and_those_of_cancelled_jobs_go_first(scene, world, monkeypatch):
    monkeypatch.setattr(runs, "MOST_LEFT_WORKSPACES", 2)
    jobs = scene.running(scene.submit(array="1-4"))

    def cancel(job):
        scene.api.post(f"/api/v1/jobs/{job.pk}/cancel")
        world.advance(seconds=15)
        scene.settle()

    scene.finish(jobs[0], 137)
    cancel(jobs[1])
    assert kept(jobs) == [1, 2]
    scene.finish(jobs[2], 137)
    assert kept(jobs) == [1, 3]
    scene.finish(jobs[3], 137)
    assert kept(jobs) == [3, 4]
    assert not Session.objects.kept().exists()


@pytest.mark.embedded
def test_a_hung_setup_is_stopped_at_its_limit(scene, world):
    job, patient = scene.submit(setup=SETUP, time="5m"), scene.submit(setup="make", time="3h")

    world.advance(minutes=130, step=timedelta(minutes=10))
    scene.settle()

    assert (fresh(job).state, fresh(patient).state) == ("failed", "queued")
    assert fresh(job).reason.startswith("Its setup was interrupted. It reached its time limit of 2 h.")
    assert scene.setup_of(patient).time_limit == timedelta(hours=3)
    world.limit(max_runtime_seconds=3600)
    assert scene.setup_of(scene.submit(setup="make all")).time_limit == timedelta(hours=1)
