import shutil
from datetime import timedelta

import pytest

from apps.sessions.models import Job
from apps.sessions.projects.models import Setup
from tests.sessions.projects.scene import FILES, SETUP, WHOLE, Scene, texts_in
from tests.support.fake_cluster import node
from tests.support.world import fresh, wallet


def test_a_sweep_has_one_setup_without_a_gpu_and_its_jobs_spread_over_the_nodes(scene, world, alice):
    scene.use_two_nodes()
    sweep = scene.submit(setup=SETUP, array="1-3", gpu=WHOLE, env={"DATA": "small"})
    setup = scene.setup_of(sweep)
    world.advance(minutes=10)

    assert (scene.spec(setup).gpu, scene.spec(setup).job.command, len(world.lab.pods)) == (None, (SETUP,), 1)
    assert (wallet(alice).balance_micros, wallet(alice).held_micros) == (100_000_000, 0)
    assert fresh(sweep).reason == f"Waiting for its setup. See `gsharectl logs -f {setup.pk}`."

    scene.finish_setup(sweep)

    first, second = scene.running(sweep)
    assert {scene.spec(job).node for job in (first, second)} == {"node1", "node2"}
    for job in (first, second):
        assert texts_in(scene.folder(job, "setup")) == {"env/bin/tool": "made"}
        assert scene.project_file(job, "train.py") == "print(1)"
    assert (Setup.objects.count(), alice.notifications.count()) == (1, 0)
    assert scene.api.get("/api/v1/jobs").data["results"] == []
    assert [volume["name"] for volume in scene.api.get("/api/v1/volumes").data["results"]] == ["Job outputs"]


@pytest.mark.embedded
def test_a_setup_runs_again_only_when_its_inputs_change(scene, world):
    first, beside_it = scene.submit(setup=SETUP), scene.submit(setup=SETUP)
    scene.finish_setup(first)
    world.advance(days=1, step=timedelta(days=1))

    edited = scene.submit(FILES | {"train.py": "print(2)"}, setup=SETUP, env={"LR": "0.1"})
    other_packages = scene.submit(FILES | {"requirements.txt": "torch"}, setup=SETUP)
    of_another = Scene(world, world.person("bob"))
    theirs = of_another.submit(setup=SETUP)

    assert scene.setup_of(first) == scene.setup_of(beside_it) == scene.setup_of(edited)
    assert (edited.state, scene.project_file(edited, "train.py")) == ("running", "print(2)")
    assert scene.project_file(first, "train.py") == "print(1)"
    assert len({scene.setup_of(first), scene.setup_of(other_packages), of_another.setup_of(theirs)}) == 3


@pytest.mark.embedded
def test_a_failed_setup_fails_its_jobs_with_its_log_and_a_retry_runs_it_again(scene, world, alice):
    job, sweep = scene.submit(setup=SETUP, gpu=WHOLE), scene.submit(setup=SETUP, array="1-3", gpu=WHOLE)
    setup = scene.setup_of(job)
    world.lab.pod_of(setup.session).output = "Collecting numpy\n\x1b[31mERROR: No matching distribution\x1b[0m\n"

    scene.finish(setup, 1)

    assert {(each.state, each.runs.count()) for each in Job.objects.exclude(pk=setup.pk)} == {("failed", 0)}
    for reason in (fresh(job).reason, fresh(sweep).reason):
        assert "Its setup failed. The command exited with code 1." in reason
        assert "Collecting numpy\nERROR: No matching distribution" in reason
    assert "No matching distribution" in scene.api.get(f"/api/v1/jobs/{job.pk}/logs").data["text"]
    assert alice.notifications.count() == 2

    assert scene.api.post(f"/api/v1/sweeps/{sweep.pk}/retry").status_code == 200
    scene.settle()
    scene.finish_setup(sweep)

    assert len(scene.running(sweep)) == 2


@pytest.mark.embedded
def test_a_setup_is_stopped_once_no_job_waits_for_it(scene):
    jobs = [scene.submit(setup=SETUP), scene.submit(setup=SETUP)]
    setup, states = scene.setup_of(jobs[0]), []

    for job in jobs:
        scene.api.post(f"/api/v1/jobs/{job.pk}/cancel")
        scene.settle()
        states.append(fresh(setup).state)

    assert states == ["running", "cancelled"]


@pytest.mark.embedded
def test_a_setup_and_its_job_go_to_the_cluster_that_has_the_cards(scene, world):
    world.set_nodes(node("node1", cards=0))
    cluster, fake = world.add_cluster("north", node("north1", cards=1))
    world.start(world.person("bob"), count=1)

    job = scene.submit(setup=SETUP, gpu=WHOLE)

    assert (job.session.cluster, scene.setup_of(job).session.cluster, len(fake.pods)) == (cluster, cluster, 2)


@pytest.mark.embedded
def test_a_setup_serves_jobs_in_a_persons_own_session(scene, world, alice):
    thesis = world.ask("pause", world.start(alice, share=0.25, name="thesis"))
    sweep = scene.submit(setup=SETUP, array="1-2", session="thesis")

    scene.finish_setup(sweep)
    for index in (1, 2):
        [job] = scene.running(sweep)
        assert (job.session, texts_in(scene.folder(job, "setup"))) == (thesis, {"env/bin/tool": "made"})
        scene.finish(job, writes={"loss": str(index)})

    assert (scene.outputs(sweep), list(thesis.volumes.all())) == ({"1/loss": "1", "2/loss": "2"}, [])


@pytest.mark.embedded
@pytest.mark.parametrize("loss", ["node", "files"])
def test_a_setup_whose_result_is_lost_runs_again(scene, world, loss):
    scene.use_two_nodes()
    first = scene.submit(setup=SETUP)
    home = scene.spec(scene.setup_of(first)).node
    scene.finish_setup(first)
    holder = scene.spec(first).node
    if loss == "files":
        shutil.rmtree(scene.folder(first, "setup"))
    scene.finish(first, 125 if loss == "files" else 0)
    if loss == "node":
        world.set_nodes(node("node3", cards=1))

    second = scene.submit(setup=SETUP)

    assert holder == home
    assert (second.state, scene.setup_of(second).state) == ("queued", "running")


@pytest.mark.embedded
def test_an_order_that_cannot_work_is_refused(scene, world):
    theirs = Scene(world, world.person("bob")).submit()

    answers = [
        scene.post(None, project=theirs.files.project_id),
        scene.post(setup="make", setup_inputs=["Makefile"]),
        scene.post(setup_inputs=["train.py"]),
        scene.post(setup="x" * 70_000),
    ]

    assert [list(answer.json()["error"]["details"]) for answer in answers] == [
        ["project"],
        ["setup_inputs"],
        ["setup_inputs"],
        ["setup"],
    ]


@pytest.mark.embedded
def test_a_setup_and_a_sweep_need_no_room_in_a_full_quota_but_cannot_each_be_larger_than_it(scene, world):
    world.limit(max_storage_gib=8)
    job = scene.submit(setup=SETUP, workspace_gib=7)
    assert scene.setup_of(job).session.workspace_gib == 7
    scene.finish_setup(job)

    assert (fresh(job).state, scene.submit(array="1", workspace_gib=8).state) == ("running", "running")
    assert "Your limit for storage is 8 GiB" in scene.post(array="1", workspace_gib=9).text
