from datetime import timedelta

import pytest
from django.utils import timezone

from apps.clusters.services import deregistration
from apps.fleet.models import StorageClass
from apps.fleet.services import inventory
from apps.sessions.projects import contents
from apps.sessions.projects.models import Holding, Project
from apps.storage import quotas
from apps.storage.models import Volume
from apps.storage.services import volumes
from tests.sessions.projects.scene import WHOLE, texts_in
from tests.support.world import fresh, micros, wallet


def on_node(scene, sweep, name):
    return next(job for job in scene.running(sweep) if scene.spec(job).node == name)


def apart(scene, **order):
    """A sweep of two, with its job beside the volume for outputs and its job on the other node."""
    scene.use_two_nodes()
    sweep = scene.submit(None, array="1-2", gpu=WHOLE, **order)
    [home] = Volume.objects.get(name="Job outputs").nodes
    return sweep, on_node(scene, sweep, home), on_node(scene, sweep, "node2" if home == "node1" else "node1")


def test_outputs_from_every_node_end_in_one_folder_which_a_later_job_reads_on_any_node(scene, world, alice):
    sweep, near, far = apart(scene)
    far_node = scene.spec(far).node
    scene.finish(far, writes={"deep/model": "far"})
    thesis = world.ask("pause", world.start(alice, share=0.25, name="thesis"))
    report = scene.submit(None, session="thesis", after=[sweep.pk])

    scene.finish(near, writes={"model": "near"})

    expected = {f"{far.array_index}/deep/model": "far", f"{near.array_index}/model": "near"}
    assert (fresh(sweep).state, scene.outputs(sweep)) == ("succeeded", expected)
    assert scene.outputs(near) == {"model": "near"}
    [given] = scene.spec(report).job.folders.inputs
    assert (thesis.workspace_nodes, texts_in(scene.path(report, given))) == ([far_node], expected)
    assert [holding.kind for holding in Holding.objects.all()] == ["inputs"]
    assert scene.show(report)["outputs"] is None


@pytest.mark.embedded
def test_a_job_ends_only_once_its_outputs_are_home_and_those_after_it_wait_even_longer(scene, world, alice):
    _, _, far = apart(scene)
    report = scene.submit(None, after=[far.pk])
    world.lab.file_servers.slow_to_start = True

    scene.finish(far, writes={"model": "far"})
    cost = fresh(far).cost_micros
    assert fresh(far).state == "running"

    world.advance(minutes=6)
    scene.settle()
    assert (fresh(far).state, fresh(far).cost_micros) == ("succeeded", cost)
    assert "Its outputs are still on node" in fresh(far).reason
    assert "Its outputs are still on node" in fresh(report).reason

    world.lab.file_servers.slow_to_start = False
    world.advance(minutes=1)
    scene.settle()
    assert (scene.outputs(far), fresh(report).state) == ({"model": "far"}, "running")


@pytest.mark.embedded
def test_a_retried_job_finds_what_it_wrote_before_on_whichever_node(scene, world):
    sweep, near, far = apart(scene)
    scene.finish(far, 1, writes={"checkpoint": "1"})

    scene.api.post(f"/api/v1/sweeps/{sweep.pk}/retry")
    scene.settle()

    assert texts_in(scene.folder(far, "output")) == {"checkpoint": "1"}
    scene.finish(far, writes={"checkpoint": "2"})
    assert (scene.outputs(far), fresh(near).state) == ({"checkpoint": "2"}, "running")


@pytest.mark.embedded
def test_waiting_for_files_is_not_billed_and_does_not_last_for_ever(scene, world, alice):
    world.lab.file_servers.slow_to_start = True
    job = scene.submit(gpu=WHOLE)
    assert (job.reason, world.lab.pods) == ("Copying its files to its node.", {})

    world.advance(minutes=15)

    assert "Its project could not be copied to its node. The file server is starting." in fresh(job).reason
    assert (fresh(job).state, wallet(alice).balance_micros, wallet(alice).held_micros) == ("failed", micros(100), 0)


@pytest.mark.embedded
def test_free_storage_that_reaches_every_node_is_preferred_and_then_nothing_is_copied(scene, world):
    scene.use_two_nodes()
    inventory.discover_storage(world.cluster.pk)
    StorageClass.objects.filter(name="shared").update(enabled=True, any_node=True)

    sweep = scene.submit(array="1-2", gpu=WHOLE)

    assert len({scene.spec(job).volumes for job in scene.running(sweep)}) == 1
    assert {(volume.storage_class.name, volume.nodes) for volume in Volume.objects.all()} == {("shared", None)}


@pytest.mark.embedded
def test_the_volume_for_outputs_is_an_ordinary_one_and_the_cache_is_nobodys_concern(scene, world, alice):
    inventory.discover_storage(world.cluster.pk)
    StorageClass.objects.update(monthly_rate_micros=micros(0.1))
    world.limit(max_storage_gib=20)

    job = scene.submit(discard_workspace=False)
    world.advance(days=2, step=timedelta(days=1))
    world.run_task("keep_storage")

    outputs, cache = Volume.objects.get(is_cache=False), Volume.objects.get(is_cache=True)
    assert (outputs.size_gib, quotas.use_of_person(alice).volumes_gib, fresh(job).state) == (5, 5, "running")
    assert (outputs.charged_micros > 0, cache.charged_micros) == (True, 0)
    assert "costs 0.50 credits a month" in alice.notifications.get().body
    assert scene.api.get(f"/api/v1/volumes/{cache.pk}").status_code == 404

    scene.finish(job)
    volumes.delete(outputs, actor=alice)
    assert "no room for a volume for its outputs" in scene.post().json()["error"]["message"]


@pytest.mark.embedded
def test_a_session_that_has_ticked_the_volume_for_outputs_has_it_once(scene):
    scene.finish(scene.submit())

    job = scene.submit(volumes=["Job outputs"])

    assert {mount.folder for mount in scene.spec(job).volumes} == {"job-outputs", "gshare.job-cache"}
    assert scene.spec(job).job.folders.output == f"job-outputs/{job.pk}"


def test_a_cache_keeps_what_is_needed_and_the_latest_and_goes_when_nobody_uses_it(scene, world):
    running = scene.submit()
    cache = Volume.objects.get(is_cache=True)
    for number in range(7):
        scene.finish(scene.submit({"train.py": str(number)}))
    latest = {f"{project.pk}.tar" for project in Project.objects.order_by("-used_at")[:5]}

    world.run_task("prune_job_files")
    scene.settle()

    kept = {path.name for path in (world.lab.file_servers.folder(cache) / "projects").iterdir()}
    assert kept == {*latest, scene.folder(running, "project").name}

    world.advance(days=15, step=timedelta(days=15))
    world.run_task("forget_projects")
    assert list(Project.objects.all()) == [running.files.project]
    scene.finish(running)
    world.advance(days=15, step=timedelta(days=15))
    world.run_task("prune_job_files")
    world.run_task("keep_storage")

    assert (Holding.objects.count(), cache.pk in {ref.volume_id for ref in world.lab.volumes}) == (0, False)


@pytest.mark.embedded
def test_a_sweep_whose_project_is_no_longer_kept_cannot_be_retried(scene, world):
    sweep = scene.submit(array="1")
    scene.finish(sweep.jobs.get(), 1)
    world.advance(days=15, step=timedelta(days=15))
    world.run_task("forget_projects")

    assert world.api(scene.person).post(f"/api/v1/sweeps/{sweep.pk}/retry").json()["error"]["code"] == "project_gone"


@pytest.mark.embedded
def test_caches_do_not_keep_a_cluster_from_being_deregistered(scene, world, alice):
    scene.finish(scene.submit(discard_workspace=True))
    volumes.delete(Volume.objects.get(is_cache=False), actor=alice)

    deregistration.deregister(world.cluster, erase_workspaces=True, erase_volumes=True, actor=world.admin)

    assert Volume.objects.get(is_cache=True).purge_due_at <= timezone.now()


@pytest.mark.embedded
def test_a_jobs_name_is_not_given_to_a_workspace_that_will_have_none_of_its_files(scene):
    assert scene.submit(name="first").session.name != "first"


@pytest.mark.embedded
def test_an_error_that_nobody_expected_does_not_keep_a_card_for_ever(scene, world, monkeypatch):
    monkeypatch.setattr(contents, "archive", lambda _: 1 / 0)
    job = scene.submit(gpu=WHOLE)

    world.advance(minutes=15)

    assert (fresh(job).state, fresh(job).session.live_run) == ("failed", None)


@pytest.mark.embedded
def test_a_job_with_a_project_leaves_no_session_unless_asked_to_or_that_may_have_its_outputs(scene):
    def left_by(exit_code, **order):
        scene.finish(job := scene.submit(**order), exit_code)
        return fresh(job.session).state

    assert [left_by(0), left_by(1)] == ["terminated"] * 2
    assert [left_by(0, discard_workspace=False), left_by(0, files=None), left_by(74), left_by(137)] == ["paused"] * 4
