"""What starts with nobody watching has all of its volumes, or does not start."""

from dataclasses import replace

import pytest
from django.utils import timezone

from apps.clusters.services import maintenance
from apps.sessions.models import Job
from apps.storage.services import sharing, upkeep, volumes
from tests.storage.scene import error_of
from tests.support.fake_cluster import A100, node
from tests.support.world import fresh, state

pytestmark = pytest.mark.embedded

LOSSES = {
    "is no longer shared with the session's owner": lambda scene, volume: sharing.unshare(
        volume.shares.get(), actor=scene.lead
    ),
    "was deleted": lambda scene, volume: volumes.delete(volume, actor=scene.lead),
    "has been made read-only": lambda scene, volume: scene.share(volume, writable=False),
}
unshare = LOSSES["is no longer shared with the session's owner"]


@pytest.fixture
def volume(scene):
    volume = scene.of_group()
    scene.share(volume, writable=True)
    return volume


@pytest.fixture
def api(world, scene):
    return world.api(scene.student)


@pytest.fixture
def submit(api):
    def submit(**order):
        response = api.post("/api/v1/jobs", {"command": ["python", "train.py"], **order})
        assert response.status_code == 201, response.data
        return Job.objects.get(pk=response.data["id"])

    return submit


def assert_failed_for(job, fate):
    job = fresh(job)
    assert (job.state, job.exit_code) == ("failed", None)
    assert job.reason == f"It needs the volume “Course data” of {job.session.group}, which {fate}."
    assert job.session.owner.notifications.filter(body=job.reason, path=job.get_absolute_url()).count() == 1


def jobs_begun(world):
    return [spec.job.id for spec in world.lab.created if spec.job]


@pytest.mark.parametrize("noticed", ["at its start", "while it waits"])
@pytest.mark.parametrize("fate", LOSSES)
def test_a_waiting_job_fails_with_the_reason_and_so_do_those_behind_it(world, scene, volume, submit, fate, noticed):
    world.set_nodes(node("node1", cards=1))
    blocker = world.start(scene.lead, count=1)
    first = submit(volumes=[volume.pk], gpu={"offering": A100, "count": 1})
    second = submit(session=first.session_id)
    LOSSES[fate](scene, volume)

    if noticed == "at its start":
        world.ask("pause", blocker)
    else:
        scene.sweep()

    for job in (first, second):
        assert_failed_for(job, fate)
    assert (jobs_begun(world), list(first.session.volumes.all())) == ([], [volume])
    world.assert_sound()


@pytest.mark.parametrize("noticed", ["at its start", "while it waits"])
def test_a_waiting_job_fails_if_its_volume_is_erased_at_once(world, scene, volume, submit, settings, noticed):
    settings.WORKSPACE_RETENTION_HOURS = 0
    world.set_nodes(node("node1", cards=1))
    blocker = world.start(scene.lead, count=1)
    job = submit(volumes=[volume.pk], gpu={"offering": A100, "count": 1})
    volumes.delete(volume, actor=scene.lead)
    upkeep.purge(volume.pk)

    if noticed == "at its start":
        world.ask("pause", blocker)
    else:
        scene.sweep()

    assert (fresh(job).state, jobs_begun(world)) == ("failed", [])
    assert fresh(job).reason == "It needs a volume that has been erased or unticked since it was submitted."


def test_a_job_fails_if_its_volume_goes_between_placement_and_its_pod(world, scene, volume, submit):
    job = submit(volumes=[volume.pk])
    unshare(scene, volume)
    world.settle()
    assert_failed_for(job, "is no longer shared with the session's owner")


def test_the_job_behind_a_running_one_fails_when_its_turn_comes(world, scene, volume, submit):
    first = submit(volumes=[volume.pk])
    second = submit(session=first.session_id)
    world.settle()
    unshare(scene, volume)
    world.lab.finish(first.session)
    world.advance(seconds=15)

    assert (fresh(first).state, jobs_begun(world)) == ("succeeded", [first.pk])
    assert_failed_for(second, "is no longer shared with the session's owner")


def test_a_job_that_could_only_read_from_the_first_still_runs(world, scene, volume, submit):
    scene.share(volume, writable=False)
    job = submit(volumes=[volume.pk])
    scene.sweep()
    world.settle()
    assert scene.mounted_in(job.session) == {"course-data": True}


def test_a_job_is_refused_until_the_owner_unticks_what_the_session_has_lost(world, scene, client, volume, api, submit):
    session = world.ask("pause", scene.start(scene.student, volume))
    unshare(scene, volume)

    refused = api.post("/api/v1/jobs", {"command": ["true"], "session": session.pk})

    assert error_of(refused) == "volume_out_of_reach"
    assert "“Course data”" in refused.json()["error"]["message"]
    client.force_login(scene.student)
    assert "Save volumes" in client.get(f"/sessions/{session.pk}/volumes/").text
    client.post(f"/sessions/{session.pk}/volumes/")
    job = submit(session=session.pk)
    world.settle()
    assert (fresh(job).state, world.lab.pod_of(session).spec.closed_folders) == ("running", ("course-data",))


def drain(world, session):
    maintenance.drain(session.runs.live().get().node, at=timezone.now(), actor=world.admin)


def test_a_requeued_job_fails_and_keeps_its_checkpoints(world, scene, volume, submit):
    job = submit(volumes=[volume.pk], requeue=True, discard_workspace=True)
    world.settle()
    world.lab.lose_pod(job.session)
    unshare(scene, volume)
    world.advance(seconds=15)

    assert_failed_for(job, "is no longer shared with the session's owner")
    assert (jobs_begun(world), state(job.session)) == ([job.pk], "paused")


def test_a_drained_session_does_not_restart_by_itself_without_a_volume(world, scene, volume):
    world.set_nodes(node("node1", cards=1))
    session = scene.start(scene.student, volume)
    drain(world, session)
    world.advance(minutes=2)
    assert state(session) == "queued"
    unshare(scene, volume)
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    world.advance(seconds=15)

    assert (state(session), len(world.lab.created)) == ("paused", 1)
    assert "“Course data”" in scene.student.notifications.get(title="“work” could not start").body
    assert scene.mounted_in(world.ask("resume", session)) == {}


def test_what_was_moved_aside_is_told_once_in_the_timeline_and_the_inbox(world, scene, volume, monkeypatch):
    notice, status_of = "What lay at ~/volumes is now at ~/volumes.moved-aside.", world.lab._status
    monkeypatch.setattr(world.lab, "_status", lambda pod: replace(status_of(pod), notice=notice))
    world.lab.slow_to_start = True
    session = world.create(scene.student, volumes=[volume])
    world.advance(seconds=15)
    world.lab.slow_to_start = False
    world.advance(seconds=30)

    assert (state(session), session.timeline.filter(reason=notice).count()) == ("running", 1)
    assert scene.student.notifications.filter(body=notice).count() == 1
