import pytest

from apps.storage.models import Volume
from gsharectl.errors import Exit
from tests.storage.scene import Scene

pytestmark = pytest.mark.embedded


@pytest.fixture
def scene(world):
    return Scene(world)


def test_a_volume_is_made_grown_mounted_deleted_and_brought_back(ctl, scene, world, alice):
    assert "shared on lab" in ctl("volumes create Data --size 5").err
    assert "shared" in ctl("volumes classes").out
    assert "~/volumes/data" in ctl("volumes create Data --size 5 --class shared --cluster lab").out
    assert ctl("volumes grow Data --size 7 --json").json["size_gib"] == 7
    assert ctl("volumes").out.splitlines()[1].split()[:6] == ["Data", "7", "GiB", alice.email, "Vision", "lab"]
    assert ctl("volumes quota --json").json["volumes_gib"] == 7

    world.ask("pause", world.start(alice))
    assert ctl("volumes mount Data work").out == "work finds Data at ~/volumes/data from its next start.\n"
    assert "Data at ~/volumes/data" in ctl("show work").out
    assert ctl("volumes unmount Data work --json").json["volumes"] == []

    assert ctl("volumes erase Data").status == Exit.NOT_FOUND
    assert "It can be restored until" in ctl("volumes remove Data").out
    assert (len(ctl("volumes --json").json), len(ctl("volumes list --all --json").json)) == (0, 1)
    assert ctl("volumes restore Data --json").json["deleted_at"] is None


def test_a_volume_that_a_session_has_lost_is_said_to_be_and_stops_no_other_choice(ctl, scene, world, alice):
    world.ask("pause", scene.start(alice, scene.personal(alice, "Old")))
    scene.personal(alice, "New")
    ctl("volumes remove Old")
    assert "Old (deleted or no longer shared, so it starts without it)" in ctl("show work").out
    assert [each["name"] for each in ctl("volumes mount New work --json").json["volume_paths"]] == ["New"]


def test_erasing_means_the_deleted_namesake(ctl, scene, alice):
    old = scene.personal(alice, "Data")
    ctl("volumes remove Data")
    new = scene.personal(alice, "Data")
    assert ctl("volumes show Data --json").json["id"] == new.pk
    assert ctl("volumes erase Data --json").json["id"] == old.pk
    assert Volume.objects.get(pk=new.pk).deleted_at is None


def test_sharing_says_with_whom_and_a_mistyped_address_ends_nothing(ctl, scene, alice):
    scene.personal(alice, "Data")
    assert ctl("volumes share Data").status == Exit.USAGE
    ctl("volumes share Data --group")
    ctl("volumes share Data --with student@example.org --writable")
    assert "its group (read-only); student@example.org (read-write)" in ctl("volumes show Data").out
    assert ctl("volumes unshare Data --with studnet@example.org").status == Exit.NOT_FOUND
    assert (
        ctl("volumes unshare Data --with student@example.org").err == "It is still shared with its group (read-only).\n"
    )


def test_namesakes_are_told_apart_by_whose_they_are(ctl, scene, alice):
    own, theirs = scene.personal(alice, "Data"), scene.personal(scene.student, "Data")
    scene.share(theirs)
    told = ctl("start x --volume Data").err
    assert f"{own.pk} (alice@example.org, Vision, lab," in told
    assert f"{theirs.pk} (student@example.org, Vision, lab," in told
