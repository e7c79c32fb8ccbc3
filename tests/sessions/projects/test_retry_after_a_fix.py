from datetime import timedelta

import pytest

from apps.sessions.projects.models import Setup
from tests.sessions.projects.scene import FILES, SETUP
from tests.sessions.projects.sending import project_of
from tests.support.world import fresh

pytestmark = pytest.mark.embedded

FIXED = FILES | {"train.py": "print(2)"}


def retry(scene, sweep, files):
    response = scene.api.post(f"/api/v1/sweeps/{sweep.pk}/retry", {"project": project_of(scene.person, files).pk})
    scene.settle()
    return response


def test_the_failed_job_runs_the_fixed_code_and_each_job_names_what_it_ran(scene, client):
    sweep = scene.submit(setup="make", setup_inputs=["requirements.txt"], array="1-2")
    scene.finish_setup(sweep)
    good, bad = scene.running(sweep)
    before = scene.show(sweep)["project"]
    scene.finish(bad, 1)
    assert retry(scene, sweep, FIXED).json()["error"]["code"] == "wrong_state"
    scene.finish(good)
    client.force_login(scene.person)
    page = client.get(sweep.get_absolute_url()).text
    assert f"retry {sweep.pk} --workdir ." in page
    assert f'?path={sweep.pk}"' in page

    after = retry(scene, sweep, FIXED).data["project"]

    assert (scene.project_file(bad, "train.py"), Setup.objects.count()) == ("print(2)", 1)
    assert before != after
    assert [scene.show(each)["project"] for each in (good, bad)] == [before, after]
    pages = [client.get(each.get_absolute_url()).text for each in (good, bad)]
    assert ["An earlier one" in page for page in pages] == [True, False]
    assert f'?path={sweep.pk}/2"' in pages[1]


def test_a_setup_that_failed_runs_with_the_fixed_requirements(scene):
    sweep = scene.submit(setup=SETUP, array="1")
    scene.finish(scene.setup_of(sweep), 1)

    retry(scene, sweep, FILES | {"requirements.txt": "scipy"})

    assert scene.project_file(scene.setup_of(sweep), "requirements.txt") == "scipy"
    scene.finish_setup(sweep)
    assert len(scene.running(sweep)) == 1


def test_a_project_that_is_no_longer_kept_can_be_sent_again(scene, world):
    sweep = scene.submit(array="1")
    scene.finish(job := sweep.jobs.get(), 1)
    world.advance(days=15, step=timedelta(days=15))
    world.run_task("forget_projects")

    retry(scene, sweep, FIXED)

    assert scene.project_file(job, "train.py") == "print(2)"


def test_only_a_project_of_ones_own_replaces_one(scene, world):
    without, with_one = scene.submit(None, array="1"), scene.submit(array="1")
    for sweep in (without, with_one):
        scene.finish(sweep.jobs.get(), 1)

    bob = world.person("bob")
    theirs = scene.api.post(f"/api/v1/sweeps/{with_one.pk}/retry", {"project": project_of(bob, FIXED).pk})

    assert (theirs.status_code, retry(scene, without, FIXED).status_code) == (400, 400)
    assert {fresh(sweep).state for sweep in (without, with_one)} == {"failed"}
