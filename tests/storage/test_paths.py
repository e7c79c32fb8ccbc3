"""A path, once given, leads to the same volume for good."""

from importlib import import_module

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from apps.accounts.models import Membership
from apps.sessions.models import Job, Mount, VolumePath
from apps.sessions.services import lifecycle
from apps.storage.models import Volume
from apps.storage.services import sharing, volumes
from tests.support.world import fresh

pytestmark = pytest.mark.embedded

PLAIN = "course-data"


def spare(volume):
    return f"{PLAIN}.{volume.pk[-6:].lower()}"


@pytest.fixture
def theirs(scene, alice):
    """A colleague's, and older than the student's own."""
    volume = scene.personal(alice, "Course data")
    scene.sweep(seconds=1)
    return volume


@pytest.fixture
def mine(scene, theirs):
    return scene.personal(scene.student, "Course data")


@pytest.fixture
def found_in(world):
    return lambda session: {mount.folder: mount.volume_id for mount in world.lab.pod_of(session).spec.volumes}


@pytest.fixture
def resume_with(world, found_in):
    def resume_with(session, *chosen):
        lifecycle.choose_volumes(world.ask("pause", session), [fresh(each) for each in chosen], actor=session.owner)
        return found_in(world.ask("resume", session))

    return resume_with


def test_ticking_and_unticking_a_namesake_moves_no_path(world, scene, mine, theirs, resume_with):
    session = scene.start(scene.student, mine)
    scene.share(theirs, scene.student)

    assert resume_with(session, mine, theirs) == {PLAIN: mine.pk, spare(theirs): theirs.pk}
    assert resume_with(session, theirs) == {spare(theirs): theirs.pk}
    assert world.lab.pod_of(session).spec.closed_folders == (PLAIN,)
    assert resume_with(session) == {}
    assert set(world.lab.pod_of(session).spec.closed_folders) == {PLAIN, spare(theirs)}
    Volume.objects.filter(pk=mine.pk).update(name="Renamed")
    assert resume_with(session, theirs, mine) == {PLAIN: mine.pk, spare(theirs): theirs.pk}


def test_an_unshared_volumes_path_goes_to_no_other(world, scene, theirs, resume_with):
    share, session = scene.share(theirs, scene.student), scene.start(scene.student, theirs)
    world.ask("pause", session)
    sharing.unshare(share, actor=theirs.owner)
    new = scene.personal(scene.student, "Course data")

    assert resume_with(session, new) == {spare(new): new.pk}
    scene.share(theirs, scene.student)
    assert resume_with(session, new, theirs) == {PLAIN: theirs.pk, spare(new): new.pk}


def test_a_restored_volume_and_its_successor_each_keep_their_path(world, scene, mine, resume_with):
    session = world.ask("pause", scene.start(scene.student, mine))
    volumes.delete(mine, actor=scene.student)
    new = scene.personal(scene.student, "Course data")
    assert resume_with(session, new) == {spare(new): new.pk}

    volumes.restore(mine, actor=scene.student)

    assert resume_with(session, new, mine) == {PLAIN: mine.pk, spare(new): new.pk}


def test_restoring_takes_no_path_from_a_successor(scene, mine, resume_with):
    volumes.delete(mine, actor=scene.student)
    new = scene.personal(scene.student, "Course data")
    session = scene.start(scene.student, new)

    volumes.restore(mine, actor=scene.student)

    assert resume_with(session, new, mine) == {PLAIN: new.pk, spare(mine): mine.pk}


def test_a_path_outlasts_its_volumes_row(world, scene, mine, resume_with):
    session = world.ask("pause", world.start(scene.student))
    lifecycle.choose_volumes(session, [mine], actor=scene.student)
    volumes.delete(mine, actor=scene.student)
    scene.sweep(days=4)
    world.advance(seconds=15)
    assert not Volume.objects.filter(pk=mine.pk).exists()

    new = scene.personal(scene.student, "Course data")

    assert resume_with(session, new) == {spare(new): new.pk}


def test_a_persons_sessions_agree(scene, mine, theirs, found_in):
    scene.start(scene.student, mine)
    scene.share(theirs, scene.student)
    assert found_in(scene.start(scene.student, theirs)) == {spare(theirs): theirs.pk}
    assert found_in(scene.start(scene.student, theirs, mine)) == {PLAIN: mine.pk, spare(theirs): theirs.pk}


def test_a_handouts_path_is_the_groups_volume_in_each_course(world, scene, mine, found_in):
    handed_out = scene.of_group()
    scene.share(handed_out)
    other = world.new_group("Speech")
    Membership.objects.create(user=scene.student, group=other)
    elsewhere = scene.personal(scene.student, "Course data", group=other)

    assert found_in(scene.start(scene.student, mine, group=world.group)) == {spare(mine): mine.pk}
    assert found_in(scene.start(scene.student, handed_out, group=world.group)) == {PLAIN: handed_out.pk}
    assert found_in(scene.start(scene.student, elsewhere, group=other)) == {PLAIN: elsewhere.pk}


def test_pages_and_the_api_show_the_real_path_and_whose_it_is(world, scene, client, alice, mine, theirs):
    session = world.ask("pause", scene.start(scene.student, mine))
    share, api = scene.share(theirs, scene.student), world.api(scene.student)
    client.force_login(scene.student)
    path = f"~/volumes/{spare(theirs)}"

    for url in ("/sessions/new/", f"/sessions/{session.pk}/volumes/", theirs.get_absolute_url()):
        page = client.get(url).text
        assert (path in page, alice.email in page) == (True, True), url
    assert {row["id"]: row["folder"] for row in api.get("/api/v1/volumes").json()["results"]} == {
        mine.pk: PLAIN,
        theirs.pk: spare(theirs),
    }
    assert world.api(alice).get(f"/api/v1/volumes/{theirs.pk}").json()["folder"] == PLAIN
    shown = api.post(f"/api/v1/sessions/{session.pk}/volumes", {"volumes": [theirs.pk]}).json()["volume_paths"]
    assert shown == [
        {"volume": theirs.pk, "name": "Course data", "holder": alice.email, "path": path, "is_lost": False}
    ]
    assert api.get("/api/v1/sessions").json()["results"][0]["volume_paths"] == shown
    sharing.unshare(share, actor=alice)
    page = client.get(session.get_absolute_url()).text
    assert all(words in page for words in (path, f"From {alice.email}", "No longer shared"))


def upgrade():
    """Run the data migration over rows that are as the first release left them."""
    VolumePath.objects.all().delete()
    Job.objects.update(volumes={})
    name = "0007_keep_volume_paths"
    apps = MigrationLoader(connection).project_state(("gpu_sessions", name)).apps
    for operation in import_module(f"apps.sessions.migrations.{name}").Migration.operations:
        operation.code(apps, None)


def test_the_upgrade_keeps_the_paths_that_sessions_last_had(world, scene, mine, theirs, found_in, resume_with):
    scene.share(theirs, scene.student)
    only_theirs = scene.start(scene.student, theirs)
    both, just_ticked = scene.start(scene.student, mine), scene.start(scene.student, mine)
    world.advance(seconds=1)
    resume_with(both, mine, theirs)
    lifecycle.choose_volumes(world.ask("pause", just_ticked), [mine, theirs], actor=scene.student)
    # The first release gave the plain name to the oldest of a run's volumes.
    Mount.objects.filter(run=both.runs.live().get(), volume=mine).update(folder=spare(mine))
    Mount.objects.filter(volume=theirs).update(folder=PLAIN)

    upgrade()

    assert resume_with(only_theirs, theirs, mine) == {PLAIN: theirs.pk, spare(mine): mine.pk}
    assert found_in(world.ask("restart", both)) == {PLAIN: theirs.pk, spare(mine): mine.pk}
    assert found_in(world.ask("resume", just_ticked)) == {PLAIN: mine.pk, spare(theirs): theirs.pk}


def test_the_upgrade_records_what_a_waiting_job_needs(world, scene, mine):
    api = world.api(scene.student)
    first = api.post("/api/v1/jobs", {"command": ["true"], "volumes": [mine.pk]}).json()
    world.settle()
    second = api.post("/api/v1/jobs", {"command": ["true"], "session": first["session"]}).json()

    upgrade()

    assert Job.objects.get(pk=second["id"]).volumes == {mine.pk: True}
