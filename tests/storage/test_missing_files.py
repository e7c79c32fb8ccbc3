"""A workspace or volume that has vanished is never made again, empty, in its place."""

import pytest

from apps.sessions.models import Job
from tests.support.world import fresh

pytestmark = pytest.mark.embedded


def test_a_session_whose_workspace_is_gone_stays_paused_until_it_is_back(world, alice):
    session = world.ask("pause", world.start(alice))
    node = world.lab.workspaces.pop(session.pk)

    for _ in range(2):
        assert world.ask("resume", session).state == "paused"

    assert fresh(session).reason.startswith("The workspace of “work” is missing from its storage.")
    assert (session.pk in world.lab.workspaces, len(world.lab.created)) == (False, 1)
    assert alice.notifications.filter(title="“work” could not start").exists()
    assert session.pk in world.admin.notifications.get(title="The workspace of “work” is missing").body
    world.lab.workspaces[session.pk] = node
    assert world.ask("resume", session).state == "running"


def test_a_job_does_not_run_on_an_empty_stand_in_for_a_volume_that_someone_filled(world, scene):
    volume = scene.of_group()
    scene.share(volume)
    world.ask("pause", scene.start(scene.lead, volume))
    world.lab.volumes.clear()

    answer = world.api(scene.student).post("/api/v1/jobs", {"command": ["true"], "volumes": [volume.pk]})
    world.settle()

    job = Job.objects.get(pk=answer.json()["id"])
    assert (job.state, world.lab.volumes) == ("failed", {})
    assert f"The volume “Course data” of {world.group} is missing" in job.reason


def test_the_way_to_a_registered_volume_is_made_again(world, scene):
    session = world.ask("pause", scene.start(scene.student, scene.registered()))
    world.lab.volumes.clear()
    assert world.ask("resume", session).state == "running"
