import pytest

from apps.accounts.models import Membership
from apps.runtimes.volumes import Identity, NewStorage
from apps.sessions.services import lifecycle
from apps.sessions.services.reconcile import reconcile
from apps.storage.models import VolumeShare
from apps.storage.services import sharing, volumes
from tests.storage.scene import error_of
from tests.support.fake_cluster import node
from tests.support.world import fresh, state

pytestmark = [pytest.mark.embedded, pytest.mark.quick]


def node_of(session):
    return session.runs.live().get().node.name


def test_a_group_volume_is_its_admins_until_it_is_shared(world, scene):
    volume = scene.of_group()
    assert scene.mounted_in(scene.start(scene.lead, volume)) == {"course-data": False}
    assert scene.ask_for(scene.student, volume).status_code == 400

    world.api(scene.lead).post(f"/api/v1/volumes/{volume.pk}/share")
    answer = scene.ask_for(scene.student, volume).json()
    world.settle()

    [run] = world.api(scene.student).get(f"/api/v1/sessions/{answer['id']}/runs").json()["results"]
    assert answer["volumes"] == [volume.pk]
    assert run["mounts"] == [{"volume": volume.pk, "folder": "course-data", "read_only": True}]
    assert world.lab.created[-1].volumes[0].source == NewStorage("shared", 10, any_node=True)


@pytest.mark.parametrize("writable", [True, False])
def test_a_persons_share_takes_the_place_of_the_groups(scene, alice, writable):
    volume = scene.of_group()
    scene.share(volume, alice, writable=writable)
    scene.share(volume, writable=not writable)
    assert scene.mounted_in(scene.start(alice, volume)) == {"course-data": not writable}
    assert scene.mounted_in(scene.start(scene.student, volume)) == {"course-data": writable}


def test_an_admin_sees_a_personal_volume_but_cannot_mount_it(scene):
    assert error_of(scene.ask_for(scene.lead, scene.personal(scene.student))) == "volume_out_of_reach"


def test_a_volume_stays_in_its_group_and_takes_a_session_there(world, scene):
    other = world.new_group("Speech")
    Membership.objects.create(user=scene.student, group=other)
    volume, api = scene.personal(scene.student, group=other), world.api(scene.student)

    assert scene.ask_for(scene.student, volume).json()["group"] == other.pk
    assert error_of(scene.ask_for(scene.student, volume, group=world.group.pk)) == "volume_out_of_reach"
    assert error_of(api.post(f"/api/v1/volumes/{volume.pk}/share", {"group": world.group.pk})) == "not_granted"
    refused = api.post(f"/api/v1/volumes/{volume.pk}/share", {"emails": [scene.lead.email]})
    assert "not members of Speech" in refused.content.decode()


def test_namesakes_get_a_folder_each(scene):
    theirs = scene.of_group("Data")
    scene.share(theirs)
    scene.sweep(seconds=1)
    mine = scene.personal(scene.student, "data")
    folders = scene.mounted_in(scene.start(scene.student, mine, theirs))
    assert folders == {"data": True, f"data.{mine.pk[-6:].lower()}": False}


@pytest.mark.parametrize("verb", ["resume", "restart"])
def test_a_revoked_share_is_gone_at_the_next_start(world, scene, verb):
    volume = scene.of_group()
    share, session = scene.share(volume), scene.start(scene.student, volume)
    if verb == "resume":
        world.ask("pause", session)
    sharing.unshare(share, actor=scene.lead)

    assert world.ask(verb, session).state == "running"
    assert (scene.mounted_in(session), session.volumes.count()) == ({}, 0)
    assert scene.student.notifications.filter(title="“work” has lost a volume").count() == 1


def test_a_share_revoked_between_placement_and_the_pod_is_not_mounted(world, scene):
    volume = scene.of_group()
    share, session = scene.share(volume), world.create(scene.student, volumes=[volume])
    sharing.unshare(share, actor=scene.lead)
    world.settle()
    assert scene.mounted_in(session) == {}


def test_a_running_session_that_may_no_longer_write_is_paused_after_notice(world, scene, alice):
    volume = scene.of_group()
    scene.share(volume, writable=True)
    writer, other = scene.start(scene.student, volume), scene.start(alice, volume)
    scene.share(volume, scene.student)

    world.advance(seconds=15)
    assert "access to one of its volumes ends" in fresh(writer).reason
    world.advance(minutes=1)
    assert (state(writer), state(other)) == ("paused", "running")
    assert scene.mounted_in(world.ask("resume", writer)) == {"course-data": True}


def test_a_removed_member_loses_their_share_for_good(world, scene):
    volume = scene.of_group()
    scene.share(volume, scene.student)
    scene.student.memberships.all().delete()
    assert world.api(scene.student).get(f"/api/v1/volumes/{volume.pk}").status_code == 404
    scene.sweep()
    assert not VolumeShare.objects.exists()


def test_a_session_goes_to_its_volumes_cluster(world, scene):
    volume = scene.personal(scene.student)
    type(world.cluster).objects.update(role="standby")
    world.add_cluster("other", node("far", cards=2))
    elsewhere = world.ask("pause", world.start(scene.student))

    assert scene.start(scene.student, volume).cluster == world.cluster != elsewhere.cluster
    assert error_of(scene.ask_for(scene.student, volume, cluster="other")) == "volume_out_of_reach"
    refused = world.api(scene.student).post(f"/api/v1/sessions/{elsewhere.pk}/volumes", {"volumes": [volume.pk]})
    assert error_of(refused) == "volume_out_of_reach"


def test_a_session_follows_its_volume_into_a_namespace_with_an_earlier_prefix(world, scene):
    volume = scene.personal(scene.student)
    first = scene.start(scene.student, volume)
    type(world.cluster).objects.update(namespace_prefix="new-")
    assert scene.start(scene.student, volume).namespace == first.namespace


def test_a_node_local_volume_draws_sessions_to_its_node_even_if_they_must_wait(world, scene):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1), node("node3", cards=1))
    volume = scene.personal(scene.student, on="node-local")
    first = scene.start(scene.student, volume, count=1)
    home = node_of(first)
    world.ask("terminate", first)
    blocker = scene.start(scene.student, volume, count=1)

    waiting = world.create(scene.student, volumes=[fresh(volume)], count=1)
    assert (waiting.state, f"only on {home}" in waiting.reason) == ("queued", True)
    world.ask("pause", blocker)
    assert node_of(waiting) == home


def test_two_sessions_placed_apart_never_both_get_a_volume_for_one_node(world, scene):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    volume = scene.personal(scene.student, on="node-local")
    blockers = [world.start(scene.lead, count=1) for _ in range(2)]
    sessions = [world.create(scene.student, volumes=[volume], count=1) for _ in range(2)]
    for blocker in blockers:
        lifecycle.pause(blocker, actor=scene.lead)
    for blocker in blockers:  # Both cards come free before the next pass.
        for _ in range(2):
            world.messages.clear()
            reconcile(blocker.runs.get().pk)
    world.settle()

    assert all(session.runs.exists() for session in sessions)
    assert sorted(map(state, sessions)) == ["queued", "running"]
    assert len({spec.node for spec in world.lab.created if spec.volumes}) == 1


def test_volumes_on_different_nodes_are_refused_together(world, scene):
    world.set_nodes(node("node1", cards=1), node("node2", cards=1))
    pair = [scene.personal(scene.student, name, on="node-local") for name in "ab"]
    for volume in pair:
        scene.start(scene.student, volume, count=1)
    assert "No one node has all of its files" in scene.ask_for(scene.student, *pair).json()["error"]["message"]


def test_a_paused_sessions_volumes_can_be_changed_and_a_deleted_one_is_left_out(world, scene):
    old, new, doomed = (scene.personal(scene.student, name) for name in ("old", "new", "doomed"))
    session = world.ask("pause", scene.start(scene.student, old))
    world.api(scene.student).post(f"/api/v1/sessions/{session.pk}/volumes", {"volumes": [new.pk, doomed.pk]})
    volumes.delete(doomed, actor=scene.student)
    assert scene.mounted_in(world.ask("resume", session)) == {"new": False}


def test_a_new_uid_applies_at_the_next_start_and_the_old_one_hands_the_workspace_over_once(world, scene):
    session, api = world.start(scene.student), world.api(world.admin)
    for bad in [{"uid": 0}, {"uid": 5, "gid": 0}, {"uid": 5, "extra_gids": [0]}, {"uid": 2**31}]:
        assert api.post("/api/v1/posix-identities", {"user": scene.student.pk, **bad}).status_code == 400
    api.post("/api/v1/posix-identities", {"user": scene.student.pk, "uid": 5001, "gid": 600, "extra_gids": [7]})
    for _ in range(2):
        world.advance(seconds=1)
        world.ask("restart", session)

    own = Identity(5001, 600, (7,))
    assert [(spec.identity, spec.former_uid) for spec in world.lab.created] == [
        (Identity(), None),
        (own, 1000),
        (own, None),
    ]
